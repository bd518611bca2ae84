package gemm

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// finisher takes float32 sums to D, a row of a tile at a time. Each step is one
// float32 operation, and none is fused with another.
type finisher struct {
	p              *product
	cols           span
	plan           convert.Plan
	bias, colScale [tileCols]float32
	other          [tileCols]float32
}

// begin prepares for the rows of a tile with at most tileCols columns.
func (f *finisher) begin(p *product, cols span) {
	f.p, f.cols, f.plan = p, cols, convert.NewPlan(p.d.Type, lowp.F32, p.mode)
	if p.bias.present() {
		loadVector(&p.bias, f.bias[:cols.len], cols.start)
	}
	if p.colScale.present() {
		loadVector(&p.colScale, f.colScale[:cols.len], cols.start)
	}
}

// end lets go of the caller's matrices, since a finisher outlives the call.
func (f *finisher) end() { f.p = nil }

// finish writes a row of D from its sums, which it changes, and their factor.
func (f *finisher) finish(row int, x []float32, factor float32) {
	p := f.p
	if factor != 1 {
		kernel.Scale(x, factor)
	}
	if p.rowScale.present() {
		kernel.Scale(x, float32(p.rowScale.element(row)))
	}
	if p.colScale.present() {
		kernel.Mul(x, f.colScale[:])
	}
	if p.roundsTwice() {
		f.roundInPlace(row, x)
	}
	if p.c.present() {
		c := f.other[:len(x)]
		loadRow(&p.c, c, row, f.cols.start)
		kernel.Scale(c, p.beta)
		kernel.Add(x, c)
	}
	if p.bias.present() {
		kernel.Add(x, f.bias[:])
	}
	if p.d.Type == lowp.F32 && p.mode == (lowp.Mode{}) {
		kernel.CopyFixingNaNs(native.Slice[float32](p.d.From(row, f.cols.start)), x)
	} else {
		kernel.FixNaNs(x)
		p.d.Store(&f.plan, row, f.cols.start, native.Bytes(x), len(x), p.index(row, f.cols.start))
	}
}

// roundsTwice reports whether anything follows the first rounding to D's type.
func (p *product) roundsTwice() bool {
	return p.epilogue == CShuffle && (p.c.present() || p.bias.present())
}

// roundInPlace rounds x to D's type and widens it again.
func (f *finisher) roundInPlace(row int, x []float32) {
	if t := f.p.d.Type; convert.FitsFloat32(t) {
		kernel.FixNaNs(x)
		codes, back := native.Bytes(f.other[:]), convert.NewPlan(lowp.F32, t, lowp.Mode{})
		f.plan.Run(codes, native.Bytes(x), len(x), f.p.index(row, f.cols.start))
		back.Run(native.Bytes(x), codes, len(x), 0)
	}
}

// index returns the row-major index of an element of D.
func (p *product) index(row, col int) uint64 { return uint64(row*p.n + col) }
