package mx_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

// A formula gives, for one element x of a block whose largest magnitude is a, the
// scale and the number that is rounded to the element. g is the global scale.
type formula func(x, a, g float32) (scale, scaled float32)

func raised(x float32) float32 {
	fraction, exp := math.Frexp(float64(x))
	if fraction == 0.5 {
		return x
	}
	return float32(math.Ldexp(1, exp))
}

func asE4M3(x float32) float32 {
	value, _ := oracle.Decode(lowp.E4M3, saturated(lowp.E4M3, x)).Abs.Float32()
	return value
}

func deepGEMM(largest float32, power bool) formula {
	return func(x, a, _ float32) (float32, float32) {
		s := max(a, 1e-4) / largest
		if power {
			s = raised(s)
		}
		if x *= 1 / s; largest == 6 { // by the thresholds between FP4's values
			var value float32
			for i, tie := range []float64{0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5} {
				if math.Abs(float64(x)) > tie {
					value = float32(math.Copysign([]float64{0.5, 1, 1.5, 2, 3, 4, 6}[i], float64(x)))
				}
			}
			x = value
		}
		return s, x
	}
}

func compressedTensorsMX(emax int) formula {
	return func(x, a, _ float32) (float32, float32) {
		exp := int((math.Float32bits(a)+1<<21)>>23) - 127 // after rounding to one fraction bit
		s := float32(math.Ldexp(1, max(exp-emax, -127)))
		if exp == 128 {
			return float32(math.NaN()), 0
		}
		return s, x/s + 0
	}
}

var vendorFormulas = []struct {
	recipe   mx.Recipe
	format   string
	rule     mx.Rule
	rounding lowp.Rounding
	formula  formula
}{
	{recipe: mx.DeepGEMM, format: "scaled-e4m3", formula: deepGEMM(448, false)},
	{recipe: mx.DeepGEMM, format: "scaled-e4m3", rule: mx.RCeil, formula: deepGEMM(448, true)},
	{recipe: mx.DeepGEMM, format: "mxfp8", formula: deepGEMM(448, true)},
	{recipe: mx.DeepGEMM, format: "scaled-e2m1", formula: deepGEMM(6, false)},
	{recipe: mx.DeepGEMM, format: "mxfp4", formula: deepGEMM(6, true)},
	{recipe: mx.CompressedTensors, format: "mxfp8", formula: compressedTensorsMX(8)},
	{recipe: mx.CompressedTensors, format: "mxfp4", formula: compressedTensorsMX(2)},
	{recipe: mx.TransformerEngine, format: "nvfp4", formula: func(x, a, g float32) (float32, float32) {
		s := asE4M3(a * float32(g*float32(1.0/6)))
		return s, float32(x*min(1/float32(s*(1/g)), math.MaxFloat32)) + 0
	}},
	{recipe: mx.FlashInfer, format: "nvfp4", formula: func(x, a, g float32) (float32, float32) {
		s := asE4M3(g * float32(a*float32(1.0/6)))
		if s*(1/g) == 0 || x == 0 {
			return s, 0
		}
		return s, float32(x*(1/float32(s*(1/g)))) + 0
	}},
	{recipe: mx.TransformerEngine, format: "scaled-e5m2", formula: func(x, a, _ float32) (float32, float32) {
		if a == 0 {
			return 1, x
		}
		q := min(57344/a, math.MaxFloat32)
		return 1 / q, x * q
	}},
	{recipe: mx.Aiter, format: "scaled-i8", rounding: lowp.TowardZero, formula: func(x, a, _ float32) (float32, float32) {
		if a/127 == 0 {
			return 1, x
		}
		return a / 127, x / (a / 127)
	}},
	{recipe: mx.Ascend, format: "scaled-i8", formula: func(x, a, _ float32) (float32, float32) {
		if a/127 == 0 {
			return 0, 0
		}
		return a / 127, x * (1 / (a / 127))
	}},
	{recipe: mx.Ascend, format: "scaled-hif8", formula: func(x, a, _ float32) (float32, float32) {
		if x == 0 {
			return a / 32768, 0
		}
		return a / 32768, x / (a / 32768)
	}},
	{recipe: mx.AscendSwiGLU, format: "scaled-e4m3", formula: func(x, a, _ float32) (float32, float32) {
		return max(a, 1e-4) * float32(1.0/448), x * (448 / max(a, 1e-4))
	}},
	{recipe: mx.AscendSwiGLU, format: "mxfp8", formula: func(x, a, _ float32) (float32, float32) {
		s := raised(max(a, 1e-4) * float32(1.0/448))
		return s, x / s
	}},
}

func TestVendorsEqualTheirFormulas(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		c, drawn := vendorFormulas[rng.IntN(len(vendorFormulas))], drawSource(rng, true)
		src, _ := oracle.Matrix(lowp.F32, drawn.Rows(), drawn.Cols(), 1, func(i, j int) uint64 { return uint64(math.Float32bits(single(drawn, i, j))) })
		f, _ := mx.ParseFormat(c.format)
		opt := mx.Options{Recipe: c.recipe, Rule: c.rule, Block: blocks[rng.IntN(len(blocks))]}
		maxima := blockMaxima(src, opt.Block)
		amax, _ := mx.Amax(src)
		g := min(2688/amax, math.MaxFloat32)
		checkQuantize(t, src, f.Element(), f.Scale(), opt, func(i, j int) uint64 {
			scale, _ := c.formula(0, float32(maxima[[2]int{i, j}]), g)
			return saturated(f.Scale(), scale)
		}, func(i, j int) uint64 {
			_, x := c.formula(single(src, i, j), float32(maxima[[2]int{i / opt.Block.Rows, j / opt.Block.Cols}]), g)
			return oracle.Round(f.Element(), oracle.Of(float64(x)), lowp.Mode{Rounding: c.rounding, Saturate: true})
		})
	})
}

// 1.75 rounds up to 2 in one fraction bit, and stays in E4M3's three.
func TestCompressedTensorsIsNotEvenInFP8(t *testing.T) {
	even := quantized(t, block(1.75), mx.FP8, mx.Options{Rule: mx.Even}).Scales().Bytes()[0]
	theirs := quantized(t, block(1.75), mx.FP8, mx.Options{Recipe: mx.CompressedTensors}).Scales().Bytes()[0]
	if even != 119 || theirs != 120 {
		t.Errorf("the scales are %d and %d, want 119 and 120", even, theirs)
	}
}

func TestAscendsSpecialBlocks(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, c := range []struct {
		src          lowp.Matrix
		format       mx.Format
		rule         mx.Rule
		scale, first byte
	}{
		{block(1, nan), mx.FP8, mx.Floor, 255, 0x7F},
		{block(-inf, nan), mx.FP4, mx.RCeil, 255, 0x77},
		{block(-inf, 1), mx.FP8, mx.Floor, 247, 0xFE},
		{block(inf, -0x1p127), mx.FP4, mx.Floor, 253, 0xC7},
		{block(inf, -0x1p127), mx.FP4, mx.RCeil, 254, 0xA7},
	} {
		q := quantized(t, c.src, c.format, mx.Options{Recipe: mx.Ascend, Rule: c.rule})
		if q.Scales().Bytes()[0] != c.scale || q.Codes().Bytes()[0] != c.first {
			t.Errorf("%v under %v: got %x at scale %d, want %x at %d", c.format, c.rule, q.Codes().Bytes(), q.Scales().Bytes(), c.first, c.scale)
		}
	}
}
