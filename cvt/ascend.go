package cvt

import (
	"fmt"
	"slices"

	"github.com/lowp/lowp"
)

// ascendPairs lists the destinations of each source: TCVT's, and from BF16 also
// HiFloat8 (by way of float32, which is exact) and E8M0, which TCVT does not offer.
var ascendPairs = map[lowp.Type][]lowp.Type{
	lowp.F32:  {lowp.F32, lowp.F16, lowp.BF16, lowp.I16, lowp.I32, lowp.I64, lowp.E4M3, lowp.E5M2, lowp.HiF8},
	lowp.F16:  {lowp.F32, lowp.HiF8, lowp.I8, lowp.U8, lowp.I16, lowp.I32},
	lowp.BF16: {lowp.F32, lowp.F16, lowp.I32, lowp.E1M2, lowp.E2M1, lowp.HiF8, lowp.E8M0},
	lowp.E4M3: {lowp.F32},
	lowp.E5M2: {lowp.F32},
	lowp.HiF8: {lowp.F32},
	lowp.E1M2: {lowp.BF16},
	lowp.E2M1: {lowp.BF16},
	lowp.U8:   {lowp.F16, lowp.U16},
	lowp.I8:   {lowp.F16, lowp.I16, lowp.I32},
	lowp.I16:  {lowp.F32, lowp.F16, lowp.U8, lowp.I32, lowp.U32},
	lowp.I32:  {lowp.F32, lowp.U8, lowp.I16, lowp.U16, lowp.I64},
	lowp.U32:  {lowp.U8, lowp.I16, lowp.U16},
	lowp.I64:  {lowp.F32, lowp.I32},
}

// ascendWrapping lists the pairs, as {source, destination}, that do not saturate by default.
var ascendWrapping = [][2]lowp.Type{
	{lowp.F32, lowp.I16}, {lowp.F16, lowp.I16}, {lowp.F16, lowp.I8}, {lowp.F16, lowp.U8},
	{lowp.I32, lowp.I16}, {lowp.I64, lowp.I32},
}

func ascendMode(dst, src lowp.Type, mode lowp.Mode) (lowp.Mode, error) {
	if !slices.Contains(ascendPairs[src], dst) {
		return lowp.Mode{}, Ascend.errNoPair(dst, src)
	}
	hybrid := mode.Rounding == lowp.Hybrid && dst == lowp.HiF8 && src != lowp.BF16
	if mode.Rounding >= lowp.Hybrid && !hybrid {
		return lowp.Mode{}, fmt.Errorf("cvt: %w: the ascend profile has no %v rounding from %v to %v",
			lowp.ErrUnsupported, mode.Rounding, src, dst)
	}
	if !hybrid {
		mode.Rounding = ascendRounding(dst, src, mode.Rounding)
	}
	switch {
	case dst == lowp.F32:
		if mode.Saturate = false; src == lowp.F32 {
			mode.Quirks = lowp.Integral
		}
	case dst == lowp.E8M0:
		mode.Saturate, mode.Quirks = true, lowp.E8M0Magnitude
	case dst == lowp.U32:
		mode.Saturate = true
	case !dst.IsFloat():
		mode.Quirks = lowp.InfLowBits
	case mode.Saturate:
		mode.NaN = lowp.NaNToZero
	}
	if mode.Rounding == lowp.ToOdd {
		mode.Quirks |= lowp.OddStopsAtMax
	}
	return mode, nil
}

// ascendRounding returns the rounding in effect. The default is RINT, which
// upstream's tests ask for.
func ascendRounding(dst, src lowp.Type, asked lowp.Rounding) lowp.Rounding {
	oddUnavailable := asked == lowp.ToOdd && (src != lowp.F32 || dst != lowp.F16)
	switch {
	case dst == lowp.HiF8:
		return lowp.NearestAway
	case dst == lowp.E8M0, oddUnavailable && !dst.IsFloat():
		return lowp.TowardZero
	case dst == lowp.E4M3, dst == lowp.E5M2, oddUnavailable, asked == lowp.DefaultRounding:
		return lowp.NearestEven
	}
	return asked
}
