package tensorio

import (
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/byteorder"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/mx"
)

// A Tensor is a handle to a tensor in an open [File], or to some of its rows.
//
// It is read as a matrix whose rows run along the last dimension; all the other
// dimensions together count the rows. So a vector is one row, and [E, N, K] is
// E·N rows of K. [Tensor.Index] picks one matrix out of such a stack.
type Tensor struct {
	name     string
	codes    *array
	typ      lowp.Type
	shape    []int
	scaling  *scaling // nil if there are no scales
	recorded bool     // lowp's metadata describes it
	misfit   bool     // lowp's metadata contradicts it, which a copy would hide
	err      error

	narrowed  bool // it is a part or a reinterpretation of what is stored
	first     int  // the part's first row
	wholeRows int  // the rows of the whole, once narrowed
}

func plainTensor(a *array) Tensor {
	t := Tensor{name: a.name, codes: a, typ: a.typ, shape: a.shape}
	switch {
	case a.typ != 0:
	case a.refusal != nil:
		t.err = t.errorf("%w", a.refusal)
	case a.itemSize != 0:
		t.err = t.errorf("%w: the array's %d-byte items (%s) have no type, so it must be named, as in %s:%s",
			lowp.ErrType, a.itemSize, a.dtype, a.path, map[int]string{1: "e4m3", 2: "bf16", 4: "f32", 8: "f64"}[a.itemSize])
	default:
		t.err = t.errorf("cannot decode %s: %w", a.dtype, lowp.ErrUnsupported)
	}
	return t
}

// Name returns the tensor's name, which is empty in raw and .npy files.
func (t Tensor) Name() string { return t.name }

// Path returns the file that holds the tensor's elements.
func (t Tensor) Path() string {
	if t.codes == nil {
		return ""
	}
	return t.codes.path
}

// String returns the file and the name, as in "model.safetensors:norm.weight".
func (t Tensor) String() string {
	if t.name == "" {
		return t.Path()
	}
	return t.Path() + ":" + t.name
}

// Shape returns the dimensions, in elements, with the fastest last.
func (t Tensor) Shape() []int { return append([]int{}, t.shape...) }

// Rows returns the product of every dimension but the last.
func (t Tensor) Rows() int {
	rows, _ := flatten(t.shape)
	return rows
}

// Cols returns the last dimension, or 1 for a scalar.
func (t Tensor) Cols() int {
	_, cols := flatten(t.shape)
	return cols
}

// Type returns the type of the elements, or of a scaled tensor's codes. It is
// zero if the type is unsupported or the file does not give it.
func (t Tensor) Type() lowp.Type { return t.typ }

// StoredAs returns the file's own name for the type: "F8_E4M3", "<f4" or "Q8_0".
func (t Tensor) StoredAs() string {
	if t.codes == nil {
		return ""
	}
	return t.codes.dtype
}

// Err returns why the tensor cannot be read, or nil. It wraps
// [lowp.ErrUnsupported] for a type that lowp does not decode, [lowp.ErrType] if
// the type must first be given with [Tensor.As], [ErrMalformed] if scales are
// missing or do not fit, and [io/fs.ErrNotExist] if they are in another shard.
func (t Tensor) Err() error {
	if t.codes == nil {
		return fmt.Errorf("%w: the zero Tensor", lowp.ErrOption)
	}
	return t.err
}

func (t Tensor) errorf(format string, args ...any) error {
	return fmt.Errorf("%v: %w", t, fmt.Errorf(format, args...))
}

