package kernel

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/internal/testing/fence"
)

func init() { twinCases["panels"] = panelKernels }

func panelKernels(c *trial, n int) {
	defer func(before bool) { prefetchesForIntel = before }(prefetchesForIntel)
	prefetchesForIntel = n%2 == 1
	for i, weights := range []struct {
		kind    WeightKind
		element lowp.Type
		unit    float32
	}{
		{NibbleWeights, lowp.E2M1x2, 0.5}, {NibbleWeights, lowp.I4x2, 1}, {NibbleWeights, lowp.U4x2, 1}, {Int8Weights, lowp.I8, 1.0 / 64},
		{FP8Weights, lowp.E4M3, 1}, {FP8Weights, lowp.E5M2, 1}, {BF16Weights, lowp.BF16, 1}, {F16Weights, lowp.F16, 1}, {F32Weights, lowp.F32, 1},
	} {
		scaleType := PanelScaleTypes[c.rng.IntN(len(PanelScaleTypes))]
		if weights.element.Bits() == 16 {
			scaleType = 0
		}
		number := func(code byte) int {
			return int(format.Of(weights.element).Float64(uint64(code)) / float64(weights.unit))
		}
		f := NewPanelFormat(weights.kind, weights.element, weights.unit, number, scaleType, 16<<c.rng.IntN(5))
		rows := 1 + (n+i)%(MostPanelRows+3)
		multiplyPanelByFloats(c, &f, rows)
		if f.Kind <= Int8Weights {
			multiplyPanelByInts(c, &f, rows, min(f.ScaleRun, 16<<c.rng.IntN(2)), n%3 == 0)
		}
	}
}

// anyPart returns so many weights. Their bits are few enough that products with powers of two are exact.
func anyPart(c *trial, f *PanelFormat, k int) PanelPart {
	p := PanelPart{K: k}
	p.Codes, p.Scales = anyBits[byte](c, f.element.RowBytes(p.K)*PanelCols), anyBits[byte](c, f.ScaleBytes(p.K))
	fill := func(codes []byte, t lowp.Type, value func() float64) {
		var choices [64]uint64
		for i := range choices {
			choices[i] = round.Float64(t, value(), lowp.Mode{Saturate: true})
		}
		for i := range len(codes) * 8 / t.Bits() {
			native.Store(codes, t.Bits(), i, choices[c.rng.IntN(len(choices))])
		}
	}
	if f.Kind > Int8Weights {
		fill(p.Codes, f.element, func() float64 { return math.Ldexp(float64(c.rng.IntN(511)-255), c.rng.IntN(20)-18) })
	}
	if prefetchesForIntel && c.rng.IntN(4) == 0 { // with more to come
		p.Codes = append(p.Codes, make([]byte, 1<<17)...)
	}
	if f.ScaleType != 0 {
		fill(p.Scales, f.ScaleType, func() float64 { return math.Ldexp(float64(1+c.rng.IntN(7)), c.rng.IntN(14)-9) })
	}
	return p
}

func powersOfTwo(c *trial, x []float32) []float32 {
	for i := range x {
		x[i] = float32(math.Ldexp(float64(c.rng.IntN(3)-1), c.rng.IntN(9)))
	}
	return x
}

// panelSums returns sums for some rows, and a function that clears the spare rows, which a kernel may write.
func panelSums(c *trial, rows int) (sums []float32, ldc int, settle func()) {
	ldc = PanelCols + rows%3
	sums = numbers[float32](c, (rows+MostPanelRows)*ldc)
	return sums, ldc, func() { clear(sums[rows*ldc:]) }
}

func multiplyPanelByFloats(c *trial, f *PanelFormat, rows int) {
	p := anyPart(c, f, (1+c.rng.IntN(MaxKC/PanelStep))*PanelStep)
	sums, ldc, settle := panelSums(c, rows)
	a := powersOfTwo(c, anyBits[float32](c, (rows+MostPanelRows)*RowPitch))
	f.MultiplyFloats(sums, ldc, a, rows, p)
	settle()
	f.MultiplyByTwo(numbers[float32](c, PanelCols), numbers[float32](c, PanelCols), a, &p, new(anyPart(c, f, p.K)), 0)
	decoded := anyBits[float32](c, p.K*PanelCols+16)
	f.Decode(decoded, p.K*PanelCols/2+16, p)
	Add(decoded, make([]float32, len(decoded))) // which makes every zero positive
	FixNaNs(decoded)
}

func multiplyPanelByInts(c *trial, f *PanelFormat, rows, block int, atTheLimit bool) {
	p := anyPart(c, f, (1+c.rng.IntN(BlockIntKC/PanelStep))*PanelStep)
	a := fence.Slice[byte](c.T, (rows+MostPanelRows)*ArrangedPitch, c.atEnd) // whose order is each CPU's own
	for i := range rows {
		elements := anyBits[byte](c, p.K)
		for j := 0; j < p.K && atTheLimit; j++ {
			elements[j] = 0x80
		}
		f.ArrangeInts(a[i*ArrangedPitch:], elements, block)
		powersOfTwo(c, ArrangedScales(a[i*ArrangedPitch:]))
	}
	for j := 0; j < f.element.RowBytes(p.K)*PanelCols && atTheLimit; j++ {
		p.Codes[j] = []byte{0x77, 0xFF, 0x80}[rows%3]
	}
	sums, ldc, settle := panelSums(c, rows)
	f.MultiplyInts(sums, ldc, a, rows, p, block)
	settle()
	f.MultiplyByTwo(numbers[float32](c, PanelCols), numbers[float32](c, PanelCols), native.Slice[float32](a), &p, new(anyPart(c, f, p.K)), block)
}
