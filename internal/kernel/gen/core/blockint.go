package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// The layout of a packed row of A, as declared in package kernel.
const (
	blockIntKC    = 512
	blockIntPitch = blockIntKC + 4*blockIntKC/16
)

func blockIntKernels() {
	for _, block := range []int{16, 32} {
		for _, unit := range []blockIntUnit{wordUnit, narrowVNNIUnit, wideWordUnit, vnniUnit} {
			name := fmt.Sprint(block, unit.suffix)
			function("blockIntMultiply"+name, "c []float32, ldc int, a, b []byte, blocks, panels int", func() { unit.microKernel(block) })
			function("blockIntOffsets"+name, "panel []byte, blocks int, offset uint32", func() { unit.offsets(block) })
		}
	}
}

// blockIntUnit is a way to add the products of four unsigned and four signed bytes to a lane.
type blockIntUnit struct {
	suffix string
	width
	panels     []int // how many to take at a time, while there are so many
	accumulate func(sum, unsigned, signed Op)
	widen      func(sum Op) // makes each lane an int32
	subtract   func(...Op)
}

// wordUnit keeps two 16-bit sums in a lane, which may wrap on the way.
var wordUnit = blockIntUnit{
	"AVX2", ymm, []int{1},
	func(sum, unsigned, signed Op) { VPADDW(op(VPMADDUBSW, signed, unsigned), sum, sum) },
	func(sum Op) { VPMADDWD(splat(0x00010001), sum, sum) },
	VPSUBW,
}

var wideWordUnit = blockIntUnit{
	"AVX512BW", zmm, []int{4, 1},
	func(sum, unsigned, signed Op) { VPADDW(op512(VPMADDUBSW, signed, unsigned), sum, sum) },
	func(sum Op) { VPMADDWD(splat512(0x00010001), sum, sum) },
	VPSUBW,
}

// narrowVNNIUnit must keep to registers in VPDPBUSD, the only form that encodeAsVEX knows.
var narrowVNNIUnit = blockIntUnit{
	"AVXVNNI", ymm, []int{1},
	func(sum, unsigned, signed Op) {
		if m, ok := signed.(Mem); ok {
			signed = load(m)
		}
		VPDPBUSD(signed, unsigned, sum)
	},
	func(Op) {},
	VPSUBD,
}

var vnniUnit = blockIntUnit{
	"AVX512", zmm, []int{4, 1},
	func(sum, unsigned, signed Op) { VPDPBUSD(signed, unsigned, sum) },
	func(Op) {},
	VPSUBD,
}

// times returns n × factor in a new register.
func times(n Op, factor int) reg.Register {
	r := GP64()
	IMUL3Q(U32(factor), n, r)
	return r
}

// offsets writes what each block's sums start from: minus the offset times its column's elements.
func (u blockIntUnit) offsets(block int) {
	data, blocks := walk("panel", 8*16*block), integer("blocks")
	side := cursor{Mem{Base: times(blocks, 16*block)}, 8 * 128}
	ADDQ(data.Base, side.Base)
	word := XMM()
	VMOVD(Load(Param("offset"), GP32()), word)
	offset := u.op(VPBROADCASTD, word)
	loop(blocks, 1, func() {
		for at := 0; at < 64; at += u.bytes {
			sum := u.op(u.subtract, offset, offset)
			for quad := range block / 4 {
				u.accumulate(sum, offset, data.Offset(64*quad+at))
			}
			VMOVUPS(u.op(u.subtract, sum, u.op(u.subtract, offset, offset)), side.Offset(at))
		}
	}, data, side)
}

func (u blockIntUnit) microKernel(block int) {
	c, b, left := walk("c", 0), walk("b", 0), integer("panels")
	out := newRows(c.Base, stride("ldc", 4))
	size := times(integer("blocks"), 16*block+128) // of a panel
	size3 := times(size, 3)
	for _, panels := range u.panels {
		takePanels(left, panels, func() {
			out.follow()
			u.tile(block, panels, out, rows{first: clone(b.Base), pitch: size, pitch3: size3})
			ADDQ(U32(64*panels), c.Base)
			LEAQ(b.Idx(size, uint8(panels)), b.Base)
		})
	}
}

// tile keeps a block's integer sums in registers, and the float32 totals in the frame.
func (u blockIntUnit) tile(block, panels int, out, data rows) {
	a, scales, blocks := walk("a", 8*block), walk("a", 32), integer("blocks")
	side := data
	side.first = times(blocks, 16*block)
	ADDQ(data.first, side.first)
	vectors := 64 * panels / u.bytes
	column := func(r rows, j int) Mem { return r.at(j * u.bytes / 64).Offset(j * u.bytes % 64) }
	frame := alignedFrame(mr*vectors*u.bytes, cacheLine)
	totals := func(i, j int) Mem { return frame.Offset((i*vectors + j) * u.bytes) }
	nothing := u.op(VBROADCASTSS, splat(0))
	for i := range mr {
		for p := range panels {
			PREFETCHT0(out.at(i).Offset(64 * p))
		}
		for j := range vectors {
			VMOVUPS(nothing, totals(i, j))
		}
	}
	loop(blocks, 1, func() {
		var sums [mr][]Op
		for i := range sums {
			for j := range vectors {
				sums[i] = append(sums[i], u.op(VMOVUPS, column(side, j)))
			}
		}
		for quad := range block / 4 {
			var signed []Op
			for j := range vectors {
				signed = append(signed, u.op(VMOVUPS, column(data, j).Offset(64*quad)))
			}
			for i := range sums {
				unsigned := u.op(VBROADCASTSS, a.Offset(i*blockIntPitch+4*quad))
				for j, sum := range sums[i] {
					u.accumulate(sum, unsigned, signed[j])
				}
			}
		}
		for i := range sums {
			scale := u.op(VBROADCASTSS, scales.Offset(i*blockIntPitch+blockIntKC))
			for j, sum := range sums[i] {
				total := totals(i, j)
				u.widen(sum)
				VCVTDQ2PS(sum, sum)
				VMULPS(column(side, j).Offset(64), sum, sum)
				VFMADD213PS(total, scale, sum)
				VMOVUPS(sum, total)
			}
		}
	}, a, scales, cursor{Mem{Base: data.first}, 8 * 16 * block}, cursor{Mem{Base: side.first}, 8 * 128})
	for i := range mr {
		for j := range vectors {
			place := out.at(i).Offset(j * u.bytes)
			VMOVUPS(u.op(VADDPS, place, u.op(VMOVUPS, totals(i, j))), place)
		}
	}
}
