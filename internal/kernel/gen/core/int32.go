package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// The micro-kernels of integer products are float32's, with another multiply-add:
// a 32-bit word of two int16 or four bytes stands where a float32 would.
func int32Kernels() {
	const parameters = "c []int32, ldc int, a, b []int32, kc, panels int, add bool"
	words := func(multiplyAdd func(...Op)) precision {
		return precision{size: 4, broadcast: VPBROADCASTD, fma: multiplyAdd, add: VPADDD, start: zero}
	}
	pairs := func(w width) precision {
		return words(func(operands ...Op) {
			sum := operands[2]
			VPADDD(w.op(VPMADDWD, operands[0], operands[1]), sum, sum)
		})
	}
	function("microKernelInt16AVX2", parameters, pairs(ymm).microKernel)
	function("microKernelInt16AVX512", parameters, pairs(zmm).microKernel512)
	function("microKernelInt8AVXVNNI", parameters, words(VPDPBUSD).microKernel)
	function("microKernelInt8AVX512", parameters, words(VPDPBUSD).microKernel512)
	kernel("interleaveQuads", "dst []int32, src []byte, pitch, kc, cols int", interleaveQuads)
	kernel("flipSignBits", "x []int32", func() {
		x, signs := walk("x", 32), load(splat(0x80808080))
		loop(length("x"), 8, func() { VMOVUPS(op3(VPXOR, x.Mem, signs), x.Mem) }, x)
	})
	kernel("addInt32", "acc, x []int32", func() {
		acc, x := walk("acc", 32), walk("x", 32)
		loop(length("acc"), 8, func() { VMOVUPS(op(VPADDD, x.Mem, load(acc.Mem)), acc.Mem) }, acc, x)
	})
}

// interleaveQuads takes 32 columns of four rows at a time. The low half of each vector is one panel's.
func interleaveQuads() {
	dst, src, pitch, panel := walk("dst", 64*8), walk("src", 0), integer("pitch"), stride("kc", 64)
	loop(integer("kc"), 1, func() {
		to, from := clone(dst.Base), src.fork(8)
		in := newRows(from.Base, pitch)
		loop(integer("cols"), 32, func() {
			in.follow()
			var quad [4]Op
			for i := range quad {
				quad[i] = load(in.at(i))
				PREFETCHT0(in.at(4 + i))
			}
			for h, interleave := range interleaves {
				upper, lower := op(interleave, quad[1], quad[0]), op(interleave, quad[3], quad[2])
				left, right := op(VPUNPCKLWD, lower, upper), op(VPUNPCKHWD, lower, upper)
				for i, place := range []Mem{{Base: to}, {Base: to, Index: panel, Scale: 1}} {
					halves := YMM()
					VPERM2I128(U8(0x20+0x11*i), right, left, halves)
					VMOVUPS(halves, place.Offset(32*h))
				}
			}
			LEAQ(Mem{Base: to, Index: panel, Scale: 2}, to)
		}, from)
		LEAQ(Mem{Base: src.Base, Index: pitch, Scale: 4}, src.Base)
	}, dst)
}
