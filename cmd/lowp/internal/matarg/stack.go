package matarg

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// Depth returns the number of matrices in an argument of three dimensions, and 0 for any other.
func Depth(ctx context.Context, arg string) (int, error) {
	return With(ctx, arg, func(t tensorio.Tensor) (int, error) {
		if shape := t.Shape(); len(shape) == 3 {
			return shape[0], nil
		}
		return 0, nil
	})
}

// ReadFlat is [Scaling.ReadOperand] that also takes a stack, as one matrix of all its rows.
func (s Scaling) ReadFlat(ctx context.Context, arg string, kDown bool) (lowp.Operand, error) {
	return with(ctx, arg, func(src *Source, _ selection) (lowp.Operand, error) {
		if err := s.checkTyped(src); err != nil {
			return nil, err
		}
		return s.Operand(ctx, src, kDown)
	})
}

// ReadStack reads count operands: the matrices of a stack, or equal bands of one matrix's rows.
// Each matrix of a stack is read by itself if its scales are stacked too, since it may have a
// global scale of its own, or end inside a block.
func (s Scaling) ReadStack(ctx context.Context, arg string, kDown bool, count int) ([]lowp.Operand, error) {
	return with(ctx, arg, func(src *Source, t selection) (operands []lowp.Operand, err error) {
		shape, stackedScales := t.Shape(), count
		if len(shape) < 2 || len(shape) > 3 || count == 0 || len(shape) == 3 && shape[0] != count || shape[0]%count != 0 || shape[0] < count {
			return nil, fmt.Errorf("%v: %w: %v is not a stack of %d matrices, one for each group", t, lowp.ErrShape, shape, count)
		}
		if err = s.checkTyped(src); err == nil && s.Scales != "" {
			stackedScales, err = Depth(ctx, s.Scales)
		}
		if err != nil {
			return nil, err
		}
		if len(shape) == 2 || stackedScales != count {
			flat, err := s.Operand(ctx, src, kDown)
			if err != nil {
				return nil, err
			}
			return bands(flat, count), nil
		}
		for g := range count {
			one, scaling, index := *src, s, fmt.Sprintf("[%d]", g)
			if one.selector += index; s.Scales != "" {
				scaling.Scales += index
			}
			operand, err := scaling.Operand(ctx, &one, kDown)
			if err != nil {
				return nil, err
			}
			operands = append(operands, operand)
		}
		return operands, nil
	})
}

func bands(all lowp.Operand, count int) (operands []lowp.Operand) {
	rows := all.Rows() / count
	for g := range count {
		switch m := all.(type) {
		case mx.Matrix:
			operands = append(operands, m.Sub(g*rows, 0, rows, m.Cols()))
		case lowp.Matrix:
			operands = append(operands, m.Sub(g*rows, 0, rows, m.Cols()))
		}
	}
	return operands
}
