package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

func differKernels() {
	const parameters = "d *byte, got, want, near, sizes []float64"
	function("differAVX2", parameters, ymm.differ)
	function("differAVX512", parameters, zmm.differ)
}

// A condition holds in some lanes of float64. It is a mask register in AVX-512, and in AVX2 a vector whose sign bits tell.
type condition Op

func (w width) compare(predicate U8, b, a Op) condition {
	if w.bytes == zmm.bytes {
		return mask512(VCMPPD, predicate, b, a)
	}
	return op(VCMPPD, predicate, b, a)
}

// unless returns where c holds and not does not.
func (w width) unless(c, not condition) condition {
	if w.bytes == zmm.bytes {
		k := K()
		KANDNB(c, not, k)
		return k
	}
	return op(VANDNPD, c, not)
}

// where returns x with zeros in the lanes where a comparison failed.
func (w width) where(c condition, x Op) Op {
	if w.bytes == zmm.bytes {
		kept := ZMM()
		VMOVAPD_Z(x, c, kept)
		return kept
	}
	return op(VANDPD, c, x)
}

// negative returns where x has its sign bit.
func (w width) negative(x Op) condition {
	if w.bytes == zmm.bytes {
		k := K()
		VPMOVQ2M(x, k)
		return k
	}
	return x
}

// throughSingle rounds float64 values to float32's.
func (w width) throughSingle(x Op) Op {
	if w.bytes == zmm.bytes {
		return w.op(VCVTPS2PD, op(VCVTPD2PS, x))
	}
	return op(VCVTPS2PD, into(XMM(), VCVTPD2PSY, x))
}

// The places in a kernel.Differ, after eleven vectors of parameters and figures.
const (
	differRun, differSets, histogramBytes = 1024, 4, 64 * 8

	lengthsAt = 11 * vectorBytes
	maxSizeAt = lengthsAt + 8*histogramBytes
	setsAt    = maxSizeAt + vectorBytes + 8*differRun
	totalAt   = setsAt + differSets*differRun/8
)

