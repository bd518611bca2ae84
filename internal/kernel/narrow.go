package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format"
)

const (
	magnitudeMask = 0x7FFFFFFF
	infinity      = 0x7F800000
	quietNaN      = 0x7FC00000
	fractionBits  = 23
	exponentBias  = 127
	everyByte     = 0x01010101
)

// ScaleRun is the number of consecutive elements that share a factor in [Narrower.Scaled].
const ScaleRun = 16

// Narrower rounds float32 to nearest even in an IEEE-like format of at most 8
// bits. It adds a number whose last place is the result's, so that the float32
// addition rounds; that number's low bits already hold the result's exponent field.
type Narrower struct {
	words  [8]uint32
	packed bool
}

// The words of a Narrower. Those from signBit on have their byte four times.
const (
	limit    = iota // the float32 that larger magnitudes are clamped to
	least           // the least normal number, as a float32
	dropped         // how many fraction bits go
	magic           // what to add to an exponent field to get the rounding addend
	signBit         //
	unsigned        // the magnitude code that takes no sign
	nanPositive
	nanNegative
)

// NewNarrower takes the codes that a positive and a negative NaN become. It
// reports false unless the format has a sign and subnormals, its addends are
// normal float32 numbers, and an overflow gives the largest code or the next.
func NewNarrower(f *format.Format, saturate bool, nan [2]uint64) (Narrower, bool) {
	shift, top := uint32(fractionBits-f.Mant), f.Max
	if !saturate && f.HasInf {
		top = f.Inf
	} else if !saturate && f.NaN != 0 {
		top = f.NaN
	}
	addendsFit := f.Emin > -exponentBias && max(f.Emax+1, f.Emin)+int(shift) <= exponentBias
	if !f.IEEELike() || !f.Signed || f.Bits > 8 || !addendsFit || top > f.Max+1 {
		return Narrower{}, false
	}
	n := Narrower{packed: f.Packed}
	w := &n.words
	w[least] = uint32(f.Emin+exponentBias) << fractionBits
	w[limit] = w[least] + uint32(top-1<<f.Mant)<<shift
	if top < 1<<f.Mant { // a subnormal
		w[limit] = math.Float32bits(float32(math.Ldexp(float64(top), f.Least())))
	}
	w[dropped], w[magic] = shift, shift<<fractionBits-w[least]>>shift
	w[signBit] = uint32(f.Sign) * everyByte
	if f.HasNegZero {
		w[unsigned] = math.MaxUint32 // none
	}
	w[nanPositive], w[nanNegative] = uint32(nan[0])*everyByte, uint32(nan[1])*everyByte
	return n, true
}

// Narrow writes the code of each element of src.
func (n *Narrower) Narrow(dst []byte, src []float32) {
	done := vectorLen(len(src), 32)
	if done > 0 && n.packed {
		narrow4Vector(dst[:done/2], src, &n.words)
	} else if done > 0 {
		narrow8Vector(dst[:done], src, &n.words)
	}
	for i := done; i < len(src); i++ {
		put(dst, n.packed, i, n.code(src[i]))
	}
}

// Scaled writes the code of each src[i] * factors[i/ScaleRun]. The sign of a
// NaN product is the machine's, so both signs should have the same code.
func (n *Narrower) Scaled(dst []byte, src, factors []float32) {
	done := vectorLen(len(src), 32)
	if done > 0 && n.packed {
		narrowScaled4Vector(dst[:done/2], src, factors[:done/ScaleRun], &n.words)
	} else if done > 0 {
		narrowScaled8Vector(dst[:done], src, factors[:done/ScaleRun], &n.words)
	}
	for i := done; i < len(src); i++ {
		put(dst, n.packed, i, n.code(float32(src[i]*factors[i/ScaleRun])))
	}
}

func (n *Narrower) code(x float32) byte {
	w, bits := &n.words, math.Float32bits(x)
	a := bits & magnitudeMask
	if a > infinity {
		return byte(w[nanPositive+bits>>31])
	}
	a = min(a, w[limit])
	e := max(a&infinity, w[least])
	addend := math.Float32frombits(e + w[magic] + e>>(w[dropped]&31))
	code := byte(math.Float32bits(math.Float32frombits(a) + addend))
	if code == byte(w[unsigned]) {
		return code
	}
	return code | byte(w[signBit])&byte(int32(bits)>>31)
}

// put stores element i of a row. If that is packed, the byte's other nibble stays.
func put(dst []byte, packed bool, i int, code byte) {
	if packed {
		shift := i & 1 * 4
		dst[i>>1] = dst[i>>1]&(0xF0>>shift) | code<<shift
	} else {
		dst[i] = code
	}
}

// NarrowF64 fills dst from src, rounding to nearest even. What becomes of a NaN's bits is up to the machine.
func NarrowF64(dst []float32, src []float64) {
	done := vectorLenAVX2(len(dst), 8)
	if done > 0 {
		narrowF64AVX2(dst[:done], src[:done])
	}
	for i, x := range src[done:len(dst)] {
		dst[done+i] = float32(x)
	}
}

// NarrowInt8 writes each src[i] * factor rounded to nearest even and clamped to
// an int8. NaN gives zero.
func NarrowInt8(dst []byte, src []float32, factor float32) {
	done := vectorLen(len(src), 32)
	if done > 0 {
		narrowInt8Vector(dst[:done], src, factor)
	}
	for i := done; i < len(src); i++ {
		x := float64(float32(src[i] * factor))
		if math.IsNaN(x) {
			x = 0
		}
		dst[i] = byte(int8(math.RoundToEven(min(max(x, math.MinInt8), math.MaxInt8))))
	}
}
