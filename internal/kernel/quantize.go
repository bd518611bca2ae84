package kernel

import (
	"math"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core quantize

// A Quantizer is a kernel that scales and rounds in one pass. The MX and NV kinds also find the scales,
// and read float32, BF16 or half. Only amd64 has them, and their twin is package mx's path by single steps.
//
// They round floats as keys of 16 bits: a float32's exponent field, 7 bits of its fraction,
// and whether any later bit is set. Subtracting a base from a key applies a power of two, and leaves in
// its high byte the binade, counted from that of the values that round to zero. That picks a multiplier,
// which shifts the significand into a code with 9 bits after the point. No step slows down for a subnormal.
type Quantizer struct {
	quantizerParameters
	run                  quantizerKernel
	sourceBits, codeBits int
	block                int // the elements that share a scale, if the kernel finds those
}

// A quantizerKernel takes whole steps of the first n elements, and returns how many elements that was.
// To stream is to write the codes past the caches, and needs them to start on a cache line.
type quantizerKernel func(codes, scales, src []byte, n int, p *quantizerWords, stream bool) (done int)

// quantizerParameters is read by the assembly, in this order. A word holds a byte four times, and a key twice.
type quantizerParameters struct {
	roundBias   uint32 // half of a code's last place, less 2; or less 1, for ties away
	normalIndex uint32 // the binade of the least normal number, as a key
	largest     uint32 // the largest code
	signBit     uint32
	unsigned    uint32 // the magnitude code that takes no sign

	// For elements that are multiplied or divided by a factor.
	base, ceiling uint32  // the base for a scale of 1, and how far above it the largest key that needs rounding is
	positiveZero  float32 // a scaled value equal to this, or NaN, becomes +0
	divides       uint32

	// For E8M0 scales. A block's base, or for integers its rounding addend, is atZero + code × perScale.
	carry, emax      uint32
	first, span      uint32 // the keys of the largest magnitudes that the kernel takes
	perScale, atZero uint32

	formula ScaleFormula

	table   [16]byte     // the multipliers, or e2m1Carries
	factors [128]float32 // by the code of an E4M3 scale
}

type quantizerWords = [unsafe.Sizeof(quantizerParameters{}) / 4]uint32

func (p *quantizerParameters) words() *quantizerWords { return (*quantizerWords)(unsafe.Pointer(p)) }

// A ScaleFormula gives the E4M3 scale of a block from its largest magnitude a, before rounding. That is
// a × Mul1 / Div1 × Mul2 / Div2, one float32 step at a time; or ForZero, if that is at most ZeroUpTo; and at least Least.
type ScaleFormula struct{ Mul1, Div1, Mul2, Div2, ZeroUpTo, ForZero, Least float32 }

// Of returns the scale.
func (f *ScaleFormula) Of(amax float32) float32 {
	scale := float32(float32(float32(amax*f.Mul1)/f.Div1)*f.Mul2) / f.Div2
	if scale <= f.ZeroUpTo {
		scale = f.ForZero
	}
	return max(scale, f.Least)
}

// A PowerRule gives the code of an E8M0 scale as the exponent field of a block's largest magnitude, after Carry is added
// to its bits, less Emax. That holds for the exponent fields from First to Last.
type PowerRule struct {
	Carry             uint32
	Emax, First, Last int
}

// Scaling says how a factor is applied to an element.
type Scaling struct {
	Divides  bool
	PlusZero bool // a result of exactly -0 is +0
}

// blockKernels are the kernels that find the scales, for one type of source.
type blockKernels struct{ mx8, mx4, mxInt8, nv4 quantizerKernel }

// blockKernelsFrom has the AVX2 kernels, and then the AVX-512 ones.
var blockKernelsFrom = [format.Capacity]*[2]blockKernels{
	lowp.F32: {
		{quantizeMX8FromF32AVX2, quantizeMX4FromF32AVX2, quantizeMXInt8FromF32AVX2, quantizeNV4FromF32AVX2},
		{quantizeMX8FromF32AVX512, quantizeMX4FromF32AVX512, quantizeMXInt8FromF32AVX512, quantizeNV4FromF32AVX512},
	},
	lowp.BF16: {
		{quantizeMX8FromBF16AVX2, quantizeMX4FromBF16AVX2, quantizeMXInt8FromBF16AVX2, quantizeNV4FromBF16AVX2},
		{quantizeMX8FromBF16AVX512, quantizeMX4FromBF16AVX512, quantizeMXInt8FromBF16AVX512, quantizeNV4FromBF16AVX512},
	},
	lowp.F16: {
		{quantizeMX8FromF16AVX2, quantizeMX4FromF16AVX2, quantizeMXInt8FromF16AVX2, quantizeNV4FromF16AVX2},
		{quantizeMX8FromF16AVX512, quantizeMX4FromF16AVX512, quantizeMXInt8FromF16AVX512, quantizeNV4FromF16AVX512},
	},
}

// kernelsFrom takes the wide kernels only beside VNNI, since earlier chips slow their clock for them.
func kernelsFrom(source lowp.Type) *blockKernels {
	if Has(VNNI512) {
		return &blockKernelsFrom[source][1]
	}
	return &blockKernelsFrom[source][0]
}

// QuantizesFrom reports whether there are Quantizers for a type of source.
func QuantizesFrom(source lowp.Type) bool { return Has(AVX2) && blockKernelsFrom[source] != nil }

const (
	keyShift  = 15 // the bits of a float32 that a key's last stands for
	keyBinade = 1 << 8
)

// BlocksPerStep is the fewest blocks that [Quantizer.Blocks] takes.
const BlocksPerStep = 8

// setRounding reports whether keys can be rounded to a format, saturating, and returns the exponent of the first binade.
func (q *Quantizer) setRounding(source lowp.Type, f *format.Format, rounding lowp.Rounding) (firstBinade int, ok bool) {
	normalIndex := f.Mant + 2
	firstBinade = f.Emin - normalIndex
	fits := f.IEEELike() && f.Signed && f.Bits <= 8 && f.Mant <= 6 && f.Emin <= f.Emax && firstBinade > -exponentBias && f.Emax < exponentBias
	if !QuantizesFrom(source) || !fits || rounding != lowp.NearestEven && rounding != lowp.NearestAway {
		return 0, false
	}
	q.sourceBits, q.codeBits = source.Bits(), f.StorageBits()
	if q.roundBias = 0xFE * everyHalf; rounding == lowp.NearestAway {
		q.roundBias = 0xFF * everyHalf
	}
	q.normalIndex, q.largest, q.signBit = uint32(normalIndex)*keyBinade*everyHalf, uint32(f.Max)*everyByte, uint32(f.Sign)*everyByte
	if q.unsigned = 0; f.HasNegZero {
		q.unsigned = math.MaxUint32 // none
	}
	q.table = [16]byte{0, 1, 2, 4, 8, 16, 32, 64, 128}
	return firstBinade, true
}

// e2m1Carries serves a shorter way to round. Cut the keys into cells of half a binade, from 1/8 up, and no cell has two of
// E2M1's ties. Adding a cell's entry to a key carries it into the next cell if it rounds up, and the cell then tells the code.
var e2m1Carries = [...][16]byte{
	lowp.NearestEven: {2: 127, 6: 63, 7: 64, 8: 63, 9: 64, 10: 63},
	lowp.NearestAway: {2: 128, 6: 64, 7: 64, 8: 64, 9: 64, 10: 64},
}

// SetMX makes q quantise blocks of 32 with E8M0 scales, if it can. Of integers it takes only MXINT8, and of packed types E2M1.
func (q *Quantizer) SetMX(source, element lowp.Type, rounding lowp.Rounding, rule PowerRule) bool {
	f := format.Of(element)
	if element == lowp.I8 && QuantizesFrom(source) && rounding == lowp.NearestEven {
		const addendExponent = fractionBits - 6 // above the scale's
		q.run, q.sourceBits, q.codeBits = kernelsFrom(source).mxInt8, source.Bits(), 8
		q.perScale, q.atZero = hiddenBit, addendExponent*hiddenBit+hiddenBit/2
		rule.Last = min(rule.Last, 2*exponentBias-addendExponent-1)
	} else if firstBinade, ok := q.setRounding(source, f, rounding); ok && f.HasNegZero && rule.Emax >= 0 && (!f.Packed || element == lowp.E2M1x2) {
		if q.run = kernelsFrom(source).mx8; f.Packed {
			q.run, q.table = kernelsFrom(source).mx4, e2m1Carries[rounding]
		}
		q.perScale, q.atZero = keyBinade*everyHalf, uint32(firstBinade)*keyBinade*everyHalf
		rule.First = max(rule.First, rule.Emax-firstBinade+1) // so that a float32 subnormal rounds to zero
	} else {
		return false
	}
	q.block, q.carry, q.emax = 32, rule.Carry>>keyShift*everyHalf, uint32(rule.Emax)*everyHalf
	q.first, q.span = uint32(rule.First)*keyBinade*everyHalf, uint32((rule.Last-rule.First+1)*keyBinade-1)*everyHalf
	return rule.First <= rule.Last
}

// SetScaled makes q apply a given factor to each [ScaleRun] elements of float32, if it can. A NaN becomes code 0.
func (q *Quantizer) SetScaled(element lowp.Type, rounding lowp.Rounding, s Scaling) bool {
	if q.run = quantizeScaled8FromF32AVX2; element.IsPacked() {
		q.run = quantizeScaled4FromF32AVX2
	}
	return q.setScaling(lowp.F32, element, rounding, s)
}

func (q *Quantizer) setScaling(source, element lowp.Type, rounding lowp.Rounding, s Scaling) bool {
	f := format.Of(element)
	firstBinade, ok := q.setRounding(source, f, rounding)
	if !ok {
		return false
	}
	q.base, q.ceiling = uint32(firstBinade+exponentBias)*keyBinade*everyHalf, uint32((f.Emax-firstBinade+1)*keyBinade-1)*everyHalf
	if q.positiveZero = math.SmallestNonzeroFloat32; s.PlusZero {
		q.positiveZero = 0
	}
	if q.divides = 0; s.Divides {
		q.divides = 1
	}
	return true
}

// SetNV makes q quantise finite values in blocks of 16 to packed E2M1, with E4M3 scales, if it can.
// It then returns the table that the caller must fill with the factor for each scale's code.
func (q *Quantizer) SetNV(source, element lowp.Type, rounding lowp.Rounding, s Scaling, formula ScaleFormula) (factors *[128]float32) {
	// A NaN from 0/0 or 0×Inf would show at a magnitude of zero, and one from Inf/Inf at the largest.
	defined := !math.IsNaN(float64(formula.Of(0) + formula.Of(math.MaxFloat32)))
	if element != lowp.E2M1x2 || !defined || !q.setScaling(source, element, rounding, s) {
		return nil
	}
	q.run, q.block, q.formula, q.table = kernelsFrom(source).nv4, 16, formula, e2m1Carries[rounding]
	return &q.factors
}

// Blocks writes the codes and the scales of whole blocks among the first n elements, and returns how many elements
// that was. It stops shortly before any that its [PowerRule] does not cover, but for zeros.
//
// If the codes are cold, and will leave the caches before they are read, it may write them
// straight to memory. That spares the processor reading what they replace.
func (q *Quantizer) Blocks(codes, scales, src []byte, n int, cold bool) (done int) {
	const cacheLine, shortestStream = 64, 2048
	stream := cold && n >= shortestStream && native.Address(codes)%cacheLine == 0
	n &^= q.block - 1
	codes, scales, src = codes[:n/8*q.codeBits], scales[:n/q.block], src[:n/8*q.sourceBits]
	step := BlocksPerStep * q.block
	if done = q.run(codes, scales, src, n, q.words(), stream); done == 0 || done == n || n-done >= step {
		return done
	}
	last := n - step // this step does some blocks again
	return max(done, last+q.run(codes[last/8*q.codeBits:], scales[last/q.block:], src[last/8*q.sourceBits:], step, q.words(), false))
}

// Scaled writes the code of each element of src, under factors[i/ScaleRun].
func (q *Quantizer) Scaled(codes []byte, src, factors []float32, room *Tail) {
	done := len(src) - len(src)%len(room.values)
	q.run(codes[:done/8*q.codeBits], native.Bytes(factors[:done/ScaleRun]), native.Bytes(src), done, q.words(), false)
	if done == len(src) {
		return
	}
	*room = Tail{}
	copy(room.values[:], src[done:])
	copy(room.factors[:], factors[done/ScaleRun:])
	q.run(room.codes[:], native.Bytes(room.factors[:]), native.Bytes(room.values[:]), len(room.values), q.words(), false)
	for i := done; i < len(src); i++ {
		native.Store(codes, q.codeBits, i, native.Load(room.codes[:], q.codeBits, i-done))
	}
}

// A Tail is where [Quantizer.Scaled] pads the elements that are left after its last whole step.
type Tail struct {
	values  [32]float32
	factors [32 / ScaleRun]float32
	codes   [32]byte
}
