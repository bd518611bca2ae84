package lowptest

import (
	"math"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/round"
)

// Any generates every value of an element type, NaNs and infinities included.
// Zeros, the limits, the special codes and their neighbours come up often.
func Any[T lowp.Element]() *rapid.Generator[T] { return values[T](anyCode) }

// Finite is [Any] without NaNs and infinities.
func Finite[T lowp.Element]() *rapid.Generator[T] { return values[T](finiteCode) }

func values[T lowp.Element](code func(lowp.Type) *rapid.Generator[uint64]) *rapid.Generator[T] {
	typ := lowp.TypeOf[T]()
	codes := code(typ)
	return rapid.Custom(func(t *rapid.T) T {
		value := make([]T, 1)
		for i := range row(value).Cols() {
			native.Store(native.Bytes(value), typ.StorageBits(), i, codes.Draw(t, "code"))
		}
		return value[0]
	})
}

// Matrix generates rows × cols matrices of finite values. They often have gaps
// between the rows, which like a spare nibble are filled with ones: in most
// types a NaN, so that code which reads them shows it.
func Matrix(typ lowp.Type, rows, cols int) *rapid.Generator[lowp.Matrix] {
	codes := finiteCode(typ)
	return rapid.Custom(func(t *rapid.T) lowp.Matrix {
		gap := rapid.IntRange(0, 3).Draw(t, "gap")
		whole, err := lowp.NewMatrix(typ, rows, cols+gap)
		m := whole.Sub(0, 0, rows, cols)
		if err == nil {
			err = m.Check()
		}
		if err != nil {
			t.Fatalf("lowptest.Matrix: %v", err)
		}
		data := whole.Bytes()
		for i := range data {
			data[i] = 0xFF
		}
		for i := range rows * cols {
			native.Store(data, typ.StorageBits(), i/cols*m.Stride()+i%cols, codes.Draw(t, "code"))
		}
		return m
	})
}

// Boundaries generates the inputs at which rounding to a type changes its
// result: the type's values, the ties between them, the tie at which it
// overflows, and the F on either side of each. Where F cannot hold one of
// those, it gives the nearest that it can.
//
// It gives no NaN and nothing far out of range, so mix it with [Any].
func Boundaries[F float32 | float64](to lowp.Type) *rapid.Generator[F] {
	codes := finiteCode(to)
	return rapid.Custom(func(t *rapid.T) F {
		v := format.Of(to).Float64(codes.Draw(t, "code"))
		if rapid.Bool().Draw(t, "tie") {
			v += math.Copysign(gapAbove(to, math.Abs(v))/2, v)
		}
		x := F(v)
		toward := rapid.SampledFrom([]F{x, F(math.Inf(-1)), F(math.Inf(1))}).Draw(t, "toward")
		if native.Size[F]() == 4 {
			return F(math.Nextafter32(float32(x), float32(toward)))
		}
		return F(math.Nextafter(float64(x), float64(toward)))
	})
}

// gapAbove returns the distance from a non-negative value of a type to the
// next, as if the range had no end.
func gapAbove(t lowp.Type, v float64) float64 {
	f := format.Of(t)
	exp, mant := max(math.Ilogb(v), f.Emin), f.Mant
	switch {
	case f.Integer():
		return 1
	case f.Coding == format.Tapered:
		exp = max(math.Ilogb(v), f.Least())
		_, mant = format.TaperedBinade(exp)
	}
	return math.Ldexp(1, exp-mant)
}

func anyCode(typ lowp.Type) *rapid.Generator[uint64] {
	f := format.Of(typ)
	return rapid.Custom(func(t *rapid.T) uint64 {
		if !typ.Valid() {
			t.Fatalf("lowptest: %v is not an element type", typ)
		}
		if rapid.IntRange(0, 2).Draw(t, "kind") > 0 {
			// Rapid favours small numbers, which as codes are all tiny values.
			// An odd multiplier spreads them and still reaches every code.
			return rapid.Uint64Range(0, f.Mask()).Draw(t, "bits") * 0x9E3779B97F4A7C15 & f.Mask()
		}
		power := func(exp int) uint64 { return round.Float64(typ, math.Ldexp(1, exp), lowp.Mode{}) }
		code := rapid.SampledFrom([]uint64{0, f.Max, power(0), power(f.Emin), f.Inf, f.NaN}).Draw(t, "landmark")
		code += uint64(rapid.Int64Range(-1, 1).Draw(t, "step"))
		if rapid.Bool().Draw(t, "negative") {
			code ^= f.Sign
		}
		return code & f.Mask()
	})
}

// finiteCode turns a code that is not finite into the largest value of its
// sign. Filtering could run out of tries in a large matrix.
func finiteCode(typ lowp.Type) *rapid.Generator[uint64] {
	f := format.Of(typ)
	return rapid.Map(anyCode(typ), func(code uint64) uint64 {
		if class := f.Decode(code).Class; class == format.Inf || class == format.NaN {
			return f.Max | code&f.Sign
		}
		return code
	})
}
