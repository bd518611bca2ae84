package oracle

import "math/big"

// Mul returns v × w by the rules of IEEE 754, unrounded. A NaN is positive.
func (v Value) Mul(w Value) Value {
	switch {
	case v.NaN, w.NaN, v.Inf && w.IsZero(), w.Inf && v.IsZero():
		return Value{NaN: true}
	case v.Inf, w.Inf:
		return Value{Neg: v.Neg != w.Neg, Inf: true}
	}
	return Value{Neg: v.Neg != w.Neg, Abs: new(big.Rat).Mul(v.Abs, w.Abs)}
}

// Add returns v + w likewise. Opposite values cancel to -0 only when rounding down.
func (v Value) Add(w Value, down bool) Value {
	switch {
	case v.NaN, w.NaN, v.Inf && w.Inf && v.Neg != w.Neg:
		return Value{NaN: true}
	case v.Inf:
		return v
	case w.Inf:
		return w
	}
	sum := OfRat(new(big.Rat).Add(v.Rat(), w.Rat()))
	if sum.IsZero() {
		sum.Neg = v.Neg && w.Neg || v.Neg != w.Neg && down
	}
	return sum
}
