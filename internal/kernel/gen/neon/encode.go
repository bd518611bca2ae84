package main

import (
	"fmt"
	"strings"
)

// Go's assembler lacks most of Advanced SIMD, so all vector arithmetic is emitted
// as words. Each has its GNU syntax beside it, which a test has objdump confirm.

// lanes is the shape of a vector. Its value is the logarithm of a lane's size.
type lanes uint32

const (
	b16 lanes = iota
	h8
	s4
	d2
)

func (l lanes) size() int      { return 1 << l }
func (l lanes) bits() int      { return 8 << l }
func (l lanes) count() int     { return 16 >> l }
func (l lanes) letter() string { return "bhsd"[l : l+1] }
func (l lanes) String() string { return fmt.Sprint(l.count(), l.letter()) }
func (l lanes) goName() string { return fmt.Sprint(strings.ToUpper(l.letter()), l.count()) }

// instruction is an encoding with its register fields empty, and its syntax, in
// which D, N and M stand for the numbers in those fields.
type instruction struct {
	word   uint32
	syntax string
}

// to emits the instruction with the given destination.
func (i instruction) to(d vec, sources ...vec) vec {
	fields := [3]vec{d}
	copy(fields[1:], sources)
	number := func(v vec) string { return fmt.Sprint(uint32(v)) }
	names := strings.NewReplacer("D", number(d), "N", number(fields[1]), "M", number(fields[2]), "L", number(fields[1]+3))
	emit("WORD $0x%08x // %s", i.word|uint32(d|fields[1]<<5|fields[2]<<16), names.Replace(i.syntax))
	return d
}

// of emits the instruction into a new register.
func (i instruction) of(sources ...vec) vec { return i.to(newVec(), sources...) }

// on emits the instruction with its first source as the destination.
func (i instruction) on(sources ...vec) vec { return i.to(sources[0], sources...) }

// family is an instruction in each shape.
type family func(lanes) instruction

func integral(name string, word uint32) family {
	return func(l lanes) instruction {
		return instruction{word | uint32(l)<<22, fmt.Sprintf("%s vD.%[2]v, vN.%[2]v, vM.%[2]v", name, l)}
	}
}

func floating(name string, word uint32) family {
	return func(l lanes) instruction {
		return instruction{word | uint32(l-s4)<<22, integral(name, word)(l).syntax}
	}
}

var (
	and = integral("and", 0x4E201C00)(b16)
	bic = integral("bic", 0x4E601C00)(b16) // N and not M
	orr = integral("orr", 0x4EA01C00)(b16)
	eor = integral("eor", 0x6E201C00)(b16)
	bsl = integral("bsl", 0x6E601C00)(b16) // N where D is set, and M elsewhere
	bit = integral("bit", 0x6EA01C00)(b16) // N where M is set, and D elsewhere
	bif = integral("bif", 0x6EE01C00)(b16) // D where M is set, and N elsewhere

	add  = integral("add", 0x4E208400)
	sub  = integral("sub", 0x6E208400)
	mul  = integral("mul", 0x4E209C00)
	umax = integral("umax", 0x6E206400)
	umin = integral("umin", 0x6E206C00)
	ushl = integral("ushl", 0x6E204400) // a negative count shifts right
	cmeq = integral("cmeq", 0x6E208C00)
	cmhi = integral("cmhi", 0x6E203400) // unsigned N > M
	uzp1 = integral("uzp1", 0x4E001800) // the even lanes of N, then of M
	uzp2 = integral("uzp2", 0x4E005800) // the odd lanes
	zip1 = integral("zip1", 0x4E003800) // the low halves, interleaved
	zip2 = integral("zip2", 0x4E007800) // the high halves
	trn1 = integral("trn1", 0x4E002800) // the even lanes of N and M, in turns
	trn2 = integral("trn2", 0x4E006800) // the odd lanes

	fadd  = floating("fadd", 0x4E20D400)
	fsub  = floating("fsub", 0x4EA0D400)
	fmul  = floating("fmul", 0x6E20DC00)
	fdiv  = floating("fdiv", 0x6E20FC00)
	fcmeq = floating("fcmeq", 0x4E20E400)
	fcmgt = floating("fcmgt", 0x6EA0E400)

	neg32    = instruction{0x6EA0B800, "neg vD.4s, vN.4s"}
	fabs32   = instruction{0x4EA0F800, "fabs vD.4s, vN.4s"} // only clears the sign, even of a NaN
	fabs64   = instruction{0x4EE0F800, "fabs vD.2d, vN.2d"}
	umaxv32  = instruction{0x6EB0A800, "umaxv sD, vN.4s"}
	fcvtns32 = instruction{0x4E21A800, "fcvtns vD.4s, vN.4s"} // saturates, and takes NaN to zero
	scvtf32  = instruction{0x4E21D800, "scvtf vD.4s, vN.4s"}

	moviZero        = instruction{0x6F00E400, "movi vD.2d, #0x0"}
	dupFirst        = instruction{0x4E040400, "dup vD.4s, vN.s[0]"}
	topByteToSingle = instruction{0x4F28E400, "scvtf vD.4s, vN.4s, #24"}

	// These extend the low eight bytes to 16 bits, and may shift them left.
	sxtl   = instruction{0x0F08A400, "sxtl vD.8h, vN.8b"}
	sshll7 = instruction{0x0F0FA400, "sshll vD.8h, vN.8b, #7"}
	ushll7 = instruction{0x2F0FA400, "ushll vD.8h, vN.8b, #7"}

	// A table lookup gives zero for an index past the table; tbx leaves D there.
	tbl1 = instruction{0x4E000000, "tbl vD.16b, {vN.16b}, vM.16b"}
	tbl4 = instruction{0x4E006000, "tbl vD.16b, {vN.16b-vL.16b}, vM.16b"} // L is N+3
	tbx4 = instruction{0x4E007000, "tbx vD.16b, {vN.16b-vL.16b}, vM.16b"}
)

