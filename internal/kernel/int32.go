package kernel

import "github.com/lowp/lowp/internal/format/native"

//go:generate go run -C gen ./core int32

// Int32Kernel is a micro-kernel of integer products, whose sums wrap. Each word of
// its packed operands holds several elements that are consecutive along K.
type Int32Kernel struct {
	MicroKernel[int32]
	// PerWord is 2 for int16. It is 4 for bytes, of which A's are unsigned and B's signed.
	PerWord int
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

// FlipSignBits turns int8 into uint8 that are 128 greater, or back, in whole words.
func FlipSignBits(x []int32) {
	done := wholeAVX2(len(x), 8)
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
	done := wholeAVX2(len(acc), 8)
	if done > 0 {
		addInt32AVX2(acc, x)
	}
	for i := done; i < len(acc); i++ {
		acc[i] += x[i]
	}
}
