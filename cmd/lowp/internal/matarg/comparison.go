package matarg

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Comparison says how to read a result and its golden.
type Comparison struct {
	Order     layout.Order
	WantOrder *layout.Order  // nil is Order
	Options   layout.Options // between two orders, of the one that is not ND
	Shape     []int          // without padding; nil leaves it to the arguments
	Valid     *[2]int        // the rows and columns that count, in ND; nil is all
}

// A Compared is one side of a [Comparison]. One that is plain has the zero layout.
type Compared struct {
	Image
	Decoded bool // it is the values of a quantised tensor
}

// Read returns the two sides. A plain or a raw one tells the other its shape.
func (c Comparison) Read(ctx context.Context, gotArg, wantArg string) (got, want Compared, err error) {
	wantOrder := *cmp.Or(c.WantOrder, &c.Order)
	padsND := c.Order == wantOrder && (c.Options != layout.Options{} || c.Shape != nil)
	read := func(arg string, order layout.Order) (in Compared, err error) {
		if order != layout.ND || padsND {
			in.Image, err = ReadImage(ctx, arg, order, c.Shape, c.Options)
		} else {
			in, err = c.readPlain(ctx, arg)
		}
		if c.Shape == nil {
			c.Shape = in.Shape
		}
		return in, err
	}
	readWant := func() (err error) {
		if want, err = read(wantArg, wantOrder); err != nil && c.Order != layout.ND && c.WantOrder == nil {
			err = fmt.Errorf("%w (if WANT is row-major, add --want-layout nd)", err)
		}
		return err
	}
	if _, raw := rawArgOf(gotArg); c.Order != layout.ND && (wantOrder == layout.ND || !raw) {
		if err = readWant(); err == nil {
			got, err = read(gotArg, c.Order)
		}
	} else if got, err = read(gotArg, c.Order); err == nil {
		err = readWant()
	}
	if err == nil && min(len(got.Shape), len(want.Shape)) > 2 && !slices.Equal(stackOf(got.Shape), stackOf(want.Shape)) {
		err = fmt.Errorf("%w: got is %v but want is %v", lowp.ErrShape, got.Shape, want.Shape)
	}
	return got, want, err
}

func (c Comparison) readPlain(ctx context.Context, arg string) (Compared, error) {
	in, err := With(ctx, arg, func(t tensorio.Tensor) (Compared, error) { return readValues(ctx, t) })
	if err != nil || c.Valid == nil {
		return in, err
	}
	if err := in.CheckValid(c.Valid[0], c.Valid[1]); err != nil {
		return in, fmt.Errorf("%s: %w", arg, err)
	}
	in.Matrix = in.Sub(0, 0, c.Valid[0], c.Valid[1])
	return in, nil
}

func readValues(ctx context.Context, t tensorio.Tensor) (in Compared, err error) {
	in.Shape, in.Decoded = t.Shape(), t.Format() != 0
	if !in.Decoded {
		in.Matrix, err = readTensor(ctx, t)
		return in, err
	}
	if in.Matrix, err = lowp.NewMatrix(lowp.F32, t.Rows(), t.Cols()); err != nil {
		return in, fmt.Errorf("%v: %w", t, err)
	}
	return in, t.DecodeIntoContext(ctx, in.Matrix, mx.DequantizeOptions{})
}

// stackOf returns the dimensions that count a tensor's matrices, without those of 1.
func stackOf(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape[:len(shape)-2]), func(n int) bool { return n == 1 })
}
