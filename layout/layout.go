package layout

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
)

// Options varies a layout. The zero value is the order's usual form.
type Options struct {
	// C0 is the number of elements in a line of NZ, ZN, ZZ or NN, in place of
	// 32 bytes' worth. FP4 weights for FP8 activations are ZN with C0 = 32.
	C0 int
	// Stride is the leading dimension of ND or DN, in elements.
	Stride int
	// PadRows and PadCols pad the matrix to a multiple of so many rows or
	// columns, before the order's own padding. Ascend's MX multiply
	// wants 64 along K.
	PadRows, PadCols int
	// Batch is the number of matrices, one if zero. Their images follow each
	// other, each with its own padding. Unpacked, they lie one above the other.
	Batch int
	// RepeatFirst pads ScaleZZ to 16 rows with copies of its first row, and
	// ScaleNN likewise with its first column, as Ascend's ND2ScaleZZ does. What
	// PadRows and PadCols add stays zero.
	RepeatFirst bool
}

// Layout is the place of every element of a matrix in a buffer, its image.
// The zero Layout is no layout: it has no elements and moves none.
type Layout struct {
	order Order
	typ   lowp.Type
	batch int

	// The next three describe the stored matrix, whose lines run along its
	// rows. If transposed is set, the user's matrix is its transpose.
	grid         grid // in elements
	size, padded [2]int
	transposed   bool

	image      [2]int // the shape that Pack gives an image, in codes
	denseBits  int    // the width of a code, if the image is not made of whole bytes of the matrix
	repeatFrom int    // the first stored row that is a copy of row 0, or 0 for none
}

// New returns the layout of a rows × cols matrix of type t. An image holds a
// 4-bit type two to a byte, whether or not t is the packed one.
func New(order Order, t lowp.Type, rows, cols int, opt Options) (Layout, error) {
	def := order.definition()
	if def == nil {
		return Layout{}, orderNames.Check(order)
	}
	if err := lowp.MatrixOfBytes(t, 0, 0, nil).Check(); err != nil {
		return Layout{}, err
	}
	if rows < 0 || cols < 0 {
		return Layout{}, fmt.Errorf("%w: %dx%d has a negative size", lowp.ErrShape, rows, cols)
	}
	if err := opt.check(order, t); err != nil {
		return Layout{}, err
	}
	l := Layout{order: order, typ: t, batch: max(opt.Batch, 1), transposed: def.transposed, denseBits: def.dense}
	l.size = l.orient(rows, cols)
	bits, sides := t.Packed().StorageBits(), [2]side{sideOf(def.Rows), sideOf(def.Cols)}
	if s := &sides[colAxis]; def.lineBytes != 0 {
		s.dims[s.n-1] = cmp.Or(opt.C0, 8*def.lineBytes/bits)
	}
	if err := l.pad(&sides, opt); err != nil {
		return Layout{}, err
	}
	l.grid = newGrid(&sides, def.Axes, l.padded)
	if bits == 4 && l.grid[0].count%2 != 0 {
		l.denseBits = bits
	}
	l.image = l.orient(l.padded[rowAxis], l.padded[colAxis])
	if def.isRowMajor() {
		l.image = l.padded
	}
	l.image[rowAxis] *= l.batch
	return l, nil
}

