package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// lookUp finds the low and the high byte of each code's BF16 value with byte
// shuffles, 16 codes at a time. A shuffle gives zero for a negative index, so a
// code collects the planes of its own 16 and of those before it in its half of
// the table; the planes are stored as differences, which telescope.
func lookUp(codes Op, bits int, planes Mem, sixteen Op) (value [2]Op) {
	index := codes
	for segment := range 1 << bits / 16 {
		if segment == 8 {
			index = op3(VPXOR, splat(0x80808080), codes)
		} else if segment > 0 {
			index = op(VPSUBSB, sixteen, index)
		}
		for i := range value {
			part := op(VPSHUFB, index, load(planes.Offset(64*segment+32*i)))
			if segment > 0 {
				VPXOR(value[i], part, part)
			}
			value[i] = part
		}
	}
	return value
}

func widenTable(bits int) {
	dst, src, planes := walk("dst", 32), walk("src", bits), pointer("planes")
	order, sixteen, z := load(table([8]uint32{0, 2, 4, 6, 1, 3, 5, 7})), load(splat(0x10101010)), zero()
	stream("dst", 32, func() {
		var codes Op = src.Mem
		if bits == 4 {
			codes = unpackNibbles(src.Mem)
		}
		storePlanes(dst, lookUp(op(VPERMD, codes, order), bits, planes, sixteen), z)
	}, dst, src)
}

// storePlanes stores as float32 the BF16 values given as low and high bytes.
func storePlanes(dst cursor, value [2]Op, zeros Op) {
	for i, interleave := range interleaves {
		halves := op(interleave, value[1], value[0])
		VMOVUPS(op(VPUNPCKLWD, halves, zeros), dst.vector(2*i))
		VMOVUPS(op(VPUNPCKHWD, halves, zeros), dst.vector(2*i+1))
	}
}

// quieten loads some constants, and returns what leaves each NaN of a vector only its sign and its quiet bit.
func quieten() func(x Op) Op {
	payload, quiet := load(splat(0x003FFFFF)), load(splat(0x00400000))
	return func(x Op) Op {
		nan := op(VCMPPS, unordered, x, x)
		return op3(VPOR, op3(VPANDN, x, op3(VPAND, payload, nan)), op3(VPAND, quiet, nan))
	}
}

func (w width) fromBF16(m Mem) Op { return w.op(VPSLLD, U8(16), w.op(VPMOVZXWD, m)) }
func (w width) fromF16(m Mem) Op  { return w.op(VCVTPH2PS, m) }

func (w width) widen16(widen func(Mem) Op, quieten func() func(Op) Op) {
	dst, src, quiet := walk("dst", 32), walk("src", 16), quieten()
	stream("dst", 32, func() {
		for at := 0; at < 32*4; at += w.bytes {
			VMOVUPS(quiet(widen(src.Offset(at/2))), dst.Offset(at))
		}
	}, dst, src)
}

func (w width) widenF32() {
	dst, src := walk("dst", 64), walk("src", 32)
	loop(length("dst"), 16, func() {
		for at := 0; at < 16*8; at += w.bytes {
			VMOVUPS(w.op(VCVTPS2PD, src.Offset(at/2)), dst.Offset(at))
		}
	}, dst, src)
}
