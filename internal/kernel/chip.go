package kernel

import "math"

//go:generate go run -C gen ./core chip

// The extent of one call of [ChipSteps]: its tile of outputs, and the most products it adds to each.
const (
	ChipRows = 4
	ChipCols = 16
	ChipKC   = 128
)

// How the panels of [ChipSteps] store an element's exponent. The sum of two of these is positive only if neither
// element is zero, and is out of the kernel's range if either is not finite.
const (
	ChipBias      = 256   // added to the exponent of a finite, non-zero element
	ChipZero      = -4096 // stands for a zero
	ChipNotFinite = 12288 // stands for an infinity or a NaN
)

// A step whose largest exponent is at most chipMaxExponent cannot overflow float32, and one whose alignment unit is
// at least 2^ChipMinUnit is not touched by products that underflow.
const (
	ChipMinUnit     = -125
	chipMaxExponent = 118
)

// ChipRowPanel holds rows of A. Each exponent is stored twice, so that a 32-bit broadcast fills 16-bit lanes.
type ChipRowPanel struct {
	Values    [ChipRows][ChipKC]float32
	Exponents [ChipRows][ChipKC][2]int16
}

// ChipColPanel holds columns of B.
type ChipColPanel struct {
	Values    [ChipKC][ChipCols]float32
	Exponents [ChipKC][ChipCols]int16
}

// ChipStep holds the constants of one matrix unit. The assembly reads its fields by offset.
type ChipStep struct {
	products   int32 // in a step
	run        int32 // products whose aligned sum is sure to fit 32 bits; divides products
	lowest     int32 // range of a step's largest exponent, plus 2*ChipBias
	highest    int32
	scale      int32 // less that exponent, the float32 exponent field of 1/(alignment unit)
	resultMask uint32
}

// NewChipStep describes a step that aligns its products to alignBits below the largest exponent and keeps resultBits
// fraction bits of their sum. It reports false if [ChipSteps] cannot run such a step.
func NewChipStep(products, alignBits, resultBits int) (ChipStep, bool) {
	// A product of two significands is below 4, so an aligned one is below 2^(alignBits+2).
	if products < 4 || products > ChipKC || products&(products-1) != 0 || alignBits > 27 {
		return ChipStep{}, false
	}
	return ChipStep{
		products:   int32(products),
		run:        int32(min(products, 1<<(29-alignBits))),
		lowest:     int32(2*ChipBias + ChipMinUnit + alignBits),
		highest:    2*ChipBias + chipMaxExponent,
		scale:      int32(2*ChipBias + 127 + alignBits),
		resultMask: math.MaxUint32 << (23 - resultBits),
	}, true
}

// ChipSteps advances a ChipRows × ChipCols tile of accumulators, whose rows lie stride apart, by the truncating steps
// of an NVIDIA matrix unit over the products from k0 up to k1, a whole number of steps and at least one. Elements must
// have at most 12 significant bits, which makes their products exact in float32.
//
// An output that meets an infinity, a NaN, an exponent near either end of float32's range, or a sum wider than 32
// bits is left as it was, and bit row*ChipCols+col of the result is set.
func ChipSteps(acc []float32, stride int, a *ChipRowPanel, b *ChipColPanel, k0, k1 int, s *ChipStep) (skipped uint64) {
	_, _ = acc[(ChipRows-1)*stride+ChipCols-1], b.Values[k0:k1][0]
	if Has(AVX2) {
		return chipStepsAVX2(&acc[0], stride, &a.Values[0][0], &b.Values[0][0], &s.products, k0, k1)
	}
	return chipStepsGo(acc, stride, a, b, k0, k1, s)
}

func chipStepsGo(acc []float32, stride int, a *ChipRowPanel, b *ChipColPanel, k0, k1 int, s *ChipStep) (skipped uint64) {
	for i := range ChipRows {
		for j := range ChipCols {
			c, ok := acc[i*stride+j], true
			for k := k0; k < k1 && ok; k += int(s.products) {
				c, ok = s.step(c, a.Values[i][k:k+int(s.products)], a.Exponents[i][k:], b.Values[k:], b.Exponents[k:], j)
			}
			if ok {
				acc[i*stride+j] = c
			} else {
				skipped |= 1 << (i*ChipCols + j)
			}
		}
	}
	return skipped
}

func (s *ChipStep) step(c float32, a []float32, ea [][2]int16, b [][ChipCols]float32, eb [][ChipCols]int16, j int) (float32, bool) {
	var top int32
	if c != 0 {
		top = int32(math.Float32bits(c)>>23&0xFF) - 127 + 2*ChipBias
	}
	for k := range a {
		top = max(top, int32(ea[k][0]+eb[k][j]))
	}
	if top == 0 {
		return 0, true
	}
	if top < s.lowest || top > s.highest {
		return 0, false
	}
	scale := math.Float32frombits(uint32(s.scale-top) << 23)
	sum := int64(c * scale)
	for k := 0; k < len(a); {
		for end := k + int(s.run); k < end; k++ {
			sum += int64(int32(a[k] * b[k][j] * scale))
		}
		if sum != int64(int32(sum)) {
			return 0, false
		}
	}
	cut := float32(math.Float64frombits(math.Float64bits(float64(sum)) &^ (1<<29 - 1)))
	return math.Float32frombits(math.Float32bits(cut)&s.resultMask) / scale, true
}
