package tensorio

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
)

func (t Tensor) narrow() Tensor {
	if !t.narrowed {
		t.narrowed, t.wholeRows, t.wholeCols = true, t.Rows(), t.Cols()
	}
	return t
}

// width returns the elements in a stored row.
func (t Tensor) width() int { return t.narrow().wholeCols }

// Index fixes the leading dimensions, as t[i, j] does in numpy.
func (t Tensor) Index(indices ...int) (Tensor, error) {
	if len(indices) > 0 && len(indices) >= len(t.shape) {
		return Tensor{}, t.errorf("%w: index %v leaves no row of shape %v", lowp.ErrShape, indices, t.shape)
	}
	part := t.narrow()
	for _, i := range indices {
		if i < 0 || i >= part.shape[0] {
			return Tensor{}, t.errorf("%w: index %v is outside shape %v", lowp.ErrShape, indices, t.shape)
		}
		part.shape = part.shape[1:]
		part.first += i * part.Rows()
	}
	return part, nil
}

// Slice keeps the indices from lo up to but not including hi of the first
// dimension, as t[lo:hi] does in numpy: rows of a matrix, matrices of a stack, or
// elements of a vector, for which see [Tensor.Piece].
func (t Tensor) Slice(lo, hi int) (Tensor, error) {
	if len(t.shape) == 0 || lo < 0 || hi < lo || hi > t.shape[0] {
		return Tensor{}, t.errorf("%w: the range %d:%d is outside shape %v", lowp.ErrShape, lo, hi, t.shape)
	}
	if len(t.shape) == 1 {
		part, err := t.Piece(0, lo, hi-lo)
		if err == nil {
			part.shape = part.shape[1:]
		}
		return part, err
	}
	part := t.narrow()
	rowsEach, _ := flatten(t.shape[1:])
	part.first, part.shape = t.first+lo*rowsEach, append([]int{hi - lo}, t.shape[1:]...)
	return part, nil
}

// Band returns so many rows, from the given one on, as a matrix.
func (t Tensor) Band(row, rows int) (Tensor, error) {
	if row < 0 || rows < 0 || rows > t.Rows()-row {
		return Tensor{}, t.errorf("%w: %d rows from row %d are outside shape %v", lowp.ErrShape, rows, row, t.shape)
	}
	return t.band(row, rows), nil
}

func (t Tensor) band(row, rows int) Tensor {
	t = t.narrow()
	t.first, t.shape = t.first+row, []int{rows, t.Cols()}
	return t
}

// Piece returns so many elements of one row, from the given column on, as a
// matrix of one row. It lets a row be read that is too long to hold at once.
// The piece must start on a byte and, if there are scales, start where a block
// does or stay inside one.
func (t Tensor) Piece(row, col, cols int) (Tensor, error) {
	if row < 0 || row >= t.Rows() || col < 0 || cols < 0 || cols > t.Cols()-col {
		return Tensor{}, t.errorf("%w: %d elements from (%d, %d) are outside shape %v", lowp.ErrShape, cols, row, col, t.shape)
	}
	start, width := t.firstCol+col, max(t.Block().Cols, 1)
	if t.typ.IsPacked() && start%2 != 0 {
		return Tensor{}, t.errorf("%w: element %d is in the middle of a byte", lowp.ErrShape, start)
	}
	if inside := start % width; inside != 0 && cols > width-inside {
		return Tensor{}, t.errorf("%w: element %d is in the middle of a block of %d", lowp.ErrShape, start, width)
	}
	return t.piece(row, col, cols), nil
}

func (t Tensor) piece(row, col, cols int) Tensor {
	t = t.band(row, 1)
	t.firstCol, t.shape[1] = t.firstCol+col, cols
	return t
}

// reach returns the most rows, from the given one on, that are one scaled matrix.
func (t Tensor) reach(row int) int {
	s := t.scaling
	if row += t.first; s.global != nil {
		return min(s.grid.reach(row), s.globalRows-row%s.globalRows)
	}
	return s.grid.reach(row)
}

// partElements is the size of the parts in which long work is done and cancelled.
const partElements = 1 << 21

// pieceWidth returns the elements in each piece of a long row, given the width of
// a block, or 0 for none. Every piece starts on a byte, a block and a block of GGUF's.
func pieceWidth(blockCols, cols int) int {
	if blockCols == 0 || blockCols >= cols {
		return partElements
	}
	return parallel.RoundUp(partElements, 2*blockCols)
}

// eachPart visits the tensor in parts of a few megabytes that can each be read
// as one matrix. Rows are cut into pieces only if cutRows is set.
func (t Tensor) eachPart(cutRows bool, visit func(row, col int, part Tensor) error) error {
	step := t.Cols()
	if cutRows {
		step = pieceWidth(t.Block().Cols, t.Cols())
	}
	for row, rows := 0, 0; row < t.Rows() && t.Cols() > 0; row += rows {
		if rows = min(max(partElements/t.Cols(), 1), t.Rows()-row); t.scaling != nil {
			rows = min(rows, t.reach(row))
		}
		for col := 0; col < t.Cols(); col += step {
			part := t.band(row, rows)
			if step < t.Cols() {
				part = t.piece(row, col, min(step, t.Cols()-col))
			}
			if err := visit(row, col, part); err != nil {
				return err
			}
		}
	}
	return nil
}
