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

// Line holds any float64 values. Most have at most 28 significant bits and lie between
// 2^-176 and 2^148, as those of the standard formats times their scales all do. Such a value
// is held as mant × 16^(place+leastPlace), which is quick to multiply. The others are listed apart.
type Line struct {
	mants  [LineLength]int32
	places [LineLength]uint8
	others []uint8             // the indices of the others, whose mants are zero
	values [LineLength]float64 // set only where the mant is zero, so that most lines leave it out of the cache
}

const (
	digitBits  = 28
	leastPlace = -51
	mostPlace  = 148/4 - digitBits/4
	places     = 2*(mostPlace-leastPlace) + 3 // that a product of two can have
)

// Set takes the values. It turns NaN and infinity into zero.
func (l *Line) Set(values []float64) {
	l.others = l.others[:0]
	for i, x := range values[:min(len(values), LineLength)] {
		raw := math.Float64bits(x)
		field := int(raw >> 52 & 0x7FF)
		last := field - 1023 - (digitBits - 1)
		switch place := last >> 2; {
		case raw<<(11+digitBits) == 0 && uint(place-leastPlace) <= mostPlace-leastPlace:
			mant := int32((raw&(1<<52-1)|1<<52)>>(53-digitBits)) << (last & 3)
			sign := int32(int64(raw) >> 63)
			l.mants[i], l.places[i] = (mant^sign)-sign, uint8(place-leastPlace)
		case x == 0 || field == 0x7FF:
			l.mants[i], l.places[i], l.values[i] = 0, 0, 0
		default:
			l.mants[i], l.places[i], l.values[i], l.others = 0, 0, x, append(l.others, uint8(i))
		}
	}
}

// value returns what Set took at an index.
func (l *Line) value(i uint8) float64 {
	if l.mants[i] == 0 {
		return l.values[i]
	}
	exponent := 4 * (int(l.places[i]) + leastPlace)
	return float64(l.mants[i]) * math.Float64frombits(uint64(exponent+1023)<<52)
}

// Sum adds up products exactly. It has a 128-bit total for each place, so that
// adding needs no shift and no carry beyond the total.
type Sum struct {
	lo, hi [256]uint64 // any uint8 is an index
	others *longSum    // of products with one of a line's other values; allocated when first needed
}

// AddProducts adds the products of the first n values of a and b.
func (s *Sum) AddProducts(a, b *Line, n int) {
	if len(a.others) < n && len(b.others) < n {
		s.addShort(a, b, n)
	}
	if s.others == nil && len(a.others)+len(b.others) > 0 {
		s.others = new(longSum)
	}
	for _, i := range a.others {
		s.others.add(a.values[i], b.value(i))
	}
	for _, i := range b.others {
		if a.mants[i] != 0 { // or else it is zero, or has just been added
			s.others.add(a.value(i), b.values[i])
		}
	}
}

// addShort is not inlined, since its loop needs the registers.
//
//go:noinline
func (s *Sum) addShort(a, b *Line, n int) {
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
	if s.others != nil && s.others.used {
		s.others.moveTo(z)
	}
}
