package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format"
)

//go:generate go run -C gen ./core shortcut

// takesShortcuts reports whether the usual tables have kernels of their own, whose twins
// are the tables themselves. AVX2 needs them: it has no shuffle wider than 16 bytes, and slow gathers.
// So does Skylake, whose 512-bit gather takes up to five times as long as they do.
func takesShortcuts() bool { return Has(AVX2) && !Has(VNNI512) }

// widenShortcut is how a Widener's values can be had without all its planes.
type widenShortcut struct {
	signed, powers bool      // whether bit 7 is a sign; whether the values are E8M0's
	low4, low6     bool      // whether only so many bits of a code count
	int8, uint8    bool      // whether each value is its code, read as that type
	bare           [2]uint32 // what code 0x80's low and high byte differ by from -0's
}

func (w *Widener) findShortcut() {
	s := widenShortcut{signed: true, powers: true, low4: true, low6: true, int8: true, uint8: true}
	for code, value := range w.values {
		bits, power := math.Float32bits(value), max(uint32(code)<<fractionBits, 1<<(fractionBits-1))
		if code == 0xFF {
			power = quietNaN
		}
		s.powers = s.powers && bits == power
		s.low4, s.low6 = s.low4 && bits == math.Float32bits(w.values[code%16]), s.low6 && bits == math.Float32bits(w.values[code%64])
		s.int8, s.uint8 = s.int8 && bits == math.Float32bits(float32(int8(code))), s.uint8 && bits == math.Float32bits(float32(code))
		s.signed = s.signed && (code <= 0x80 || bits^math.Float32bits(w.values[code-0x80]) == 1<<31)
	}
	bare := math.Float32bits(w.values[0x80]) ^ math.Float32bits(w.values[0]) ^ 1<<31
	s.bare = [2]uint32{bare >> 16 & 0xFF * everyByte, bare >> 24 * everyByte}
	w.shortcut = s
}

func (w *Widener) bytesVector(dst []float32, src []byte) {
	var s widenShortcut
	if takesShortcuts() {
		s = w.shortcut
	}
	switch {
	case s.signed:
		widenSignedAVX2(dst, src, &w.planes, &w.shortcut.bare)
	case s.low4:
		widenLow4AVX2(dst, src, &w.planes)
	case s.low6:
		widenLow6AVX2(dst, src, &w.planes)
	case s.powers:
		widenPowersAVX2(dst, src)
	case s.int8:
		widenInt8AVX2(dst, src)
	case s.uint8:
		widenUint8AVX2(dst, src)
	default:
		widen8Vector(dst, src, &w.planes)
	}
}

// narrowShortcut is how a Lookup's codes can be had without a gather.
type narrowShortcut struct {
	coding format.Coding // zero if there is no way
	words  [4]uint32
	tables [3][3][32]byte
}

// IsNearestAway tells l that it rounds to f with ties away, to the same code from
// both NaNs, and with no quirks. That has a shortcut for HiFloat8 and E8M0.
func (l *Lookup) IsNearestAway(f *format.Format) {
	s := &l.shortcut
	code := func(bits uint32) uint32 { return uint32(l.code(bits)) * everyByte }
	switch f {
	case format.Of(format.E8M0):
		s.coding, s.words = f.Coding, [4]uint32{3<<(fractionBits-2) - 1, code(infinity), code(0), code(quietNaN)}
	case format.Of(format.HiF8):
		below, last := f.Least()-2, f.Emax+1 // the exponents that stand for all beyond them
		s.coding = f.Coding
		s.words = [4]uint32{
			uint32(below+exponentBias) * everyByte, uint32(last-below) * everyByte, code(infinity) ^ uint32(f.Inf)*everyByte, code(quietNaN),
		}
		var halves, firsts, rest [48]byte
		firsts[1], firsts[last-below] = 1, byte(f.Inf)
		for exp := f.Least(); exp <= f.Emax; exp++ {
			first, mant := format.TaperedBinade(exp)
			halves[exp-below], firsts[exp-below] = 0x80>>mant, byte(first)
		}
		for i := range 32 { // three fraction bits, less none to all of them
			rest[i] = byte(i % 8 >> (i / 8))
		}
		s.tables = [3][3][32]byte{telescope(halves), telescope(firsts), telescope(rest)}
		thirds := [16]byte{0: 24, 1: 0, 2: 8, 4: 16, 8: 24} // by half a quantum, over 16
		s.tables[2][2] = [32]byte(append(thirds[:], thirds[:]...))
	}
}

// telescope stores each 16 entries XORed with the 16 before, twice over.
func telescope(entries [48]byte) (segments [3][32]byte) {
	for i, entry := range entries {
		if i >= 16 {
			entry ^= entries[i-16]
		}
		segments[i/16][i%16], segments[i/16][i%16+16] = entry, entry
	}
	return segments
}

func (l *Lookup) bytesVector(dst []byte, src []float32) {
	switch s := &l.shortcut; {
	case takesShortcuts() && s.coding == format.Powers:
		narrowPowersAVX2(dst, src, &s.words)
	case takesShortcuts() && s.coding == format.Tapered:
		narrowTaperedAVX2(dst, src, &s.words, &s.tables)
	default:
		lookup8Vector(dst, src, &l.codes[0], &l.words)
	}
}
