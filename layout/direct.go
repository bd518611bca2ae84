package layout

import "github.com/lowp/lowp/internal/kernel"

// A box is a range of rows and a range of columns, by axis.
type box struct{ start, end [2]int }

func (b box) len(axis int) int { return b.end[axis] - b.start[axis] }

func (b box) transposed() box {
	return box{[2]int{b.start[1], b.start[0]}, [2]int{b.end[1], b.end[0]}}
}

// A store is the memory of one matrix, whose lines run along its rows.
type store struct {
	data   []byte
	grid   grid // in bytes
	bits   int
	pitch  int  // bytes from row to row, if the store is row-major; else 0
	view   bool // the spare nibble of a row may be another matrix's
	stream bool // too large to be worth caching as it is written
}

// A direction says which way bytes go between a store and plain rows.
type direction bool

const (
	toStore   direction = true
	fromStore direction = false
)

// rowsAt returns a row-major store from the given element on.
func (s *store) rowsAt(at [2]int) kernel.Rows {
	return kernel.Rows{Data: s.data[at[rowAxis]*s.pitch+s.bytes(at[colAxis]):], Pitch: s.pitch}
}

// bytes returns the number of whole bytes in n elements.
func (s *store) bytes(n int) int { return bytesIn(n, s.bits) }

func bytesIn(n, bits int) int {
	if bits == 4 {
		return n / 2
	}
	return n * (bits / 8)
}

// exchange moves the elements in b between s and plain, which starts at b's
// corner. The box must start on a byte. A last half byte keeps its other half
// if keep is set, which is otherwise cleared.
func (s *store) exchange(dir direction, b box, plain kernel.Rows, keep, stream bool) {
	odd := s.bits == 4 && b.len(colAxis)%2 != 0
	b.start[colAxis], b.end[colAxis] = s.bytes(b.start[colAxis]), s.bytes(b.end[colAxis])
	s.exchangeBytes(dir, b, plain, stream)
	if !odd {
		return
	}
	var kept byte
	if keep {
		kept = 0xF0
	}
	for row := range b.len(rowAxis) {
		dst := &s.data[s.grid.offset([2]int{b.start[rowAxis] + row, b.end[colAxis]})]
		src := &plain.Data[row*plain.Pitch+b.len(colAxis)]
		if dir == fromStore {
			dst, src = src, dst
		}
		*dst = *dst&kept | *src&0x0F
	}
}

// exchangeBytes cuts b, whose columns are bytes, into parts in which both sides'
// offsets are linear in the grid's digits, so that each is one nest of loops.
func (s *store) exchangeBytes(dir direction, b box, plain kernel.Rows, stream bool) {
	plainStride := [2]int{plain.Pitch, 1}
	var at, unit, n [2]int
	for at[0] = b.start[0]; at[0] < b.end[0]; at[0] += unit[0] * n[0] {
		unit[0], n[0] = s.grid.step(rowAxis, at[0], b.end[0])
		for at[1] = b.start[1]; at[1] < b.end[1]; at[1] += unit[1] * n[1] {
			unit[1], n[1] = s.grid.step(colAxis, at[1], b.end[1])
			part := nest{run: 1, stream: stream}
			for i := 0; i < len(s.grid) && s.grid[i].count != 0; i++ {
				p := &s.grid[i]
				if p.count <= 1 || p.unit > unit[p.axis] {
					continue
				}
				l := loop{p.count, p.stride, p.unit * plainStride[p.axis]}
				if p.unit == unit[p.axis] {
					l.n = n[p.axis]
				}
				if dir == fromStore {
					l.dst, l.src = l.src, l.dst
				}
				part.add(l)
			}
			dst := s.data[s.grid.offset(at):]
			src := plain.Data[(at[0]-b.start[0])*plain.Pitch+at[1]-b.start[1]:]
			if dir == fromStore {
				dst, src = src, dst
			}
			part.move(dst, src)
		}
	}
}

// A loop has n turns, each of which steps so many bytes in dst and in src.
type loop struct{ n, dst, src int }

// A nest is a set of loops, in any order, around a copy of run bytes.
type nest struct {
	loops  [maxDigits]loop
	depth  int
	run    int
	stream bool
}

// add takes loops from the store's innermost outwards, and joins to the run
// those that are contiguous on both sides.
func (n *nest) add(l loop) {
	switch {
	case l.n == 1:
	case l.dst == n.run && l.src == n.run:
		n.run *= l.n
	default:
		n.loops[n.depth] = l
		n.depth++
	}
}

// take removes loop i, or returns a loop of one turn if there is none.
func (n *nest) take(i int) loop {
	if i >= n.depth {
		return loop{n: 1}
	}
	l := n.loops[i]
	copy(n.loops[i:], n.loops[i+1:])
	n.depth--
	return l
}

// move runs the nest. If one loop is contiguous in dst and another in src, the
// two are a transposition of runs, which is what every tiled order comes to.
func (n *nest) move(dst, src []byte) {
	down, across, longest := -1, -1, 0
	for i, l := range n.loops[:n.depth] {
		if l.dst == n.run {
			down = i
		} else if l.src == n.run {
			across = i
		}
		if l.n > n.loops[longest].n {
			longest = i
		}
	}
	if down < 0 || across < 0 {
		l := n.take(longest)
		n.each(n.depth, 0, 0, func(d, s int) {
			kernel.MoveRows(kernel.Rows{Data: dst[d:], Pitch: l.dst}, kernel.Rows{Data: src[s:], Pitch: l.src}, l.n, n.run, n.stream)
		})
		return
	}
	rows, cols := n.loops[down], n.loops[across]
	n.take(max(down, across))
	n.take(min(down, across))
	n.each(n.depth, 0, 0, func(d, s int) {
		kernel.MoveTransposed(kernel.Rows{Data: dst[d:], Pitch: cols.dst}, kernel.Rows{Data: src[s:], Pitch: rows.src},
			rows.n, cols.n, n.run, n.stream)
	})
}

// each calls body with the offsets of every turn of the first depth loops.
func (n *nest) each(depth, dst, src int, body func(dst, src int)) {
	if depth == 0 {
		body(dst, src)
		return
	}
	l := n.loops[depth-1]
	for i := range l.n {
		n.each(depth-1, dst+i*l.dst, src+i*l.src, body)
	}
}
