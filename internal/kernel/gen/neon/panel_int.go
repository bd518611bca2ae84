package main

import "fmt"

// The layout of an arranged row of A, as declared in package kernel.
const (
	arrangedScales = 2*blockIntKC + 4*blockIntKC/16
	arrangedPitch  = arrangedScales + 4*blockIntKC/16 + 64
)

// intStep is the shorter of the two lengths of a block, and a vector of A.
const intStep = 16

func panelIntKernels() {
	for _, kind := range weightKinds[:2] {
		for _, rows := range []int{1, 2, 4, 8} {
			define(fmt.Sprint("panel", kind.name, "Intsx", rows, "Dot"), panelParameters, func() { newPanel(kind, rows*lineVectors).intKernel(rows) })
		}
	}
	// Of each eight elements the even ones meet the low nibbles, and the odd ones the high nibbles.
	define("arrangeNibbleDot", "dst, src []byte, k, block, bias int", func() {
		const evenThenOdd = 0x0705030106040200
		dst, src, order := walk("dst", 8), walk("src", 8), zip1(d2).on(splat(d2, evenThenOdd), splat(d2, evenThenOdd+0x0808080808080808))
		loop(integer("k"), intStep, func() { dst.store(0, tbl1.on(src.load(0), order)) }, dst, src)
	})
}

// intKernel keeps a block's integer sums in registers, and the float32 totals in the frame.
// Both operands are signed, so the sums start from zero.
func (p *panel) intKernel(rows int) {
	p.frame.clear(frameTotals, rows*lineVectors)
	p.rewind()
	var split func(vec) [2]vec
	if p.bits == 4 {
		split = p.nibbles()
	}
	a, aScales, block, left := walk("a", 0), walk("a", 0), integer("block"), integer("k")
	vectors, top := min(lineVectors, sumsTogether/rows), newLabel("block")
	place(top)
	p.nextScales(block.String(), 0, lineVectors)
	for first := 0; first < lineVectors; first += vectors {
		scope(func() {
			sums, short := zeros(rows*vectors), newLabel("short")
			scope(func() { p.dots(sums, a.gp, 0, first, vectors, split) })
			emit("CMP $%d, %v", intStep, block)
			emit("BEQ %s", short)
			scope(func() { p.dots(sums, a.gp, 1, first, vectors, split) })
			place(short)
			var rowScales []vec
			for row := range rows {
				rowScales = append(rowScales, aScales.loadWord(row*arrangedPitch+arrangedScales))
			}
			for v := first; v < first+vectors; v++ {
				scope(func() {
					scale := p.scale(v)
					for row := range rows {
						addBlock(p.frame, frameTotals+row*lineVectors+v, sums[row*vectors+v-first], scale, rowScales[row])
					}
				})
			}
		})
	}
	emit("ADD %v<<%d, %v", block, p.bits/4+3, p.codes.gp) // 16 or 32 bytes for each element
	emit("ADD %v, %v", block, a.gp)
	emit("ADD $4, %v", aScales.gp)
	emit("SUBS %v, %v", block, left)
	emit("BGT %s", top)
	addToC(walk("c", 0).gp, rows, 0, lineVectors, func(i int) vec { return p.frame.load(frameTotals + i) })
}

// dots adds the products of one step of a block. Split is nil if the weights are bytes already.
func (p *panel) dots(sums []vec, a gp, step, first, vectors int, split func(vec) [2]vec) {
	var x []vec
	for row := range len(sums) / vectors {
		x = append(x, a.load(row*arrangedPitch/16+step))
	}
	lines := intStep * p.bits / 32
	for i := range lines * vectors {
		line, v := i/vectors, i%vectors
		scope(func() {
			words := []vec{p.line(step*lines+line, first+v)}
			if split != nil {
				both := split(words[0])
				words = both[:]
			}
			for j, weights := range words {
				for row := range x {
					sdotLane(line*len(words)+j).to(sums[row*vectors+v], weights, x[row])
				}
			}
		})
	}
}

// addBlock adds a block's integer sum, times its columns' scales and then its row's, to a total in memory.
func addBlock(totals gp, total int, sum, scales, rowScale vec) {
	scope(func() {
		fmul(s4).on(scvtf32.on(sum), scales)
		totals.store(total, fmlaLane(0).to(totals.load(total), sum, rowScale))
	})
}
