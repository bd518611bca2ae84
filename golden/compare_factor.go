package golden

import (
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// signedPower is the factor ±2^exp.
type signedPower struct {
	negative bool
	exp      int32
}

func (f signedPower) String() string {
	if f.negative {
		return fmt.Sprintf("-2^%d", f.exp)
	}
	return fmt.Sprintf("2^%d", f.exp)
}

// factor tries the powers of two that the sampled failures suggest.
func (d *patterns) factor() string {
	var factors []signedPower
	witnesses := 0
	for _, p := range d.samples {
		if p.nonFinite || p.equal || p.Got == 0 || p.Want == 0 {
			continue
		}
		f := signedPower{(p.Got < 0) != (p.Want < 0), int32(math.Round(math.Log2(math.Abs(p.Got)) - math.Log2(math.Abs(p.Want))))}
		if witnesses++; f != (signedPower{}) && !slices.Contains(factors, f) {
			factors = append(factors, f)
		}
	}
	// Any small factor would fit a got that the tolerance takes for zeros, and in a narrow type some factor fits a lone failure.
	if witnesses < 2 || d.want.value(0) == 0 && d.mendsSample(func(row, col int) (uint64, uint64) { return d.got.code(row, col), 0 }) {
		return ""
	}
	for _, f := range factors {
		if d.passesScaled(f) {
			return fmt.Sprintf("got is want times %v%s", f, d.biasHint(f))
		}
	}
	return ""
}

// passesScaled is passesWith for want times f, rounded to its type. An overflow may saturate or not.
func (d *patterns) passesScaled(f signedPower) bool {
	rounder, multiplier := round.New(d.want.typ, 0, lowp.Mode{}), math.Ldexp(1, int(f.exp))
	if f.negative {
		multiplier = -multiplier
	}
	scaled := func(got, want uint64) (uint64, uint64) {
		if x := d.want.value(want); d.sameType && d.want.width < 64 && (d.got.value(got) == x*multiplier && x != 0 || x == 0 && got == want) {
			return got, got
		}
		x := d.want.format.Decode(want)
		if x.Class == format.NaN || x.Class == format.Zero && d.sameType && got == want {
			return got, want
		}
		x.Exp, x.Neg = x.Exp+f.exp, x.Neg != f.negative
		if saturated, _ := d.want.rounder.Round(x, 0); d.sameType && got == saturated {
			return got, got
		}
		want, _ = rounder.Round(x, 0)
		return got, want
	}
	codes := func(row, col int) (uint64, uint64) { return scaled(d.got.code(row, col), d.want.code(row, col)) }
	if !d.sameType || !d.mendsSample(codes) {
		return d.passesWith(codes)
	}
	// Mostly the factor holds exactly, which a loop over whole rows shows several times sooner.
	var image []uint16 // of every code
	if width := d.got.width; width == d.want.width && width <= 16 && width >= 8 && d.count >= 4<<width {
		image = make([]uint16, 1<<width)
		for code := range image {
			_, product := scaled(uint64(code)&d.got.mask, uint64(code)&d.got.mask)
			image[code] = uint16(product)
		}
	}
	return d.everyPiece(func(r parallel.Rectangle) bool {
		got, want := d.got.bytes(r.Row, r.Col, r.Cols), d.want.bytes(r.Row, r.Col, r.Cols)
		switch {
		case d.got.typ == lowp.F32:
			return slices.EqualFunc(native.Slice[float32](got), native.Slice[float32](want), func(g, w float32) bool { return float64(g) == float64(w)*multiplier && g != 0 })
		case len(image) == 1<<8:
			return slices.EqualFunc(got, want, func(g, w byte) bool { return uint16(g) == image[w] })
		case len(image) == 1<<16:
			return slices.EqualFunc(native.Slice[uint16](got), native.Slice[uint16](want), func(g, w uint16) bool { return g == image[w] })
		}
		return false
	}) || d.passesWith(codes)
}

func (d *patterns) biasHint(f signedPower) string {
	if f == (signedPower{exp: 1}) || f == (signedPower{exp: -1}) {
		return "; a scale may be off by one, or OCP and FNUZ FP8 mixed up"
	}
	return ""
}