// pad sets the padded shape: first as the options ask, then to whole tiles and whole bytes.
func (l *Layout) pad(sides *[2]side, opt Options) error {
	var a arithmetic
	asked := l.orient(max(opt.PadRows, 1), max(opt.PadCols, 1))
	size := [2]int{a.roundUp(l.size[rowAxis], asked[rowAxis]), a.roundUp(l.size[colAxis], asked[colAxis])}
	if opt.Stride != 0 && opt.Stride < size[colAxis] {
		return fmt.Errorf("%w: Stride is %d, but %v needs at least %d", lowp.ErrShape, opt.Stride, *l, size[colAxis])
	}
	if size[colAxis] = max(size[colAxis], opt.Stride); opt.RepeatFirst {
		l.repeatFrom = size[rowAxis]
	}
	multiple := [2]int{cmp.Or(l.order.definition().padRows, sides[rowAxis].tile()), sides[colAxis].tile()}
	if l.typ.Packed().IsPacked() && multiple[colAxis]%2 != 0 {
		multiple[colAxis] *= 2
	}
	for axis, what := range [2]string{"rows", "columns"} {
		l.padded[axis] = a.roundUp(size[axis], multiple[axis])
		// Padding at the end would shift what an outer dimension of a fixed count holds.
		switch s := &sides[axis]; slices.Index(s.dims[:s.n], rest) {
		case 0:
		case -1:
			if size[axis] != s.tile() || size[axis] != multiple[axis] {
				return fmt.Errorf("%w: %v has %d %s, but the layout is for %d, in whole bytes", lowp.ErrShape, *l, size[axis], what, s.tile())
			}
		default:
			if size[axis] != l.padded[axis] {
				return fmt.Errorf("%w: %v has %d %s, but the layout needs a multiple of %d", lowp.ErrShape, *l, size[axis], what, multiple[axis])
			}
		}
	}
	a.mul(a.mul(a.mul(l.padded[rowAxis], l.padded[colAxis]), l.batch), l.typ.RowBytes(1))
	a.mul(max(l.padded[rowAxis], l.padded[colAxis]), l.batch)
	if a.overflow {
		return fmt.Errorf("%w: %v is too large to address", lowp.ErrShape, *l)
	}
	return nil
}

func (opt Options) check(order Order, t lowp.Type) error {
	def, bits := order.definition(), t.Packed().StorageBits()
	switch {
	case min(opt.C0, opt.Stride, opt.PadRows, opt.PadCols, opt.Batch) < 0:
		return fmt.Errorf("%w: C0 (%d), Stride (%d), PadRows (%d), PadCols (%d) and Batch (%d) cannot be negative",
			lowp.ErrOption, opt.C0, opt.Stride, opt.PadRows, opt.PadCols, opt.Batch)
	case def.scales && t.Bits() != 8:
		return fmt.Errorf("%w: %v is a layout of 8-bit scales, not of %v", lowp.ErrType, order, t)
	case def.dense != 0 && t.Bits() != def.dense:
		return fmt.Errorf("%w: %v is a layout of %d-bit types, not of %v", lowp.ErrType, order, def.dense, t)
	case def.Fill != 0 && (bits != 8 || def.Fill>>t.Bits() != 0):
		return fmt.Errorf("%w: %v fills its padding with a byte that is no code of %v", lowp.ErrType, order, t)
	case opt.C0 != 0 && !def.takesC0:
		return fmt.Errorf("%w: C0 is for nz, zn, zz and nn, not %v", lowp.ErrOption, order)
	case bits == 4 && opt.C0%2 != 0:
		return fmt.Errorf("%w: C0 is %d, but a line of %v is whole bytes", lowp.ErrOption, opt.C0, t)
	case opt.Stride != 0 && order != ND && order != DN:
		return fmt.Errorf("%w: Stride is for nd and dn, not %v", lowp.ErrOption, order)
	case opt.RepeatFirst && order != ScaleZZ && order != ScaleNN:
		return fmt.Errorf("%w: RepeatFirst is for scale-zz and scale-nn, not %v", lowp.ErrOption, order)
	}
	return nil
}

// arithmetic works on sizes and remembers whether one overflowed.
type arithmetic struct{ overflow bool }

func (a *arithmetic) mul(x, y int) int {
	if y != 0 && x > math.MaxInt/y {
		a.overflow = true
		return 0
	}
	return x * y
}

func (a *arithmetic) roundUp(x, multiple int) int {
	return a.mul(x/multiple+min(x%multiple, 1), multiple)
}

