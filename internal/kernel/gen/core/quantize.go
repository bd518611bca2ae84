package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// These are the kernels of kernel.Quantizer. quantize_round.go has the steps from values to codes.

// quantizeDistance is how far ahead of the elements being encoded a quantiser asks for memory.
const quantizeDistance = 6144

// The offsets of the fields of kernel.quantizerParameters.
const (
	atRoundBias = 4 * iota
	atNormalIndex
	atLargest
	atSignBit
	atUnsigned
	atBase
	atCeiling
	atPositiveZero
	atDivides
	atCarry
	atEmax
	atFirst
	atSpan
	atPerScale
	atAtZero
	atMul1
	atDiv1
	atMul2
	atDiv2
	atZeroUpTo
	atForZero
	atLeast
	atTable
	atFactors = atTable + 16
)

func quantizeKernels() {
	parameters := fmt.Sprintf("codes, scales, src []byte, n int, p *[%d]uint32, stream bool) (done int", atFactors/4+128)
	emit := func(name string, w width, from source, bits int, body func(*quantizer)) {
		function(name+"From"+from.name+map[int]string{32: "AVX2", 64: "AVX512"}[w.bytes], parameters, func() {
			body(&quantizer{width: w, from: from, codes: walk("codes", bits), src: walk("src", from.bits), block: pointer("p")})
		})
	}
	for _, w := range []width{ymm, zmm} {
		for _, from := range sources {
			emit("quantizeMX8", w, from, 8, (*quantizer).mxFloats)
			emit("quantizeMX4", w, from, 4, (*quantizer).mxFloats)
			emit("quantizeMXInt8", w, from, 8, (*quantizer).mxIntegers)
			emit("quantizeNV4", w, from, 4, (*quantizer).twoLevel)
		}
	}
	emit("quantizeScaled8", ymm, sources[0], 8, (*quantizer).givenFactors)
	emit("quantizeScaled4", ymm, sources[0], 4, (*quantizer).givenFactors)
	kernel("largestWords", "top *[16]uint16, src []uint16", func() { largestLanes(16, VPMAXUW, 0x7FFF7FFF) })
	kernel("largestDwords", "top *[8]uint32, src []float32", func() { largestLanes(32, VPMAXUD, magnitudeMask) })
	kernel("narrowF64", "dst []float32, src []float64", narrowF64)
	kernel("roundToOdd", "dst []float32, src []float64", roundToOdd)
	kernel("mulToOdd", "acc, x []float32", mulToOdd)
}

// A source is a type that quantisers read.
type source struct {
	name  string
	bits  int
	widen func(width, Mem) Op // to a vector of float32
}

var sources = []source{
	{"F32", 32, func(w width, m Mem) Op { return w.op(VMOVUPS, m) }},
	{"BF16", 16, width.fromBF16},
	{"F16", 16, width.fromF16},
}

// A quantizer has what every quantising kernel starts with. One step of it makes a vector of codes, one to a byte.
type quantizer struct {
	width
	from       source
	codes, src cursor
	block      Mem // of parameters
}

// parameter returns a word of the parameters in every lane.
func (q *quantizer) parameter(w width, at int) Op { return w.op(VPBROADCASTD, q.block.Offset(at)) }

// at is element i from a cursor.
func (c cursor) at(i int) Mem { return c.Offset(i * c.bits / 8) }

// floats returns vector i of a source, as float32.
func (q *quantizer) floats(src cursor, i int) Op { return q.from.widen(q.width, src.at(i*q.bytes/4)) }

// encodeLoop runs body for each step of n elements, and moves the codes, the source and other cursors along.
func (q *quantizer) encodeLoop(n Op, body func(), others ...cursor) {
	loop(n, q.bytes, func() {
		for at := 0; at < q.bytes*q.src.bits/8; at += cacheLine {
			PREFETCHT0(q.src.Offset(quantizeDistance + at))
		}
		body()
	}, append(others, q.codes, q.src)...)
}

// unlessStreaming jumps to the label that it returns if the parameter stream is false.
func unlessStreaming() string {
	stream, err := Param("stream").Resolve()
	check(err)
	label := newLabel("cached")
	CMPB(stream.Addr, U8(0))
	JEQ(LabelRef(label))
	return label
}

// store writes a step's codes, which are in order and packed.
func (q *quantizer) store(codes Op) {
	cached, done := unlessStreaming(), newLabel("stored")
	VMOVNTPS(codes, q.codes.Mem)
	JMP(LabelRef(done))
	Label(cached)
	PREFETCHT0(q.codes.Offset(quantizeDistance / 4))
	VMOVUPS(codes, q.codes.Mem)
	Label(done)
}

// finish returns a count of elements, once streamed codes are visible to every later read.
func (q *quantizer) finish(n reg.Register) {
	done := unlessStreaming()
	SFENCE()
	Label(done)
	Store(n, ReturnIndex(0))
}

