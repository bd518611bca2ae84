package oracle

import (
	"math"
	"math/big"
	"slices"

	"github.com/lowp/lowp"
)

// Roundings lists the roundings that [Round] knows.
var Roundings = []lowp.Rounding{
	lowp.DefaultRounding, lowp.NearestEven, lowp.NearestAway, lowp.TowardZero, lowp.Up, lowp.Down, lowp.ToOdd,
}

// Round returns the code of v in a type. It heeds the mode's rounding and saturation only.
func Round(t lowp.Type, v Value, mode lowp.Mode) uint64 {
	t = t.Unpacked()
	if mode.Rounding == lowp.DefaultRounding {
		if mode.Rounding = lowp.NearestEven; t == lowp.HiF8 || lacksZero(t) {
			mode.Rounding = lowp.NearestAway
		}
	}
	if !t.IsFloat() {
		return roundInteger(t, v, mode)
	}
	f := floatOf(t)
	signed := func(mag uint64) uint64 {
		if v.Neg && (mag != 0 || !lacksNegativeZero(t)) {
			return mag | f.sign
		}
		return mag
	}
	belowRange := v.Neg && f.sign == 0
	end := signed(f.top)
	if belowRange {
		end = 0
	}
	beyond := end
	switch {
	case mode.Saturate:
	case f.inf != 0 && !belowRange:
		beyond = signed(f.inf)
	case f.nan != 0:
		beyond = signed(f.nan)
	}
	switch {
	case v.NaN && f.nan == 0:
		return 0
	case v.NaN:
		return signed(f.nan)
	case lacksZero(t) && (v.Neg || v.IsZero()) && mode.Saturate:
		return 0
	case lacksZero(t) && (v.Neg || v.IsZero()):
		return f.nan
	case v.Inf:
		return beyond
	}
	code, past := nearby(t, v, mode.Rounding)
	switch {
	case !past && (!belowRange || code == 0):
		return signed(code)
	case towardZero(mode.Rounding, v.Neg):
		return end
	}
	return beyond
}

// nearby returns the code of v's rounded magnitude, or the largest and true if
// that lies past it.
func nearby(t lowp.Type, v Value, r lowp.Rounding) (code uint64, past bool) {
	f := floatOf(t)
	nth, last := func(i uint64) uint64 { return i }, f.top
	if t == lowp.HiF8 {
		nth, last = func(i uint64) uint64 { return hiFloatOrder()[i] }, 126
	}
	low, high := uint64(0), last+1 // the greatest that is not above v lies in here
	if nearest, _ := v.Abs.Float64(); t == lowp.F64 || t == lowp.F32 {
		low, high = around(t, nearest, high)
	}
	for low < high {
		if mid := high - (high-low)/2; magnitude(t, nth(mid)).Cmp(v.Abs) <= 0 {
			low = mid
		} else {
			high = mid - 1
		}
	}
	if below := magnitude(t, nth(low)); low <= last && below.Cmp(v.Abs) < 0 &&
		goesUp(r, v, below, magnitude(t, nth(low+1)), nth(low)%2 == 1) {
		low++
	}
	return nth(min(low, last)), low > last
}

// around narrows the search in a wide type to the codes next to a close value.
func around(t lowp.Type, x float64, limit uint64) (low, high uint64) {
	code := math.Float64bits(x)
	if t == lowp.F32 {
		code = uint64(math.Float32bits(float32(x)))
	}
	return max(code, 2) - 2, min(code+2, limit)
}

func towardZero(r lowp.Rounding, neg bool) bool {
	return r == lowp.TowardZero || r == lowp.Up && neg || r == lowp.Down && !neg
}

// goesUp reports whether a magnitude strictly between two neighbours takes the larger.
func goesUp(r lowp.Rounding, v Value, below, above *big.Rat, belowIsOdd bool) bool {
	side := new(big.Rat).Sub(v.Abs, below).Cmp(new(big.Rat).Sub(above, v.Abs))
	switch r {
	case lowp.NearestEven:
		return side > 0 || side == 0 && belowIsOdd
	case lowp.NearestAway:
		return side >= 0
	case lowp.ToOdd:
		return !belowIsOdd
	}
	return !towardZero(r, v.Neg)
}

func integerRange(t lowp.Type) (least, greatest *big.Int) {
	least, count := new(big.Int), Pow2(t.Bits()).Num()
	if slices.Contains([]lowp.Type{lowp.I4, lowp.I8, lowp.I16, lowp.I32, lowp.I64}, t) {
		least.Neg(Pow2(t.Bits() - 1).Num())
	}
	return least, count.Add(count, least).Sub(count, big.NewInt(1))
}

func roundInteger(t lowp.Type, v Value, mode lowp.Mode) uint64 {
	if v.NaN {
		return 0
	}
	n := Pow2(64).Num()
	if !v.Inf {
		n.Quo(v.Abs.Num(), v.Abs.Denom())
		below := new(big.Rat).SetInt(n)
		if !v.Abs.IsInt() && goesUp(mode.Rounding, v, below, new(big.Rat).Add(below, Pow2(0)), n.Bit(0) == 1) {
			n.Add(n, big.NewInt(1))
		}
	}
	if v.Neg {
		n.Neg(n)
	}
	switch least, greatest := integerRange(t); {
	case !mode.Saturate && !v.Inf:
	case n.Cmp(least) < 0:
		n = least
	case n.Cmp(greatest) > 0:
		n = greatest
	}
	return n.Mod(n, Pow2(t.Bits()).Num()).Uint64()
}
