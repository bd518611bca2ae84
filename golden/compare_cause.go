package golden

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/layout"
)

// Cause is a pattern that has been checked on the whole of a failed comparison.
// The pattern is a fact. That it points at the fault is only likely.
type Cause struct {
	Kind   CauseKind
	Detail string // a sentence for people, whose wording may change
}

// CauseKind names a pattern.
type CauseKind string

// With one of these undone, the comparison passes.
const (
	CauseNibbles   CauseKind = "swapped-nibbles" // the two halves of each byte are swapped
	CauseBytes     CauseKind = "swapped-bytes"   // each element has the other byte order
	CauseTranspose CauseKind = "transpose"       // one matrix holds the other's transpose
	CauseLayout    CauseKind = "layout"          // one matrix is in another layout than was said
	CauseFactor    CauseKind = "factor"          // got is want times ±2^n
)

// These are true of every element outside the tolerance.
const (
	CauseEncoding   CauseKind = "encoding"   // only a zero's sign or a NaN's bits differ
	CauseSaturation CauseKind = "saturation" // the largest value stands against an infinity or a NaN
	CauseFlush      CauseKind = "flush"      // a zero, on a side that has no subnormal, stands against one
	CauseConstant   CauseKind = "constant"   // got holds one and the same code
	CauseRounding   CauseKind = "rounding"   // the two are neighbours
	CauseEdge       CauseKind = "edge-tile"  // it lies in the last tile of the rows or columns
	CauseLine       CauseKind = "line"       // it lies in one and the same row or column
)

// diagnosis looks for the causes of a failed comparison.
type diagnosis struct {
	*comparison
	outside elementSet
	count   int // of outside
}

// probe returns the detail of its cause, or "" if the pattern does not hold.
type probe struct {
	kind CauseKind
	find func() string
}

// causes returns the first pattern that explains everything. Failing that, it
// returns the first that holds of the values and the first that holds of their places.
func (d diagnosis) causes() []Cause {
	if d.count == 0 {
		return nil
	}
	if whole := firstCause(probe{CauseNibbles, d.nibbles}, probe{CauseBytes, d.byteOrder},
		probe{CauseTranspose, d.transpose}, probe{CauseLayout, d.otherLayout}, probe{CauseFactor, d.factor}); whole != nil {
		return whole
	}
	return append(
		firstCause(probe{CauseEncoding, d.encoding}, probe{CauseSaturation, d.saturation},
			probe{CauseFlush, d.flush}, probe{CauseRounding, d.rounding}, probe{CauseConstant, d.constant}),
		firstCause(probe{CauseEdge, d.edge}, probe{CauseLine, d.line})...)
}

func firstCause(probes ...probe) []Cause {
	for _, p := range probes {
		if detail := p.find(); detail != "" {
			return []Cause{{p.kind, detail}}
		}
	}
	return nil
}

// passesWith reports whether the comparison would pass on other codes.
func (d diagnosis) passesWith(codes func(row, col int) (got, want uint64)) bool {
	sum := tally{elements: d.rows * d.cols}
	var p pair
	for i := 0; i < sum.elements && sum.wrong == 0; i++ {
		if got, want := codes(i/d.cols, i%d.cols); d.differ(&p, got, want) {
			verdict, _ := d.rule.judge(&p)
			sum.add(&p, verdict)
		}
	}
	return d.rule.objection(sum) == ""
}

// passesRecoded is passesWith for a change to each code of got.
func (d diagnosis) passesRecoded(recode func(uint64) uint64) bool {
	return d.passesWith(func(row, col int) (uint64, uint64) {
		return recode(d.got.code(row, col)), d.want.code(row, col)
	})
}

// failures yields the elements outside the tolerance.
func (d diagnosis) failures(yield func(*pair) bool) {
	var p pair
	for i := range d.outside.all() {
		p.Row, p.Col = i/d.cols, i%d.cols
		if d.differ(&p, d.got.code(p.Row, p.Col), d.want.code(p.Row, p.Col)); !yield(&p) {
			return
		}
	}
}

// every reports whether something is true of all the failures.
func (d diagnosis) every(holds func(*pair) bool) bool {
	for p := range d.failures {
		if !holds(p) {
			return false
		}
	}
	return true
}

func (d diagnosis) first() (first pair) {
	for p := range d.failures {
		return *p
	}
	return first
}

