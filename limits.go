package lowp

import (
	"math"

	"github.com/lowp/lowp/internal/format"
)

// Limits describes the range and precision of a type, as numpy's finfo and iinfo
// do. The numbers are exact, but for the Max of a 64-bit integer.
type Limits struct {
	// Min and Max are the least and the greatest finite value.
	Min, Max float64
	// SmallestNormal is the least positive value with full precision, or zero if
	// the type has only subnormals. SmallestNonzero is the least positive value.
	SmallestNormal, SmallestNonzero float64
	// Epsilon is the distance between normal values as a fraction of the power of
	// two below them: the step from 1 upward, in a type where 1 is normal.
	Epsilon float64
	// MinExp is the exponent of SmallestNormal, and MaxExp that of the least power
	// of two above Max.
	MinExp, MaxExp int
}

// Limits returns the limits of t, or zeros if it is not valid.
func (t Type) Limits() Limits {
	if !t.Valid() {
		return Limits{}
	}
	f := format.Of(t)
	l := Limits{
		Min: f.Float64(f.Lowest()), Max: f.Float64(f.Max), SmallestNonzero: math.Ldexp(1, f.Least()),
		Epsilon: math.Ldexp(1, -f.Mant), MinExp: f.Emin, MaxExp: int(f.Decode(f.Max).Exp) + 1,
	}
	if f.Emin <= f.Emax {
		l.SmallestNormal = math.Ldexp(1, f.Emin)
	}
	return l
}

// NextUp returns the least value of t above x, which need not be one itself. That
// may be an infinity. It reports false if there is none, or x is NaN.
func (t Type) NextUp(x float64) (float64, bool) {
	return t.next(x, true)
}

// NextDown is [Type.NextUp] for the greatest value below x.
func (t Type) NextDown(x float64) (float64, bool) {
	return t.next(x, false)
}

// next bisects the values, in their order, until two that are adjacent remain.
func (t Type) next(x float64, up bool) (float64, bool) {
	f := format.Of(t)
	beyond := func(rank uint64) bool {
		v := f.Float64(f.AtRank(rank))
		return up && v > x || !up && v < x
	}
	low, high := f.Ranks()
	if !t.Valid() || !beyond(low) && !beyond(high) {
		return x, false
	}
	for high-low > 1 {
		if middle := low + (high-low)/2; beyond(middle) == up {
			high = middle
		} else {
			low = middle
		}
	}
	if up && !beyond(low) || !up && beyond(high) {
		low = high
	}
	v := f.Float64(f.AtRank(low))
	if v == 0 && up && f.HasNegZero {
		v = math.Copysign(0, -1)
	}
	return v, true
}
