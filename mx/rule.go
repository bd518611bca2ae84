package mx

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/kernel"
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

// byRule is the caller's rule.
func (s *scaler) byRule() (rule Rule, mant int) { return s.rule, s.mant }

// compressedTensorsMX is Even, but rounds the magnitude of an FP8 block as it does FP4's.
func (s *scaler) compressedTensorsMX() (rule Rule, mant int) {
	if s.element == lowp.E4M3 {
		return Even, 1
	}
	return Even, s.mant
}

// powerRule returns the method's rule, and its form away from the ends of the range.
func (s *scaler) powerRule() (Rule, kernel.PowerRule) {
	rule, mant := s.method.power(s)
	carries := [...]uint32{Ceil: fractionMask, RCeil: ^math.Float32bits(s.largest) & fractionMask, Even: 1 << (fractionBits - 1 - mant)}
	r := kernel.PowerRule{Carry: carries[rule], Emax: s.emax, First: max(s.emax+2, 1), Last: min(s.emax+largestScale-2, largestScale-1)}
	if s.largest < 0x1p-126 {
		r.First = r.Last + 1
	}
	return rule, r
}

// powersByRule is the E8M0 scale under that rule.
func (s *scaler) powersByRule(codes []byte, blocks []float32) {
	rule, r := s.powerRule()
	codes = codes[:len(blocks)]
	for i, amax := range blocks {
		bits := math.Float32bits(amax)
		code := byte((bits+r.Carry)>>fractionBits - uint32(r.Emax))
		if exponent := int(bits >> fractionBits); exponent < r.First || exponent > r.Last {
			code = s.powerNearEnds(amax, rule, r.Carry)
		}
		codes[i], blocks[i] = code, reciprocals[code]
	}
}

func (s *scaler) powerNearEnds(amax float32, rule Rule, carry uint32) byte {
	switch bits := math.Float32bits(amax); {
	case bits == 0:
		return 0
	case bits > infinityBits, bits == infinityBits && s.method.specials != saturateInfinity, rule == Even && bits+carry >= infinityBits:
		return nanScale
	case rule == RCeil:
		return byte(powerAbove(amax / s.largest))
	default:
		return byte(min(max(int((bits+carry)>>fractionBits)-s.emax, 0), largestScale))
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
