package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// These are the kernels of kernel.Quantizer, whose file says how they round.

// quantizeDistance is how far ahead of the elements being encoded a quantiser asks for memory.
const quantizeDistance = 4096

func quantizeKernels() {
	parameters := fmt.Sprintf("codes, scales, src []byte, n int, p *[%d]uint32) (done int", factorsAt/4+128)
	emit := func(name string, from source, bits int, body func(*quantizer)) {
		kernel(name+"From"+from.name, parameters, func() { body(newQuantizer(from, bits)) })
	}
	for _, from := range sources {
		emit("quantizeMX8", from, 8, (*quantizer).mxFloats)
		emit("quantizeMX4", from, 4, (*quantizer).mxFloats)
		emit("quantizeMXInt8", from, 8, (*quantizer).mxIntegers)
		emit("quantizeNV4", from, 4, (*quantizer).twoLevel)
	}
	emit("quantizeScaled8", sources[0], 8, (*quantizer).givenFactors)
	emit("quantizeScaled4", sources[0], 4, (*quantizer).givenFactors)
	kernel("largest16", "top *[16]uint16, src []uint16", largest16)
	kernel("roundToOdd", "dst []float32, src []float64", roundToOdd)
	kernel("mulToOdd", "acc, x []float32", mulToOdd)
}

// A source is a type that quantisers read.
type source struct {
	name   string
	bits   int
	float8 func(Mem) Op // widens eight elements
}

var sources = []source{
	{"F32", 32, func(m Mem) Op { return load(m) }},
	{"BF16", 16, ymm.fromBF16},
	{"F16", 16, ymm.fromF16},
}

// A quantizer has what every quantising kernel starts with. The fields from roundBias on are kernel.quantizerParameters.
type quantizer struct {
	source
	codes, src cursor
	block      Mem // of parameters

	roundBias, normalIndex, largest, signBit, unsigned Mem
	base, ceiling, positiveZero, divides               Mem
	carry, emax, first, span, perScale, atZero         Mem
	mul1, div1, mul2, div2, zeroUpTo, forZero, least   Mem
	multipliers                                        Op
}

// Where the tables lie in the parameters, after the words.
const quantizerWords, multipliersAt, factorsAt = 22, 4 * 22, 4*22 + 16

func newQuantizer(from source, bits int) *quantizer {
	q := &quantizer{source: from, codes: walk("codes", bits), src: walk("src", from.bits), block: pointer("p")}
	p := words("p", quantizerWords)
	for i, word := range []*Mem{
		&q.roundBias, &q.normalIndex, &q.largest, &q.signBit, &q.unsigned, &q.base, &q.ceiling, &q.positiveZero, &q.divides,
		&q.carry, &q.emax, &q.first, &q.span, &q.perScale, &q.atZero,
		&q.mul1, &q.div1, &q.mul2, &q.div2, &q.zeroUpTo, &q.forZero, &q.least,
	} {
		*word = p[i]
	}
	multipliers := YMM()
	VBROADCASTI128(q.block.Offset(multipliersAt), multipliers)
	q.multipliers = multipliers
	return q
}

// at is element i from a cursor.
func (c cursor) at(i int) Mem { return c.Offset(i * c.bits / 8) }

// keys turns two vectors of float32 into one of keys, and one of words with their signs. The two alternate.
func keys(a, b Op) (magnitudes, signs Op) {
	high, low := YMM(), YMM()
	VPBLENDW(U8(0xAA), b, op(VPSRLD, U8(16), a), high)
	VPBLENDW(U8(0xAA), op(VPSLLD, U8(16), b), a, low)
	return op3(VPOR, op(VPMINUW, splat(0x00010001), low), op(VPADDW, high, high)), high
}

// keysAt is keys for the 16 elements from i on. BF16's stay in their order.
func (q *quantizer) keysAt(src cursor, i int) (magnitudes, signs Op) {
	if q.name == "BF16" {
		x := loadInts(src.at(i))
		return op(VPADDW, x, x), x
	}
	return keys(q.float8(src.at(i)), q.float8(src.at(i+8)))
}

// round returns the codes of keys, as words without a sign.
func (q *quantizer) round(key, base Op) Op {
	above := op(VPSUBUSW, base, key)
	index := op(VPMINUB, q.normalIndex, above)
	significand := op(VPADDW, splat(0x01000100), op(VPSUBW, index, above))
	fixed := op(VPMULLW, significand, op(VPSHUFB, op(VPSRLW, U8(8), index), q.multipliers))
	return op(VPSRLW, U8(8), op(VPAVGW, fixed, op3(VPOR, q.roundBias, op(VPSRLW, U8(9), fixed))))
}

