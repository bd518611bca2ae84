package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

func packKernels() {
	const rectangle = "ldd int, src []byte, lds, rows, cols int"
	const decode = "dst []float32, " + rectangle + ", p *[4]uint32, "
	for _, form := range []struct {
		suffix string
		width
	}{{"AVX2", ymm}, {"AVX512", zmm}} {
		function("decodeByRuns"+form.suffix, decode+"scales []byte, ldScales int, values *[256]float32", func() { form.decodeFP8(true) })
		function("decodeByColumns"+form.suffix, decode+"factors []float32", func() { form.decodeFP8(false) })
	}
	kernel("expandNibbles", "dst []byte, "+rectangle+", table *[16]byte", expandNibbles)
	kernel("copyFixingNaNs", "dst, src []float32", func() {
		dst, src, nan := walk("dst", 32), walk("src", 32), load(splat(0x7FC00000))
		stream("src", 16, func() {
			for i := range 2 {
				x := load(src.vector(i))
				ymm.replaceNaNs(x, nan)
				VMOVUPS(x, dst.vector(i))
			}
		}, dst, src)
	})
	kernel("prefetch", "first *byte, n int", func() {
		at := cursor{pointer("first"), 8}
		loop(integer("n"), 64, func() { PREFETCHT1(at.Mem) }, at)
		PREFETCHT1(at.Mem)
	})
}

// eachRow calls row with cursors at the start of each row of a rectangle. The
// function that it is given asks for the same place eight rows on.
func eachRow(dstBits, srcBits int, row func(dst, src cursor, cols Op, prefetch func())) {
	dstRow, srcRow, cols := walk("dst", 0), walk("src", 0), integer("cols")
	ldd, lds := stride("ldd", dstBits/8), integer("lds")
	loop(integer("rows"), 1, func() {
		dst, src := dstRow.fork(dstBits), srcRow.fork(srcBits)
		row(dst, src, cols, func() { PREFETCHT0(src.Idx(lds, 8)) })
		ADDQ(ldd, dstRow.Base)
		ADDQ(lds, srcRow.Base)
	})
}

// decodeFP8 shifts codes into halves. Adding one to E4M3's NaN carries into the
// half's top exponent bit, which then makes it a NaN as well.
func (w width) decodeFP8(byRuns bool) {
	p := pointer("p")
	word := func(i int) Op { return w.op(VPBROADCASTD, p.Offset(4*i)) }
	shift, mask, carry, unit := word(0), word(1), word(2), word(3)
	var scaleRow cursor
	var values Mem
	var ldScales Op
	if byRuns {
		scaleRow, values, ldScales = walk("scales", 0), pointer("values"), integer("ldScales")
	}
	eachRow(32, 8, func(dst, src cursor, cols Op, prefetch func()) {
		var scales cursor
		var ahead Mem
		if byRuns {
			scales, ahead = scaleRow.fork(0), Mem{Base: times(ldScales, 8)}
			PREFETCHT0(ahead.Idx(scaleRow.Base, 1))
			ADDQ(ldScales, scaleRow.Base)
		} else {
			scales = walk("factors", 32)
		}
		loop(cols, 32, func() {
			prefetch()
			scale := func(i int) Op { return scales.Offset(i * w.bytes) }
			if byRuns {
				shared := w.lookUpScale(scales.Mem, values)
				scale = func(int) Op { return shared }
				INCQ(scales.Base)
			}
			for h := range 64 / w.bytes {
				halves := w.op(VANDPS, mask, w.op(VPMULLW, shift, w.op(VPMOVSXBW, src.Offset(16*h))))
				VORPS(w.op(VANDPS, carry, w.op(VPADDW, shift, halves)), halves, halves)
				for i, half := range w.split(halves) {
					VMOVUPS(w.op(VMULPS, scale(2*h+i), w.op(VMULPS, unit, w.op(VCVTPH2PS, half))), dst.Offset((2*h+i)*w.bytes))
				}
			}
		}, dst, src, scales)
	})
}

// split returns the low and the high half of a vector.
func (w width) split(x reg.VecVirtual) [2]Op {
	if w.bytes == zmm.bytes {
		return [2]Op{x.AsY(), op(VEXTRACTI64X4, U8(1), x)}
	}
	high := XMM()
	VEXTRACTI128(U8(1), x, high)
	return [2]Op{x.AsX(), high}
}

// lookUpScale spreads over a vector the float32 that a byte indexes.
func (w width) lookUpScale(index, values Mem) Op {
	code := GP64()
	MOVBQZX(index, code)
	return w.op(VBROADCASTSS, values.Idx(code, 4))
}

// unpackNibbles returns 32 codes, one to a byte.
func unpackNibbles(src Mem) Op {
	pairs := op(VPMOVZXBW, src)
	return op3(VPAND, splat(0x0F0F0F0F), op3(VPOR, pairs, op(VPSLLW, U8(4), pairs)))
}

func expandNibbles() {
	values := YMM()
	VBROADCASTI128(pointer("table"), values)
	eachRow(8, 4, func(dst, src cursor, cols Op, prefetch func()) {
		loop(cols, 32, func() {
			prefetch()
			VMOVDQU(op(VPSHUFB, unpackNibbles(src.Mem), values), dst.Mem)
		}, dst, src)
	})
}
