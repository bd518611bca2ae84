// Package wide does the integer arithmetic of exact products: sums of products
// with no rounding, and the few operations that follow a sum.
package wide

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/lowp/lowp/internal/kernel"
)

// LineLength is the most values in a Line.
const LineLength = kernel.PlacedLength

// Line holds any float64 values. Most have at most 28 significant bits and lie between
// 2^-176 and 2^148, as those of the standard formats times their scales all do. Such a value
// is held as mant × 16^(place+leastPlace), which is quick to multiply. The others are listed apart.
type Line struct {
	short  kernel.Placed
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
			l.short.Mants[i], l.short.Places[i] = (mant^sign)-sign, uint8(place-leastPlace)
		case x == 0 || field == 0x7FF:
			l.short.Mants[i], l.short.Places[i], l.values[i] = 0, 0, 0
		default:
			l.short.Mants[i], l.short.Places[i], l.values[i], l.others = 0, 0, x, append(l.others, uint8(i))
		}
	}
}

// value returns what Set took at an index.
func (l *Line) value(i uint8) float64 {
	if l.short.Mants[i] == 0 {
		return l.values[i]
	}
	exponent := 4 * (int(l.short.Places[i]) + leastPlace)
	return float64(l.short.Mants[i]) * math.Float64frombits(uint64(exponent+1023)<<52)
}

// Sum adds up products exactly. It has a total for each place, so that adding needs no shift and no carry.
type Sum struct {
	totals kernel.PlaceTotals
	terms  int       // in the totals
	full   *Number   // the earlier terms of a sum that has more than mostTerms, or nil
	others *longSum  // of products with one of a line's other values; allocated when first needed
	_      [5]uint64 // keeps the totals of an array of sums on cache lines
}

// mostTerms keeps the two parts of a total, and what is carried into it, within an int64.
const mostTerms = 1 << 30

// A Batch adds products to several sums together, which is quicker than one by one.
type Batch struct {
	dots       [kernel.PlacedBatch]kernel.PlacedDot
	waiting, n int
}

// AddProducts adds the products of the first n values of a and b to s. Until the next Flush, the
// lines must not change, n must be the same, and s must not be used again.
func (q *Batch) AddProducts(s *Sum, a, b *Line, n int) {
	if len(a.others) < n && len(b.others) < n {
		if s.terms+n > mostTerms {
			full := new(Number)
			s.Take(full)
			s.full = full
		}
		s.terms += n
		q.dots[q.waiting], q.n = kernel.PlacedDot{Totals: &s.totals, A: &a.short, B: &b.short}, n
		if q.waiting++; q.waiting == len(q.dots) {
			q.Flush()
		}
	}
	if s.others == nil && len(a.others)+len(b.others) > 0 {
		s.others = new(longSum)
	}
	for _, i := range a.others {
		s.others.add(a.values[i], b.value(i))
	}
	for _, i := range b.others {
		if a.short.Mants[i] != 0 { // or else it is zero, or has just been added
			s.others.add(a.value(i), b.values[i])
		}
	}
}

// Flush finishes the additions.
func (q *Batch) Flush() {
	kernel.AddByPlace(q.dots[:q.waiting], q.n)
	q.waiting = 0
}

// Take sets z to the sum, and the sum to zero.
func (s *Sum) Take(z *Number) {
	const (
		words      = (places + 96/4 + 15) / 16
		highPlaces = 32 / 4 // from a total's low part to its high part
	)
	var value [words]uint64 // in two's complement, least word first
	var rest int64
	for i := range value {
		var word uint64
		for place := uint8(16 * i); place < uint8(16*i+16); place++ {
			rest += s.totals[place].Low + s.totals[place-highPlaces].High // the last totals, to which this wraps, are zero
			word, rest = word>>4|uint64(rest)<<60, rest>>4
		}
		value[i] = word
	}
	clear(s.totals[:places])
	s.terms = 0

	var magnitude [8 * words]byte
	flip := uint64(rest) // by now all ones or all zeros
	carry := flip & 1
	for i, word := range value {
		word, carry = bits.Add64(word^flip, 0, carry)
		binary.BigEndian.PutUint64(magnitude[8*(words-1-i):], word)
	}
	if z.mant.SetBytes(magnitude[:]); flip != 0 {
		z.mant.Neg(&z.mant)
	}
	z.exp = 2 * 4 * leastPlace
	if s.full != nil {
		z.Add(s.full)
		s.full = nil
	}
	if s.others != nil && s.others.used {
		s.others.moveTo(z)
	}
}
