package lowp

import (
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
)

// Check returns an error if m's type is unknown, or its shape and stride do not
// fit its memory.
func (m Matrix) Check() error {
	need, err := m.span()
	if err != nil {
		return err
	}
	have := len(m.data)
	if m.handle != nil {
		have = m.handle.Size() - m.offset
	}
	if need > have {
		return fmt.Errorf("%w: %v with stride %d needs %d bytes and has %d", ErrShape, m, m.stride, need, have)
	}
	align := min(format.Of(m.typ).Size(), strconv.IntSize/8)
	if need > 0 && native.Address(m.data)&uintptr(align-1) != 0 {
		return fmt.Errorf("%w: the memory of %v is not aligned to %d bytes", ErrShape, m, align)
	}
	return nil
}

// CheckHost is [Matrix.Check] for code that reads or writes the elements
// itself: it also returns [ErrUnsupported] for a back end's memory.
func (m Matrix) CheckHost() error {
	if m.handle != nil {
		return fmt.Errorf("%w: %v is in a back end's memory; download it first", ErrUnsupported, m)
	}
	return m.Check()
}

// errNoType is made once, since absent matrices meet it on paths that must not allocate.
var errNoType = fmt.Errorf("%w: the matrix is missing or has no known element type", ErrType)

// span returns the number of bytes from the first element to the end of the last.
func (m *Matrix) span() (int, error) {
	switch {
	case m.err != nil:
		return 0, m.err
	case !m.typ.Valid():
		return 0, errNoType
	case m.rows < 0 || m.cols < 0:
		return 0, fmt.Errorf("%w: %v has a negative size", ErrShape, *m)
	case m.stride < m.cols:
		return 0, fmt.Errorf("%w: stride %d is less than the row length of %v", ErrShape, m.stride, *m)
	case m.typ.IsPacked() && m.stride%2 != 0:
		return 0, fmt.Errorf("%w: stride %d of %v is odd, but packed rows start on a byte", ErrShape, m.stride, *m)
	case m.rows == 0 || m.cols == 0:
		return 0, nil
	}
	// Whole strides must fit an int, in bytes, so that no index can overflow.
	over, elements := bits.Mul64(uint64(m.rows), uint64(m.stride))
	overBytes, size := bits.Mul64(elements, uint64(format.Of(m.typ).Size()))
	if over|overBytes != 0 || size > math.MaxInt {
		return 0, fmt.Errorf("%w: %v with stride %d is too large to address", ErrShape, *m, m.stride)
	}
	return m.typ.RowBytes((m.rows-1)*m.stride + m.cols), nil
}
