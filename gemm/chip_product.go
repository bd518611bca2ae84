package gemm

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/matmul/chip"
	"github.com/lowp/lowp/mx"
)

// chipWorker is one goroutine's memory under a [Chip].
type chipWorker struct {
	chip.Worker
	packer[float32]
	finisher
}

var chipWorkers sync.Pool

// chipBytes is about what a worker needs for each output of a tile: three levels of sums, and its share of the panels.
const chipBytes = 16

func (c Chip) multiply(ctx context.Context, p *product) error {
	plan, err := c.plan(p.a.chipInput(), p.b.chipInput(), p.k)
	if err != nil || p.m == 0 || p.n == 0 {
		return err
	}
	// rest is what remains to be done after the sum.
	rest, cFirst := *p, c.startsFromC(p, plan)
	if cFirst {
		rest.c = term{}
	}
	rows, cols := p.tileShape(chipBytes)
	return eachTile(ctx, p, rows, cols, &chipWorkers, func(w *chipWorker, t tile) error {
		own := plan
		own.A, own.B = w.source(&p.a, plan), w.source(&p.b, plan)
		sums, stride := w.Start(&own, t.rows.start, t.cols.start, t.rows.len, t.cols.len)
		for i := 0; cFirst && i < t.rows.len; i++ {
			loadRow(&p.c, sums[i*stride:][:t.cols.len], t.rows.start+i, t.cols.start)
		}
		if err := w.Finish(ctx); err != nil {
			return err
		}
		w.begin(&rest, t.cols)
		defer w.end()
		for i := range t.rows.len {
			row := sums[i*stride:][:t.cols.len]
			w.finish(t.rows.start+i, row, float32(p.factor()))
			p.rewriteNaNs(t.rows.start+i, t.cols.start, row)
		}
		return nil
	})
}

// rewriteNaNs gives NVIDIA's bits to the NaNs among finished results, unless the caller chose others.
// Converting every row that way would leave the vector path.
func (p *product) rewriteNaNs(row, col int, results []float32) {
	mode := p.mode
	if mode.NaN == lowp.NaNKeep && p.d.Type.Bits() >= 8 && slices.ContainsFunc(results, func(x float32) bool { return x != x }) {
		mode.NaN = lowp.NaNAllOnes
		plan := convert.NewPlan(p.d.Type, lowp.F32, mode)
		plan.Run(p.d.From(row, col), native.Bytes(results), len(results), p.index(row, col))
	}
}

// startsFromC reports whether C is the first accumulator.
func (c Chip) startsFromC(p *product, plan chip.Product) bool {
	onlySum := p.alpha == 1 && p.factor() == 1 && !p.rowScale.present() && !p.colScale.present() && plan.Scaling != chip.AtEnd
	return onlySum && p.beta == 1 && p.epilogue == RoundOnce && plan.Order == chip.Order{} && !c.CAfter
}

func (o *operand) chipInput() chipInput {
	in := chipInput{element: o.view.Codes.Type.Unpacked(), scale: o.view.Scales.Type}
	_, in.block = o.blockSides()
	k := o.view.Codes.Rows
	if o.linesAreRows {
		k = o.view.Codes.Cols
	}
	// An MX block that happens to cover a short K is still a block; a wide scale that covers K is a row's.
	if in.block == mx.Whole || in.block >= k && in.scale.Bits() > 8 {
		in.block = 0
	}
	return in
}

func (w *chipWorker) source(o *operand, plan chip.Product) chip.Source {
	codes, element := o.unscaled(), o.view.Codes.Type
	if plan.Unit.Kind == chip.ViaHalf {
		element = lowp.F16
	}
	src := chip.Source{
		Least: chip.Exponents{Element: format.Of(element).Emin},
		TF32:  element == lowp.F32,
		Decode: func(dst []float32, stride, line0, lines, k0, depth int) {
			w.rows(dst, stride, codes, span{line0, lines}, span{k0, depth})
		},
	}
	if !o.view.IsScaled() {
		return src
	}
	src.Least.Scale = format.Of(o.view.Scales.Type).Emin
	src.Scale = func(line, k int) float32 {
		if !o.linesAreRows {
			line, k = k, line
		}
		s := valueAt(&o.view.Scales, line/o.view.BlockRows, k/o.view.BlockCols)
		if plan.Scaling == chip.InStep {
			s = math.Abs(s) // the instructions read E4M3 scales as unsigned
		}
		return float32(s)
	}
	return src
}