// As returns the tensor with its bits taken as codes of another type of the
// same size, which is how integers and numpy's raw items carry types that the
// container lacks. FP4 is one code to a byte unless typ is a packed type.
//
// For a tensor whose scales are at fault, As gives the bare codes.
func (t Tensor) As(typ lowp.Type) (Tensor, error) {
	if t.err != nil && t.codes.container == container.Safetensors && !t.narrowed {
		t = plainTensor(t.codes)
	}
	if t.codes == nil || t.typ == 0 && t.codes.itemSize == 0 {
		return Tensor{}, t.Err()
	}
	if t.typ != 0 && t.typ.Unpacked() == typ.Unpacked() {
		return t, nil
	}
	size := t.codes.itemSize
	if t.typ != 0 {
		size = t.typ.RowBytes(1)
	}
	if t.typ.IsFloat() || t.scaling != nil || !typ.Valid() || typ.RowBytes(1) != size || typ.IsPacked() && len(t.shape) == 0 {
		return Tensor{}, t.errorf("%w: it holds %s, which cannot be taken as codes of %v", lowp.ErrType, t.StoredAs(), typ)
	}
	if typ.IsPacked() {
		t.shape = t.Shape()
		t.shape[len(t.shape)-1] *= 2
	}
	t.typ, t.err = typ, nil
	return t.narrow(), nil
}

func (t Tensor) narrow() Tensor {
	if !t.narrowed {
		t.narrowed, t.wholeRows = true, t.Rows()
	}
	return t
}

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

// Band returns so many rows, from the given one on, as a matrix.
func (t Tensor) Band(row, rows int) (Tensor, error) {
	if row < 0 || rows < 0 || rows > t.Rows()-row {
		return Tensor{}, t.errorf("%w: %d rows from row %d are outside shape %v", lowp.ErrShape, rows, row, t.shape)
	}
	t = t.narrow()
	t.first, t.shape = t.first+row, []int{rows, t.Cols()}
	return t, nil
}

// Read returns the elements of an unscaled tensor as they are stored.
func (t Tensor) Read() (lowp.Matrix, error) {
	if err := t.checkPlain(); err != nil {
		return lowp.Matrix{}, err
	}
	m, err := lowp.NewMatrix(t.typ, t.Rows(), t.Cols())
	if err != nil {
		return lowp.Matrix{}, t.errorf("%w", err)
	}
	return orZero(m, t.ReadInto(m))
}

// orZero keeps a matrix that was only partly read from the caller.
func orZero[M lowp.Matrix | mx.Matrix](m M, err error) (M, error) {
	if err != nil {
		var zero M
		return zero, err
	}
	return m, nil
}

// ReadInto is [Tensor.Read] into a matrix of the tensor's type and size with no
// gaps between its rows.
func (t Tensor) ReadInto(dst lowp.Matrix) error {
	if err := t.checkPlain(); err != nil {
		return err
	}
	if err := checkDense(dst, t.typ, t.Rows(), t.Cols()); err != nil {
		return t.errorf("dst: %w", err)
	}
	if err := t.codes.readRows(dst, t.first); err != nil {
		return t.errorf("%w", err)
	}
	if t.typ != t.typ.Packed() && slices.ContainsFunc(dst.Bytes(), func(code byte) bool { return code > 0xF }) {
		return t.errorf("%w: some bytes are above 15; if each holds two codes, the type is %v", lowp.ErrValue, t.typ.Packed())
	}
	return nil
}

func (t Tensor) checkPlain() error {
	if t.Err() == nil && t.scaling != nil {
		return t.errorf("%w: it is %v, whose codes mean nothing without their scales; dequantise it first", lowp.ErrType, t.Format())
	}
	return t.Err()
}

// readRows fills a dense matrix from the given row on.
func (a *array) readRows(dst lowp.Matrix, row int) error {
	p := dst.Bytes()
	if err := readFull(a.data, p, int64(row)*int64(dst.Type().RowBytes(dst.Cols()))); err != nil {
		return err
	}
	byteorder.Swap(p, dst.Type().RowBytes(1), a.bigEndian)
	return nil
}

func checkDense(m lowp.Matrix, t lowp.Type, rows, cols int) error {
	switch err := m.CheckHost(); {
	case err != nil:
		return err
	case m.Type() != t:
		return fmt.Errorf("%w: it is %v, not %v", lowp.ErrType, m.Type(), t)
	case m.Rows() != rows || m.Cols() != cols || !isDense(m):
		return fmt.Errorf("%w: it is %v with stride %d, not %dx%d without gaps", lowp.ErrShape, m, m.Stride(), rows, cols)
	}
	return nil
}

func isDense(m lowp.Matrix) bool { return len(m.Bytes()) == m.Rows()*m.Type().RowBytes(m.Cols()) }
