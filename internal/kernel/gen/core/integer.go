package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// The set "integer" converts between float32 and the integer types: see
// IntegerCoder and WidenIntegers in package kernel.
func integerKernels() {
	for bits := 4; bits <= 64; bits *= 2 {
		kernel(fmt.Sprint("codeInt", bits), "dst []byte, src []float32, p *[10]uint32", func() { codeIntegers(bits) })
	}
	const parameters = "dst []float32, src []byte"
	kernel("widenInt8", parameters, func() { widenIntegers(8, VPMOVSXBD) })
	kernel("widenUint8", parameters, func() { widenIntegers(8, VPMOVZXBD) })
	kernel("widenInt16", parameters, func() { widenIntegers(16, VPMOVSXWD) })
	kernel("widenUint16", parameters, func() { widenIntegers(16, VPMOVZXWD) })
}

func widenIntegers(bits int, extend func(...Op)) {
	dst, src := walk("dst", 32), walk("src", bits)
	stream("dst", 32, func() {
		for i := range 4 {
			VMOVUPS(op(VCVTDQ2PS, op(extend, src.Offset(bits*i))), dst.vector(i))
		}
	}, dst, src)
}

// integerWords rounds eight values of any size, and returns their low and, if wide, their high 32 bits.
func integerWords(m Mem, p []Mem, wide bool) (low, high Op) {
	const nearestEven = 8 // and without the inexact flag
	rounded := YMM()
	VROUNDPS(U8(nearestEven), m, rounded)
	v := takeApart(rounded)
	beyond, nan := op(VPCMPGTD, bySign(v.x, p[0:2]), v.magnitude), op(VPCMPGTD, splat(infinity), v.magnitude)
	word := func(i uint32) Op { return shiftBy(op(VPSUBD, splat(127+23+32*i), v.scale), v.significand) }
	clamp := func(n Op, ends []Mem) Op { return blend(beyond, bySign(v.x, ends), n) }
	first := word(0)
	low = clamp(op3(VPSIGND, v.x, first), p[2:4])
	if !wide {
		return blend(nan, p[8], low), nil
	}
	negative := op(VPSRAD, U8(31), v.x)
	carry := op3(VPAND, negative, op(VPCMPEQD, splat(0), first))
	high = clamp(op(VPSUBD, carry, op3(VPXOR, negative, word(1))), p[4:6])
	return op3(VPANDN, low, nan), blend(nan, p[8], high)
}

func codeIntegers(bits int) {
	p, dst, src := words("p", 10), walk("dst", bits), walk("src", 32)
	stream("src", 32, func() {
		if bits <= 32 {
			storeLowBits(dst, lowWords(src, p), p[9])
			return
		}
		for i := range 4 {
			low, high := integerWords(src.vector(i), p, true)
			low, high = op(VPERMQ, U8(0xD8), low), op(VPERMQ, U8(0xD8), high)
			VMOVDQU(op(VPUNPCKLDQ, high, low), dst.vector(2*i))
			VMOVDQU(op(VPUNPCKHDQ, high, low), dst.vector(2*i+1))
		}
	}, dst, src)
}

// lowWords returns the low 32 bits of 32 integers. The machine's conversion
// serves unless it gives the least int32, as it does for NaN and past its range.
func lowWords(src cursor, p []Mem) (n [4]Op) {
	for i := range n {
		n[i] = op(VCVTPS2DQ, src.vector(i))
	}
	least := op(VPMINSD, op(VPMINSD, n[0], n[1]), op(VPMINSD, n[2], n[3]))
	failed, done := op(VPCMPEQD, splat(topBit), least), newLabel("converted")
	for i := range n {
		VPMINSD(p[6], op(VPMAXSD, p[7], n[i]), n[i])
	}
	VPTEST(failed, failed)
	JZ(LabelRef(done))
	for i := range n {
		low, _ := integerWords(src.vector(i), p, false)
		VMOVDQU(low, n[i])
	}
	Label(done)
	return n
}

func storeLowBits(dst cursor, n [4]Op, mask Mem) {
	switch dst.bits {
	case 4, 8:
		storeBytes(dst, packCodes(n, mask))
	case 16:
		for i := range 2 {
			first, second := op3(VPAND, splat(0xFFFF), n[2*i]), op3(VPAND, splat(0xFFFF), n[2*i+1])
			VMOVDQU(op(VPERMQ, U8(0xD8), op(VPACKUSDW, second, first)), dst.vector(i))
		}
	default:
		for i := range n {
			VMOVDQU(n[i], dst.vector(i))
		}
	}
}
