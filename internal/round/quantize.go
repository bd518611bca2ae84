package round

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
)

const half = 1 << 63 // one half, as the fraction that split returns

// quantize returns base plus |x| / 2^q rounded to an integer, modulo 2^64.
// Even and odd are judged on that sum.
func (r *Rounder) quantize(x format.Number, q int, base uint64, noise Noise) (uint64, Flags) {
	n, fraction := split(x, q)
	n += base
	if fraction == 0 {
		return n, 0
	}
	if r.increments(fraction, n&1 != 0, x.Neg, noise) {
		n++
	}
	return n, Inexact
}

// split returns the low 64 bits of the integer part of |x| / 2^q, and the first
// 64 bits of its fraction with all later ones ORed into the last.
func split(x format.Number, q int) (integer, fraction uint64) {
	switch shift := q + 63 - int(x.Exp); { // how many bits of Hi lie below the point
	case shift >= 128:
		return 0, 1
	case shift <= -64:
		return x.Lo << (-shift - 64), 0
	case shift <= 0:
		return x.Hi<<-shift | x.Lo>>(64+shift), x.Lo << -shift
	case shift <= 64:
		return x.Hi >> shift, x.Hi<<(64-shift) | x.Lo>>shift | sticky(x.Lo<<(64-shift))
	default:
		return 0, x.Hi>>(shift-64) | sticky(x.Hi<<(128-shift)|x.Lo)
	}
}

func sticky(dropped uint64) uint64 { return min(dropped, 1) }

// increments reports whether a magnitude with a non-zero fraction rounds away from zero.
func (r *Rounder) increments(fraction uint64, odd, neg bool, noise Noise) bool {
	switch r.mode.Rounding {
	case lowp.NearestEven:
		return fraction > half || fraction == half && odd
	case lowp.TowardZero:
		return false
	case lowp.Up:
		return !neg
	case lowp.Down:
		return neg
	case lowp.ToOdd:
		return !odd
	case lowp.Stochastic:
		return noise.carries(fraction)
	}
	return fraction >= half
}
