package gemm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/matmul/bound"
)

// intervalRow holds the true values and the intervals of a row of a tile.
type intervalRow struct {
	row           int
	cols          span
	value, lo, hi [bound.TileCols]float64
	rounded       [2][bound.TileCols]float64 // scratch for whoever receives the row
}

// boundWorker is one goroutine's memory for bounds.
type boundWorker struct {
	packer[float64]
	summer *bound.Summer
	intervalRow
}

var boundWorkers sync.Pool

// eachInterval passes every row of every tile to visit, on several goroutines.
func (p *product) eachInterval(ctx context.Context, acc Accumulator, visit func(*intervalRow)) error {
	switch {
	case acc.bits() < 2 || acc.bits() > 24:
		return fmt.Errorf("%w: the accumulator's Bits is %d, not from 2 to 24", lowp.ErrOption, acc.Bits)
	case acc.Promote < 0:
		return fmt.Errorf("%w: the accumulator's Promote is %d", lowp.ErrOption, acc.Promote)
	case p.roundsTwice():
		return fmt.Errorf("%w: there is no bound for the %v epilogue with a C or a bias", lowp.ErrUnsupported, p.epilogue)
	case p.m == 0 || p.n == 0:
		return nil
	}
	limits := bound.New(bound.Model{K: p.k, Run: min(cmp.Or(acc.Promote, p.k), p.k), Bits: acc.bits(), Truncates: acc.Truncates, TF32: acc.TF32})
	return eachTile(ctx, p, bound.TileRows, bound.TileCols, &boundWorkers, func(w *boundWorker, t tile) error {
		if w.summer == nil {
			w.summer = bound.NewSummer()
		}
		if err := w.summer.Tile(ctx, w.source(&p.a, acc), w.source(&p.b, acc), t.rows.start, t.cols.start, t.rows.len, t.cols.len, p.k); err != nil {
			return err
		}
		for i := range t.rows.len {
			w.row, w.cols = t.rows.start+i, t.cols
			for j := range t.cols.len {
				sums := p.outerTerms(w.row, t.cols.start+j)
				sums.Products, sums.Magnitude = w.summer.Products[i*bound.TileCols+j], w.summer.Magnitudes[i*bound.TileCols+j]
				w.value[j], w.lo[j], w.hi[j] = limits.Interval(sums)
			}
			visit(&w.intervalRow)
		}
		return nil
	})
}

// outerTerms returns what an output has besides its products.
func (p *product) outerTerms(row, col int) bound.Sums {
	s := bound.Sums{Factors: [3]float64{p.factor(), 1, 1}, Beta: float64(p.beta)}
	if p.rowScale.present() {
		s.Factors[1] = p.rowScale.element(row)
	}
	if p.colScale.present() {
		s.Factors[2] = p.colScale.element(col)
	}
	if p.c.present() {
		s.C = s.Beta * valueAt(&p.c.Grid, row, col)
	}
	if p.bias.present() {
		s.Bias = p.bias.element(col)
	}
	return s
}

func (w *boundWorker) source(o *operand, acc Accumulator) *bound.Source {
	decoder := func(o *operand) bound.Decoder {
		return func(dst []float64, stride, line0, lines, k0, depth int) {
			w.rows(dst, stride, o, span{line0, lines}, span{k0, depth})
		}
	}
	src := &bound.Source{Values: decoder(o)}
	if o.view.IsScaled() {
		src.Codes = decoder(o.unscaled())
	}
	if element := o.view.Codes.Type; (acc.Truncates || acc.TF32) && element.IsFloat() {
		src.Floor = math.Ldexp(1, format.Of(element).Emin)
	}
	return src
}
