package matmul

import (
	"context"
	"sync/atomic"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// Prepared weights are read where they lie, a panel after another, and each from end to end if
// that can be. So they come from memory as one stream, and a band of A stays in the second-level cache.
const (
	intBand, floatBand = 96, 288 // the most rows. Floats need more, to repay decoding the weights
	leastPanelK        = 512     // of a panel that is read at a time, to keep the stream long
)

// suitsPanelInts limits the weights as asIntegers does A, since a block's sum meets their scale first.
func suitsPanelInts(p *Problem) bool {
	if p.B.Panels == nil || !p.B.Panels.MultipliesInts() || p.B.Range.Greatest > mostIntegerScale {
		return false
	}
	_, ok := asIntegers(&p.A)
	return ok
}

func suitsPanelFloats(p *Problem) bool { return p.B.Panels != nil }

type panelPlan struct {
	panelGrid
	ints      intOperand // A, or zero if it is multiplied as floats
	kc, pitch int        // elements and bytes in a packed run of one row of A
	depth     int        // along K, of the part of a band that is packed at a time
	serial    uint64
}

var (
	panelPlans   pool[panelPlan]
	panelSerials atomic.Uint64
)

func planPanelInts(_ context.Context, p *Problem) Plan {
	f := planPanels(p, intBand, kernel.BlockIntKC, kernel.ArrangedPitch)
	f.ints, _ = asIntegers(&p.A)
	f.ints.block = min(f.ints.block, p.B.Panels.ScaleRun)
	return f
}

func planPanelFloats(_ context.Context, p *Problem) Plan {
	return planPanels(p, floatBand, kernel.MaxKC, 4*kernel.RowPitch)
}

func planPanels(p *Problem, band, kc, pitch int) *panelPlan {
	f, room := panelPlans.get(), kernel.Current().BandBytes/pitch*kc // elements of A
	grid := newPanelGrid(p, band, room/p.K)
	*f = panelPlan{
		panelGrid: grid, kc: kc, pitch: pitch, serial: panelSerials.Add(1),
		depth: parallel.RoundUp(parallel.Parts(p.K, parallel.Parts(p.K, max(room/grid.rows, leastPanelK))), kc),
	}
	return f
}

func (f *panelPlan) Release() {
	*f = panelPlan{}
	panelPlans.Put(f)
}

// panelRows is a worker's packed part of A: all its rows' first runs along K, then their second.
// The next tile of the same band finds it there.
type panelRows struct {
	memory []float32
	holds  panelRowsKey
	stage  operand.PanelStage
}

type panelRowsKey struct {
	plan        uint64
	rows, depth Span
}

func (f *panelPlan) Do(ctx context.Context, task int) {
	w, t, b := workers.get(), f.Tile(task), f.B.Panels
	defer workers.Put(w)
	first, skip := f.B.PanelLine(t.Cols.Start)/kernel.PanelCols, f.B.PanelLine(t.Cols.Start)%kernel.PanelCols
	panels := parallel.Parts(skip+t.Cols.Len, kernel.PanelCols)
	w.resize(Tile{span(0, t.Rows.Len+kernel.MostPanelRows), span(0, panels*kernel.PanelCols)}, 1, colAlignment)
	clear(w.sums[:t.Rows.Len*w.pitch])
	for depth := range span(0, f.K).Parts(f.depth) {
		a, paired := f.pack(w, t.Rows, depth), 0
		if t.Rows.Len == 1 && !b.IsConverted() && !b.Stages(1) {
			paired = panels / 2 // each of the first half goes with one of the second, so that both streams run on
		}
		for i := paired; i < panels; i++ {
			if i%8 == 7 && ctx.Err() != nil {
				return
			}
			if rest := span(first+i, panels-i); i < 2*paired {
				f.multiplyTwo(w, a, first, span(first+i-paired, 2*paired-i), rest, depth)
			} else {
				f.multiply(w, a, t.Rows.Len, first, rest, depth)
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
	w.finish(f.Problem, t, &tileSums[float32]{w.sums[skip:], w.pitch}, float32(f.Factor()))
}

// multiply adds the products of a packed part of A and the first of some panels, in a tile that starts with the given one.
func (f *panelPlan) multiply(w *worker, a []float32, rows, first int, panels, depth Span) {
	b, sums := f.B.Panels, w.sums[(panels.Start-first)*kernel.PanelCols:]
	for k := range depth.Parts(f.kc) {
		switch part := b.Part(panels, k, &w.panelRows.stage); {
		case f.ints.block > 0:
			b.MultiplyInts(sums, w.pitch, native.Bytes(a), rows, part, f.ints.block)
		case b.Stages(rows):
			micro, later := &kernel.Current().Float32, native.Slice[float32](b.CodesAfter(part))
			w.b = aligned(w.b, part.K*kernel.PanelCols)
			b.Decode(w.b, part.K*micro.NR, part)
			for row := 0; row < rows; {
				strip := micro.Strip(rows - row + micro.MR - 1)
				later = micro.MultiplyStrip(sums[row*w.pitch:], w.pitch, a[row*kernel.RowPitch:], strip, w.b, later, part.K, kernel.PanelCols/micro.NR, true)
				row += strip
			}
		default:
			b.MultiplyFloats(sums, w.pitch, a, rows, part)
		}
		a = a[rows*f.pitch/4:]
	}
}

// multiplyTwo is multiply for one row and two panels.
func (f *panelPlan) multiplyTwo(w *worker, a []float32, first int, left, right, depth Span) {
	b, leftSums, rightSums := f.B.Panels, w.sums[(left.Start-first)*kernel.PanelCols:], w.sums[(right.Start-first)*kernel.PanelCols:]
	for k := range depth.Parts(f.kc) {
		p, q := b.Part(left, k, nil), b.Part(right, k, nil)
		b.MultiplyByTwo(leftSums, rightSums, a, &p, &q, f.ints.block)
		a = a[f.pitch/4:]
	}
}

// pack returns a part of A, with each run filled up to whole steps with zeros.
func (f *panelPlan) pack(w *worker, rows, depth Span) []float32 {
	m, key, pitch := &w.panelRows, panelRowsKey{f.serial, rows, depth}, f.pitch/4
	if m.holds == key {
		return m.memory
	}
	m.memory, m.holds = aligned(m.memory, (parallel.Parts(depth.Len, f.kc)*rows.Len+kernel.MostPanelRows)*pitch), key
	a := m.memory
	for k := range depth.Parts(f.kc) {
		if f.ints.block > 0 {
			f.packInts(w, native.Bytes(a), rows, k)
		} else {
			w.Rows(a, pitch, &f.A, rows, k)
			for i := range rows.Len {
				clear(a[i*pitch:][k.Len:parallel.RoundUp(k.Len, kernel.PanelStep)])
			}
		}
		a = a[rows.Len*pitch:]
	}
	clear(a[:min(rows.Len-1, kernel.MostPanelRows)*pitch]) // a kernel may read these, and leftovers could be slow subnormals
	return m.memory
}

func (f *panelPlan) packInts(w *worker, dst []byte, rows, k Span) {
	lines, block := native.Bytes(w.blockInt.columns[:]), f.ints.block
	blocks, padded := parallel.Parts(k.Len, block), parallel.RoundUp(k.Len, kernel.PanelStep)
	for some := range rows.Parts(kernel.BlockIntNR) {
		f.ints.pack(w, lines, some, k)
		for i := range some.Len {
			line, scales := lines[i*kernel.BlockIntPitch:], kernel.ArrangedScales(dst)[:padded/block]
			f.B.Panels.ArrangeInts(dst, line[:padded], block)
			clear(scales[copy(scales, native.Slice[float32](line[kernel.BlockIntKC:])[:blocks]):])
			dst = dst[f.pitch:]
		}
	}
}
