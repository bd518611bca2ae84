package golden

import (
	"math"
	"math/bits"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
)

// A meter is one goroutine's inner loop of a comparison. [comparison.differ] and
// [statistics.add] define what it finds. Where both sides have one type of at most
// 32 bits it finds the same several times faster, a run of elements at a time.
type meter struct {
	*comparison
	statistics
	failed     *elementSet
	byRuns     bool
	table      []decoded
	got, want  [runElements]decoded
	numbers    [runElements]unequal
	pairs      *[1 << 16]bytePair // for a large matrix of bytes, or nil
	cutoff     float64            // the size that a failure must exceed to be among the worst
	contenders []ranked           // those of the current run that do
	pair       pair               // for the rule's judge: two unequal finite numbers
	other      pair               // likewise, any other difference
}

// decoded is the value of a code, and its place in the order of the type's values.
type decoded struct {
	value float64
	rank  int64
}

func newMeter(c *comparison, failed *elementSet, listed int) *meter {
	m := &meter{comparison: c, failed: failed, cutoff: math.Inf(-1)}
	m.worst.limit = listed
	if t := c.got.typ; c.sameType && t.Bits() <= 16 && c.rows*c.cols >= 1<<t.Bits() {
		m.table = decodingTable(t)
	}
	if c.sameType && c.got.width == 8 && c.want.width == 8 && c.rows*c.cols >= 1<<18 {
		m.pairs = new([1 << 16]bytePair)
	}
	m.byRuns = m.table != nil || c.sameType && (c.got.typ == lowp.F32 || c.got.typ == lowp.I32)
	return m
}

var decodingTables [256]struct {
	once  sync.Once
	codes []decoded
}

// decodingTable decodes every code of a type of at most 16 bits.
func decodingTable(t lowp.Type) []decoded {
	table := &decodingTables[t]
	table.once.Do(func() {
		f := format.Of(t)
		table.codes = make([]decoded, f.Mask()+1)
		for code := range f.Mask() + 1 {
			table.codes[code] = decoded{f.Float64(code), int64(f.Rank(code) - f.Rank(0))}
		}
	})
	return table.codes
}

// piece measures a part of a row.
func (m *meter) piece(r parallel.Rectangle) {
	for run := range r.Pieces(runElements) {
		if m.identical(run) {
			continue
		}
		// A meter sees rising indices, so of equal sizes the ranking has the first already.
		if m.contenders = m.contenders[:0]; m.worst.full {
			m.cutoff = m.worst.cutoff.size
		}
		switch {
		case m.pairs != nil:
			m.countPairs(run)
		case m.byRuns:
			m.run(run)
		default:
			for col := run.Col; col < run.Col+run.Cols; col++ {
				m.element(run.Row, col)
			}
		}
		m.worst.offer(m.contenders)
	}
}

// fail notes an element that is outside the tolerance.
func (m *meter) fail(index int, size float64) {
	if m.failed.add(index); size > m.cutoff {
		m.contenders = append(m.contenders, ranked{size, index})
	}
}

func (m *meter) element(row, col int) {
	if c := m.comparison; c.differ(&m.other, c.got.code(row, col), c.want.code(row, col)) {
		if v, size := m.add(&m.other, &m.rule, 1); v != inside {
			m.fail(row*m.cols+col, size)
		}
	}
}

// A bytePair is what a meter knows of one pair of codes of 8 bits or fewer.
type bytePair struct {
	count int
	size  float64 // by which it ranks, or -Inf if it is inside the tolerance
}

// countPairs only counts each pair of codes, of which a large matrix has far fewer than elements.
func (m *meter) countPairs(r parallel.Rectangle) {
	c, first := m.comparison, r.Row*m.cols+r.Col
	got, want, mask := c.got.bytes(r.Row, r.Col, r.Cols), c.want.bytes(r.Row, r.Col, r.Cols), uint8(c.got.mask)
	for i, g := range got {
		p := &m.pairs[uint16(g&mask)<<8|uint16(want[i]&mask)]
		if p.count++; p.count == 1 {
			if p.size = math.Inf(-1); c.differ(&m.other, uint64(g&mask), uint64(want[i]&mask)) {
				if v, size := c.rule.judge(&m.other); v != inside {
					p.size = size
				}
			}
		}
		if p.size >= -math.MaxFloat64 {
			m.fail(first+i, p.size)
		}
	}
}

// addPairs adds what some meters counted to the statistics.
func (s *statistics) addPairs(c *comparison, meters []*meter) {
	var p pair
	for codes := 0; codes < 1<<16 && len(meters) > 0 && meters[0].pairs != nil; codes++ {
		count := 0
		for _, m := range meters {
			count += m.pairs[codes].count
		}
		if count > 0 && c.differ(&p, uint64(codes>>8), uint64(codes&0xFF)) {
			s.add(&p, &c.rule, count)
		}
	}
}