// differ is kernel.Differ.Add.
func (w width) differ() {
	const equal, unequal, greater, notAtMost = U8(0), U8(0x0C), U8(0x1E), U8(0x16)
	d, op, lanes := cursor{pointer("d"), 0}, w.op, w.bytes/8
	fourLanes := func(m Mem) Op { // AVX2 has too few registers for the constants
		if w.bytes == zmm.bytes {
			return op(VBROADCASTF64X4, m)
		}
		return m
	}
	parameter := func(i int) Op { return fourLanes(d.vector(i)) }
	constant := func(x float64) Op { return fourLanes(splat64(math.Float64bits(x))) }
	leastNormal, rtol, atol, limit, byULP, shift, rankBias := parameter(0), parameter(1), parameter(2), parameter(3), parameter(4), parameter(5), parameter(6)
	zero, half, guard, twoTo52, largest := constant(0), constant(0.5), constant(0x1p-14), constant(1<<52), constant(math.MaxFloat64)
	magnitudes, signs := fourLanes(splat64(1<<63-1)), fourLanes(splat64(1<<63))

	places := []Mem{d.vector(7), d.vector(8), d.vector(9), d.vector(10), d.Offset(maxSizeAt)}
	figures := make([]reg.VecVirtual, len(places))
	for i, m := range places {
		figures[i] = op(VMOVUPD, fourLanes(m))
	}
	maxAbs, maxRel, maxULP, maxGuarded, maxSize := figures[0], figures[1], figures[2], figures[3], figures[4]
	total := into(XMM(), VMOVSD, d.Offset(totalAt))
	got, want, near, sizes, sets := walk("got", 64), walk("want", 64), walk("near", 64), walk("sizes", 64), d.fork(1)
	terms := alignedFrame(w.bytes+8*differRun, w.bytes)
	lengths := cursor{terms, 0}.fork(64)

	abs := func(x Op) Op { return op(VANDPD, magnitudes, x) }
	rank := func(x Op) Op { // without its sign
		a := abs(x)
		steps := op(VPADDQ, op(VMAXPD, leastNormal, a), op(VADDPD, leastNormal, op(VMINPD, leastNormal, a)))
		return op(VSUBPD, twoTo52, op(VPADDQ, rankBias, op(VPSRLVQ, shift, steps)))
	}
	loop(length("got"), 8, func() {
		var firstFour [differSets]reg.GPVirtual
		for at := 0; at < 8; at += lanes {
			mark := func(set int, c condition) {
				place, four := sets.Offset(setsAt+set*differRun/8), GP32()
				if w.bytes == zmm.bytes {
					KMOVB(c, place)
				} else if VMOVMSKPD(c, four); at == 0 {
					firstFour[set] = four
				} else {
					SHLL(U8(4), four)
					ORL(firstFour[set], four)
					MOVB(four.As8(), place)
				}
			}
			g, x := op(VMOVUPD, got.at(at)), op(VMOVUPD, want.at(at))
			diff, size := abs(op(VSUBPD, x, g)), abs(x)
			counts := w.unless(w.compare(greater, zero, diff), w.compare(notAtMost, largest, diff))
			mark(0, counts)
			mark(2, w.unless(w.compare(equal, zero, diff), w.negative(op(VXORPD, g, x))))
			mark(3, w.unless(w.compare(unordered, g, g), w.compare(notAtMost, largest, size)))

			n := op(VMOVUPD, near.at(at))
			ulp := w.where(counts, abs(op(VSUBPD, op(VXORPD, op(VANDPD, signs, op(VXORPD, g, n)), rank(n)), rank(g))))
			VMAXPD(ulp, maxULP, maxULP)
			VMOVUPD(op(VPSRLQ, U8(52), op(VADDPD, half, ulp)), lengths.Offset(w.bytes+8*at)) // the exponent of 0.5, 1022, stands for length 0

			excess := w.where(counts, op(VSUBPD, op(VADDPD, atol, op(VMULPD, rtol, size)), diff))
			excess = op(VXORPD, excess, op(VANDPD, byULP, op(VXORPD, excess, ulp)))
			VMOVUPD(excess, sizes.at(at))
			VMAXPD(excess, maxSize, maxSize)
			mark(1, w.compare(greater, limit, excess))

			VMAXPD(w.where(counts, diff), maxAbs, maxAbs)
			VMAXPD(w.where(counts, w.where(w.compare(unequal, zero, size), op(VDIVPD, size, diff))), maxRel, maxRel)
			guarded := w.where(counts, op(VDIVPD, op(VADDPD, guard, size), w.throughSingle(diff)))
			VMAXPD(guarded, maxGuarded, maxGuarded)
			VMOVUPD(guarded, terms)
			for lane := range lanes {
				VADDSD(terms.Offset(8*lane), total, total)
			}
		}
	}, got, want, near, sizes, sets, lengths)
	// In that loop, these stores' addresses would be known late, and hold up the next step's loads.
	lengths = cursor{terms, 0}.fork(64)
	loop(length("got"), 8, func() {
		var exponents [8]reg.GPVirtual
		for i := range exponents {
			exponents[i] = GP64()
			MOVQ(lengths.Offset(w.bytes+8*i), exponents[i])
		}
		for i, exponent := range exponents {
			INCQ(d.Offset(lengthsAt+i*histogramBytes-8*1022).Idx(exponent, 8))
		}
	}, lengths)
	VMOVSD(total, d.Offset(totalAt))
	for i, m := range places {
		if w.bytes == zmm.bytes {
			VMAXPD(ymm.op(VEXTRACTF64X4, U8(1), figures[i]), figures[i].AsY(), figures[i].AsY())
		}
		VMOVUPD(figures[i].AsY(), m)
	}
}
