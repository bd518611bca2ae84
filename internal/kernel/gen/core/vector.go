package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

func magnitude(x Mem) reg.VecVirtual { return op3(VPAND, splat(magnitudeMask), load(x)) }

// elementwise sets each element of acc to what combine makes of it and x's.
func elementwise(combine func(x Mem, acc Op) Op) {
	acc, x := walk("acc", 32), walk("x", 32)
	loop(length("acc"), 16, func() {
		for i := range 2 {
			VMOVUPS(combine(x.vector(i), load(acc.vector(i))), acc.vector(i))
		}
	}, acc, x)
}

func arithmetic(instruction func(...Op)) func() {
	return func() { elementwise(func(x Mem, acc Op) Op { return op(instruction, x, acc) }) }
}

func keepLarger() { elementwise(func(x Mem, acc Op) Op { return op(VPMAXUD, acc, magnitude(x)) }) }

func largest() {
	dst, src, run := walk("dst", 32), walk("src", 32), integer("run")
	loop(length("dst"), 1, func() {
		top, other := zero(), XMM()
		loop(run, 16, func() {
			src.prefetch(16)
			VPMAXUD(op(VPMAXUD, magnitude(src.vector(0)), magnitude(src.vector(1))), top, top)
		}, src)
		VEXTRACTI128(U8(1), top, other)
		for _, swap := range []uint8{0x4E, 0xB1} {
			VPMAXUD(other, top.AsX(), top.AsX())
			VPSHUFD(U8(swap), top.AsX(), other)
		}
		VPMAXUD(other, top.AsX(), other)
		VMOVSS(other, dst.Mem)
	}, dst)
}

func errorSums() {
	const greater = 0x1E
	sums, x, y, limit := pointer("sums"), walk("x", 32), walk("y", 32), walk("limit", 32)
	signal, noise, clipped := load(sums), load(sums.Offset(32)), load(sums.Offset(64))
	one, abs := load(splat64(0x3FF0000000000000)), load(splat64(1<<63-1))
	loop(length("x"), 4, func() {
		want := op(VCVTPS2PD, x.Mem)
		diff := op(VSUBPD, op(VCVTPS2PD, y.Mem), want)
		VADDPD(op(VMULPD, want, want), signal, signal)
		VADDPD(op(VMULPD, diff, diff), noise, noise)
		over := op(VCMPPD, U8(greater), op(VCVTPS2PD, limit.Mem), op3(VPAND, abs, want))
		VADDPD(op3(VPAND, one, over), clipped, clipped)
	}, x, y, limit)
	for i, sum := range []Op{signal, noise, clipped} {
		VMOVUPS(sum, sums.Offset(32*i))
	}
}

func splat64(w uint64) Mem {
	lo, hi := uint32(w), uint32(w>>32)
	return table([8]uint32{lo, hi, lo, hi, lo, hi, lo, hi})
}
