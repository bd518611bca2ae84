package mx

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/operand"
)

// Rule chooses a block's E8M0 scale from its largest magnitude. Under every
// rule a block with a NaN or an infinity gets the NaN scale and codes of zero.
//
// The rules read the fields of a float32, so a subnormal magnitude has the
// exponent -127, and Ceil raises it to 2^-126. Only [INT8] shows that: the other
// formats give such a block the least scale under every rule.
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
	topExponent  = 255
	largestScale = 254
	nanScale     = 255
)

// powerScaler applies a rule for one element type.
type powerScaler struct {
	rule    Rule
	emax    uint32  // the element's largest exponent
	largest float32 // and value
	carry   uint32  // what is added to a magnitude's bits before taking its exponent
}

func newPowerScaler(element lowp.Type, rule Rule) powerScaler {
	f := format.Of(element)
	p, mant := powerScaler{rule: rule, emax: uint32(f.Emax), largest: float32(f.Float64(f.Max))}, f.Mant
	if element == lowp.I8 {
		p.largest, mant = p.largest*operand.Int8Unit, 6
	}
	switch rule {
	case Ceil:
		p.carry = fractionMask
	case Even:
		p.carry = 1 << (fractionBits - 1 - mant)
	}
	return p
}

// scale writes the code of each block's scale, and replaces its largest
// magnitude by the scale's reciprocal.
func (p *powerScaler) scale(codes []byte, blocks []float32) {
	codes = codes[:len(blocks)]
	for i, amax := range blocks {
		bits := math.Float32bits(amax)
		exponent := (bits + p.carry) >> fractionBits
		code := min(max(exponent, p.emax)-p.emax, largestScale)
		switch {
		case bits>>fractionBits == topExponent, p.rule == Even && exponent == topExponent:
			code = nanScale
		case p.rule == RCeil:
			code = powerAbove(amax / p.largest)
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
