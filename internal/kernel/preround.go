package kernel

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
)

//go:generate go run -C gen ./core preround

const (
	signMask   = 1 << 31
	hiddenBit  = 1 << fractionBits
	maxFloat32 = infinity - 1
	oneHalf    = 1 << 31 // as a fraction of 32 bits
	// unitField is the exponent field of the float32 numbers whose last place is one.
	unitField = exponentBias + fractionBits
	// taperedFewest is how many fraction bits HiFloat8 drops where it is most precise.
	taperedFewest = fractionBits - 3
)

// vectorLenAVX2 is vectorLen for the kernels that only amd64 has.
func vectorLenAVX2(n, step int) int {
	if !Has(AVX2) {
		return 0
	}
	return vectorLen(n, step)
}

// Prerounder rounds float32, in any mode, to a format's grid of values, and leaves
// it a float32. A kernel that rounds to nearest then finds the code. The grid
// goes on past the format's range, so that overflow is left to that kernel too.
//
// Every mode is a threshold, above which the first 32 bits of the dropped
// fraction round the magnitude up.
type Prerounder struct {
	words [12]uint32
	// drops has how many fraction bits a normal number loses. Its index is a
	// quarter of the distance of the exponent field from words[wordCentre].
	drops    [8]uint32
	rounding lowp.Rounding
}

// The words of a Prerounder.
const (
	wordCentre     = iota
	wordLeastField // a float32 with this exponent field has the least step as its last place
	wordLeast      // that step, if it is a normal float32
	wordFloor      // smaller magnitudes pass unchanged, as do Inf and NaN
	wordThreshold  // for a positive value, then for a negative one
	_
	wordParity  // 1 if an odd result lowers the threshold by one, modulo 2^32
	wordCeiling // the largest result of a positive value, then of a negative one
	_
	wordKeep // hybrid: the bits of the threshold that come from the source
	wordSet  // hybrid: those that are set
	wordSpan // how far above the floor Inf is
)

const never = math.MaxUint32 // a threshold that no fraction is above

// thresholds has each rounding's words from wordThreshold to wordParity. Hybrid and
// stochastic rounding find a threshold for each element instead.
var thresholds = [lowp.Stochastic + 1][3]uint32{
	lowp.NearestEven: {oneHalf, oneHalf, 1},
	lowp.NearestAway: {oneHalf - 1, oneHalf - 1, 0},
	lowp.TowardZero:  {never, never, 0},
	lowp.Up:          {0, never, 0},
	lowp.Down:        {never, 0, 0},
	lowp.ToOdd:       {0, 0, 1},
}

// Prerounds reports whether a [Prerounder] has a format's grid, for a resolved rounding.
func Prerounds(f *format.Format, rounding lowp.Rounding) bool {
	switch f.Coding {
	case format.Fields:
		// Its normal numbers are float32's too, and a code's parity is its significand's.
		byParity := rounding == lowp.NearestEven || rounding == lowp.ToOdd
		return (f.Emin > -exponentBias || f.Mant >= fractionBits) && (f.Mant > 0 || !byParity)
	case format.Powers:
		return f.Emin >= -exponentBias && rounding == lowp.Stochastic
	}
	return f.Coding == format.Tapered || f.Integer()
}

// NewPrerounder takes a type and a mode that [Prerounds] accepts. The grid of an integer
// type is all integers.
func NewPrerounder(to, from lowp.Type, mode lowp.Mode) Prerounder {
	s := Prerounder{rounding: mode.Rounding}
	if s.rounding == lowp.Hybrid && to != lowp.HiF8 {
		s.rounding = lowp.NearestAway
	}
	s.setGrid(format.Of(to), mode.Quirks)
	w := &s.words
	copy(w[wordThreshold:], thresholds[s.rounding][:])
	if s.rounding == lowp.Hybrid {
		if w[wordKeep] = math.MaxUint32; from == lowp.F16 {
			w[wordKeep], w[wordSet] = oneHalf, oneHalf/2
		}
	}
	w[wordCeiling], w[wordCeiling+1] = infinity, infinity
	return s
}

