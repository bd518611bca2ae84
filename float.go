package lowp

import (
	"fmt"

	"github.com/lowp/lowp/internal/format"
)

// FloatSpec defines a floating-point type. A code has a sign bit, then the
// exponent, then the fraction, and an exponent of zero holds zero and the
// subnormals. Every code is a number unless a field says otherwise.
type FloatSpec struct {
	ExponentBits, FractionBits int
	// Bias is subtracted from the exponent. It has no default: IEEE 754's is
	// 2^(ExponentBits-1) - 1.
	Bias int
	// Unsigned leaves the sign bit out.
	Unsigned bool
	// NaNs is how many of the greatest magnitudes are NaN: 2^FractionBits - 1 in
	// IEEE 754, and 1 in OCP's E4M3.
	NaNs int64
	// Inf makes the greatest magnitude that is not NaN infinite.
	Inf bool
	// NoNegativeZero makes the code of -0 a NaN, as in the FNUZ and P3109 types.
	NoNegativeZero bool
	// NoZero makes code 0 the number 2^-Bias, as in E8M0. It is for unsigned
	// types with no fraction bits.
	NoZero bool
}

// DefineFloat returns the type that spec defines, unpacked. The same definition
// always gives the same Type, which is a named one if that has the same codes.
// [ParseType] does the same from text, and both are safe for concurrent use.
//
// A new type has 2 to 16 bits. Each of its values must be a float32, and a BF16
// if it has at most 8 bits. A process can define 224 types, a 4-bit one counting
// as two, and never forgets one. Anything else gives [ErrType].
//
// The number that such a Type holds means nothing to another process: store its
// text, as [Type.MarshalText] does.
func DefineFloat(spec FloatSpec) (Type, error) {
	if min(spec.ExponentBits, spec.FractionBits) < 0 || max(spec.ExponentBits, spec.FractionBits) > 64 || spec.NaNs < 0 {
		return 0, fmt.Errorf("%w: %+v has a count that is negative or far too large", ErrType, spec)
	}
	facts := format.Facts{
		Coding: format.Fields, Bits: spec.ExponentBits + spec.FractionBits, Mant: spec.FractionBits, Bias: spec.Bias,
		HighNaNs: uint64(spec.NaNs), HasInf: spec.Inf,
	}
	if !spec.Unsigned {
		facts.Bits, facts.Signed, facts.HasNegZero = facts.Bits+1, true, !spec.NoNegativeZero
	}
	if spec.NoZero {
		facts.Coding = format.Powers
	}
	id, err := format.Define(facts)
	if err != nil {
		return 0, fmt.Errorf("%w: %+v: %w", ErrType, spec, err)
	}
	return Type(id), nil
}

// Spec returns the definition of a float, from which variants can be made. It
// reports false for integers and HiFloat8, which no FloatSpec defines.
func (t Type) Spec() (FloatSpec, bool) {
	f := format.Of(t)
	if f.Coding != format.Fields && f.Coding != format.Powers {
		return FloatSpec{}, false
	}
	return FloatSpec{
		ExponentBits: f.ExponentBits(), FractionBits: f.Mant, Bias: f.Bias, Unsigned: !f.Signed,
		NaNs: int64(f.HighNaNs), Inf: f.HasInf, NoNegativeZero: f.Signed && !f.HasNegZero, NoZero: f.Coding == format.Powers,
	}, true
}
