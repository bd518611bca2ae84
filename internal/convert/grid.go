package convert

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// Grid is a checked host matrix in the form that inner loops want.
type Grid struct {
	Type       lowp.Type
	Rows, Cols int
	data       []byte
	stride     int
	bits       int
	spare      bool // each row ends in a nibble that holds no element
}

// GridOf takes a matrix that has passed CheckHost.
func GridOf(m lowp.Matrix) Grid {
	return Grid{m.Type(), m.Rows(), m.Cols(), m.Bytes(), m.Stride(), m.Type().StorageBits(), m.HasSpareNibble()}
}

// From returns the memory from element (row, col) on. In a packed row col is even.
func (g *Grid) From(row, col int) []byte {
	i := row*g.stride + col
	if g.bits == 4 {
		return g.data[i/2:]
	}
	return g.data[i*(g.bits/8):]
}

// RowsFrom is From with the distance between the rows.
func (g *Grid) RowsFrom(row, col int) kernel.Rows {
	return kernel.Rows{Data: g.From(row, col), Pitch: g.Type.RowBytes(g.stride)}
}

// Code returns the bits of an element.
func (g *Grid) Code(row, col int) uint64 { return native.Load(g.data, g.bits, row*g.stride+col) }

// SetCode sets the bits of an element.
func (g *Grid) SetCode(row, col int, code uint64) {
	native.Store(g.data, g.bits, row*g.stride+col, code)
}

// Store converts n elements of src into a row, from an even col if it is packed.
// The first has the given index for stochastic rounding.
func (g *Grid) Store(p *Plan, row, col int, src []byte, n int, index uint64) {
	p.Run(g.From(row, col), src, n, index)
	g.ClearSpare(row, col+n)
}

// ClearSpare goes with a write to a row that stops before column end. If that is
// the row's end and a spare nibble comes next, it zeroes the nibble.
func (g *Grid) ClearSpare(row, end int) {
	if g.spare && end == g.Cols {
		g.SetCode(row, end, 0)
	}
}

// Sub returns a part of g that is not empty. In a packed grid col is even.
func (g *Grid) Sub(row, col, rows, cols int) Grid {
	part := *g
	part.Rows, part.Cols, part.data, part.spare = rows, cols, g.From(row, col), g.spare && col+cols == g.Cols
	return part
}

// Number returns the value of an element.
func (g *Grid) Number(row, col int) format.Number { return format.Of(g.Type).Decode(g.Code(row, col)) }

// Dense reports whether nothing lies between the rows.
func (g *Grid) Dense() bool { return g.stride == g.Cols || g.Rows <= 1 }

// Flat returns a dense grid as one row.
func (g *Grid) Flat() Grid {
	n := g.Rows * g.Cols
	return Grid{g.Type, min(g.Rows, 1), n, g.data, n, g.bits, g.spare}
}

// Float32s fills dst from (row, col) on, rounding to nearest if it has to. A
// float32 NaN keeps its bits.
func (g *Grid) Float32s(dst []float32, row, col int) {
	if g.bits == 4 && col%2 == 1 && len(dst) > 0 {
		dst[0] = Widener(g.Type).Value(byte(g.Code(row, col)))
		dst, col = dst[1:], col+1
	}
	switch {
	case len(dst) == 0:
	case FitsFloat32(g.Type):
		Widen(dst, g.Type, g.From(row, col))
	default:
		plan := NewPlan(lowp.F32, g.Type, lowp.Mode{})
		plan.Run(native.Bytes(dst), g.From(row, col), len(dst), 0)
	}
}
