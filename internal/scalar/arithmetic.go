package scalar

import (
	"math"

	"github.com/lowp/lowp/internal/format/ieee"
)

// The operations are done in float64, which they can neither overflow nor
// underflow. For operands of at most 8 significant bits, a sum, quotient or
// root is either exactly halfway between two values of the type or at least
// 2^-21 of itself away from that, so rounding to 53 bits first cannot change
// the result. Products are exact. Only FMA needs more care.

// Add returns x + y, correctly rounded.
func Add[T Value](x, y T) T { return result[T](x.Float64() + y.Float64()) }

// Sub returns x - y, correctly rounded.
func Sub[T Value](x, y T) T { return result[T](x.Float64() - y.Float64()) }

// Mul returns x × y, correctly rounded.
func Mul[T Value](x, y T) T { return result[T](x.Float64() * y.Float64()) }

// Div returns x / y, correctly rounded.
func Div[T Value](x, y T) T { return result[T](x.Float64() / y.Float64()) }

// Sqrt returns the square root of x, correctly rounded.
func Sqrt[T Value](x T) T { return result[T](math.Sqrt(x.Float64())) }

// FMA returns x × y + z, correctly rounded. The product can be a tie that a z
// too small for float64 to notice must still break.
func FMA[T Value](x, y, z T) T {
	return result[T](ieee.SumToOdd(float64(x.Float64()*y.Float64()), z.Float64()))
}

// result rounds v. A computed NaN has the machine's sign, so that is dropped.
func result[T Value](v float64) T {
	if math.IsNaN(v) {
		v = math.NaN()
	}
	return FromFloat64[T](v)
}
