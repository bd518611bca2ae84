package tensorio

import (
	"encoding/binary"
	"io"
	"slices"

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
