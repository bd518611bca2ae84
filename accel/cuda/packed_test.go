//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"math"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// limits describes a packing's weights: the elements and the scales' fractions with the fewest and the most bits, and
// the exponents of the scales under which every weight is a normal BF16.
var limits = map[string]struct {
	elements, fractions []float64
	leastNormal         float64
	low, high           int
}{
	"mxfp4": {[]float64{0.5, 1, 1.5, 6}, []float64{1}, 1, -125, 125},
	"nvfp4": {[]float64{0.5, 1, 1.5, 6}, []float64{1, 1.75}, 1, -9, 8},
	"mxfp8": {[]float64{0x1p-9, 0x7p-9, 0x1p-6, 0xFp-9, 448}, []float64{1}, 0x1p-6, -117, 119},
	"fp8":   {[]float64{0x1p-9, 0x7p-9, 0x1p-6, 0xFp-9, 448}, []float64{1}, 0x1p-6, -117, 119},
}

func inBF16(x float64) float64 { return bf16.FromFloat64(x).Float64() }

// TestPowers follows the kernels' roundings for every range of scales. It needs no card.
func TestPowers(t *testing.T) {
	for _, kind := range packings {
		l, widest := limits[kind.name], 0
		for low := l.low; low <= l.high; low++ {
			for high := low; high <= l.high; high++ {
				p := kind.forRange(0, low, high)
				h, halves := p.forHalves()
				if halves {
					widest = max(widest, high-low)
				}
				for i := range 2 * len(l.elements) * len(l.fractions) {
					element, scale := l.elements[i/2%len(l.elements)], math.Ldexp(l.fractions[i/2/len(l.elements)], []int{low, high}[i%2])
					code, stored := math.Ldexp(element, -kind.unbias), inBF16(math.Ldexp(scale, p.bias))
					weight := inBF16(inBF16(math.Ldexp(code, p.boost)) * stored)
					// Folding a power into alpha must not let the product with the least BF16 underflow.
					tiny := weight * 0x1p-133
					if math.Ldexp(weight, p.fold) != element*scale || p.fold != 0 && float64(float32(tiny)) != tiny {
						t.Fatalf("%s from 2^%d to 2^%d: %v × %v becomes %v under %+v", kind.name, low, high, element, scale, weight, p)
					}
					half := inBF16(inBF16(code*stored)*inBF16(math.Ldexp(1, h.boost))) * 0x1p112
					if halves && (math.Ldexp(half, h.fold) != element*scale || half > 65504 || element >= l.leastNormal && half < 0x1p-14) {
						t.Fatalf("%s from 2^%d to 2^%d: %v × %v becomes the half %v under %+v", kind.name, low, high, element, scale, half, h)
					}
				}
			}
		}
		if want := map[string]int{"mxfp4": 27, "nvfp4": 17, "mxfp8": 15, "fp8": 15}[kind.name]; widest != want {
			t.Errorf("%s becomes halves over a span of %d, want %d", kind.name, widest, want)
		}
	}
}

// TestHalves multiplies an identity of halves by every code, under scales as far apart as halves allow and further.
func TestHalves(t *testing.T) {
	const n, k = 4096, 512
	identity := make([]float32, k*k)
	for i := range k {
		identity[i*k+i] = 1
	}
	x := plain(lowp.F16)(lowp.MatrixOf(k, k, identity))
	for _, c := range []struct {
		format    mx.Format
		low, high byte // codes of scales
		halves    bool
	}{
		{mx.FP4, 100, 127, true}, {mx.FP4, 99, 127, false}, {mx.FP4, 30, 50, true}, {mx.FP4, 200, 210, true},
		{mx.FP8, 110, 125, true}, {mx.FP8, 109, 125, false}, {mx.NVFP4, 1, 126, true},
	} {
		b, ctx, opt := openHopper(t, Options{}), t.Context(), gemm.Options{TransB: true}
		codes, scales := must(lowp.NewMatrix(c.format.Element(), n, k)), must(lowp.NewMatrix(c.format.Scale(), n, k/c.format.Block().Cols))
		for i := range codes.Bytes() {
			codes.Bytes()[i] = byte(i%127 + i%2*128) // no NaN
		}
		for i := range scales.Bytes() {
			scales.Bytes()[i] = c.low + byte(i%int(c.high-c.low+1))
		}
		w, got, want := mx.Wrap(codes, scales, c.format.Block()), make([]float32, k*n), make([]float32, k*n)
		must(0, b.Mul(ctx, lowp.MatrixOf(k, n, got), x, must(accel.Prepare(ctx, b, w, opt)), opt))
		must(0, gemm.Mul(ctx, lowp.MatrixOf(k, n, want), x, w, gemm.Options{TransB: true, Accumulate: gemm.Exact}))
		if _, split := b.kernels["split_halves"]; split == c.halves || !slices.Equal(got, want) {
			t.Errorf("%+v: rows split: %v; equal to the exact product: %v", c, split, slices.Equal(got, want))
		}
	}
}