// pipeline takes eight MX blocks at a time. It finds the scales of the next eight before it encodes
// those in hand, so that the encoding hides the wait for them. The two pass data in a slot
// of the frame. If scale jumps to its label, the kernel ends before those blocks.
func (q *quantizer) pipeline(slotBytes int, scale func(src cursor, scales, slot Mem, stop LabelRef), encode func(n Op, slot Mem)) {
	const block = 32
	frame, ahead, scales := alignedFrame(2*slotBytes, cacheLine), q.src.fork(q.src.bits), walk("scales", 8)
	current, next := frame.Base, clone(frame.Base)
	ADDQ(U32(slotBytes), next)
	scaled, encoded := GP64(), GP64() // counts of elements
	XORQ(scaled, scaled)
	XORQ(encoded, encoded)
	top, stop := newLabel("top"), newLabel("stop")
	Label(top)
	inHand, left := clone(scaled), integer("n")
	SUBQ(encoded, inHand)
	SUBQ(scaled, left)
	CMPQ(left, U32(8*block))
	JL(LabelRef(stop))
	scale(ahead, scales.Mem, Mem{Base: next}, LabelRef(stop))
	ADDQ(U32(block*q.src.bits), ahead.Base)
	ADDQ(U8(8), scales.Base)
	ADDQ(U32(8*block), scaled)
	Label(stop)
	encode(inHand, Mem{Base: current})
	XCHGQ(current, next)
	ADDQ(inHand, encoded)
	CMPQ(encoded, scaled)
	JL(LabelRef(top))
	q.finish(encoded)
}

// A level of a transposing reduction interleaves the lanes of two vectors, and keeps the larger of each two.
type level struct{ low, high, larger func(...Op) }

var (
	wordLevels  = []level{{VPUNPCKLWD, VPUNPCKHWD, VPMAXUW}, {VPUNPCKLDQ, VPUNPCKHDQ, VPMAXUW}, {VPUNPCKLQDQ, VPUNPCKHQDQ, VPMAXUW}}
	dwordLevels = []level{{VPUNPCKLDQ, VPUNPCKHDQ, VPMAXUD}, {VPUNPCKLQDQ, VPUNPCKHQDQ, VPMAXUD}}
)

// reduce returns 256 bits whose lane i, in each half, is the largest of half of leaf(first + i).
func (w width) reduce(levels []level, first int, leaf func(i int) Op) Op {
	var tree func(levels []level, first int) Op
	tree = func(levels []level, first int) Op {
		if len(levels) == 0 {
			return leaf(first)
		}
		l, below := levels[len(levels)-1], levels[:len(levels)-1]
		a, b := tree(below, first), tree(below, first+1<<len(below))
		return w.op(l.larger, w.op(l.low, b, a), w.op(l.high, b, a))
	}
	all := tree(levels, first).(reg.VecVirtual)
	if w.bytes == zmm.bytes {
		return op(levels[0].larger, all.AsY(), op(VEXTRACTI64X4, U8(1), all))
	}
	return all
}

// largestWords returns the largest word of each of eight vectors.
func (w width) largestWords(leaf func(i int) Op) reg.VecVirtual {
	halves := w.reduce(wordLevels, 0, leaf)
	return op(VPMAXUW, halves, op(VPERMQ, U8(0x4E), halves))
}

// The slot of an MX kernel has a dword for each block, and for floats each step's two vectors of keys and one of signs.
const (
	slotKeys  = cacheLine
	blockBits = 1     // those dwords' bits, for each element
	keptBits  = 3 * 8 // and the vectors'
)

// powerScales returns the scale phase of an MX kernel.
func (q *quantizer) powerScales(keepKeys bool) func(src cursor, scales, slot Mem, stop LabelRef) {
	return func(src cursor, scales, slot Mem, stop LabelRef) {
		var keys [2]Op
		keysOf := q.sourceKeys()
		amax := q.largestWords(func(block int) Op {
			if step := block * 32 / q.bytes; block*32%q.bytes == 0 {
				var signs [2]Op
				for i := range keys {
					keys[i], signs[i] = keysOf(src, 2*step+i)
				}
				if keepKeys {
					for i, v := range []Op{keys[0], keys[1], q.op(VPACKSSWB, signs[1], signs[0])} {
						VMOVUPS(v, slot.Offset(slotKeys+(3*step+i)*q.bytes))
					}
				}
			}
			if q.bytes == zmm.bytes {
				return keys[block%2]
			}
			return op(VPMAXUW, keys[0], keys[1])
		})
		p := func(at int) Op { return q.parameter(ymm, at) }
		beyond := op(VPSUBUSW, p(atSpan), op(VPSUBW, p(atFirst), amax))
		outside := op(VPMINUW, amax, beyond) // a block of zeros is not
		VPTEST(outside, outside)
		JNE(stop)
		codes := op(VPSUBUSW, p(atEmax), op(VPSRLW, U8(8), op(VPADDW, p(atCarry), amax)))
		VMOVQ(op(VPACKUSWB, codes, codes).AsX(), scales)
		VMOVDQU(op(VPADDD, p(atAtZero), op(VPMULLD, p(atPerScale), op(VPMOVZXWD, codes.AsX()))), slot)
	}
}

