package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

func int32Kernels() {
	const parameters = "c []int32, ldc int, start []int32, lds int, a []int32, lda int, b []int32, kc, panels int, " +
		"ahead []byte, aheadPitch int, final []byte, finalPitch int"
	pairs := func(w width) func(a, b, sum Op) {
		return func(a, b, sum Op) { VPADDD(w.op(VPMADDWD, a, b), sum, sum) }
	}
	unsignedA := func(a, b, sum Op) { VPDPBUSD(b, a, sum) }
	unsignedB := func(a, b, sum Op) { VPDPBUSD(a, b, sum) }
	for _, k := range []wordKernel{
		{"Int16AVX2", ymm, []int{1}, pairs(ymm)},
		{"Int16AVX512", zmm, []int{4, 2, 1}, pairs(zmm)},
		{"USAVXVNNI", ymm, []int{1}, unsignedA},
		{"SUAVXVNNI", ymm, []int{1}, unsignedB},
		{"USAVX512", zmm, []int{4, 2, 1}, unsignedA},
		{"SUAVX512", zmm, []int{4, 2, 1}, unsignedB},
	} {
		function("multiplyRows"+k.name, parameters, func() { k.emit(6, k.panels) })
		function("multiplyRow"+k.name, parameters, func() { k.emit(1, []int{k.bytes / 16, 1}) })
	}
	kernel("interleaveQuads", "dst []int32, panelPitch int, src []byte, pitch, kc, cols int", interleaveQuads)
	kernel("transposeWords", "dst []int32, src []byte, pitch, kc int", transposeWords)
	kernel("flipSignBits", "dst, src []byte", func() {
		dst, src, signs := walk("dst", 8), walk("src", 8), load(splat(0x80808080))
		loop(length("src"), 32, func() { VMOVUPS(op3(VPXOR, src.Mem, signs), dst.Mem) }, dst, src)
	})
	kernel("extendBytes", "dst []int16, src []byte, keep int", func() {
		dst, src, word := walk("dst", 16), walk("src", 8), XMM()
		VMOVQ(integer("keep"), word)
		keep := op(VPBROADCASTW, word)
		loop(length("src"), 16, func() { VMOVUPS(op3(VPAND, keep, op(VPMOVSXBW, src.Mem)), dst.Mem) }, dst, src)
	})
	kernel("addInt32", "acc, x []int32", func() {
		acc, x := walk("acc", 32), walk("x", 32)
		loop(length("acc"), 8, func() { VMOVUPS(op(VPADDD, x.Mem, load(acc.Mem)), acc.Mem) }, acc, x)
	})
	kernel("floatsOfInt32", "dst []float32, src []int32", func() {
		dst, src := walk("dst", 32), walk("src", 32)
		loop(length("src"), 8, func() { VMOVUPS(op(VCVTDQ2PS, src.Mem), dst.Mem) }, dst, src)
	})
}

// A wordKernel multiplies 32-bit words of two int16 or four bytes. In its name, U and S say
// whether the bytes of A and of B are unsigned or signed.
type wordKernel struct {
	name string
	width
	panels      []int // how many it takes together, most first
	multiplyAdd func(a, b, sum Op)
}

func (k wordKernel) emit(height int, groups []int) {
	b, ahead, left, column := walk("b", 8*cacheLine), walk("ahead", 32), integer("panels"), GP64()
	XORQ(column, column)
	for _, panels := range groups {
		takePanels(left, panels, func() {
			k.tile(height, panels, column, b, ahead)
			ADDQ(U32(cacheLine*panels), column)
		})
	}
}

