package tensorio

import (
	"fmt"
	"io"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// A Tensor is a handle to a tensor in an open [File], or to some of its rows.
//
// It is read as a matrix whose rows run along the last dimension; all the other
// dimensions together count the rows. So a vector is one row, and [E, N, K] is
// E·N rows of K. [Tensor.Index] picks one matrix out of such a stack.
type Tensor struct {
	name    string
	codes   *array
	data    io.ReaderAt // the elements in row-major order, each row starting on a byte
	typ     lowp.Type
	shape   []int
	scaling *scaling // nil if there are no scales
	origin  *origin  // nil unless a convention claims it
	err     error

	recorded  bool      // lowp's metadata describes it
	misfit    bool      // lowp's metadata contradicts it, which a copy would hide
	carried   *settings // what a copy needs of the configuration
	companion bool      // it serves only a quantised weight or model
	serves    string    // that weight

	narrowed             bool // it is a part or a reinterpretation of what is stored
	first, firstCol      int  // where the part starts; only one row can start past column 0
	wholeRows, wholeCols int  // of the whole, once narrowed
}

// An origin is what a convention knows of a tensor beside its values.
type origin struct {
	convention Convention
	recent     bool     // the first release did not read its form
	parts      []*array // beside the codes, the scales first
	marker     string   // what the file's metadata says of it
	encoding   string   // set if its data is the values that it decodes to
}

func plainTensor(a *array) Tensor {
	t := Tensor{name: a.name, codes: a, data: a.data, typ: a.typ, shape: a.shape}
	switch {
	case a.typ != 0:
	case a.refusal != nil:
		t.err = t.errorf("%w", a.refusal)
	case a.itemSize != 0:
		t.err = t.errorf("%w: the array's %d-byte items (%s) have no type, so it must be named, as in %s:%s",
			lowp.ErrType, a.itemSize, a.dtype, t.Path(), map[int]string{1: "e4m3", 2: "bf16", 4: "f32", 8: "f64"}[a.itemSize])
	default:
		t.err = t.errorf("cannot decode %s: %w", a.dtype, lowp.ErrUnsupported)
	}
	return t
}

// decodedBy returns t as a plain tensor of the little-endian float32 that values gives.
func (t Tensor) decodedBy(encoding string, shape []int, values io.ReaderAt) Tensor {
	o := *t.origin // values may read the tensor as it was
	o.encoding = encoding
	t.origin, t.typ, t.shape, t.data, t.scaling = &o, lowp.F32, shape, values, nil
	return t
}

// Name returns the tensor's name, which is empty in raw and .npy files.
func (t Tensor) Name() string { return t.name }

// Path returns the file that holds the tensor's elements.
func (t Tensor) Path() string {
	if t.codes == nil {
		return ""
	}
	return t.codes.header.path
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

// Axes returns a letter for each dimension, such as "ENK", if the file's writer
// noted which way round the tensor lies. It is empty otherwise, and for a part of a tensor.
func (t Tensor) Axes() string {
	if t.codes == nil || t.narrowed {
		return ""
	}
	return t.codes.header.axes[t.name]
}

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
// zero if the type is unsupported or the file does not give it, and float32 for
// a tensor with an [Tensor.Encoding].
func (t Tensor) Type() lowp.Type { return t.typ }

// StoredAs returns the file's own name for the type: "F8_E4M3", "<f4" or "Q8_0".
func (t Tensor) StoredAs() string {
	if t.codes == nil {
		return ""
	}
	return t.codes.dtype
}

// Encoding names the quantisation of a tensor that no [mx.Format] describes, such
// as GGUF's "Q4_K", and is empty for any other. Such a tensor is read as the
// float32 values that it stands for.
func (t Tensor) Encoding() string {
	if t.origin == nil {
		return ""
	}
	return t.origin.encoding
}

// CompanionOf reports whether the tensor is of use only while a weight stays
// quantised, as the scale of its input is, and names the weight. The name is
// empty for one that serves a quantised model as a whole, such as k_scale.
func (t Tensor) CompanionOf() (weight string, ok bool) { return t.serves, t.companion }

// Err returns why the tensor cannot be read, or nil. It wraps
// [lowp.ErrUnsupported] for a type or a quantisation that lowp does not decode,
// [lowp.ErrType] if the type must first be given with [Tensor.As], [ErrMalformed] if scales are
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
	if t.err != nil && t.codes.header.kind == container.Safetensors && !t.narrowed {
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
		t.shape, t.firstCol, t.wholeCols = t.Shape(), 2*t.firstCol, 2*t.wholeCols
		t.shape[len(t.shape)-1] *= 2
	}
	t.typ, t.err = typ, nil
	return t.narrow(), nil
}
