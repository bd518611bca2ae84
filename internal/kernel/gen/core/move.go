package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// The set "move" rearranges memory.
//
// Each kernel walks down a strip of strided rows, which no hardware prefetcher foresees. So as it goes it also prefetches as
// many consecutive bytes as it moves, from wherever its caller will read next.
func moveKernels() {
	linePairs("moveLinePairsAVX2", VMOVDQU)
	linePairs("streamLinePairsAVX2", VMOVNTDQ)
	runs("moveRunsAVX2", VMOVDQU)
	runs("streamRunsAVX2", VMOVNTDQ)
	for size := 1; size <= 8; size *= 2 {
		transposeStrip(size)
	}
	swapNibbles()

	TEXT("storeFence", NOSPLIT, "func()")
	SFENCE()
	RET()
}

// A strip is the arguments that the kernels share.
type strip struct{ dst, src, dstPitch, srcPitch, rows, ahead reg.Register }

// begin starts a kernel. Its ahead counts from src, and may point outside any object: a prefetch cannot fault.
func begin(name, more string) strip {
	TEXT(name, NOSPLIT, "func(dst, src *byte, dstPitch, srcPitch, rows, ahead"+more+" int)")
	Pragma("noescape")
	s := strip{integer("dst"), integer("src"), integer("dstPitch"), integer("srcPitch"), integer("rows"), integer("ahead")}
	ADDQ(s.src, s.ahead)
	Label("rows")
	return s
}

func (s strip) prefetch(bytes int) {
	for at := 0; at < bytes; at += cacheLine {
		PREFETCHT1(Mem{Base: s.ahead, Disp: at})
	}
	ADDQ(U32(bytes), s.ahead)
}

// repeat ends a kernel whose loop takes so many rows a turn.
func (s strip) repeat(rows int) {
	SUBQ(U8(rows), s.rows)
	JG(LabelRef("rows"))
	VZEROUPPER()
	RET()
}

// linePairs transposes two columns of 32-byte lines, two rows a turn, so that it reads and writes whole cache lines.
func linePairs(name string, store func(v, to Op)) {
	s := begin(name, "")
	s.prefetch(2 * cacheLine)
	upper, lower := Mem{Base: s.src}, Mem{Base: s.src, Index: s.srcPitch, Scale: 1}
	for col, out := range []Mem{{Base: s.dst}, {Base: s.dst, Index: s.dstPitch, Scale: 1}} {
		a, b := loadInts(upper.Offset(col*vectorBytes)), loadInts(lower.Offset(col*vectorBytes))
		store(a, out)
		store(b, out.Offset(vectorBytes))
	}
	LEAQ(lower.Idx(s.srcPitch, 2), s.src)
	ADDQ(U8(cacheLine), s.dst)
	s.repeat(2)
}

// runs copies rows of whole cache lines. An aheadStep of zero turns the prefetching off.
func runs(name string, store func(v, to Op)) {
	s := begin(name, ", aheadStep, width")
	step, width, at := integer("aheadStep"), integer("width"), GP64()
	XORQ(at, at)
	Label("line")
	PREFETCHT1(Mem{Base: s.ahead})
	ADDQ(step, s.ahead)
	in, out := Mem{Base: s.src, Index: at, Scale: 1}, Mem{Base: s.dst, Index: at, Scale: 1}
	a, b := loadInts(in), loadInts(in.Offset(vectorBytes))
	store(a, out)
	store(b, out.Offset(vectorBytes))
	ADDQ(U8(cacheLine), at)
	CMPQ(at, width)
	JL(LabelRef("line"))
	ADDQ(s.srcPitch, s.src)
	ADDQ(s.dstPitch, s.dst)
	s.repeat(1)
}

// transposeStrip transposes a strip 16 bytes wide, of elements of size bytes. A turn takes two squares, one in each
// half of the registers, so that no shuffle has to cross the halves.
func transposeStrip(size int) {
	s := begin(fmt.Sprintf("transposeStrip%dAVX2", 8*size), "")
	side := 16 / size
	s.prefetch(side * vectorBytes)
	below, out := GP64(), GP64()
	IMUL3Q(U8(side), s.srcPitch, below)
	MOVQ(s.dst, out)
	nextRow := func() reg.VecVirtual {
		v := YMM()
		VBROADCASTI128(Mem{Base: s.src}, v) // as cheap as a load, and avo sees all of v written
		VINSERTI128(U8(1), Mem{Base: s.src, Index: below, Scale: 1}, v, v)
		ADDQ(s.srcPitch, s.src)
		return v
	}
	interleave(side, size, nextRow, func(column reg.VecVirtual) {
		VMOVDQU(column, Mem{Base: out})
		ADDQ(s.dstPitch, out)
	})
	ADDQ(below, s.src)
	ADDQ(U8(vectorBytes), s.dst)
	s.repeat(2 * side)
}

var unpack = map[int][2]func(...Op){
	1: {VPUNPCKLBW, VPUNPCKHBW},
	2: {VPUNPCKLWD, VPUNPCKHWD},
	4: {VPUNPCKLDQ, VPUNPCKHDQ},
	8: {VPUNPCKLQDQ, VPUNPCKHQDQ},
}

// interleave takes n rows of n elements and emits the columns in order. Interleaving each pair of rows leaves two
// problems of half as many elements, twice as large: the left columns and the right ones.
func interleave(n, size int, next func() reg.VecVirtual, emit func(reg.VecVirtual)) {
	if n == 1 {
		emit(next())
		return
	}
	var halves [2][]func() reg.VecVirtual
	for range n / 2 {
		a, b := next(), next()
		for h := range halves {
			v := op(unpack[size][h], b, a)
			fetch := func() reg.VecVirtual { return v }
			if n == 16 && h == 1 { // there are only 16 registers
				slot := AllocLocal(vectorBytes)
				VMOVDQU(v, slot)
				fetch = func() reg.VecVirtual { return loadInts(slot) }
			}
			halves[h] = append(halves[h], fetch)
		}
	}
	for _, half := range halves {
		i := -1
		interleave(n/2, 2*size, func() reg.VecVirtual { i++; return half[i]() }, emit)
	}
}

// swapNibbles exchanges the high nibbles of a with the low nibbles of b, for a multiple of 32 bytes.
func swapNibbles() {
	TEXT("swapNibblesAVX2", NOSPLIT, "func(a, b *byte, n int)")
	Pragma("noescape")
	a, b, n := integer("a"), integer("b"), integer("n")
	low, mask, at := GP32(), YMM(), GP64()
	MOVL(U32(0x0F), low)
	VMOVD(low, mask.AsX())
	VPBROADCASTB(mask.AsX(), mask)
	XORQ(at, at)
	Label("vector")
	inA, inB := Mem{Base: a, Index: at, Scale: 1}, Mem{Base: b, Index: at, Scale: 1}
	x, y, differ := loadInts(inA), loadInts(inB), YMM()
	VPSRLW(U8(4), x, differ)
	VPXOR(y, differ, differ)
	VPAND(mask, differ, differ)
	VPXOR(differ, y, y)
	VPSLLW(U8(4), differ, differ)
	VPXOR(differ, x, x)
	VMOVDQU(x, inA)
	VMOVDQU(y, inB)
	ADDQ(U8(vectorBytes), at)
	CMPQ(at, n)
	JL(LabelRef("vector"))
	VZEROUPPER()
	RET()
}
