package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core blockint

// The shape of the packed operands of [BlockInt.Multiply].
//
// A row of A is BlockIntKC bytes, each an element plus an offset that makes it
// unsigned, and then a float32 scale for each block. A panel of B has a line of
// 64 bytes for every four signed elements of its 16 columns; then, for each
// block, a line that undoes A's offset and a line of scales.
const (
	BlockIntMR    = 6
	BlockIntKC    = 512
	BlockIntPitch = BlockIntKC + 4*BlockIntKC/16 // bytes between rows of A
	BlockIntNR    = 16
	// BlockIntScalePitch is the number of float32 from one block's scales in a panel to the next's.
	BlockIntScalePitch = 2 * BlockIntNR
)

// blockIntKernels are a CPU's micro-kernels for [BlockInt].
type blockIntKernels struct {
	wordSums   bool // whether a block is summed in 16 bits, for lack of VNNI
	of16, of32 blockIntKernel
}

type blockIntKernel struct {
	multiply func(c []float32, ldc int, a, b []byte, blocks, panels int)
	offsets  func(panel []byte, blocks int, offset uint32)
}

// BlockInt multiplies operands whose elements are small integers with a scale
// for each block. A block's dot product is exact, and the totals are float32.
type BlockInt struct {
	Block  int // 16 or 32
	Offset int // what is added to each element of A
}

// NewBlockInt takes the largest magnitudes of A's and B's elements, at most 128,
// and the longest block that they allow. It reports false if this CPU has no
// vector kernel that can sum them.
func NewBlockInt(largestA, largestB, block int) (BlockInt, bool) {
	k := BlockInt{block, largestA}
	if current.blockInt == nil || !current.blockInt.wordSums {
		return k, current.blockInt != nil
	}
	// A pair of products must not saturate a word, nor half a block's overflow one.
	if largestA*largestB*block/2 > math.MaxInt16 {
		k.Block = 16
	}
	return k, 4*largestA*largestB <= math.MaxInt16 && largestA*largestB*k.Block/2 <= math.MaxInt16
}

func (k BlockInt) kernel() *blockIntKernel {
	if k.Block == 16 {
		return &current.blockInt.of16
	}
	return &current.blockInt.of32
}

// PanelBytes returns the size of a panel of so many blocks.
func (k BlockInt) PanelBytes(blocks int) int { return blocks * (BlockIntNR*k.Block + 128) }

// PanelScales returns a panel from its first block's scales on.
func (k BlockInt) PanelScales(panel []byte, blocks int) []float32 {
	return native.Slice[float32](panel[blocks*BlockIntNR*k.Block+64 : k.PanelBytes(blocks)])
}

// AddToBytes adds n, from 0 to 128, to each of a multiple of eight bytes.
func AddToBytes(elements []byte, n int) {
	if n == 0 {
		return
	}
	const signs = 0x8080808080808080
	words, offset := native.Slice[uint64](elements), uint64(n)*(signs>>7)
	for i, w := range words {
		words[i] = (w&^signs + offset) ^ w&signs
	}
}

// FinishPanel writes the lines that undo the offset, once the elements are in place.
func (k BlockInt) FinishPanel(panel []byte, blocks int) {
	if current.blockInt != nil {
		k.kernel().offsets(panel[:k.PanelBytes(blocks)], blocks, uint32(k.Offset)*everyByte)
	}
}

// Multiply sums from zero, block after block, the dot product times B's scale times
// A's, and adds the sums to BlockIntMR rows of c. The last product may be fused.
func (k BlockInt) Multiply(c []float32, ldc int, a, b []byte, blocks, panels int) {
	c, a, b = c[:(BlockIntMR-1)*ldc+panels*BlockIntNR], a[:BlockIntMR*BlockIntPitch], b[:panels*k.PanelBytes(blocks)]
	if current.blockInt != nil {
		k.kernel().multiply(c, ldc, a, b, blocks, panels)
		return
	}
	for i := range BlockIntMR {
		row := a[i*BlockIntPitch:]
		for j := range panels * BlockIntNR {
			panel, col := b[j/BlockIntNR*k.PanelBytes(blocks):], j%BlockIntNR
			var sum float32
			for block, scale := range native.Slice[float32](row[BlockIntKC:])[:blocks] {
				dot := 0
				for at := block * k.Block; at < (block+1)*k.Block; at++ {
					dot += (int(row[at]) - k.Offset) * int(int8(panel[at/4*64+4*col+at%4]))
				}
				sum += float32(dot) * k.PanelScales(panel, blocks)[block*BlockIntScalePitch+col] * scale
			}
			c[i*ldc+j] += sum
		}
	}
}
