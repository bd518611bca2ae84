package golden

import (
	"fmt"

	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
)

// misaddressed adds a fault that reads an operand's elements at another k, and if it has scales, one that takes those along.
func (d *diagnosis) misaddressed(l *operandFaults, in *input, kind CauseKind, e edge, other func(line, k int) int, searched bool, text string) {
	for _, withScale := range []bool{true, false} {
		if text += e.text; !withScale {
			text += ", while the scales stay in place"
		}
		if l.add(kind, func(in *input, line, k int) float64 {
			at := other(line, k)
			if withScale && at >= 0 && at < d.k {
				k = at
			}
			if 0 <= at && at < d.k {
				return in.element(line, at) * in.scale(line, k)
			}
			return e.read(d, &in.codes, line, at) * in.scale(line, k)
		}, "%s", text); searched {
			l.search()
		}
		if e.text = ""; !in.scaled {
			break
		}
	}
}

// pairFaults adds the faults that take the elements of pairs, or of two halves, in the wrong order.
func (d *diagnosis) pairFaults(l *operandFaults, in *input, kind CauseKind, noun string) {
	d.misaddressed(l, in, kind, edge{read: edges[3].read}, func(_, k int) int { return k ^ 1 }, false, "the "+noun+" of each pair of @ are swapped")
	for size := 4; size <= maxTile && size/2 < d.k; size *= 2 {
		text := fmt.Sprintf("the %s of each %d of @ are read ", noun, size)
		d.misaddressed(l, in, kind, edges[0], func(_, k int) int { return k&-size + k&(size-1)>>1 + k&1*size>>1 }, false, text+"as two interleaved halves")
		d.misaddressed(l, in, kind, edges[0], func(_, k int) int { return k&-size + k<<1&(size-1) + min(k&(size>>1), 1) }, false, text+"even ones first")
	}
}

// nibbleFaults unpack a 4-bit operand wrongly.
func (d *diagnosis) nibbleFaults() []fault {
	return d.eachOperand(func(l *operandFaults, in *input) {
		if in.codes.typ.Bits() != 4 || d.k == 0 {
			return
		}
		pick := func(nibble func(offset int) int, text string) {
			l.add(CauseNibbles, func(in *input, line, k int) float64 {
				offset, _ := in.codes.offset(line, k)
				return d.peekAt(&in.codes, nibble(offset)) * in.scale(line, k)
			}, "%s", text)
		}
		pick(func(offset int) int { return offset ^ 1 }, "the nibbles of each byte of @ are swapped")
		l.search()
		pick(func(offset int) int { return offset &^ 1 }, "the low nibble of @ is read for both of a byte")
		pick(func(offset int) int { return offset | 1 }, "the high nibble of @ is read for both of a byte")
		d.pairFaults(l, in, CauseNibbles, "nibbles")
	})
}

// addressFaults read an operand's elements at the wrong k, or from the wrong line.
func (d *diagnosis) addressFaults() []fault {
	faults := d.eachOperand(func(l *operandFaults, in *input) {
		if d.k == 0 {
			return
		}
		moved := func(e edge, other func(line, k int) int, searched bool, text string, args ...any) {
			d.misaddressed(l, in, CauseMisread, e, other, searched, fmt.Sprintf(text, args...))
		}
		d.pairFaults(l, in, CauseMisread, "elements")
		for size := 4; size <= maxTile && size/2 < d.k; size *= 2 {
			moved(edges[0], func(_, k int) int { return k ^ size/2 }, false, "the address in @ is that of k XOR %d", size/2)
			moved(edges[0], func(_, k int) int { return k ^ (size - 1) }, false, "each %d elements of @ are read backwards", size)
			moved(edges[0], func(_, k int) int { return k & (size - 1) }, false, "the first tile of %d along K is repeated: the address in @ never advances", size)
		}
		for step := 1; step <= maxTile && step < d.k; step *= 2 {
			for i, e := range edges[:4] {
				moved(e, func(_, k int) int { return k - step }, i == 3, "a stale tile is repeated: the address in @ is that of k-%d", step)
				moved(e, func(_, k int) int { return k + step }, i == 3, "the address in @ is that of k+%d", step)
			}
		}
		for chunk := 2; chunk <= 32; chunk *= 2 {
			for _, s := range [][2]int{{1, 2}, {1, 4}, {1, 8}, {1, 16}, {2, 4}, {2, 8}, {4, 2}, {4, 4}} {
				moved(edges[0], func(line, k int) int { return k ^ line>>(s[0]/2)&(s[1]-1)*chunk }, false, "the address in @ has a swizzle that the data lacks: k XOR %d·(line/%d mod %d)", chunk, s[0], s[1])
			}
		}
		for _, m := range lineMaps("line", in.codes.lines) {
			l.add(CausePermuted, func(in *input, line, k int) float64 {
				line = m.other(line, in.codes.lines)
				return d.peek(&in.codes, line, k) * in.scale(min(max(line, 0), in.codes.lines-1), k)
			}, "the rows of A or columns of B are permuted in @: %s", m.text)
			if in.scaled {
				l.add(CausePermuted, func(in *input, line, k int) float64 {
					return d.peek(&in.codes, m.other(line, in.codes.lines), k) * in.scale(line, k)
				}, "the rows of A or columns of B are permuted in the elements of @, but not its scales: %s", m.text)
			}
		}
		if in == d.a && d.groups != nil {
			l.add(CausePermuted, func(in *input, line, k int) float64 { return in.value(d.rowInGroup(line), k) }, "the rows of A lack the offset of the expert's first row")
		}
	})
	for i, f := range faults {
		if f.kind == CauseMisread && f.read[0] != nil && f.read[1] != nil { // the products are right ones, but some come twice
			faults[i].kind = CauseRepeated
		}
	}
	return faults
}

