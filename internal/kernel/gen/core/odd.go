package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// toOdd makes odd the rounded values that are inexact, first moving toward zero those that went away from it. Both are masks.
func toOdd(rounded, inexact, wentAway Op) Op {
	return op3(VPOR, op(VPSRLD, U8(31), inexact), op(VPADDD, wentAway, rounded))
}

func roundToOdd() {
	const greater, unequal, evenWords = 0x1E, 0x0C, 0x88
	dst, src, abs := walk("dst", 32), walk("src", 64), load(splat64(1<<63-1))
	stream("dst", 8, func() {
		var rounded [2]reg.VecVirtual
		var inexact, wentAway [2]Op
		for i := range rounded {
			x := load(src.vector(i))
			rounded[i] = YMM()
			VCVTPD2PSY(x, rounded[i].AsX())
			back := op(VCVTPS2PD, rounded[i].AsX())
			inexact[i] = op(VCMPPD, U8(unequal), x, back)
			wentAway[i] = op(VCMPPD, U8(greater), op3(VPAND, abs, x), op3(VPAND, abs, back))
		}
		join := func(masks [2]Op) Op { return op(VPERMQ, U8(packed), op(VSHUFPS, U8(evenWords), masks[1], masks[0])) }
		VINSERTI128(U8(1), rounded[1].AsX(), rounded[0], rounded[0])
		VMOVUPS(toOdd(rounded[0], join(inexact), join(wentAway)), dst.Mem)
	}, dst, src)
}

func mulToOdd() {
	const unequal = 0x0C
	elementwise(func(x Mem, acc Op) Op {
		product := op(VMULPS, x, acc)
		lost := into(acc, VFMSUB132PS, x, product)
		inexact := op(VCMPPS, U8(unequal), zero(), lost)
		return toOdd(product, inexact, op3(VPAND, inexact, op(VPSRAD, U8(31), op3(VPXOR, product, lost))))
	})
}