func (q *quantizer) mxFloats() {
	q.pipeline(slotKeys+8*32*keptBits/8, q.powerScales(true), func(n Op, slot Mem) {
		bases, kept := cursor{slot, 0}.fork(blockBits), cursor{slot, 0}.fork(keptBits)
		round, arrange := q.byMultipliers, q.arranger(q.from.name != "BF16")
		if q.codes.bits == 4 {
			round = q.byCells
		}
		encode := round(false)
		q.encodeLoop(n, func() {
			part := func(i int) Op { return q.op(VMOVUPS, kept.Offset(slotKeys+i*q.bytes)) }
			var above [2]Op
			for i := range above {
				above[i] = q.op(VPSUBUSW, q.op(VPBROADCASTD, bases.Offset(i*q.bytes/64*4)), part(i))
			}
			q.store(arrange(encode(above, part(2))))
		}, bases, kept)
	})
}

// mxIntegers adds a number whose last place is the block's step, and takes its bits away again.
func (q *quantizer) mxIntegers() {
	q.pipeline(slotKeys, q.powerScales(false), func(n Op, slot Mem) {
		addends, order := cursor{slot, 0}.fork(blockBits), q.order(4)
		q.encodeLoop(n, func() {
			var v [4]Op
			for i := range v {
				addend := q.op(VBROADCASTSS, addends.Offset(i*q.bytes/128*4))
				v[i] = q.op(VPSUBD, addend, q.op(VADDPS, addend, q.floats(q.src, i)))
			}
			q.store(q.op(VPERMD, q.op(VPACKSSWB, q.op(VPACKSSDW, v[3], v[2]), q.op(VPACKSSDW, v[1], v[0])), order))
		}, addends)
	})
}

// encodeScaled multiplies or divides n elements by the factor of each run of 16 in a step, and encodes them. It moves another cursor along.
func (q *quantizer) encodeScaled(n Op, encode encoder, factor func(run int) Op, along cursor) {
	const unequal = U8(0x0C) // and ordered
	keysOf, arrange := q.floatKeys(), q.arranger(true)
	q.encodeLoop(n, func() {
		var x, factors [4]Op
		for i := range x {
			if x[i], factors[i] = q.floats(q.src, i), factors[max(i-1, 0)]; i*q.bytes%64 == 0 {
				factors[i] = factor(i * q.bytes / 64)
			}
		}
		multiply, scaled := newLabel("multiply"), newLabel("scaled")
		apply := func(instruction func(...Op)) {
			for i := range x {
				instruction(factors[i], x[i], x[i])
			}
		}
		CMPL(q.block.Offset(atDivides), U8(0))
		JEQ(LabelRef(multiply))
		apply(VDIVPS)
		JMP(LabelRef(scaled))
		Label(multiply)
		apply(VMULPS)
		Label(scaled)
		positiveZero := q.parameter(q.width, atPositiveZero)
		for i := range x {
			if q.bytes == zmm.bytes {
				VMOVAPS_Z(x[i], mask512(VCMPPS, unequal, positiveZero, x[i]), x[i])
			} else {
				VPAND(op(VCMPPS, unequal, positiveZero, x[i]), x[i], x[i])
			}
		}
		k0, s0 := keysOf(x[0], x[1])
		k1, s1 := keysOf(x[2], x[3])
		base := q.parameter(q.width, atBase)
		q.store(arrange(encode([2]Op{q.op(VPSUBUSW, base, k0), q.op(VPSUBUSW, base, k1)}, q.op(VPACKSSWB, s1, s0))))
	}, along)
}

// givenFactors reads a float32 factor for each 16 elements from the parameter scales.
func (q *quantizer) givenFactors() {
	factors, n := walk("scales", 32/16), integer("n")
	ANDQ(I8(-q.bytes), n)
	q.encodeScaled(n, q.byMultipliers(true), func(run int) Op { return q.op(VBROADCASTSS, factors.Offset(4*run)) }, factors)
	q.finish(n)
}

