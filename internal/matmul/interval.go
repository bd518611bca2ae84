package matmul

import (
	"context"
	"math"

	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/matmul/bound"
	"github.com/lowp/lowp/internal/operand"
)

// Intervals holds, for a row of a tile, the true values of the outputs and the ends of their error bounds.
type Intervals struct {
	Row           int
	Cols          Span
	Value, Lo, Hi Floats
}

// Floats has a value for each column of a tile.
type Floats [tileCols]float64

// Bounding returns a route that leaves D alone, and passes the intervals that a
// model of the accumulator allows to visit, on several goroutines.
func Bounding(model bound.Model, visit func(*Intervals)) []Route {
	return []Route{{Name: "bound", Plan: func(_ context.Context, p *Problem) Plan {
		return &boundPlan{p.tiling(2 * 8), model, visit}
	}}}
}

type boundPlan struct {
	Tiling
	model bound.Model
	visit func(*Intervals)
}

// A boundWorker sums a tile twice: as it is, and with each packed value replaced by its magnitude.
type boundWorker struct {
	products, magnitudes macroKernel[float64]
	plan                 *boundPlan
	Intervals
}

var boundWorkers pool[boundWorker]

func (b *boundPlan) Do(ctx context.Context, task int) {
	w, t, limits := boundWorkers.get(), b.Tile(task), bound.New(b.model)
	defer boundWorkers.Put(w)
	if w.plan = b; !w.products.sum(ctx, b.Problem, t, pass[float64]{}) || !w.magnitudes.sum(ctx, b.Problem, t, pass[float64]{observer: w}) {
		return
	}
	for i := 0; i < t.Rows.Len && ctx.Err() == nil; i++ {
		w.Row, w.Cols = t.Rows.Start+i, t.Cols
		s, rowStep, colStep := bound.Sums{Beta: float64(b.Beta)}, 1, 2
		if b.ColumnFirst {
			rowStep, colStep = 2, 1
		}
		s.Factors[0], s.Factors[rowStep] = b.Factor(), b.RowScale.element(w.Row, 1)
		for j, sum := range w.products.row(t, i) {
			col := t.Cols.Start + j
			s.Products, s.Magnitude = sum+0, w.magnitudes.row(t, i)[j]+0 // adding zero makes a sum start from +0
			s.Factors[colStep], s.Bias = b.ColScale.element(col, 1), b.Bias.element(col, 0)
			if b.C.Present() {
				s.C = s.Beta * ValueAt(&b.C.Grid, w.Row, col)
			}
			w.Value[j], w.Lo[j], w.Hi[j] = limits.Interval(s)
		}
		b.visit(&w.Intervals)
	}
}

// The first pass is over by now, so its memory takes the elements without their scales.

func (w *boundWorker) packedRows(a []float64, rows, k Span) {
	w.products.Rows(w.products.a, kernel.RowPitch, w.plan.A.Unscaled(), rows, k)
	for i := range rows.Len {
		w.toMagnitudes(a[i*kernel.RowPitch:][:k.Len], w.products.a[i*kernel.RowPitch:], &w.plan.A)
	}
}

func (w *boundWorker) packedPanels(b []float64, cols, k Span) {
	w.products.Panels(w.products.b, kernel.Current().Float64.NR, w.plan.B.Unscaled(), cols, k)
	w.toMagnitudes(b, w.products.b, &w.plan.B)
}

// toMagnitudes replaces each value by the magnitude that its rounding errors are proportional to.
func (w *boundWorker) toMagnitudes(values, unscaled []float64, o *operand.Operand) {
	var floor, least float64
	// A unit that aligns by stored exponents treats a subnormal as the least normal number.
	if t := o.Codes.Type; (w.plan.model.Truncates || w.plan.model.TF32) && t.IsFloat() {
		floor = math.Ldexp(1, format.Of(t).Emin)
	}
	if o.IsScaled() {
		least = 0x1p-126 // a kernel may round a scaled element to a subnormal float32
	}
	for i, x := range values {
		m := math.Abs(x)
		if code := math.Abs(unscaled[i]); !ieee.Finite(m) {
			m = 0
		} else if m != 0 && (code < floor || m < least) {
			m = max(m, m/code*floor, least)
		}
		values[i] = m
	}
}
