package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

// The set "preround" brings every rounding to the vector path: see Prerounder
// and FlagCounter in package kernel.
func preroundKernels() {
	const parameters = "dst, src []float32, p *[12]uint32, drops *[8]uint32"
	kernel("preroundFixed", parameters, func() { preround(fixedRule) })
	kernel("preroundHybrid", parameters, func() { preround(hybridRule) })
	kernel("preroundRandom", parameters+", keys *[3]uint32", func() { preround(stochasticRule) })
	kernel("countFlags", "counts *[4]uint32, x, rounded []float32, p *[4]uint32", countFlags)
}

const (
	topBit    = 1 << 31
	hiddenBit = 1 << 23
)

// parts is eight float32 values taken apart. The field is that of the bits,
// and scale is the same but 1 for a subnormal.
type parts struct{ x, magnitude, significand, field, scale reg.VecVirtual }

func takeApart(x reg.VecVirtual) parts {
	a := op3(VPAND, splat(magnitudeMask), x)
	field := op(VPSRLD, U8(23), a)
	normal := op3(VPOR, splat(hiddenBit), op3(VPAND, splat(hiddenBit-1), x))
	return parts{x, a, op(VPMINUD, a, normal), field, op(VPMAXUD, splat(1), field)}
}

// bySign takes pair[0] in the lanes where x is positive and pair[1] in the others.
func bySign(x Op, pair []Mem) reg.VecVirtual {
	dst := YMM()
	VBLENDVPS(x, pair[1], load(pair[0]), dst)
	return dst
}

// shiftBy shifts each lane left by a count, or right if that is negative. Each
// instruction gives zero for the counts that are the other's.
func shiftBy(count, x Op) reg.VecVirtual {
	return op3(VPOR, op(VPSLLVD, count, x), op(VPSRLVD, op(VPSUBD, count, zero()), x))
}

// exceeds compares unsigned lanes: a mask of a > b.
func exceeds(a, b Op) reg.VecVirtual {
	return op(VPCMPGTD, op3(VPXOR, splat(topBit), b), op3(VPXOR, splat(topBit), a))
}

// droppedFraction is the first 32 of the bits that are dropped.
func droppedFraction(v parts, drop Op) Op {
	return shiftBy(op(VPSUBD, drop, load(splat(32))), v.significand)
}

// preroundRule sets a kernel up, and returns what emits its decision: a mask of the
// magnitudes that go up, and the largest result, or nil.
type preroundRule func(p []Mem) func(v parts, drop Op) (up, ceiling Op)

func preround(rule preroundRule) {
	p := words("p", 12)
	centre, leastField, least, floor, span := p[0], p[1], p[2], p[3], p[11]
	dst, src, drops, decide := walk("dst", 32), walk("src", 32), pointer("drops"), rule(p)
	stream("dst", 8, func() {
		v := takeApart(load(src.Mem))
		place := op(VPMINUD, splat(7), op(VPSRLD, U8(2), op(VPABSD, op(VPSUBD, centre, v.field))))
		drop := op(VPMAXSD, op(VPERMD, drops, place), op(VPSUBD, v.scale, load(leastField)))
		up, ceiling := decide(v, drop)
		stepped := op(VPSLLVD, drop, op(VPSUBD, up, op(VPSRLVD, drop, v.magnitude)))
		result := blend(op(VPCMPGTD, splat(23), drop), op3(VPAND, least, up), stepped)
		if ceiling != nil {
			result = op(VPMINUD, ceiling, result)
		}
		result = op3(VPOR, result, op3(VPXOR, v.x, v.magnitude))
		VMOVUPS(blend(exceeds(load(span), op(VPSUBD, floor, v.magnitude)), result, v.x), dst.Mem)
	}, dst, src)
}

func fixedRule(p []Mem) func(parts, Op) (up, ceiling Op) {
	thresholds, parity, ceilings := p[4:6], p[6], p[7:9]
	return func(v parts, drop Op) (up, ceiling Op) {
		fraction := op(VPSLLVD, op(VPSUBUSW, drop, load(splat(32))), v.significand) // a tiny one is not lost
		odd := op3(VPAND, parity, op(VPSRLVD, drop, v.significand))
		return exceeds(fraction, op(VPSUBD, odd, bySign(v.x, thresholds))), bySign(v.x, ceilings)
	}
}

func hybridRule(p []Mem) func(parts, Op) (up, ceiling Op) {
	const fewest, most = 20, 24 // the source gives the threshold if more than fewest bits go, up to most
	keep, set := p[9], p[10]
	return func(v parts, drop Op) (up, ceiling Op) {
		own := op3(VPOR, set, op3(VPAND, keep, op(VPSLLD, U8(32-14), v.significand)))
		applies := op3(VPANDN, op(VPCMPGTD, splat(fewest), drop), op(VPCMPGTD, splat(most), drop))
		fraction := droppedFraction(v, drop)
		return op(VPCMPEQD, fraction, op(VPMAXUD, fraction, blend(applies, own, load(splat(topBit))))), nil
	}
}

// stochasticRule does the 32-bit part of round.Random. Its keys are the low
// half of the first index, and the two of round.Keys.
func stochasticRule([]Mem) func(parts, Op) (up, ceiling Op) {
	keys := pointer("keys")
	word := func(i int) reg.VecVirtual { return op(VPBROADCASTD, keys.Offset(4*i)) }
	index, first, second := op(VPADDD, table([8]uint32{0, 1, 2, 3, 4, 5, 6, 7}), word(0)), word(1), word(2)
	fold := func(x Op, count uint8) Op { return op3(VPXOR, x, op(VPSRLD, U8(count), x)) }
	mix := func(x Op) Op {
		return fold(op(VPMULLD, splat(0xC2B2AE35), fold(op(VPMULLD, splat(0x85EBCA6B), fold(x, 16)), 13)), 16)
	}
	return func(v parts, drop Op) (up, ceiling Op) {
		noise := mix(op(VPADDD, second, mix(op3(VPXOR, first, index))))
		VPADDD(splat(8), index, index)
		return exceeds(noise, op(VPADDD, noise, droppedFraction(v, drop))), nil // the sum has carried
	}
}

func countFlags() {
	p, x, rounded := words("p", 4), walk("x", 32), walk("rounded", 32)
	reach, last, normal := p[0:2], p[2], p[3]
	sums := [4]Op{zero(), zero(), zero(), zero()}
	loop(length("x"), 8, func() {
		before, after := load(x.Mem), load(rounded.Mem)
		a := op3(VPAND, splat(magnitudeMask), before)
		nan, same := op(VPCMPGTD, splat(infinity), a), op(VPCMPEQD, before, after)
		beyond := op(VPCMPGTD, bySign(before, reach), op3(VPAND, splat(magnitudeMask), after))
		over := op3(VPANDN, beyond, op(VPCMPGTD, last, a))
		inexact := op3(VPOR, over, op3(VPANDN, splat(1<<32-1), same))
		under := op3(VPANDN, op(VPCMPGTD, a, load(normal)), same)
		for i, mask := range []Op{inexact, over, under, nan} {
			VPSUBD(mask, sums[i], sums[i])
		}
	}, x, rounded)
	totals, high := op3(VPHADDD, op3(VPHADDD, sums[3], sums[2]), op3(VPHADDD, sums[1], sums[0])), XMM()
	VEXTRACTI128(U8(1), totals, high)
	VPADDD(totals.AsX(), high, high)
	VMOVDQU(high, pointer("counts"))
}
