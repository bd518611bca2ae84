package mx

import (
	"cmp"
	"context"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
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
	src, codes, scales convert.Grid
	height, width      int // of a block

	widen    convert.Plan
	narrower kernel.Narrower
	power    powerScaler
	nv       nvScaler
	largest  float32 // the element type's largest value
	amax     float32 // the tensor's, if it alone decides the scale
	divides  bool    // whether elements are divided by their block's number
}

// workspace is one goroutine's memory.
type workspace struct {
	values, blocks, spread, spare [piece]float32
}

func saturatingNarrower(t lowp.Type) kernel.Narrower {
	return kernel.NewNarrower(format.Of(t), true, [2]uint64{})
}

func newQuantizer(dst Matrix, src lowp.Matrix, opt Options, amax float32) *quantizer {
	v, element := dst.view(), dst.codes.Type()
	q := &quantizer{src: convert.GridOf(src), codes: v.Codes, scales: v.Scales, height: v.BlockRows, width: v.BlockCols}
	if q.height == 1 && src.Cols()%q.width == 0 && q.src.Dense() && q.codes.Dense() && q.scales.Dense() {
		q.src, q.codes, q.scales = q.src.Flat(), q.codes.Flat(), q.scales.Flat()
	}
	var widening lowp.Mode
	switch dst.scales.Type() {
	case lowp.E8M0:
		q.power = newPowerScaler(element, opt.Rule)
		widening.Rounding = lowp.ToOdd // so that a wider source is still rounded only once
	case lowp.E4M3:
		q.nv = newNVScaler(opt.Recipe, amax)
		q.divides = q.nv.divides()
	default:
		f := format.Of(element)
		q.largest, q.divides = float32(f.Float64(f.Max)), true
		if dst.block == (Block{Whole, Whole}) {
			q.amax = amax
		}
	}
	q.widen = convert.NewPlan(lowp.F32, src.Type(), widening)
	if element != lowp.I8 {
		q.narrower = saturatingNarrower(element)
	}
	return q
}

func (q *quantizer) run(ctx context.Context, workers int) error {
	groupWidth := max(piece/q.width, 1) * q.width
	groups := max(taskElements/groupWidth/q.height, 1)
	return parallel.Rectangles(ctx, workers, q.src.Rows, q.src.Cols, q.height, groups*groupWidth, func(_ int, r parallel.Rectangle) {
		w := workspaces.Get().(*workspace)
		defer workspaces.Put(w)
		for row := 0; row < r.Rows; row += q.height {
			for col := 0; col < r.Cols; col += groupWidth {
				q.group(w, parallel.Rectangle{
					Row: r.Row + row, Col: r.Col + col,
					Rows: min(q.height, r.Rows-row), Cols: min(groupWidth, r.Cols-col),
				})
			}
		}
	})
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func (q *quantizer) group(w *workspace, g parallel.Rectangle) {
	blocks := w.blocks[:parallel.Parts(g.Cols, q.width)]
	if g.Rows == 1 && g.Cols <= piece {
		values := q.load(w, g)
		kernel.Largest(blocks, values, q.width)
		q.encode(w, g, values, q.scale(w, g, blocks))
		return
	}
	columns := w.spread[:min(g.Cols, piece)]
	clear(columns)
	for p := range g.Pieces(piece) {
		kernel.KeepLarger(columns[:p.Cols], q.load(w, p))
	}
	kernel.Largest(blocks, columns, q.width)
	factors := q.scale(w, g, blocks)
	for p := range g.Pieces(piece) {
		q.encode(w, p, q.load(w, p), factors)
	}
}

// load returns a piece of the source as float32, in place if it is that already.
func (q *quantizer) load(w *workspace, p parallel.Rectangle) []float32 {
	values := w.values[:p.Cols]
	switch src := q.src.From(p.Row, p.Col); {
	case q.src.Type == lowp.F32:
		return native.Slice[float32](src)[:p.Cols]
	case q.src.Type.IsPacked(): // the piece may start inside a byte
		q.src.Float32s(values, p.Row, p.Col)
	default:
		q.widen.Run(native.Bytes(values), src, p.Cols, 0)
	}
	return values
}

// fused reports whether one kernel can multiply and round, taking a factor for
// each run of elements. Otherwise there is a factor for each element.
func (q *quantizer) fused() bool {
	return !q.divides && q.width%kernel.ScaleRun == 0 && q.codes.Type != lowp.I8
}

// scale writes a group's scales from its blocks' largest magnitudes, and returns
// the numbers that a piece of its elements is multiplied or divided by.
func (q *quantizer) scale(w *workspace, g parallel.Rectangle, blocks []float32) []float32 {
	scales := q.scales.From(g.Row/q.height, g.Col/q.width)
	switch q.scales.Type {
	case lowp.E8M0:
		q.power.scale(scales, blocks)
	case lowp.E4M3:
		q.nv.scale(scales, blocks)
	default:
		for i, amax := range blocks {
			blocks[i] = cmp.Or(cmp.Or(q.amax, amax)/q.largest, 1)
		}
		copy(native.Slice[float32](scales), blocks)
	}
	n, run := min(g.Cols, piece), q.width
	if q.fused() {
		n, run = parallel.Parts(n, kernel.ScaleRun), run/kernel.ScaleRun
	}
	kernel.Spread(w.spread[:n], blocks, run)
	return w.spread[:n]
}

// zeros turns -0 into +0 when it is added.
var zeros [piece]float32

func (q *quantizer) encode(w *workspace, p parallel.Rectangle, values, factors []float32) {
	codes := q.codes.From(p.Row, p.Col)
	q.codes.ClearSpare(p.Row, p.Col+p.Cols)
	if q.fused() {
		q.narrower.Scaled(codes, values, factors)
		return
	}
	x := w.spare[:copy(w.spare[:], values)]
	if !q.divides {
		kernel.Mul(x, factors)
	} else if kernel.Div(x, factors); q.scales.Type == lowp.E4M3 {
		kernel.Add(x, zeros[:]) // the NVFP4 recipes that divide write -0 as +0
	}
	if q.codes.Type == lowp.I8 {
		kernel.NarrowInt8(codes, x, 1/operand.Int8Unit)
	} else {
		q.narrower.Narrow(codes, x)
	}
}
