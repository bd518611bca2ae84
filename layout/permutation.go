package layout

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Permutation describes an order as a reshape and a permutation of axes. The image
// of x is PyTorch's x.reshape(*Rows, *Cols).permute(*Axes).contiguous().
type Permutation struct {
	// Rows and Cols are the dimensions that the rows and the columns are split into,
	// outermost first, at most 8 in all. They count elements, also of packed types.
	//
	// In each, one may be -1, for as many as it takes. If that is the first, the
	// matrix is padded to a multiple of the others' product; otherwise it must fit.
	Rows, Cols []int
	// Axes has the number of each dimension, counting Rows and then Cols from 0, in
	// the order that they take in the image.
	Axes []int
	// Fill is the code in the padding. Only one-byte types can have another than 0.
	Fill uint8
}

const (
	rest          = -1 // as a dimension: however many the matrix needs
	maxAxes       = 8
	maxTile       = 1 << 30 // the product of the given dimensions of one side
	permutePrefix = "permute:"
)

func (p Permutation) check() error {
	n := len(p.Rows) + len(p.Cols)
	if len(p.Rows) == 0 || len(p.Cols) == 0 || n > maxAxes {
		return fmt.Errorf("the rows and the columns need a dimension each, and can have %d in all", maxAxes)
	}
	for _, dims := range [...][]int{p.Rows, p.Cols} {
		tile := 1
		for i, dim := range dims {
			switch {
			case dim == rest && slices.Index(dims, rest) == i:
			case dim < 1:
				return errors.New("a dimension is at least 1, but for one -1 among the rows and one among the columns")
			case dim > maxTile/tile:
				return fmt.Errorf("the dimensions of one side multiply to over %d", maxTile)
			default:
				tile *= dim
			}
		}
	}
	for axis := range n {
		if len(p.Axes) != n || !slices.Contains(p.Axes, axis) {
			return fmt.Errorf("the axes must be 0 to %d, each once", n-1)
		}
	}
	return nil
}

// isRowMajor reports whether the axes stay in their order.
func (p *Permutation) isRowMajor() bool { return slices.IsSorted(p.Axes) }

func (p Permutation) text() string {
	join := func(numbers []int, separator string) string {
		return strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", separator)
	}
	text := permutePrefix + join(p.Rows, "x") + "," + join(p.Cols, "x") + ":" + join(p.Axes, ",")
	if p.Fill != 0 {
		text += fmt.Sprint(":fill=", p.Fill)
	}
	return text
}

// parsePermutation reads what follows the prefix.
func parsePermutation(text string) (p Permutation, ok bool) {
	ok = true
	split := func(list, separator string) (numbers []int) {
		for word := range strings.SplitSeq(list, separator) {
			n, err := strconv.Atoi(strings.TrimSpace(word))
			numbers, ok = append(numbers, n), ok && err == nil
		}
		return numbers
	}
	text, fill, hasFill := strings.Cut(text, ":fill=")
	if hasFill {
		code, err := strconv.ParseUint(fill, 0, 8)
		p.Fill, ok = uint8(code), err == nil
	}
	shape, axes, _ := strings.Cut(text, ":")
	rows, cols, _ := strings.Cut(shape, ",")
	p.Rows, p.Cols, p.Axes = split(rows, "x"), split(cols, "x"), split(axes, ",")
	return p, ok
}
