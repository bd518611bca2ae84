package golden

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// A meter is one goroutine's inner loop of a comparison. [comparison.differ] and [statistics.add]
// define what it finds. For most types a kernel finds the same, a run of elements at a time.
type meter struct {
	*comparison
	statistics
	failed     *elementSet
	cutoff     float64  // the size that a failure must exceed to be among the worst
	contenders []ranked // those of the current run that do
	pair       pair

	kernel  *kernel.Differ // or nil
	nearest convert.Plan   // from want's type to got's
	values  [3][kernel.DifferRun]float64
	singles [kernel.DifferRun]float32
	codes   [kernel.DifferRun]uint32
}

func newMeter(c *comparison, failed *elementSet, listed int) *meter {
	m := &meter{comparison: c, failed: failed, cutoff: math.Inf(-1)}
	m.worst.limit = listed
	if !kernel.Differs(c.got.format) || c.want.typ == lowp.I64 || c.want.typ == lowp.U64 {
		return m
	}
	ulps, quick := float64(c.rule.quick.ulps), &c.rule.quick
	if quick.byClose {
		ulps = -1
	}
	m.kernel = kernel.NewDiffer(c.got.format, ulps, quick.close.Rtol, quick.close.Atol)
	m.nearest = convert.NewPlan(c.got.typ, lowp.F64, lowp.Mode{Saturate: true})
	return m
}

// piece measures a part of a row.
func (m *meter) piece(r parallel.Rectangle) {
	for run := range r.Pieces(kernel.DifferRun) {
		if m.identical(run) {
			continue
		}
		// A meter sees rising indices, so of equal sizes the ranking has the first already.
		if m.contenders = m.contenders[:0]; m.worst.full {
			m.cutoff = m.worst.cutoff.size
		}
		if m.kernel != nil {
			m.run(run)
		} else {
			for col := run.Col; col < run.Col+run.Cols; col++ {
				m.element(run.Row, col)
			}
		}
		m.worst.offer(m.contenders)
	}
}

// contend offers a failure a place among the worst.
func (m *meter) contend(index int, size float64) {
	if size > m.cutoff {
		m.contenders = append(m.contenders, ranked{size, index})
	}
}

func (m *meter) element(row, col int) {
	if m.differ(&m.pair, m.got.code(row, col), m.want.code(row, col)) {
		if v, size := m.add(&m.pair, &m.rule); v != inside {
			m.failed.add(row*m.cols + col)
			m.contend(row*m.cols+col, size)
		}
	}
}

// widen returns a run of a grid as float64, in room unless it is that already.
func (m *meter) widen(room []float64, g *convert.Grid, r parallel.Rectangle) []float64 {
	switch room = room[:r.Cols]; {
	case g.Type == lowp.F64:
		return native.Slice[float64](g.From(r.Row, r.Col))[:r.Cols]
	case g.Type == lowp.F32:
		kernel.WidenF32(room, native.Slice[float32](g.From(r.Row, r.Col)))
	case convert.FitsFloat32(g.Type):
		g.Float32s(m.singles[:r.Cols], r.Row, r.Col)
		kernel.WidenF32(room, m.singles[:])
	default:
		convert.WidenIntegers(room, g.Type, g.From(r.Row, r.Col))
	}
	return room
}

func (m *meter) run(r parallel.Rectangle) {
	got, want := m.widen(m.values[0][:], &m.got.grid, r), m.widen(m.values[1][:], &m.want.grid, r)
	near, k, first := want, m.kernel, r.Row*m.cols+r.Col
	if !m.sameType {
		rounded := convert.GridOf(lowp.MatrixOfBytes(m.got.typ, 1, r.Cols, native.Bytes(m.codes[:])))
		m.nearest.Run(rounded.From(0, 0), native.Bytes(want), r.Cols, 0)
		near = m.widen(m.values[2][:], &rounded, parallel.Rectangle{Rows: 1, Cols: r.Cols})
	}
	m.sum.total = k.Add(got, want, near, m.sum.total)
	mayContend := slices.Max(k.MaxSize[:]) > m.cutoff
	for at := 0; at < r.Cols; at += 64 {
		word := func(set *[kernel.DifferRun / 8]byte) uint64 { return binary.LittleEndian.Uint64(set[at/8:]) }
		unequal, failing, lost := word(&k.Unequal), word(&k.Failing), word(&k.Lost)
		if m.rule.quick.lenient {
			lost = 0
		}
		for others := ^(unequal | lost | word(&k.Same)) & (1<<min(r.Cols-at, 64) - 1); others != 0; others &= others - 1 {
			m.element(r.Row, r.Col+at+bits.TrailingZeros64(others))
		}
		if !m.rule.quick.byULP && !m.rule.quick.byClose {
			m.judge(first+at, unequal, got[at:], want[at:], k.Sizes[at:])
			failing = 0
		}
		for set := failing; set != 0 && mayContend; set &= set - 1 {
			i := at + bits.TrailingZeros64(set)
			m.contend(first+i, k.Sizes[i])
		}
		for set := lost; set != 0 && m.cutoff <= math.MaxFloat64; set &= set - 1 {
			m.contend(first+at+bits.TrailingZeros64(set), math.Inf(1))
		}
		if lost != 0 {
			m.nonFinite, m.sum.total = m.nonFinite+bits.OnesCount64(lost), math.NaN()
		}
		different, wrongs := bits.OnesCount64(unequal|lost), bits.OnesCount64(failing|lost)
		m.different, m.sum.counted = m.different+different, m.sum.counted+different
		m.sum.outside, m.sum.wrong = m.sum.outside+wrongs, m.sum.wrong+wrongs
		m.failed.addBits(first+at, failing|lost)
	}
}

// judge applies a rule that the kernel cannot to a set of unequal finite numbers, whose bit 0 has the index first.
func (m *meter) judge(first int, set uint64, got, want, ulps []float64) {
	p := &m.pair
	p.equal, p.nonFinite = false, false
	for ; set != 0; set &= set - 1 {
		i := bits.TrailingZeros64(set)
		p.Got, p.Want, p.ULP, p.diff = got[i], want[i], uint64(int64(ulps[i])), math.Abs(got[i]-want[i])
		if v, size := m.rule.judge(p); v != inside {
			if m.sum.outside++; v == wrong {
				m.sum.wrong++
			}
			m.failed.add(first + i)
			m.contend(first+i, size)
		}
	}
}

// figures returns the statistics, once the meter is done.
func (m *meter) figures() *statistics {
	if k := m.kernel; k != nil {
		most := func(lanes [4]float64) float64 { return slices.Max(lanes[:]) }
		m.merge(&statistics{maxAbs: most(k.MaxAbs), maxRel: most(k.MaxRel), maxULP: uint64(most(k.MaxULP)), sum: tally{mare: most(k.MaxGuarded)}})
		for lane := range k.Lengths {
			for length, count := range &k.Lengths[lane] {
				m.bins[length] += int(count)
			}
		}
	}
	return &m.statistics
}