// orient turns the user's row and column into the stored matrix's, and back.
func (l *Layout) orient(row, col int) [2]int {
	if l.transposed {
		return [2]int{col, row}
	}
	return [2]int{row, col}
}

// Transposed returns the same image as a layout of the transposed matrix. Its
// Pack reads, and its Unpack writes, a matrix that holds the transpose.
func (l Layout) Transposed() Layout {
	l.transposed = !l.transposed
	return l
}

// Type returns the type that was given to [New].
func (l Layout) Type() lowp.Type { return l.typ }

// Rows returns the number of rows in one matrix, before padding.
func (l Layout) Rows() int { return l.orient(l.size[0], l.size[1])[rowAxis] }

// Cols returns the number of columns, before padding.
func (l Layout) Cols() int { return l.orient(l.size[0], l.size[1])[colAxis] }

// Batch returns the number of matrices.
func (l Layout) Batch() int { return l.batch }

// Padded returns the shape of one matrix with its padding.
func (l Layout) Padded() (rows, cols int) {
	shape := l.orient(l.padded[0], l.padded[1])
	return shape[rowAxis], shape[colAxis]
}

// Len returns the number of elements in the image, padding included.
func (l Layout) Len() int { return l.batch * l.matrixLen() }

func (l *Layout) matrixLen() int { return l.padded[rowAxis] * l.padded[colAxis] }

// Size returns the number of bytes in the image.
func (l Layout) Size() int { return l.imageBytes(l.Len()) }

func (l *Layout) imageBytes(codes int) int {
	if l.imageType() != l.typ.Packed() {
		return codes/8*l.denseBits + codes%8*l.denseBits/8
	}
	return l.typ.Packed().RowBytes(codes)
}

func (l *Layout) imageType() lowp.Type {
	if l.denseBits != 0 && !l.typ.Packed().IsPacked() {
		return lowp.U8
	}
	return l.typ.Packed()
}

// ImageShape returns the type and shape that [Layout.Pack] gives an image. That is
// [Layout.Len] elements of the packed type, but [Layout.Size] bytes in [PackedFP6].
func (l Layout) ImageShape() (t lowp.Type, rows, cols int) {
	if t, rows, cols = l.imageType(), l.image[rowAxis], l.image[colAxis]; t != l.typ.Packed() {
		cols = l.imageBytes(cols)
	}
	return t, rows, cols
}

// Offset returns the place of element (row, col) in the image, counted in
// elements, and whether there is such an element. An even offset of a 4-bit type is a
// low nibble. Row r of matrix b of a batch is row b*Rows()+r.
func (l Layout) Offset(row, col int) (offset int, ok bool) {
	rows := l.Rows()
	if row < 0 || row >= l.batch*rows || col < 0 || col >= l.Cols() {
		return 0, false
	}
	return row/rows*l.matrixLen() + l.grid.offset(l.orient(row%rows, col)), true
}

// Element is the inverse of [Layout.Offset]. It reports false for padding and
// for an offset outside the image.
func (l Layout) Element(offset int) (row, col int, ok bool) {
	if offset < 0 || offset >= l.Len() {
		return 0, 0, false
	}
	at := l.grid.index(offset % l.matrixLen())
	if at[rowAxis] >= l.size[rowAxis] || at[colAxis] >= l.size[colAxis] {
		return 0, 0, false
	}
	at = l.orient(at[0], at[1])
	return offset/l.matrixLen()*l.Rows() + at[rowAxis], at[colAxis], true
}

// String describes the layout, as in "nz of 40x70 e4m3".
func (l Layout) String() string {
	if l.typ == 0 {
		return "no layout"
	}
	s := fmt.Sprintf("%dx%d %v", l.Rows(), l.Cols(), l.typ.Unpacked())
	if l.batch > 1 {
		s = fmt.Sprintf("%dx%s", l.batch, s)
	}
	if l.transposed != l.order.definition().transposed {
		s = "transposed " + s
	}
	return l.order.String() + " of " + s
}
