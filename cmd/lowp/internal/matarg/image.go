package matarg

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
)

// An Image is a tensor in memory whose elements are in a layout's order. Its
// Shape is that of the matrices in it, without padding.
type Image struct {
	Array
	Layout layout.Layout
}

// Convert returns the image of the same matrices in another order, with the shape
// that a file gives it, and its layout.
func (in Image) Convert(ctx context.Context, order layout.Order, opt layout.Options) (out Array, to layout.Layout, err error) {
	plain := order == layout.ND && opt == layout.Options{}
	opt.Batch = in.Layout.Batch()
	if to, err = layout.New(order, in.Layout.Type(), in.Layout.Rows(), in.Layout.Cols(), opt); err != nil {
		return out, to, err
	}
	if plain { // an odd row of FP4 stays odd
		if out.Matrix, err = lowp.NewMatrix(to.Type(), to.Batch()*to.Rows(), to.Cols()); err == nil {
			err = in.Layout.UnpackIntoContext(ctx, out.Matrix, in.Matrix)
		}
	} else if out.Matrix, err = to.NewImage(); err == nil {
		err = layout.ConvertIntoContext(ctx, out.Matrix, to, in.Matrix, in.Layout)
	}
	out.Name, out.Shape = in.Name, slices.Concat(in.Shape[:max(len(in.Shape)-2, 0)], []int{out.Rows() / to.Batch(), out.Cols()})
	return out, to, err
}

// stackLayout returns the layout of every matrix in a tensor of the given
// shape. A vector is one row.
func stackLayout(order layout.Order, t lowp.Type, shape []int, opt layout.Options) (layout.Layout, error) {
	dims := append([]int{1, 1}, shape...)
	opt.Batch = 1
	for _, n := range dims[:len(dims)-2] {
		if n == 0 || opt.Batch > math.MaxInt/n {
			return layout.Layout{}, fmt.Errorf("%w: %v is a stack of no matrices, or of too many", lowp.ErrShape, shape)
		}
		opt.Batch *= n
	}
	return layout.New(order, t, dims[len(dims)-2], dims[len(dims)-1], opt)
}

// ReadImage reads an argument that holds matrices of the given shape in an
// order, with their padding. If shape is nil, it is the one in a raw file's
// argument, or the padded one that another file's dimensions give. The shape of
// one matrix stands for each matrix of a stack.
func ReadImage(ctx context.Context, arg string, order layout.Order, shape []int, opt layout.Options) (Image, error) {
	if raw, ok := rawArgOf(arg); ok {
		return raw.readImage(ctx, order, shape, opt)
	}
	a, err := with(ctx, arg, func(_ *Source, t selection) (Array, error) {
		if t.ranged && order != layout.ND && len(t.uncut.Shape()) <= 2 {
			return Array{}, fmt.Errorf("%s: %w: in the layout %v the file's rows are not the matrix's, so a range cannot pick them; convert it to nd first", arg, lowp.ErrOption, order)
		}
		m, err := readTensor(ctx, t.Tensor)
		return Array{m, t.Name(), t.Shape()}, err
	})
	if err != nil {
		return Image{}, err
	}
	if n := len(a.Shape); shape == nil {
		if n < 2 {
			return Image{}, fmt.Errorf("%s: %w: %v does not say what size the matrix in it is; give its shape", arg, lowp.ErrShape, a.Shape)
		}
		if shape = slices.Clone(a.Shape); order == layout.DN || order == layout.ScaleBDN {
			shape[n-2], shape[n-1] = shape[n-1], shape[n-2]
		} else if order == layout.PackedFP6 {
			shape[n-1] = shape[n-1] / 3 * 4
		}
	}
	rows, cols := 1, a.Rows()*a.Cols()
	if order == layout.ND || order == layout.DN { // each row of FP4 starts on a byte
		rows, cols = a.Rows(), a.Cols()
	}
	if a.Matrix, err = packed(a.Matrix, rows, cols); err != nil {
		return Image{}, err
	}
	l, shape, err := fittingLayout(order, a.Type(), shape, a.Shape, opt, int64(len(a.Bytes())))
	if err != nil {
		return Image{}, fmt.Errorf("%s: %w", arg, err)
	}
	if stored, rows, cols := l.ImageShape(); stored != a.Type() {
		a.Matrix = lowp.MatrixOfBytes(stored, rows, cols, a.Bytes())
	}
	a.Shape = shape
	return Image{a, l}, nil
}

