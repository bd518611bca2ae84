package tensorio

import (
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
)

// A packing is how codes lie in an array whose dtype is not their type.
type packing uint8

const (
	lowFirst    packing = iota // FP4, two to a byte along a row, the first in the low nibble
	highFirst                  // the same, with the first in the high nibble
	downColumns                // FP4; a byte holds rows 2i, low, and 2i+1 of one column
	inBlocks                   // as lowFirst, with an axis of its own for the bytes of a block
	inWords                    // FP4 or FP8 in little-endian words, and rows of whole blocks
)

const gptossBlockBytes = 16

// holds reports whether an array can hold codes of the given type.
func (p packing) holds(a *array, element lowp.Type) bool {
	if a.typ.IsFloat() {
		return a.typ == element
	}
	return element == lowp.E2M1x2 || p == inWords
}

// unpack returns the shape of an array's codes, and their bytes in lowp's order.
func (p packing) unpack(a *array, element lowp.Type) (shape []int, data io.ReaderAt, err error) {
	shape, n := slices.Clone(a.shape), len(a.shape)
	switch {
	case p == inBlocks && (a.dtype != "U8" || n < 2 || a.cols() != gptossBlockBytes):
		return nil, nil, fmt.Errorf("its blocks are %s %v, not U8 [... %d]", a.dtype, a.shape, gptossBlockBytes)
	case a.typ == element:
		return shape, a.data, nil
	case n == 0 || p == downColumns && n < 2:
		return nil, nil, fmt.Errorf("its packed codes have the shape %v", a.shape)
	}
	data = a.data
	switch p {
	case downColumns:
		shape[n-2] *= 2
		data = splitRowPairs(data, a.cols())
	case inBlocks:
		shape = append(shape[:n-2], 2*gptossBlockBytes*shape[n-2])
	case highFirst:
		data = swapNibbles(data)
		fallthrough
	case lowFirst, inWords:
		shape[n-1] *= a.typ.Bits() / element.Bits()
	}
	_, err = countElements(shape)
	return shape, data, err
}

func swapNibbles(stored io.ReaderAt) view {
	return view{stored, 1, 1, func(dst, src []byte, _ int64) error {
		for i, b := range src {
			dst[i] = bits.RotateLeft8(b, 4)
		}
		return nil
	}}
}

// splitRowPairs presents each row of bytes as a row of its low nibbles, and then one of its high ones.
func splitRowPairs(stored io.ReaderAt, cols int) view {
	rowBytes := (cols + 1) / 2
	return eachUnit(stored, cols, 2*rowBytes, func(dst, src []byte) {
		clear(dst)
		for j, b := range src {
			dst[j/2] |= b & 0xF << (j % 2 * 4)
			dst[rowBytes+j/2] |= b >> 4 << (j % 2 * 4)
		}
	})
}

// unswizzle returns in row-major order the one-byte scales, of the given shape,
// that an array holds as an image in the layout 128x4. It reports false if the
// array has the shape of no such image.
func unswizzle(image *array, shape []int) (*array, bool) {
	const tileRows, tileCols = 128, 4
	rows, cols := flatten(shape)
	width := parallel.RoundUp(cols, tileCols)
	// ComfyUI declares the padded shape, and torchao one in which a tile is 32 × 16.
	if last := image.cols(); last != width && last != 4*width || image.size != int64(parallel.RoundUp(rows, tileRows))*int64(width) {
		return nil, false
	}
	strip, err := layout.New(layout.Scale128x4, lowp.E8M0, tileRows, cols, layout.Options{})
	if err != nil {
		return nil, false
	}
	plain := *image
	plain.shape = shape
	plain.data = view{image.data, tileRows * width, tileRows * cols, func(dst, src []byte, _ int64) error {
		for ; len(src) > 0; dst, src = dst[tileRows*cols:], src[tileRows*width:] {
			err := strip.UnpackInto(lowp.MatrixOfBytes(lowp.E8M0, tileRows, cols, dst), lowp.MatrixOfBytes(lowp.E8M0, tileRows, width, src))
			if err != nil {
				return err
			}
		}
		return nil
	}}
	return &plain, true
}
