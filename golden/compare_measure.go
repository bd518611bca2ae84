package golden

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/lowp/lowp/internal/parallel"
)

const (
	// chunkElements is the size of a task. It is fixed, so that MERE's sum has the same order on every machine.
	chunkElements = 1 << 16
	// runElements is the most elements that are looked at one by one because one of them differs.
	runElements = 256
)

// eachChunk calls task with consecutive ranges of row-major indices, on all cores.
func (c *comparison) eachChunk(ctx context.Context, task func(worker, chunk int, indices span)) error {
	total := c.rows * c.cols
	return parallel.Run(ctx, workers(), parallel.Parts(total, chunkElements), func(worker, i int) {
		task(worker, i, span{i * chunkElements, i*chunkElements + min(chunkElements, total-i*chunkElements)})
	})
}

// rowPieces yields the part of each row that a range of indices covers, but for the rows in no group.
func (c *comparison) rowPieces(indices span) iter.Seq[parallel.Rectangle] {
	return func(yield func(parallel.Rectangle) bool) {
		row, col := indices.start/c.cols, indices.start%c.cols
		for left := indices.len(); left > 0; row, col = row+1, 0 {
			n := min(c.cols-col, left)
			if left -= n; c.groups.has(row) && !yield(parallel.Rectangle{Row: row, Col: col, Rows: 1, Cols: n}) {
				return
			}
		}
	}
}

// identical reports whether a piece of a row is known to have the same bits on both sides.
func (c *comparison) identical(r parallel.Rectangle) bool {
	return c.got.Type() == c.want.Type() && bytes.Equal(c.got.bytes(r.Row, r.Col, r.Cols), c.want.bytes(r.Row, r.Col, r.Cols))
}

// differences yields the elements of a rectangle that are not identical.
func (c *comparison) differences(r parallel.Rectangle) iter.Seq[*pair] {
	return func(yield func(*pair) bool) {
		var p pair
		for run := range r.Pieces(runElements) {
			if !c.groups.has(run.Row) || c.identical(run) {
				continue
			}
			for col := run.Col; col < run.Col+run.Cols; col++ {
				p.Row, p.Col = run.Row, col
				if c.differ(&p, c.got.code(p.Row, col), c.want.code(p.Row, col)) && !yield(&p) {
					return
				}
			}
		}
	}
}

// measure returns the report but for its causes, and the elements outside the tolerance.
func (c *comparison) measure(ctx context.Context, listed int) (Report, *elementSet, error) {
	failed, err := newElementSet(c.rows, c.cols)
	if err != nil {
		return Report{}, nil, err
	}
	meters, totals := make([]*meter, workers()), make([]float64, parallel.Parts(c.rows*c.cols, chunkElements))
	err = c.eachChunk(ctx, func(worker, chunk int, indices span) {
		for piece := range c.rowPieces(indices) {
			if c.identical(piece) {
				continue
			}
			if meters[worker] == nil {
				meters[worker] = newMeter(c, failed, listed)
			}
			meters[worker].piece(piece)
		}
		if m := meters[worker]; m != nil {
			totals[chunk], m.sum.total = m.sum.total, 0
		}
	})
	if err != nil {
		return Report{}, nil, err
	}
	all := statistics{sum: tally{elements: c.elements()}, worst: ranking{limit: listed}}
	meters = slices.DeleteFunc(meters, func(m *meter) bool { return m == nil })
	for _, m := range meters {
		all.merge(m.figures())
	}
	for _, total := range totals {
		all.sum.total += total
	}
	return c.report(&all, failed), failed, nil
}

