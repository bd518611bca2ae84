package matmul

import (
	"context"
	"math"

	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/matmul/bound"
	"github.com/lowp/lowp/internal/operand"
)

// Intervals holds, for a row of a tile, the true values of the outputs and the ends of their error bounds.
type Intervals struct {
	Row           int
	Cols          Span
	Value, Lo, Hi [bound.TileCols]float64
}

// Bounding returns a route that leaves D alone, and passes the intervals that a
// model of the accumulator allows to visit, on several goroutines.
func Bounding(model bound.Model, visit func(*Intervals)) []Route {
	return []Route{{Name: "bound", Plan: func(_ context.Context, p *Problem) Plan {
		return &boundPlan{Tiling{p, bound.TileRows, bound.TileCols}, model, bound.New(model), visit}
	}}}
}

type boundPlan struct {
	Tiling
	model  bound.Model
	limits bound.Bound
	visit  func(*Intervals)
}

type boundWorker struct {
	operand.Packer[float64]
	bound.Summer
	Intervals
}

var boundWorkers pool[boundWorker]

func (b *boundPlan) Do(ctx context.Context, task int) {
	w, t := boundWorkers.get(), b.Tile(task)
	defer boundWorkers.Put(w)
	if w.Tile(ctx, b.source(w, &b.A), b.source(w, &b.B), t.Rows.Start, t.Cols.Start, t.Rows.Len, t.Cols.Len, b.K) != nil {
		return
	}
	for i := range t.Rows.Len {
		w.Row, w.Cols = t.Rows.Start+i, t.Cols
		s, rowStep, colStep := bound.Sums{Beta: float64(b.Beta)}, 1, 2
		if b.ColumnFirst {
			rowStep, colStep = 2, 1
		}
		s.Factors[0], s.Factors[rowStep] = b.Factor(), b.RowScale.element(w.Row, 1)
		for j := range t.Cols.Len {
			col := t.Cols.Start + j
			s.Products, s.Magnitude = w.Products[i*bound.TileCols+j], w.Magnitudes[i*bound.TileCols+j]
			s.Factors[colStep], s.Bias = b.ColScale.element(col, 1), b.Bias.element(col, 0)
			if b.C.Present() {
				s.C = s.Beta * ValueAt(&b.C.Grid, w.Row, col)
			}
			w.Value[j], w.Lo[j], w.Hi[j] = b.limits.Interval(s)
		}
		b.visit(&w.Intervals)
	}
}

func (b *boundPlan) source(w *boundWorker, o *operand.Operand) *bound.Source {
	decoder := func(o *operand.Operand) bound.Decoder {
		return func(dst []float64, stride, line0, lines, k0, depth int) {
			w.Rows(dst, stride, o, span(line0, lines), span(k0, depth))
		}
	}
	src := &bound.Source{Values: decoder(o)}
	if o.IsScaled() {
		src.Codes = decoder(o.Unscaled())
	}
	if element := o.Codes.Type; (b.model.Truncates || b.model.TF32) && element.IsFloat() {
		src.Floor = math.Ldexp(1, format.Of(element).Emin)
	}
	return src
}
