package gemm_test

import (
	"math"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/mx"
)

func filled(rows, cols int, x float32) lowp.Matrix {
	return lowp.MatrixOf(rows, cols, slices.Repeat([]float32{x}, rows*cols))
}

// The end of K is filled up to a whole step in memory that products share.
// Whatever an earlier one left there must not count, and zero times NaN would.
func TestFewRowsIgnoresWhatEarlierProductsLeft(t *testing.T) {
	const n = 32
	nan := float32(math.NaN())
	tall, nans := filled(24, kernel.MaxKC, nan), filled(256, kernel.MaxKC, nan)
	for k := 2*kernel.GEMVStep + 1; k < 3*kernel.GEMVStep; k++ {
		chipProduct(filled(2, 3*kernel.GEMVStep, nan), filled(n, 3*kernel.GEMVStep, nan), gemm.Options{Workers: 1})
		chipProduct(tall, nans, gemm.Options{Workers: 1})
		got := chipProduct(filled(2, k, 1), filled(n, k, 1), gemm.Options{Workers: 1})
		if want := slices.Repeat([]float32{float32(k)}, 2*n); !slices.Equal(got, want) {
			t.Fatalf("K = %d: got %v", k, got)
		}
	}
}

// One row is multiplied by the codes before their scales. Where that would leave
// float32's range and the true products do not, it has to take another order.
func TestOneRowSurvivesValuesThatOnlyTheScalesBringInRange(t *testing.T) {
	const n, k = 8, 128
	for _, f := range []mx.Format{mx.FP8, mx.FP8E5M2, mx.FP6E3M2, mx.FP4, mx.INT8, mx.ScaledE5M2} {
		for e := -149; e <= 127; e++ {
			x, weight := float32(math.Ldexp(1, e)), float32(math.Ldexp(1.5, -e/2))
			b := noError(mx.Quantize(filled(n, k, weight), f, mx.Options{}))
			decoded := noError(noError(mx.Dequantize(b, lowp.F64, mx.DequantizeOptions{})).At(0, 0))
			want := k * float64(x) * decoded
			if got := chipProduct(filled(1, k, x), b, gemm.Options{})[0]; !(math.Abs(float64(got)/want-1) < 1e-5) {
				t.Errorf("%v, A = 2^%d: got %x, want %x", f, e, got, want)
			}
		}
	}
}
