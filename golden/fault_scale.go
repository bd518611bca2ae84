package golden

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
)

// scaleFaults give the right elements the wrong scales.
func (d *diagnosis) scaleFaults() []fault {
	return d.eachOperand(func(l *operandFaults, in *input) {
		if !in.scaled || d.k == 0 {
			return
		}
		scales := func(kind CauseKind, scale func(in *input, line, block int) float64, text string, args ...any) {
			var last struct { // a line is read in order, so its scale is found once a block
				in      *input
				line    int
				ks      span
				scale   float64
				unknown bool
			}
			l.add(kind, func(in *input, line, k int) float64 {
				if in != last.in || line != last.line || !last.ks.has(k) {
					block := k / in.block.Cols
					last.in, last.line, last.ks = in, line, span{k, k + min(in.block.Cols-k%in.block.Cols, d.k)}
					last.scale = scale(in, line/in.block.Rows, block)
					last.unknown = d.unknown
				}
				d.unknown = d.unknown || last.unknown
				return in.element(line, k) * last.scale
			}, text, args...)
		}
		blocks := func(kind CauseKind, e edge, other func(block int) int, text string, args ...any) {
			scales(kind, func(in *input, line, block int) float64 { return e.read(d, &in.scales, line, other(block)) }, text+e.text, args...)
		}
		for _, way := range factorFaults {
			scales(CauseScaleValue, func(in *input, line, block int) float64 { return way.change(d.peek(&in.scales, line, block)) }, "the scale of @ %s", way.text)
			l.search()
		}
		d.scaleDecodingFaults(in, scales)
		depth := in.scales.depth
		blocks(CauseScaleStale, edges[0], func(int) int { return 0 }, "the scales of @ are stale: every block takes the first one's")
		l.search()
		blocks(CauseScaleStale, edges[0], func(int) int { return depth - 1 }, "the scales of @ are stale: every block takes the last one's")
		for n := 2; n < min(depth, 17); n *= 2 {
			blocks(CauseScaleStale, edges[0], func(b int) int { return b - b%n }, "the scales of @ are stale: each %d blocks take the first one's", n)
			blocks(CauseScaleStale, edges[1], func(b int) int { return b | (n - 1) }, "the scales of @ are stale: each %d blocks take the last one's", n)
			blocks(CauseScaleStale, edges[0], func(b int) int { return b % n }, "the scales of @ are stale: block b takes that of block b mod %d", n)
		}
		for _, shift := range []int{-1, 1, -2, 2, -3, 3, -4, 4, -8, 8} {
			text := "the scales of @ are shifted along K: block b takes that of block b%+d"
			if shift < 0 {
				text = "the scales of @ are shifted along K, or stale: block b takes that of block b%+d"
			}
			for i := 0; i < len(edges) && max(shift, -shift) < depth; i++ {
				if blocks(CauseScaleShifted, edges[i], func(b int) int { return b + shift }, text, shift); i == 1 {
					l.search()
				}
			}
		}
		for _, e := range edges[:2] {
			for _, mask := range []int{1, 2, 3, 4, 7} {
				blocks(CauseScaleSwapped, e, func(b int) int { return b ^ mask }, "the scales of @ are swapped along K: block b takes that of block b XOR %d", mask)
				l.search()
			}
		}
		blocks(CauseScaleSwapped, edges[0], func(b int) int { return b&^3 | b&1<<1 | b>>1&1 }, "the scales of @ are swapped along K: the middle two of each four")
		blocks(CauseScaleSwapped, edges[0], func(b int) int { return depth - 1 - b }, "the scales of @ are swapped along K: they run backwards")
		d.borrowedScaleFaults(in, scales)
		for _, m := range lineMaps("line", in.scales.lines) {
			scales(CauseScaleShifted, func(in *input, line, block int) float64 {
				return d.peek(&in.scales, m.other(line, in.scales.lines), block)
			},
				"the scales of @ are shifted across its rows or columns: %s", m.text)
		}
		if in == d.a && d.groups != nil {
			l.add(CauseScaleShifted, func(in *input, line, k int) float64 { return in.element(line, k) * in.scale(d.rowInGroup(line), k) }, "the scales of A are shifted: they lack the offset of the expert's first row")
		}
		for size := 8; size <= maxTile; size *= 2 {
			for _, e := range edges[:3] {
				l.add(CauseScaleLayout, func(in *input, line, k int) float64 {
					return in.element(line, k) * e.read(d, &in.scales, line/in.block.Rows, k/size)
				}, "the scales of @ are indexed as if their blocks were %d long%s", size, e.text)
			}
			if size != in.block.Cols {
				l.add(CauseScaleLayout, func(in *input, line, k int) float64 {
					return in.element(line, k) * d.peekAt(&in.scales, line/in.block.Rows*parallel.Parts(d.k, size)+k/size)
				}, "the scales of @ are laid out as if their blocks were %d long", size)
			}
		}
		for size := 1; size <= maxTile; size *= 2 {
			l.add(CauseScaleLayout, func(in *input, line, k int) float64 {
				return in.element(line, k) * d.peek(&in.scales, min(line/size, in.scales.lines-1), k/in.block.Cols)
			}, "the scales of @ are indexed as if their blocks spanned %d rows or columns", size)
		}
		for _, o := range otherOrders(&in.scales) {
			scales(CauseScaleLayout, func(in *input, line, block int) float64 { return d.peekAt(&in.scales, o.offset(line, block)) }, "the scales of @ are read in the wrong layout: %s", o.text)
		}
	})
}

