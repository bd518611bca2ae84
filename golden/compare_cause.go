package golden

import (
	"context"
	"fmt"
	"math/bits"
	"sync/atomic"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
)

// Cause is a pattern that has been checked on the whole of a failed comparison.
// The pattern is a fact. That it points at the fault is only likely.
type Cause struct {
	Kind   CauseKind
	Detail string // a sentence for people, whose wording may change

	// A cause that [Check] finds may lie in one operand, "a" or "b", and in the k from KFrom up to, but without, KTo.
	Operand    string
	KFrom, KTo int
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
	CauseEdge       CauseKind = "edge-tile"  // it lies in the last tile of the rows or columns, which fails from its start to its end
	CauseLine       CauseKind = "line"       // it lies in one and the same row or column
)

// patterns looks for the causes of a failed comparison. Each pattern is tried on a
// sample of the failures first, so that only one that is likely to hold costs a pass over the matrix.
type patterns struct {
	*comparison
	ctx     context.Context
	report  Report
	failed  *elementSet
	count   int    // of the failures
	samples []pair // of them
	passes  int    // over the matrix, that may still be spent on rearranging or recoding it
}

func newPatterns(ctx context.Context, c *comparison, r Report, failed *elementSet) *patterns {
	const samples, passes = 64, 3
	d := &patterns{comparison: c, ctx: ctx, report: r, failed: failed, count: failed.count(), passes: passes}
	for _, index := range failed.sample(samples) {
		d.samples = append(d.samples, c.pairAt(index))
	}
	return d
}

// A pattern returns the detail of its cause, or "" if it does not hold.
type pattern struct {
	kind CauseKind
	find func() string
}

// causes returns the first pattern that explains everything. Failing that, it
// returns the first that holds of the values and the first that holds of their places.
func (d *patterns) causes() []Cause {
	if d.count == 0 {
		return nil
	}
	if whole := firstCause(append(d.rearrangements(), pattern{CauseFactor, d.factor})...); whole != nil {
		return whole
	}
	return append(
		firstCause(pattern{CauseEncoding, d.encoding}, pattern{CauseSaturation, d.saturation},
			pattern{CauseFlush, d.flush}, pattern{CauseRounding, d.rounding}, pattern{CauseConstant, d.constant}),
		firstCause(pattern{CauseEdge, d.edge}, pattern{CauseLine, d.line})...)
}

// rearrangements are the patterns in which got has the right bits in the wrong places.
func (d *patterns) rearrangements() []pattern {
	return []pattern{{CauseNibbles, d.nibbles}, {CauseBytes, d.byteOrder}, {CauseTranspose, d.transpose}, {CauseLayout, d.otherLayout}}
}

func firstCause(patterns ...pattern) []Cause {
	for _, p := range patterns {
		if detail := p.find(); detail != "" {
			return []Cause{{Kind: p.kind, Detail: detail}}
		}
	}
	return nil
}

// A reading gives other codes for the two sides of an element.
type reading func(row, col int) (got, want uint64)

// mendsSample reports whether no sampled failure is wrong under a reading, and most are inside the tolerance.
func (d *patterns) mendsSample(codes reading) bool {
	var sum tally
	var p pair
	for _, s := range d.samples {
		d.judgeCodes(&sum, &p, codes, s.Row, s.Col)
	}
	return sum.wrong == 0 && 2*sum.outside <= len(d.samples)
}

func (d *patterns) judgeCodes(sum *tally, p *pair, codes reading, row, col int) {
	if got, want := codes(row, col); (got != want || !d.sameType) && d.differ(p, got, want) {
		v, _ := d.rule.judge(p)
		sum.add(p, v)
	}
}

// passesWith reports whether the comparison would pass under a reading.
func (d *patterns) passesWith(codes reading) bool {
	if !d.mendsSample(codes) || !d.spendPass() {
		return false
	}
	var contradicted atomic.Bool
	sums := make([]tally, parallel.Parts(d.rows*d.cols, chunkElements))
	err := d.eachChunk(d.ctx, func(_, chunk int, indices span) {
		var sum tally
		var p pair
		for r := range d.rowPieces(indices) {
			for col := r.Col; col < r.Col+r.Cols && sum.wrong == 0 && !contradicted.Load(); col++ {
				d.judgeCodes(&sum, &p, codes, r.Row, col)
			}
		}
		if sums[chunk] = sum; sum.wrong > 0 {
			contradicted.Store(true)
		}
	})
	all := tally{elements: d.elements()}
	for _, sum := range sums {
		all.outside, all.wrong, all.counted, all.total = all.outside+sum.outside, all.wrong+sum.wrong, all.counted+sum.counted, all.total+sum.total
	}
	return err == nil && d.rule.objection(all) == ""
}

