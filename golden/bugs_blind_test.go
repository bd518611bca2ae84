package golden_test

import (
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// These bugs were written from the names of the causes alone, without reading how they are found.
func TestBugsWrittenBlind(t *testing.T) {
	type operand = golden.MatmulOperand
	kinds := func(names ...golden.CauseKind) []golden.CauseKind { return names }
	pair := func(m, n, k int, a, b operand) golden.Matmul {
		b.Transpose = true
		return golden.Matmul{M: m, N: n, K: k, A: a, B: b}
	}
	var (
		halves  = pair(40, 56, 328, operand{Type: lowp.F16}, operand{Type: lowp.F16})
		fp8     = pair(48, 40, 384, operand{Type: lowp.E4M3}, operand{Type: lowp.E5M2})
		mxfp8   = pair(40, 48, 448, operand{Format: mx.FP8}, operand{Format: mx.FP8})
		mixed   = pair(24, 64, 320, operand{Type: lowp.BF16}, operand{Format: mx.FP4})
		mxfp6   = pair(32, 32, 256, operand{Format: mx.FP6E3M2}, operand{Format: mx.FP6E2M3})
		nvfp4   = pair(36, 40, 256, operand{Format: mx.NVFP4, ScaleLayout: layout.Scale128x4}, operand{Format: mx.NVFP4, ScaleLayout: layout.Scale128x4})
		tiles   = pair(20, 264, 384, operand{Format: mx.ScaledE4M3, Block: mx.Block{Rows: 1, Cols: 128}}, operand{Format: mx.ScaledE4M3})
		fractal = pair(32, 48, 192, operand{Type: lowp.F16, Layout: layout.NZ}, operand{Type: lowp.F16, Layout: layout.NZ})
		int8s   = pair(24, 40, 200, operand{Type: lowp.I8}, operand{Type: lowp.I8})
	)
	withBias, experts, requantised := halves, mixed, int8s
	withBias.Bias, withBias.Beta, withBias.Alpha = true, 1, new(float32(0.5))
	experts.Groups = &golden.Groups{Counts: []int{5, 0, 12, 7}}
	int8s.OutType, requantised.OutType = lowp.I32, lowp.I8
	requantised.ColScale, requantised.ZeroPoint, requantised.Accumulate = true, true, gemm.Int32

	// scaleAt and elementAt make one operand's loads take another line and k.
	scaleAt := func(isA bool, place func(line, i int) (int, int)) func(*standIn) {
		return func(k *standIn) {
			right := k.Scale
			k.Scale = func(o *kernelOperand, line, i int) float32 {
				if o.IsA == isA {
					line, i = place(line, i)
				}
				return right(o, line, i)
			}
		}
	}
	decodeB := func(value func(o *kernelOperand, line, i int) float32) func(*standIn) {
		return func(k *standIn) {
			right := k.Element
			k.Element = func(o *kernelOperand, line, i int) float32 {
				if o.IsA {
					return right(o, line, i)
				}
				return value(o, line, i)
			}
		}
	}
	keep := func(wanted func(row, col, i int) bool) func(*standIn) {
		return func(k *standIn) {
			k.Ks = func(row, col int) (ks []int) {
				for i := range k.K {
					if wanted(row, col, i) {
						ks = append(ks, i)
					}
				}
				return ks
			}
		}
	}
	bugs := []bug{
		{name: "the pipeline's prologue is never multiplied", on: fp8, want: kinds("k-dropped"),
			plant: keep(func(_, _, i int) bool { return i >= 128 })},
		{name: "one warp's last step is lost", on: halves, want: kinds("k-dropped"),
			plant: keep(func(row, col, i int) bool { return row/16 != 1 || col/32 != 1 || i < 320 })},
		{name: "the second half of every K tile is skipped", on: mxfp8, want: kinds("k-dropped"),
			plant: keep(func(_, _, i int) bool { return i%64 < 32 })},
		{name: "the parts of a split K overlap by a step", on: halves, want: kinds("k-repeated"),
			plant: func(k *standIn) {
				ks := append(upTo(176), upTo(k.K)[160:]...)
				k.Ks = func(int, int) []int { return ks }
			}},
		{name: "a stage of B is overwritten before it is read", on: fp8, want: kinds("k-misread"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 {
				if i/64 == 1 {
					i += 256
				}
				return o.Codes.Value(line, i)
			})},
		{name: "the scale's byte selector is stuck at 0", on: mxfp8, want: kinds("scale-stale", "scale-shifted"),
			plant: scaleAt(true, func(line, i int) (int, int) { return line, i / 128 * 128 })},
		{name: "rows 8 to 15 of a fragment take the scales of rows 0 to 7", on: mxfp8, want: kinds("scale-stale", "scale-shifted", "scale-layout"),
			plant: scaleAt(true, func(line, i int) (int, int) { return line &^ 8, i })},
		{name: "every tile of columns takes the first tile's scales", on: tiles, want: kinds("scale-stale", "scale-shifted"),
			plant: scaleAt(false, func(_, i int) (int, int) { return 0, i })},
		{name: "NVFP4's scales are indexed as blocks of 32", on: nvfp4, want: kinds("scale-stale", "scale-shifted", "scale-layout"),
			plant: scaleAt(false, func(line, i int) (int, int) { return line, i / 2 })},
		{name: "only B's global scale is applied", on: nvfp4, want: kinds("global-scale", "factor"),
			plant: func(k *standIn) { k.A.Global = 1 }},
		{name: "the FP4 table has 5 for 6", on: mixed, want: kinds("decoding"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 { return max(min(o.Codes.Value(line, i), 5), -5) })},
		{name: "FP4 words are unpacked in Marlin's interleaved order", on: mixed, want: kinds("k-misread", "operand-layout", "swapped-nibbles"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 { return o.Codes.Value(line, i&^7+i%8/2+i%2*4) })},
		{name: "E2M3 is decoded as E3M2", on: mxfp6, want: kinds("wrong-type"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 { return decodeAs(lowp.E3M2, o.Codes.Code(line, i)) })},
		{name: "an NZ operand is read as ND", on: fractal, want: kinds("operand-layout"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 { return o.Codes.ValueAt(line*o.Codes.Depth + i) })},
		{name: "int8 is loaded without sign extension", on: int8s, want: kinds("wrong-type", "sign-lost"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 { return float32(o.Codes.Code(line, i)) })},
		{name: "the parts of a split K meet in BF16", on: mxfp8, want: kinds("accumulator"),
			plant: func(k *standIn) {
				right := k.Sum
				k.Sum = func(p []float32) float64 {
					return float64(roundAs(lowp.BF16, float32(right(p[:len(p)/2]))) + roundAs(lowp.BF16, float32(right(p[len(p)/2:]))))
				}
			}},
		{name: "each part of a split K adds the bias", on: withBias, want: kinds("bias"),
			plant: func(k *standIn) {
				k.Finish = func(sum float64, row, col int) float64 {
					return float64(float32(k.finish(sum, row, col)) + 3*k.Bias.Value(0, col))
				}
			}},
		{name: "the bias is indexed within the tile", on: withBias, want: kinds("bias"),
			plant: func(k *standIn) {
				k.Finish = func(sum float64, row, col int) float64 {
					return float64(float32(sum)**k.Alpha + k.C.Value(row, col) + k.Bias.Value(0, col%32))
				}
			}},
		{name: "the accumulator's fragment is stored with its halves swapped", on: fractal, want: kinds("permuted"),
			plant: func(k *standIn) {
				right := k.Store
				k.Store = func(row, col int, code uint64) { right(row^8, col, code) }
			}},
		{name: "an empty expert shifts the later ones' weights", on: experts, want: kinds("wrong-group"),
			plant: func(k *standIn) { k.B = append(k.B[:2:2], k.B[1], k.B[2]) }},
		{name: "requantising truncates", on: requantised, want: kinds("rounding"),
			plant: func(k *standIn) {
				k.Finish = func(sum float64, _, col int) float64 {
					return math.Trunc(float64(float32(sum)*k.ColScale.Value(0, col))) + float64(k.ZeroPoint.Value(0, col))
				}
			}},
		{name: "K is rounded down to whole tiles of 128", on: mixed, want: kinds("k-dropped"),
			plant: keep(func(_, _, i int) bool { return i < 256 })},
		{name: "a vector load loses its last lane", on: fp8, want: kinds("k-dropped"),
			plant: keep(func(_, _, i int) bool { return i%16 != 15 })},
		{name: "B's pointer is never advanced along K", on: fp8, want: kinds("k-misread"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 { return o.Codes.Value(line, i%64) })},
		{name: "B's rows are taken to be padded to 64", on: halves, want: kinds("operand-layout", "k-misread", "padding"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 { return o.Codes.ValueAt(line*384 + i) })},
		{name: "shared memory is swizzled on the way in only", on: fp8, want: kinds("operand-layout", "k-misread"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 { return o.Codes.Value(line, i^line%8*16) })},
		{name: "the scales are prefetched a tile too far", on: tiles, want: kinds("scale-shifted"),
			plant: scaleAt(true, func(line, i int) (int, int) { return line, min(i+128, 383) })},
		{name: "the two scales in a 16-bit load are exchanged", on: mxfp6, want: kinds("scale-swapped", "scale-shifted", "scale-layout"),
			plant: scaleAt(false, func(line, i int) (int, int) { return line, i ^ 32 })},
		{name: "the tile's scale divides", on: tiles, want: kinds("scale-value"),
			plant: func(k *standIn) {
				right := k.Scale
				k.Scale = func(o *kernelOperand, line, i int) float32 {
					if o.IsA {
						return right(o, line, i)
					}
					return 1 / right(o, line, i)
				}
			}},
		{name: "FP4's 0.5 is decoded as a normal number", on: mixed, want: kinds("decoding"),
			plant: decodeB(func(o *kernelOperand, line, i int) float32 {
				if x := o.Codes.Value(line, i); x*x != 0.25 {
					return x
				}
				return 1.5 * o.Codes.Value(line, i)
			})},
		{name: "alpha multiplies C too", on: withBias, want: kinds("alpha", "beta"),
			plant: func(k *standIn) { k.Beta *= *k.Alpha }},
		{name: "the grid's x and y are exchanged", on: mxfp6, want: kinds("permuted", "transpose", "layout"),
			plant: func(k *standIn) {
				right := k.Store
				k.Store = func(row, col int, code uint64) { right(col&16|row&15, row&16|col&15, code) }
			}},
		{name: "a group's end is taken to be inside it", on: experts, want: kinds("wrong-group"),
			plant: func(k *standIn) { right := k.Group; k.Group = func(row int) int { return right(max(row-1, 0)) } }},
		{name: "the zero point is subtracted", on: requantised, want: kinds("zero-point"),
			plant: func(k *standIn) {
				k.Finish = func(sum float64, row, col int) float64 {
					return k.finish(sum, row, col) - 2*float64(k.ZeroPoint.Value(0, col))
				}
			}},
	}
	if unnamed := runBugs(t, bugs); 10*len(unnamed) > len(bugs) {
		t.Errorf("%d of %d get no cause: %q", len(unnamed), len(bugs), unnamed)
	}
}
