package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

const (
	magnitudeMask = 0x7FFFFFFF
	infinity      = 0x7F800000
)

// The predicates of VCMPPS that ask whether either side is NaN.
const unordered, ordered = U8(3), U8(7)

// packWords narrows to 16 bits what round gives for two vectors: the codes, the values
// themselves, of which that keeps the sign, and the masks of the NaNs.
func packWords(round func(i int) (code, x, nan Op)) (codes, signs, nans Op) {
	code0, x0, nan0 := round(0)
	code1, x1, nan1 := round(1)
	return op(VPACKUSDW, code1, code0), op(VPACKSSDW, x1, x0), op(VPACKSSDW, nan1, nan0)
}

// packBytes narrows four vectors of words to one of bytes, with signed
// saturation. The lanes come out interleaved, which storeBytes undoes.
func packBytes(v [4]Op) reg.VecVirtual {
	return op(VPACKSSWB, op(VPACKSSDW, v[3], v[2]), op(VPACKSSDW, v[1], v[0]))
}

// packCodes is packBytes for words that hold a code in those bits of their low byte that a mask has.
func packCodes(v [4]Op, mask Op) reg.VecVirtual {
	for i := range v {
		v[i] = op3(VPAND, mask, v[i])
	}
	return op(VPACKUSWB, op(VPACKUSDW, v[3], v[2]), op(VPACKUSDW, v[1], v[0]))
}

func storeBytes(dst cursor, interleaved Op) {
	storeInOrder(dst, op(VPERMD, interleaved, load(table([8]uint32{0, 4, 1, 5, 2, 6, 3, 7}))))
}

// storeInOrder stores 32 codes, given one to a byte.
func storeInOrder(dst cursor, codes Op) {
	if dst.bits == 8 {
		VMOVDQU(codes, dst.Mem)
		return
	}
	pairs, high := op(VPMADDUBSW, splat(0x10011001), codes), XMM()
	VEXTRACTI128(U8(1), pairs, high)
	VPACKUSWB(high, pairs.AsX(), high)
	VMOVDQU(high, dst.Mem)
}

func narrow(bits int, scaled bool) {
	p := words("p", 8)
	limit, least, shift, magic := load(p[0]), load(p[1]), p[2], p[3]
	signBit, unsigned, nanPositive, nanNegative := p[4], p[5], p[6], p[7]
	magnitude, exponent := load(splat(magnitudeMask)), load(splat(infinity))
	dst, src := walk("dst", bits), walk("src", 32)
	var factors []cursor
	if scaled {
		factors = append(factors, walk("factors", 32/16))
	}
	// half rounds 16 values, and returns their codes, signs and NaN masks as words.
	half := func(h int) (codes, signs, nans Op) {
		return packWords(func(i int) (code, x, nan Op) {
			if scaled {
				x = op(VMULPS, src.vector(2*h+i), op(VBROADCASTSS, factors[0].Offset(4*h)))
			} else {
				x = load(src.vector(2*h + i))
			}
			a := op3(VPAND, magnitude, x)
			nan = op(VPCMPGTD, exponent, a)
			a = op(VPMINUD, limit, a)
			e := op(VPMAXUD, least, op3(VPAND, exponent, a))
			sum := op(VADDPS, a, op(VPADDD, op(VPSRLVD, shift, e), op(VPADDD, magic, e)))
			return op3(VPAND, splat(0xFF), sum), x, nan
		})
	}
	stream("src", 32, func() {
		c0, s0, n0 := half(0)
		c1, s1, n1 := half(1)
		codes, negative := op(VPACKUSWB, c1, c0), op(VPCMPGTB, op(VPACKSSWB, s1, s0), zero())
		sign := op3(VPANDN, op3(VPAND, signBit, negative), op(VPCMPEQB, unsigned, codes))
		nan := blend(negative, nanNegative, load(nanPositive))
		storeBytes(dst, blend(op(VPACKSSWB, n1, n0), nan, op3(VPOR, sign, codes)))
	}, dst, src, factors...)
}

func narrowF64() {
	dst, src := walk("dst", 32), walk("src", 64)
	stream("dst", 8, func() {
		for i := range 2 {
			VMOVUPS(into(XMM(), VCVTPD2PSY, src.vector(i)), dst.Offset(16*i))
		}
	}, dst, src)
}

