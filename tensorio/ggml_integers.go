package tensorio

import (
	"encoding/binary"
	"io"
	"math"

	"github.com/x448/float16"
)

// This file decodes GGUF's integer types.

// A decodedBlock is a block of any integer type in one form: element i is worth
// scale × levels[code[i]] + offset, with a scale and an offset for each run of 16.
type decodedBlock struct {
	code          [256]uint8
	levels        *[256]float32
	scale, offset [16]float32
}

// The numbers that codes stand for.
var (
	plainLevels  = levelsFrom(0)
	levelsFrom4  = levelsFrom(-4)
	levelsFrom8  = levelsFrom(-8)
	levelsFrom16 = levelsFrom(-16)
	levelsFrom32 = levelsFrom(-32)
	iq4Levels    = &[256]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
)

// levelsFrom counts up from the level of code 0, as an int8 does.
func levelsFrom(first int8) *[256]float32 {
	var levels [256]float32
	for code := range levels {
		levels[code] = float32(first + int8(code))
	}
	return &levels
}

// noOffset is -0, the only number whose addition changes no bit.
var noOffset = float32(math.Copysign(0, -1))

// values presents blocks of an integer type as little-endian float32.
func (t ggmlType) values(blocks io.ReaderAt) view {
	return view{blocks, t.bytes, 4 * t.elements, func(dst, src []byte, _ int64) error {
		var b decodedBlock
		for ; len(src) > 0; src = src[t.bytes:] {
			clear(b.code[:t.elements])
			t.decode(&b, src[:t.bytes])
			for run := range t.elements / 16 {
				out, levels, scale, offset := (*[64]byte)(dst), b.levels, b.scale[run], b.offset[run]
				for i, code := range (*[16]uint8)(b.code[16*run:]) {
					// The conversion forbids a fused multiply-add, so every CPU gives the same bits.
					binary.LittleEndian.PutUint32(out[4*i:], math.Float32bits(float32(scale*levels[code])+offset))
				}
				dst = dst[64:]
			}
		}
		return nil
	}}
}

func half(p []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(p)).Float32() }

// scale32 sets the scale and the offset of the given run of 32 elements.
func (b *decodedBlock) scale32(run int, scale, offset float32) {
	b.scale[2*run], b.scale[2*run+1], b.offset[2*run], b.offset[2*run+1] = scale, scale, offset, offset
}

// addFields puts fields of so many bits, shifted left, into the codes. Each span
// of bytes gives its lowest fields first, then its next lowest, and so on.
func (b *decodedBlock) addFields(src []byte, span int, bits, shift uint) {
	le, code, mask := binary.LittleEndian, b.code[:], (uint64(1)<<bits-1)*0x0101010101010101
	for ; len(src) > 0; src = src[span:] {
		for at := uint(0); at < 8; at, code = at+bits, code[span:] {
			for i := 0; i < span; i += 8 {
				le.PutUint64(code[i:], le.Uint64(code[i:])|le.Uint64(src[i:])>>at&mask<<shift)
			}
		}
	}
}

// addFifthBits gives each of 32 codes its bit of a word.
func (b *decodedBlock) addFifthBits(p []byte) {
	word := binary.LittleEndian.Uint32(p)
	for i := range 32 {
		b.code[i] |= uint8(word>>i&1) << 4
	}
}

func decodeQ40(b *decodedBlock, p []byte) {
	b.scale32(0, half(p), noOffset)
	b.levels = levelsFrom8
	b.addFields(p[2:], 16, 4, 0)
}

func decodeQ41(b *decodedBlock, p []byte) {
	b.scale32(0, half(p), half(p[2:]))
	b.levels = plainLevels
	b.addFields(p[4:], 16, 4, 0)
}

func decodeQ50(b *decodedBlock, p []byte) {
	b.scale32(0, half(p), noOffset)
	b.levels = levelsFrom16
	b.addFifthBits(p[2:])
	b.addFields(p[6:], 16, 4, 0)
}

func decodeQ51(b *decodedBlock, p []byte) {
	b.scale32(0, half(p), half(p[2:]))
	b.levels = plainLevels
	b.addFifthBits(p[4:])
	b.addFields(p[8:], 16, 4, 0)
}

func decodeQ80(b *decodedBlock, p []byte) {
	b.scale32(0, half(p), noOffset)
	b.levels = plainLevels
	copy(b.code[:], p[2:])
}

func decodeQ2K(b *decodedBlock, p []byte) {
	scale, minimum := half(p[80:]), half(p[82:])
	for run, packed := range p[:16] {
		b.scale[run], b.offset[run] = scale*float32(packed&0xF), -(minimum * float32(packed>>4))
	}
	b.levels = plainLevels
	b.addFields(p[16:80], 32, 2, 0)
}

func decodeQ3K(b *decodedBlock, p []byte) {
	scale := half(p[108:])
	for run := range 16 {
		low, high := p[96+run%8]>>(run/8*4)&0xF, p[104+run%4]>>(run/4*2)&3
		b.scale[run], b.offset[run] = scale*float32(int(low|high<<4)-32), noOffset
	}
	b.levels = levelsFrom4
	b.addFields(p[:32], 32, 1, 2)
	b.addFields(p[32:96], 32, 2, 0)
}

// scalesK reads the first 16 bytes of Q4_K and Q5_K: two halves, and then a
// 6-bit multiple of each for every run of 32. The first four runs have a byte
// each, and lend their top two bits to the last four, which have a nibble each.
func (b *decodedBlock) scalesK(p []byte) {
	scale, minimum := half(p), half(p[2:])
	for run := range 4 {
		s, m, rest := p[4+run], p[8+run], p[12+run]
		b.scale32(run, scale*float32(s&63), -(minimum * float32(m&63)))
		b.scale32(run+4, scale*float32(rest&0xF|s>>6<<4), -(minimum * float32(rest>>4|m>>6<<4)))
	}
}

func decodeQ4K(b *decodedBlock, p []byte) {
	b.scalesK(p)
	b.levels = plainLevels
	b.addFields(p[16:], 32, 4, 0)
}

func decodeQ5K(b *decodedBlock, p []byte) {
	b.scalesK(p)
	b.levels = plainLevels
	b.addFields(p[16:48], 32, 1, 4)
	b.addFields(p[48:], 32, 4, 0)
}

func decodeQ6K(b *decodedBlock, p []byte) {
	scale := half(p[208:])
	for run, multiple := range p[192:208] {
		b.scale[run], b.offset[run] = scale*float32(int8(multiple)), noOffset
	}
	b.levels = levelsFrom32
	b.addFields(p[:128], 64, 4, 0)
	b.addFields(p[128:192], 32, 2, 4)
}

func decodeIQ4NL(b *decodedBlock, p []byte) {
	b.scale32(0, half(p), noOffset)
	b.levels = iq4Levels
	b.addFields(p[2:], 16, 4, 0)
}

func decodeIQ4XS(b *decodedBlock, p []byte) {
	scale := half(p)
	for run := range 8 {
		low, high := p[4+run/2]>>(run%2*4)&0xF, p[2+run/4]>>(run%4*2)&3
		b.scale32(run, scale*float32(int(low|high<<4)-32), noOffset)
	}
	b.levels = iq4Levels
	b.addFields(p[8:], 16, 4, 0)
}
