package gemm_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/mx"
)

// Each element meets its scale before any sum, so a block with a zero, or with
// both signs, is NaN under an infinite scale, for any number of rows.
func TestInfiniteScaleMeetsEachElement(t *testing.T) {
	const k = 128
	inf := float32(math.Inf(1))
	codes := slices.Repeat([]fp8.E4M3{fp8.E4M3One}, 3*k)
	codes[k+5], codes[2*k+5] = 0, fp8.E4M3One.Neg()
	b := mx.Wrap(lowp.MatrixOf(3, k, codes), lowp.MatrixOf(3, 1, []float32{inf, inf, inf}), mx.Block{Rows: 1, Cols: k})
	prepared := noError(gemm.Prepare(b, true))
	for _, m := range []int{1, 2, 17} {
		a := lowp.MatrixOf(m, k, slices.Repeat([]float32{1}, m*k))
		kernel.Each(func(level *kernel.CPU) {
			for i, w := range []lowp.Operand{b, prepared} {
				got := make([]float32, m*3)
				multiply(t, lowp.MatrixOf(m, 3, got), a, w, gemm.Options{TransB: i == 0})
				if got[0] != inf || !math.IsNaN(float64(got[1])) || !math.IsNaN(float64(got[2])) {
					t.Errorf("%v, %d rows, %T: got %v, want +Inf, NaN and NaN", level, m, w, got[:3])
				}
			}
		})
	}
}

// A global scale of the usual size follows the float32 sum, as alpha does. Exact
// is finite all the same, and the bound admits what Fast gives.
func TestBoundAllowsOverflowBeforeAGlobalScale(t *testing.T) {
	a := lowp.MatrixOf(1, 32, slices.Repeat([]float32{0x1p125}, 32))
	b := uniform(1, slices.Repeat([]fp8.E4M3{fp8.E4M3One}, 32), 127).WithGlobal(0x1p-10)
	for method, want := range map[gemm.Method]float32{gemm.Fast: float32(math.Inf(1)), gemm.Exact: 0x1p120} {
		got, opt := make([]float32, 1), gemm.Options{TransB: true, Accumulate: method}
		multiply(t, lowp.MatrixOf(1, 1, got), a, b, opt)
		report := noError(gemm.CompareBound(t.Context(), lowp.MatrixOf(1, 1, got), a, b, opt, gemm.Accumulator{}))
		if got[0] != want || report.Outside != 0 {
			t.Errorf("%v: got %v, want %v inside %+v", method, got[0], want, report.Worst)
		}
	}
}

func TestBetaBringsAFloat64CIntoRange(t *testing.T) {
	zero := lowp.MatrixOf(1, 1, []float32{0})
	for _, acc := range []gemm.Accumulation{gemm.Fast, gemm.Exact, gemm.Chip{Name: "h100"}} {
		for _, c := range []struct {
			c          float64
			beta, want float32
		}{{0x3p140, 0x1p-40, 0x3p100}, {-0x3p-200, 0x1p100, -0x3p-100}, {0x1.8p-149, 0x1p100, 0x1.8p-49}, {0x1p140, 0.5, float32(math.Inf(1))}} {
			got := make([]float32, 1)
			multiply(t, lowp.MatrixOf(1, 1, got), zero, zero, gemm.Options{C: lowp.MatrixOf(1, 1, []float64{c.c}), Beta: c.beta, Accumulate: acc})
			if got[0] != c.want {
				t.Errorf("%v: %x times %x is %x, want %x", acc, c.beta, c.c, got[0], c.want)
			}
		}
	}
}

// Large weights are surveyed by several workers, and the last of their scales counts as the first does.
func TestOneHugeScaleAmongManyIsFound(t *testing.T) {
	const n, k = 3000, 32 * 32
	x, d := newMatrix(t, lowp.F32, 1, k), newMatrix(t, lowp.F32, 1, n)
	for _, stride := range []int{32, 33} {
		scales := bytes.Repeat([]byte{127}, n*stride)
		w := mx.Wrap(newMatrix(t, lowp.E2M1x2, n, k), lowp.MatrixOfBytes(lowp.E8M0, n, 32, scales).WithStride(stride), mx.FP4.Block())
		for _, last := range []byte{254, 127} {
			scales[(n-1)*stride+31] = last
			if route := routesOf(t, d, x, w, gemm.Options{TransB: true}); (route == "float64") != (last == 254) {
				t.Errorf("a scale of code %d took %s", last, route)
			}
		}
	}
}
