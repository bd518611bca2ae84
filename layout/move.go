package layout

import (
	"bytes"
	"sync"

	"github.com/lowp/lowp/internal/kernel"
)

// move copies a matrix of the given shape from src to dst, which gets its
// transpose if transpose is set.
func move(p pace, dst, src *store, shape [2]int, transpose bool) {
	for b := range p.boxes(shape) {
		switch {
		case !transpose && src.pitch != 0:
			dst.exchange(toStore, b, src.rowsAt(b.start), dst.view, dst.stream)
		case !transpose && dst.pitch != 0:
			src.exchange(fromStore, b, dst.rowsAt(b.start), dst.view, dst.stream)
		default:
			moveBlocks(dst, src, b, transpose)
		}
	}
}

// A block is what moveBlocks takes at a time. It stays in the second-level
// cache, and its transpose has rows of at least a cache line.
const (
	blockRows  = kernel.TileRows // twice that for 4 bits
	blockBytes = 1024
	cacheLine  = 64
)

// scratch holds a block and its transpose. Long rows are a cache line further
// apart than they need be, so that a column does not crowd into a few cache sets.
type scratch [2][2 * blockRows * (blockBytes + cacheLine)]byte

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) rows(i, width int) kernel.Rows {
	if width == blockBytes {
		width += cacheLine
	}
	return kernel.Rows{Data: s[i][:], Pitch: width}
}

// moveBlocks is move by way of scratch memory: it gathers a block as plain rows,
// transposes those, and scatters them. Blocks are long in the direction of the
// row-major side's rows, since a tiled side has long runs either way.
func moveBlocks(dst, src *store, all box, transpose bool) {
	tmp := scratchPool.Get().(*scratch)
	defer scratchPool.Put(tmp)
	block, long := [2]int{blockRows * max(8/src.bits, 1), blockBytes * 8 / src.bits}, colAxis
	if transpose && src.pitch == 0 {
		block, long = [2]int{block[1], block[0]}, rowAxis
	}
	gathered, turned := tmp.rows(0, src.bytes(block[colAxis])), tmp.rows(1, src.bytes(block[rowAxis]))
	short := 1 - long
	for b := all; b.start[short] < all.end[short]; {
		for axis := range b.end {
			b.end[axis] = b.start[axis] + min(block[axis], all.end[axis]-b.start[axis])
		}
		next := b.start
		if next[long] = b.end[long]; next[long] == all.end[long] {
			next[long], next[short] = all.start[long], b.end[short]
		}
		src.exchange(fromStore, b, gathered, false, false)
		if transpose {
			var ahead kernel.Rows
			if src.pitch != 0 && next[short] < all.end[short] {
				ahead = src.rowsAt(next)
			}
			kernel.MoveTile(turned, gathered, b.len(rowAxis), b.len(colAxis), src.bits, ahead)
			dst.exchange(toStore, b.transposed(), turned, dst.view, dst.stream)
		} else {
			dst.exchange(toStore, b, gathered, dst.view, dst.stream)
		}
		b.start = next
	}
}

var zeros [4096]byte

// fillPadding writes a byte outside the first rows and columns of a padded shape.
func (s *store) fillPadding(size, padded [2]int, fill byte) {
	filler := zeros[:]
	if fill != 0 {
		filler = bytes.Repeat([]byte{fill}, len(zeros))
	}
	used := s.bytes(size[colAxis] + size[colAxis]%max(8/s.bits, 1))
	end := s.bytes(padded[colAxis])
	for _, b := range [...]box{
		{[2]int{0, used}, [2]int{size[rowAxis], end}},
		{[2]int{size[rowAxis], 0}, [2]int{padded[rowAxis], end}},
	} {
		for ; b.start[colAxis] < end && b.len(rowAxis) > 0; b.start[colAxis] = b.end[colAxis] {
			b.end[colAxis] = b.start[colAxis] + min(len(zeros), end-b.start[colAxis])
			s.exchangeBytes(toStore, b, kernel.Rows{Data: filler}, false)
		}
	}
}

// repeatFirstRow copies row 0 of one-byte elements into the rows from start to end.
func (s *store) repeatFirstRow(start, end, cols int) {
	for row := start; row < end; row++ {
		for col := range cols {
			s.data[s.grid.offset([2]int{row, col})] = s.data[s.grid.offset([2]int{0, col})]
		}
	}
}
