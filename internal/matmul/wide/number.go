package wide

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/lowp/lowp/internal/format"
)

// Number is a finite binary number of any size. It keeps its memory from use to
// use, and its zero has no sign.
type Number struct {
	mant        big.Int
	exp         int
	other, next big.Int
}

// split returns a finite x as mant × 2^exp.
func split(x float64) (mant int64, exp int) {
	fraction, exp := math.Frexp(x)
	return int64(fraction * (1 << 53)), exp - 53
}

// Set sets z to x, which is finite.
func (z *Number) Set(x float64) {
	mant, exp := split(x)
	z.mant.SetInt64(mant)
	z.exp = exp
}

// Sign returns -1, 0 or 1.
func (z *Number) Sign() int { return z.mant.Sign() }

// Mul multiplies z by x, which is finite.
func (z *Number) Mul(x float64) {
	if x != 1 {
		mant, exp := split(x)
		z.mant.Set(z.next.Mul(&z.mant, z.other.SetInt64(mant)))
		z.exp += exp
	}
}

// Add adds x to z.
func (z *Number) Add(x *Number) {
	exp := min(z.exp, x.exp)
	z.mant.Add(z.next.Lsh(&z.mant, uint(z.exp-exp)), z.other.Lsh(&x.mant, uint(x.exp-exp)))
	z.exp = exp
}

// Over returns z / divisor, ready to be rounded, and leaves z undefined. Neither
// is zero, and the divisor is positive.
func (z *Number) Over(divisor float64) format.Number {
	x := format.Number{Class: format.Nonzero, Neg: z.mant.Sign() < 0}
	z.mant.Abs(&z.mant)
	lost := false
	if divisor != 1 {
		const room = 128 + 53 // so that the quotient has all the bits that x holds
		mant, exp := split(divisor)
		var d big.Int
		z.mant.QuoRem(z.next.Lsh(&z.mant, room), d.SetInt64(mant), &z.other)
		z.exp, lost = z.exp-room-exp, z.other.Sign() != 0
	}
	length := z.mant.BitLen()
	x.Exp = int32(z.exp + length - 1)
	if extra := length - 128; extra > 0 {
		lost = lost || z.mant.TrailingZeroBits() < uint(extra)
		z.mant.Rsh(&z.mant, uint(extra))
	} else {
		z.mant.Lsh(&z.mant, uint(-extra))
	}
	var top [16]byte
	z.mant.FillBytes(top[:])
	if x.Hi, x.Lo = binary.BigEndian.Uint64(top[:]), binary.BigEndian.Uint64(top[8:]); lost {
		x.Lo |= 1
	}
	return x
}
