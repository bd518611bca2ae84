// Package rounding shows how to test FP8 rounding with lowp as the oracle.
//
// This file is the code under test, and knows nothing of lowp. The test is in
// e4m3_test.go. To see it catch a fault:
//
//	go test ./examples/rounding -run Faults -v
package rounding

import "math"

// E4M3 returns the code of OCP's E4M3 that is nearest to x, with ties to even.
// What rounds to more than 448 becomes NaN.
func E4M3(x float32) uint8 {
	const nan, leastNormal = 0x7F, 127 - 6
	bits := math.Float32bits(x)
	sign, exponent := uint8(bits>>24)&0x80, bits>>23&0xFF
	significand := bits&(1<<23-1) | 1<<23
	if exponent < leastNormal-4 { // under half the least subnormal
		return sign
	}
	drop, base := uint32(20), uint32(0)
	if exponent < leastNormal {
		drop += leastNormal - exponent
	} else {
		base = (exponent - leastNormal) << 3 // the leading one adds the last 1 to it
	}
	kept := (significand + 1<<(drop-1) - 1 + significand>>drop&1) >> drop
	return sign | uint8(min(base+kept, nan))
}