type scaleFaultAdder func(kind CauseKind, scale func(in *input, line, block int) float64, text string, args ...any)

func (d *diagnosis) scaleDecodingFaults(in *input, add scaleFaultAdder) {
	changed := func(change func(float64) float64, text string, args ...any) {
		add(CauseScaleValue, func(in *input, line, block int) float64 { return change(d.peek(&in.scales, line, block)) }, text, args...)
	}
	if in.scales.format.Precision() > 1 {
		changed(func(x float64) float64 { return math.Ldexp(1, math.Ilogb(x)) }, "the scales of @ lose their fractions, and are cut to powers of two")
		changed(func(x float64) float64 { return math.Ldexp(1, math.Ilogb(x*(2-0x1p-30))) }, "the scales of @ are raised to powers of two")
	}
	changed(func(x float64) float64 { return roundTo(lowp.F16, x, lowp.Mode{}) }, "the scales of @ pass through f16, which loses their low bits or their range")
	for _, t := range lowp.Types() {
		if other := newOperand(lowp.MatrixOfBytes(t, 0, 0, nil)); t.Bits() == in.scales.typ.Bits() && t != in.scales.typ {
			add(CauseScaleValue, func(in *input, line, block int) float64 { return other.value(in.scales.at(line, block)) }, "the %v scales of @ are read as %v", in.scales.typ, t)
		}
	}
}

// borrowedScaleFaults read the other operand's scales.
func (d *diagnosis) borrowedScaleFaults(in *input, add scaleFaultAdder) {
	if !d.a.scaled || !d.b[0].scaled {
		return
	}
	other := &d.a.scales
	if in == d.a {
		other = &d.b[0].scales
	}
	const text = "the scales are swapped: for @ the other operand's are read"
	add(CauseScaleSwapped, func(_ *input, line, block int) float64 { return d.peek(other, line, block) }, text)
	add(CauseScaleSwapped, func(_ *input, line, block int) float64 { return d.peek(other, line%other.lines, block) }, text+", wrapping round")
	add(CauseScaleSwapped, func(_ *input, line, block int) float64 { return d.peek(other, min(line, other.lines-1), block) }, text+", or the nearest")
	add(CauseScaleSwapped, func(in *input, line, block int) float64 {
		offset, _ := in.scales.offset(line, block)
		return d.peekAt(other, offset)
	}, text+", at the same offsets")
}
