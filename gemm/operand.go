package gemm

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	scaled "github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/mx"
)

// stored is A or B as it was given, plain or not.
type stored struct {
	codes, scales   lowp.Matrix // the scales of a plain matrix are zero
	block           mx.Block
	global, divisor float32
	flipped         bool          // whether all of that describes the operand's transpose
	extent          scaled.Extent // zero unless it is known
}

// storedOf checks an operand. It calls no method of the interface, which would
// make every caller allocate.
func storedOf(op lowp.Operand) (stored, error) {
	switch m := op.(type) {
	case lowp.Matrix:
		return storedPlain(m)
	case mx.Matrix:
		return storedScaled(m)
	case *Prepared:
		return m.content(), m.Check()
	case *lowp.Matrix:
		if m != nil {
			return storedPlain(*m)
		}
	case *mx.Matrix:
		if m != nil {
			return storedScaled(*m)
		}
	}
	return stored{}, fmt.Errorf("%w: it is no lowp.Matrix, mx.Matrix or *gemm.Prepared", lowp.ErrType)
}

func storedPlain(m lowp.Matrix) (stored, error) {
	if err := m.Check(); err != nil {
		return stored{}, err
	}
	if !convert.FitsFloat32(m.Type()) {
		return stored{}, fmt.Errorf("%w: %v is wider than float32; convert it first", lowp.ErrType, m.Type())
	}
	return stored{codes: m, global: 1, divisor: 1}, nil
}

func storedScaled(m mx.Matrix) (stored, error) {
	global, divides := m.Global()
	s := stored{codes: m.Codes(), scales: m.Scales(), block: m.Block(), global: global, divisor: 1}
	if divides {
		s.global, s.divisor = 1, global
	}
	return s, m.Check()
}

// shape returns the rows and columns of op(s).
func (s *stored) shape(transposed bool) (rows, cols int) {
	if transposed != s.flipped {
		return s.codes.Cols(), s.codes.Rows()
	}
	return s.codes.Rows(), s.codes.Cols()
}

// operand is A or B seen as lines that run along K: the rows of op(A), or the
// columns of op(B).
type operand struct {
	view            scaled.View
	linesAreRows    bool          // whether a line is a stored row, and not a column
	global, divisor float32       // left out of the decoded values
	block           mx.Block      // as it was given; the view's is clipped to the matrix
	known           scaled.Extent // zero until extent has been called
}

func (s *stored) operand(linesAreRows bool) operand {
	o := operand{scaled.Plain(s.codes), linesAreRows != s.flipped, s.global, s.divisor, s.block, s.extent}
	if !s.scales.IsZero() {
		o.view = scaled.New(s.codes, s.scales, s.block.Rows, s.block.Cols)
	}
	return o
}

// extent bounds a scaled operand's values. Only the goroutine that plans the product may call it.
func (o *operand) extent() scaled.Extent {
	if o.known == (scaled.Extent{}) {
		o.known = o.view.Extent()
	}
	return o.known
}

// alongK returns the number of elements of a line that share a scale.
func (o *operand) alongK() int {
	if o.linesAreRows {
		return o.view.BlockCols
	}
	return o.view.BlockRows
}

// blockSides returns the extent of a block across K and along it.
func (o *operand) blockSides() (across, along int) {
	if o.linesAreRows {
		return o.block.Rows, o.block.Cols
	}
	return o.block.Cols, o.block.Rows
}

// unscaled returns o without its scales.
func (o *operand) unscaled() *operand {
	return &operand{view: scaled.View{Codes: o.view.Codes}, linesAreRows: o.linesAreRows}
}
