package matmul

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// Term is one of the optional inputs: C, or a vector, which is a row, a column or a single value for all.
type Term struct {
	convert.Grid
	first int // the vector's value that counts as value 0
}

// Set gives an absent term a checked matrix, unless that is the zero one.
func (t *Term) Set(m *lowp.Matrix) {
	if m.Type() != 0 {
		t.Grid = convert.GridOf(*m)
	}
}

// Present reports whether the input was given.
func (t *Term) Present() bool { return t.Type != 0 }

func (t Term) from(i int) Term { return Term{t.Grid, t.first + i} }

// element returns value i of a vector, or absent if there is no vector.
func (t *Term) element(i int, absent float64) float64 {
	if i += t.first; t.Present() {
		return ValueAt(&t.Grid, min(i, t.Rows-1), min(i, t.Cols-1))
	}
	return absent
}

// loadRow fills dst from (row, col) on, rounding to nearest if it has to. In a packed row col is even.
func loadRow[T kernel.Float](t *Term, dst []T, row, col int) {
	if native.Size[T]() == 4 {
		t.Float32s(native.Slice[float32](native.Bytes(dst)), row, col)
		return
	}
	plan := convert.NewPlan(lowp.F64, t.Type, lowp.Mode{})
	plan.Run(native.Bytes(dst), t.From(row, col), len(dst), 0)
}

// loadVector fills the start of dst with some of a vector's values, if there is one.
func loadVector[T kernel.Float](t *Term, dst []T, part Span) {
	switch {
	case t.Cols > 1:
		loadRow(t, dst[:part.Len], 0, t.first+part.Start)
	case t.Present():
		for i := range part.Len {
			dst[i] = T(t.element(part.Start+i, 0))
		}
	}
}

// ValueAt returns the value of one element.
func ValueAt(g *convert.Grid, row, col int) float64 {
	return format.Of(g.Type).Float64(g.Code(row, col))
}
