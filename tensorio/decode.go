package tensorio

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// Decode returns the tensor's values as the given type, with any scales applied.
// It reads a band at a time, so it needs little memory beyond the result.
func (t Tensor) Decode(typ lowp.Type, opt mx.DequantizeOptions) (lowp.Matrix, error) {
	if err := t.Err(); err != nil {
		return lowp.Matrix{}, err
	}
	m, err := lowp.NewMatrix(typ, t.Rows(), t.Cols())
	if err != nil {
		return lowp.Matrix{}, t.errorf("%w", err)
	}
	return orZero(m, t.DecodeInto(m, opt))
}

// DecodeInto is [Tensor.Decode] into a matrix of the tensor's size.
func (t Tensor) DecodeInto(dst lowp.Matrix, opt mx.DequantizeOptions) error {
	return t.DecodeIntoContext(context.Background(), dst, opt)
}

// DecodeIntoContext is [Tensor.DecodeInto] that stops when ctx ends, with part of dst written.
func (t Tensor) DecodeIntoContext(ctx context.Context, dst lowp.Matrix, opt mx.DequantizeOptions) error {
	if err := t.checkDecode(ctx, dst, t.Rows()); err != nil {
		return err
	}
	if t.Encoding() != "" && dst.Type() == lowp.F32 && isDense(dst) && opt.Mode == (lowp.Mode{}) && opt.Workers >= 0 {
		return t.ReadIntoContext(ctx, dst) // it decodes to float32 already
	}
	ctx, progress := parallel.Begin(ctx, int64(t.Rows())*int64(t.Cols()))
	return t.eachPart(true, func(row, col int, part Tensor) error {
		defer progress.Add(int64(part.Rows()) * int64(part.Cols()))
		src, err := part.ReadOperandContext(ctx)
		if err != nil {
			return err
		}
		band, mode := dst.Sub(row, col, part.Rows(), part.Cols()), opt.Mode
		mode.Offset += uint64(row)*uint64(t.Cols()) + uint64(col)
		if q, ok := src.(mx.Matrix); ok {
			err = mx.DequantizeInto(band, q, mx.DequantizeOptions{Mode: mode, Workers: opt.Workers})
		} else {
			err = cvt.Matrix(band, src.(lowp.Matrix), mode, cvt.Options{Workers: opt.Workers})
		}
		if err != nil {
			return t.errorf("%w", err)
		}
		return nil
	})
}

// Gather decodes the rows with the given numbers into those of dst, in order, as
// a table of embeddings is looked up. It reads nothing else of the tensor. A
// number may be repeated, and one that is out of range is an error before
// anything is written.
func (t Tensor) Gather(ctx context.Context, dst lowp.Matrix, rows []int, opt mx.DequantizeOptions) error {
	if err := t.checkDecode(ctx, dst, len(rows)); err != nil {
		return err
	}
	for _, row := range rows {
		if row < 0 || row >= t.Rows() {
			return t.errorf("%w: row %d is outside shape %v", lowp.ErrShape, row, t.shape)
		}
	}
	ctx, progress := parallel.Begin(ctx, int64(len(rows)))
	for i, run := 0, 0; i < len(rows); i += run {
		for run = 1; i+run < len(rows) && rows[i+run] == rows[i]+run; { // neighbours are read together
			run++
		}
		if err := t.band(rows[i], run).DecodeIntoContext(ctx, dst.Sub(i, 0, run, t.Cols()), opt); err != nil {
			return err
		}
		opt.Mode.Offset += uint64(run) * uint64(t.Cols())
		progress.Add(int64(run))
	}
	return nil
}

func (t Tensor) checkDecode(ctx context.Context, dst lowp.Matrix, rows int) error {
	if err := t.Err(); err != nil {
		return err
	}
	if err := dst.CheckHost(); err != nil {
		return t.errorf("dst: %w", err)
	}
	if dst.Rows() != rows || dst.Cols() != t.Cols() {
		return t.errorf("%w: dst is %v, not %dx%d", lowp.ErrShape, dst, rows, t.Cols())
	}
	if err := parallel.CheckContext(ctx); err != nil {
		return t.errorf("%w", err)
	}
	return nil
}
