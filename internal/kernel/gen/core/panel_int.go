package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// The layout of an arranged row of A, as declared in package kernel.
const (
	arrangedStarts = 2 * blockIntKC
	arrangedScales = arrangedStarts + 4*blockIntKC/16
	arrangedPitch  = arrangedScales + 4*blockIntKC/16 + 64
)

// intStep is the shorter of the two lengths of a block.
const intStep = 16

// A panelProduct is a way to multiply one kind of weights by arranged rows.
type panelProduct struct {
	weightKind
	// perWord is the number of A's elements in the word that a row offers to all columns at a time.
	perWord int
	// operands returns a function that gives, for vector v of the columns, the weights that meet word i of a step.
	operands func(p *panel) func(words Mem, i, v int) Op
	// accumulate and widen, where they are not nil, replace the unit's.
	accumulate func(p *panel, sum, weights, x Op)
}

// Nibbles become unsigned bytes by a table. A's even elements meet the low ones, and its odd elements the high ones.
var nibbleProduct = panelProduct{weightKinds[0], 4, func(p *panel) func(Mem, int, int) Op {
	mask, numbers := p.everyLane(0x0F0F0F0F), p.everyRow(p.constants.Offset(unsignedAt))
	return func(words Mem, i, v int) Op { return p.nibble(p.line(words, i/2, v), i%2, mask, numbers) }
}, nil}

// With VNNI, int8 become unsigned by adding 128.
var byteProduct = panelProduct{weightKinds[1], 4, func(p *panel) func(Mem, int, int) Op {
	signs := p.everyLane(0x80808080)
	return func(words Mem, i, v int) Op { return p.op(VXORPS, p.line(words, i, v), signs) }
}, nil}

// Without it a pair of their products could saturate 16 bits, so both sides are widened to int16.
var pairProduct = panelProduct{weightKinds[1], 2, func(p *panel) func(Mem, int, int) Op {
	return func(words Mem, i, v int) Op {
		x := p.op(VMOVUPS, p.line(words, i/2, v))
		if i%2 == 0 {
			VPSLLW(U8(8), x, x)
		}
		return into(x, VPSRAW, U8(8), x)
	}
}, func(p *panel, sum, weights, x Op) { VPADDD(p.op(VPMADDWD, weights, x), sum, sum) }}

func panelIntKernels() {
	narrow, wide := []int{1, 2, 4}, []int{1, 2, 4, 8, 12}
	for _, set := range []struct {
		blockIntUnit
		bytes panelProduct
		rows  []int
	}{{wordUnit, pairProduct, narrow}, {narrowVNNIUnit, byteProduct, narrow}, {wideWordUnit, pairProduct, wide}, {vnniUnit, byteProduct, wide}} {
		for _, product := range []panelProduct{nibbleProduct, set.bytes} {
			one := func() *panel { return newPanel(set.width, product.weightKind) }
			function("twoPanels"+product.name+"Ints"+set.suffix, twoParameters, func() { product.kernel(set.blockIntUnit, one().andAnother(), 1) })
			for _, rows := range set.rows {
				function(fmt.Sprint("panel", product.name, "Intsx", rows, set.suffix), panelParameters, func() { product.kernel(set.blockIntUnit, []*panel{one()}, rows) })
			}
		}
	}
	evenThenOdd, asItIs, byPairs := [2]uint32{0x06040200, 0x07050301}, [2]uint32{0x03020100, 0x07060504}, [2]uint32{0x03010200, 0x07050604}
	const parameters = "dst, src []byte, k, block, bias int"
	kernel("arrangeNibbleWords", parameters, func() { arrange(evenThenOdd, 1, VPMULLW, nil) })
	kernel("arrangeNibbleVNNI", parameters, func() { arrange(evenThenOdd, 1, VPMADDWD, nil) })
	kernel("arrangeInt8VNNI", parameters, func() { arrange(asItIs, 1, VPMADDWD, U32(128)) })
	kernel("arrangeInt8Pairs", parameters, func() { arrange(byPairs, 2, VPMADDWD, U32(0)) })
}

// kernel keeps a block's integer sums in registers, and the float32 totals in the frame.
// It takes several rows of one panel, or one row of several.
func (m panelProduct) kernel(u blockIntUnit, panels []*panel, rows int) {
	p := panels[0]
	p.paced = rows > 1
	totals, nothing := alignedFrame(4*panelCols*rows*len(panels), cacheLine), p.zeros()
	for i := range len(panels) * rows * 2 * p.pairs() {
		VMOVUPS(nothing, totals.Offset(i*p.bytes))
	}
	for _, p := range panels {
		p.rewind()
	}
	a, side, block, left, operand := walk("a", 0), walk("a", 0), integer("block"), AllocLocal(8), m.operands(p)
	MOVQ(integer("k"), left)
	top := newLabel("block")
	Label(top)
	for i, p := range panels {
		p.nextScales(block, false)
		m.block(u, p, rows, a.Mem, side.Mem, block, operand, totals.Offset(4*panelCols*i))
		ADDQ(times(block, panelCols*m.bits/8), p.codes.Base)
	}
	LEAQ(a.Idx(block, uint8(4/m.perWord)), a.Base)
	ADDQ(U8(4), side.Base)
	SUBQ(block, left)
	JG(LabelRef(top))

	eachOutputRow(panels, rows, func(i int, c Mem) {
		for v := range 2 * p.pairs() {
			p.addTo(c.Offset(v*p.bytes), p.op(VMOVUPS, totals.Offset(4*panelCols*i+v*p.bytes)))
		}
	})
}

