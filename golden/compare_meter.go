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
	failed    *elementSet
	byRuns    bool
	table     []decoded
	got, want [runElements]decoded
	failures  []ranked // of the current run
	pair      pair     // for the rule's judge: two unequal finite numbers
	other     pair     // likewise, any other difference
}

// decoded is the value of a code, and its place in the order of the type's values.
type decoded struct {
	value float64
	rank  int64
}

func newMeter(c *comparison, failed *elementSet, listed int) *meter {
	m := &meter{comparison: c, failed: failed, failures: make([]ranked, 0, runElements)}
	m.worst.limit = listed
	if t := c.got.typ; c.sameType && t.Bits() <= 16 && c.rows*c.cols >= 1<<t.Bits() {
		m.table = decodingTable(t)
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
		if m.failures = m.failures[:0]; m.byRuns {
			m.run(run)
		} else {
			for col := run.Col; col < run.Col+run.Cols; col++ {
				m.element(run.Row, col)
			}
		}
		m.mark()
		m.worst.offer(m.failures)
	}
}

// mark adds the failures of the current run to the set, a word at a time.
func (m *meter) mark() {
	at, word := 0, uint64(0)
	for _, f := range m.failures {
		if f.index>>6 != at {
			if word != 0 {
				m.failed.words[at] |= word
			}
			at, word = f.index>>6, 0
		}
		word |= 1 << (f.index & 63)
	}
	if word != 0 {
		m.failed.words[at] |= word
	}
}

func (m *meter) element(row, col int) {
	if c := m.comparison; c.differ(&m.other, c.got.code(row, col), c.want.code(row, col)) {
		if v, size := m.add(&m.other, &m.rule); v != inside {
			m.failures = append(m.failures, ranked{size, row*m.cols + col})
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
	got, want, quick := m.got[:r.Cols], m.want[:r.Cols], m.rule.quick
	m.decode(got, &m.comparison.got, r)
	m.decode(want, &m.comparison.want, r)
	first := r.Row*m.cols + r.Col
	for i, g := range got {
		w := want[i]
		diff, size := math.Abs(g.value-w.value), math.Abs(w.value)
		switch {
		case diff > 0 && diff <= math.MaxFloat64:
		case diff == 0 && math.Signbit(g.value) == math.Signbit(w.value):
			continue
		case size <= math.MaxFloat64 && diff != 0 && !quick.lenient: // got alone is NaN or infinite
			m.different, m.nonFinite, m.sum.outside, m.sum.wrong = m.different+1, m.nonFinite+1, m.sum.outside+1, m.sum.wrong+1
			if math.IsNaN(diff) {
				m.sum.counted, m.sum.total = m.sum.counted+1, diff
			}
			m.failures = append(m.failures, ranked{math.Inf(1), first + i})
			continue
		default:
			m.element(r.Row, r.Col+i)
			continue
		}
		ulp := uint64(max(g.rank-w.rank, w.rank-g.rank))
		m.different++
		m.bins[bits.Len64(ulp)]++
		m.maxULP = max(m.maxULP, ulp)
		if diff > m.maxAbs {
			m.maxAbs = diff
		}
		// The product rules out nearly every element, with a margin for its rounding, and saves a division.
		if diff >= m.maxRel*size*(1-0x1p-50) && size != 0 {
			m.maxRel = max(m.maxRel, diff/size)
		}
		relative := float64(float32(diff)) / (size + 0x1p-14)
		m.sum.counted++
		if m.sum.total += relative; relative > m.sum.mare {
			m.sum.mare = relative
		}
		var v verdict
		var excess float64
		switch {
		case quick.byULP:
			v, excess = wrongIf(ulp > quick.ulps), float64(int64(ulp))
		case quick.byClose:
			allowed := quick.close.allowance(size)
			v, excess = wrongIf(diff > allowed), diff-allowed
		default:
			m.pair.Got, m.pair.Want, m.pair.ULP, m.pair.diff = g.value, w.value, ulp, diff
			v, excess = m.rule.judge(&m.pair)
		}
		if v != inside {
			m.sum.outside++
			m.sum.wrong += int(v / wrong)
			m.failures = append(m.failures, ranked{excess, first + i})
		}
	}
}
