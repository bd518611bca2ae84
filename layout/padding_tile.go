package layout

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
)

// Pack returns the tile src as it lies in memory under p: one row of the same type, with zero bits in the gaps.
// A gap must be a whole number of elements.
func (p Padding) Pack(src lowp.Matrix) (lowp.Matrix, error) {
	size, err := p.sizeOf("src", src)
	if err != nil {
		return lowp.Matrix{}, err
	}
	t := src.Type()
	elements := size / t.RowBytes(1)
	if t.IsPacked() {
		elements *= 2 // NewMatrix refuses the negative count of an overflow
	}
	return filled(t, 1, elements, func(dst lowp.Matrix) error { return p.PackInto(dst, src) })
}

// PackInto is [Padding.Pack] into dst, a matrix of any shape with no gaps of its own. It holds [Padding.Size]
// bytes, or one gap more, so that with a gap after every row it can be the tile with longer rows.
func (p Padding) PackInto(dst, src lowp.Matrix) error {
	return p.PackIntoContext(context.Background(), dst, src)
}

// PackIntoContext is [Padding.PackInto] until ctx ends. Then it returns ctx's error, with dst partly written.
func (p Padding) PackIntoContext(ctx context.Context, dst, src lowp.Matrix) error {
	if err := p.checkPair("dst", dst, "src", src); err != nil {
		return err
	}
	if err := checkByteMove(ctx, dst, src); err != nil {
		return err
	}
	clear(dst.Bytes())
	return p.eachRow(ctx, dst, src, func(padded, row []byte) { copy(padded, row) })
}

// Unpack returns the rows × cols tile that [Padding.Pack] turns into src. The gaps are not read.
func (p Padding) Unpack(src lowp.Matrix, rows, cols int) (lowp.Matrix, error) {
	if err := checkByteRows("src", src); err != nil {
		return lowp.Matrix{}, err
	}
	if rows > 0 && cols > src.Rows()*src.Cols()/rows {
		return lowp.Matrix{}, fmt.Errorf("%w: src is %v, too small for a %dx%d tile", lowp.ErrShape, src, rows, cols)
	}
	return filled(src.Type(), rows, cols, func(dst lowp.Matrix) error { return p.UnpackInto(dst, src) })
}

// UnpackInto is [Padding.Unpack] into dst, which gives the tile's shape. src is as dst is for [Padding.PackInto].
func (p Padding) UnpackInto(dst, src lowp.Matrix) error {
	return p.UnpackIntoContext(context.Background(), dst, src)
}

// UnpackIntoContext is [Padding.UnpackInto] until ctx ends. Then it returns ctx's error, with dst partly written.
func (p Padding) UnpackIntoContext(ctx context.Context, dst, src lowp.Matrix) error {
	if err := p.checkPair("src", src, "dst", dst); err != nil {
		return err
	}
	if err := checkByteMove(ctx, dst, src); err != nil {
		return err
	}
	return p.eachRow(ctx, src, dst, func(padded, row []byte) { copy(row, padded) })
}

// sizeOf checks that p can pad the tile, and returns its padded size in bytes.
func (p Padding) sizeOf(name string, tile lowp.Matrix) (int, error) {
	if err := checkByteRows(name, tile); err != nil {
		return 0, err
	}
	if element := tile.Type().RowBytes(1); p.Bytes%element != 0 {
		return 0, fmt.Errorf("%w: a gap of %d bytes is not a whole number of the %d-byte elements of %s", lowp.ErrOption, p.Bytes, element, name)
	}
	return p.Size(tile.Rows(), tile.Type().RowBytes(tile.Cols()))
}

func (p Padding) checkPair(paddedName string, padded lowp.Matrix, tileName string, tile lowp.Matrix) error {
	size, err := p.sizeOf(tileName, tile)
	if err := cmp.Or(err, checkByteRows(paddedName, padded)); err != nil {
		return err
	}
	if padded.Rows() > 1 && padded.Stride() != padded.Cols() {
		return fmt.Errorf("%w: %s is %v with stride %d, but padded memory is one piece", lowp.ErrShape, paddedName, padded, padded.Stride())
	}
	if have := len(padded.Bytes()); padded.Type() == tile.Type() && have != size && have-p.Bytes != size {
		return fmt.Errorf("%w: %s has %d bytes, but %v with padding %v takes %d", lowp.ErrShape, paddedName, have, tile, p, size)
	}
	return nil
}

// eachRow visits each row of the tile, a long one in parts, together with its place in the padded memory.
func (p Padding) eachRow(ctx context.Context, padded, tile lowp.Matrix, visit func(padded, row []byte)) error {
	width, pitch := tile.Type().RowBytes(tile.Cols()), tile.Type().RowBytes(tile.Stride())
	memory, rows := padded.Bytes(), tile.Bytes()
	for b := range begin(ctx, tile.Rows()*width).boxes([2]int{tile.Rows(), width}) {
		first, end := b.start[colAxis], b.end[colAxis]
		for r := b.start[rowAxis]; r < b.end[rowAxis]; r++ {
			visit(memory[p.Offset(r*width, width):][first:end], rows[r*pitch:][first:end])
		}
	}
	return ctx.Err()
}