// block adds one block's scaled sums to the totals. A's elements for it are at a, and its start and scale are found from side.
func (m panelProduct) block(u blockIntUnit, p *panel, rows int, a, side Mem, block Op, operand func(words Mem, i, v int) Op, totals Mem) {
	total := func(row, v int) Mem { return totals.Offset(4*panelCols*row + v*p.bytes) }
	for pair := range p.pairs() {
		sums := make([][2]Op, rows)
		for row := range sums {
			sums[row] = pairOf(func(int) Op { return p.word(side.Offset(row*arrangedPitch + arrangedStarts)) })
		}
		short := newLabel("short")
		for step := range 2 {
			stepBytes := intStep * panelCols * m.bits / 8
			if step == 1 {
				CMPQ(block, U8(intStep))
				JE(LabelRef(short))
			}
			if pair == 0 {
				p.prefetch(intStep, step*stepBytes)
			}
			for i := range intStep / m.perWord {
				weights := pairOf(func(v int) Op { return operand(p.codes.Offset(step*stepBytes), i, 2*pair+v) })
				for row := range sums {
					x := p.word(a.Offset(row*arrangedPitch + 4*(step*intStep/m.perWord+i)))
					for v, sum := range sums[row] {
						if m.accumulate != nil {
							m.accumulate(p, sum, weights[v], x)
						} else {
							u.accumulate(sum, weights[v], x)
						}
					}
				}
			}
		}
		Label(short)
		scales := pairOf(func(v int) Op { return p.op(VMOVUPS, p.scale(2*pair+v)) })
		for row := range sums {
			scale := p.op(VBROADCASTSS, side.Offset(row*arrangedPitch+arrangedScales))
			for v, sum := range sums[row] {
				if m.accumulate == nil {
					u.widen(sum)
				}
				VCVTDQ2PS(sum, sum)
				VMULPS(scales[v], sum, sum)
				VFMADD213PS(total(row, 2*pair+v), scale, sum)
				VMOVUPS(sum, total(row, 2*pair+v))
			}
		}
	}
}

// arrange reorders each eight elements and stores them with the given size. A block's sums start from minus the bias
// times the sum of its elements: multiply leaves that as two 16-bit parts or as one int32, as the kernel keeps it.
func arrange(order [2]uint32, size int, multiply func(...Op), fixedBias Op) {
	dst, src, starts, block := walk("dst", 8*size), walk("src", 8), walk("dst", 0), integer("block")
	bias, factor := integer("bias"), XMM()
	if fixedBias != nil {
		MOVQ(fixedBias, bias)
	}
	NEGQ(bias)
	VMOVQ(bias, factor)
	negated := op(VPBROADCASTW, factor)
	const next = 0x08080808
	shuffle := load(table([8]uint32{order[0], order[1], order[0] + next, order[1] + next, order[0], order[1], order[0] + next, order[1] + next}))
	ones := load(splat(0x01010101))
	loop(integer("k"), 2*intStep, func() {
		x, high := op(VPSHUFB, shuffle, load(src.Mem)), XMM()
		if size == 1 {
			VMOVDQU(x, dst.Mem)
		} else {
			VEXTRACTI128(U8(1), x, high)
			VMOVDQU(op(VPMOVSXBW, x.AsX()), dst.vector(0))
			VMOVDQU(op(VPMOVSXBW, high), dst.vector(1))
		}
		sums := op(VPMADDUBSW, x, ones)
		for _, swap := range []uint8{0x4E, 0xB1} {
			VPADDW(op(VPSHUFD, U8(swap), sums), sums, sums)
		}
		VEXTRACTI128(U8(1), sums, high)
		store := func(sum Op) {
			VMOVD(into(XMM(), multiply, negated.AsX(), sum), starts.Offset(arrangedStarts))
			ADDQ(U8(4), starts.Base)
		}
		long, done := newLabel("long"), newLabel("done")
		CMPQ(block, U8(intStep))
		JNE(LabelRef(long))
		store(sums.AsX())
		JMP(LabelRef(done))
		Label(long)
		VPADDW(sums.AsX(), high, high)
		Label(done)
		store(high)
	}, dst, src)
}
