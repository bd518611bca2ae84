package tensorio

import (
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// A ggmlType is a GGUF tensor type: blocks of so many elements in so many bytes.
// At most one of typ, format and decode is set, and with none it is only listed.
type ggmlType struct {
	name            string
	elements, bytes int // zero if not known

	typ    lowp.Type
	format mx.Format
	decode func(dst *decodedBlock, block []byte)
}

// ggmlTypes holds the sizes of types that lowp cannot decode too, so that a
// truncated file is noticed whatever its last tensor is.
var ggmlTypes = map[uint32]ggmlType{
	0:  {name: "F32", elements: 1, bytes: 4, typ: lowp.F32},
	1:  {name: "F16", elements: 1, bytes: 2, typ: lowp.F16},
	2:  {name: "Q4_0", elements: 32, bytes: 18, decode: decodeQ40},
	3:  {name: "Q4_1", elements: 32, bytes: 20, decode: decodeQ41},
	6:  {name: "Q5_0", elements: 32, bytes: 22, decode: decodeQ50},
	7:  {name: "Q5_1", elements: 32, bytes: 24, decode: decodeQ51},
	8:  {name: "Q8_0", elements: 32, bytes: 34, decode: decodeQ80},
	9:  {name: "Q8_1", elements: 32, bytes: 36},
	10: {name: "Q2_K", elements: 256, bytes: 84, decode: decodeQ2K},
	11: {name: "Q3_K", elements: 256, bytes: 110, decode: decodeQ3K},
	12: {name: "Q4_K", elements: 256, bytes: 144, decode: decodeQ4K},
	13: {name: "Q5_K", elements: 256, bytes: 176, decode: decodeQ5K},
	14: {name: "Q6_K", elements: 256, bytes: 210, decode: decodeQ6K},
	15: {name: "Q8_K", elements: 256, bytes: 292},
	16: {name: "IQ2_XXS", elements: 256, bytes: 66},
	17: {name: "IQ2_XS", elements: 256, bytes: 74},
	18: {name: "IQ3_XXS", elements: 256, bytes: 98},
	19: {name: "IQ1_S", elements: 256, bytes: 50},
	20: {name: "IQ4_NL", elements: 32, bytes: 18, decode: decodeIQ4NL},
	21: {name: "IQ3_S", elements: 256, bytes: 110},
	22: {name: "IQ2_S", elements: 256, bytes: 82},
	23: {name: "IQ4_XS", elements: 256, bytes: 136, decode: decodeIQ4XS},
	24: {name: "I8", elements: 1, bytes: 1, typ: lowp.I8},
	25: {name: "I16", elements: 1, bytes: 2, typ: lowp.I16},
	26: {name: "I32", elements: 1, bytes: 4, typ: lowp.I32},
	27: {name: "I64", elements: 1, bytes: 8, typ: lowp.I64},
	28: {name: "F64", elements: 1, bytes: 8, typ: lowp.F64},
	29: {name: "IQ1_M", elements: 256, bytes: 56},
	30: {name: "BF16", elements: 1, bytes: 2, typ: lowp.BF16},
	34: {name: "TQ1_0", elements: 256, bytes: 54},
	35: {name: "TQ2_0", elements: 256, bytes: 66},
	39: {name: "MXFP4", elements: 32, bytes: 17, format: mx.FP4},
	40: {name: "NVFP4", elements: 64, bytes: 36, format: mx.NVFP4},
	41: {name: "Q1_0", elements: 128, bytes: 18},
	42: {name: "Q2_0"}, // its blocks have 64 elements in llama.cpp, and 128 in the fork that it came from
}

// ggmlTypeOf returns the type that holds a plain type or a format; the other is zero.
func ggmlTypeOf(typ lowp.Type, format mx.Format) (id uint32, ok bool) {
	for id, t := range ggmlTypes {
		if t.typ == typ && t.format == format && (typ != 0 || format != 0) {
			return id, true
		}
	}
	return 0, false
}

// An FP4 block is so many scales, and then as many runs of bytes. Byte j of a
// run of n holds elements j and j+n, where everyone else packs neighbours.
func (t ggmlType) runs() (runs, runBytes int) {
	return t.elements / t.format.Block().Cols, t.format.Block().Cols / 2
}

// scales presents the scales of FP4 blocks alone.
func (t ggmlType) scales(blocks io.ReaderAt) view {
	runs, _ := t.runs()
	return view{blocks, t.bytes, runs, func(dst, src []byte, _ int64) error {
		for ; len(dst) > 0; dst, src = dst[runs:], src[t.bytes:] {
			for i := range runs {
				dst[i] = src[i]
			}
		}
		return nil
	}}
}

// codes presents the codes of FP4 blocks alone, with neighbours packed together.
func (t ggmlType) codes(blocks io.ReaderAt) view {
	runs, runBytes := t.runs()
	return eachUnit(blocks, t.bytes, runs*runBytes, func(dst, src []byte) {
		for src = src[runs:]; len(src) > 0; dst, src = dst[runBytes:], src[runBytes:] {
			for j := 0; j < runBytes; j += 8 {
				word := binary.LittleEndian.Uint64(src[j:])
				binary.LittleEndian.PutUint32(dst[j/2:], packNibbles(word))
				binary.LittleEndian.PutUint32(dst[(runBytes+j)/2:], packNibbles(word>>4))
			}
		}
	})
}

// interleave is the inverse of codes and scales: it fills FP4 blocks from both.
func (t ggmlType) interleave(blocks, codes, scales []byte) {
	runs, runBytes := t.runs()
	for block := range slices.Chunk(blocks, t.bytes) {
		scales = scales[copy(block[:runs], scales):]
		for run := block[runs:]; len(run) > 0; run, codes = run[runBytes:], codes[runBytes:] {
			for j := 0; j < runBytes; j += 8 {
				low, high := binary.LittleEndian.Uint32(codes[j/2:]), binary.LittleEndian.Uint32(codes[(runBytes+j)/2:])
				binary.LittleEndian.PutUint64(run[j:], spreadNibbles(low)|spreadNibbles(high)<<4)
			}
		}
	}
}

// packNibbles gathers the low nibbles of eight bytes.
func packNibbles(w uint64) uint32 {
	w &= 0x0F0F0F0F0F0F0F0F
	w = (w | w>>4) & 0x00FF00FF00FF00FF
	w = (w | w>>8) & 0x0000FFFF0000FFFF
	return uint32(w | w>>16)
}

// spreadNibbles is the inverse of packNibbles.
func spreadNibbles(packed uint32) uint64 {
	w := uint64(packed)
	w = (w | w<<16) & 0x0000FFFF0000FFFF
	w = (w | w<<8) & 0x00FF00FF00FF00FF
	return (w | w<<4) & 0x0F0F0F0F0F0F0F0F
}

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