func (d diagnosis) nibbles() string {
	const detail = "the nibbles of each byte are swapped; the first element of a pair belongs in the low one"
	switch paired := d.cols &^ 1; {
	case d.got.typ == lowp.U8 || d.got.typ == lowp.I8: // perhaps packed FP4 without its type
		if d.passesRecoded(func(code uint64) uint64 { return uint64(bits.RotateLeft8(uint8(code), 4)) }) {
			return detail
		}
	case d.got.typ.Bits() == 4 && !d.every(func(p *pair) bool { return p.Col >= paired }):
		// A swap moves the last element of an odd row into the spare nibble, which is not read.
		if d.passesWith(func(row, col int) (uint64, uint64) {
			if col >= paired {
				return 0, 0
			}
			return d.got.code(row, col^1), d.want.code(row, col)
		}) {
			return detail
		}
	}
	return ""
}

func (d diagnosis) byteOrder() string {
	if d.got.width > 8 && d.passesRecoded(func(code uint64) uint64 { return bits.ReverseBytes64(code) >> (64 - d.got.width) }) {
		return "the bytes of each element are in the opposite order"
	}
	return ""
}

// transpose reads the elements of each matrix in turn in column-major order.
func (d diagnosis) transpose() string {
	switch {
	case d.passesWith(func(row, col int) (uint64, uint64) { return d.got.nth(col*d.rows + row), d.want.code(row, col) }):
		return fmt.Sprintf("got holds the %dx%d transpose of want", d.cols, d.rows)
	case d.passesWith(func(row, col int) (uint64, uint64) { return d.got.code(row, col), d.want.nth(col*d.rows + row) }):
		return fmt.Sprintf("want holds the %dx%d transpose of got", d.cols, d.rows)
	}
	return ""
}

// otherLayout reads each stored matrix in every order whose image has its size.
func (d diagnosis) otherLayout() string {
	for side, name := range []string{"got", "want"} {
		stored := &d.stored[side]
		for _, order := range layout.Orders() {
			l, err := layout.New(order, stored.typ, d.rows, d.cols, layout.Options{})
			if err != nil || l.Len() != stored.Rows()*stored.Cols() {
				continue
			}
			if d.passesWith(func(row, col int) (uint64, uint64) {
				codes := [2]uint64{d.got.code(row, col), d.want.code(row, col)}
				offset, _ := l.Offset(row, col)
				codes[side] = stored.nth(offset)
				return codes[0], codes[1]
			}) {
				return fmt.Sprintf("%s is in the layout %v", name, order)
			}
		}
	}
	return ""
}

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

// factor tries the powers of two that the first few failures suggest.
func (d diagnosis) factor() string {
	const sample = 16
	if d.want.format.Coding != format.Powers && d.passesWith(func(row, col int) (uint64, uint64) { return d.got.code(row, col), 0 }) {
		return "" // the tolerance takes got for zeros, so any small factor would fit
	}
	var factors []signedPower
	seen := 0
	for p := range d.failures {
		if p.nonFinite || p.equal || p.Got == 0 || p.Want == 0 {
			continue
		}
		f := signedPower{(p.Got < 0) != (p.Want < 0), int32(math.Round(math.Log2(math.Abs(p.Got)) - math.Log2(math.Abs(p.Want))))}
		if f != (signedPower{}) && !slices.Contains(factors, f) {
			factors = append(factors, f)
		}
		if seen++; seen == sample {
			break
		}
	}
	for _, f := range factors {
		if d.passesScaled(f, lowp.Mode{}) || d.passesScaled(f, lowp.Mode{Saturate: true}) {
			return fmt.Sprintf("got is want times %v%s", f, d.biasHint(f))
		}
	}
	return ""
}

// passesScaled is passesWith for want times f, rounded to its type.
func (d diagnosis) passesScaled(f signedPower, mode lowp.Mode) bool {
	rounder := round.New(d.want.typ, 0, mode)
	return d.passesWith(func(row, col int) (uint64, uint64) {
		got, want := d.got.code(row, col), d.want.code(row, col)
		x := d.want.format.Decode(want)
		if x.Class == format.NaN || x.Class == format.Zero && d.sameType && got == want {
			return got, want
		}
		x.Exp, x.Neg = x.Exp+f.exp, x.Neg != f.negative
		want, _ = rounder.Round(x, 0)
		return got, want
	})
}

func (d diagnosis) biasHint(f signedPower) string {
	if f == (signedPower{exp: 1}) || f == (signedPower{exp: -1}) {
		return "; a scale may be off by one, or OCP and FNUZ FP8 mixed up"
	}
	return ""
}
