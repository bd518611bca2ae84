package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// These are the steps of a quantiser from values to codes; kernel.Quantizer says what a key is.
// Each loads its constants, and returns a function that emits the step itself inside a loop.

// everyLane returns a register with a word in every lane.
func (w width) everyLane(word uint32) Op { return w.op(VPBROADCASTD, splat(word)) }

// everyRow returns a register with 16 bytes of memory in every 128 bits, as a table for VPSHUFB.
func (w width) everyRow(m Mem) Op {
	if w.bytes == zmm.bytes {
		return w.op(VBROADCASTI32X4, m)
	}
	v := YMM()
	VBROADCASTI128(m, v)
	return v
}

// floatKeys turns two vectors of float32 into one of keys, and one of words with their signs. The two alternate.
func (q *quantizer) floatKeys() func(a, b Op) (keys, signs Op) {
	one, odd := q.everyLane(0x00010001), K()
	if q.bytes == zmm.bytes {
		KMOVD(splat(0xAAAAAAAA), odd)
	}
	alternate := func(even, other Op) Op {
		if q.bytes == zmm.bytes {
			return q.op(VPBLENDMW, other, even, odd)
		}
		v := YMM()
		VPBLENDW(U8(0xAA), other, even, v)
		return v
	}
	return func(a, b Op) (keys, signs Op) {
		high, low := alternate(q.op(VPSRLD, U8(16), a), b), alternate(a, q.op(VPSLLD, U8(16), b))
		return q.op(VORPS, q.op(VPMINUW, one, low), q.op(VPADDW, high, high)), high
	}
}

// sourceKeys is floatKeys for vector i of a source's keys. BF16's stay in their order.
func (q *quantizer) sourceKeys() func(src cursor, i int) (keys, signs Op) {
	if q.from.name == "BF16" {
		return func(src cursor, i int) (keys, signs Op) {
			x := q.op(VMOVUPS, src.Offset(i*q.bytes))
			return q.op(VPADDW, x, x), x
		}
	}
	keysOf := q.floatKeys()
	return func(src cursor, i int) (keys, signs Op) { return keysOf(q.floats(src, 2*i), q.floats(src, 2*i+1)) }
}

// An encoder takes two vectors of keys less their base, and the bytes that pack their signs, and returns codes.
type encoder func(above [2]Op, signs Op) Op

// byMultipliers rounds to any format. Unbounded keys may be of any size, and then the format may lack -0.
func (q *quantizer) byMultipliers(unbounded bool) encoder {
	p := func(at int) Op { return q.parameter(q.width, at) }
	multipliers, normalIndex, roundBias, hidden := q.everyRow(q.block.Offset(atTable)), p(atNormalIndex), p(atRoundBias), q.everyLane(0x01000100)
	return func(above [2]Op, signs Op) Op {
		for i, key := range above {
			if unbounded {
				key = q.op(VPMINUW, p(atCeiling), key)
			}
			index := q.op(VPMINUB, normalIndex, key)
			significand := q.op(VPADDW, hidden, q.op(VPSUBW, index, key))
			fixed := q.op(VPMULLW, significand, q.op(VPSHUFB, q.op(VPSRLW, U8(8), index), multipliers))
			above[i] = q.op(VPSRLW, U8(8), q.op(VPAVGW, fixed, q.op(VORPS, roundBias, q.op(VPSRLW, U8(9), fixed))))
		}
		codes, signBit := q.op(VPMINUB, p(atLargest), q.op(VPACKUSWB, above[1], above[0])), p(atSignBit)
		sign := q.op(VXORPS, signBit, q.op(VPSHUFB, signs, signBit)) // a shuffle gives zero for a negative index
		if unbounded {
			sign = q.op(VANDNPS, sign, q.op(VPCMPEQB, p(atUnsigned), codes))
		}
		return q.op(VORPS, sign, codes)
	}
}

// byCells rounds to E2M1 in half the steps, as kernel.e2m1Carries describes.
func (q *quantizer) byCells(unbounded bool) encoder {
	// These are the codes of the cells, as negative numbers.
	negatives := q.everyRow(table([8]uint32{0x09080808, 0x0B0A0A09, 0x0F0E0D0C, 0x0F0F0F0F}))
	carries, signBit := q.everyRow(q.block.Offset(atTable)), q.everyLane(0x08080808)
	return func(above [2]Op, signs Op) Op {
		for i, key := range above {
			above[i] = q.op(VPSRLW, U8(7), q.op(VPADDW, key, q.op(VPSHUFB, q.op(VPSRLW, U8(7), key), carries)))
		}
		cells := q.op(VPACKUSWB, above[1], above[0])
		if unbounded {
			cells = q.op(VPMINUB, q.everyLane(0x0F0F0F0F), cells)
		}
		return q.op(VXORPS, q.op(VPSHUFB, signs, signBit), q.op(VPSHUFB, cells, negatives))
	}
}

// order returns the indices for VPERMD that undo the packing of so many vectors into one, which works in each 128 bits by itself.
func (q *quantizer) order(vectors int) Op {
	var indices [8]uint32
	rows, run := q.bytes/16, 4/vectors // run is the dwords that a vector has in each 128 bits
	for i := range q.bytes / 4 {
		vector, row := i/run/rows, i/run%rows
		indices[i/4] |= uint32(4*row+vector*run+i%run) << (i % 4 * 8)
	}
	return q.op(VPMOVZXBD, table(indices))
}

// arranger puts an encoder's codes in order, and packs those of four bits. They alternate if their keys are from floatKeys.
func (q *quantizer) arranger(alternate bool) func(codes Op) Op {
	vectors, interleave, apart := 2, VPUNPCKLDQ, func(codes Op) Op { return codes }
	if alternate {
		shuffle := q.everyRow(table([8]uint32{0x06040200, 0x07050301, 0x0E0C0A08, 0x0F0D0B09}))
		vectors, interleave, apart = 4, VPUNPCKLWD, func(codes Op) Op { return q.op(VPSHUFB, shuffle, codes) }
	}
	pairs := func(codes Op) Op { return q.op(VPMADDUBSW, q.everyLane(0x10011001), codes) }
	if q.codes.bits == 4 && q.bytes == ymm.bytes { // packing first avoids two permutations across lanes, which are slow on Zen
		return func(codes Op) Op {
			words, high := pairs(apart(codes)), XMM()
			both := op(VPACKUSWB, words, words)
			VEXTRACTI128(U8(1), both, high)
			return into(high, interleave, high, both.AsX())
		}
	}
	order := q.order(vectors)
	return func(codes Op) Op {
		if codes = q.op(VPERMD, apart(codes), order); q.codes.bits == 4 {
			return op(VPMOVWB, pairs(codes))
		}
		return codes
	}
}
