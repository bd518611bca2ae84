package main

import "fmt"

// The shape of the block-integer kernels' operands, as declared in package kernel.
const (
	blockIntKC    = 512
	blockIntPitch = blockIntKC + 4*blockIntKC/16
)

// dotKernels are the integer micro-kernels whose B is packed in panels of 16 columns, with four bytes to a word.
func dotKernels() {
	const parameters = "c []int32, ldc int, start []int32, lds int, a []int32, lda int, b []int32, kc, panels int, " +
		"ahead []byte, aheadPitch int, final []byte, finalPitch int"
	define("multiplyRowsSSDot", parameters, func() { multiplyWords(mr, sdotLane) })
	define("multiplyRowSSDot", parameters, func() { multiplyWords(1, sdotLane) })
	define("multiplyRowsUUDot", parameters, func() { multiplyWords(mr, udotLane) })
	define("multiplyRowUUDot", parameters, func() { multiplyWords(1, udotLane) })
	for _, block := range []int{16, 32} {
		define(fmt.Sprint("blockIntMultiply", block, "Dot"), "c []float32, ldc int, a, b []byte, blocks, panels int", func() { blockIntMultiply(block) })
		define(fmt.Sprint("blockIntOffsets", block, "Dot"), "panel []byte, blocks int, offset uint32", func() { blockIntOffsets(block) })
	}
}

// fourWords adds the products of a vector of each row and four lines of b, from a line on.
func fourWords(sums, rows []vec, b gp, line int, dot func(lane int) instruction) {
	for i := range 4 * panelVectors {
		scope(func() {
			weights := b.load(line*panelVectors + i)
			for row, x := range rows {
				dot(i/panelVectors).to(sums[row*panelVectors+i%panelVectors], weights, x)
			}
		})
	}
}

// multiplyWords leaves prefetching to the processor.
func multiplyWords(rows int, dot func(lane int) instruction) {
	c, start, b := walk("c", 64*8), walk("start", 64*8), walk("b", 64*8)
	eachSum := func(first gp, pitch string, do func(row gp, i int)) {
		row, step := move(first), stride(pitch, s4)
		for i := range rows * panelVectors {
			if do(row, i); i%panelVectors == panelVectors-1 {
				emit("ADD %v, %v", step, row)
			}
		}
	}
	loop(integer("panels"), 1, func() {
		sums := newVecs(rows * panelVectors)
		scope(func() { eachSum(start.gp, "lds", func(row gp, i int) { row.loadTo(sums[i], i%panelVectors) }) })
		scope(func() {
			a, lda := []cursor{walk("a", 0)}, stride("lda", s4)
			for len(a) < rows {
				a = append(a, cursor{gp: newGP()})
				emit("ADD %v, %v, %v", lda, a[len(a)-2].gp, a[len(a)-1].gp)
			}
			loop(integer("kc"), 4, func() {
				x := newVecs(rows)
				for i, row := range a {
					emit("FMOVQ.P 16(%v), %s", row.gp, x[i].scalar())
				}
				fourWords(sums, x, b.gp, 0, dot)
			}, b)
		})
		eachSum(c.gp, "ldc", func(row gp, i int) { row.store(i%panelVectors, sums[i]) })
	}, c, start, b) // a spare line follows each panel
}

// blockIntMultiply flips the sign bits of A's unsigned bytes, which leaves each element plus its offset
// less 128. A block's sums start from the line that undoes that. The totals are in the frame.
func blockIntMultiply(block int) {
	const tile = mr * panelVectors
	c, b, totals, signs := walk("c", 64*8), walk("b", 16*block*8), frame(tile), splat(b16, 0x80)
	loop(integer("panels"), 1, func() {
		totals.clear(0, tile)
		a, aScales, blocks, lines := walk("a", block*8), walk("a", 32), integer("blocks"), cursor{newGP(), 128 * 8}
		emit("ADD %v<<%d, %v, %v", blocks, block/16+7, b.gp, lines.gp) // 256 or 512 bytes for each block
		loop(blocks, 1, func() {
			sums := newVecs(tile)
			for i, sum := range sums {
				lines.loadTo(sum, i%panelVectors)
			}
			for step := range block / 16 {
				scope(func() {
					var x []vec
					for row := range mr {
						x = append(x, eor.on(a.load(row*blockIntPitch/16+step), signs))
					}
					fourWords(sums, x, b.gp, 4*step, sdotLane)
				})
			}
			scales := []vec{lines.load(4), lines.load(5), lines.load(6), lines.load(7)}
			for row := range mr {
				scope(func() {
					rowScale := aScales.loadWord(row*blockIntPitch + blockIntKC)
					for v, scale := range scales {
						addBlock(totals, row*panelVectors+v, sums[row*panelVectors+v], scale, rowScale)
					}
				})
			}
		}, a, aScales, b, lines)
		emit("MOVD %v, %v", lines.gp, b.gp)
		addToC(c.gp, mr, 0, panelVectors, totals.load)
	}, c)
}

func blockIntOffsets(block int) {
	b, blocks, lines, offset := walk("panel", 16*block*8), integer("blocks"), cursor{newGP(), 128 * 8}, newGP()
	emit("ADD %v<<%d, %v, %v", blocks, block/16+7, b.gp, lines.gp)
	emit("MOVWU %s, %v", address(parameter("offset")), offset)
	moved := splat(b16, 0x80)
	eor.on(moved, offset.spread(s4))
	loop(blocks, 1, func() {
		sums := zeros(panelVectors)
		for step := range block / 16 {
			fourWords(sums, []vec{moved}, b.gp, 4*step, sdotLane)
		}
		for v, sum := range sums {
			lines.store(v, neg32.on(sum))
		}
	}, b, lines)
}