func (c *comparison) report(s *statistics, failed *elementSet) Report {
	s.bins[0] = s.sum.elements - s.nonFinite // is all that no other bin has
	for _, count := range s.bins[1:] {
		s.bins[0] -= count
	}
	r := Report{
		Reason: c.rule.objection(s.sum), Tolerance: c.tolerance, GotType: c.got.typ, WantType: c.want.typ, Rows: c.rows, Cols: c.cols,
		Different: s.different, Outside: s.sum.outside, NonFinite: s.nonFinite,
		MaxAbs: s.maxAbs, MaxRel: s.maxRel, MaxULP: s.maxULP, MERE: s.sum.mere(), MARE: s.sum.mare,
		Histogram: histogram(s.bins[:]), Groups: c.groups.reports(failed),
	}
	r.Pass = r.Reason == ""
	if r.Outside > 0 {
		r.Failures = failed.box(span{0, c.rows})
	}
	s.worst.trim()
	for _, e := range s.worst.entries {
		r.Worst = append(r.Worst, c.pairAt(e.index).Difference)
	}
	return r
}

// pairAt describes the element with a row-major index, which must differ.
func (c *comparison) pairAt(index int) (p pair) {
	p.Row, p.Col = index/c.cols, index%c.cols
	c.differ(&p, c.got.code(p.Row, p.Col), c.want.code(p.Row, p.Col))
	return p
}

// statistics are the figures of a report, for some of the elements.
type statistics struct {
	different, nonFinite int
	maxAbs, maxRel       float64
	maxULP               uint64
	bins                 [65]int // by the bit length of the distance
	sum                  tally
	worst                ranking
}

// merge adds the figures of other elements, but for MERE's total.
func (s *statistics) merge(t *statistics) {
	s.different, s.nonFinite = s.different+t.different, s.nonFinite+t.nonFinite
	s.maxAbs, s.maxRel, s.maxULP = max(s.maxAbs, t.maxAbs), max(s.maxRel, t.maxRel), max(s.maxULP, t.maxULP)
	for i, n := range t.bins {
		s.bins[i] += n
	}
	s.sum.outside, s.sum.wrong, s.sum.counted = s.sum.outside+t.sum.outside, s.sum.wrong+t.sum.wrong, s.sum.counted+t.sum.counted
	s.sum.mare = max(s.sum.mare, t.sum.mare)
	s.worst.entries = append(s.worst.entries, t.worst.entries...)
}

// add counts a difference, and returns the rule's opinion of it.
func (s *statistics) add(p *pair, r *rule) (verdict, float64) {
	s.different++
	if p.nonFinite {
		s.nonFinite++
	} else {
		s.bins[bits.Len64(p.ULP)]++
		s.maxULP, s.maxAbs = max(s.maxULP, p.ULP), max(s.maxAbs, p.diff)
		if p.diff != 0 && p.Want != 0 {
			s.maxRel = max(s.maxRel, p.diff/math.Abs(p.Want))
		}
	}
	v, size := r.judge(p)
	s.sum.add(p, v)
	return v, size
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

// A ranking keeps the largest differences, and of equal ones the first.
type ranking struct {
	limit   int
	entries []ranked // the best, among others that trim has not yet dropped
	full    bool
	cutoff  ranked // once full, what an entry must beat
}

type ranked struct {
	size  float64
	index int
}

// offer takes the differences of a run, which it may reorder.
func (r *ranking) offer(run []ranked) {
	// Errors that grow along a row would otherwise each displace an earlier one.
	if len(run) > 0 && run[0].size < run[len(run)-1].size {
		slices.Reverse(run)
	}
	for _, e := range run {
		if r.full && (e.size < r.cutoff.size || e.size == r.cutoff.size && e.index > r.cutoff.index) {
			continue
		}
		if r.entries = append(r.entries, e); len(r.entries) == 2*r.limit {
			r.trim()
		}
	}
}

// trim sorts the entries, and drops those beyond the limit.
func (r *ranking) trim() {
	slices.SortFunc(r.entries, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.size, a.size), a.index-b.index) })
	if len(r.entries) >= r.limit {
		r.entries, r.cutoff, r.full = r.entries[:r.limit], r.entries[r.limit-1], true
	}
}
