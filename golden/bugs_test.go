package golden_test

import (
	"math"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// The cases on which bugs are planted.
var (
	plainBF16 = golden.Matmul{M: 40, N: 36, K: 200, A: matmulOperand{Type: lowp.BF16}, B: matmulOperand{Type: lowp.BF16, Transpose: true}, OutType: lowp.BF16}
	plainFP8  = golden.Matmul{M: 40, N: 36, K: 256, A: matmulOperand{Type: lowp.E4M3}, B: matmulOperand{Type: lowp.E4M3}}
	plainFNUZ = golden.Matmul{M: 24, N: 24, K: 128, A: matmulOperand{Type: lowp.E4M3FNUZ}, B: matmulOperand{Type: lowp.E4M3FNUZ, Transpose: true}}
	withAll   = golden.Matmul{M: 40, N: 36, K: 96, A: matmulOperand{Type: lowp.F16}, B: matmulOperand{Type: lowp.F16}, Alpha: new(float32(1.5)), Beta: -2, Bias: true}
	ascendFP8 = golden.Matmul{M: 40, N: 36, K: 160, PadK: 64, Poison: true, OutLayout: layout.NZAcc,
		A: matmulOperand{Format: mx.FP8, Layout: layout.NZ, ScaleLayout: layout.ScaleZZ}, B: matmulOperand{Format: mx.FP8, Layout: layout.ZN, ScaleLayout: layout.ScaleNN}}
	aiterFP4 = golden.Matmul{M: 32, N: 32, K: 256, OutType: lowp.BF16,
		A: matmulOperand{Format: mx.FP4, ScaleLayout: layout.ScaleAiter}, B: matmulOperand{Format: mx.FP4, Transpose: true, Layout: layout.Aiter16, ScaleLayout: layout.ScaleAiter}}
	cublasNVFP4 = golden.Matmul{M: 40, N: 36, K: 128, OutType: lowp.F16,
		A: matmulOperand{Format: mx.NVFP4, ScaleLayout: layout.Scale128x4}, B: matmulOperand{Format: mx.NVFP4, Transpose: true, ScaleLayout: layout.Scale128x4}}
	tiledFP8 = golden.Matmul{M: 12, N: 136, K: 384, OutType: lowp.BF16,
		A: matmulOperand{Format: mx.ScaledE4M3, Block: mx.Block{Rows: 1, Cols: 128}, Fill: golden.Probe(14)}, B: matmulOperand{Format: mx.ScaledE4M3, Transpose: true, Fill: golden.Probe(14)}}
	experts = golden.Matmul{M: 64, N: 24, K: 96, Bias: true, Poison: true, Groups: &golden.Groups{Counts: []int{9, 0, 16, 5, 3}, Align: 16},
		A: matmulOperand{Type: lowp.BF16}, B: matmulOperand{Format: mx.FP4, Transpose: true}}
	int8Scaled = golden.Matmul{M: 24, N: 24, K: 128, Bias: true, RowScale: true, ColScale: true, Epilogue: gemm.ColumnFirst,
		A: matmulOperand{Type: lowp.I8}, B: matmulOperand{Type: lowp.I8, Transpose: true}}
	int4To32    = golden.Matmul{M: 24, N: 24, K: 128, OutType: lowp.I32, A: matmulOperand{Type: lowp.U8}, B: matmulOperand{Type: lowp.I4, Transpose: true}}
	requantized = golden.Matmul{M: 24, N: 24, K: 128, Bias: true, ColScale: true, ZeroPoint: true, OutType: lowp.I8, A: matmulOperand{Type: lowp.I8}, B: matmulOperand{Type: lowp.I8}}
	spreadMX    = golden.Matmul{M: 24, N: 24, K: 160, A: matmulOperand{Format: mx.FP8, Fill: succeeded(golden.ParseFill("spread"))}, B: matmulOperand{Format: mx.FP8, Fill: succeeded(golden.ParseFill("spread"))}}
)

func is(kinds ...golden.CauseKind) []golden.CauseKind { return kinds }

// summing plants a list of k in the outputs for which a test holds, or in all if it is nil.
func summing(ks func(k int) []int, where func(row, col int) bool) func(*standIn) {
	return func(k *standIn) {
		right, wrong := k.Ks, ks(k.K)
		k.Ks = func(row, col int) []int {
			if where == nil || where(row, col) {
				return wrong
			}
			return right(row, col)
		}
	}
}

func without(drop func(k int) bool) func(int) []int {
	return func(k int) []int { return slices.DeleteFunc(upTo(k), drop) }
}

type reader = func(o *kernelOperand, line, k int) float32

// replacing changes a step for the operands named in sides: "a", "b" or "ab".
func replacing(step *reader, sides string, wrong func(right reader, o *kernelOperand, line, k int) float32) {
	right := *step
	*step = func(o *kernelOperand, line, k int) float32 {
		if sides == "ab" || o.IsA == (sides == "a") {
			return wrong(right, o, line, k)
		}
		return right(o, line, k)
	}
}

func elements(sides string, wrong func(o *kernelOperand, line, k int) float32) func(*standIn) {
	return func(k *standIn) {
		replacing(&k.Element, sides, func(_ reader, o *kernelOperand, line, i int) float32 { return wrong(o, line, i) })
	}
}

// blockScales plants another scale for each block of a line of scales.
func blockScales(sides string, wrong func(s *buffer, line, block int) float32) func(*standIn) {
	return func(k *standIn) {
		replacing(&k.Scale, sides, func(_ reader, o *kernelOperand, line, i int) float32 {
			return wrong(o.Scales, line/o.Block.Rows, i/o.Block.Cols)
		})
	}
}

func storing(place func(k *standIn, row, col int) (int, int)) func(*standIn) {
	return func(k *standIn) {
		right := k.Store
		k.Store = func(row, col int, code uint64) {
			if row, col = place(k, row, col); row >= 0 {
				right(row, col, code)
			}
		}
	}
}

func finishing(wrong func(k *standIn, sum float32, row, col int) float32) func(*standIn) {
	return func(k *standIn) {
		k.Finish = func(sum float64, row, col int) float64 { return float64(wrong(k, float32(sum), row, col)) }
	}
}

func accumulating(step int, narrow func(float32) float32) func(*standIn) {
	return func(k *standIn) {
		k.Sum = func(products []float32) float64 {
			var sum float32
			for part := range slices.Chunk(products, step) {
				for _, p := range part {
					sum += p
				}
				sum = narrow(sum)
			}
			return float64(sum)
		}
	}
}

var catalogue = []bug{
	{"the tail of K is dropped", plainBF16, summing(func(k int) []int { return upTo(k / 32 * 32) }, nil), is(golden.CauseDropped), "k = 192 to 199"},
	{"a block of K is dropped", ascendFP8, summing(without(func(k int) bool { return k/32 == 2 }), nil), is(golden.CauseDropped), "k = 64 to 95"},
	{"one tile loses its last k", plainFP8, summing(without(func(k int) bool { return k == 255 }), func(r, c int) bool { return r/16 == 1 && c/16 == 0 }), is(golden.CauseDropped), "tile (1, 0)"},
	{"every tile loses its last step", aiterFP4, summing(without(func(k int) bool { return k%64 >= 48 }), nil), is(golden.CauseDropped), "of every 64"},
	{"the parts of a split K overwrite each other", tiledFP8, summing(without(func(k int) bool { return k < 256 }), nil), is(golden.CauseDropped), "k = 0 to 255"},
	{"the pipeline's first tile comes twice", cublasNVFP4, summing(func(k int) []int { return append(upTo(32), upTo(k)...) }, nil), is(golden.CauseRepeated), "k = 0 to 31"},
	{"the last stage holds the tile before it", plainFP8, summing(func(k int) []int { return append(upTo(192), upTo(192)[128:]...) }, nil), is(golden.CauseRepeated), "k = 192 to 255"},
	{"B's address never advances", plainFP8, elements("b", func(o *kernelOperand, line, k int) float32 { return o.Codes.Value(line, k%64) }), is(golden.CauseMisread), "B"},
	{"A is read through a swizzle", plainFP8, elements("a", func(o *kernelOperand, line, k int) float32 { return o.Codes.Value(line, k^line%8*16) }), is(golden.CauseMisread), "swizzle"},
	{"the padding of K is read", ascendFP8, summing(func(int) []int { return upTo(192) }, nil), is(golden.CausePadding), "k = 160 to 191"},
	{"the elements' padding is masked but not the scales'", ascendFP8, func(k *standIn) {
		summing(func(int) []int { return upTo(192) }, nil)(k)
		elements("ab", func(o *kernelOperand, line, i int) float32 {
			return o.Codes.Value(line, min(i, 159)) * float32(1-i/160)
		})(k)
	}, is(golden.CausePadding), "scales"},
	{"rows run on into the next", plainBF16, summing(func(int) []int { return upTo(208) }, nil), is(golden.CausePadding), "k = 200 to 207"},

	{"A's scales are one block ahead", ascendFP8, blockScales("a", func(s *buffer, line, b int) float32 { return s.Value(line, min(b+1, s.Depth-1)) }), is(golden.CauseScaleShifted), "b+1"},
	{"both scales are one block behind", aiterFP4, blockScales("ab", func(s *buffer, line, b int) float32 { return s.Value(line, max(b-1, 0)) }), is(golden.CauseScaleShifted), "both"},
	{"B's scales are never reloaded", tiledFP8, blockScales("b", func(s *buffer, line, _ int) float32 { return s.Value(line, 0) }), is(golden.CauseScaleStale), "B"},
	{"the edge tile takes row 0's scales", ascendFP8, blockScales("a", func(s *buffer, line, b int) float32 { return s.Value(line*(1-line/32), b) }), is(golden.CauseScaleShifted), "edge tile"},
	{"B takes the first tile's scales", tiledFP8, blockScales("b", func(s *buffer, _, b int) float32 { return s.Value(0, b) }), is(golden.CauseScaleShifted), "B"},
	{"the scales of a pair are swapped", cublasNVFP4, blockScales("b", func(s *buffer, line, b int) float32 { return s.Value(line, b^1) }), is(golden.CauseScaleSwapped), "XOR 1"},
	{"the scale pointers are swapped", aiterFP4, func(k *standIn) { k.A.Scales, k.B[0].Scales = k.B[0].Scales, k.A.Scales }, is(golden.CauseScaleSwapped), "both"},
	{"128x4 scales are read as rows", cublasNVFP4, blockScales("ab", func(s *buffer, line, b int) float32 { return s.ValueAt(line*s.Depth + b) }), is(golden.CauseScaleLayout), "both"},
	{"fractal scales are read as rows", ascendFP8, blockScales("a", func(s *buffer, line, b int) float32 { return s.ValueAt(line*6 + b) }), is(golden.CauseScaleLayout), "A"},
	{"A's scales are read transposed", tiledFP8, blockScales("a", func(s *buffer, line, b int) float32 { return s.ValueAt(b*s.Lines + line) }), is(golden.CauseScaleLayout), "A"},
	{"NVFP4's blocks are taken for 32", cublasNVFP4, blockScales("ab", func(s *buffer, line, b int) float32 { return s.Value(line, b/2) }), is(golden.CauseScaleLayout), "32 long"},
	{"B's scales are ignored", aiterFP4, blockScales("b", func(*buffer, int, int) float32 { return 1 }), is(golden.CauseScaleValue), "ignored"},
	{"E8M0's bias is 128", ascendFP8, blockScales("a", func(s *buffer, line, b int) float32 { return s.Value(line, b) / 2 }), is(golden.CauseFactor), "2^-1"},
	{"A's global scale divides", cublasNVFP4, func(k *standIn) { k.A.Global = 1 / k.A.Global }, is(golden.CauseGlobalScale), "divides"},

	{"subnormals are flushed", plainFP8, elements("ab", func(o *kernelOperand, line, k int) float32 {
		return o.Codes.Value(line, k) * float32(min(o.Codes.Code(line, k)&0x78, 1))
	}), is(golden.CauseFlush), "both"},
	{"B's sign is lost", aiterFP4, elements("b", func(o *kernelOperand, line, k int) float32 { return decodeAs(lowp.E2M1, o.Codes.Code(line, k)&7) }), is(golden.CauseSign), "B"},
	{"A's last bit is lost", plainBF16, elements("a", func(o *kernelOperand, line, k int) float32 { return decodeAs(lowp.BF16, o.Codes.Code(line, k)&^1) }), is(golden.CauseLowBits), "A"},
	{"half passes through BF16", withAll, elements("ab", func(o *kernelOperand, line, k int) float32 { return roundAs(lowp.BF16, o.Codes.Value(line, k)) }), is(golden.CauseLowBits), "bf16"},
	{"B's nibbles are swapped", cublasNVFP4, elements("b", func(o *kernelOperand, line, k int) float32 { return o.Codes.ValueAt(o.Codes.Offset(line, k) ^ 1) }), is(golden.CauseNibbles), "B"},
	{"OCP is read as FNUZ", plainFP8, elements("ab", func(o *kernelOperand, line, k int) float32 { return decodeAs(lowp.E4M3FNUZ, o.Codes.Code(line, k)) }), is(golden.CauseType), "FNUZ for OCP"},
	{"FNUZ is read as OCP", plainFNUZ, elements("b", func(o *kernelOperand, line, k int) float32 { return decodeAs(lowp.E4M3, o.Codes.Code(line, k)) }), is(golden.CauseType), "OCP for FNUZ"},
	{"256 to 448 are read as zero", ascendFP8, elements("ab", func(o *kernelOperand, line, k int) float32 {
		return o.Codes.Value(line, k) * float32(min(^o.Codes.Code(line, k)&0x78, 1))
	}), is(golden.CauseDecoding), "top binade"},
	{"shuffled weights are read as rows", aiterFP4, elements("b", func(o *kernelOperand, line, k int) float32 { return o.Codes.ValueAt(line*o.Codes.Depth + k) }), is(golden.CauseOperandLayout), "B"},

	{"the accumulator is BF16", plainBF16, accumulating(16, func(x float32) float32 { return roundAs(lowp.BF16, x) }), is(golden.CauseAccumulator), "bf16"},
	{"the accumulator keeps 14 bits", plainFP8, accumulating(32, func(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ 1023) }), is(golden.CauseAccumulator), "14 bits"},
	{"the result is truncated", plainBF16, func(k *standIn) {
		k.Round = func(x float64) uint64 { return round.Float64(lowp.BF16, x, lowp.Mode{Rounding: lowp.TowardZero}) }
	}, is(golden.CauseRounding), "truncated"},

	{"rows 8 apart change places", ascendFP8, storing(func(_ *standIn, r, c int) (int, int) { return r ^ 8*(1-r/32), c }), is(golden.CausePermuted), "rows"},
	{"pairs of columns change places", withAll, storing(func(_ *standIn, r, c int) (int, int) { return r, c ^ 1 }), is(golden.CausePermuted), "column"},
	{"the tiles' indices are swapped", aiterFP4, storing(func(_ *standIn, r, c int) (int, int) { return c&16 | r&15, r&16 | c&15 }), is(golden.CausePermuted), "tile"},
	{"each tile is transposed", aiterFP4, storing(func(_ *standIn, r, c int) (int, int) { return r&16 | c&15, c&16 | r&15 }), is(golden.CausePermuted), "16x16"},
	{"the result is transposed", plainFNUZ, storing(func(_ *standIn, r, c int) (int, int) { return c, r }), is(golden.CauseTranspose), ""},
	{"the last rows are never written", plainFP8, storing(func(_ *standIn, r, c int) (int, int) { return r - r/32*99, c }), is(golden.CauseConstant), "edge tile"},

	{"alpha is ignored", withAll, func(k *standIn) { k.Alpha = new(float32(1)) }, is(golden.CauseAlpha), "ignored"},
	{"alpha multiplies everything", withAll, finishing(func(k *standIn, sum float32, r, c int) float32 {
		return 1.5 * (sum - 2*k.C.Value(r, c) + k.Bias.Value(0, c))
	}), is(golden.CauseAlpha), "too"},
	{"beta is taken for 1", withAll, func(k *standIn) { k.Beta = 1 }, is(golden.CauseBeta), "ignored"},
	{"each part of K adds the bias", withAll, finishing(func(k *standIn, sum float32, r, c int) float32 {
		return 1.5*sum - 2*k.C.Value(r, c) + 3*k.Bias.Value(0, c)
	}), is(golden.CauseBias), "3 times"},
	{"the bias lacks the tile's offset", withAll, finishing(func(k *standIn, sum float32, r, c int) float32 {
		return 1.5*sum - 2*k.C.Value(r, c) + k.Bias.Value(0, c%16)
	}), is(golden.CauseBias), "mod 16"},

	{"an empty expert is not skipped", experts, func(k *standIn) {
		right := k.Group
		k.Group = func(row int) int { return right(row) - min(max(right(row), 0), 1) }
	}, is(golden.CauseGroup), "expert"},
	{"the scales lack the expert's offset", experts, func(k *standIn) { k.B[3].Scales = k.B[0].Scales }, is(golden.CauseGroup), "of expert 3, meets the scales of expert 0"},
	{"one expert drops the tail of K", experts, summing(func(int) []int { return upTo(64) }, func(r, _ int) bool { return r/16 == 1 }), is(golden.CauseDropped), "expert 2"},

	{"the row scale comes first", int8Scaled, func(k *standIn) { k.Epilogue = gemm.RoundOnce }, is(golden.CauseScaleOrder), "once"},
	{"an int32 bias follows the scales", int8Scaled, func(k *standIn) { k.BiasType = lowp.F32 }, is(golden.CauseBias), "wrong side"},
	{"int4 is not sign-extended", int4To32, elements("b", func(o *kernelOperand, line, k int) float32 { return float32(o.Codes.Code(line, k)) }), is(golden.CauseType), "u4"},
	{"the zero point is left out", requantized, func(k *standIn) { k.ZeroPoint = nil }, is(golden.CauseZeroPoint), ""},

	{"a block is dropped from sums that round", spreadMX, summing(without(func(k int) bool { return k/32 == 3 }), nil), is(golden.CauseDropped), "k = 96 to 127"},
	{"scales are stale in sums that round", spreadMX, blockScales("b", func(s *buffer, line, b int) float32 { return s.Value(line, b&^1) }), is(golden.CauseScaleStale), "B"},

	// No listed fault gives these, so any cause would be wrong.
	{"two faults at once", ascendFP8, func(k *standIn) {
		summing(func(int) []int { return upTo(128) }, nil)(k)
		blockScales("a", func(s *buffer, line, b int) float32 { return s.Value(line, 0) })(k)
	}, nil, ""},
	{"a race spoils scattered outputs", plainBF16, finishing(func(_ *standIn, sum float32, r, c int) float32 {
		return sum * (1 + float32((r*31+c*17)%23/22*(r+c))/64)
	}), nil, ""},
	{"one output is off", plainFP8, finishing(func(_ *standIn, sum float32, r, c int) float32 { return sum + float32(r*c/(39*35)) }), nil, ""},
}

func TestPlantedBugsAreNamed(t *testing.T) {
	if unnamed := runBugs(t, catalogue); len(unnamed) > 0 {
		t.Errorf("no cause for %q", unnamed)
	}
}
