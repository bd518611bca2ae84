package gemm

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// term is one of the optional inputs: C, or a vector.
type term struct{ convert.Grid }

func termOf(m lowp.Matrix) term { return term{convert.GridOf(m)} }

func (t *term) present() bool { return t.Type != 0 }

// element returns value i of a vector, which is a row, a column or a single value for all.
func (t *term) element(i int) float64 {
	return valueAt(&t.Grid, min(i, t.Rows-1), min(i, t.Cols-1))
}

// loadRow fills dst from (row, col) on, rounding to nearest if it has to. In a packed row col is even.
func loadRow[T kernel.Float](t *term, dst []T, row, col int) {
	if native.Size[T]() == 4 {
		t.Float32s(native.Slice[float32](native.Bytes(dst)), row, col)
		return
	}
	plan := convert.NewPlan(lowp.F64, t.Type, lowp.Mode{})
	plan.Run(native.Bytes(dst), t.From(row, col), len(dst), 0)
}

// loadVector fills dst with a vector's values from the given one on.
func loadVector[T kernel.Float](t *term, dst []T, from int) {
	if t.Cols > 1 {
		loadRow(t, dst, 0, from)
		return
	}
	for i := range dst {
		dst[i] = T(t.element(from + i))
	}
}

// valueAt returns the value of one element.
func valueAt(g *convert.Grid, row, col int) float64 {
	return format.Of(g.Type).Float64(g.Code(row, col))
}
