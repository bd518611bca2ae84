package operand

import (
	"iter"

	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/parallel"
)

// Span is a range of lines, or of K.
type Span struct{ Start, Len int }

// Part returns at most n of s, from its element i on.
func (s Span) Part(i, n int) Span { return Span{s.Start + i, min(n, s.Len-i)} }

// Parts yields s in parts of n, of which the last may be shorter.
func (s Span) Parts(n int) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for i := 0; i < s.Len && yield(s.Part(i, n)); i += n {
		}
	}
}

// An Operand is A or B of a product, seen as lines that run along K: the rows of
// op(A), or the columns of op(B). Once surveyed it never changes, so workers share it freely.
type Operand struct {
	View
	KMajor   bool // whether a line is a stored row, and not a stored column
	Lines, K int
	First    int // the stored row or column that is line 0

	// Block is the number of elements along K that share a scale, as the caller
	// gave it. The View's blocks are clipped to the matrix.
	Block int
	// Global and Divisor multiply and divide every value. Decoding leaves them out.
	Global, Divisor float32
	// Range bounds the decoded values. It is zero until the operand has been surveyed.
	Range Extent

	// Prepared says that a row's bits must not depend on the other rows that it is multiplied with.
	Prepared bool
	// Panels, unless it is nil, holds the codes and perhaps the scales, whose grids then have only a shape.
	Panels     *Panels
	panelStart int // the panels' line that is stored row 0
}

// Window returns the operand that some of o's lines make. It keeps o's Range.
func (o Operand) Window(lines Span) Operand {
	o.First, o.Lines = o.First+lines.Start, lines.Len
	return o
}

// Cut is Window for an operand that is stored by lines, but leaves no trace of the others.
// The lines start where a block does or stay inside one.
func (o Operand) Cut(lines Span) Operand {
	first := o.First + lines.Start
	if lines.Len == 0 || o.K == 0 {
		o.Codes, o.Scales, o.Panels, o.Lines = convert.Grid{Type: o.Codes.Type, Rows: lines.Len, Cols: o.K}, convert.Grid{Type: o.Scales.Type}, nil, lines.Len
		return o
	}
	if o.Panels == nil {
		o.Codes = o.Codes.Sub(first, 0, lines.Len, o.K)
	} else {
		o.Codes.Rows, o.panelStart = lines.Len, o.panelStart+first
	}
	if o.ReadsScales() {
		o.Scales = o.Scales.Sub(first/o.BlockRows, 0, parallel.Parts(lines.Len, o.BlockRows), o.Scales.Cols)
	} else if o.IsScaled() {
		o.Scales.Rows = lines.Len
	}
	o.First, o.Lines, o.BlockRows = 0, lines.Len, min(o.BlockRows, lines.Len)
	return o
}

// Survey gives o a Range, if it has none, from the scales of its own lines.
func (o *Operand) Survey(workers int) {
	if o.Range != (Extent{}) {
		return
	}
	scales := o.Scales
	if o.IsScaled() && o.Lines > 0 && o.K > 0 {
		r := o.Stored(Span{0, o.Lines}, Span{0, o.K})
		row, col := r.Row/o.BlockRows, r.Col/o.BlockCols
		scales = scales.Sub(row, col, parallel.Parts(r.Row+r.Rows, o.BlockRows)-row, parallel.Parts(r.Col+r.Cols, o.BlockCols)-col)
	}
	o.Range = o.extent(&scales, workers)
}

// Unscaled returns o without its scales. MXINT8's elements are then integers.
func (o *Operand) Unscaled() *Operand {
	return &Operand{View: View{Codes: o.Codes, Unit: 1}, KMajor: o.KMajor, Lines: o.Lines, K: o.K, First: o.First}
}

// Stored returns where a part of the operand lies in its matrix.
func (o *Operand) Stored(lines, k Span) parallel.Rectangle {
	if o.KMajor {
		return parallel.Rectangle{Row: o.First + lines.Start, Col: k.Start, Rows: lines.Len, Cols: k.Len}
	}
	return parallel.Rectangle{Row: k.Start, Col: o.First + lines.Start, Rows: k.Len, Cols: lines.Len}
}

// ScaleCode returns the code of the scale of element k of a line.
func (o *Operand) ScaleCode(line, k int) uint64 {
	at := o.Stored(Span{Start: line}, Span{Start: k})
	return o.Scales.Code(at.Row/o.BlockRows, at.Col/o.BlockCols)
}