func (d *patterns) spendPass() bool {
	d.passes--
	return d.passes >= 0
}

// passesRecoded is passesWith for a change to each code of got.
func (d *patterns) passesRecoded(recode func(uint64) uint64) bool {
	return d.passesWith(func(row, col int) (uint64, uint64) {
		return recode(d.got.code(row, col)), d.want.code(row, col)
	})
}

func (d *patterns) nibbles() string {
	const detail = "the nibbles of each byte are swapped; the first element of a pair belongs in the low one"
	switch paired := d.cols &^ 1; {
	case d.count < 2:
	case d.got.typ == lowp.U8 || d.got.typ == lowp.I8: // perhaps packed FP4 without its type
		if d.passesRecoded(func(code uint64) uint64 { return uint64(bits.RotateLeft8(uint8(code), 4)) }) {
			return detail
		}
	case d.got.typ.Bits() == 4 && d.report.Failures.Col < paired:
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

func (d *patterns) byteOrder() string {
	if d.got.width > 8 && d.passesRecoded(func(code uint64) uint64 { return bits.ReverseBytes64(code) >> (64 - d.got.width) }) {
		return "the bytes of each element are in the opposite order"
	}
	return ""
}

// transpose reads the elements of each matrix in turn in column-major order.
func (d *patterns) transpose() string {
	for side, o := range []*operand{&d.got, &d.want} {
		if d.passesUnpacked(side, o, layout.DN) {
			return fmt.Sprintf("%s holds the %dx%d transpose of %s", sideNames[side], d.cols, d.rows, sideNames[1-side])
		}
	}
	return ""
}

var sideNames = [2]string{"got", "want"}

// otherLayout reads each stored matrix in every order whose image has its size.
func (d *patterns) otherLayout() string {
	for side, name := range sideNames {
		for _, order := range layout.Orders() {
			if d.passesUnpacked(side, &d.stored[side], order) {
				return fmt.Sprintf("%s is in the layout %v", name, order)
			}
		}
	}
	return ""
}

// passesUnpacked reports whether the comparison would pass if one side were the matrix whose image in an order is stored.
func (d *patterns) passesUnpacked(side int, stored *operand, order layout.Order) bool {
	l, err := layout.New(order, stored.Type(), d.rows, d.cols, layout.Options{})
	length, offset := l.Len(), func(row, col int) int {
		at, _ := l.Offset(row, col)
		return at
	}
	if order == layout.DN && length != stored.Rows()*stored.Cols() { // a transpose does not pad its rows to whole bytes
		length, offset = d.rows*d.cols, func(row, col int) int { return col*d.rows + row }
	}
	if err != nil || length != stored.Rows()*stored.Cols() {
		return false
	}
	codes := func(row, col int) (uint64, uint64) {
		codes := [2]uint64{d.got.code(row, col), d.want.code(row, col)}
		codes[side] = stored.nth(offset(row, col))
		return codes[0], codes[1]
	}
	// Among equal elements a stray one seems mended by any order, which only moves it. So look where it goes.
	var moved tally
	var p pair
	for _, s := range d.samples {
		if row, col, ok := l.Element(s.Row*d.cols + s.Col); ok && d.groups.has(row) {
			d.judgeCodes(&moved, &p, codes, row, col)
		}
	}
	switch {
	case moved.wrong > 0:
		return false
	case len(stored.data) != l.Size() || stored.Type().IsPacked() && stored.Cols()%2 != 0 || stored.Type() != stored.Type().Packed():
		return d.passesWith(codes) // it has gaps, so it is no image
	case !d.mendsSample(codes) || !d.spendPass():
		return false
	}
	m, err := unpack(d.ctx, l, stored.Matrix)
	if err != nil {
		return false
	}
	other := *d.comparison
	*[2]*operand{&other.got, &other.want}[side] = newOperand(m)
	r, _, err := other.measure(d.ctx, 1)
	return err == nil && r.Pass
}
