package mx

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format"
)

// Rule chooses a block's E8M0 scale from its largest magnitude. Under every
// rule a block with a NaN or an infinity gets the NaN scale and codes of zero,
// unless a vendor's [Recipe] says otherwise.
//
// The rules read the fields of a float32, so a subnormal magnitude has the
// exponent -127, and Ceil raises it to 2^-126. Only elements below 2, such as
// [INT8]'s, show that: others give such a block the least scale under every rule.
type Rule uint8

// The rules.
const (
	// Floor is OCP's: it lines the largest magnitude's exponent up with the
	// element type's largest. The largest elements may be clipped.
	Floor Rule = iota
	// Ceil is Floor after raising the magnitude to a power of two.
	Ceil
	// RCeil is cuBLAS's: the least scale that clips nothing.
	RCeil
	// Even is Floor after rounding the magnitude to the element's precision,
	// ties up. One that rounds to 2^128 counts as infinite.
	Even
)

var rules = enum.New[Rule]("rule", "floor", "ceil", "rceil", "even")

// ParseRule returns the rule with the name that [Rule.String] gives, in any letter case.
func ParseRule(name string) (Rule, error) { return rules.Parse(name) }

// String returns floor, ceil, rceil or even.
func (r Rule) String() string { return rules.String(r) }

// MarshalText returns the name that String gives.
func (r Rule) MarshalText() ([]byte, error) { return rules.Marshal(r) }

// UnmarshalText accepts the names that [ParseRule] does.
func (r *Rule) UnmarshalText(text []byte) error { return enum.Unmarshal(r, text, ParseRule) }

// The fields of a float32, and E8M0's last codes.
const (
	fractionBits = 23
	fractionMask = 1<<fractionBits - 1
	infinityBits = 255 << fractionBits
	largestScale = 254
	nanScale     = 255
)

// byRule is the E8M0 scale under the caller's rule.
func (s *scaler) byRule(codes []byte, blocks []float32) { s.power(codes, blocks, s.rule, s.mant) }

// compressedTensorsMX is Even, but rounds the magnitude of an FP8 block as it does FP4's.
func (s *scaler) compressedTensorsMX(codes []byte, blocks []float32) {
	mant := s.mant
	if s.element == lowp.E4M3 {
		mant = 1
	}
	s.power(codes, blocks, Even, mant)
}

// power applies a rule. Even rounds to mant fraction bits.
func (s *scaler) power(codes []byte, blocks []float32, rule Rule, mant int) {
	var carry uint32 // added to a magnitude's bits before its exponent is taken
	switch rule {
	case Ceil:
		carry = fractionMask
	case Even:
		carry = 1 << (fractionBits - 1 - mant)
	}
	firstNaN := uint32(infinityBits) // the least magnitude that gets the NaN scale
	if s.method.specials == saturateInfinity {
		firstNaN++
	} else if rule == Even {
		firstNaN -= carry
	}
	codes, emax := codes[:len(blocks)], int32(s.emax)
	for i, amax := range blocks {
		bits := math.Float32bits(amax)
		code := uint32(min(max(int32((bits+carry)>>fractionBits)-emax, 0), largestScale))
		switch {
		case bits == 0:
			code = 0
		case bits >= firstNaN:
			code = nanScale
		case rule == RCeil:
			code = powerAbove(amax / s.largest)
		}
		codes[i], blocks[i] = byte(code), reciprocals[byte(code)]
	}
}

// powerAbove returns the code of the least scale that is at least x, or of the largest.
func powerAbove(x float32) uint32 {
	if x <= 0x1p-127 {
		return 0
	}
	return min((math.Float32bits(x)+fractionMask)>>fractionBits, largestScale)
}

var reciprocals = func() (r [256]float32) {
	for code := range r {
		r[code] = float32(1 / format.Of(lowp.E8M0).Float64(uint64(code)))
	}
	return r
}()
