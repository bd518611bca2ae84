// Package ieee has the operations on Go's own floats that package math lacks.
package ieee

import "math"

// Finite reports whether x is neither infinite nor NaN. The usual x-x == 0 will not
// do: where x is a product, the compiler may fuse it into one side of the subtraction.
func Finite[T float32 | float64](x T) bool { return x*0 == 0 }

// SumToOdd returns a + b rounded to odd, which rounds to any narrower type as the
// true sum does. Knuth's two-sum finds what the float64 sum lost.
func SumToOdd(a, b float64) float64 {
	sum := a + b
	fromB := sum - a
	lost := (a - (sum - fromB)) + (b - fromB)
	if Finite(sum) && lost != 0 && math.Float64bits(sum)&1 == 0 {
		return math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return sum
}