// tile multiplies rows of A by some panels, from a column on, which counts bytes. It moves b
// past the panels, and ahead past the two rows that it prefetches.
func (k wordKernel) tile(height, panels int, column reg.Register, b, ahead cursor) {
	const wordsPerTurn = 4
	vectors := panels * cacheLine / k.bytes
	matrix := func(base, pitch string, size int) func(sum int) Mem {
		first := walk(base, 0).Base
		ADDQ(column, first)
		r := newRows(first, stride(pitch, size))
		return func(sum int) Mem { return r.at(sum / vectors).Offset(sum % vectors * k.bytes) }
	}
	sums, place := make([]Op, height*vectors), matrix("final", "finalPitch", 1)
	for i := range sums {
		sums[i] = k.op(VPBROADCASTD, splat(0))
		if i*k.bytes%cacheLine == 0 {
			PREFETCHT1(place(i))
		}
	}

	a, aheadPitch := walk("a", 32), integer("aheadPitch")
	panelPitch := stride("kc", cacheLine)
	ADDQ(U8(cacheLine), panelPitch)
	lines, in := newRows(a.Base, stride("lda", 4)), newRows(b.Base, panelPitch)
	loop(integer("kc"), wordsPerTurn, func() {
		lines.follow()
		for word := range wordsPerTurn {
			var row []Op
			for j := range vectors {
				from := in.at(j * k.bytes / cacheLine).Offset(word*cacheLine + j*k.bytes%cacheLine)
				if row = append(row, k.op(VMOVUPS, from)); j*k.bytes%cacheLine == 0 && height > 1 {
					PREFETCHT0(from.Offset(512))
				}
			}
			for i := range height {
				x := k.op(VPBROADCASTD, lines.at(i).Offset(4*word))
				for j, y := range row {
					k.multiplyAdd(x, y, sums[i*vectors+j])
				}
			}
		}
		PREFETCHT1(ahead.Mem)
		PREFETCHT1(ahead.Idx(aheadPitch, 1))
	}, a, b, ahead)
	SUBQ(stride("kc", 4), ahead.Base)
	LEAQ(ahead.Idx(aheadPitch, 2), ahead.Base)
	LEAQ(in.at(panels-1).Offset(cacheLine), b.Base) // b is at the end of the first panel

	place = matrix("start", "lds", 4)
	for i, sum := range sums {
		VPADDD(place(i), sum, sum)
	}
	place = matrix("c", "ldc", 4)
	for i, sum := range sums {
		VMOVUPS(sum, place(i))
	}
}

// interleaveQuads takes 32 columns of four rows at a time. The low half of each vector is one panel's.
func interleaveQuads() {
	dst, src, pitch, panel := walk("dst", 64*8), walk("src", 0), integer("pitch"), stride("panelPitch", 4)
	loop(integer("kc"), 1, func() {
		to, from := clone(dst.Base), src.fork(8)
		in := newRows(from.Base, pitch)
		loop(integer("cols"), 32, func() {
			LEAQ(Mem{Base: from.Base, Index: pitch, Scale: 8}, in.fifth) // the rows two turns on
			var quad [4]Op
			for i := range quad {
				quad[i] = load(in.at(i))
				PREFETCHT1(in.at(4 + i))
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

// transposeWords is done with a cache line of eight rows before it reads the other eight, since all
// sixteen may share a set of the cache. Meanwhile it prefetches the next panel's rows.
func transposeWords() {
	dst, src, pitch := walk("dst", 8*cacheLine), walk("src", 32), integer("pitch")
	in := newRows(clone(src.Base), pitch)
	squares := func(across int) func() {
		return func() {
			MOVQ(src.Base, in.first)
			for eighth := range 4 {
				in.follow()
				for i := 0; i < 8 && eighth >= 2; i++ {
					PREFETCHT1(in.at(i))
				}
				for quad := 0; quad < 2*across && eighth < 2; quad++ {
					var v [4]Op
					for i := range v {
						v[i] = YMM()
						VBROADCASTF128(in.at(i).Offset(16*quad), v[i])
						VINSERTF128(U8(1), in.at(i+4).Offset(16*quad), v[i], v[i])
					}
					for j, interleave := range []func(...Op){VPUNPCKLDQ, VPUNPCKHDQ} {
						upper, lower := op(interleave, v[1], v[0]), op(interleave, v[3], v[2])
						to := dst.Offset((4*quad+2*j)*cacheLine + 32*eighth)
						VMOVUPS(op(VPUNPCKLQDQ, lower, upper), to)
						VMOVUPS(op(VPUNPCKHQDQ, lower, upper), to.Offset(cacheLine))
					}
				}
				LEAQ(Mem{Base: in.first, Index: pitch, Scale: 8}, in.first)
			}
		}
	}
	loop(integer("kc"), 16, squares(2), dst, src)
	rest := integer("kc")
	ANDQ(U8(15), rest)
	loop(rest, 8, squares(1))
}
