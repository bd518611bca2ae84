package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// These do what the general table kernels do, in fewer steps, for the usual tables.
func shortcutKernels() {
	kernel("widenSigned", "dst []float32, src []byte, planes *[16][2][32]byte, p *[2]uint32", widenSigned)
	kernel("widenLow4", "dst []float32, src []byte, planes *[16][2][32]byte", func() { widenLow(4) })
	kernel("widenLow6", "dst []float32, src []byte, planes *[16][2][32]byte", func() { widenLow(6) })
	kernel("widenPowers", "dst []float32, src []byte", widenPowers)
	kernel("narrowPowers", "dst []byte, src []float32, p *[4]uint32", narrowPowers)
	kernel("narrowTapered", "dst []byte, src []float32, p *[4]uint32, tables *[3][3][32]byte", narrowTapered)
}

// widenSigned looks up only the magnitudes. p has what code 0x80's two bytes differ by from -0's.
func widenSigned() {
	dst, src, planes, odd := walk("dst", 32), walk("src", 8), pointer("planes"), words("p", 2)
	order, sixteen, sign, z := load(table([8]uint32{0, 2, 4, 6, 1, 3, 5, 7})), load(splat(0x10101010)), load(splat(0x80808080)), zero()
	stream("dst", 32, func() {
		codes := op(VPERMD, src.Mem, order)
		value, bare := lookUp(op3(VPANDN, codes, sign), 7, planes, sixteen), op(VPCMPEQB, codes, sign)
		value[1] = op3(VPXOR, op3(VPAND, codes, sign), value[1])
		for i := range value {
			value[i] = op3(VPXOR, op3(VPAND, odd[i], bare), value[i])
		}
		storePlanes(dst, value, z)
	}, dst, src)
}

// widenLow looks up only the low bits of each byte.
func widenLow(bits int) {
	dst, src, planes := walk("dst", 32), walk("src", 8), pointer("planes")
	order, z := load(table([8]uint32{0, 2, 4, 6, 1, 3, 5, 7})), zero()
	stream("dst", 32, func() {
		codes := op3(VPAND, splat((1<<bits-1)*0x01010101), op(VPERMD, src.Mem, order))
		storePlanes(dst, lookUp(codes, bits, planes, splat(0x10101010)), z)
	}, dst, src)
}

func widenPowers() {
	dst, src, least, top := walk("dst", 32), walk("src", 8), load(splat(1<<22)), load(splat(infinity))
	stream("dst", 32, func() {
		for i := range 4 {
			x := op(VPMAXUD, least, op(VPSLLD, U8(23), op(VPMOVZXBD, src.Offset(8*i))))
			VMOVUPS(op3(VPOR, x, op3(VPAND, least, op(VPCMPEQD, top, x))), dst.vector(i))
		}
	}, dst, src)
}

// narrowPowers takes from p the largest float32 that gives code 0, and as bytes
// the largest code, that of zero and negative values, and that of NaN.
func narrowPowers() {
	dst, src, p := walk("dst", 8), walk("src", 32), words("p", 4)
	stream("src", 32, func() {
		var codes, signs, nans [2]Op
		for h := range 2 {
			codes[h], signs[h], nans[h] = packWords(func(i int) (code, x, nan Op) {
				x = load(src.vector(2*h + i))
				code = op3(VPAND, op(VPCMPGTD, p[0], x), op(VPSRLD, U8(23), op(VPADDD, splat(1<<22), x)))
				return code, x, op(VCMPPS, unordered, x, x)
			})
		}
		clamped := op(VPMINUB, p[1], op(VPACKUSWB, codes[1], codes[0]))
		positive := op(VPCMPGTB, zero(), op(VPACKSSWB, signs[1], signs[0]))
		storeBytes(dst, blend(op(VPACKSSWB, nans[1], nans[0]), p[3], blend(positive, clamped, load(p[2]))))
	}, dst, src)
}

// narrowTapered works on an exponent byte and a byte of the fraction, which is
// enough when ties go away. p has, as bytes, the exponent below the tables'
// first, their last index, what infinity's code differs by, and NaN's code. The
// tables, stored as lookUp wants them, give by exponent half a quantum and the
// first code, and by that half and three fraction bits what to add to the code.
func narrowTapered() {
	dst, src, p, tables := walk("dst", 8), walk("src", 32), words("p", 4), pointer("tables")
	find := func(table, segments int, index Op) (value Op) {
		for segment := range segments {
			part := op(VPSHUFB, index, load(tables.Offset(96*table+32*segment)))
			if segment > 0 {
				VPXOR(value, part, part)
			}
			if value = part; segment+1 < segments {
				index = op(VPSUBB, splat(0x10101010), index)
			}
		}
		return value
	}
	stream("src", 32, func() {
		var exponents, fractions, signs, nans [2]Op
		for h := range 2 {
			var x, top, nan [2]Op
			for i := range x {
				x[i] = load(src.vector(2*h + i))
				top[i], nan[i] = op(VPSRLD, U8(15), op3(VPAND, splat(magnitudeMask), x[i])), op(VCMPPS, unordered, x[i], x[i])
			}
			both := op(VPACKUSDW, top[1], top[0])
			exponents[h], fractions[h] = op(VPSRLW, U8(8), both), op3(VPAND, splat(0x00FF00FF), both)
			signs[h], nans[h] = op(VPACKSSDW, x[1], x[0]), op(VPACKSSDW, nan[1], nan[0])
		}
		index := op(VPMINUB, p[1], op(VPSUBUSB, p[0], op(VPACKUSWB, exponents[1], exponents[0])))
		fraction, half := op(VPACKUSWB, fractions[1], fractions[0]), find(0, 3, index)
		rounded := op(VPADDB, half, fraction)
		stays := op(VPCMPEQB, rounded, op(VPADDUSB, half, fraction)) // all ones, unless it carries
		codes := find(1, 3, op(VPADDB, splat(0x01010101), op(VPADDB, stays, index)))
		// Halves of 0x10, 0x20 and 0x40 keep three, two and one bit, and choose thirds of the last table.
		third := op(VPSHUFB, op3(VPAND, splat(0x0F0F0F0F), op(VPSRLW, U8(4), half)), load(tables.Offset(96*2+64)))
		kept := op3(VPAND, splat(0x07070707), op(VPSRLW, U8(5), op3(VPAND, stays, rounded)))
		codes = op(VPADDB, find(2, 2, op3(VPOR, third, kept)), codes)
		codes = op3(VPXOR, op3(VPAND, p[2], op(VPCMPEQB, splat(0x6F6F6F6F), codes)), codes)
		sign := op3(VPANDN, op3(VPAND, splat(0x80808080), op(VPACKSSWB, signs[1], signs[0])), op(VPCMPEQB, zero(), codes))
		storeBytes(dst, blend(op(VPACKSSWB, nans[1], nans[0]), p[3], op3(VPOR, sign, codes)))
	}, dst, src)
}
