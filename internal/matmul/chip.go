package matmul

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/matmul/chip"
	"github.com/lowp/lowp/internal/operand"
)

// OnChip returns the route of a GPU kernel, which lacks only its sources.
// With cFirst, C is the first accumulator and not a step of the epilogue.
func OnChip(kernel chip.Product, cFirst bool) []Route {
	const bytesPerOutput = 16 // three levels of sums, and a share of the panels
	return []Route{{Name: "chip", Plan: func(_ context.Context, p *Problem) Plan {
		c := &chipPlan{Tiling: p.tiling(bytesPerOutput), kernel: kernel, afterSum: *p}
		if cFirst {
			c.first, c.afterSum.C = p.C, Term{}
		}
		return c
	}}}
}

type chipPlan struct {
	Tiling
	kernel   chip.Product
	first    Term    // the first accumulators, if they are not zero
	afterSum Problem // what the epilogue has left to do
}

type chipWorker struct {
	chip.Worker
	operand.Packer[float32]
	codes [chip.MaxProducts]uint32
}

var chipWorkers pool[chipWorker]

func (c *chipPlan) Do(ctx context.Context, task int) {
	w, t, kernel := chipWorkers.get(), c.Tile(task), c.kernel
	defer chipWorkers.Put(w)
	kernel.A, kernel.B = c.source(w, &c.A), c.source(w, &c.B)
	var s tileSums[float32]
	s.sums, s.pitch = w.Start(&kernel, t.Rows.Start, t.Cols.Start, t.Rows.Len, t.Cols.Len)
	for i := 0; c.first.Present() && i < t.Rows.Len; i++ {
		loadRow(&c.first, s.row(t, i), t.Rows.Start+i, t.Cols.Start)
	}
	if w.Finish(ctx) != nil {
		return
	}
	Finish(&c.afterSum, t, s.sums, s.pitch, float32(c.Factor()))
	for i := range t.Rows.Len {
		c.rewriteNaNs(t.Rows.Start+i, t.Cols.Start, s.row(t, i))
	}
}

// rewriteNaNs gives NVIDIA's bits to the NaNs among finished results, unless the caller chose others.
// Converting every row that way would leave the vector path.
func (c *chipPlan) rewriteNaNs(row, col int, results []float32) {
	mode := c.Mode
	if mode.NaN == lowp.NaNKeep && format.Of(c.D.Type).NaN != 0 && slices.ContainsFunc(results, func(x float32) bool { return x != x }) {
		mode.NaN = lowp.NaNAllOnes
		plan := convert.NewPlan(c.D.Type, lowp.F32, mode)
		c.D.Store(&plan, row, col, native.Bytes(results), len(results), c.index(row, col))
	}
}

func (c *chipPlan) source(w *chipWorker, o *operand.Operand) chip.Source {
	codes, element := o.Unscaled(), cmp.Or(c.kernel.Widen, o.Codes.Type)
	if c.kernel.Decoded {
		codes = o
	}
	src := chip.Source{
		Least: chip.Exponents{Element: format.Of(element).Emin},
		TF32:  element == lowp.F32 && c.kernel.Unit.Kind != chip.Fused,
		Decode: func(dst []float32, stride, line0, lines, k0, depth int) {
			w.Rows(dst, stride, codes, span(line0, lines), span(k0, depth))
			if c.kernel.Widen != 0 {
				w.roundTo(element, dst, stride, lines, depth)
			}
		},
	}
	if c.kernel.Unit.Kind == chip.ViaHalf {
		src.Least.Element = format.Of(lowp.F16).Emin
	}
	if !o.IsScaled() || c.kernel.Decoded {
		return src
	}
	scale := format.Of(o.Scales.Type)
	src.Least.Scale = scale.Emin
	src.Scale = func(line, k int) float32 {
		s := scale.Float64(o.ScaleCode(line, k))
		if c.kernel.Scaling == chip.InStep {
			s = math.Abs(s) // the instructions read E4M3 scales as unsigned
		}
		return float32(s * float64(o.Unit))
	}
	return src
}

// roundTo rounds some rows to the nearest values of a type.
func (w *chipWorker) roundTo(t lowp.Type, rows []float32, stride, count, length int) {
	narrow, widen := convert.NewPlan(t, lowp.F32, lowp.Mode{}), convert.NewPlan(lowp.F32, t, lowp.Mode{})
	for i := range count {
		row, codes := native.Bytes(rows[i*stride:][:length]), native.Bytes(w.codes[:])
		narrow.Run(codes, row, length, 0)
		widen.Run(row, codes, length, 0)
	}
}
