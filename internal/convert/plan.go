// Package convert turns rows of one element type into another by the fastest
// route that gives the bits of package round.
package convert

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

// route is how values get to the destination. All but the first three start
// from float32, into which other sources are widened a piece at a time.
type route uint8

const (
	scalar route = iota
	widening
	hardware // float32 or float64 to either, as the machine does it
	narrow8
	narrow16
	narrowInt8
	integers
	lookup
	fields
)

const (
	piece = 1024 // elements widened at a time; they stay in the first-level cache
	// shortest is the least length for which a route is worth setting up.
	shortest = 8
)

// Plan converts between two valid types in a checked mode. It is not changed by use.
type Plan struct {
	to, from lowp.Type
	route    route
	limit    uint32 // unless it is zero, the float32 magnitude from which a piece needs the scalar route
	rounder  round.Rounder
	narrow8  kernel.Narrower
	narrow16 kernel.Narrower16
	integers kernel.IntegerCoder
	lookup   *kernel.Lookup
	fields   fieldCoder
	// The prerounders, of which prerounds are in use, round the values before the route
	// takes them: to integers, to the destination's grid, or both.
	prerounders [2]prerounder
	prerounds   int
}

// NewPlan chooses a route.
func NewPlan(to, from lowp.Type, mode lowp.Mode) Plan { return NewPlanFor(math.MaxInt, to, from, mode) }

// NewPlanFor is NewPlan for a plan that will convert n elements in all.
func NewPlanFor(n int, to, from lowp.Type, mode lowp.Mode) (p Plan) {
	p.to, p.from, p.rounder = to, from, round.New(to, from, mode)
	integral := mode.Quirks&lowp.Integral != 0
	if n < shortest || !FitsFloat32(from) && integral {
		return p
	}
	mode.Rounding = round.Resolve(to, from, mode.Rounding)
	if integral && to.IsFloat() {
		p.addPrerounder(lowp.I64, mode)
	}
	mode.Quirks &^= lowp.Integral
	p.route = p.choose(mode)
	return p
}

// choose returns the route. A float64, or a wide integer as one, goes through float32,
// rounded to odd, only where that changes no result.
func (p *Plan) choose(mode lowp.Mode) route {
	f := format.Of(p.to)
	nearest, double := mode.Rounding == lowp.NearestEven, !FitsFloat32(p.from)
	keepsSpecials := !mode.Saturate && (mode.NaN == lowp.NaNKeep || mode.NaN == lowp.NaNOppositeZero)
	switch {
	case p.to == lowp.F32 && p.from.Bits() <= 16 && keepsSpecials && p.prerounds == 0:
		return widening
	case p.to == lowp.F32 || p.to == lowp.F64:
		if !keepsSpecials {
			p.limit = math.Float32bits(math.MaxFloat32)
		}
		if nearest || !double || p.to == lowp.F64 {
			return hardware
		}
	case double && mode.Rounding == lowp.Stochastic: // the fraction's first 32 bits count
	case f.Integer():
		if double && (!mode.Saturate || f.Bits > 16) {
			p.limit = math.Float32bits(1 << 22) // below it, float32 has two bits after the point
		}
		return p.chooseInteger(mode)
	case double && f.Emax >= format.Of(lowp.F32).Emax && mode.Rounding == lowp.ToOdd: // float32 would hide an overflow
	default:
		return p.chooseFloat(mode)
	}
	return scalar
}

func (p *Plan) chooseInteger(mode lowp.Mode) route {
	nan := p.codes(format.NaN)[0]
	if p.to == lowp.I8 && mode.Rounding == lowp.NearestEven && mode.Saturate && nan == 0 {
		return narrowInt8
	}
	if mode.Rounding != lowp.NearestEven {
		p.addPrerounder(p.to, mode)
	}
	p.integers = kernel.NewIntegerCoder(format.Of(p.to), mode.Saturate, p.codes(format.Inf), nan)
	return integers
}

// chooseFloat returns the route to a float of at most 16 bits. If no kernel has
// the rounding, one may round to the type's grid and another then find the codes.
func (p *Plan) chooseFloat(mode lowp.Mode) route {
	if r := p.chooseDirect(mode); r != scalar || !kernel.Prerounds(format.Of(p.to), mode.Rounding) {
		return r
	}
	nearest := mode
	nearest.Rounding = lowp.NearestEven
	r := p.chooseDirect(nearest)
	if r == scalar {
		if f := format.Of(p.to); !f.IEEELike() || !f.Signed {
			return scalar
		}
		r, p.fields = fields, fieldCoder{p.to, nearest}
	}
	if s := p.addPrerounder(p.to, mode); byValueAlone(mode.Rounding) {
		p.stopAtMax(s)
	}
	return r
}

// byValueAlone reports whether equal values always round alike.
func byValueAlone(r lowp.Rounding) bool { return r != lowp.Stochastic && r != lowp.Hybrid }

// chooseDirect returns the first kernel that takes the type and the mode.
func (p *Plan) chooseDirect(mode lowp.Mode) route {
	var ok bool
	switch f := format.Of(p.to); {
	case !byValueAlone(mode.Rounding):
		return scalar
	case f.Bits > 8:
		if p.narrow16, ok = kernel.NewNarrower16(p.to, mode.Rounding, mode.Saturate, p.codes(format.NaN)); ok {
			return narrow16
		}
		return scalar
	case mode.Rounding == lowp.NearestEven:
		if p.narrow8, ok = kernel.NewNarrower(f, mode.Saturate, p.codes(format.NaN)); ok {
			return narrow8
		}
	}
	p.lookup = lookupFor(p.to, mode)
	return lookup
}

func (p *Plan) addPrerounder(grid lowp.Type, mode lowp.Mode) *kernel.Prerounder {
	p.prerounders[p.prerounds] = newPrerounder(grid, p.from, mode)
	p.prerounds++
	return &p.prerounders[p.prerounds-1].Prerounder
}

// stopAtMax holds back the signs that the mode does not let overflow to infinity.
func (p *Plan) stopAtMax(s *kernel.Prerounder) {
	const huge = 1000 // the exponent of a whole number that every type overflows at
	f := format.Of(p.to)
	for _, negative := range [2]bool{false, true} {
		if code, _ := p.rounder.Round(format.Scaled(negative, 1, huge), 0); code&^f.Sign == f.Max {
			s.StopAtMax(f, negative)
		}
	}
}

// codes returns what a positive and a negative NaN, or infinity, become.
func (p *Plan) codes(class format.Class) [2]uint64 {
	positive, _ := p.rounder.Round(format.Number{Class: class}, 0)
	negative, _ := p.rounder.Round(format.Number{Class: class, Neg: true}, 0)
	return [2]uint64{positive, negative}
}

// Narrower returns the kernel that does all of the plan's rounding, if one does.
func (p *Plan) Narrower() (kernel.Narrower, bool) {
	return p.narrow8, p.route == narrow8 && p.prerounds == 0
}
