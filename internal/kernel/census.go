package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format"
)

// Census counts what rounding did, from values and what a [Snapper] with no
// ceiling made of them.
type Census struct{ words [4]uint32 }

// The words of a Census.
const (
	censusReach  = iota // for a positive value, then for a negative one
	_                   //
	censusLast          // the largest magnitude that can overflow
	censusNormal        // the least normal number, or zero if nothing underflows
)

// The places of a Census's counts. Inexact includes the next two.
const (
	CountInexact = iota
	CountOverflow
	CountUnderflow
	CountNaN
)

// Counts reports whether a Census serves a format: an integer, or a float that has
// a sign and overflows only among its normal numbers.
func Counts(f *format.Format) bool { return f.Integer() || f.Signed && f.Emax >= f.Emin }

// NewCensus makes the counter for a format. Where infinityOverflows is set, an
// infinite value counts as an overflow.
func NewCensus(f *format.Format, infinityOverflows bool) Census {
	limits := reach(f)
	c := Census{[4]uint32{limits[0], limits[1], maxFloat32}}
	if infinityOverflows {
		c.words[censusLast] = infinity
	}
	if !f.Integer() {
		c.words[censusNormal] = uint32(max(f.Emin+exponentBias, 0)) << fractionBits
	}
	return c
}

// Count takes fewer than 2^32 values x that became snapped.
func (c *Census) Count(x, snapped []float32) (counts [4]uint32) {
	done := wholeAVX2(len(x), 8)
	if done > 0 {
		censusAVX2(&counts, x, snapped[:done], &c.words)
	}
	for i := done; i < len(x); i++ {
		before, after := math.Float32bits(x[i]), math.Float32bits(snapped[i])
		switch a := before & magnitudeMask; {
		case a > infinity:
			counts[CountNaN]++
		case after&magnitudeMask > c.words[censusReach+before>>31] && a <= c.words[censusLast]:
			counts[CountInexact]++
			counts[CountOverflow]++
		case after != before:
			if counts[CountInexact]++; a < c.words[censusNormal] {
				counts[CountUnderflow]++
			}
		}
	}
	return counts
}
