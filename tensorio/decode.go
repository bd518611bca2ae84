package tensorio

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/mx"
)

// eachPiece visits the tensor in bands of a few megabytes that can each be read
// as one matrix.
func (t Tensor) eachPiece(visit func(row int, piece Tensor) error) error {
	const elements = 1 << 21
	for row := 0; row < t.Rows() && t.Cols() > 0; {
		rows := min(max(elements/t.Cols(), 1), t.Rows()-row)
		if t.scaling != nil {
			rows = min(rows, t.reach(row))
		}
		piece, err := t.Band(row, rows)
		if err == nil {
			err = visit(row, piece)
		}
		if err != nil {
			return err
		}
		row += rows
	}
	return nil
}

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
	if err := t.Err(); err != nil {
		return err
	}
	if err := dst.CheckHost(); err != nil {
		return t.errorf("dst: %w", err)
	}
	if dst.Rows() != t.Rows() || dst.Cols() != t.Cols() {
		return t.errorf("%w: dst is %v, not %dx%d", lowp.ErrShape, dst, t.Rows(), t.Cols())
	}
	return t.eachPiece(func(row int, piece Tensor) error {
		src, err := piece.ReadOperand()
		if err != nil {
			return err
		}
		band, mode := dst.Sub(row, 0, piece.Rows(), t.Cols()), opt.Mode
		mode.Offset += uint64(row) * uint64(t.Cols())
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