// fittingLayout returns the layout of an image of size bytes, and its whole
// shape. The leading dimensions of stored count if one matrix does not fill it.
func fittingLayout(order layout.Order, t lowp.Type, shape, stored []int, opt layout.Options, size int64) (layout.Layout, []int, error) {
	l, err := stackLayout(order, t, shape, opt)
	if err != nil || size == int64(l.Size()) {
		return l, shape, err
	}
	if stack := stackedLike(stored, shape); len(stack) > len(shape) {
		return fittingLayout(order, t, stack, nil, opt, size)
	}
	rows, cols := l.Padded()
	return l, nil, fmt.Errorf("%w: it holds %d bytes, but %v is padded to %dx%d and takes %d", lowp.ErrShape, size, l, rows, cols, l.Size())
}

// stackedLike gives the shape of one matrix the leading dimensions of stored.
func stackedLike(stored, shape []int) []int {
	if len(shape) != 2 || len(stored) <= 2 {
		return shape
	}
	return slices.Concat(stored[:len(stored)-2], shape)
}

// ReadPlainImage is [Read], with the tensor as an image in the order ND.
func ReadPlainImage(ctx context.Context, arg string) (Image, error) {
	a, err := Read(ctx, arg)
	if err != nil {
		return Image{}, err
	}
	l, err := stackLayout(layout.ND, a.Type(), a.Shape, layout.Options{})
	if err != nil {
		return Image{}, fmt.Errorf("%s: %w", arg, err)
	}
	a.Matrix, err = packed(a.Matrix, a.Rows(), a.Cols())
	return Image{a, l}, err
}

// packed returns FP4 that came one to a byte, as numpy keeps it, in packed rows
// of the given shape. It returns any other matrix as it is.
func packed(m lowp.Matrix, rows, cols int) (lowp.Matrix, error) {
	if m.Type() == m.Type().Packed() {
		return m, nil
	}
	l, err := layout.New(layout.ND, m.Type(), rows, cols, layout.Options{})
	if err != nil {
		return m, err
	}
	return l.Pack(lowp.MatrixOfBytes(m.Type(), rows, cols, m.Bytes()))
}

// rawArgOf returns an argument that is all of a raw file, whose size may then include padding.
func rawArgOf(arg string) (rawArg, bool) {
	raw, err := parseRaw(split(arg))
	return raw, err == nil && raw.indices == "" && mayBeRaw(raw.path)
}

// size returns the file's size. A stream is read for that, and refused past most bytes.
func (r rawArg) size(ctx context.Context, most int) (int64, error) {
	if isStream(r.path) {
		st, err := rawStream(ctx, r.path, int64(most))
		if err != nil {
			return 0, err
		}
		return st.size, nil
	}
	info, err := os.Stat(r.path)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", r.path, errors.Unwrap(err))
	}
	return info.Size(), nil
}

func (r rawArg) readImage(ctx context.Context, order layout.Order, shape []int, opt layout.Options) (_ Image, err error) {
	if shape == nil {
		shape = r.shape
	}
	largest, err := stackLayout(order, r.typ, stackedLike(r.shape, shape), opt)
	if err != nil {
		return Image{}, fmt.Errorf("%s: %w", r.path, err)
	}
	size, err := r.size(ctx, largest.Size())
	if err != nil {
		return Image{}, err
	}
	l, shape, err := fittingLayout(order, r.typ, shape, r.shape, opt, size)
	if err != nil {
		return Image{}, fmt.Errorf("%s: %w", r.path, err)
	}
	if !r.describes(l) {
		return Image{}, fmt.Errorf("%s: %w: %v is the shape neither of the matrix nor of the file, for %v", r.path, lowp.ErrShape, r.shape, l)
	}
	stored, rows, cols := l.ImageShape()
	r.typ = stored
	f, err := r.open(ctx, rows*cols)
	if err != nil {
		return Image{}, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	m, err := readTensor(ctx, f.Tensors()[0])
	return Image{Array{Matrix: m, Shape: shape}, l}, err
}

// describes reports whether r's shape is that of l's matrices, or of its image
// with the padding.
func (r rawArg) describes(l layout.Layout) bool {
	named, err := stackLayout(layout.ND, r.typ, r.shape, layout.Options{})
	if err != nil {
		return false
	}
	return named.Size() == l.Size() || named.Batch()*named.Rows() == l.Batch()*l.Rows() && named.Cols() == l.Cols()
}