func (s *Prerounder) setGrid(f *format.Format, quirks lowp.Quirks) {
	w, step := &s.words, f.Least()
	switch {
	case f.Integer():
		step = 0
	case f.Coding == format.Tapered:
		w[wordCentre], s.drops = exponentBias, [8]uint32{20, 21, 22, 22, 23, 23, 23, 23}
	case f.Coding == format.Powers:
		// A binade at 2^-127 is made of float32 subnormals, which have a bit less to
		// lose. A centre of -3 gives their exponent field an index of its own.
		w[wordCentre], s.drops = -3&math.MaxUint32, [8]uint32{22, 23, 23, 23, 23, 23, 23, 23}
		floor := f.Emin
		if quirks&lowp.E8M0SubnormalUp != 0 {
			floor++
		}
		w[wordFloor] = max(uint32(floor+exponentBias)<<fractionBits, hiddenBit/2)
	default:
		for i := range s.drops {
			s.drops[i] = uint32(max(fractionBits-f.Mant, 0))
		}
	}
	w[wordLeastField] = uint32(max(step+unitField, 0))
	w[wordLeast] = uint32(max(step+exponentBias, 0)) << fractionBits
	w[wordSpan] = infinity - w[wordFloor]
}

// StopAtMax keeps the finite values of one sign within a float format's range.
// It has no effect on stochastic and hybrid rounding.
func (s *Prerounder) StopAtMax(f *format.Format, negative bool) {
	sign := 0
	if negative {
		sign = 1
	}
	s.words[wordCeiling+sign] = reach(f)[sign]
}

// Stream is the 32-bit part of round.Random: the low half of the first element's
// index, and the two keys that go with the high half.
type Stream [3]uint32

func (r *Stream) noise(i int) uint32 {
	mix := func(x uint32) uint32 {
		x = (x ^ x>>16) * 0x85EBCA6B
		x = (x ^ x>>13) * 0xC2B2AE35
		return x ^ x>>16
	}
	return mix(mix((r[0]+uint32(i))^r[1]) + r[2])
}

// Round fills dst from src, which may be the same. Only stochastic rounding uses the stream.
func (s *Prerounder) Round(dst, src []float32, stream Stream) {
	done := vectorLenAVX2(len(src), 8)
	switch {
	case done == 0:
	case s.rounding == lowp.Stochastic:
		preroundRandomAVX2(dst[:done], src, &s.words, &s.drops, (*[3]uint32)(&stream))
	case s.rounding == lowp.Hybrid:
		preroundHybridAVX2(dst[:done], src, &s.words, &s.drops)
	default:
		preroundFixedAVX2(dst[:done], src, &s.words, &s.drops)
	}
	for i := done; i < len(src); i++ {
		dst[i] = math.Float32frombits(s.round(math.Float32bits(src[i]), &stream, i))
	}
}

// split returns a magnitude's significand and the exponent field that scales it.
func split(a uint32) (significand, field uint32) {
	return min(a, a%hiddenBit|hiddenBit), max(a>>fractionBits, 1)
}

func (s *Prerounder) round(bits uint32, stream *Stream, i int) uint32 {
	w, a, sign := &s.words, bits&magnitudeMask, bits>>31
	if a-w[wordFloor] >= w[wordSpan] {
		return bits
	}
	significand, field := split(a)
	distance := int32(a>>fractionBits - w[wordCentre])
	drop := uint32(max(int32(s.drops[min(max(distance, -distance)/4, 7)]), int32(w[wordLeastField]-field)))
	fraction, ceiling := uint32(uint64(significand)<<32>>drop), uint32(infinity)
	var up bool
	switch {
	case s.rounding == lowp.Stochastic:
		up = fraction > ^stream.noise(i)
	case s.rounding != lowp.Hybrid:
		fraction = uint32(uint64(significand) << 32 >> min(drop, 32)) // so that a tiny one is not lost
		up, ceiling = fraction > w[wordThreshold+sign]-significand>>drop&w[wordParity], w[wordCeiling+sign]
	case drop > taperedFewest && drop <= fractionBits+1:
		up = fraction >= significand<<(32-14)&w[wordKeep]|w[wordSet]
	default:
		up = fraction >= oneHalf
	}
	below, step := a>>drop<<drop, uint32(1)<<drop
	if drop > fractionBits {
		below, step = 0, w[wordLeast]
	}
	if up {
		below += step
	}
	return min(below, ceiling) | bits&signMask
}
