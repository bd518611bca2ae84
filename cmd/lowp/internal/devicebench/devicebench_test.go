package devicebench

import (
	"errors"
	"testing"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
)

// steady is a device on which everything takes 2 µs.
type steady struct{ accel.Backend }

func (steady) Time(f func() error) (time.Duration, error) { return 2 * time.Microsecond, f() }

func TestRates(t *testing.T) {
	all := []benchmark{
		elementwise("quantize", mxfp4, bf16, 64),
		elementwise("skipped", f32, f32, 64),
		product("prepared", mxfp8, encoding{lowp.BF16, mxfp8.scaled, true}, 8, 32, gemm.Fast),
	}
	results, err := run(t.Context(), steady{accel.CPU()}, all, []string{"q", "gemm"})
	if err != nil || len(results) != 2 {
		t.Fatalf("got %+v, %v", results, err)
	}
	for i, work := range []float64{64 * (128 + 32 + 2), 2 * 8 * 32 * 32} {
		if r := results[i]; r.Resident != 2 || r.Rate != work/2e6 {
			t.Errorf("got %+v, want 2 µs and a rate of %v", r, work/2e6)
		}
	}
}

func TestRefusals(t *testing.T) {
	if _, err := Run(t.Context(), accel.CPU(), nil); !errors.Is(err, lowp.ErrUnsupported) {
		t.Errorf("a back end with no clock gives %v", err)
	}
	if _, err := Run(t.Context(), steady{accel.CPU()}, []string{"copy", "gem-"}); !errors.Is(err, lowp.ErrOption) {
		t.Errorf("an unknown case gives %v", err)
	}
}