// layoutFaults read an operand's memory in another order.
func (d *diagnosis) layoutFaults() []fault {
	return d.eachOperand(func(l *operandFaults, in *input) {
		for _, o := range otherOrders(&in.codes) {
			l.add(CauseOperandLayout, func(in *input, line, k int) float64 {
				return d.peekAt(&in.codes, o.offset(line, k)) * in.scale(line, k)
			}, "the elements of @ are read in the wrong layout: %s", o.text)
		}
	})
}

// An otherOrder is a way to find element (line, k) in memory.
type otherOrder struct {
	text   string
	offset func(line, k int) int
}

// offsetsIn returns l.Offset, made faster for reading along a line. In every layout an offset is that of its line plus that of its k.
func offsetsIn(l layout.Layout) func(line, k int) int {
	lastLine, start := 0, 0
	var along []int
	return func(line, k int) int {
		if line != lastLine {
			lastLine = line
			start, _ = l.Offset(line, 0)
		}
		if k > maxTile*maxTile { // too many to keep for every layout
			offset, _ := l.Offset(0, k)
			return start + offset
		}
		for len(along) <= k {
			offset, _ := l.Offset(0, len(along))
			along = append(along, offset)
		}
		return start + along[k]
	}
}

// otherOrders returns the strides and the layouts in which a kernel may expect a plane.
func otherOrders(p *plane) (orders []otherOrder) {
	for _, kAcross := range []bool{true, false} {
		length, other, text := p.depth, p.lines, "with K along its rows"
		if !kAcross {
			length, other, text = other, length, "with K down its columns"
		}
		strided := func(stride int, how string) {
			orders = append(orders, otherOrder{"row-major, " + text + how, func(line, k int) int {
				if !kAcross {
					line, k = k, line
				}
				return line*stride + k
			}})
		}
		strided(length, " and no padding")
		for _, stride := range []int{length - 1, length + 1, length / 2, 2 * length, other} {
			strided(stride, fmt.Sprintf(" and a stride of %d", stride))
		}
		for multiple := 2; multiple <= maxTile; multiple *= 2 {
			if length%multiple != 0 {
				strided(parallel.RoundUp(length, multiple), fmt.Sprintf(" and its stride padded to a multiple of %d", multiple))
			}
		}
	}
	depths := []int{p.depth}
	if p.file != nil && p.file.depth() != p.depth {
		depths = append(depths, p.file.depth())
	}
	for _, order := range layout.Orders()[layout.NZ:] {
		for i, depth := range depths {
			for _, c0 := range []int{0, 16, 32} {
				for _, kAcross := range []bool{true, false} {
					rows, cols, text := p.lines, depth, "with K along its rows"
					if !kAcross {
						rows, cols, text = cols, rows, "with K down its columns"
					}
					l, err := layout.New(order, p.typ.Packed(), rows, cols, layout.Options{C0: c0})
					if err != nil {
						continue
					}
					if c0 != 0 {
						text += fmt.Sprintf(" and lines of %d", c0)
					}
					if !kAcross {
						l = l.Transposed()
					}
					orders = append(orders, otherOrder{fmt.Sprintf("%v, %s%s", order, text, []string{"", ", padded"}[i]), offsetsIn(l)})
				}
			}
		}
	}
	return orders
}
