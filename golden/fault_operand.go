package golden

import (
	"fmt"
	"math"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
)

// An operandFault is a fault in reading one operand, which a kernel may have for A, for B or for both.
type operandFault struct {
	kind     CauseKind
	text     string // with @ for the operand's name
	read     misread
	searched bool
}

type operandFaults []operandFault

func (l *operandFaults) add(kind CauseKind, read misread, text string, args ...any) {
	*l = append(*l, operandFault{kind: kind, text: fmt.Sprintf(text, args...), read: read})
}

// search says that the last fault may also be confined to a part of K.
func (l operandFaults) search() { l[len(l)-1].searched = true }

// eachOperand returns the faults that list gives for A and for B, and for both where their descriptions agree.
func (d *diagnosis) eachOperand(list func(l *operandFaults, in *input)) (faults []fault) {
	var lists [2]operandFaults
	list(&lists[0], d.a)
	list(&lists[1], d.b[0])
	ofB := map[string]misread{}
	for _, f := range lists[1] {
		ofB[f.text] = f.read
	}
	add := func(f operandFault, name string, a, b misread) {
		faults = append(faults, fault{kind: f.kind, text: strings.ReplaceAll(f.text, "@", name), read: [2]misread{a, b}, searched: f.searched})
	}
	for i := range max(len(lists[0]), len(lists[1])) { // in step, so that the likelier faults of both come first
		if i < len(lists[0]) {
			add(lists[0][i], "A", lists[0][i].read, nil)
		}
		if i < len(lists[1]) {
			add(lists[1][i], "B", nil, lists[1][i].read)
		}
		if i < len(lists[0]) && ofB[lists[0][i].text] != nil {
			add(lists[0][i], "both A and B", lists[0][i].read, ofB[lists[0][i].text])
		}
	}
	return faults
}

// paddingFaults read on to the end of a tile. The kernel may mask an operand's elements, or keep its scales in range.
func (d *diagnosis) paddingFaults() (faults []fault) {
	const rawElements, rawScales = 1, 2
	read := func(raw int) misread {
		return func(in *input, line, k int) (x float64) {
			if raw&rawElements != 0 {
				x = d.peek(&in.codes, line, k)
			}
			if raw&rawScales != 0 && in.scaled {
				return x * d.peek(&in.scales, line/in.block.Rows, k/in.block.Cols)
			}
			return x * in.scale(line, d.k-1)
		}
	}
	for tile, last := 2, d.k; tile <= maxTile && d.k > 0; tile *= 2 {
		end := parallel.RoundUp(d.k, tile)
		for ways := 15; ways > 0 && end > last; ways-- {
			a, b := ways&3, ways>>2
			what := "the padding is read"
			if a&b&rawElements == 0 {
				what = "the padding of the scales, or of one operand, is read, and its NaNs spoil the zeros that mask the rest"
			}
			faults = append(faults, fault{kind: CausePadding, text: what, read: [2]misread{read(a), read(b)}, within: kSet{from: d.k, to: end}, beyond: end})
		}
		last = end
	}
	return faults
}

