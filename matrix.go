package lowp

import (
	"fmt"
	"reflect"

	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/host"
)

// Matrix is a row-major view of elements of one type, in host memory or in a
// back end's. Copying a Matrix copies the view and not the elements.
//
// Sizes and strides count elements, also for packed types, whose rows each start
// on a byte. Making a view never fails: a fault in it is reported by
// [Matrix.Check], which every operation calls. The zero Matrix is no matrix.
type Matrix struct {
	data               []byte // in the machine's byte order
	handle             Handle
	err                error // from making the view, which cannot return one
	offset             int   // bytes into handle
	rows, cols, stride int
	typ                Type
	inner              bool // the matrix that this was cut from goes on to the right
}

// Handle is memory that a back end owns, such as a buffer on a GPU. The type
// behind it must be comparable.
type Handle interface {
	// Size returns the number of bytes.
	Size() int
}

// Operand is a matrix that can be multiplied: a [Matrix], or a block-scaled
// one from package mx.
type Operand interface {
	Rows() int
	Cols() int
	Check() error
}

// MatrixOf returns a view of data as rows × cols elements with no gap between
// the rows, but for the spare nibble of a packed row of odd length. The slice
// may be longer than the matrix.
func MatrixOf[T Element](rows, cols int, data []T) Matrix {
	return MatrixOfBytes(TypeOf[T](), rows, cols, native.Bytes(data))
}

// MatrixOfBytes is [MatrixOf] for a type known only at run time. The bytes are
// in the machine's order and must be aligned as a slice of such elements would be.
func MatrixOfBytes(t Type, rows, cols int, data []byte) Matrix {
	m := Matrix{typ: t, rows: rows, cols: cols, stride: cols, data: data}
	if t.IsPacked() {
		m.stride += cols % 2
	}
	return m
}

// MatrixOn is [MatrixOfBytes] for a back end's memory.
func MatrixOn(h Handle, t Type, rows, cols int) Matrix {
	m := MatrixOfBytes(t, rows, cols, nil)
	if h != nil && !reflect.ValueOf(h).Comparable() {
		m.err = fmt.Errorf("%w: a handle of type %T cannot be compared", ErrType, h)
		return m
	}
	m.handle = h
	return m
}

// NewMatrix allocates a matrix of zero bits. One that is too large for the
// machine gives [ErrShape], with the bytes needed. Only Linux is asked how much
// is free; elsewhere the limit is 1 TiB.
func NewMatrix(t Type, rows, cols int) (Matrix, error) {
	m := MatrixOfBytes(t, rows, cols, nil)
	size, err := m.span()
	if err != nil {
		return Matrix{}, err
	}
	if err := host.CheckMemory(size, 1); err != nil {
		return Matrix{}, fmt.Errorf("%v: %w", m, err)
	}
	m.data = native.Bytes(make([]uint64, (size+7)/8))[:size:size] // aligned for every type
	host.PreferHugePages(m.data)
	return m, nil
}

// Type returns the type of the elements.
func (m Matrix) Type() Type { return m.typ }

// Rows returns the number of rows.
func (m Matrix) Rows() int { return m.rows }

// Cols returns the number of elements in a row.
func (m Matrix) Cols() int { return m.cols }

// Stride returns the number of elements from the start of a row to the start of the next.
func (m Matrix) Stride() int { return m.stride }

// IsZero reports whether m is the zero Matrix, which stands for an absent one.
func (m Matrix) IsZero() bool {
	return m.typ == 0 && m.rows == 0 && m.cols == 0 && m.data == nil && m.handle == nil && m.err == nil
}

// Handle returns the back end's memory that holds m, and the offset in bytes
// of m's first element in it. It returns nil for host memory.
func (m Matrix) Handle() (h Handle, offset int) { return m.handle, m.offset }

// Bytes returns the host memory from the first element to the last, with any
// gaps between rows. It returns nil if m is invalid or on a back end.
func (m Matrix) Bytes() []byte {
	size, err := m.span()
	if err != nil || size > len(m.data) {
		return nil
	}
	return m.data[:size:size]
}

// Elements returns [Matrix.Bytes] as a slice of the matrix's own Go type.
func Elements[T Element](m Matrix) ([]T, error) {
	if err := m.CheckHost(); err != nil {
		return nil, err
	}
	if t := TypeOf[T](); t != m.typ {
		return nil, fmt.Errorf("%w: the elements are %v, not %v", ErrType, m.typ, t)
	}
	return native.Slice[T](m.Bytes()), nil
}

// WithStride returns m with its rows the given number of elements apart: at
// least a row's length, and even for a packed type.
func (m Matrix) WithStride(stride int) Matrix {
	m.stride = stride
	return m
}

// Sub returns the view of rows × cols elements whose first is (row, col). For
// a packed type, col must be even. Writing the view changes no other element of
// m, not even one that shares a byte with the last of an odd number of columns.
func (m Matrix) Sub(row, col, rows, cols int) Matrix {
	m.err = m.Check()
	switch {
	case m.err != nil:
	case min(row, col, rows, cols) < 0 || rows > m.rows-row || cols > m.cols-col:
		m.err = fmt.Errorf("%w: %dx%d at (%d, %d) is not inside %v", ErrShape, rows, cols, row, col, m)
	case rows == 0 || cols == 0:
	case m.typ.IsPacked() && col%2 != 0:
		m.err = fmt.Errorf("%w: a view of packed %v cannot start at odd column %d", ErrShape, m.typ, col)
	case m.handle != nil:
		m.offset += m.typ.RowBytes(row*m.stride + col)
	default:
		m.data = m.data[m.typ.RowBytes(row*m.stride+col):]
	}
	m.inner = m.inner || cols < m.cols-col
	m.rows, m.cols = rows, cols
	return m
}

// HasSpareNibble reports whether each row ends in half a byte that holds no
// element, which is ignored on reading and written as zero. That is so for packed
// rows of odd length, unless [Matrix.Sub] cut them from longer ones: then the
// nibble is an element of those, and whatever writes m must keep it.
func (m Matrix) HasSpareNibble() bool { return m.typ.IsPacked() && m.cols%2 == 1 && !m.inner }

// Code returns the bits of element (row, col).
func (m Matrix) Code(row, col int) (uint64, error) {
	if err := m.CheckHost(); err != nil {
		return 0, err
	}
	if row < 0 || row >= m.rows || col < 0 || col >= m.cols {
		return 0, fmt.Errorf("%w: (%d, %d) is not inside %v", ErrShape, row, col, m)
	}
	return native.Load(m.data, m.typ.StorageBits(), row*m.stride+col) & format.Of(m.typ).Mask(), nil
}

// At returns the value of element (row, col), which is exact but for 64-bit
// integers beyond 2^53. To read many elements, convert them with package cvt.
func (m Matrix) At(row, col int) (float64, error) {
	code, err := m.Code(row, col)
	if err != nil {
		return 0, err
	}
	return format.Of(m.typ).Float64(code), nil
}

// String describes the view, as in "3x5 e4m3".
func (m Matrix) String() string { return fmt.Sprintf("%dx%d %v", m.rows, m.cols, m.typ) }
