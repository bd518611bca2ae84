// Package round is the one definition of rounding. Every table and vector
// kernel is built from it or tested against it. It uses integers only, so it
// gives the same bits on every machine.
package round

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
)

// Flags tells what happened to a value.
type Flags uint8

// The flags. Overflow and Underflow come with Inexact.
const (
	Inexact   Flags = 1 << iota
	Overflow        // out of range after rounding, or an infinity that did not stay one
	Underflow       // below the least normal number before rounding
	NaN             // the input was NaN
)

// Rounder rounds to one type in one mode.
type Rounder struct {
	to   *format.Format
	from lowp.Type
	mode lowp.Mode
}

// New returns a Rounder to a valid type. The source type matters only to hybrid
// rounding, and is zero for a value that was never stored.
func New(to, from lowp.Type, mode lowp.Mode) Rounder {
	mode.Rounding = Resolve(to, from, mode.Rounding)
	return Rounder{format.Of(to), from, mode}
}

// Resolve returns the rounding that applies to a pair of types when r is asked
// for. An unknown one is taken as the default.
func Resolve(to, from lowp.Type, r lowp.Rounding) lowp.Rounding {
	switch {
	case r == lowp.Hybrid && (to != lowp.HiF8 || from != lowp.F32 && from != lowp.F16):
		return lowp.NearestAway
	case r != lowp.DefaultRounding && r <= lowp.Stochastic:
		return r
	case format.Of(to).TiesAway:
		return lowp.NearestAway
	}
	return lowp.NearestEven
}

// Float64 returns the code of x in a type.
func Float64(to lowp.Type, x float64, mode lowp.Mode) uint64 {
	r := New(to, lowp.F64, mode)
	code, _ := r.Round(format.FromFloat64(x), 0)
	return code
}

// Float32 returns the value of a code of a type that float32 holds. A NaN keeps only its sign.
func Float32(from lowp.Type, code uint64) float32 {
	r := New(lowp.F32, from, lowp.Mode{})
	bits, _ := r.Round(format.Of(from).Decode(code), 0)
	return math.Float32frombits(uint32(bits))
}

// Round returns the code of x, which is the element with the given index.
func (r *Rounder) Round(x format.Number, index uint64) (uint64, Flags) {
	var noise Noise
	if r.mode.Rounding == lowp.Stochastic {
		noise = Noise{Bits: Random(r.mode.Seed, r.mode.Offset+index), Width: 32}
	}
	if x.Class == format.Nonzero && r.to.IEEELike() && r.mode.Quirks&lowp.Integral == 0 {
		return r.ieee(x, noise) // by far the commonest case
	}
	return r.RoundWith(x, noise)
}

// RoundWith is Round with the random bits given.
func (r *Rounder) RoundWith(x format.Number, noise Noise) (uint64, Flags) {
	var flags Flags
	if r.mode.Quirks&lowp.Integral != 0 && x.Class == format.Nonzero && x.Exp < 63 {
		var n uint64
		n, flags = r.quantize(x, 0, 0, noise)
		x = format.Scaled(x.Neg, n, 0)
	}
	code, more := r.round(x, noise)
	return code, flags | more
}

func (r *Rounder) round(x format.Number, noise Noise) (uint64, Flags) {
	switch {
	case x.Class == format.NaN:
		return r.nan(x.Neg), NaN
	case r.to.Integer():
		return r.integer(x, noise)
	case r.to.Coding == format.Powers:
		return r.exponent(x, noise)
	case x.Class == format.Zero:
		return r.signed(0, x.Neg), 0
	case x.Class == format.Inf:
		return r.infinity(x.Neg)
	case r.to.Coding == format.Tapered:
		return r.tapered(x, noise)
	}
	return r.ieee(x, noise)
}

// ieee rounds a finite non-zero value to an IEEE-like format. Adding the count
// of quanta to the exponent field lets a carry into the next binade, and the
// step from subnormal to normal, happen by themselves.
func (r *Rounder) ieee(x format.Number, noise Noise) (uint64, Flags) {
	f := r.to
	if int(x.Exp) > f.Emax {
		return r.overflow(x.Neg)
	}
	exp := max(int(x.Exp), f.Emin)
	mag, flags := r.quantize(x, exp-f.Mant, uint64(exp-f.Emin)<<(f.Mant&63), noise)
	if mag > f.Max || !f.Signed && x.Neg && mag != 0 {
		return r.overflow(x.Neg)
	}
	return r.signed(mag, x.Neg), r.tiny(x, flags)
}

// tiny adds Underflow to the flags of an inexact value below the normal range.
func (r *Rounder) tiny(x format.Number, flags Flags) Flags {
	if flags != 0 && int(x.Exp) < r.to.Emin {
		return flags | Underflow
	}
	return flags
}

// signed attaches a sign, unless that would make a -0 that the format lacks.
func (r *Rounder) signed(mag uint64, neg bool) uint64 {
	if neg && (mag != 0 || r.to.HasNegZero) {
		return mag | r.to.Sign
	}
	return mag
}
