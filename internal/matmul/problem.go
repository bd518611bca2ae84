// Package matmul computes matrix products on the CPU, for package gemm, which checks their arguments.
//
// A [Problem] is one product. The first [Route] that suits it makes a [Plan],
// which cuts D into tiles, and [Run] shares the tiles among the workers. In a
// tile a macro-kernel packs parts of the operands and calls a micro-kernel on
// them, and the epilogue takes the sums to D.
package matmul

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/operand"
)

// Span is a range of rows, of columns or of K.
type Span = operand.Span

func span(start, length int) Span { return Span{Start: start, Len: length} }

// Tile is a part of D.
type Tile struct{ Rows, Cols Span }

// Order says how an epilogue departs from the usual one.
type Order struct {
	CShuffle    bool // the result is rounded to D's type before C and the bias too
	ColumnFirst bool // ColScale comes before RowScale
	PackedScale bool // ColScale loses its low 13 bits, and a result is held to 9 bits before its zero point
}

// A Problem is a checked product on host memory. Nothing changes it once it has a plan.
type Problem struct {
	M, N, K int
	A, B    operand.Operand
	D       convert.Grid

	Alpha, Beta                 float32
	C, Bias, RowScale, ColScale Term
	Order
	Mode lowp.Mode // of the rounding to D's type

	// These belong to integer products.
	SumBias, ZeroPoint Term // added before the scales, and after the rounding
	RawSum             bool // whether the sum goes to D without becoming a float32

	// Routes are the ways in which it may be summed, best first. The last suits every problem.
	Routes []Route
	// Workers is the number of goroutines that run, and Share how many of them
	// this problem should keep busy: fewer if it is one of several.
	Workers, Share int
	// BatchRows is M, unless the problem is a sample that must be summed as a larger one is.
	BatchRows int

	unpacked *[]byte // B's memory, if its panels have been undone for a route
}

// Window returns the problem of computing one tile of p.
func (p *Problem) Window(t Tile) Problem {
	w := *p
	w.unpacked = nil
	w.M, w.N, w.A, w.B = t.Rows.Len, t.Cols.Len, p.A.Window(t.Rows), p.B.Window(t.Cols)
	w.D = p.D.Sub(t.Rows.Start, t.Cols.Start, w.M, w.N)
	if p.C.Present() {
		w.C.Grid = p.C.Sub(t.Rows.Start, t.Cols.Start, w.M, w.N)
	}
	w.Bias, w.RowScale, w.ColScale = p.Bias.from(t.Cols.Start), p.RowScale.from(t.Rows.Start), p.ColScale.from(t.Cols.Start)
	w.SumBias, w.ZeroPoint = p.SumBias.from(t.Cols.Start), p.ZeroPoint.from(t.Cols.Start)
	return w
}

// Rows returns the problem of computing some rows of p as a product of their own.
func (p *Problem) Rows(rows Span) Problem {
	w := p.Window(Tile{rows, span(0, p.N)})
	w.Mode.Offset, w.BatchRows = p.Mode.Offset+p.index(rows.Start, 0), rows.Len
	return w
}

// Factor returns alpha times the operands' global scales, with at most four
// roundings in float64.
func (p *Problem) Factor() float64 {
	return float64(p.Alpha) * float64(p.A.Global) * float64(p.B.Global) / (float64(p.A.Divisor) * float64(p.B.Divisor))
}

// RoundsTwice reports whether anything follows the first rounding to D's type.
func (p *Problem) RoundsTwice() bool { return p.CShuffle && (p.C.Present() || p.Bias.Present()) }

// index returns the row-major index of an element of D, for stochastic rounding.
func (p *Problem) index(row, col int) uint64 { return uint64(row)*uint64(p.N) + uint64(col) }
