package layout

import (
	"cmp"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// streamBytes is the size from which an output is written past the caches.
const streamBytes = 4 << 20

// maxPadding is the most bytes of padding in an image that this package allocates.
const maxPadding = 1 << 30

// Pack returns the image of src, with zero bits for padding. The image is a
// matrix only so that it has a type: its shape is the padded one (transposed
// for DN and ScaleBDN), but its elements are in the layout's order. It refuses
// to allocate over 1 GiB of padding, as does [Convert].
func (l Layout) Pack(src lowp.Matrix) (lowp.Matrix, error) {
	if err := l.checkPlain("src", src); err != nil {
		return lowp.Matrix{}, err
	}
	return l.newImage(func(dst lowp.Matrix) error { return l.PackInto(dst, src) })
}

// PackInto writes the image of src over all of dst, which can have any shape of
// [Layout.Len] elements with no gaps between the rows.
func (l Layout) PackInto(dst, src lowp.Matrix) error {
	if err := cmp.Or(l.checkPlain("src", src), l.checkImage("dst", dst), checkApart(dst, src)); err != nil {
		return err
	}
	if src.Type() != dst.Type() {
		packed, err := lowp.NewMatrix(dst.Type(), src.Rows(), src.Cols())
		if err != nil {
			return err
		}
		repack(packed, src)
		src = packed
	}
	l.fill(dst, func(to *store, matrix int) {
		from := l.plainStore(src, matrix)
		move(to, &from, [2]int{l.Rows(), l.Cols()}, l.transposed)
	})
	return nil
}

// Unpack returns the row-major matrix in an image, whose padding it ignores.
// The image can have any shape of [Layout.Len] elements with no gaps between
// the rows.
func (l Layout) Unpack(src lowp.Matrix) (lowp.Matrix, error) {
	if err := l.checkImage("src", src); err != nil {
		return lowp.Matrix{}, err
	}
	return filled(l.typ, [2]int{l.batch * l.Rows(), l.Cols()}, func(dst lowp.Matrix) error { return l.UnpackInto(dst, src) })
}

// UnpackInto is [Layout.Unpack] into dst, of which it changes only the elements.
func (l Layout) UnpackInto(dst, src lowp.Matrix) error {
	if err := cmp.Or(l.checkImage("src", src), l.checkPlain("dst", dst), checkApart(dst, src)); err != nil {
		return err
	}
	if dst.Type() != src.Type() {
		l.typ = src.Type()
		packed, err := l.Unpack(src)
		if err == nil {
			repack(dst, packed)
		}
		return err
	}
	for matrix := 0; matrix < l.batch && !l.empty(); matrix++ {
		to, from := l.plainStore(dst, matrix), l.imageStore(src, matrix)
		move(&to, &from, l.size, l.transposed)
	}
	kernel.MoveFence()
	return nil
}

// Convert returns the image in layout to of the matrix whose image in layout
// from is src. The layouts must agree in type, shape and batch.
func Convert(to Layout, src lowp.Matrix, from Layout) (lowp.Matrix, error) {
	if err := cmp.Or(from.checkImage("src", src), checkAlike(to, from)); err != nil {
		return lowp.Matrix{}, err
	}
	return to.newImage(func(dst lowp.Matrix) error { return ConvertInto(dst, to, src, from) })
}

// ConvertInto is [Convert] into dst, which is as for [Layout.PackInto].
func ConvertInto(dst lowp.Matrix, to Layout, src lowp.Matrix, from Layout) error {
	if err := cmp.Or(from.checkImage("src", src), checkAlike(to, from), to.checkImage("dst", dst), checkApart(dst, src)); err != nil {
		return err
	}
	to.fill(dst, func(s *store, matrix int) {
		source := from.imageStore(src, matrix)
		move(s, &source, from.size, to.transposed != from.transposed)
	})
	return nil
}

// newImage allocates an image and fills it. A mistyped option could ask for more
// memory than there is, which Go cannot recover from, so padding has a limit.
func (l Layout) newImage(fill func(lowp.Matrix) error) (lowp.Matrix, error) {
	if padding := l.Size() - l.batch*l.Rows()*l.Cols()*max(l.typ.Bits()/8, 1); padding > maxPadding {
		rows, cols := l.Padded()
		return lowp.Matrix{}, fmt.Errorf("%w: %v is padded to %dx%d, which adds %d bytes, over the limit of %d", lowp.ErrShape, l, rows, cols, padding, maxPadding)
	}
	return filled(l.typ.Packed(), l.image, fill)
}

func filled(t lowp.Type, shape [2]int, fill func(lowp.Matrix) error) (lowp.Matrix, error) {
	m, err := lowp.NewMatrix(t, shape[rowAxis], shape[colAxis])
	if err == nil {
		err = fill(m)
	}
	if err != nil {
		return lowp.Matrix{}, err
	}
	return m, nil
}

func (l Layout) empty() bool { return l.size[rowAxis] == 0 || l.size[colAxis] == 0 }

// fill writes an image: the padding itself, and each matrix's elements by a call.
func (l Layout) fill(image lowp.Matrix, elements func(s *store, matrix int)) {
	if l.empty() {
		clear(image.Bytes())
		return
	}
	for matrix := range l.batch {
		s := l.imageStore(image, matrix)
		elements(&s, matrix)
		s.clearPadding(l.size, l.padded)
		if l.repeatFrom > 0 {
			s.repeatFirstRow(l.repeatFrom, l.padded[rowAxis], l.size[colAxis])
		}
	}
	kernel.MoveFence()
}

func (l Layout) imageStore(image lowp.Matrix, matrix int) store {
	t, size := image.Type(), l.Size()/l.batch
	s := store{data: image.Bytes()[matrix*size:][:size], bits: t.StorageBits(), stream: l.Size() >= streamBytes}
	s.grid = l.grid.inBytes(s.bits)
	if orders[l.order].form == &rowMajor {
		s.pitch = t.RowBytes(l.padded[colAxis])
		s.grid = strided(l.padded[rowAxis], s.pitch, s.pitch)
	}
	return s
}

func (l Layout) plainStore(m lowp.Matrix, matrix int) store {
	t, data := m.Type(), m.Bytes()
	s := store{bits: t.StorageBits(), pitch: t.RowBytes(m.Stride()), view: true, stream: len(data) >= streamBytes}
	s.data = data[matrix*l.Rows()*s.pitch:]
	s.grid = strided(l.Rows(), t.RowBytes(l.Cols()), s.pitch)
	return s
}

// repack copies FP4 between its packed and unpacked types.
func repack(dst, src lowp.Matrix) {
	to, toBits, toStride := dst.Bytes(), dst.Type().StorageBits(), dst.Stride()
	from, fromBits, fromStride := src.Bytes(), src.Type().StorageBits(), src.Stride()
	for row := 0; row < src.Rows() && src.Cols() > 0; row++ {
		for col := range src.Cols() {
			native.Store(to, toBits, row*toStride+col, native.Load(from, fromBits, row*fromStride+col)&0xF)
		}
	}
}

func (l Layout) checkType(name string, m lowp.Matrix, t lowp.Type) error {
	if l.typ == 0 {
		return fmt.Errorf("%w: the zero Layout moves nothing; make one with New", lowp.ErrOption)
	}
	if err := m.CheckHost(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if t != l.typ.Packed() {
		return fmt.Errorf("%w: %s is %v, but %v holds %v", lowp.ErrType, name, m, l, l.typ.Packed())
	}
	return nil
}

func (l Layout) checkPlain(name string, m lowp.Matrix) error {
	if err := l.checkType(name, m, m.Type().Packed()); err != nil {
		return err
	}
	if m.Rows() != l.batch*l.Rows() || m.Cols() != l.Cols() {
		return fmt.Errorf("%w: %s is %v, but %v is for %dx%d", lowp.ErrShape, name, m, l, l.batch*l.Rows(), l.Cols())
	}
	return nil
}

func (l Layout) checkImage(name string, m lowp.Matrix) error {
	if err := l.checkType(name, m, m.Type()); err != nil {
		return err
	}
	size := m.Rows() * m.Type().RowBytes(m.Cols())
	if size != l.Size() {
		return fmt.Errorf("%w: %s is %v, %d bytes, but %v takes %d", lowp.ErrShape, name, m, size, l, l.Size())
	}
	if len(m.Bytes()) != size {
		return fmt.Errorf("%w: %s is %v with stride %d, but an image has no gaps", lowp.ErrShape, name, m, m.Stride())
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

func checkApart(dst, src lowp.Matrix) error {
	if dst.Overlaps(src) {
		return fmt.Errorf("%w: dst (%v) and src (%v); a layout cannot be changed in place", lowp.ErrOverlap, dst, src)
	}
	return nil
}
