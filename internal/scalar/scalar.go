// Package scalar is the one implementation of the value types in packages
// fp8, fp6, fp4 and bf16, whose methods are generated calls to it.
package scalar

//go:generate go run ./gen ../..

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/round"
)

// Value is a value type. Each of its values is exact in float32.
type Value interface {
	~uint8 | ~uint16
	Type() lowp.Type
	Float64() float64
}

// Table returns the value of each byte in a type of at most 8 bits.
func Table(t lowp.Type) (values [256]float32) {
	for code := range values {
		values[code] = round.Float32(t, uint64(code))
	}
	return values
}

// FromFloat64 rounds v once, in the type's own mode.
func FromFloat64[T Value](v float64) T { return T(round.Float64(T(0).Type(), v, lowp.Mode{})) }

// clean returns x without the unused bits of its byte.
func clean[T Value](x T) T { return x & T(format.Of(x.Type()).Mask()) }

// IsFinite reports whether x is neither infinite nor NaN.
func IsFinite[T Value](x T) bool { return ieee.Finite(x.Float64()) }

// IsNormal reports whether x is finite and at least the least normal number in magnitude.
func IsNormal[T Value](x T) bool {
	f := format.Of(x.Type())
	n := f.Decode(uint64(x))
	return n.Class == format.Nonzero && int(n.Exp) >= f.Emin
}

// IsSubnormal reports whether x lies strictly between zero and the least normal number in magnitude.
func IsSubnormal[T Value](x T) bool { return IsFinite(x) && x.Float64() != 0 && !IsNormal(x) }

// Signbit reports whether x is negative. The NaN that has the code of -0 is not.
func Signbit[T Value](x T) bool { return format.Of(x.Type()).Decode(uint64(x)).Neg }

// WithSign returns x with the given sign, if the type has such a value.
func WithSign[T Value](x T, negative bool) T {
	f := format.Of(x.Type())
	magnitude := clean(x) &^ T(f.Sign)
	switch {
	case magnitude == 0 && f.NaN == f.Sign: // the only zero, or the only NaN
		return x
	case !negative:
		return magnitude
	case f.Sign == 0:
		return T(f.NaN)
	}
	return magnitude | T(f.Sign)
}

// NextUp returns the least value above x, or x if there is none.
func NextUp[T Value](x T) T { return next(x, true) }

// NextDown returns the greatest value below x, or x if there is none.
func NextDown[T Value](x T) T { return next(x, false) }

func next[T Value](x T, up bool) T {
	code, _ := format.Of(x.Type()).Next(uint64(clean(x)), up)
	return T(code)
}
