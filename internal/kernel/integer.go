package kernel

import (
	"math"

	"github.com/lowp/lowp/internal/format/native"
)

//go:generate go run -C gen ./core integer

// The shape of the packed operands of [Integers.Strip].
//
// A row of A is IntegerDepth bytes, each an element plus an offset that makes it
// unsigned, and then a float32 scale for each block. A panel of B has a line of
// 64 bytes for every four signed elements of its 16 columns; then, for each
// block, a line that undoes A's offset and a line of scales.
const (
	IntegerDepth = 512
	IntegerPitch = IntegerDepth + 4*IntegerDepth/16 // bytes between rows of A
	IntegerCols  = 16
	// IntegerScalePitch is the number of float32 from one block's scales in a panel to the next's.
	IntegerScalePitch = 2 * IntegerCols
)

// Integers multiplies operands whose elements are small whole numbers with a
// scale for each block. A block's dot product is exact.
type Integers struct {
	Block  int // 16 or 32
	Offset int // what is added to each element of A
}

// NewIntegers takes the largest magnitudes of A's and B's elements, at most 128,
// and the longest block that they allow. It reports false if this machine has no
// vector kernel that can sum them.
func NewIntegers(largestA, largestB, block int) (Integers, bool) {
	k := Integers{block, largestA}
	if level == AVX2 {
		// A pair of products must not saturate a word, nor half a block's overflow one.
		if largestA*largestB*block/2 > math.MaxInt16 {
			k.Block = 16
		}
		return k, 4*largestA*largestB <= math.MaxInt16 && largestA*largestB*k.Block/2 <= math.MaxInt16
	}
	return k, level > AVX2
}

// PanelBytes returns the size of a panel of so many blocks.
func (k Integers) PanelBytes(blocks int) int { return blocks * (IntegerCols*k.Block + 128) }

// PanelScales returns a panel from its first block's scales on.
func (k Integers) PanelScales(panel []byte, blocks int) []float32 {
	return native.Slice[float32](panel[blocks*IntegerCols*k.Block+64 : k.PanelBytes(blocks)])
}

// AddToBytes adds n, from 0 to 128, to each of a multiple of eight bytes.
func AddToBytes(elements []byte, n int) {
	const signs = 0x8080808080808080
	words, offset := native.Slice[uint64](elements), uint64(n)*(signs>>7)
	for i, w := range words {
		words[i] = (w&^signs + offset) ^ w&signs
	}
}

// FinishPanel writes the lines that undo the offset, once the elements are in place.
func (k Integers) FinishPanel(panel []byte, blocks int) {
	if level >= AVX2 {
		[...][2]func([]byte, int, uint32){
			{integerOffsets16AVX2, integerOffsets32AVX2},
			{integerOffsets16AVXVNNI, integerOffsets32AVXVNNI},
			{integerOffsets16AVX512, integerOffsets32AVX512},
		}[level-AVX2][k.Block/32](panel[:k.PanelBytes(blocks)], blocks, uint32(k.Offset)*everyByte)
	}
}

// Strip sums from zero, block after block, the dot product times B's scale times
// A's, and adds the sums to StripRows rows of c. The last product may be fused.
func (k Integers) Strip(c []float32, ldc int, a, b []byte, blocks, panels int) {
	c, a, b = c[:(StripRows-1)*ldc+panels*IntegerCols], a[:StripRows*IntegerPitch], b[:panels*k.PanelBytes(blocks)]
	if level >= AVX2 {
		[...][2]func([]float32, int, []byte, []byte, int, int){
			{integerStrip16AVX2, integerStrip32AVX2},
			{integerStrip16AVXVNNI, integerStrip32AVXVNNI},
			{integerStrip16AVX512, integerStrip32AVX512},
		}[level-AVX2][k.Block/32](c, ldc, a, b, blocks, panels)
		return
	}
	for i := range StripRows {
		row := a[i*IntegerPitch:]
		for j := range panels * IntegerCols {
			panel, col := b[j/IntegerCols*k.PanelBytes(blocks):], j%IntegerCols
			var sum float32
			for block, scale := range native.Slice[float32](row[IntegerDepth:])[:blocks] {
				dot := 0
				for at := block * k.Block; at < (block+1)*k.Block; at++ {
					dot += (int(row[at]) - k.Offset) * int(int8(panel[at/4*64+4*col+at%4]))
				}
				sum += float32(dot) * k.PanelScales(panel, blocks)[block*IntegerScalePitch+col] * scale
			}
			c[i*ldc+j] += sum
		}
	}
}
