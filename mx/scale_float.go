package mx

import (
	"cmp"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

// The recipes that work a scale out in float32, to store it as that or as a power of two.

// amaxFloor is the least magnitude that DeepGEMM and SwigluGroupQuant take a block to have.
const amaxFloor = 1e-4

func reciprocalOrZero(x float32) float32 {
	if x == 0 {
		return 0
	}
	return 1 / x
}

// quotient leaves a scale of zero. Zeros divided by it are NaN, and so get the code 0.
func (s *scaler) quotient(scales []byte, blocks []float32) {
	for i, amax := range blocks {
		blocks[i] = amax / s.largest
	}
	copy(native.Slice[float32](scales), blocks)
}

func (s *scaler) quotientOrOne(scales []byte, blocks []float32) {
	for i, amax := range blocks {
		blocks[i] = cmp.Or(amax/s.largest, 1)
	}
	copy(native.Slice[float32](scales), blocks)
}

func (s *scaler) tquant(scales []byte, blocks []float32) {
	s.quotient(scales, blocks)
	for i, scale := range blocks {
		blocks[i] = reciprocalOrZero(scale)
	}
}

func (s *scaler) deepGEMM(scales []byte, blocks []float32) {
	for i, amax := range blocks {
		blocks[i] = 1 / s.store(scales, i, max(amax, amaxFloor)/s.largest)
	}
}

func (s *scaler) swiGLU(scales []byte, blocks []float32) {
	for i, amax := range blocks {
		amax = max(amax, amaxFloor)
		if scale := s.store(scales, i, amax*float32(1/s.largest)); s.powers {
			blocks[i] = 1 / scale
		} else {
			blocks[i] = s.largest / amax
		}
	}
}

// transformerEngineFP8 finds the factor first, and stores its reciprocal.
func (s *scaler) transformerEngineFP8(scales []byte, blocks []float32) {
	for i, amax := range blocks {
		factor := s.largest / amax
		if amax == 0 {
			factor = 1
		} else if factor > math.MaxFloat32 {
			factor = s.largestSource
		}
		if s.powers {
			factor = math.Float32frombits(math.Float32bits(factor) &^ fractionMask)
		}
		native.Slice[float32](scales)[i], blocks[i] = 1/factor, factor
	}
}

// store writes scale i, first raised to a power of two if scales are those, and returns it.
func (s *scaler) store(scales []byte, i int, scale float32) float32 {
	if s.powers {
		code := powerAbove(scale)
		if scale = math.Float32frombits(code << fractionBits); s.method.scales == lowp.E8M0 {
			scales[i] = byte(code)
			return scale
		}
	}
	native.Slice[float32](scales)[i] = scale
	return scale
}
