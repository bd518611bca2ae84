package kernel

import "github.com/lowp/lowp/internal/format/native"

// These kernels pack the operands of an [Int32Kernel].

// InterleaveCols is the number of columns that [InterleaveQuads] takes at a time: two panels.
const InterleaveCols = 2 * WordPanel

// InterleaveQuads packs bytes that are stored K×N into kc rows of panels that start panelPitch
// words apart. A word is one column's bytes from four rows of src, which has 4·kc rows.
func InterleaveQuads(dst []int32, panelPitch int, src Rows, kc, cols int) {
	dst, src = dst[:(cols/WordPanel-1)*panelPitch+kc*WordPanel], src.holding(4*kc, cols)
	switch {
	case Has(AVX2):
		interleaveQuadsAVX2(dst, panelPitch, src.Data, src.Pitch, kc, cols)
		return
	case Has(NEON):
		interleaveQuadsNEON(dst, panelPitch, src.Data, src.Pitch, kc, cols)
		return
	}
	bytes := native.Bytes(dst)
	for k := range 4 * kc {
		for j, code := range src.Data[k*src.Pitch:][:cols] {
			bytes[4*(j/WordPanel*panelPitch+k/4*WordPanel+j%WordPanel)+k%4] = code
		}
	}
}

// TransposeWords packs [WordPanel] rows of kc words, a multiple of 8, as the columns of a panel.
func TransposeWords(dst []int32, src Rows, kc int) {
	dst, src = dst[:kc*WordPanel], src.holding(WordPanel, 4*kc)
	switch {
	case Has(AVX2):
		transposeWordsAVX2(dst, src.Data, src.Pitch, kc)
	case (native.Address(src.Data)|uintptr(src.Pitch))%4 == 0:
		Transpose(native.Slice[float32](native.Bytes(dst)), WordPanel, native.Slice[float32](src.Data), src.Pitch/4, WordPanel, kc)
	default:
		moveTransposedGo(Rows{native.Bytes(dst), 4 * WordPanel}, src, WordPanel, kc, 4)
	}
}

// FlipSignBits turns int8 into uint8 that are 128 greater, or back.
func FlipSignBits(dst, src []byte) {
	dst = dst[:len(src)]
	done := vectorLenAVX2(len(src), 32)
	if done > 0 {
		flipSignBitsAVX2(dst, src)
	}
	for i := done; i < len(src); i++ {
		dst[i] = src[i] ^ 0x80
	}
}

// ExtendBytes turns int8, or uint8, into int16.
func ExtendBytes(dst []int16, src []byte, signed bool) {
	dst = dst[:len(src)]
	keep := int16(0xFF) // of a byte whose sign has been extended
	if signed {
		keep = -1
	}
	done := vectorLenAVX2(len(src), 16)
	if done > 0 {
		extendBytesAVX2(dst, src, int(keep))
	}
	for i := done; i < len(src); i++ {
		dst[i] = int16(int8(src[i])) & keep
	}
}