// elementFaults decode the right codes wrongly.
func (d *diagnosis) elementFaults() []fault {
	return d.eachOperand(func(l *operandFaults, in *input) {
		f := in.codes.format
		values := func(kind CauseKind, change func(x float64) float64, text string, args ...any) {
			l.add(kind, func(in *input, line, k int) float64 { return change(in.element(line, k)) * in.scale(line, k) }, text, args...)
		}
		codes := func(kind CauseKind, decode func(code uint64) float64, text string, args ...any) {
			l.add(kind, func(in *input, line, k int) float64 { return decode(in.codes.at(line, k)) * in.scale(line, k) }, text, args...)
		}
		where := func(holds func(float64) bool, change func(float64) float64) func(float64) float64 {
			return func(x float64) float64 {
				if holds(x) {
					return change(x)
				}
				return x
			}
		}
		zero := func(float64) float64 { return 0 }
		values(CauseSign, math.Abs, "the sign of @ is lost")
		l.search()
		if !f.Integer() {
			subnormal, normal, top := in.codes.isSubnormal, power(f.Emin), func(x float64) bool { return math.Abs(x) >= power(f.Emax) }
			values(CauseFlush, where(subnormal, zero), "the subnormals of @ are flushed to zero")
			l.search()
			values(CauseSign, where(subnormal, math.Abs), "the sign of the subnormals of @ is lost")
			values(CauseDecoding, where(subnormal, func(x float64) float64 { return x / 2 }), "the subnormals of @ are read at half their value")
			for _, share := range []float64{0.5, 1} {
				hidden := func(x float64) float64 { return (x + math.Copysign(normal, x)) * share }
				values(CauseDecoding, where(subnormal, hidden), "the subnormals of @ are given a hidden bit (times %v)", share)
				values(CauseDecoding, where(func(x float64) bool { return math.Abs(x) < normal }, hidden), "the subnormals and zeros of @ are given a hidden bit (times %v)", share)
			}
			values(CauseDecoding, where(top, zero), "the top binade of @ is read as zero")
			below := f.Float64(in.codes.nearest(power(f.Emax)) - 1)
			values(CauseDecoding, where(top, func(x float64) float64 { return math.Copysign(below, x) }), "the top binade of @ is clamped to %v", below)
			values(CauseDecoding, where(top, func(x float64) float64 { return x * math.Inf(1) }), "the top binade of @ is read as infinite")
		}
		for lost := 1; lost <= max(f.Mant, min(f.Precision()-1, 4)); lost++ {
			codes(CauseLowBits, func(code uint64) float64 { return in.codes.value(code >> lost << lost) }, "the low bits of @ are lost: the last %d of each code", lost)
		}
		for _, t := range lowp.Types() {
			other := newOperand(lowp.MatrixOfBytes(t, 0, 0, nil))
			if t.Bits() == f.Bits && t != in.codes.typ && !t.IsPacked() {
				codes(CauseType, other.value, "the %v codes of @ are read as %v%s", in.codes.typ, t, fnuzHint(in.codes.typ, t))
			}
			if t == lowp.BF16 || t == lowp.F16 || t.Bits() == 8 && t.IsFloat() && f.Bits > 8 {
				l.add(CauseLowBits, func(in *input, line, k int) float64 { return roundTo(t, in.value(line, k), lowp.Mode{}) }, "the values of @ pass through %v, which loses their low bits or their range", t)
			}
		}
		for code := uint64(1); f.Bits <= 4 && code <= f.Mask(); code++ { // a wrong entry in a table
			for other := range f.Mask() + 1 {
				from, to := f.Float64(code), f.Float64(other)
				values(CauseDecoding, where(func(x float64) bool { return x == from }, func(float64) float64 { return to }), "the value %v of @ is decoded as %v", from, to)
				if from > 0 && to >= 0 {
					values(CauseDecoding, where(func(x float64) bool { return math.Abs(x) == from }, func(x float64) float64 { return math.Copysign(to, x) }), "the values ±%v of @ are decoded as ±%v", from, to)
				}
			}
		}
	})
}

func (o *operand) nearest(x float64) uint64 {
	code, _ := o.rounder.Round(format.FromFloat64(x), 0)
	return code
}

func fnuzHint(stored, read lowp.Type) string {
	switch storedFNUZ, readFNUZ := strings.HasSuffix(stored.String(), "fnuz"), strings.HasSuffix(read.String(), "fnuz"); {
	case readFNUZ && !storedFNUZ:
		return ": FNUZ for OCP"
	case storedFNUZ && !readFNUZ:
		return ": OCP for FNUZ"
	}
	return ""
}

// An edge is what a kernel finds beyond the end of a line.
type edge struct {
	text string
	read func(d *diagnosis, p *plane, line, k int) float64
}

var edges = []edge{
	{"", (*diagnosis).peek},
	{", or the nearest", func(d *diagnosis, p *plane, line, k int) float64 { return d.peek(p, line, min(max(k, 0), p.depth-1)) }},
	{", wrapping round", func(d *diagnosis, p *plane, line, k int) float64 { return d.peek(p, line, (k%p.depth+p.depth)%p.depth) }},
	{", or 0 past the end", func(d *diagnosis, p *plane, line, k int) float64 { return d.peekOr(0, p, line, k) }},
	{", or 1 past the end", func(d *diagnosis, p *plane, line, k int) float64 { return d.peekOr(1, p, line, k) }},
}

func (d *diagnosis) peekOr(outside float64, p *plane, line, k int) float64 {
	if k < 0 || k >= p.depth {
		return outside
	}
	return d.peek(p, line, k)
}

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

func (d *diagnosis) rowInGroup(row int) int {
	group, _ := d.groups.of(row)
	return row - d.rowsOf(group).start
}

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