func lookup(bits int) {
	dst, src, codes := walk("dst", bits), walk("src", 32), integer("table")
	p := words("p", 2)
	shift, low := load(p[0]), load(p[1])
	stream("src", 32, func() {
		var found [4]Op
		for i := range found {
			x := load(src.vector(i))
			index := op(VPSRLVD, shift, op3(VPOR, x, op(VPADDD, low, op3(VPAND, low, x))))
			found[i] = zero()
			VPGATHERDD(op(VPCMPEQD, low, low), Mem{Base: codes, Index: index, Scale: 1}, found[i])
		}
		storeBytes(dst, packCodes(found, splat(0xFF)))
	}, dst, src)
}

// rounder16 rounds 16 values, and returns words: the magnitudes' codes, the signs
// in the top bit, and masks of the NaNs. Their quarters are in the given order.
type rounder16 func(src cursor, p []Mem) (magnitudes, signs, nans Op, order uint8)

const inOrder, packed = 0xE4, 0xD8

func narrow16(p []Mem, round rounder16) {
	limit, nanPositive, nanNegative := p[0], p[1], p[2]
	dst, src := walk("dst", 16), walk("src", 32)
	stream("src", 16, func() {
		magnitudes, signs, nans, order := round(src, p[3:])
		codes := op3(VPOR, op3(VPAND, splat(0x80008000), signs), op(VPMINUW, limit, magnitudes))
		codes = blend(nans, blend(op(VPSRAW, U8(15), signs), nanNegative, load(nanPositive)), codes)
		if order != inOrder {
			codes = op(VPERMQ, U8(order), codes)
		}
		VMOVDQU(codes, dst.Mem)
	}, dst, src)
}

// narrowBF16 has a shorter loop for nearest even, the one rounding that adds the last kept bit.
func narrowBF16() {
	p, directed, done := words("p", 7), newLabel("directed"), newLabel("done")
	CMPL(p[5], U8(0))
	JEQ(LabelRef(directed))
	narrow16(p, roundBF16(func(_, a Op, p []Mem) Op {
		return op(VPADDD, op3(VPAND, p[2], op(VPSRLD, U8(16), a)), op(VPADDD, p[0], a))
	}))
	JMP(LabelRef(done))
	Label(directed)
	narrow16(p, roundBF16(func(x, a Op, p []Mem) Op {
		positive, negative, odd, increment := p[0], p[1], p[3], YMM()
		VBLENDVPS(x, negative, load(positive), increment)
		sticky := op3(VPAND, odd, op(VPADDD, splat(0xFFFF), op3(VPAND, splat(0xFFFF), a)))
		return op3(VPOR, sticky, op(VPADDD, increment, a))
	}))
	Label(done)
}

// roundBF16 takes what makes the top half of x's magnitude a its rounded code.
func roundBF16(adjust func(x, a Op, p []Mem) Op) rounder16 {
	return func(src cursor, p []Mem) (magnitudes, signs, nans Op, order uint8) {
		magnitudes, signs, nans = packWords(func(i int) (code, x, nan Op) {
			x = load(src.vector(i))
			a := op3(VPAND, splat(magnitudeMask), x)
			nan = op(VPCMPGTD, splat(infinity), a)
			return op(VPSRLD, U8(16), adjust(x, a, p)), x, nan
		})
		return magnitudes, signs, nans, packed
	}
}

func roundF16(src cursor, _ []Mem) (magnitudes, signs, nans Op, order uint8) {
	codes, high := YMM(), XMM()
	VCVTPS2PH(U8(0), load(src.vector(0)), codes.AsX())
	VCVTPS2PH(U8(0), load(src.vector(1)), high)
	VINSERTI128(U8(1), high, codes, codes)
	magnitudes = op3(VPAND, splat(0x7FFF7FFF), codes)
	return magnitudes, codes, op(VPCMPGTW, splat(0x7C007C00), magnitudes), inOrder
}

func narrowInt8() {
	const limit = 0x43000000 // 128.0
	dst, src := walk("dst", 8), walk("src", 32)
	factor := op(VBROADCASTSS, Load(Param("factor"), XMM()))
	stream("src", 32, func() {
		var n [4]Op
		for i := range n {
			x := op(VMULPS, src.vector(i), factor)
			x = op3(VPAND, x, op(VCMPPS, ordered, x, x))
			n[i] = op(VCVTPS2DQ, op(VMINPS, splat(limit), x)) // too negative gives the least int32
		}
		storeBytes(dst, packBytes(n))
	}, dst, src)
}
