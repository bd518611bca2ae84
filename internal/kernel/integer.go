package kernel

import (
	"math"
	"math/bits"

	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core integer

// reach returns the largest float32 magnitudes that lie in a format's range:
// that of a positive value, then of a negative one.
func reach(f *format.Format) [2]uint32 {
	if !f.Integer() {
		top := math.Float32bits(float32(min(f.Float64(f.Max), math.MaxFloat32)))
		if !f.Signed {
			return [2]uint32{top, 0}
		}
		return [2]uint32{top, top}
	}
	spare := max(bits.Len64(f.Max)-fractionBits-1, 0)
	return [2]uint32{math.Float32bits(float32(f.Max >> spare << spare)), math.Float32bits(float32(f.Sign))}
}

// IntegerCoder rounds float32 to integers of any width, to nearest even.
type IntegerCoder struct {
	words [10]uint32
	bits  int // of storage
}

// The words of an IntegerCoder, in pairs: for a positive value, then for a negative one.
const (
	integerReach   = 2 * iota // a larger magnitude gives the end
	integerEndLow             // the end's low 32 bits
	integerEndHigh            // and its high ones
	integerClamp              // the limits of a result that int32 holds
)

// The words that follow those.
const (
	integerNaN  = integerClamp + 2 + iota // the code of NaN, or the high half of a 64-bit one
	integerMask                           // the bits of a code that has at most 8
)

// NewIntegerCoder takes the codes that +Inf and -Inf become. If it saturates, so
// does every number out of range; if not, those keep their low bits. NaN's code
// may be anything, but in 64 bits its low half is zero.
func NewIntegerCoder(f *format.Format, saturate bool, ends [2]uint64, nan uint64) IntegerCoder {
	n := IntegerCoder{bits: f.StorageBits()}
	n.words[integerNaN], n.words[integerMask] = uint32(nan>>max(f.Bits-32, 0)), uint32(f.Mask())
	limits, clamps := [2]uint32{maxFloat32, maxFloat32}, [2]uint64{math.MaxInt32, signMask}
	if saturate {
		limits, clamps = reach(f), [2]uint64{min(f.Max, clamps[0]), -min(f.Sign, clamps[1])}
	}
	for sign := range 2 {
		w := n.words[sign:]
		w[integerReach], w[integerClamp] = limits[sign], uint32(clamps[sign])
		w[integerEndLow], w[integerEndHigh] = uint32(ends[sign]), uint32(ends[sign]>>32)
	}
	return n
}

// Narrow writes the code of each element of src.
func (n *IntegerCoder) Narrow(dst []byte, src []float32) {
	done := vectorLenAVX2(len(src), 32)
	switch out := dst[:done/8*n.bits]; {
	case done == 0:
	case n.bits == 4:
		codeInt4AVX2(out, src, &n.words)
	case n.bits == 8:
		codeInt8AVX2(out, src, &n.words)
	case n.bits == 16:
		codeInt16AVX2(out, src, &n.words)
	case n.bits == 32:
		codeInt32AVX2(out, src, &n.words)
	default:
		codeInt64AVX2(out, src, &n.words)
	}
	for i := done; i < len(src); i++ {
		native.Store(dst, n.bits, i, n.code(src[i])&^uint64(^n.words[integerMask]))
	}
}

func (n *IntegerCoder) code(value float32) uint64 {
	x := math.Float32bits(float32(math.RoundToEven(float64(value))))
	w, a, sign := &n.words, x&magnitudeMask, x>>31
	switch {
	case a > infinity:
		return uint64(w[integerNaN]) << max(n.bits-32, 0)
	case a > w[integerReach+sign]:
		return uint64(w[integerEndHigh+sign])<<32 | uint64(w[integerEndLow+sign])
	}
	significand, field := split(a)
	code := uint64(significand)<<(field-unitField) | uint64(significand)>>(unitField-field) // a negative count gives zero
	if sign != 0 {
		return -code
	}
	return code
}

// WidenIntegers fills dst from 16-bit integers.
func WidenIntegers[T int16 | uint16](dst []float32, src []T) {
	done := vectorLenAVX2(len(dst), 32)
	switch signed := ^T(0) < 0; {
	case done == 0:
	case signed:
		widenInt16AVX2(dst, native.Bytes(src[:done]))
	default:
		widenUint16AVX2(dst, native.Bytes(src[:done]))
	}
	for i, x := range src[done:len(dst)] {
		dst[done+i] = float32(x)
	}
}
