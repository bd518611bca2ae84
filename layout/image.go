package layout

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// streamBytes is the size from which an output is written past the caches.
const streamBytes = 4 << 20

// maxPadding is the most bytes of padding in an image that this package allocates.
const maxPadding = 1 << 30

// Pack returns the image of src, with zero bits for padding unless the order has
// a fill of its own. The image is a matrix only so that it has a type: its shape
// is the padded one (transposed for DN and ScaleBDN), but its elements are in the
// layout's order. It refuses to allocate over 1 GiB of padding, as does [Convert].
func (l Layout) Pack(src lowp.Matrix) (lowp.Matrix, error) {
	if err := l.checkPlain("src", src); err != nil {
		return lowp.Matrix{}, err
	}
	return l.filledImage(func(dst lowp.Matrix) error { return l.PackInto(dst, src) })
}

// PackInto writes the image of src over all of dst, which can have any shape of
// [Layout.Len] elements with no gaps between the rows.
func (l Layout) PackInto(dst, src lowp.Matrix) error {
	return l.PackIntoContext(context.Background(), dst, src)
}

// PackIntoContext is [Layout.PackInto] until ctx ends. Then it returns ctx's error, with dst partly written.
func (l Layout) PackIntoContext(ctx context.Context, dst, src lowp.Matrix) error {
	if err := cmp.Or(l.checkPlain("src", src), l.checkImage("dst", dst), checkCall(ctx, dst, src)); err != nil {
		return err
	}
	if l.denseBits != 0 {
		return l.packDense(ctx, dst, src)
	}
	src, err := asType(ctx, dst.Type(), src)
	if err != nil {
		return err
	}
	pace := l.begin(ctx)
	return l.fill(ctx, dst, func(to *store, matrix int) {
		from := l.plainStore(src, matrix)
		move(pace, to, &from, [2]int{l.Rows(), l.Cols()}, l.transposed)
	})
}

// Unpack returns the row-major matrix in an image, whose padding it ignores.
// The image can have any shape of [Layout.Len] elements with no gaps between
// the rows.
func (l Layout) Unpack(src lowp.Matrix) (lowp.Matrix, error) {
	if err := l.checkImage("src", src); err != nil {
		return lowp.Matrix{}, err
	}
	return filled(l.typ, l.batch*l.Rows(), l.Cols(), func(dst lowp.Matrix) error { return l.UnpackInto(dst, src) })
}

// UnpackInto is [Layout.Unpack] into dst, of which it changes only the elements.
func (l Layout) UnpackInto(dst, src lowp.Matrix) error {
	return l.UnpackIntoContext(context.Background(), dst, src)
}

// UnpackIntoContext is [Layout.UnpackInto] until ctx ends. Then it returns ctx's error, with dst partly written.
func (l Layout) UnpackIntoContext(ctx context.Context, dst, src lowp.Matrix) error {
	if err := cmp.Or(l.checkImage("src", src), l.checkPlain("dst", dst), checkCall(ctx, dst, src)); err != nil {
		return err
	}
	if l.denseBits != 0 {
		return l.unpackDense(ctx, dst, src)
	}
	if dst.Type() != src.Type() {
		return writeAs(ctx, src.Type(), dst, func(m lowp.Matrix) error { return l.UnpackIntoContext(ctx, m, src) })
	}
	pace := l.begin(ctx)
	for matrix := 0; matrix < l.batch && !l.empty() && ctx.Err() == nil; matrix++ {
		to, from := l.plainStore(dst, matrix), l.imageStore(src, matrix)
		move(pace, &to, &from, l.size, l.transposed)
	}
	kernel.MoveFence()
	return ctx.Err()
}

// Convert returns the image in layout to of the matrix whose image in layout
// from is src. The layouts must agree in type, shape and batch.
func Convert(to Layout, src lowp.Matrix, from Layout) (lowp.Matrix, error) {
	if err := cmp.Or(from.checkImage("src", src), checkAlike(to, from)); err != nil {
		return lowp.Matrix{}, err
	}
	return to.filledImage(func(dst lowp.Matrix) error { return ConvertInto(dst, to, src, from) })
}

// ConvertInto is [Convert] into dst, which is as for [Layout.PackInto].
func ConvertInto(dst lowp.Matrix, to Layout, src lowp.Matrix, from Layout) error {
	return ConvertIntoContext(context.Background(), dst, to, src, from)
}

