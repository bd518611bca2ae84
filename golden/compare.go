package golden

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
)

// CompareOptions are the options of [Compare] and [ErrorMap].
type CompareOptions struct {
	// Tolerance says what passes. Nil is [Bits].
	Tolerance Tolerance

	// GotLayout and WantLayout, unless zero, say that a matrix is an image in
	// that layout. Its padding is skipped, and coordinates are those of the
	// matrix that it holds. The two need not be the same.
	GotLayout, WantLayout layout.Layout

	// Worst is the most elements that a report lists, up to 10,000. Zero is 10.
	Worst int
}

const defaultWorst, maxWorst = 10, 10_000

// Compare checks got against want, which must have the same shape. Their types
// may differ unless the tolerance is [Bits] or [ULP]; packed and unpacked FP4
// count as one type. Gaps between rows, spare nibbles and the unused bits of a
// byte are skipped.
//
// A mismatch is not an error: see [Report.Pass].
func Compare(got, want lowp.Matrix, opt CompareOptions) (Report, error) {
	c, err := newComparison(got, want, opt)
	if err != nil {
		return Report{}, err
	}
	r, outside := c.measure(cmp.Or(opt.Worst, defaultWorst))
	if !r.Pass {
		r.Causes = diagnosis{c, outside, r.Outside}.causes()
	}
	return r, nil
}

// comparison is two checked matrices and the rule between them.
type comparison struct {
	got, want  operand
	stored     [2]operand // got and want as they were given, before any layout was undone
	rows, cols int
	sameType   bool
	tolerance  Tolerance
	rule       rule
}

func newComparison(got, want lowp.Matrix, opt CompareOptions) (c *comparison, err error) {
	if opt.Worst < 0 || opt.Worst > maxWorst {
		return nil, fmt.Errorf("%w: Worst is %d, outside 0 to %d", lowp.ErrOption, opt.Worst, maxWorst)
	}
	stored := [2]lowp.Matrix{got, want}
	if got, err = rowMajor(got, opt.GotLayout); err != nil {
		return nil, fmt.Errorf("got: %w", err)
	}
	if want, err = rowMajor(want, opt.WantLayout); err != nil {
		return nil, fmt.Errorf("want: %w", err)
	}
	if got.Rows() != want.Rows() || got.Cols() != want.Cols() {
		hint := ""
		if got.Rows() == want.Cols() && got.Cols() == want.Rows() {
			hint = ", the shape of its transpose"
		}
		return nil, fmt.Errorf("%w: got is %v but want is %v%s", lowp.ErrShape, got, want, hint)
	}
	c = &comparison{got: newOperand(got), want: newOperand(want), rows: got.Rows(), cols: got.Cols(), tolerance: opt.Tolerance}
	c.stored = [2]operand{newOperand(stored[0]), newOperand(stored[1])}
	c.sameType = c.got.typ == c.want.typ
	switch t := c.tolerance.(type) {
	case nil:
		c.tolerance = Bits{}
	case MERE: // so that the report states the threshold
		c.tolerance = MERE{t.threshold(c.got.typ), t.Multiplier}
	case Bits, ULP, Close, Relative, Verifier:
	default: // a pointer to one of those has its methods too, and may be nil
		return nil, fmt.Errorf("%w: the tolerance is a %T; give one of package golden's, by value", lowp.ErrOption, t)
	}
	c.rule, err = c.tolerance.rule(c.got.typ, c.want.typ)
	return c, err
}

// rowMajor returns the checked matrix that m holds in the layout l, if there is one.
func rowMajor(m lowp.Matrix, l layout.Layout) (lowp.Matrix, error) {
	if !l.Type().Valid() {
		return m, m.CheckHost()
	}
	return l.Unpack(m)
}

// differences yields, in row-major order, the elements that are not identical.
func (c *comparison) differences(yield func(*pair) bool) {
	if c.cols == 0 {
		return
	}
	var p pair
	for row := range c.rows {
		if c.got.Type() == c.want.Type() && bytes.Equal(c.got.row(row), c.want.row(row)) {
			continue
		}
		for col := range c.cols {
			p.Row, p.Col = row, col
			if c.differ(&p, c.got.code(row, col), c.want.code(row, col)) && !yield(&p) {
				return
			}
		}
	}
}

// measure returns the report but for its causes, and the elements outside the tolerance.
func (c *comparison) measure(listed int) (Report, elementSet) {
	r := Report{GotType: c.got.typ, WantType: c.want.typ, Rows: c.rows, Cols: c.cols, Tolerance: c.tolerance}
	sum := tally{elements: c.rows * c.cols}
	worst := ranking{limit: listed}
	var outside elementSet
	var bins [65]int // by the bit length of the distance
	for p := range c.differences {
		r.Different++
		if p.nonFinite {
			r.NonFinite++
		} else {
			bins[bits.Len64(p.ULP)]++
			r.widenMaxima(p)
		}
		verdict, size := c.rule.judge(p)
		sum.add(p, verdict)
		if verdict != inside {
			worst.add(p.Difference, size)
			outside.add(p.Row*c.cols+p.Col, sum.elements)
		}
	}
	bins[0] += sum.elements - r.Different
	r.Reason = c.rule.objection(sum)
	r.Pass, r.Outside, r.MERE, r.MARE = r.Reason == "", sum.outside, sum.mere(), sum.mare
	r.Worst, r.Histogram = worst.differences, histogram(bins[:])
	return r, outside
}

func (r *Report) widenMaxima(p *pair) {
	r.MaxULP, r.MaxAbs = max(r.MaxULP, p.ULP), max(r.MaxAbs, p.diff)
	if p.diff != 0 && p.Want != 0 {
		r.MaxRel = max(r.MaxRel, p.diff/math.Abs(p.Want))
	}
}

func histogram(countByBitLength []int) (bins []Bin) {
	for length, count := range countByBitLength {
		if largest := uint64(math.MaxUint64) >> (64 - length); count > 0 {
			bins = append(bins, Bin{Min: largest - largest/2, Max: largest, Count: count})
		}
	}
	return bins
}

// tally is what a tolerance needs to know of the whole matrix.
type tally struct {
	elements int
	outside  int // elements that are loose or wrong
	wrong    int

	counted     int // the terms of MERE: unequal elements with no infinity on either side
	total, mare float64
}

func (t *tally) add(p *pair, v verdict) {
	if v != inside {
		t.outside++
	}
	if v == wrong {
		t.wrong++
	}
	if p.equal || math.IsInf(p.Got, 0) || math.IsInf(p.Want, 0) {
		return
	}
	relative := p.guardedError()
	t.counted++
	t.total += relative
	if relative > t.mare { // never true of a NaN
		t.mare = relative
	}
}

func (t *tally) mere() float64 { return t.total / float64(max(t.counted, 1)) }

// ranking keeps the largest differences, and of equal ones the first.
type ranking struct {
	limit       int
	differences []Difference
	sizes       []float64 // descending
}

func (r *ranking) add(d Difference, size float64) {
	i := len(r.sizes)
	for i > 0 && r.sizes[i-1] < size {
		i--
	}
	if i < r.limit {
		kept := min(len(r.sizes), r.limit-1)
		r.sizes = slices.Insert(r.sizes[:kept], i, size)
		r.differences = slices.Insert(r.differences[:kept], i, d)
	}
}

// elementSet has a bit for each element of a matrix, once it is not empty.
type elementSet []uint64

func (s *elementSet) add(index, elements int) {
	if *s == nil {
		*s = make(elementSet, elements/64+1)
	}
	(*s)[index/64] |= 1 << (index % 64)
}

func (s elementSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
