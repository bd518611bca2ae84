package kernel

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core int32

// Int32Kernel is a micro-kernel of integer products, whose sums wrap. Each word of
// its packed operands holds several elements that are consecutive along K.
type Int32Kernel struct {
	MicroKernel[int32]
	A, B  lowp.Type // of those elements: both int16, or a byte for A and int8 for B
	KStep int       // what the number of words along K must be a multiple of
}

// NewInt32Kernel describes a matrix unit's kernel of int8 by int8, which takes mr rows and whole tiles of 16 words.
func NewInt32Kernel(mr int, run func(c []int32, ldc int, a, b []int32, kc, panels int, add bool)) *Int32Kernel {
	return &Int32Kernel{MicroKernel[int32]{MR: mr, NR: 16, KC: MaxKC, NC: 512, run: run}, lowp.I8, lowp.I8, 16}
}

func multiplyInt16Go(c []int32, ldc int, a, b []int32, kc, panels int, add bool) {
	multiplyWordsGo[int16, int16](c, ldc, a, b, kc, panels, add)
}

// multiplyWordsGo is the twin of the kernels whose words hold A's elements as an A and B's as a B.
func multiplyWordsGo[A, B uint8 | int8 | int16](c []int32, ldc int, a, b []int32, kc, panels int, add bool) {
	const mr, nr = 6, 16
	per := 4 / native.Size[A]()
	for tile := range panels * mr {
		i, panel := tile%mr, tile/mr
		sums := (*[nr]int32)(c[i*ldc+panel*nr:])
		if !add {
			clear(sums[:])
		}
		cols := native.Slice[B](native.Bytes(b[panel*kc*nr:]))
		for k, x := range native.Slice[A](native.Bytes(a[i*RowPitch:][:kc])) {
			line := cols[k/per*per*nr+k%per:]
			for j := range sums {
				sums[j] += int32(x) * int32(line[j*per])
			}
		}
	}
}

// InterleaveCols is the number of columns that [InterleaveQuads] takes at a time: two panels.
const InterleaveCols = 32

// InterleaveQuads packs bytes that are stored K×N as consecutive panels of 16 columns, each of kc
// rows of words. A word is one column's bytes from four rows of src, which has 4·kc rows.
func InterleaveQuads(dst []int32, src Rows, kc, cols int) {
	dst, src = dst[:kc*cols], src.holding(4*kc, cols)
	if Has(AVX2) {
		interleaveQuadsAVX2(dst, src.Data, src.Pitch, kc, cols)
		return
	}
	bytes := native.Bytes(dst)
	for k := range 4 * kc {
		for j, code := range src.Data[k*src.Pitch:][:cols] {
			bytes[4*(j/16*16*kc+k/4*16+j%16)+k%4] = code
		}
	}
}

// FlipSignBits turns int8 into uint8 that are 128 greater, or back, in whole words.
func FlipSignBits(x []int32) {
	done := vectorLenAVX2(len(x), 8)
	if done > 0 {
		flipSignBitsAVX2(x)
	}
	for i := done; i < len(x); i++ {
		x[i] ^= ^0x7F7F7F7F
	}
}

// AddInt32 adds x to acc, which is no longer, and wraps.
func AddInt32(acc, x []int32) {
	x = x[:len(acc)]
	done := vectorLenAVX2(len(acc), 8)
	if done > 0 {
		addInt32AVX2(acc, x)
	}
	for i := done; i < len(acc); i++ {
		acc[i] += x[i]
	}
}
