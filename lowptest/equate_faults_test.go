package lowptest_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/lowptest"
)

// MERE has a default threshold for float32 and none for float64. Go-cmp panics
// if an option's answer depends on which of the two comes first.
func TestEquateIsSymmetricWhereOneSideHasNoTolerance(t *testing.T) {
	single, double := lowp.MatrixOf(1, 1, []float32{1}), lowp.MatrixOf(1, 1, []float64{1})
	option := lowptest.Equate(golden.MERE{})
	for n := range 8 { // go-cmp checks only some of its calls
		x, y := make([]lowp.Matrix, n), make([]lowp.Matrix, n)
		x, y = append(x, single), append(y, double)
		if cmp.Equal(x, y, option) || cmp.Equal(y, x, option) {
			t.Error("a matrix that the tolerance cannot judge equals another")
		}
	}
}
