package bench

import (
	"errors"
	"testing"

	"github.com/lowp/lowp"
)

func TestEveryCaseRuns(t *testing.T) {
	s := Suite{Elements: 2048, M: 7, N: 9, K: 64, Weights: 128}
	results, err := s.Run(t.Context(), []string{"copy", "encode", "decode", "quantize", "gemm", "exact", "worst", "h100", "transposed", "gemv"})
	if err != nil || len(results) < 40 {
		t.Fatalf("%d results: %v", len(results), err)
	}
	if results, err = s.Run(t.Context(), []string{"encode-e4m3"}); err != nil || len(results) != 1 || results[0].Workers != 1 {
		t.Errorf("a whole name gives %v, %v", results, err)
	}
	if _, err := s.Run(t.Context(), []string{"sgemm"}); !errors.Is(err, lowp.ErrOption) {
		t.Errorf("an unknown case gives %v", err)
	}
}
