package matmul

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
)

// With many workers, tiles that fit the budget are so small that decoding B for
// each takes a fifth of the time. So the workers pack a slab of B's columns
// once, and multiply it by low bands of A while they pack the next. Each sum is
// made in the same order either way.
const (
	leastSharers = 8   // workers
	leastSlab    = 512 // columns that the budget must allow, or decoding A for each slab would cost as much
	leastRows    = 96  // of A for each worker
	mostBand     = 132 // rows, whose sums stay in the second-level cache
	leastBand    = 12
)

// A packingPlan packs B in panels. It can do that for each tile, or leave it to a slabPlan.
type packingPlan interface {
	Plan
	panelShape() panelShape
	packB(w *worker, dst []byte, cols, k Span)
	multiply(ctx context.Context, t Tile, packedB *slab)
}

// panelShape says how a plan packs B, and how it then reads it.
type panelShape struct {
	kc, nc int // the length along K of a run, and the columns of a piece, which is what is multiplied at a time
	strip  int // rows of A in a call of the kernel
	bytes  int // in a run's panel of 16 columns
}

func alone(plan func(*Problem) packingPlan) func(context.Context, *Problem) Plan {
	return func(_ context.Context, p *Problem) Plan { return plan(p) }
}

func sharingB(plan func(*Problem) packingPlan) func(context.Context, *Problem) Plan {
	return func(_ context.Context, p *Problem) Plan { return planSlabs(p, plan(p)) }
}

// slabCols returns the width of a slab, or zero if tiles serve better.
func (p *Problem) slabCols(panel panelShape) int {
	if p.Share < max(leastSharers, p.Workers) || p.M < leastRows*p.Workers || min(p.N, p.K) < leastTile {
		return 0
	}
	most := min(tileBudget/2/panel.bytes/parallel.Parts(p.K, panel.kc)*colAlignment, tileCols)
	if most < leastSlab {
		return 0
	}
	return parallel.RoundUp(parallel.Parts(p.N, parallel.Parts(p.N, most)), colAlignment)
}

// A slab is some columns of op(B), packed for one run of K after another.
type slab struct {
	panelShape
	cols           Span
	memory         []byte
	packed, summed latch
	previous       *slab // whose memory this takes over
}

// offset returns where a run's panels for the columns from col on begin.
func (s *slab) offset(k Span, col int) int {
	return (k.Start/s.kc*parallel.Parts(s.cols.Len, colAlignment) + parallel.Parts(col-s.cols.Start, colAlignment)) * s.bytes
}

// piece returns the panels of a run for a piece's columns.
func (s *slab) piece(k, cols Span) []byte {
	return s.memory[s.offset(k, cols.Start):s.offset(k, cols.Start+cols.Len)]
}

// pieceAfter returns the memory that a worker reads next. Other cores wrote it, and it is far
// from this one, so it is worth prefetching. The next band starts again with the first piece.
func (s *slab) pieceAfter(k, cols Span) []byte {
	next := s.memory[s.offset(k, cols.Start+cols.Len)%len(s.memory):]
	return next[:min(len(next), s.nc/colAlignment*s.bytes)]
}

// A latch opens when some tasks have ended. Unlike a sync.WaitGroup it can be
// waited for until a context ends, after which those tasks may never start.
type latch struct{ left atomic.Int32 }

func (l *latch) countDown() { l.left.Add(-1) }

// wait polls, since the tasks have started already and a channel would have to be allocated.
func (l *latch) wait(ctx context.Context) (opened bool) {
	for l.left.Load() > 0 && ctx.Err() == nil {
		runtime.Gosched()
	}
	return ctx.Err() == nil
}

// slabPlan lists its tasks in an order in which each waits only for earlier ones.
type slabPlan struct {
	packingPlan
	slabs  []slab
	tasks  []slabTask
	memory []float32
}

// A slabTask packs a piece of a slab, or else multiplies the slab by a band of A.
type slabTask struct {
	*slab
	k, pieceCols, band Span
}

var slabPlans pool[slabPlan]

func planSlabs(p *Problem, inner packingPlan) Plan {
	s, panel := slabPlans.get(), inner.panelShape()
	cols := p.slabCols(panel)
	s.slabs = slices.Grow(s.slabs, parallel.Parts(p.N, cols))[:parallel.Parts(p.N, cols)]
	slabs, panelBytes := s.slabs, parallel.Parts(p.K, panel.kc)*panel.bytes // along all of K
	size := cols / colAlignment * panelBytes
	s.packingPlan, s.memory = inner, aligned(s.memory, min(len(slabs), 2)*size/4)
	pack := func(i int) {
		b := &slabs[i]
		b.panelShape, b.cols = panel, span(0, p.N).Part(i*cols, cols)
		b.memory = native.Bytes(s.memory)[i%2*size:][:parallel.Parts(b.cols.Len, colAlignment)*panelBytes]
		if i >= 2 {
			b.previous = &slabs[i-2]
		}
		for k := range span(0, p.K).Parts(panel.kc) {
			for piece := range b.cols.Parts(panel.nc) {
				b.packed.left.Add(1)
				s.tasks = append(s.tasks, slabTask{slab: b, k: k, pieceCols: piece})
			}
		}
	}
	pack(0)
	for i := range slabs {
		last := i == len(slabs)-1
		for row, rows := 0, 0; row < p.M; row += rows {
			rows = p.M / (2 * p.Workers)
			if last { // the bands shrink, so that all workers end together
				rows = min(rows, (p.M-row)/3*2/p.Workers)
			}
			rows = min(parallel.RoundUp(min(max(rows, leastBand), mostBand), panel.strip), p.M-row)
			if late := p.M / 4 * 3; !last && row <= late && late < row+rows {
				pack(i + 1)
			}
			slabs[i].summed.left.Add(1)
			s.tasks = append(s.tasks, slabTask{slab: &slabs[i], band: span(row, rows)})
		}
	}
	return s
}

func (s *slabPlan) Tasks() int { return len(s.tasks) }

func (s *slabPlan) Do(ctx context.Context, task int) {
	t := s.tasks[task]
	if t.band.Len > 0 {
		defer t.summed.countDown()
		if t.packed.wait(ctx) {
			s.multiply(ctx, Tile{t.band, t.cols}, t.slab)
		}
		return
	}
	defer t.packed.countDown()
	if t.previous == nil || t.previous.summed.wait(ctx) {
		w := workers.get()
		defer workers.Put(w)
		s.packB(w, t.piece(t.k, t.pieceCols), t.pieceCols, t.k)
	}
}

func (s *slabPlan) Release() {
	s.packingPlan.Release()
	clear(s.slabs)
	*s = slabPlan{slabs: s.slabs[:0], tasks: s.tasks[:0], memory: s.memory}
	slabPlans.Put(s)
}
