package mx

import (
	"context"
	"iter"
	"math"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

const (
	piece        = operand.MaxRun // elements of a row worked on at a time
	taskElements = 1 << 17        // about the size of a goroutine's share of work
)

// A quantizer is the state of one call. Where one kernel can find the scales and the codes, it
// runs that. All else goes by groups: blocks side by side that together are at most a piece wide,
// or one wider block. It reads a group twice, first for its scales and then, from the cache, for its codes.
type quantizer struct {
	scaler
	encoder

	ctx                context.Context
	src, codes, scales convert.Grid
	height, width      int       // of a block
	toOdd              bool      // the source is wide, and its elements are to be rounded only once
	searcher           *searcher // nil unless scales are searched for

	whole        kernel.Quantizer // finds the scales and the codes
	tensorFactor float32          // under a single scale

	tiling parallel.Tiling
	each   func(*quantizer, *workspace, parallel.Rectangle)
	task   func(worker, i int) // calls each with a part. It is made once, since that allocates
}

// workspace is one goroutine's memory. With no pointer in it, Go starts it on a cache line.
type workspace struct {
	values, blocks, spread, spare [piece]float32
	tail                          kernel.Tail
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

var quantizers = sync.Pool{New: func() any {
	q := new(quantizer)
	q.task = func(_, i int) {
		w := workspaces.Get().(*workspace)
		q.each(q, w, q.tiling.Part(i))
		workspaces.Put(w)
	}
	return q
}}

// release returns q to the pool, holding none of its caller's memory.
func (q *quantizer) release() {
	q.ctx, q.src, q.codes, q.scales, q.searcher = nil, convert.Grid{}, convert.Grid{}, convert.Grid{}, nil
	quantizers.Put(q)
}

// run quantises src into dst, once q's scaler is set.
func (q *quantizer) run(ctx context.Context, workers int, dst *Matrix, src *lowp.Matrix, opt *Options) error {
	q.ctx, q.src, q.codes, q.scales = ctx, convert.GridOf(*src), convert.GridOf(dst.codes), convert.GridOf(dst.scales)
	q.height, q.width = min(dst.block.Rows, max(q.src.Rows, 1)), min(dst.block.Cols, max(q.src.Cols, 1))
	if q.height == 1 && q.src.Cols%q.width == 0 && q.src.Dense() && q.codes.Dense() && q.scales.Dense() {
		q.src, q.codes, q.scales = q.src.Flat(), q.codes.Flat(), q.scales.Flat()
	}
	q.toOdd = q.method.specials == specialsToNaN && !convert.FitsFloat32(q.src.Type)
	q.initEncoder(opt)
	if dst.perTensor() && (!opt.Search || opt.Amax != 0 || opt.GlobalScale != 0) {
		return q.runWithOneScale(workers)
	}
	if opt.Search {
		q.searcher = newSearcher(&q.scaler)
	}
	if q.each = (*quantizer).byGroups; !opt.Search {
		q.chooseKernel(opt)
	}
	groups := max(parallel.Parts(parallel.TaskSize(q.src.Rows*q.src.Cols, taskElements), q.groupWidth())/q.height, 1)
	q.tiling = parallel.NewTiling(q.src.Rows, q.src.Cols, q.height, groups*q.groupWidth())
	return parallel.Run(ctx, workers, q.tiling.Len(), q.task)
}

func (q *quantizer) groupWidth() int { return max(piece/q.width, 1) * q.width }

func (q *quantizer) byGroups(w *workspace, r parallel.Rectangle) {
	for row, width := 0, q.groupWidth(); row < r.Rows; row += q.height {
		for col := 0; col < r.Cols; col += width {
			q.group(w, parallel.Rectangle{Row: r.Row + row, Col: r.Col + col, Rows: min(q.height, r.Rows-row), Cols: min(width, r.Cols-col)})
		}
	}
}

func (q *quantizer) runWithOneScale(workers int) error {
	var scale float32
	scale, q.tensorFactor = q.tensorScale()
	// Other goroutines may be writing other bands under the same scale, and reading it.
	if stored := native.Slice[float32](q.scales.From(0, 0)); len(stored) > 0 && stored[0] != scale {
		stored[0] = scale
	}
	q.each, q.tiling = (*quantizer).underOneScale, parallel.NewTiling(q.src.Rows, q.src.Cols, 1, taskElements)
	return parallel.Run(q.ctx, workers, q.tiling.Len(), q.task)
}

func (q *quantizer) underOneScale(w *workspace, r parallel.Rectangle) {
	w.blocks[0] = q.tensorFactor
	factors := q.spread(w, w.blocks[:1], r.Cols, q.byRun())
	for p := range r.Pieces(piece) {
		q.encode(w, p, q.load(w, p), factors)
	}
}

func (q *quantizer) group(w *workspace, g parallel.Rectangle) {
	blocks := w.blocks[:parallel.Parts(g.Cols, q.width)]
	if g.Rows == 1 && g.Cols <= piece {
		values := q.load(w, g)
		kernel.Largest(blocks, values, q.width)
		q.encode(w, g, values, q.scale(w, g, values, blocks))
		return
	}
	columns := w.spread[:min(g.Cols, piece)]
	clear(columns)
	for p := range piecesUntilDone(q.ctx, g) {
		kernel.KeepLarger(columns[:p.Cols], q.load(w, p))
	}
	kernel.Largest(blocks, columns, q.width)
	factors := q.scale(w, g, nil, blocks)
	for p := range piecesUntilDone(q.ctx, g) {
		q.encode(w, p, q.load(w, p), factors)
	}
}

// piecesUntilDone yields the pieces of r, but stops soon after ctx ends: one block may be as large as the matrix.
func piecesUntilDone(ctx context.Context, r parallel.Rectangle) iter.Seq[parallel.Rectangle] {
	return func(yield func(parallel.Rectangle) bool) {
		n := 0
		for p := range r.Pieces(piece) {
			if n++; n%256 == 0 && ctx.Err() != nil || !yield(p) {
				return
			}
		}
	}
}

// load returns a piece of the source as float32, in place if it is that already.
func (q *quantizer) load(w *workspace, p parallel.Rectangle) []float32 {
	if !q.toOdd {
		return float32s(&q.src, p, w.values[:])
	}
	values, src := w.values[:p.Cols], q.src.From(p.Row, p.Col)
	if q.src.Type == lowp.F64 {
		if kernel.RoundToOdd(values, native.Slice[float64](src)); kernel.LargestBits(values) < math.Float32bits(math.MaxFloat32) { // that kernel does not overflow
			return values
		}
	}
	plan := convert.NewPlan(lowp.F32, q.src.Type, lowp.Mode{Rounding: lowp.ToOdd})
	plan.Run(native.Bytes(values), src, p.Cols, 0)
	return values
}

// scale writes a group's scales from its blocks' largest magnitudes, and returns
// the factors for a piece of its elements. values are the group's, if it is a single piece.
func (q *quantizer) scale(w *workspace, g parallel.Rectangle, values, blocks []float32) []float32 {
	scales := q.scales.From(g.Row/q.height, g.Col/q.width)
	if q.searcher != nil {
		q.search(w, g, values, scales, blocks)
	} else {
		q.chooseScales(scales, blocks)
	}
	return q.spread(w, blocks, g.Cols, q.byRun())
}

// spread repeats a number of each block for a piece of its elements: once for
// each element, or for each run of [kernel.ScaleRun].
func (q *quantizer) spread(w *workspace, blocks []float32, cols int, byRun bool) []float32 {
	n, run := min(cols, piece), q.width
	if byRun {
		n, run = parallel.Parts(n, kernel.ScaleRun), run/kernel.ScaleRun
	}
	kernel.Spread(w.spread[:n], blocks, run)
	return w.spread[:n]
}
