package format

import "math/bits"

// A HiFloat8 magnitude starts with a prefix code, the dot, which says how many
// bits the exponent's magnitude has. Then come the exponent's sign, that
// magnitude without its leading one, and a fraction in the bits that are left.
// Codes 1 to 7 are the denormals 2^-22 to 2^-16.
const (
	taperedLeast    = -22
	taperedGreatest = 15
	taperedDenormal = 7
	taperedNormal   = -15  // the exponent of the least normal number
	taperedMax      = 0x6E // the code of the greatest finite value, which Inf follows
)

// dots is indexed by the bit length of the exponent's magnitude.
var dots = [5]struct{ prefix, mant uint8 }{{0x08, 3}, {0x10, 3}, {0x20, 3}, {0x40, 2}, {0x60, 1}}

// taperedValues has the value of each HiFloat8 magnitude, and taperedRanks its
// place in the order of values. taperedCodes is the inverse of that.
var taperedValues, taperedRanks, taperedCodes = func() (values [128]Number, ranks, codes [128]uint8) {
	rank := uint8(0)
	for exp := taperedLeast; exp <= taperedGreatest; exp++ {
		first, mant := TaperedBinade(exp)
		for step := range uint64(1) << mant {
			rank++
			values[first+step] = Scaled(false, 1<<mant+step, exp-mant)
			ranks[first+step], codes[rank] = rank, uint8(first+step)
		}
	}
	return values, ranks, codes
}()

// TaperedBinade returns the HiFloat8 code of 2^exp and the number of fraction
// bits at that exponent, which must lie in -22..15.
func TaperedBinade(exp int) (code uint64, mant int) {
	if denormal := exp - taperedLeast + 1; denormal <= taperedDenormal {
		return uint64(denormal), 0
	}
	field := uint8(max(exp, -exp))
	width := bits.Len8(field)
	if exp > 0 {
		field &^= 1 << (width - 1) // the leading one's place holds the sign
	}
	dot := dots[width]
	return uint64(dot.prefix + field<<dot.mant), int(dot.mant)
}
