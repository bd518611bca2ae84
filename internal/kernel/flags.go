package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format"
)

// FlagCounter counts what rounding did, from values and what a [Prerounder] with no
// ceiling made of them.
type FlagCounter struct{ words [4]uint32 }

// The words of a FlagCounter.
const (
	flagReach  = iota // for a positive value, then for a negative one
	_                 //
	flagLast          // the largest magnitude that can overflow
	flagNormal        // the least normal number, or zero if nothing underflows
)

// The places of a FlagCounter's counts. Inexact includes the next two.
const (
	CountInexact = iota
	CountOverflow
	CountUnderflow
	CountNaN
)

// Counts reports whether a FlagCounter serves a format: an integer, or a float that has
// a sign and overflows only among its normal numbers.
func Counts(f *format.Format) bool { return f.Integer() || f.Signed && f.Emax >= f.Emin }

// NewFlagCounter makes the counter for a format. Where infinityOverflows is set, an
// infinite value counts as an overflow.
func NewFlagCounter(f *format.Format, infinityOverflows bool) FlagCounter {
	limits := reach(f)
	c := FlagCounter{[4]uint32{limits[0], limits[1], maxFloat32}}
	if infinityOverflows {
		c.words[flagLast] = infinity
	}
	if !f.Integer() {
		c.words[flagNormal] = uint32(max(f.Emin+exponentBias, 0)) << fractionBits
	}
	return c
}

// Count takes fewer than 2^32 values x, and what rounding made of them.
func (c *FlagCounter) Count(x, rounded []float32) (counts [4]uint32) {
	done := vectorLenAVX2(len(x), 8)
	if done > 0 {
		countFlagsAVX2(&counts, x, rounded[:done], &c.words)
	}
	for i := done; i < len(x); i++ {
		before, after := math.Float32bits(x[i]), math.Float32bits(rounded[i])
		switch a := before & magnitudeMask; {
		case a > infinity:
			counts[CountNaN]++
		case after&magnitudeMask > c.words[flagReach+before>>31] && a <= c.words[flagLast]:
			counts[CountInexact]++
			counts[CountOverflow]++
		case after != before:
			if counts[CountInexact]++; a < c.words[flagNormal] {
				counts[CountUnderflow]++
			}
		}
	}
	return counts
}
