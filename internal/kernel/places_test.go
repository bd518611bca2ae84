package kernel

import (
	"math"
	"unsafe"
)

func init() { twinCases["places"] = placeKernels }

func placeKernels(c *trial, n int) {
	lines, dots := make([]Placed, 3), make([]PlacedDot, PlacedBatch)
	for i := range len(lines) * PlacedLength {
		mant := []int32{int32(c.rng.Uint32()), int32(c.rng.Uint32()), 1 << 15, 1 << 16, -1, math.MaxInt32, -math.MaxInt32}[c.rng.IntN(7)]
		lines[i%3].Mants[i/3], lines[i%3].Places[i/3] = mant, uint8(127-c.rng.IntN(1+n%128))
	}
	for i := range dots {
		dots[i] = PlacedDot{(*PlaceTotals)(unsafe.Pointer(&anyBits[int64](c, 2*len(PlaceTotals{}))[0])), &lines[i%3], &lines[i/3]}
	}
	AddByPlace(dots, min(n, PlacedLength))
}
