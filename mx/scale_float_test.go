package mx

import (
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/vectors"
)

// TransformerEngine's reference also gives the factors, which no result holds.
func TestTransformerEngineFactorVector(t *testing.T) {
	m, err := findMethod(TransformerEngine, lowp.E4M3, lowp.F32)
	if err != nil {
		t.Fatal(err)
	}
	s, factors := newScaler(m, lowp.E4M3, lowp.F32, Floor), vectors.Values[float32](t, "quantisers/te_fp8_scale/amax.bin")
	m.scale(&s, make([]byte, 4*len(factors)), factors)
	if !slices.Equal(factors, vectors.Values[float32](t, "quantisers/te_fp8_scale/scale.bin")) {
		t.Error("the factors differ")
	}
}
