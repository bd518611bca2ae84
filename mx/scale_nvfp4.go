package mx

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/kernel"
)

// The recipes for E4M3 scales under a global one. Every product and quotient is
// a single float32 operation, and the conversions keep the compiler from fusing any.

const (
	largestE4M3     = 448
	leastE4M3       = 0x1p-9
	leastNormalE4M3 = 0x1p-6
)

var toE4M3 = convert.NewPlan(lowp.E4M3, lowp.F32, lowp.Mode{Saturate: true})

// usableOrOne replaces a global scale of zero or infinity, which a tensor of zeros or of tiny values gives.
func usableOrOne(global float32) float32 {
	if global == 0 || !ieee.Finite(global) {
		return 1
	}
	return global
}

func globalFactor(amax, span float32) float32 { return usableOrOne(amax / span) }

func globalDivisor(amax, span float32) float32 { return usableOrOne(float32(1/amax) * span) }

func cappedGlobalDivisor(amax, span float32) float32 {
	return usableOrOne(min(span/amax, math.MaxFloat32))
}

func invertibleGlobalFactor(amax, span float32) float32 {
	if global := globalFactor(amax, span); ieee.Finite(1 / global) {
		return global
	}
	return 1
}

// A twoLevel is a recipe's arithmetic under a global scale g, for elements whose largest value is top.
type twoLevel struct {
	scale  func(top, g float32) kernel.ScaleFormula
	factor func(scale, g float32) float32 // from the scale once it is rounded
}

var (
	modelOptScales = &twoLevel{
		func(top, g float32) kernel.ScaleFormula {
			return kernel.ScaleFormula{Mul1: 1, Div1: top * g, Mul2: 1, Div2: 1, ForZero: 1, Least: leastE4M3}
		},
		func(scale, g float32) float32 { return scale * g },
	}
	torchAOScales = &twoLevel{
		func(top, g float32) kernel.ScaleFormula {
			return kernel.ScaleFormula{Mul1: 1, Div1: top, Mul2: 1, Div2: g, Least: leastNormalE4M3}
		},
		func(scale, g float32) float32 { return float32(1/g) / scale },
	}
	// That library puts E4M3's epsilon in place of a scale that rounds to zero.
	compressedTensorsScales = &twoLevel{
		func(top, g float32) kernel.ScaleFormula {
			return kernel.ScaleFormula{Mul1: 1, Div1: top, Mul2: g, Div2: 1, ZeroUpTo: leastE4M3 / 2, ForZero: 0.125}
		},
		func(scale, g float32) float32 { return scale / g },
	}
	transformerEngineScales = &twoLevel{
		func(top, g float32) kernel.ScaleFormula {
			return kernel.ScaleFormula{Mul1: g * float32(1/top), Div1: 1, Mul2: 1, Div2: 1}
		},
		func(scale, g float32) float32 { return min(1/float32(scale*float32(1/g)), math.MaxFloat32) },
	}
	flashInferScales = &twoLevel{
		func(top, g float32) kernel.ScaleFormula {
			return kernel.ScaleFormula{Mul1: 1 / top, Div1: 1, Mul2: g, Div2: 1}
		},
		func(scale, g float32) float32 { return reciprocalOrZero(scale * float32(1/g)) },
	}
)

// underGlobal is the E4M3 scale by the method's twoLevel.
func (s *scaler) underGlobal(codes []byte, blocks []float32) {
	formula := s.method.twoLevel.scale(s.largest, s.global)
	for i, amax := range blocks {
		blocks[i] = formula.Of(amax)
	}
	narrow(&toE4M3, codes, blocks, 0)
	s.factorsOf(blocks, codes)
}

// factorsOf sets each factor from the code of its E4M3 scale.
func (s *scaler) factorsOf(factors []float32, codes []byte) {
	convert.Widener(lowp.E4M3).Bytes(factors, codes)
	for i, scale := range factors {
		factors[i] = s.method.twoLevel.factor(scale, s.global)
	}
}
