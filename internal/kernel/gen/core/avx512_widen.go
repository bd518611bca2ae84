package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// widenBytes512 is widenTable for 64 codes at a time, and then for 32 that may be left.
func widenBytes512() {
	dst, src, planes, n := walk("dst", 32), walk("src", 8), pointer("planes"), length("dst")
	// The interleaving at the end transposes the 4×4 groups of four codes, so this does it first.
	order := op512(VPMOVZXBD, table([8]uint32{0x0C080400, 0x0D090501, 0x0E0A0602, 0x0F0B0703}))
	sixteen, top, z := splat512(0x10101010), splat512(0x80808080), zero512()
	decode := func(codes Op, lines int) {
		codes = op512(VPERMD, codes, order)
		value := [2]Op{zero512(), zero512()}
		for half, index := range []Op{codes, op512(VPXORD, top, codes)} {
			for segment := 8 * half; segment < 8*half+8; segment += 2 {
				next := op512(VPSUBSB, sixteen, index)
				for i := range value {
					part := func(segment int, index Op) Op {
						return op512(VPSHUFB, index, op512(VBROADCASTI32X4, planes.Offset(64*segment+32*i)))
					}
					logic512(ternA^ternB^ternC, value[i], part(segment, index), part(segment+1, next))
				}
				if segment%8 < 6 {
					index = op512(VPSUBSB, sixteen, next)
				}
			}
		}
		for i, interleave := range []func(...Op){VPUNPCKLBW, VPUNPCKHBW}[:lines/2] {
			halves := op512(interleave, value[1], value[0])
			VMOVUPS(op512(VPUNPCKLWD, halves, z), dst.line(2*i))
			VMOVUPS(op512(VPUNPCKHWD, halves, z), dst.line(2*i+1))
		}
	}
	loop(n, 64, func() {
		src.prefetch(64)
		decode(src.Mem, 4)
	}, dst, src)
	ANDQ(U8(63), n)
	loop(n, 32, func() { decode(op512(VBROADCASTI64X4, src.Mem), 2) })
}

// widenNibbles512 holds all 16 values in a register. A permutation reads only the low nibble of each index.
func widenNibbles512() {
	dst, src, planes := walk("dst", 32), walk("src", 4), pointer("planes")
	plane := func(i int) Op { return op512(VPSLLD, U8(16+8*i), op512(VPMOVZXBD, planes.Offset(32*i))) }
	values := op512(VPORD, plane(0), plane(1))
	stream("dst", 32, func() {
		for i := range 2 {
			pairs := op512(VPMOVZXBQ, src.Offset(8*i))
			VMOVUPS(op512(VPERMD, values, op512(VPORD, pairs, op512(VPSLLQ, U8(28), pairs))), dst.line(i))
		}
	}, dst, src)
}

// quieten512 is quieten in 512 bits.
func quieten512() func(x Op) Op {
	sign, quiet := splat512(1<<31), splat512(0x7FC00000)
	return func(x Op) Op { return logic512(ternA&ternB|ternC, x, sign, quiet, mask512(VCMPPS, unordered, x, x)) }
}
