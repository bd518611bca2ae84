// Package oracle is the tests' slow second opinion on rounding. It shares no code
// with the library: it lists a format's values as exact fractions, finds a
// number's two neighbours among them, and chooses by the definition of each mode.
package oracle

import (
	"math"
	"math/big"
	"sort"
	"sync"

	"github.com/lowp/lowp"
)

// Value is an exact number, an infinity or NaN. Its sign counts even if it is zero.
type Value struct {
	Neg, Inf, NaN bool
	Abs           *big.Rat // of a finite value
}

// Of returns the value of x.
func Of(x float64) Value {
	v := Value{Neg: math.Signbit(x), Inf: math.IsInf(x, 0), NaN: math.IsNaN(x)}
	if !v.Inf && !v.NaN {
		v.Abs = new(big.Rat).SetFloat64(math.Abs(x))
	}
	return v
}

// OfRat returns the value of x.
func OfRat(x *big.Rat) Value { return Value{Neg: x.Sign() < 0, Abs: new(big.Rat).Abs(x)} }

// Rat returns a finite value with its sign.
func (v Value) Rat() *big.Rat {
	if v.Neg {
		return new(big.Rat).Neg(v.Abs)
	}
	return v.Abs
}

// IsZero reports whether v is a zero of either sign.
func (v Value) IsZero() bool { return v.Abs != nil && v.Abs.Sign() == 0 }

// Pow2 returns 2^n.
func Pow2(n int) *big.Rat {
	p := new(big.Rat).SetInt(new(big.Int).Lsh(big.NewInt(1), uint(max(n, -n))))
	if n < 0 {
		p.Inv(p)
	}
	return p
}

// float describes a floating-point type. A code of 0 means that there is none.
type float struct {
	mant, bias          int
	sign, top, inf, nan uint64
}

var floats = map[lowp.Type]float{
	lowp.F64:      {52, 1023, 1 << 63, 0x7FEFFFFFFFFFFFFF, 0x7FF0000000000000, 0x7FF8000000000000},
	lowp.F32:      {23, 127, 1 << 31, 0x7F7FFFFF, 0x7F800000, 0x7FC00000},
	lowp.F16:      {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00},
	lowp.BF16:     {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0},
	lowp.E4M3:     {3, 7, 0x80, 0x7E, 0, 0x7F},
	lowp.E5M2:     {2, 15, 0x80, 0x7B, 0x7C, 0x7E},
	lowp.E4M3FNUZ: {3, 8, 0x80, 0x7F, 0, 0x80},
	lowp.E5M2FNUZ: {2, 16, 0x80, 0x7F, 0, 0x80},
	lowp.HiF8:     {0, 0, 0x80, 0x6E, 0x6F, 0x80},
	lowp.E2M3:     {3, 1, 0x20, 0x1F, 0, 0},
	lowp.E3M2:     {2, 3, 0x20, 0x1F, 0, 0},
	lowp.E2M1:     {1, 1, 0x8, 0x7, 0, 0},
	lowp.E1M2:     {2, 1, 0x8, 0x7, 0, 0},
	lowp.E8M0:     {0, 127, 0, 0xFE, 0, 0xFF},

	lowp.E3M4:        {4, 3, 0x80, 0x6F, 0x70, 0x78},
	lowp.E4M3B11FNUZ: {3, 11, 0x80, 0x7F, 0, 0x80},
	lowp.E4M3IEEE:    {3, 7, 0x80, 0x77, 0x78, 0x7C},
}

// floatOf returns the row of a named type, and makes one from the definition of any other.
func floatOf(t lowp.Type) float {
	if f, ok := floats[t]; ok {
		return f
	}
	spec, _ := t.Spec()
	magnitudes := uint64(1) << (spec.ExponentBits + spec.FractionBits)
	f := float{mant: spec.FractionBits, bias: spec.Bias, top: magnitudes - 1 - uint64(spec.NaNs)}
	if !spec.Unsigned {
		f.sign = magnitudes
	}
	if spec.Inf {
		f.inf = f.top
		f.top--
	}
	switch {
	case spec.NaNs > 0 && spec.Inf && magnitudes-f.inf == 1<<f.mant: // IEEE 754's quiet NaN
		f.nan = (f.inf + magnitudes) / 2
	case spec.NaNs > 0:
		f.nan = magnitudes - 1
	case spec.NoNegativeZero:
		f.nan = f.sign
	}
	return f
}

func lacksZero(t lowp.Type) bool {
	spec, _ := t.Spec()
	return spec.NoZero
}

func lacksNegativeZero(t lowp.Type) bool {
	spec, _ := t.Spec()
	return spec.NoNegativeZero || t == lowp.HiF8
}

// magnitude returns the value of a code with no sign, reading the one after the
// largest as if it were a number too.
func magnitude(t lowp.Type, code uint64) *big.Rat {
	f := floatOf(t)
	units, exp := code&(1<<f.mant-1), int(code>>f.mant)
	switch {
	case t == lowp.HiF8:
		return new(big.Rat).SetFloat64(hiFloat(int(code)))
	case exp > 0 || lacksZero(t):
		units += 1 << f.mant
	default:
		exp = 1
	}
	if x := math.Ldexp(float64(units), exp-f.bias-f.mant); !math.IsInf(x, 0) {
		return new(big.Rat).SetFloat64(x) // exact, and much quicker
	}
	return new(big.Rat).Mul(new(big.Rat).SetUint64(units), Pow2(exp-f.bias-f.mant))
}

func hiFloat(code int) float64 {
	value := func(negative, exp, fraction, steps int) float64 {
		return math.Ldexp(1+float64(fraction)/float64(steps), exp*(1-2*negative))
	}
	switch {
	case code >= 0x60:
		return value(code>>4&1, 8+code>>1&7, code&1, 2)
	case code >= 0x40:
		return value(code>>4&1, 4+code>>2&3, code&3, 4)
	case code >= 0x20:
		return value(code>>4&1, 2+code>>3&1, code&7, 8)
	case code >= 0x10:
		return value(code>>3&1, 1, code&7, 8)
	case code >= 0x08:
		return value(0, 0, code&7, 8)
	case code > 0:
		return math.Ldexp(1, code-23)
	}
	return 0
}

var hiFloatOrder = sync.OnceValue(func() []uint64 {
	order := make([]uint64, 128)
	for i := range order {
		order[i] = uint64(i)
	}
	sort.Slice(order, func(i, j int) bool { return hiFloat(int(order[i])) < hiFloat(int(order[j])) })
	return order
})

// Decode returns the value of a code.
func Decode(t lowp.Type, code uint64) Value {
	t = t.Unpacked()
	code &= ^uint64(0) >> (64 - t.Bits())
	if !t.IsFloat() {
		n := new(big.Rat).SetUint64(code)
		if _, greatest := integerRange(t); n.Num().Cmp(greatest) > 0 {
			n.Sub(n, Pow2(t.Bits()))
		}
		return OfRat(n)
	}
	f := floatOf(t)
	neg, mag := code&f.sign != 0, code&^f.sign
	switch {
	case code == f.nan && code != 0, code == f.sign && lacksNegativeZero(t):
		return Value{NaN: true}
	case mag == f.inf && mag != 0:
		return Value{Neg: neg, Inf: true}
	case mag > f.top && t != lowp.HiF8:
		return Value{Neg: neg, NaN: true}
	}
	return Value{Neg: neg, Abs: magnitude(t, mag)}
}
