package matarg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/tensorio"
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
	if raw, ok := parseRaw(arg); ok {
		return raw.readImage(ctx, order, shape, opt)
	}
	a, err := Read(ctx, arg)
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
	if len(shape) == 2 && len(stored) > 2 {
		return fittingLayout(order, t, slices.Concat(stored[:len(stored)-2], shape), nil, opt, size)
	}
	rows, cols := l.Padded()
	return l, nil, fmt.Errorf("%w: it holds %d bytes, but %v is padded to %dx%d and takes %d", lowp.ErrShape, size, l, rows, cols, l.Size())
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

// A rawArg is FILE:TYPE:SHAPE, whatever the file's size.
type rawArg struct {
	path  string
	size  int64
	typ   lowp.Type
	shape []int
}

func parseRaw(arg string) (rawArg, bool) {
	path := pathOf(arg)
	typeName, dims, _ := strings.Cut(strings.TrimPrefix(arg[len(path):], ":"), ":")
	t, typeErr := lowp.ParseType(typeName)
	shape, shapeErr := ParseShape(dims)
	info, err := os.Stat(path)
	if cmp.Or(err, typeErr, shapeErr) != nil || info.IsDir() || container.Of(path) != container.Raw {
		return rawArg{}, false
	}
	return rawArg{path, info.Size(), t.Packed(), shape}, true
}

func (r rawArg) readImage(ctx context.Context, order layout.Order, shape []int, opt layout.Options) (_ Image, err error) {
	if shape == nil {
		shape = r.shape
	}
	l, shape, err := fittingLayout(order, r.typ, shape, r.shape, opt, r.size)
	if err != nil {
		return Image{}, fmt.Errorf("%s: %w", r.path, err)
	}
	if !r.describes(l) {
		return Image{}, fmt.Errorf("%s: %w: %v is the shape neither of the matrix nor of the file, for %v", r.path, lowp.ErrShape, r.shape, l)
	}
	stored, rows, cols := l.ImageShape()
	f, err := tensorio.OpenRaw(r.path, stored, rows*cols)
	if err != nil {
		return Image{}, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	m, err := f.Tensors()[0].Read()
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
