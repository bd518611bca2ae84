package kernel

import "math"

// RoundToOdd fills dst with float32 values that round as those of src do, to any format with at least
// two bits less everywhere in its range. A finite value stays finite, and a NaN keeps its sign.
func RoundToOdd(dst []float32, src []float64) {
	done := vectorLenAVX2(len(dst), 8)
	if done > 0 {
		roundToOddAVX2(dst[:done], src[:done])
	}
	for i := done; i < len(dst); i++ {
		dst[i] = roundToOdd(src[i])
	}
}

func roundToOdd(x float64) float32 {
	bits := math.Float32bits(float32(x))
	switch nearest := float64(float32(x)); {
	case math.IsNaN(x):
		bits = uint32(math.Float64bits(x)>>32)&signMask | uint32(math.Float64bits(x)>>29)&magnitudeMask | quietNaN
	case nearest != x:
		if math.Abs(nearest) > math.Abs(x) {
			bits--
		}
		bits |= 1
	}
	return math.Float32frombits(bits)
}

// LeastOddProduct is the least magnitude, but for zero, of a product that [MulToOdd] takes.
const LeastOddProduct = 0x1p-100

// MulToOdd sets each acc[i] to acc[i] * x[i], rounded as by [RoundToOdd]. No product of finite numbers may overflow.
func MulToOdd(acc, x []float32) {
	done := vectorLenAVX2(len(acc), 16)
	if done > 0 {
		mulToOddAVX2(acc, x[:done])
	}
	for i := done; i < len(acc); i++ {
		acc[i] = roundToOdd(float64(acc[i]) * float64(x[i]))
	}
}
