// Package wide does the integer arithmetic of exact products: sums of products
// with no rounding, and the few operations that follow a sum.
package wide

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// LineLength is the most values in a Line.
const LineLength = 256

// Line holds values as mant × 16^(place+leastPlace). That fits any element of a
// product's operand times its block scale, which has at most 28 significant bits
// and lies between 2^-176 and 2^148.
type Line struct {
	mants  [LineLength]int32
	places [LineLength]uint8
}

const (
	digitBits  = 28
	leastPlace = -51
	places     = 2*(148/4-digitBits/4-leastPlace) + 3 // that a product of two can have
)

// Set takes such values. It turns NaN and infinity into zero.
func (l *Line) Set(values []float64) {
	for i, x := range values[:min(len(values), LineLength)] {
		raw := math.Float64bits(x)
		field := int(raw >> 52 & 0x7FF)
		if field == 0 || field == 0x7FF {
			l.mants[i], l.places[i] = 0, 0
			continue
		}
		last := field - 1023 - (digitBits - 1)
		mant := int32((raw&(1<<52-1)|1<<52)>>(53-digitBits)) << (last & 3)
		sign := int32(int64(raw) >> 63)
		l.mants[i], l.places[i] = (mant^sign)-sign, uint8(last>>2-leastPlace)
	}
}

// Sum adds up products exactly. It has a 128-bit total for each place, so that
// adding needs no shift and no carry beyond the total.
type Sum struct {
	lo, hi [256]uint64 // any uint8 is an index
}

// AddProducts adds the products of the first n values of a and b.
// It is not inlined, since its loop needs the registers.
//
//go:noinline
func (s *Sum) AddProducts(a, b *Line, n int) {
	_, _ = s.lo[0], b.mants[0] // so that the loop checks no pointer
	for i, mant := range a.mants[:n] {
		product, place := int64(mant)*int64(b.mants[i]), a.places[i]+b.places[i]
		lo, carry := bits.Add64(s.lo[place], uint64(product), 0)
		s.hi[place], _ = bits.Add64(s.hi[place], uint64(product>>63), carry)
		s.lo[place] = lo
	}
}

// Take sets z to the sum, and the sum to zero.
func (s *Sum) Take(z *Number) {
	const words = (places + 128/4 + 15) / 16
	var value [words]uint64 // in two's complement, least word first
	var lo, hi, carry uint64
	for place := range 16 * words {
		lo, carry = bits.Add64(lo, s.lo[place], 0)
		hi += s.hi[place] + carry
		value[place/16] |= lo & 0xF << (place % 16 * 4)
		lo, hi = lo>>4|hi<<60, uint64(int64(hi)>>4)
	}
	clear(s.lo[:places])
	clear(s.hi[:places])

	var magnitude [8 * words]byte
	flip := hi // by now all ones or all zeros
	carry = flip & 1
	for i, word := range value {
		word, carry = bits.Add64(word^flip, 0, carry)
		binary.BigEndian.PutUint64(magnitude[8*(words-1-i):], word)
	}
	if z.mant.SetBytes(magnitude[:]); flip != 0 {
		z.mant.Neg(&z.mant)
	}
	z.exp = 2 * 4 * leastPlace
}
