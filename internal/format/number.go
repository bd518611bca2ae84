package format

import (
	"math"
	"math/bits"
	"strconv"
)

// Class sorts numbers into those with a significand and those without.
type Class uint8

// The classes.
const (
	Zero Class = iota
	Nonzero
	Inf
	NaN
)

// Number is a value apart from any format. A Nonzero one has the magnitude
// Hi.Lo × 2^(Exp-63) with the top bit of Hi set, so Exp is the floor of its
// logarithm. Whoever has more than 128 bits ORs the rest into the last bit of
// Lo, which is enough to round correctly to any format.
type Number struct {
	Significand // one field, since the compiler keeps at most four in registers
	Exp         int32
	Class       Class
	Neg         bool
}

// Significand is the 128 leading bits of a number.
type Significand struct{ Hi, Lo uint64 }

// Scaled returns ±mant × 2^exp.
func Scaled(neg bool, mant uint64, exp int) Number {
	if mant == 0 {
		return Number{Neg: neg}
	}
	shift := bits.LeadingZeros64(mant)
	return Number{Significand: Significand{Hi: mant << (shift & 63)}, Exp: int32(exp + 63 - shift), Class: Nonzero, Neg: neg}
}

// FromFloat64 returns the value of x.
func FromFloat64(x float64) Number { return table[F64].Decode(math.Float64bits(x)) }

// Decode returns the value of a code. Bits above the format's width are ignored.
func (f *Format) Decode(code uint64) Number {
	code &= f.Mask()
	neg, mag := code&f.Sign != 0, code&^f.Sign
	switch {
	case f.IEEELike() && mag-1 < f.Max: // finite and not zero
		field := max(mag>>(f.Mant&63), 1) // a subnormal has the least normal number's
		return Scaled(neg, mag-(field-1)<<(f.Mant&63), int(field)-f.Bias-f.Mant)
	case f.Integer():
		if neg {
			code = -code & f.Mask()
		}
		return Scaled(neg, code, 0)
	case code == f.NaN && code != 0:
		return Number{Class: NaN}
	case mag == f.Inf && mag != 0:
		return Number{Class: Inf, Neg: neg}
	case f.Coding == Tapered:
		x := taperedValues[mag]
		x.Neg = neg
		return x
	case mag > f.Max, neg && !f.HasNegZero:
		return Number{Class: NaN, Neg: neg && mag != 0}
	case f.Coding == Powers:
		return Scaled(false, 1, int(code)-f.Bias)
	}
	return Number{Neg: neg}
}

// Float64 returns the value of a code. It is exact but for 64-bit integers
// beyond 2^53, which are rounded to nearest. A NaN keeps only its sign.
func (f *Format) Float64(code uint64) float64 {
	x := f.Decode(code)
	var magnitude float64
	switch x.Class {
	case Nonzero:
		magnitude = math.Ldexp(float64(x.Hi), int(x.Exp)-63)
	case Inf:
		magnitude = math.Inf(1)
	case NaN:
		magnitude = math.Float64frombits(table[F64].NaN)
	}
	if x.Neg {
		return math.Copysign(magnitude, -1)
	}
	return magnitude
}

// Decimal returns the value of a code with enough digits to identify it as a
// float64, and an integer with all of its digits.
func (f *Format) Decimal(code uint64) string {
	switch spare := 64 - f.Bits; {
	case !f.Integer():
		return strconv.FormatFloat(f.Float64(code), 'g', -1, 64)
	case f.Signed:
		return strconv.FormatInt(int64(code<<spare)>>spare, 10)
	}
	return strconv.FormatUint(code&f.Mask(), 10)
}
