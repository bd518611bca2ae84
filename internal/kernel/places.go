package kernel

import "unsafe"

//go:generate go run -C gen ./core places

// PlacedLength is the most values in a [Placed].
const PlacedLength = 256

// Placed holds numbers as a mantissa and a place, which stands for an exponent. Places are below 128.
type Placed struct {
	Mants  [PlacedLength]int32
	Places [PlacedLength]uint8
}

// PlaceTotals holds a sum for each place, as Low + High·2^32. A product adds at most 2^31
// to the magnitude of either, so adding needs no carry.
type PlaceTotals [256]struct{ Low, High int64 }

// A PlacedDot is a dot product and where it goes. The assembly reads its fields in this order.
type PlacedDot struct {
	Totals *PlaceTotals
	A, B   *Placed
}

// PlacedBatch is the number of dot products that the vector kernel takes in turns. One alone would keep
// waiting for its last addition if its values were of one size.
const PlacedBatch = 8

// AddByPlace adds each of the first n products of mantissas to the total at the sum of their places.
func AddByPlace(dots []PlacedDot, n int) {
	done := vectorLenAVX2(min(n, PlacedLength), 8)
	if len(dots) != PlacedBatch {
		done = 0
	}
	if done > 0 {
		addByPlaceAVX2((*byte)(unsafe.Pointer(&dots[0])), done)
	}
	for _, d := range dots {
		d.Totals.add(d.A, d.B, uint(done), uint(n))
	}
}

func (t *PlaceTotals) add(a, b *Placed, from, to uint) {
	_, _, _ = t[0], a.Mants[0], b.Mants[0] // so that the loop checks no pointer
	for i := from; i < min(to, PlacedLength); i++ {
		product, total := int64(a.Mants[i])*int64(b.Mants[i]), &t[a.Places[i]+b.Places[i]]
		total.Low += int64(int32(product))
		total.High += (product + 1<<31) >> 32
	}
}