// store writes 32 codes, from two vectors of words and the bytes that pack their signs.
func (q *quantizer) store(words [2]Op, signs Op, anyZero bool) {
	codes := op(VPMINUB, q.largest, op(VPACKUSWB, words[1], words[0]))
	sign := op3(VPAND, q.signBit, op(VPCMPGTB, signs, zero()))
	if anyZero { // the format may lack -0
		sign = op3(VPANDN, sign, op(VPCMPEQB, q.unsigned, codes))
	}
	codes = op(VPERMQ, U8(packed), op3(VPOR, sign, codes))
	if q.name != "BF16" {
		codes = op(VPSHUFB, table([8]uint32{0x06040200, 0x0E0C0A08, 0x07050301, 0x0F0D0B09, 0x06040200, 0x0E0C0A08, 0x07050301, 0x0F0D0B09}), codes)
	}
	storeInOrder(q.codes, codes)
}

// encodeLoop runs body for each 32 of n elements, and moves the codes, the source and other cursors along.
func (q *quantizer) encodeLoop(n Op, body func(), others ...cursor) {
	loop(n, 32, func() {
		for at := 0; at < 4*q.bits; at += cacheLine {
			PREFETCHT0(q.src.Offset(quantizeDistance + at))
		}
		PREFETCHT0(q.codes.Offset(quantizeDistance / 4))
		body()
	}, append(others, q.codes, q.src)...)
}

// pipeline takes eight blocks at a time. It finds the scales of the next eight before it encodes
// those in hand, so that the encoding hides the wait for them. The two pass data in a slot
// of the frame. If scale jumps to its label, the kernel ends before those blocks.
func (q *quantizer) pipeline(block, slotBytes int, scale func(src cursor, scales, slot Mem, stop LabelRef), encode func(n Op, slot Mem)) {
	frame, ahead, scales := alignedFrame(2*slotBytes, cacheLine), q.src.fork(q.bits), walk("scales", 8)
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
	ADDQ(U32(block*q.bits), ahead.Base)
	ADDQ(U8(8), scales.Base)
	ADDQ(U32(8*block), scaled)
	Label(stop)
	encode(inHand, Mem{Base: current})
	XCHGQ(current, next)
	ADDQ(inHand, encoded)
	CMPQ(encoded, scaled)
	JL(LabelRef(top))
	Store(encoded, ReturnIndex(0))
}

// A level of a transposing reduction interleaves the lanes of two vectors, and keeps the larger of each two.
type level struct{ low, high, larger func(...Op) }

var (
	wordLevels  = []level{{VPUNPCKLWD, VPUNPCKHWD, VPMAXUW}, {VPUNPCKLDQ, VPUNPCKHDQ, VPMAXUW}, {VPUNPCKLQDQ, VPUNPCKHQDQ, VPMAXUW}}
	dwordLevels = []level{{VPUNPCKLDQ, VPUNPCKHDQ, VPMAXUD}, {VPUNPCKLQDQ, VPUNPCKHQDQ, VPMAXUD}}
)

// reduce returns a vector whose lane i, in each half, is the largest of that half of leaf(first + i).
func reduce(levels []level, first int, leaf func(i int) Op) Op {
	if len(levels) == 0 {
		return leaf(first)
	}
	l, below := levels[len(levels)-1], levels[:len(levels)-1]
	a, b := reduce(below, first, leaf), reduce(below, first+1<<len(below), leaf)
	return op(l.larger, op(l.low, b, a), op(l.high, b, a))
}

// largestWords returns the largest word of each of eight vectors.
func largestWords(leaf func(i int) Op) reg.VecVirtual {
	halves := reduce(wordLevels, 0, leaf)
	return op(VPMAXUW, halves, op(VPERMQ, U8(0x4E), halves))
}

// The slot of an MX kernel has a word for each block, and for floats each block's two vectors of keys and one of signs.
const slotKeys, blockKeys = cacheLine, 3 * vectorBytes