// ConvertIntoContext is [ConvertInto] until ctx ends. Then it returns ctx's error, with dst partly written.
func ConvertIntoContext(ctx context.Context, dst lowp.Matrix, to Layout, src lowp.Matrix, from Layout) error {
	if err := cmp.Or(from.checkImage("src", src), checkAlike(to, from), to.checkImage("dst", dst), checkCall(ctx, dst, src)); err != nil {
		return err
	}
	if to.denseBits != 0 || from.denseBits != 0 {
		plain, err := filled(from.typ, from.batch*from.Rows(), from.Cols(), func(m lowp.Matrix) error { return from.UnpackIntoContext(ctx, m, src) })
		if err != nil {
			return err
		}
		return to.PackIntoContext(ctx, dst, plain)
	}
	pace := to.begin(ctx)
	return to.fill(ctx, dst, func(s *store, matrix int) {
		source := from.imageStore(src, matrix)
		move(pace, s, &source, from.size, to.transposed != from.transposed)
	})
}

// NewImage allocates an image of zero bits, of the shape that [Layout.Pack] gives.
// It refuses over 1 GiB of padding, which is more likely a mistyped option than a need.
func (l Layout) NewImage() (lowp.Matrix, error) {
	return l.filledImage(func(lowp.Matrix) error { return nil })
}

func (l Layout) filledImage(fill func(lowp.Matrix) error) (lowp.Matrix, error) {
	if padding := l.Size() - l.batch*l.Rows()*l.Cols()*l.typ.RowBytes(1); padding > maxPadding {
		rows, cols := l.Padded()
		return lowp.Matrix{}, fmt.Errorf("%w: %v is padded to %dx%d, which adds %d bytes, over the limit of %d", lowp.ErrShape, l, rows, cols, padding, maxPadding)
	}
	t, rows, cols := l.ImageShape()
	return filled(t, rows, cols, fill)
}

// filled allocates a matrix and has fill write it.
func filled(t lowp.Type, rows, cols int, fill func(lowp.Matrix) error) (lowp.Matrix, error) {
	m, err := lowp.NewMatrix(t, rows, cols)
	if err == nil {
		err = fill(m)
	}
	if err != nil {
		return lowp.Matrix{}, err
	}
	return m, nil
}

func (l *Layout) empty() bool { return l.size[rowAxis] == 0 || l.size[colAxis] == 0 }

// fill writes an image: the padding itself, and each matrix's elements by a call.
func (l *Layout) fill(ctx context.Context, image lowp.Matrix, elements func(s *store, matrix int)) error {
	if l.empty() {
		clear(image.Bytes())
		return ctx.Err()
	}
	for matrix := 0; matrix < l.batch && ctx.Err() == nil; matrix++ {
		s := l.imageStore(image, matrix)
		elements(&s, matrix)
		s.fillPadding(l.size, l.padded, l.order.definition().Fill)
		if l.repeatFrom > 0 {
			s.repeatFirstRow(l.repeatFrom, l.padded[rowAxis], l.size[colAxis])
		}
	}
	kernel.MoveFence()
	return ctx.Err()
}

func (l *Layout) begin(ctx context.Context) pace { return begin(ctx, l.batch*l.Rows()*l.Cols()) }

func (l *Layout) imageStore(image lowp.Matrix, matrix int) (s store) {
	t, size := image.Type(), l.Size()
	s.data, s.bits, s.stream = image.Bytes()[matrix*(size/l.batch):][:size/l.batch], t.StorageBits(), size >= streamBytes
	if l.order.definition().isRowMajor() {
		s.pitch = t.RowBytes(l.padded[colAxis])
		s.grid.setStrided(l.padded[rowAxis], s.pitch, s.pitch)
	} else {
		s.grid = l.grid
		s.grid.toBytes(s.bits)
	}
	return s
}

func (l *Layout) plainStore(m lowp.Matrix, matrix int) (s store) {
	t, data, rows := m.Type(), m.Bytes(), l.Rows()
	s.bits, s.pitch, s.view, s.stream = t.StorageBits(), t.RowBytes(m.Stride()), true, len(data) >= streamBytes
	s.data = data[matrix*rows*s.pitch:]
	s.grid.setStrided(rows, t.RowBytes(l.Cols()), s.pitch)
	return s
}

