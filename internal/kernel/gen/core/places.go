package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:staticcheck // avo is made to be read like assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:staticcheck // likewise
)

// The shapes of a Placed and of a batch of dot products, as declared in package kernel.
const placedLength, placedBatch, placedDotBytes = 256, 8, 24

// placesKernels makes all the products in vectors first, as pairs of int32 in the frame. Each then costs
// four instructions, which add both of its parts to its total at once.
func placesKernels() {
	kernel("addByPlace", "dots *byte, n int", func() {
		// A record in the frame has eight products of one dot product, and their offsets in its totals.
		const offsetsAt, record = 64, 96
		frame := alignedFrame(record*placedBatch*placedLength/8, cacheLine)
		dot, first, half := cursor{pointer("dots"), 8 * placedDotBytes}, cursor{Mem{Base: clone(frame.Base)}, 8 * record}, load(splat64(1<<31))
		loop(U32(placedBatch), 1, func() {
			a, b := cursor{Mem{Base: clone(dot.Offset(8))}, 32}, cursor{Mem{Base: clone(dot.Offset(16))}, 32}
			aPlaces, bPlaces, to := a.fork(8), b.fork(8), first.fork(record*placedBatch)
			places := func(c cursor) Op { return into(XMM(), VPMOVZXBW, c.Offset(4*placedLength)) }
			loop(integer("n"), 8, func() {
				for i := range 2 {
					product := op(VPMULDQ, op(VPMOVZXDQ, a.Offset(16*i)), op(VPMOVZXDQ, b.Offset(16*i)))
					// The low part keeps its bits, and the high part makes up for its being taken as signed.
					VMOVUPS(op3(VPXOR, half, op(VPADDQ, half, product)), to.vector(i))
				}
				VMOVUPS(into(XMM(), VPSLLW, U8(4), into(XMM(), VPADDW, places(aPlaces), places(bPlaces))), to.Offset(offsetsAt))
			}, a, b, aPlaces, bPlaces, to)
		}, dot, first)

		var totals [placedBatch]Mem
		dots, from := pointer("dots"), cursor{frame, record * placedBatch}
		for d := range totals {
			totals[d].Base = clone(dots.Offset(d * placedDotBytes))
		}
		loop(integer("n"), 8, func() {
			for i := range 8 {
				for d, total := range totals {
					offset, parts := GP64(), into(XMM(), VPMOVSXDQ, from.Offset(d*record+8*i))
					MOVWQZX(from.Offset(d*record+offsetsAt+2*i), offset)
					VMOVUPS(into(parts, VPADDQ, total.Idx(offset, 1), parts), total.Idx(offset, 1))
				}
			}
		}, from)
	})
}
