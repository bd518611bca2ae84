package layout

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
)

// Pack returns the tile src as it lies in memory under s: a matrix of the same type and shape.
// Offsets count the tile's bytes in row order, whatever its stride.
func (s Swizzle) Pack(src lowp.Matrix) (lowp.Matrix, error) {
	if err := s.checkTile("src", src); err != nil {
		return lowp.Matrix{}, err
	}
	return filled(src.Type(), src.Rows(), src.Cols(), func(dst lowp.Matrix) error { return s.PackInto(dst, src) })
}

// PackInto is [Swizzle.Pack] into dst, which has the type and shape of src and does not overlap it.
func (s Swizzle) PackInto(dst, src lowp.Matrix) error {
	return s.PackIntoContext(context.Background(), dst, src)
}

// PackIntoContext is [Swizzle.PackInto] until ctx ends. Then it returns ctx's error, with dst partly written.
func (s Swizzle) PackIntoContext(ctx context.Context, dst, src lowp.Matrix) error {
	if err := cmp.Or(s.checkTile("src", src), checkByteRows("dst", dst)); err != nil {
		return err
	}
	if err := checkByteMove(ctx, dst, src); err != nil {
		return err
	}
	if dst.Rows() != src.Rows() || dst.Cols() != src.Cols() {
		return fmt.Errorf("%w: dst is %v, but src is %v", lowp.ErrShape, dst, src)
	}
	s.scatter(ctx, dst, src)
	return ctx.Err()
}

// Unpack returns the tile that [Swizzle.Pack] turns into src.
func (s Swizzle) Unpack(src lowp.Matrix) (lowp.Matrix, error) { return s.Inverse().Pack(src) }

// UnpackInto is [Swizzle.Unpack] into dst, which has the type and shape of src and does not overlap it.
func (s Swizzle) UnpackInto(dst, src lowp.Matrix) error { return s.Inverse().PackInto(dst, src) }

// UnpackIntoContext is [Swizzle.UnpackInto] until ctx ends. Then it returns ctx's error, with dst partly written.
func (s Swizzle) UnpackIntoContext(ctx context.Context, dst, src lowp.Matrix) error {
	return s.Inverse().PackIntoContext(ctx, dst, src)
}

func (s Swizzle) checkTile(name string, m lowp.Matrix) error {
	if err := checkByteRows(name, m); err != nil {
		return err
	}
	if element := m.Type().RowBytes(1); s.run() < element {
		return fmt.Errorf("%w: the swizzle moves runs of %d bytes, which would split the %d-byte elements of %s (M counts bytes)",
			lowp.ErrOption, s.run(), element, name)
	}
	if size := m.Rows() * m.Type().RowBytes(m.Cols()); size%s.Span() != 0 {
		return fmt.Errorf("%w: %s is %v, %d bytes, but the swizzle permutes blocks of %d", lowp.ErrShape, name, m, size, s.Span())
	}
	return nil
}

// scatter copies each run of src to its swizzled place in dst.
func (s Swizzle) scatter(ctx context.Context, dst, src lowp.Matrix) {
	if src.Rows() == 0 || src.Cols() == 0 {
		return
	}
	t := src.Type()
	rows, width := src.Rows(), t.RowBytes(src.Cols())
	dstPitch, srcPitch := t.RowBytes(dst.Stride()), t.RowBytes(src.Stride())
	if dstPitch == width && srcPitch == width {
		rows, width = 1, rows*width
	}
	gap := dstPitch - t.RowBytes(dst.Cols())
	run := min(s.run(), width&-width, partCols) // a run may not cross the end of a row or of a part
	to, from := dst.Bytes(), src.Bytes()
	for b := range begin(ctx, rows*width).boxes([2]int{rows, width}) {
		for r := b.start[rowAxis]; r < b.end[rowAxis]; r++ {
			row := from[r*srcPitch:][:width]
			for c := b.start[colAxis]; c < b.end[colAxis]; c += run {
				at := s.Offset(r*width + c)
				if gap != 0 {
					at += at / width * gap
				}
				copy(to[at:], row[c:c+run])
			}
		}
	}
}

// checkByteRows returns an error unless m is a host matrix whose rows are whole bytes.
func checkByteRows(name string, m lowp.Matrix) error {
	if err := m.CheckHost(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if m.Type().IsPacked() && m.Cols()%2 != 0 {
		return fmt.Errorf("%w: %s is %v, whose rows end in half a byte", lowp.ErrShape, name, m)
	}
	return nil
}

// checkByteMove returns an error unless bytes can be copied from src to dst in any order.
func checkByteMove(ctx context.Context, dst, src lowp.Matrix) error {
	if dst.Type() != src.Type() {
		return fmt.Errorf("%w: dst is %v, but src is %v", lowp.ErrType, dst, src)
	}
	return checkCall(ctx, dst, src)
}