// largestOf16s returns the largest magnitude of each of eight runs of 16, as float32.
func (q *quantizer) largestOf16s(src cursor) Op {
	if src.bits == 16 {
		words := ymm.largestWords(func(run int) Op { return op3(VPAND, splat(0x7FFF7FFF), loadInts(src.vector(run))) })
		if q.from.name == "F16" {
			return op(VCVTPH2PS, words.AsX())
		}
		return op(VPSLLD, U8(16), op(VPMOVZXWD, words.AsX()))
	}
	abs := q.everyLane(magnitudeMask)
	leaf := func(run int) Op {
		if q.bytes == zmm.bytes {
			return q.op(VANDPS, src.line(run), abs)
		}
		return op(VPMAXUD, op(VANDPS, src.vector(2*run), abs), op(VANDPS, src.vector(2*run+1), abs))
	}
	a, b, lows, highs := q.reduce(dwordLevels, 0, leaf), q.reduce(dwordLevels, 4, leaf), YMM(), YMM()
	VPERM2I128(U8(0x20), b, a, lows)
	VPERM2I128(U8(0x31), b, a, highs)
	return op(VPMAXUD, lows, highs)
}

// twoLevel works out E4M3 scales, and looks up the factor of each by its code. From a block's elements to its scale is too long
// a chain for the processor to overlap with other work. So each stage is a loop of its own, over a batch of blocks.
func (q *quantizer) twoLevel() {
	const batch, step = 64 * 16, 8 * 16
	dwords := cursor{alignedFrame(batch/16*4, cacheLine), 32 / 16} // of each block: its largest magnitude, then its scale's code
	scales, done := walk("scales", 0), integer("n")
	ANDQ(I32(-step), done)
	top, left, n := newLabel("batch"), clone(done), GP64()
	Label(top)
	MOVQ(U32(batch), n)
	CMPQ(left, n)
	CMOVQLT(left, n)

	block, src := dwords.fork(dwords.bits), q.src.fork(q.src.bits)
	loop(n, step, func() { VMOVUPS(q.largestOf16s(src), block.Mem) }, block, src)

	block = dwords.fork(dwords.bits)
	loop(n, step, func() {
		codes := q.e4m3Scales(load(block.Mem))
		VMOVDQU(codes, block.Mem)
		words := op(VPERMQ, U8(packed), op(VPACKUSDW, codes, codes))
		VMOVQ(op(VPACKUSWB, words, words).AsX(), scales.Mem)
		ADDQ(U8(8), scales.Base)
	}, block)

	block = dwords.fork(dwords.bits)
	q.encodeScaled(n, q.byCells(true), func(run int) Op {
		code := GP64()
		MOVL(block.Offset(4*run), code.As32())
		return q.op(VBROADCASTSS, q.block.Offset(atFactors).Idx(code, 4))
	}, block)

	SUBQ(n, left)
	JG(LabelRef(top))
	q.finish(done)
}

// e4m3Scales applies kernel.ScaleFormula to eight largest magnitudes, and returns the codes as dwords.
func (q *quantizer) e4m3Scales(amax Op) reg.VecVirtual {
	const (
		atMost      = 0x12
		largestE4M3 = 0x43E00000
		leastNormal = 121 << 23
		dropped     = 20
	)
	p := func(at int) Op { return q.parameter(ymm, at) }
	scale := op(VDIVPS, p(atDiv2), op(VMULPS, p(atMul2), op(VDIVPS, p(atDiv1), op(VMULPS, p(atMul1), amax))))
	scale = blend(op(VCMPPS, U8(atMost), p(atZeroUpTo), scale), p(atForZero), scale)
	scale = op(VPMINUD, splat(largestE4M3), op(VPMAXUD, p(atLeast), scale))
	// This is how a kernel.Narrower rounds.
	e := op(VPMAXUD, splat(leastNormal), op3(VPAND, splat(infinity), scale))
	addend := op(VPADDD, op(VPSRLD, U8(dropped), e), op(VPADDD, splat(dropped<<23-leastNormal>>dropped), e))
	return op3(VPAND, splat(0x7F), op(VADDPS, scale, addend))
}

// largestLanes raises each lane of top to the largest magnitude among some of the source's, whose size is a multiple of 128 bytes.
// It reads the four quarters together, since memory is quickest when several pages are read at once.
func largestLanes(bits int, larger func(...Op), magnitudes uint32) {
	top, n, quarters := pointer("top"), length("src"), []cursor{walk("src", bits)}
	SHRQ(U8(2), n)
	for i := range 3 {
		quarters = append(quarters, cursor{Mem{Base: GP64()}, bits})
		LEAQ(quarters[i].Idx(n, uint8(bits/8)), quarters[i+1].Base)
	}
	most, abs := loadInts(top), loadInts(splat(magnitudes))
	loop(n, vectorBytes*8/bits, func() {
		for _, src := range quarters {
			src.prefetch(vectorBytes * 8 / bits)
			larger(op3(VPAND, src.Mem, abs), most, most)
		}
	}, quarters...)
	VMOVDQU(most, top)
}
