package gemm

import (
	"context"
	"sync"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// With many workers, tiles that fit the budget are so small that decoding B for
// each takes a fifth of the time. So the workers pack a slab of B's columns
// once, and multiply it by low bands of A while they pack the next. Each sum is
// made in the same order either way.
const (
	leastSharers = 8   // workers
	leastSlab    = 512 // columns that the budget must allow, or decoding A for each slab would cost as much
	mostBand     = 126 // rows, whose sums stay in the second-level cache
	leastBand    = 24
)

// slab is some columns of op(B), packed for one run of K after another.
type slab struct {
	cols           span
	words          []float32
	depth, runSize int // elements of K, and words, in a run
	packed, summed sync.WaitGroup
	previous       *slab // whose memory this takes over
}

// run returns the panels of the run that starts at element k.
func (s *slab) run(k int) []float32 { return s.words[k/s.depth*s.runSize:][:s.runSize] }

// slabTask packs a run of a slab, or else multiplies the slab by a band.
type slabTask struct {
	*slab
	k, band span
}

var slabMemory = sync.Pool{New: func() any { return new([]float32) }}

// panelShape returns the length of a run, and the words in a panel of one.
func (p *product) panelShape() (depth, words int) {
	if p.route == inIntegers {
		return kernel.BlockIntKC, p.integers.PanelBytes(kernel.BlockIntKC/p.integers.Block) / 4
	}
	return kernel.MaxKC, kernel.MaxKC * colAlignment
}

// slabCols returns the width of a slab, or zero if tiles serve better.
func (p *product) slabCols() int {
	if p.route != inSingles && p.route != inIntegers || p.workers < leastSharers ||
		p.m < 4*leastBand*p.workers || min(p.n, p.k) < leastTile {
		return 0
	}
	depth, words := p.panelShape()
	most := min(tileBudget/2/4/words/parallel.Parts(p.k, depth)*colAlignment, tileCols)
	if most < leastSlab {
		return 0
	}
	return parallel.RoundUp(parallel.Parts(p.n, parallel.Parts(p.n, most)), colAlignment)
}

// slabTasks lists the work in an order in which a task waits only for earlier ones.
func (p *product) slabTasks(cols int, memory *[]float32) (tasks []slabTask) {
	depth, words := p.panelShape()
	slabs, runSize := make([]slab, parallel.Parts(p.n, cols)), cols/colAlignment*words
	size := parallel.Parts(p.k, depth) * runSize
	*memory = resize(*memory, min(len(slabs), 2)*size)
	pack := func(i int) {
		s := &slabs[i]
		s.cols, s.words, s.depth, s.runSize = span{i * cols, min(cols, p.n-i*cols)}, (*memory)[i%2*size:][:size], depth, runSize
		if i >= 2 {
			s.previous = &slabs[i-2]
		}
		for at := 0; at < p.k; at += depth {
			s.packed.Add(1)
			tasks = append(tasks, slabTask{slab: s, k: span{at, min(depth, p.k-at)}})
		}
	}
	pack(0)
	for i := range slabs {
		last := i == len(slabs)-1
		for row, rows := 0, 0; row < p.m; row += rows {
			rows = p.m / (2 * p.workers)
			if last { // the bands shrink, so that all workers end together
				rows = min(rows, (p.m-row)/3*2/p.workers)
			}
			rows = min(parallel.RoundUp(min(max(rows, leastBand), mostBand), kernel.BlockIntMR), p.m-row)
			if late := p.m / 4 * 3; !last && row <= late && late < row+rows {
				pack(i + 1)
			}
			slabs[i].summed.Add(1)
			tasks = append(tasks, slabTask{slab: &slabs[i], band: span{row, rows}})
		}
	}
	return tasks
}

// fastShared is [Fast] on slabs of the given width.
func (p *product) fastShared(ctx context.Context, cols int) error {
	memory := slabMemory.Get().(*[]float32)
	defer slabMemory.Put(memory)
	tasks := p.slabTasks(cols, memory)
	parallel.Do(p.workers, len(tasks), func(_, i int) {
		w, t := fastWorkers.Get().(*fastWorker), tasks[i]
		defer fastWorkers.Put(w)
		if t.band.len == 0 {
			w.packSlab(ctx, p, t.slab, t.k)
			return
		}
		defer t.summed.Done()
		if t.packed.Wait(); ctx.Err() == nil {
			w.singles.shared = t.slab
			_ = w.run(ctx, p, tile{t.band, t.cols}) // only the context can fail it
			w.singles.shared = nil
		}
	})
	return ctx.Err()
}

func (w *fastWorker) packSlab(ctx context.Context, p *product, s *slab, k span) {
	defer s.packed.Done()
	if s.previous != nil {
		s.previous.summed.Wait()
	}
	switch {
	case ctx.Err() != nil:
	case p.route == inIntegers:
		w.integers.panels(native.Bytes(s.run(k.start)), &w.singles, p, s.cols, k)
	default:
		w.singles.panels(s.run(k.start), &p.b, s.cols, k)
	}
}
