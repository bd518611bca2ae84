package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// line is the i-th 64 bytes from the cursor.
func (c cursor) line(i int) Mem { return c.Offset(64 * i) }

// mask512 is op for an instruction that gives a mask.
func mask512(instruction func(...Op), operands ...Op) Op { return into(K(), instruction, operands...) }

// zero512 loads its zeros, since avo takes a register that VPXORD clears for one that it reads.
func zero512() reg.VecVirtual { return splat512(0) }

func splat512(w uint32) reg.VecVirtual { return op512(VPBROADCASTD, splat(w)) }

// words512 spreads each word of a parameter block over a register.
func words512(parameter string, n int) []Op {
	block, out := pointer(parameter), make([]Op, n)
	for i := range out {
		out[i] = op512(VPBROADCASTD, block.Offset(4*i))
	}
	return out
}

// The truth tables of VPTERNLOGD's operands, in Intel's order. An expression in
// these is the immediate that computes it.
const ternA, ternB, ternC = 0xF0, 0xCC, 0xAA

// logic512 replaces a by a bitwise function of a, b and c, in the lanes of the mask if there is one.
func logic512(function uint8, a, b, c Op, mask ...Op) Op {
	VPTERNLOGD(append(append([]Op{U8(function), c, b}, mask...), a)...)
	return a
}

// choose512 replaces each set bit of selector by that of set, and each other by that of unset.
func choose512(selector, set, unset Op) Op {
	return logic512(ternA&ternB|ternC&^ternA, selector, set, unset)
}

func largest512() {
	dst, src, run := walk("dst", 32), walk("src", 32), integer("run")
	abs := splat512(magnitudeMask)
	loop(length("dst"), 1, func() {
		top := zero512()
		loop(run, 16, func() {
			src.prefetch(16)
			VPMAXUD(op512(VPANDD, src.Mem, abs), top, top)
		}, src)
		for _, swap := range []U8{0x4E, 0xB1} {
			VPMAXUD(op512(VSHUFI32X4, swap, top, top), top, top)
			VPMAXUD(op512(VPSHUFD, swap, top), top, top)
		}
		VMOVSS(top.AsX(), dst.Mem)
	}, dst)
}
