package mx

import (
	"context"
	"iter"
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

// quantizer works through groups: blocks side by side that together are at most
// a piece wide, or one wider block. It reads a group twice, first for its scales
// and then, from the cache, for its codes.
type quantizer struct {
	scaler
	encoder

	src, codes, scales convert.Grid
	height, width      int           // of a block
	toOdd              *convert.Plan // narrows a wide source, if its elements are to be rounded only once
	oneScale           bool          // the whole tensor has one scale, known beforehand
	searcher           *searcher     // nil unless scales are searched for
}

// workspace is one goroutine's memory. With no pointer in it, Go starts it on a cache line.
type workspace struct {
	values, blocks, spread, spare [piece]float32
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func newQuantizer(dst Matrix, src lowp.Matrix, opt Options, s scaler) *quantizer {
	v := dst.view()
	q := &quantizer{scaler: s, src: convert.GridOf(src), codes: v.Codes, scales: v.Scales, height: v.BlockRows, width: v.BlockCols}
	if q.height == 1 && src.Cols()%q.width == 0 && q.src.Dense() && q.codes.Dense() && q.scales.Dense() {
		q.src, q.codes, q.scales = q.src.Flat(), q.codes.Flat(), q.scales.Flat()
	}
	if s.method.specials == specialsToNaN && !convert.FitsFloat32(src.Type()) {
		q.toOdd = new(convert.NewPlan(lowp.F32, src.Type(), lowp.Mode{Rounding: lowp.ToOdd}))
	}
	q.oneScale = dst.perTensor() && (!opt.Search || opt.Amax != 0 || opt.GlobalScale != 0)
	q.initEncoder(opt)
	if opt.Search && !q.oneScale {
		q.searcher = newSearcher(&q.scaler)
	}
	return q
}

func (q *quantizer) run(ctx context.Context, workers int) error {
	if q.oneScale {
		return q.runWithOneScale(ctx, workers)
	}
	groupWidth := max(piece/q.width, 1) * q.width
	groups := max(taskElements/groupWidth/q.height, 1)
	return parallel.Rectangles(ctx, workers, q.src.Rows, q.src.Cols, q.height, groups*groupWidth, func(_ int, r parallel.Rectangle) {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		for row := 0; row < r.Rows; row += q.height {
			for col := 0; col < r.Cols; col += groupWidth {
				q.group(ctx, w, parallel.Rectangle{
					Row: r.Row + row, Col: r.Col + col,
					Rows: min(q.height, r.Rows-row), Cols: min(groupWidth, r.Cols-col),
				})
			}
		}
	})
}

func (q *quantizer) runWithOneScale(ctx context.Context, workers int) error {
	scale, factor := q.tensorScale()
	// Other goroutines may be writing other bands under the same scale, and reading it.
	if stored := native.Slice[float32](q.scales.From(0, 0)); len(stored) > 0 && stored[0] != scale {
		stored[0] = scale
	}
	return parallel.Rectangles(ctx, workers, q.src.Rows, q.src.Cols, 1, taskElements, func(_ int, r parallel.Rectangle) {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		w.blocks[0] = factor
		factors := q.spread(w, w.blocks[:1], r.Cols, q.fused)
		for p := range r.Pieces(piece) {
			q.encode(w, p, q.load(w, p), factors)
		}
	})
}

func (q *quantizer) group(ctx context.Context, w *workspace, g parallel.Rectangle) {
	blocks := w.blocks[:parallel.Parts(g.Cols, q.width)]
	if g.Rows == 1 && g.Cols <= piece {
		values := q.load(w, g)
		kernel.Largest(blocks, values, q.width)
		q.encode(w, g, values, q.scale(ctx, w, g, values, blocks))
		return
	}
	columns := w.spread[:min(g.Cols, piece)]
	clear(columns)
	for p := range piecesUntilDone(ctx, g) {
		kernel.KeepLarger(columns[:p.Cols], q.load(w, p))
	}
	kernel.Largest(blocks, columns, q.width)
	factors := q.scale(ctx, w, g, nil, blocks)
	for p := range piecesUntilDone(ctx, g) {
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
	if q.toOdd == nil {
		return float32s(&q.src, p, w.values[:])
	}
	q.toOdd.Run(native.Bytes(w.values[:]), q.src.From(p.Row, p.Col), p.Cols, 0)
	return w.values[:p.Cols]
}

// scale writes a group's scales from its blocks' largest magnitudes, and returns
// the factors for a piece of its elements. values are the group's, if it is a single piece.
func (q *quantizer) scale(ctx context.Context, w *workspace, g parallel.Rectangle, values, blocks []float32) []float32 {
	scales := q.scales.From(g.Row/q.height, g.Col/q.width)
	if q.searcher != nil {
		q.search(ctx, w, g, values, scales, blocks)
	} else {
		q.method.scale(&q.scaler, scales, blocks)
	}
	return q.spread(w, blocks, g.Cols, q.fused)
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
