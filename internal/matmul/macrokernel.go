package matmul

import (
	"context"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// tileSums holds the sums of one tile.
type tileSums[T kernel.Sum] struct {
	sums  []T
	pitch int
}

// resize makes room for a tile of whole micro-tiles, and returns its height.
func (s *tileSums[T]) resize(t Tile, mr, nr int) (height int) {
	height = parallel.RoundUp(t.Rows.Len, mr)
	s.pitch = parallel.RoundUp(t.Cols.Len, 2*nr) + nr // an odd number of cache lines
	s.sums = aligned(s.sums, height*s.pitch)
	return height
}

// row returns the sums of one of the tile's rows.
func (s *tileSums[T]) row(t Tile, i int) []T { return s.sums[i*s.pitch:][:t.Cols.Len] }

// aligned returns n elements that start on a cache line, reusing s if it can.
func aligned[T kernel.Sum](s []T, n int) []T {
	if cap(s) >= n {
		return s[:n]
	}
	const line = 64
	s = make([]T, n+line)
	host.PreferHugePages(native.Bytes(s))
	skip := int(-native.Address(native.Bytes(s))%line) / native.Size[T]()
	return s[skip:][:n]
}

// A macroKernel is the loops around a float micro-kernel, with one goroutine's memory for them.
type macroKernel[T kernel.Float] struct {
	operand.Packer[T]
	tileSums[T]
	a, b []T // packed
}

// An observer may look at, or change, each packed part of A and B before it is used.
type observer[T kernel.Float] interface {
	packedRows(a []T, rows, k Span)
	packedPanels(b []T, cols, k Span)
}

// pass says what a macro-kernel does besides packing and multiplying.
type pass[T kernel.Float] struct {
	packedB  *slab // the tile's part of B, if that is packed already
	observer observer[T]
	packOnly bool
	// directRows is how many of the tile's rows, in whole micro-tiles, are summed in D itself and need no epilogue.
	directRows int
}

// sum computes op(A)·op(B) for a tile, without the global scales, and reports whether it finished.
// Each run of KC products is summed by itself and added to the total. NC packed
// columns of B stay in the second-level cache while MR rows of A at a time pass through the first.
func (m *macroKernel[T]) sum(ctx context.Context, p *Problem, t Tile, how pass[T]) bool {
	micro := kernel.FloatKernel[T]()
	height := m.resize(t, micro.MR, micro.NR)
	if p.K == 0 {
		clear(m.sums)
		return true
	}
	m.a = aligned(m.a, height*kernel.RowPitch)
	m.b = aligned(m.b, min(micro.NC, m.pitch)*min(micro.KC, p.K))
	clear(m.a[t.Rows.Len*kernel.RowPitch:])
	for k := range span(0, p.K).Parts(micro.KC) {
		m.Rows(m.a, kernel.RowPitch, &p.A, t.Rows, k)
		if how.observer != nil {
			how.observer.packedRows(m.a, t.Rows, k)
		}
		for cols := range t.Cols.Parts(micro.NC) {
			if ctx.Err() != nil {
				return false
			}
			b, later, col := m.b, []T(nil), cols.Start-t.Cols.Start
			if how.packedB != nil {
				b, later = native.Slice[T](how.packedB.piece(k, cols)), native.Slice[T](how.packedB.pieceAfter(k, cols))
			} else {
				m.Panels(b, micro.NR, &p.B, cols, k)
			}
			if how.observer != nil {
				how.observer.packedPanels(b[:parallel.RoundUp(cols.Len, micro.NR)*k.Len], cols, k)
			}
			for row := 0; row < height && !how.packOnly; {
				strip, c := micro.Strip(height-row), tileSums[T]{m.sums[row*m.pitch+col:], m.pitch}
				if row < how.directRows {
					d := p.D.RowsFrom(t.Rows.Start+row, cols.Start)
					strip, c = micro.Strip(how.directRows-row), tileSums[T]{native.Slice[T](d.Data), d.Pitch / native.Size[T]()}
				}
				later = micro.MultiplyStrip(c.sums, c.pitch, m.a[row*kernel.RowPitch:], strip, b, later, k.Len, parallel.Parts(cols.Len, micro.NR), k.Start > 0)
				row += strip
			}
		}
	}
	return true
}