func (m *meter) decode(dst []decoded, o *operand, r parallel.Rectangle) {
	data := o.bytes(r.Row, r.Col, r.Cols)
	switch table := m.table; {
	case o.typ == lowp.F32:
		for i, code := range native.Slice[uint32](data)[:len(dst)] {
			sign := int64(int32(code) >> 31)
			dst[i] = decoded{float64(math.Float32frombits(code)), int64(code&math.MaxInt32) ^ sign - sign}
		}
	case o.typ == lowp.I32:
		for i, x := range native.Slice[int32](data)[:len(dst)] {
			dst[i] = decoded{float64(x), int64(x)}
		}
	case o.width == 16:
		for i, code := range native.Slice[uint16](data)[:len(dst)] {
			dst[i] = table[uint64(code)&o.mask]
		}
	case o.width == 8:
		for i, code := range data[:len(dst)] {
			dst[i] = table[uint64(code)&o.mask]
		}
	default:
		for i := range dst {
			dst[i] = table[native.Load(data, 4, r.Col&1+i)]
		}
	}
}

func (m *meter) run(r parallel.Rectangle) {
	got, want, quick := m.got[:r.Cols], m.want[:r.Cols], &m.rule.quick
	m.decode(got, &m.comparison.got, r)
	m.decode(want, &m.comparison.want, r)
	first, numbers := r.Row*m.cols+r.Col, m.numbers[:0]
	for i, g := range got {
		w := want[i]
		switch diff, size := math.Abs(g.value-w.value), math.Abs(w.value); {
		case diff > 0 && diff <= math.MaxFloat64:
			numbers = append(numbers, unequal{diff, size, uint64(max(g.rank-w.rank, w.rank-g.rank)), i})
		case diff == 0 && math.Signbit(g.value) == math.Signbit(w.value):
		case size <= math.MaxFloat64 && diff != 0 && !quick.lenient: // got alone is NaN or infinite
			m.different, m.nonFinite, m.sum.outside, m.sum.wrong = m.different+1, m.nonFinite+1, m.sum.outside+1, m.sum.wrong+1
			if math.IsNaN(diff) {
				m.sum.counted, m.sum.total = m.sum.counted+1, diff
			}
			m.fail(first+i, math.Inf(1))
		default:
			m.element(r.Row, r.Col+i)
		}
	}
	m.addNumbers(numbers)
	wrongs := 0
	for _, n := range numbers {
		v, excess := wrongIf(n.ulp > quick.ulps), float64(int64(n.ulp))
		if quick.byClose {
			allowed := quick.close.allowance(n.size)
			v, excess = wrongIf(n.diff > allowed), n.diff-allowed
		} else if !quick.byULP {
			m.pair.Got, m.pair.Want, m.pair.ULP, m.pair.diff = got[n.at].value, want[n.at].value, n.ulp, n.diff
			v, excess = m.rule.judge(&m.pair)
		}
		if v != inside {
			m.fail(first+n.at, excess)
			if v == wrong {
				wrongs++
			} else {
				m.sum.outside++
			}
		}
	}
	m.sum.outside, m.sum.wrong = m.sum.outside+wrongs, m.sum.wrong+wrongs
}

// unequal is a pair of unequal finite numbers in a run.
type unequal struct {
	diff, size float64 // |got - want| and |want|
	ulp        uint64
	at         int
}

// addNumbers adds all but the verdicts. Its loop has no call, so its figures stay in registers.
func (s *statistics) addNumbers(numbers []unequal) {
	maxULP, maxAbs, maxRel, total, mare := s.maxULP, s.maxAbs, s.maxRel, s.sum.total, s.sum.mare
	for _, n := range numbers {
		s.bins[bits.Len64(n.ulp)]++
		if maxULP = max(maxULP, n.ulp); n.diff > maxAbs {
			maxAbs = n.diff
		}
		// The product rules out nearly every element, with a margin for its rounding, and saves a division.
		if n.size != 0 && n.diff >= maxRel*n.size*(1-0x1p-50) && n.diff/n.size > maxRel {
			maxRel = n.diff / n.size
		}
		relative := float64(float32(n.diff)) / (n.size + 0x1p-14)
		if total += relative; relative > mare {
			mare = relative
		}
	}
	s.maxULP, s.maxAbs, s.maxRel, s.sum.total, s.sum.mare = maxULP, maxAbs, maxRel, total, mare
	s.different, s.sum.counted = s.different+len(numbers), s.sum.counted+len(numbers)
}
