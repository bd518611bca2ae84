package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// storeCodes512 stores the low byte, or nibble, of each word as the i-th 16 codes at dst.
func storeCodes512(dst cursor, i int, codes Op) {
	if dst.bits == 8 {
		VPMOVDB(codes, dst.Offset(16*i))
		return
	}
	VPMOVQB(choose512(splat512(0xF), codes, op512(VPSRLQ, U8(28), codes)), dst.Offset(8*i))
}

func narrow512(bits int, scaled bool) {
	p := words512("p", 8)
	limit, least, shift, magic, signBit, unsigned, nanPositive, nanNegative := p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]
	abs, exponent := splat512(magnitudeMask), splat512(infinity)
	// A sum takes a sign if it has one of these bits: those of its code, or any where zero has a sign.
	signed := op512(VPORD, splat512(0xFF), unsigned)
	dst, src := walk("dst", bits), walk("src", 32)
	var factors []cursor
	if scaled {
		factors = append(factors, walk("factors", 32/16))
	}
	stream("src", 32, func() {
		for i := range 2 {
			x := op512(VMOVUPS, src.line(i))
			if scaled {
				VMULPS_BCST(factors[0].Offset(4*i), x, x)
			}
			a, negative := op512(VPANDD, abs, x), op512(VPSRAD, U8(31), x)
			nan := mask512(VPCMPGTD, exponent, a)
			a = op512(VPMINUD, limit, a)
			e := op512(VPMAXUD, least, op512(VPANDD, exponent, a))
			code := op512(VADDPS, a, op512(VPADDD, op512(VPSRLVD, shift, e), op512(VPADDD, magic, e)))
			logic512(ternA|ternB&ternC, code, negative, signBit, mask512(VPTESTMD, signed, code))
			storeCodes512(dst, i, op512(VPBLENDMD, choose512(negative, nanNegative, nanPositive), code, nan))
		}
	}, dst, src, factors...)
}

func lookup512(bits int) {
	dst, src, codes := walk("dst", bits), walk("src", 32), integer("table")
	p := words512("p", 2)
	shift, low := p[0], p[1]
	stream("src", 32, func() {
		for i := range 2 {
			x, found := op512(VMOVUPS, src.line(i)), zero512()
			index := op512(VPSRLVD, shift, op512(VPORD, x, op512(VPADDD, low, op512(VPANDD, low, x))))
			VPGATHERDD(Mem{Base: codes, Index: index, Scale: 1}, mask512(VPCMPEQD, low, low), found)
			storeCodes512(dst, i, found)
		}
	}, dst, src)
}

// narrowBF16x512 keeps each code in the high half of a word until it is stored.
func narrowBF16x512() {
	p := words512("p", 7)
	limit, nanPositive, nanNegative, positive, negative, even, odd := p[0], p[1], p[2], p[3], p[4], p[5], p[6]
	abs, exponent, low := splat512(magnitudeMask), splat512(infinity), splat512(0xFFFF)
	dst, src := walk("dst", 16), walk("src", 32)
	stream("src", 16, func() {
		x := op512(VMOVUPS, src.Mem)
		a, signs := op512(VPANDD, abs, x), K()
		VPMOVD2M(x, signs)
		last := op512(VPANDD, even, op512(VPSRLD, U8(16), a))
		code := op512(VPADDD, last, op512(VPADDD, a, op512(VPBLENDMD, negative, positive, signs)))
		VPORD(odd, code, mask512(VPTESTMD, low, a), code)
		VPMINUW(limit, code, code)
		logic512(ternA|ternB&^ternC, code, x, abs)
		nan := op512(VPBLENDMD, nanNegative, nanPositive, signs)
		VPMOVDW(op512(VPSRLD, U8(16), op512(VPBLENDMD, nan, code, mask512(VPCMPGTD, exponent, a))), dst.Mem)
	}, dst, src)
}

func narrowInt8x512() {
	dst, src := walk("dst", 8), walk("src", 32)
	factor, limit := op512(VBROADCASTSS, Load(Param("factor"), XMM())), splat512(0x43000000) // 128.0
	stream("src", 32, func() {
		for i := range 2 {
			x := op512(VMULPS, src.line(i), factor)
			VMINPS_Z(limit, x, mask512(VCMPPS, ordered, x, x), x)
			VPMOVSDB(op512(VCVTPS2DQ, x), dst.Offset(16*i)) // too negative gives the least int32
		}
	}, dst, src)
}
