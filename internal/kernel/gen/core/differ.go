package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
	"github.com/mmcloughlin/avo/reg"
)

func differKernels() { kernel("differ", "d *byte, got, want, near, sizes []float64", differ) }

// differ is kernel.Differ.Add.
func differ() {
	const (
		run, sets, histogramBytes       = 1024, 4, 64 * 8
		lengthsAt                       = 11 * vectorBytes
		maxSizeAt                       = lengthsAt + 4*histogramBytes
		setsAt                          = maxSizeAt + vectorBytes + 8*run
		totalAt                         = setsAt + sets*run/8
		equal, unequal, atMost, greater = U8(0), U8(0x0C), U8(0x12), U8(0x1E)
	)
	d := cursor{pointer("d"), 0}
	leastNormal, rtol, atol, limit, byULP, shift, rankBias := d.vector(0), d.vector(1), d.vector(2), d.vector(3), d.vector(4), d.vector(5), d.vector(6)
	places := []Mem{d.vector(7), d.vector(8), d.vector(9), d.vector(10), d.Offset(maxSizeAt)}
	figures := make([]Op, len(places))
	for i, m := range places {
		figures[i] = load(m)
	}
	maxAbs, maxRel, maxULP, maxGuarded, maxSize := figures[0], figures[1], figures[2], figures[3], figures[4]
	total := into(XMM(), VMOVSD, d.Offset(totalAt))
	got, want, near, sizes, bitSets := walk("got", 64), walk("want", 64), walk("near", 64), walk("sizes", 64), d.fork(1)
	constant := func(x float64) Mem { return splat64(math.Float64bits(x)) }
	abs := func(x Op) Op { return op(VANDPD, splat64(1<<63-1), x) }
	rank := func(x Op) Op { // without its sign
		a := abs(x)
		steps := op(VPADDQ, op(VMAXPD, leastNormal, a), op(VADDPD, leastNormal, op(VMINPD, leastNormal, a)))
		return op(VSUBPD, constant(1<<52), op(VPADDQ, rankBias, op(VPSRLVQ, shift, steps)))
	}
	lengths := alignedFrame(2*vectorBytes, vectorBytes)
	terms := lengths.Offset(vectorBytes)
	loop(length("got"), 8, func() {
		var bits [sets]reg.GPVirtual
		for half := range 2 {
			mark := func(set int, mask Op) {
				four := GP32()
				if VMOVMSKPD(mask, four); half == 0 {
					bits[set] = four
					return
				}
				SHLL(U8(4), four)
				ORL(bits[set], four)
				MOVB(four.As8(), bitSets.Offset(setsAt+set*run/8))
			}
			g, w := load(got.vector(half)), load(want.vector(half))
			diff, size := abs(op(VSUBPD, w, g)), abs(w)
			none := op(VCMPPD, equal, constant(0), diff)
			counts := op(VANDNPD, op(VCMPPD, atMost, constant(math.MaxFloat64), diff), none)
			only := func(x Op) Op { return op(VANDPD, counts, x) }
			mark(0, counts)
			mark(2, op(VANDNPD, none, op(VXORPD, g, w))) // only the sign bit is read
			mark(3, op(VANDPD, op(VCMPPD, unordered, g, g), op(VCMPPD, atMost, constant(math.MaxFloat64), size)))

			n := load(near.vector(half))
			ulp := only(abs(op(VSUBPD, op(VXORPD, op(VANDPD, splat64(1<<63), op(VXORPD, g, n)), rank(n)), rank(g))))
			VMAXPD(ulp, maxULP, maxULP)
			VMOVUPD(op(VPSRLQ, U8(52), op(VADDPD, constant(0.5), ulp)), lengths) // the exponent of 0.5 stands for length 0
			for lane := range 4 {
				exponent := GP64()
				MOVQ(lengths.Offset(8*lane), exponent)
				INCQ(d.Offset(lengthsAt+lane*histogramBytes-8*1022).Idx(exponent, 8))
			}

			excess := only(blend(load(byULP), ulp, op(VSUBPD, op(VADDPD, atol, op(VMULPD, rtol, size)), diff)))
			VMOVUPD(excess, sizes.vector(half))
			VMAXPD(excess, maxSize, maxSize)
			mark(1, op(VCMPPD, greater, limit, excess))

			VMAXPD(only(diff), maxAbs, maxAbs)
			VMAXPD(only(op(VANDPD, op(VCMPPD, unequal, constant(0), size), op(VDIVPD, size, diff))), maxRel, maxRel)
			rounded := op(VCVTPS2PD, into(XMM(), VCVTPD2PSY, diff))
			guarded := only(op(VDIVPD, op(VADDPD, constant(0x1p-14), size), rounded))
			VMOVUPD(guarded, terms)
			for lane := range 4 {
				VADDSD(terms.Offset(8*lane), total, total)
			}
			VMAXPD(guarded, maxGuarded, maxGuarded)
		}
	}, got, want, near, sizes, bitSets)
	VMOVSD(total, d.Offset(totalAt))
	for i, m := range places {
		VMOVUPD(figures[i], m)
	}
}
