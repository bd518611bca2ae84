package gemm_test

import (
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
)

// In each case the accumulator loses every product after the first. The bound
// must hold that result, and it must not be many times wider than the loss.
func TestBoundHoldsTheWorstSums(t *testing.T) {
	const k = 256
	for name, c := range map[string]struct {
		typ             lowp.Type
		first, a, b     float32 // first², and then a·b over and over
		sum             gemm.Accumulation
		acc             gemm.Accumulator
		want, leastUsed float64
	}{
		"cut to 14 bits": {lowp.E4M3, 16, 0x1p-3, 0x1.ep-3, gemm.Chip{Name: "h100"}, gemm.Accumulator{Bits: 14, Truncates: true}, 256, 0.4},
		"cut to 24 bits": {lowp.F16, 16, 0x1p-8, 0x1.ffcp-8, gemm.Chip{Name: "v100"}, gemm.Accumulator{Truncates: true}, 256, 0.4},
		"underflow":      {lowp.F32, 0, 0x1p-75, 0x1p-75, gemm.Fast, gemm.Accumulator{}, 0, 0.8},
	} {
		line := func(rest float32) lowp.Matrix {
			return narrowed(c.typ, append([]float32{c.first}, slices.Repeat([]float32{rest}, k-1)...))
		}
		a, b := line(c.a), line(c.b)
		got := float64(chipProduct(a, b, gemm.Options{Accumulate: c.sum})[0])
		lo, _, err := gemm.Bound(t.Context(), a, b, gemm.Options{TransB: true}, c.acc)
		if err != nil || got != c.want {
			t.Fatalf("%s: got %v, %v; want %v", name, got, err, c.want)
		}
		loss := (k - 1) * float64(c.a) * float64(c.b)
		if used := loss / (got + loss - noError(lo.At(0, 0))); !(used >= c.leastUsed && used <= 1) {
			t.Errorf("%s: the loss is %v of what the bound allows, want %v to 1", name, used, c.leastUsed)
		}
	}
}