// powerScales returns the scale phase of an MX kernel.
func (q *quantizer) powerScales(keepKeys bool) func(src cursor, scales, slot Mem, stop LabelRef) {
	return func(src cursor, scales, slot Mem, stop LabelRef) {
		amax := largestWords(func(block int) Op {
			k0, s0 := q.keysAt(src, 32*block)
			k1, s1 := q.keysAt(src, 32*block+16)
			if keepKeys {
				for i, v := range []Op{k0, k1, op(VPACKSSWB, s1, s0)} {
					VMOVDQU(v, slot.Offset(slotKeys+block*blockKeys+i*vectorBytes))
				}
			}
			return op(VPMAXUW, k0, k1)
		})
		beyond := op(VPSUBUSW, q.span, op(VPSUBW, q.first, amax))
		outside := op(VPMINUW, amax, beyond) // a block of zeros is not
		VPTEST(outside, outside)
		JNE(stop)
		codes := op(VPSUBUSW, q.emax, op(VPSRLW, U8(8), op(VPADDW, q.carry, amax)))
		VMOVQ(op(VPACKUSWB, codes, codes).AsX(), scales)
		VMOVDQU(op(VPADDD, q.atZero, op(VPMULLD, q.perScale, op(VPMOVZXWD, codes.AsX()))), slot)
	}
}

func (q *quantizer) mxFloats() {
	q.pipeline(32, slotKeys+8*blockKeys, q.powerScales(true), func(n Op, slot Mem) {
		bases, kept := cursor{slot, 0}.fork(32/32), cursor{slot, 0}.fork(8*blockKeys/32)
		q.encodeLoop(n, func() {
			base := op(VPBROADCASTD, bases.Mem)
			part := func(i int) Op { return loadInts(kept.Offset(slotKeys + i*vectorBytes)) }
			q.store([2]Op{q.round(part(0), base), q.round(part(1), base)}, part(2), false)
		}, bases, kept)
	})
}

// mxIntegers adds a number whose last place is the block's step, and takes its bits away again.
func (q *quantizer) mxIntegers() {
	q.pipeline(32, slotKeys, q.powerScales(false), func(n Op, slot Mem) {
		addends := cursor{slot, 0}.fork(32 / 32)
		q.encodeLoop(n, func() {
			var integers [4]Op
			addend := op(VBROADCASTSS, addends.Mem)
			for i := range integers {
				integers[i] = op(VPSUBD, addend, op(VADDPS, addend, q.float8(q.src.at(8*i))))
			}
			storeBytes(q.codes, packBytes(integers))
		}, addends)
	})
}

// encodeScaled multiplies or divides two runs of 16 elements by their factors, and writes their codes.
func (q *quantizer) encodeScaled(factor func(run int) Op, anyZero bool) {
	const unequal = 0x0C // and ordered
	var x [4]Op
	for i := 0; i < len(x); i += 2 {
		if q.name == "BF16" { // the even elements and the odd ones, which keys puts back in order
			pairs := loadInts(q.src.at(8 * i))
			x[i], x[i+1] = op(VPSLLD, U8(16), pairs), op3(VPAND, splat(0xFFFF0000), pairs)
		} else {
			x[i], x[i+1] = q.float8(q.src.at(8*i)), q.float8(q.src.at(8*i+8))
		}
	}
	factors, multiply, scaled := [2]Op{factor(0), factor(1)}, newLabel("multiply"), newLabel("scaled")
	apply := func(instruction func(...Op)) {
		for i := range x {
			instruction(factors[i/2], x[i], x[i])
		}
	}
	CMPL(q.divides, U8(0))
	JEQ(LabelRef(multiply))
	apply(VDIVPS)
	JMP(LabelRef(scaled))
	Label(multiply)
	apply(VMULPS)
	Label(scaled)
	for i := range x {
		VPAND(op(VCMPPS, U8(unequal), q.positiveZero, x[i]), x[i], x[i])
	}
	k0, s0 := keys(x[0], x[1])
	k1, s1 := keys(x[2], x[3])
	q.store([2]Op{q.round(op(VPMINUW, q.ceiling, k0), q.base), q.round(op(VPMINUW, q.ceiling, k1), q.base)}, op(VPACKSSWB, s1, s0), anyZero)
}

// givenFactors reads a float32 factor for each 16 elements from the parameter scales.
func (q *quantizer) givenFactors() {
	factors, n := walk("scales", 32/16), integer("n")
	ANDQ(I8(-32), n)
	q.encodeLoop(n, func() {
		q.encodeScaled(func(run int) Op { return op(VBROADCASTSS, factors.Offset(4*run)) }, true)
	}, factors)
	Store(n, ReturnIndex(0))
}

// largestOf16s returns the largest magnitude of each of eight runs of 16, as float32.
func (q *quantizer) largestOf16s(src cursor) Op {
	if q.bits == 16 {
		words := largestWords(func(run int) Op { return op3(VPAND, splat(0x7FFF7FFF), loadInts(src.vector(run))) })
		if q.name == "F16" {
			return op(VCVTPH2PS, words.AsX())
		}
		return op(VPSLLD, U8(16), op(VPMOVZXWD, words.AsX()))
	}
	leaf := func(run int) Op { return op(VPMAXUD, magnitude(src.vector(2*run)), magnitude(src.vector(2*run+1))) }
	a, b, lows, highs := reduce(dwordLevels, 0, leaf), reduce(dwordLevels, 4, leaf), YMM(), YMM()
	VPERM2I128(U8(0x20), b, a, lows)
	VPERM2I128(U8(0x31), b, a, highs)
	return op(VPMAXUD, lows, highs)
}

