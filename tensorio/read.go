package tensorio

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/files/byteorder"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// Read returns the elements of an unscaled tensor as they are stored.
func (t Tensor) Read() (lowp.Matrix, error) { return t.read(context.Background()) }

func (t Tensor) read(ctx context.Context) (lowp.Matrix, error) {
	if err := t.checkPlain(); err != nil {
		return lowp.Matrix{}, err
	}
	m, err := lowp.NewMatrix(t.typ, t.Rows(), t.Cols())
	if err != nil {
		return lowp.Matrix{}, t.errorf("%w", err)
	}
	return orZero(m, t.ReadIntoContext(ctx, m))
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
func (t Tensor) ReadInto(dst lowp.Matrix) error { return t.ReadIntoContext(context.Background(), dst) }

// ReadIntoContext is [Tensor.ReadInto] that stops when ctx ends, with part of dst written.
func (t Tensor) ReadIntoContext(ctx context.Context, dst lowp.Matrix) error {
	if err := t.checkPlain(); err != nil {
		return err
	}
	if err := checkDense(dst, t.typ, t.Rows(), t.Cols()); err != nil {
		return t.errorf("dst: %w", err)
	}
	if err := t.readCodes(ctx, dst); err != nil {
		return t.errorf("%w", err)
	}
	return t.checkOneToAByte(dst)
}

// checkOneToAByte notices packed codes that were taken for unpacked ones.
func (t Tensor) checkOneToAByte(codes lowp.Matrix) error {
	if t.typ != t.typ.Packed() && slices.ContainsFunc(codes.Bytes(), func(code byte) bool { return code > 0xF }) {
		return t.errorf("%w: some bytes are above 15; if each holds two codes, the type is %v", lowp.ErrValue, t.typ.Packed())
	}
	return nil
}

func (t Tensor) checkPlain() error {
	if t.Err() == nil && t.scaling != nil {
		return t.errorf("%w: it is %v, whose codes mean nothing without their scales; dequantise it first, or in Go use ReadScaled or LoadScaled", lowp.ErrType, t.Format())
	}
	return t.Err()
}

// ReadOperand reads the tensor as it is stored, ready for gemm.Mul: an [mx.Matrix]
// if it is scaled, and otherwise a [lowp.Matrix]. Where the rows of one matrix do
// not share one grid of tiles, as in a band that starts inside a tile, each row
// gets a copy of its scales.
func (t Tensor) ReadOperand() (lowp.Operand, error) {
	return t.ReadOperandContext(context.Background())
}

// ReadOperandContext is [Tensor.ReadOperand] that stops when ctx ends.
func (t Tensor) ReadOperandContext(ctx context.Context) (m lowp.Operand, err error) {
	switch s := t.scaling; {
	case s == nil:
		m, err = t.read(ctx)
	case t.err == nil && len(t.shape) == 2 && !t.hasOneGrid() && (s.global == nil || t.first%s.globalRows+t.Rows() <= s.globalRows):
		m, err = t.withRowScales().readScaled(ctx)
	default:
		m, err = t.readScaled(ctx)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// ReadScaled returns the codes and scales of a scaled tensor. Scales of BF16 or
// half are widened to float32. A stack is one matrix only if its blocks and its
// global scale carry on evenly from each matrix to the next; else use [Tensor.Index].
func (t Tensor) ReadScaled() (mx.Matrix, error) { return t.readScaled(context.Background()) }

func (t Tensor) readScaled(ctx context.Context) (mx.Matrix, error) {
	if err := t.checkScaled(); err != nil {
		return mx.Matrix{}, err
	}
	m, err := mx.New(t.Format(), t.Rows(), t.Cols(), t.Block())
	if err != nil {
		return mx.Matrix{}, t.errorf("%w", err)
	}
	err = t.ReadScaledIntoContext(ctx, &m)
	return orZero(m, err)
}

// ReadScaledInto is [Tensor.ReadScaled] into a matrix of the tensor's format,
// size and block, with no gaps between rows. It sets the global scale.
func (t Tensor) ReadScaledInto(dst *mx.Matrix) error {
	return t.ReadScaledIntoContext(context.Background(), dst)
}

// ReadScaledIntoContext is [Tensor.ReadScaledInto] that stops when ctx ends, with part of dst written.
func (t Tensor) ReadScaledIntoContext(ctx context.Context, dst *mx.Matrix) error {
	if err := t.checkScaled(); err != nil {
		return err
	}
	if dst == nil || dst.Check() != nil || dst.Format() != t.Format() || dst.Block() != t.Block() {
		return t.errorf("%w: dst is not a matrix of %v in blocks of %v", lowp.ErrType, t.Format(), t.Block())
	}
	codes, scales := dst.Codes(), dst.Scales()
	if err := cmp.Or(checkDense(codes, t.typ, t.Rows(), t.Cols()), checkDense(scales, t.Format().Scale(), scales.Rows(), scales.Cols())); err != nil {
		return t.errorf("dst: %w", err)
	}
	if len(codes.Bytes()) == 0 {
		return nil
	}
	m := *dst
	err := parallel.CheckContext(ctx)
	if err == nil {
		err = t.setGlobal(&m)
	}
	if err == nil {
		err = t.readCodes(ctx, codes)
	}
	if err == nil {
		err = t.readScales(parallel.Watch(ctx, nil), scales)
	}
	if err != nil {
		return t.errorf("%w", err)
	}
	*dst = m
	return nil
}

func (t Tensor) hasOneGrid() bool { return t.Cols() == 0 || t.Rows() <= t.reach(0) }

func (t Tensor) checkScaled() error {
	switch err := t.Err(); {
	case err != nil:
		return err
	case t.scaling == nil:
		return t.errorf("%w: it is %v and has no scales", lowp.ErrType, cmp.Or(t.Encoding(), t.typ.String()))
	case !t.hasOneGrid():
		return t.errorf("%w: these %d rows do not share one grid of scales; pick one matrix, or rows that start on a block", lowp.ErrShape, t.Rows())
	}
	return nil
}

// codesOffset returns where the tensor, or the part, starts in its data.
func (t Tensor) codesOffset() int64 {
	return int64(t.first)*int64(t.typ.RowBytes(t.width())) + int64(t.typ.RowBytes(t.firstCol))
}

// scalesOffset returns where its first scale is.
func (t Tensor) scalesOffset() int64 {
	s, width := t.scaling, t.Block().Cols
	return (int64(s.grid.scaleRow(t.first))*int64(parallel.Parts(t.width(), width)) + int64(t.firstCol/width)) * int64(s.scaleType.RowBytes(1))
}

func (t Tensor) readCodes(ctx context.Context, dst lowp.Matrix) error {
	if err := parallel.CheckContext(ctx); err != nil {
		return err
	}
	if t.typ.IsPacked() && t.Cols()%2 == 1 {
		// The nibble after each row is spare, and zero, or is an element of what dst was cut from.
		p, rowBytes := dst.Bytes(), t.typ.RowBytes(t.Cols())
		after, err := host.Make[byte](t.Rows())
		if err != nil {
			return err
		}
		for i := 0; i < len(after) && !dst.HasSpareNibble(); i++ {
			after[i] = p[(i+1)*rowBytes-1] & 0xF0
		}
		defer func() {
			for i, nibble := range after {
				p[(i+1)*rowBytes-1] = p[(i+1)*rowBytes-1]&0xF | nibble
			}
		}()
	}
	return readElements(ctx, dst, t.data, t.codesOffset(), t.codes.bigEndian)
}

func (t Tensor) readScales(ctx context.Context, dst lowp.Matrix) error {
	s := t.scaling
	if s.scaleType == dst.Type() {
		return readElements(ctx, dst, s.scales, t.scalesOffset(), false)
	}
	narrow, err := lowp.NewMatrix(s.scaleType, dst.Rows(), dst.Cols())
	if err != nil {
		return err
	}
	return cmp.Or(readElements(ctx, narrow, s.scales, t.scalesOffset(), false), cvt.Matrix(dst, narrow, lowp.Mode{}, cvt.Options{Workers: 1}))
}

// setGlobal gives m the tensor's global scale, which is 1 if it has none. It
// refuses a view whose parent would change elsewhere.
func (t Tensor) setGlobal(m *mx.Matrix) error {
	s, global := t.scaling, []float32{1}
	if s.global != nil {
		if err := readElements(context.Background(), lowp.MatrixOf(1, 1, global), s.global, 4*int64(t.first/s.globalRows), false); err != nil {
			return err
		}
	}
	return m.BeginWrite(global[0], s.divides && isTwoLevel(s.format))
}

// ioBytes is how much is read or written between two looks at the context.
const ioBytes = 8 << 20

// readElements fills a dense matrix from the given offset on.
func readElements(ctx context.Context, dst lowp.Matrix, r io.ReaderAt, offset int64, bigEndian bool) error {
	_, progress := parallel.Begin(ctx, int64(len(dst.Bytes())))
	for p := range slices.Chunk(dst.Bytes(), ioBytes) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := readFull(r, p, offset); err != nil {
			return err
		}
		byteorder.Swap(p, dst.Type().RowBytes(1), bigEndian)
		offset += int64(len(p))
		progress.Add(int64(len(p)))
	}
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
