package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// maxPanels is the most panels that are multiplied at once: their sums take 24 of the 32 registers.
const maxPanels = 4

// microKernel512 takes the panels four at a time, and those that are left together.
// Every sum meets its products in the order that it does under AVX2.
func (p precision) microKernel512() {
	c, b, left := walk("c", 0), walk("b", 0), integer("panels")
	for panels := maxPanels; panels > 0; panels-- {
		takePanels(left, panels, func() { p.tile512(c, b, panels) })
	}
}

// tile512 multiplies MR rows of A by some panels, and moves c and b past them.
func (p precision) tile512(c, b cursor, panels int) {
	out, in := newRows(c.Base, stride("ldc", p.size)), newRows(b.Base, stride("kc", 64))
	t := tile{precision: p, width: zmm, out: out}
	start := splat64(0)
	if p.size == 8 {
		start = splat64(1 << 63)
	}
	for range mr * panels {
		t.sums = append(t.sums, op512(VPBROADCASTQ, start))
	}
	for i := range t.sums {
		PREFETCHT1(t.place(i))
	}

	a, nextStrip := walk("a", 8*p.size), walk("a", 8*8*p.size)
	step := func(k int) { t.multiplyAdd(a, in, k) }
	b.bits = 64 * 8
	loop(integer("kc"), unroll, func() {
		for k := range unroll {
			step(k)
		}
		for at := 0; at < unroll*nextStrip.bits/8; at += 64 {
			PREFETCHT1(nextStrip.Offset(mr*rowPitch*p.size + at))
		}
	}, a, b, nextStrip)
	rest := integer("kc")
	ANDQ(U8(unroll-1), rest)
	loop(rest, 1, func() { step(0) }, a, b)

	t.store(integer("add"))
	ADDQ(U32(64*panels), c.Base)
	LEAQ(in.at(panels-1), b.Base) // b is at the end of the first panel
}

// tallKernel512 multiplies 2·MR rows of A by a pair of panels at a time, and so reads B half as often from the second-level cache.
func (p precision) tallKernel512() {
	c, b, ldc := walk("c", 2*64*8), walk("b", 64*8), stride("ldc", p.size)
	next, later := walk("a", 8*8), walk("later", 8*4*laterPace)
	loop(integer("pairs"), 1, func() {
		second := cursor{Mem{Base: stride("kc", 64)}, b.bits}
		ADDQ(b.Base, second.Base)
		var sums [2 * mr][2]Op
		for i := range sums {
			sums[i] = [2]Op{zero512(), zero512()}
		}
		eachSum := func(use func(sum Op, place Mem)) {
			row := clone(c.Base)
			for i := range sums {
				use(sums[i][0], Mem{Base: row})
				use(sums[i][1], Mem{Base: row, Disp: 64})
				ADDQ(ldc, row)
			}
		}
		eachSum(func(_ Op, place Mem) { PREFETCHT1(place) })
		a := walk("a", 8*p.size)
		step := func(k int) {
			var row [2]Op
			for j, panel := range []cursor{b, second} {
				PREFETCHT0(panel.Offset(k*cacheLine + 512))
				row[j] = op512(VMOVUPS, panel.Offset(k*cacheLine))
			}
			for i := range sums {
				x := op512(p.broadcast, a.Offset((i*rowPitch+k)*p.size))
				p.fma(row[0], x, sums[i][0])
				p.fma(row[1], x, sums[i][1])
			}
		}
		loop(integer("kc"), unroll, func() {
			for k := range unroll {
				step(k)
			}
			PREFETCHT1(next.Offset(2 * mr * rowPitch * p.size)) // the next rows of A, a little at a time
			for at := 0; at < unroll*later.bits/8; at += cacheLine {
				PREFETCHT1(later.Offset(at))
			}
		}, a, b, second, next, later)
		rest := integer("kc")
		ANDQ(U8(unroll-1), rest)
		loop(rest, 1, func() { step(0) }, a, b, second)
		p.storeSums(zmm, integer("add"), eachSum)
		MOVQ(second.Base, b.Base)
	}, c)
}
