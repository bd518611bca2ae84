// Package bound derives the interval that a rounded sum of products must lie in, whatever its order.
//
// Each rounding multiplies what has been summed so far by some 1+δ with |δ| ≤ u. A term that passes through at most n
// roundings is therefore off by a factor within (1+u)^n − 1, and the whole sum by that share of the sum of the terms'
// magnitudes. In any order of n terms, none passes through more than n−1 additions.
package bound

import (
	"math"

	"github.com/lowp/lowp/internal/format/ieee"
)

// Model describes how a product is summed.
type Model struct {
	K         int  // products in a sum
	Run       int  // products summed at the accumulator's precision before float32 takes over; at most K
	Bits      int  // significant bits of the accumulator
	Truncates bool // terms are cut when they are aligned, and so is each result
	TF32      bool // each factor may lose its low 13 bits
}

// Bound turns the true sums of an output into its interval.
type Bound struct {
	relative  float64 // error, as a share of the magnitudes
	underflow float64 // absolute error of a sum of products
	tf32      bool
}

const (
	float32Unit = 0x1p-24
	leastNormal = 0x1p-126
	leastError  = float32Unit * leastNormal // of a rounding to a subnormal
	// outer counts the float32 roundings that a term can meet outside the sum: four for its block scales, four to
	// form and apply the first factor, and one each for the other two factors, adding C and adding the bias.
	outer = 12
)

// New returns the bound of m.
func New(m Model) Bound {
	// A run rounds each product and makes one addition fewer.
	u, roundings := math.Ldexp(1, -m.Bits), float64(m.Run)
	if m.Truncates {
		// A cut loses a whole unit, and a step of n products cuts them, the accumulator and the result: n+2 ≤ 2n times.
		u, roundings = 2*u, 2*roundings+2
	}
	runs := 0.0
	if m.Run > 0 {
		runs = math.Ceil(float64(m.K) / float64(m.Run))
	}
	growth := roundings*math.Log1p(u) + (runs+outer)*float32Unit
	if m.TF32 {
		growth += 2 * 0x1p-10
	}
	// The sums that Interval is given were rounded in float64 themselves.
	growth += (float64(m.K) + 16) * 0x1p-51
	relative := min(math.Expm1(growth), math.MaxFloat64)
	// Below the normal range a rounding's error is absolute, and later roundings enlarge it like any term.
	return Bound{relative, (1 + relative) * leastNormal * runs * (roundings*u + outer*float32Unit), m.TF32}
}

// Sums describes one output, Σab times the factors, plus C and Bias, in float64.
type Sums struct {
	Products  float64    // Σab; an infinity or a NaN if IEEE rules make it one
	Magnitude float64    // at least Σ|ab| over the finite products
	Factors   [3]float64 // applied in this order
	Beta      float64
	C         float64 // times Beta already
	Bias      float64
}

// Interval returns the true value of an output and the ends of its interval. An end is infinite if a partial result may
// overflow that way. From −Inf to +Inf a NaN is possible too, and ends that are NaN mean that it is certain.
func (b Bound) Interval(s Sums) (value, lo, hi float64) {
	value, magnitude, absolute := s.Products, s.Magnitude, b.underflow
	up, down := overflows(value, magnitude, b.relative*magnitude)
	for _, f := range s.Factors {
		if f == 1 {
			continue
		}
		if f < 0 {
			up, down = down, up
		}
		// Zero times a sum that overflowed is NaN, and so is infinity times one that rounded to zero.
		anything := f == 0 && (up || down) || math.IsInf(f, 0)
		value, magnitude, absolute = value*f, magnitude*size(f), absolute*size(f)+leastError
		u, d := overflows(value, magnitude, b.relative*magnitude)
		up, down = up || u || anything, down || d || anything
	}
	value, magnitude = value+s.C+s.Bias, magnitude+size(s.C)+size(s.Bias)
	radius := b.relative * magnitude
	if magnitude != 0 {
		// A C of a wider type may round to a subnormal before beta multiplies it.
		radius += absolute + (size(s.Beta)+outer)*leastError
	}
	u, d := overflows(value, magnitude, radius)
	up, down = up || u || math.IsInf(value, 1), down || d || math.IsInf(value, -1)

	lo, hi = value-radius, value+radius
	switch {
	case b.tf32 && !ieee.Finite(s.Products):
		// Losing its low bits can make a subnormal beside an infinity zero, and a NaN infinite.
		lo, hi = math.Inf(-1), math.Inf(1)
	case value != value:
		return value, value, value
	case up && down:
		lo, hi = math.Inf(-1), math.Inf(1)
	case math.IsInf(value, 0):
		lo, hi = value, value
	case up:
		hi = math.Inf(1)
	case down:
		lo = math.Inf(-1)
	}
	return value, lo, hi
}

// overflows reports whether a partial sum can leave float32's range upward, and downward.
// The positive terms alone add up to (magnitude + sum)/2, and no partial sum goes further up.
func overflows(sum, magnitude, radius float64) (up, down bool) {
	if math.IsInf(sum, 0) { // the signs of the finite terms are unknown
		reach := magnitude+radius > math.MaxFloat32
		return reach, reach
	}
	return (magnitude+sum)/2+radius > math.MaxFloat32, (magnitude-sum)/2+radius > math.MaxFloat32
}

// size returns |x|, or 0 if x is not finite.
func size(x float64) float64 {
	if !ieee.Finite(x) {
		return 0
	}
	return math.Abs(x)
}
