package kernel

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core int32

// Int32Kernel is a micro-kernel of integer products, whose sums wrap. Each 32-bit word of its packed
// operands holds elements that are consecutive along K. A is packed in rows, and B in panels
// of [WordPanel] columns, each row of which is a cache line.
type Int32Kernel struct {
	A, B  lowp.Type // of those elements: both int16, or both bytes
	MR    int       // rows of A in a call
	NR    int       // what the number of columns must be a multiple of,
	KStep int       // and the number of elements along K
	// BlockBytes is how much packed B stays in the second-level cache while A passes by.
	BlockBytes int

	run    int32Func
	runRow int32Func // the same for a single row, or nil
}

// WordPanel is the number of columns in a panel of an [Int32Kernel].
const WordPanel = 16

// WordPanelPitch returns the distance between panels of some rows. A spare row keeps them from sharing the cache's sets.
func WordPanelPitch(words int) int { return (words + 1) * WordPanel }

// An Int32Step is the arguments of a micro-kernel, which sets Sums to Start + A·B. Pitches count words.
type Int32Step struct {
	Sums       []int32
	SumPitch   int
	Start      []int32 // Sums itself to add to them, or with no pitch one row for all
	StartPitch int
	A          []int32
	APitch     int
	B          []int32 // panels, WordPanelPitch apart
	Words      int     // along K
	Panels     int
	// These two are only prefetched, as the sums are made.
	Ahead Rows // rows of 4·Words bytes that the caller will read next
	Final Rows // where the sums are to end up, at four bytes each
}

type int32Func func(c []int32, ldc int, start []int32, lds int, a []int32, lda int, b []int32, kc, panels int,
	ahead []byte, aheadPitch int, final []byte, finalPitch int)

// Multiply computes at least the given number of rows. The buffers must have room for MR.
func (k *Int32Kernel) Multiply(s *Int32Step, rows int) {
	if rows > 2 || k.runRow == nil {
		s.call(k.run, 0, k.MR)
		return
	}
	for i := range rows {
		s.call(k.runRow, i, 1)
	}
}

func (s *Int32Step) call(run int32Func, first, rows int) {
	part := func(x []int32, pitch, width int) []int32 { return x[first*pitch : (first+rows-1)*pitch+width : len(x)] }
	cols := s.Panels * WordPanel
	run(part(s.Sums, s.SumPitch, cols), s.SumPitch, part(s.Start, s.StartPitch, cols), s.StartPitch, part(s.A, s.APitch, s.Words), s.APitch,
		s.B[:s.Panels*WordPanelPitch(s.Words)-WordPanel], s.Words, s.Panels, s.Ahead.Data, s.Ahead.Pitch, s.Final.Data, s.Final.Pitch)
}

// vectorInt32 describes a kernel of six rows.
func vectorInt32(a, b lowp.Type, run, runRow int32Func) Int32Kernel {
	block := 512 << 10
	if b == lowp.I16 { // the processors that need int16 have smaller caches
		block /= 2
	}
	return Int32Kernel{A: a, B: b, MR: 6, NR: WordPanel, KStep: 32, BlockBytes: block, run: run, runRow: runRow}
}

var plainInt32 = []Int32Kernel{vectorInt32(lowp.I16, lowp.I16, nil, nil).Twin()}

// Twin returns a kernel of the same shape in plain Go.
func (k Int32Kernel) Twin() Int32Kernel {
	twin := map[[2]lowp.Type]func(rows int) int32Func{
		{lowp.I16, lowp.I16}: multiplyWordsGo[int16, int16],
		{lowp.I8, lowp.I8}:   multiplyWordsGo[int8, int8],
		{lowp.I8, lowp.U8}:   multiplyWordsGo[int8, uint8],
		{lowp.U8, lowp.I8}:   multiplyWordsGo[uint8, int8],
		{lowp.U8, lowp.U8}:   multiplyWordsGo[uint8, uint8],
	}[[2]lowp.Type{k.A, k.B}]
	k.run, k.runRow = twin(k.MR), twin(1)
	return k
}

func multiplyWordsGo[A, B uint8 | int8 | int16](rows int) int32Func {
	return func(c []int32, ldc int, start []int32, lds int, a []int32, lda int, b []int32, kc, panels int, _ []byte, _ int, _ []byte, _ int) {
		per := 4 / native.Size[A]()
		for tile := range panels * rows {
			i, col := tile%rows, tile/rows*WordPanel
			sums := [WordPanel]int32(start[i*lds+col:])
			x, y := native.Slice[A](native.Bytes(a[i*lda:][:kc])), native.Slice[B](native.Bytes(b[tile/rows*WordPanelPitch(kc):]))
			for k := 0; k < len(x); k += 2 {
				first, second, line := int32(x[k]), int32(x[k+1]), y[k/per*per*WordPanel+k%per:]
				for j := range sums {
					sums[j] += first*int32(line[j*per]) + second*int32(line[j*per+1])
				}
			}
			copy(c[i*ldc+col:], sums[:])
		}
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

// FloatsOfInt32 rounds each integer to the nearest float32.
func FloatsOfInt32(dst []float32, src []int32) {
	dst = dst[:len(src)]
	done := vectorLenAVX2(len(src), 8)
	if done > 0 {
		floatsOfInt32AVX2(dst, src)
	}
	for i := done; i < len(src); i++ {
		dst[i] = float32(src[i])
	}
}