// halves is an instruction that changes the width of lanes, for the low and the
// high half of the narrow vector.
type halves [2]instruction

var (
	halfToSingle   = halves{{0x0E217800, "fcvtl vD.4s, vN.4h"}, {0x4E217800, "fcvtl2 vD.4s, vN.8h"}}
	bf16ToSingle   = halves{{0x2E613800, "shll vD.4s, vN.4h, #16"}, {0x6E613800, "shll2 vD.4s, vN.8h, #16"}}
	singleToDouble = halves{{0x0E617800, "fcvtl vD.2d, vN.2s"}, {0x4E617800, "fcvtl2 vD.2d, vN.4s"}}
	singleToHalf   = halves{{0x0E216800, "fcvtn vD.4h, vN.4s"}, {0x4E216800, "fcvtn2 vD.8h, vN.4s"}}
	clampToInt16   = halves{{0x0E614800, "sqxtn vD.4h, vN.4s"}, {0x4E614800, "sqxtn2 vD.8h, vN.4s"}}
	clampToInt8    = halves{{0x0E214800, "sqxtn vD.8b, vN.8h"}, {0x4E214800, "sqxtn2 vD.16b, vN.8h"}}
)

// join narrows two vectors into the first.
func (h halves) join(low, high vec) vec { return h[1].to(h[0].on(low), high) }

// negative gives a mask of the lanes whose top bit is set.
func negative(l lanes) instruction {
	return instruction{0x4E20A800 | uint32(l)<<22, fmt.Sprintf("cmlt vD.%[1]v, vN.%[1]v, #0", l)}
}

func ushr(l lanes, count int) instruction {
	return instruction{0x6F000400 | uint32(2*l.bits()-count)<<16, fmt.Sprintf("ushr vD.%[1]v, vN.%[1]v, #%d", l, count)}
}

// fmlaFirst adds N times the first lane of M to D, with one rounding.
func fmlaFirst(l lanes) instruction {
	return instruction{0x4F001000 | uint32(l)<<22, fmt.Sprintf("fmla vD.%[1]v, vN.%[1]v, vM.%s[0]", l, l.letter())}
}

// byLane is an instruction whose M is one of the four words of its register.
func byLane(word uint32, syntax string) func(lane int) instruction {
	return func(lane int) instruction {
		return instruction{word | uint32(lane&1)<<21 | uint32(lane>>1)<<11, fmt.Sprintf("%s[%d]", syntax, lane)}
	}
}

var (
	fmlaLane = byLane(0x4F801000, "fmla vD.4s, vN.4s, vM.s")
	// These add to each lane of D the dot product of its four bytes in N and those of M's word. They are newer than ARMv8.0.
	sdotLane = byLane(0x4F80E000, "sdot vD.4s, vN.16b, vM.4b")
	udotLane = byLane(0x6F80E000, "udot vD.4s, vN.16b, vM.4b")
)
