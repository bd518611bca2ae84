package mx

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/parallel"
)

// Block is the shape of the elements that share a scale: {1, 32} runs along a
// row and {32, 1} down a column. Blocks at the far edges may be short.
type Block struct{ Rows, Cols int }

// Whole, as a side of a [Block], is the matrix's full extent: {1, Whole} is a
// scale for each row, and {Whole, Whole} one for the tensor.
const Whole = math.MaxInt

// namedBlocks are the blocks that have a word of their own.
var namedBlocks = map[string]Block{"tensor": {Whole, Whole}, "row": {1, Whole}, "column": {Whole, 1}}

// ParseBlock reads what [Block.String] writes, in any letter case. It also knows
// tensor, row and column for the blocks that cover one of those.
func ParseBlock(text string) (Block, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if b, ok := namedBlocks[lower]; ok {
		return b, nil
	}
	rows, cols, _ := strings.Cut(strings.ReplaceAll(lower, "×", "x"), "x")
	b := Block{parseSide(rows), parseSide(cols)}
	if b.check() != nil {
		return Block{}, fmt.Errorf("%w: %q is not a block such as 1x32, 128x128, 1xwhole, tensor, row or column", lowp.ErrShape, text)
	}
	return b, nil
}

// parseSide returns 0 for text that is neither "whole" nor an int.
func parseSide(text string) int {
	text = strings.TrimSpace(text)
	if text == "whole" {
		return Whole
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0
	}
	return n
}

// String returns the shape, as in "1x32" or "1xwhole".
func (b Block) String() string {
	side := func(n int) string {
		if n == Whole {
			return "whole"
		}
		return strconv.Itoa(n)
	}
	return side(b.Rows) + "x" + side(b.Cols)
}

// MarshalText returns what String does, which unlike the value of [Whole] is the
// same on every machine. The zero Block, which stands for a default, is empty.
func (b Block) MarshalText() ([]byte, error) {
	if b == (Block{}) {
		return []byte{}, nil
	}
	if err := b.check(); err != nil {
		return nil, err
	}
	return []byte(b.String()), nil
}

// UnmarshalText accepts what [ParseBlock] does, and empty text as the zero Block.
func (b *Block) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*b = Block{}
		return nil
	}
	return enum.Unmarshal(b, text, ParseBlock)
}

// ScaleShape returns the shape of the scales of a rows × cols matrix. It is 0 × 0
// if a side of the block is not positive.
func (b Block) ScaleShape(rows, cols int) (scaleRows, scaleCols int) {
	if b.check() != nil {
		return 0, 0
	}
	return parallel.Parts(rows, b.Rows), parallel.Parts(cols, b.Cols)
}

func (b Block) check() error {
	if b.Rows < 1 || b.Cols < 1 {
		return fmt.Errorf("%w: the block is %v", lowp.ErrShape, b)
	}
	return nil
}