// twoLevel works out E4M3 scales, and looks up the factor of each by its code. The slot has the codes as words.
func (q *quantizer) twoLevel() {
	const (
		atMost      = 0x12
		largestE4M3 = 0x43E00000
		leastNormal = 121 << 23
		dropped     = 20
	)
	q.pipeline(16, cacheLine, func(src cursor, scales, slot Mem, _ LabelRef) {
		scale := op(VDIVPS, q.div2, op(VMULPS, q.mul2, op(VDIVPS, q.div1, op(VMULPS, q.mul1, q.largestOf16s(src)))))
		scale = blend(op(VCMPPS, U8(atMost), q.zeroUpTo, scale), q.forZero, scale)
		scale = op(VPMINUD, splat(largestE4M3), op(VPMAXUD, q.least, scale))
		// This is how a kernel.Narrower rounds.
		e := op(VPMAXUD, splat(leastNormal), op3(VPAND, splat(infinity), scale))
		addend := op(VPADDD, op(VPSRLD, U8(dropped), e), op(VPADDD, splat(dropped<<23-leastNormal>>dropped), e))
		codes := op3(VPAND, splat(0x7F), op(VADDPS, scale, addend))
		VMOVDQU(codes, slot)
		words := op(VPERMQ, U8(packed), op(VPACKUSDW, codes, codes))
		VMOVQ(op(VPACKUSWB, words, words).AsX(), scales)
	}, func(n Op, slot Mem) {
		codes := cursor{slot, 0}.fork(32 / 16)
		q.encodeLoop(n, func() {
			q.encodeScaled(func(run int) Op {
				code := GP64()
				MOVL(codes.Offset(4*run), code.As32())
				return op(VBROADCASTSS, q.block.Offset(factorsAt).Idx(code, 4))
			}, false)
		}, codes)
	})
}

// largest16 raises each word of top to the largest magnitude among some of the source's.
func largest16() {
	src, top := walk("src", 16), pointer("top")
	most, abs := loadInts(top), loadInts(splat(0x7FFF7FFF))
	loop(length("src"), 32, func() {
		PREFETCHT0(src.Offset(quantizeDistance))
		VPMAXUW(op(VPMAXUW, op3(VPAND, src.vector(0), abs), op3(VPAND, src.vector(1), abs)), most, most)
	}, src)
	VMOVDQU(most, top)
}

// toOdd makes odd the rounded values that are inexact, first moving toward zero those that went away from it. Both are masks.
func toOdd(rounded, inexact, wentAway Op) Op {
	return op3(VPOR, op(VPSRLD, U8(31), inexact), op(VPADDD, wentAway, rounded))
}

func roundToOdd() {
	const greater, unequal, evenWords = 0x1E, 0x0C, 0x88
	dst, src, abs := walk("dst", 32), walk("src", 64), load(splat64(1<<63-1))
	stream("dst", 8, func() {
		var rounded [2]reg.VecVirtual
		var inexact, wentAway [2]Op
		for i := range rounded {
			x := load(src.vector(i))
			rounded[i] = YMM()
			VCVTPD2PSY(x, rounded[i].AsX())
			back := op(VCVTPS2PD, rounded[i].AsX())
			inexact[i] = op(VCMPPD, U8(unequal), x, back)
			wentAway[i] = op(VCMPPD, U8(greater), op3(VPAND, abs, x), op3(VPAND, abs, back))
		}
		join := func(masks [2]Op) Op { return op(VPERMQ, U8(packed), op(VSHUFPS, U8(evenWords), masks[1], masks[0])) }
		VINSERTI128(U8(1), rounded[1].AsX(), rounded[0], rounded[0])
		VMOVUPS(toOdd(rounded[0], join(inexact), join(wentAway)), dst.Mem)
	}, dst, src)
}

func mulToOdd() {
	const unequal = 0x0C
	elementwise(func(x Mem, acc Op) Op {
		product := op(VMULPS, x, acc)
		lost := into(acc, VFMSUB132PS, x, product)
		inexact := op(VCMPPS, U8(unequal), zero(), lost)
		return toOdd(product, inexact, op3(VPAND, inexact, op(VPSRAD, U8(31), op3(VPXOR, product, lost))))
	})
}