// asType returns m as t, which is its own type or the packed or unpacked twin of that.
func asType(ctx context.Context, t lowp.Type, m lowp.Matrix) (lowp.Matrix, error) {
	if m.Type() == t {
		return m, nil
	}
	return filled(t, m.Rows(), m.Cols(), func(twin lowp.Matrix) error { return repack(ctx, twin, m) })
}

// writeAs has a function that writes type t fill dst, whose type is that or its twin.
func writeAs(ctx context.Context, t lowp.Type, dst lowp.Matrix, write func(lowp.Matrix) error) error {
	if dst.Type() == t {
		return write(dst)
	}
	twin, err := filled(t, dst.Rows(), dst.Cols(), write)
	if err != nil {
		return err
	}
	return repack(ctx, dst, twin)
}

// repack copies 4-bit codes between a packed type and its unpacked twin.
func repack(ctx context.Context, dst, src lowp.Matrix) error {
	to, toBits, toStride := dst.Bytes(), dst.Type().StorageBits(), dst.Stride()
	from, fromBits, fromStride := src.Bytes(), src.Type().StorageBits(), src.Stride()
	for b := range begin(ctx, src.Rows()*src.Cols()).boxes([2]int{src.Rows(), src.Cols()}) {
		for row := b.start[rowAxis]; row < b.end[rowAxis]; row++ {
			for col := b.start[colAxis]; col < b.end[colAxis]; col++ {
				native.Store(to, toBits, row*toStride+col, native.Load(from, fromBits, row*fromStride+col)&0xF)
			}
		}
	}
	return ctx.Err()
}

func (l *Layout) checkType(name string, m lowp.Matrix, t, want lowp.Type) error {
	if l.typ == 0 {
		return fmt.Errorf("%w: the zero Layout moves nothing; make one with New", lowp.ErrOption)
	}
	if err := m.CheckHost(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if t != want {
		return fmt.Errorf("%w: %s is %v, but %v holds %v", lowp.ErrType, name, m, *l, want)
	}
	return nil
}

func (l *Layout) checkPlain(name string, m lowp.Matrix) error {
	if err := l.checkType(name, m, m.Type().Packed(), l.typ.Packed()); err != nil {
		return err
	}
	if m.Rows() != l.batch*l.Rows() || m.Cols() != l.Cols() {
		return fmt.Errorf("%w: %s is %v, but %v is for %dx%d", lowp.ErrShape, name, m, *l, l.batch*l.Rows(), l.Cols())
	}
	return nil
}

func (l *Layout) checkImage(name string, m lowp.Matrix) error {
	if err := l.checkType(name, m, m.Type(), l.imageType()); err != nil {
		return err
	}
	size := m.Rows() * m.Type().RowBytes(m.Cols())
	if size != l.Size() {
		return fmt.Errorf("%w: %s is %v, %d bytes, but %v takes %d", lowp.ErrShape, name, m, size, *l, l.Size())
	}
	if len(m.Bytes()) != size {
		return fmt.Errorf("%w: %s is %v with stride %d, but an image has no gaps", lowp.ErrShape, name, m, m.Stride())
	}
	if size > 0 && m.Type().IsPacked() && m.Cols()%2 == 1 && !m.HasSpareNibble() {
		return fmt.Errorf("%w: %s is %v, a view that ends inside a byte, but an image is whole bytes", lowp.ErrShape, name, m)
	}
	return nil
}

func checkAlike(to, from Layout) error {
	if to.typ.Packed() != from.typ.Packed() {
		return fmt.Errorf("%w: cannot make %v from %v", lowp.ErrType, to, from)
	}
	if to.Rows() != from.Rows() || to.Cols() != from.Cols() || to.batch != from.batch {
		return fmt.Errorf("%w: cannot make %v from %v", lowp.ErrShape, to, from)
	}
	return nil
}

// checkCall returns an error unless dst and src lie apart and there is a context.
func checkCall(ctx context.Context, dst, src lowp.Matrix) error {
	if dst.Overlaps(src) {
		return fmt.Errorf("%w: dst (%v) and src (%v); a layout cannot be changed in place", lowp.ErrOverlap, dst, src)
	}
	return parallel.CheckContext(ctx)
}
