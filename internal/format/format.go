// Package format describes each element type as data and decodes its codes
// exactly. Rounding, the other direction, is in package round.
//
// Code that needs to know what a type can do asks its descriptor. Nothing follows
// from an ID or a name, and from a width only these: every type of at most 8
// bits is exact in BF16, and every type of at most 16 bits in float32.
package format

import (
	"math"
	"math/bits"
)

// Coding says how the bits of a code are read as a number.
type Coding uint8

// The codings.
const (
	Fields   Coding = iota + 1 // a biased exponent and a fraction, with zero and subnormals
	Powers                     // a biased exponent alone, with no zero, as in E8M0
	Tapered                    // HiFloat8's, whose fields vary in width
	Integers                   // binary, and two's complement if signed
)

// Facts define a format. Two formats with equal facts are the same one.
type Facts struct {
	Coding Coding
	Bits   int // width of a code
	Mant   int // stored fraction bits; for HiFloat8, the most it has
	Bias   int // of the exponent

	// HighNaNs is how many of the greatest magnitudes are NaN.
	HighNaNs uint64
	// HasInf makes the greatest magnitude that is not NaN infinite.
	HasInf bool
	// Signed makes the top bit a sign.
	Signed bool
	// HasNegZero makes the sign bit alone -0. In any other signed float it is a NaN.
	HasNegZero bool
}

// Format is the descriptor of one element type.
type Format struct {
	Facts
	Name    string
	Aliases string // other names, in lower case and separated by spaces

	// A 4-bit format is two types, each the other's Twin. The Packed one has two
	// codes to a byte, the first in the low nibble.
	Packed bool
	Twin   ID

	// The rest follows from the facts.
	Emin int    // exponent of the least normal number, even if every value lies below it
	Emax int    // exponent of the greatest finite value
	Sign uint64 // the sign bit, or 0
	Max  uint64 // code of the greatest finite value
	Inf  uint64 // code of +Inf, or 0
	NaN  uint64 // code of the positive quiet NaN, or 0

	TiesAway bool // whether its own rounding takes a tie away from zero, and not to even
}

func (f *Format) derive() {
	if f.Signed {
		f.Sign = 1 << (f.Bits - 1)
	}
	ones := f.Mask() &^ f.Sign
	f.Max = ones - f.HighNaNs
	if f.HasInf {
		f.Inf, f.Max = f.Max, f.Max-1
	}
	switch {
	case f.Integer():
		return
	case f.hasIEEESpecials():
		f.NaN = f.Inf | 1<<(f.Mant-1)
	case f.HighNaNs > 0:
		f.NaN = ones
	case !f.HasNegZero:
		f.NaN = f.Sign
	}
	switch f.Coding {
	case Tapered:
		f.Max, f.Inf, f.Emin, f.TiesAway = taperedMax, taperedMax+1, taperedNormal, true
	case Powers:
		f.Emin, f.TiesAway = -f.Bias, true
	default:
		f.Emin = 1 - f.Bias
	}
	f.Emax = int(f.Decode(f.Max).Exp)
}

// hasIEEESpecials reports whether the greatest exponent holds just Inf and NaNs.
func (f *Facts) hasIEEESpecials() bool {
	return f.HasInf && f.HighNaNs > 0 && f.HighNaNs == 1<<f.Mant-1
}

// ExponentBits is the width of the exponent field, in the Fields and Powers codings.
func (f *Facts) ExponentBits() int {
	if f.Signed {
		return f.Bits - f.Mant - 1
	}
	return f.Bits - f.Mant
}

// IEEELike reports whether a code has a biased exponent and a fraction, and the
// format subnormals. It may lack a sign, an infinity or NaN.
func (f *Facts) IEEELike() bool { return f.Coding == Fields }

// Integer reports whether the format is an integer type.
func (f *Facts) Integer() bool { return f.Coding == Integers }

// Mask has a one in each bit of a code.
func (f *Facts) Mask() uint64 { return ^uint64(0) >> ((64 - f.Bits) & 63) }

// Size is the number of bytes in the Go value that holds a code, or a packed pair.
func (f *Facts) Size() int { return (f.Bits + 7) / 8 }

// StorageBits is the room that an element takes in memory.
func (f *Format) StorageBits() int {
	if f.Packed {
		return 4
	}
	return 8 * f.Size()
}

// Least is the exponent of the smallest positive value.
func (f *Format) Least() int {
	if f.Coding == Tapered {
		return taperedLeast
	}
	return f.Emin - f.Mant
}

// Precision is the most significant bits that a value has.
func (f *Format) Precision() int {
	if f.Integer() {
		return bits.Len64(f.Max)
	}
	return min(f.Mant+1, bits.Len64(f.Max))
}

// Lowest returns the code of the least finite value, which is negative if any is.
func (f *Format) Lowest() uint64 {
	if f.Integer() || !f.Signed {
		return f.Sign
	}
	return f.Sign | f.Max
}

// Within reports whether every finite value of f is a value of g, which is IEEE-like.
func (f *Format) Within(g *Format) bool {
	greatest := max(f.Float64(f.Max), math.Abs(f.Float64(f.Lowest())))
	return g.IEEELike() && (g.Signed || !f.Signed) &&
		f.Precision() <= g.Precision() && f.Least() >= g.Least() && greatest <= g.Float64(g.Max)
}
