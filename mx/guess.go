package mx

import (
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
)

// GuessBlock returns the block that rows × cols codes most likely have, given the
// type and the dimensions of their scales. It is for data that does not record its
// block. Leading dimensions count as rows, and a vector can stand for a row or a
// column; [Block.ScaleShape] then says which.
//
// It takes the first block that needs exactly so many scales: 1×32 for E8M0; 1×16
// for E4M3; and for wider types the whole matrix, a row, 128×128 and 1×128. It then
// tries their transposes, or tries those first if kDown says that a product's inner
// dimension runs down the columns. Last, wide scales get any block that divides the
// codes evenly. If none fits, as when the scales are padded, the error wraps
// [lowp.ErrShape].
func GuessBlock(rows, cols int, scaleType lowp.Type, scaleShape []int, kDown bool) (Block, error) {
	if !scaleType.Valid() {
		return Block{}, fmt.Errorf("%w: %v", lowp.ErrType, scaleType)
	}
	scaleRows, scaleCols, ok := matrixShape(scaleShape)
	if !ok || rows < 0 || cols < 0 {
		return Block{}, fmt.Errorf("%w: %dx%d codes with scales of shape %v", lowp.ErrShape, rows, cols, scaleShape)
	}
	blocks := usualBlocks(scaleType, kDown)
	if scaleType.Bits() > 8 && min(rows, cols, scaleRows, scaleCols) > 0 && rows%scaleRows == 0 && cols%scaleCols == 0 {
		blocks = append(blocks, Block{rows / scaleRows, cols / scaleCols})
	}
	for _, block := range blocks {
		if r, c := block.ScaleShape(rows, cols); r == scaleRows && c == scaleCols || len(scaleShape) == 1 && r == scaleCols && c == 1 {
			return block, nil
		}
	}
	r, c := blocks[0].ScaleShape(rows, cols)
	return Block{}, fmt.Errorf("%w: %v scales of shape %v do not fit %dx%d codes; blocks of %v would need %dx%d",
		lowp.ErrShape, scaleType, scaleShape, rows, cols, blocks[0], r, c)
}

// matrixShape returns the last dimension, and the product of the others. It fails for a negative one or an overflow.
func matrixShape(shape []int) (rows, cols int, ok bool) {
	rows, cols = 1, 1
	for _, n := range shape {
		if n < 0 || cols > 0 && rows > math.MaxInt/cols {
			return 0, 0, false
		}
		rows, cols = rows*cols, n
	}
	return rows, cols, true
}

// usualBlocks lists the blocks that scales of a type come in, likeliest first.
func usualBlocks(scaleType lowp.Type, kDown bool) []Block {
	along := []Block{{Whole, Whole}, {1, Whole}, {128, 128}, {1, 128}}
	switch scaleType {
	case lowp.E8M0:
		along = []Block{FP8.Block()}
	case lowp.E4M3:
		along = []Block{NVFP4.Block()}
	}
	var down []Block
	for _, b := range along {
		down = append(down, Block{b.Cols, b.Rows})
	}
	if kDown {
		return slices.Concat(down, along)
	}
	return slices.Concat(along, down)
}
