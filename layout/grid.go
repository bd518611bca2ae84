package layout

import "slices"

// A grid maps a row and a column to an offset: the sum of their digits, each
// times its stride. Unused places have a count of zero.
type grid [maxDigits]place

// maxDigits has room for a first place that is only the bytes of an element.
const maxDigits = maxAxes + 1

// A digit is index/unit%count, for an index along one axis.
type digit struct{ axis, unit, count int }

const (
	rowAxis = 0
	colAxis = 1
)

type place struct {
	digit
	stride int
}

// A side is the dimensions that one axis is split into, outermost first.
type side struct {
	dims [maxAxes]int
	n    int
}

func sideOf(dims []int) (s side) {
	s.n = copy(s.dims[:], dims)
	return s
}

// tile returns the product of the dimensions but for the rest.
func (s *side) tile() int {
	tile := 1
	for _, dim := range s.dims[:s.n] {
		tile *= max(dim, 1)
	}
	return tile
}

// newGrid returns the grid of a permutation of the sides' dimensions, for a padded
// shape. Its first place is the line: the run of columns that stays in one piece.
func newGrid(sides *[2]side, axes []int, padded [2]int) grid {
	var digits [maxAxes]digit
	for axis, first := range [2]int{0, sides[rowAxis].n} {
		s, unit := &sides[axis], 1
		for i := s.n - 1; i >= 0; i-- {
			count := s.dims[i]
			if count == rest {
				count = padded[axis] / s.tile()
			}
			digits[first+i] = digit{axis, unit, count}
			unit *= count
		}
	}
	g, n, stride := grid{{digit{colAxis, 1, 1}, 1}}, 1, 1
	for _, axis := range slices.Backward(axes) {
		switch d, last := digits[axis], &g[n-1]; {
		case d.count == 1:
		case d.axis == last.axis && d.unit == last.unit*last.count: // neighbours that stay together
			last.count *= d.count
		default:
			g[n] = place{d, stride}
			n++
		}
		stride *= digits[axis].count
	}
	return g
}

// setStrided makes an empty g the grid of a row-major array.
func (g *grid) setStrided(rows, cols, stride int) {
	g[0], g[1] = place{digit{colAxis, 1, cols}, 1}, place{digit{rowAxis, 1, rows}, stride}
}

// toBytes makes g count columns and offsets in bytes.
func (g *grid) toBytes(bits int) {
	g[0].count = bytesIn(g[0].count, bits)
	for i := 1; i < len(g) && g[i].count != 0; i++ {
		g[i].stride = bytesIn(g[i].stride, bits)
		if g[i].axis == colAxis {
			g[i].unit = bytesIn(g[i].unit, bits)
		}
	}
}

func (g *grid) offset(at [2]int) int {
	offset := 0
	for i := 0; i < len(g) && g[i].count != 0; i++ {
		if p := &g[i]; p.count > 1 {
			offset += at[p.axis] / p.unit % p.count * p.stride
		}
	}
	return offset
}

// index is the inverse of offset, for a grid with no gaps.
func (g *grid) index(offset int) (at [2]int) {
	for i := range g {
		if p := &g[i]; p.count > 1 {
			at[p.axis] += offset / p.stride % p.count * p.unit
		}
	}
	return at
}

// step returns the largest digit of an axis that a range can count through from
// its start, and how many times. Below that digit, all others run in full.
func (g *grid) step(axis, start, end int) (unit, n int) {
	unit, n = 1, 1
	for i := 0; i < len(g) && g[i].count != 0; i++ {
		p := &g[i]
		if p.count > 1 && p.axis == axis && p.unit >= unit && p.unit <= end-start && start%p.unit == 0 {
			unit, n = p.unit, min((end-start)/p.unit, p.count-start/p.unit%p.count)
		}
	}
	return unit, n
}
