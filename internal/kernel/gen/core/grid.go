package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

func gridKernels() { kernel("gridErrors", "sums, src, factors []float32, p *[4]uint32", gridErrors) }

// gridErrors takes four runs of 16 at a time, whose horizontal sums then share their additions.
func gridErrors() {
	p := words("p", 4)
	lowest, highest, least, magic, exponent := load(p[0]), load(p[1]), load(p[2]), load(p[3]), load(splat(infinity))
	sums, src, factors := walk("sums", 32/16), walk("src", 32), walk("factors", 32/16)
	square := func(values Mem, factor Op) Op {
		x := op(VMULPS, values, factor)
		clamped := op(VMINPS, highest, op(VMAXPS, lowest, x))
		addend := op(VPADDD, magic, op(VPMAXUD, least, op3(VPAND, exponent, clamped)))
		distance := op(VSUBPS, op(VSUBPS, addend, op(VADDPS, addend, clamped)), x)
		return op(VMULPS, distance, distance)
	}
	run := func(i int) Op {
		factor := op(VBROADCASTSS, factors.Offset(4*i))
		return op(VADDPS, square(src.vector(2*i), factor), square(src.vector(2*i+1), factor))
	}
	loop(length("src"), 64, func() {
		halves, total := op3(VHADDPS, op3(VHADDPS, run(3), run(2)), op3(VHADDPS, run(1), run(0))), XMM()
		VEXTRACTI128(U8(1), halves, total)
		VADDPS(halves.AsX(), total, total)
		VADDPS(sums.Mem, total, total)
		VMOVUPS(total, sums.Mem)
	}, sums, src, factors)
}
