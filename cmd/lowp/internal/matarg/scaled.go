package matarg

import (
	"context"
	"fmt"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// Scaling gives codes the scales that their file does not hold.
type Scaling struct {
	Scales  string   // a matrix argument
	Block   mx.Block // zero: whichever usual block fits the scales' shape
	Global  *float32 // NVFP4's multiplier, which replaces any in the file
	Divisor *float32 // or its divisor
}

// Operand reads t with its scales, which are in its file or in s. If kDown, the
// inner dimension runs down its columns, and blocks are tried that way first.
func (s Scaling) Operand(ctx context.Context, t tensorio.Tensor, kDown bool) (lowp.Operand, error) {
	m, err := t.ReadOperand()
	if err != nil || s == (Scaling{}) {
		return m, err
	}
	q, scaled := m.(mx.Matrix)
	switch {
	case scaled && (s.Scales != "" || s.Block != mx.Block{}):
		return nil, fmt.Errorf("%v: %w: it has scales of its own, as %v", t, lowp.ErrOption, q.Format())
	case !scaled && s.Scales == "":
		return nil, fmt.Errorf("%v: %w: a block or a global scale needs a file of scales", t, lowp.ErrOption)
	case s.Global != nil && s.Divisor != nil:
		return nil, fmt.Errorf("%v: %w: the global scale is a multiplier or a divisor, not both", t, lowp.ErrOption)
	case !scaled:
		if q, err = s.wrap(ctx, t, m.(lowp.Matrix), kDown); err != nil {
			return nil, fmt.Errorf("%v with scales %s: %w", t, s.Scales, err)
		}
	}
	if s.Global != nil {
		q = q.WithGlobal(*s.Global)
	} else if s.Divisor != nil {
		q = q.WithGlobalDivisor(*s.Divisor)
	}
	if err := q.Check(); err != nil {
		return nil, fmt.Errorf("%v: %w", t, err)
	}
	return q, nil
}

// ReadOperand is [Scaling.Operand] for an argument that must be a matrix.
func (s Scaling) ReadOperand(ctx context.Context, arg string, kDown bool) (lowp.Operand, error) {
	return With(ctx, arg, func(t tensorio.Tensor) (lowp.Operand, error) {
		if err := CheckMatrix(t); err != nil {
			return nil, err
		}
		if t.Type() == lowp.F64 {
			return nil, fmt.Errorf("%v: %w: an operand cannot be f64; round it first with lowp convert --to f32", t, lowp.ErrType)
		}
		if err := checkTyped(t, strings.TrimPrefix(arg, t.Path())); err != nil {
			return nil, err
		}
		return s.Operand(ctx, t, kDown)
	})
}

func (s Scaling) wrap(ctx context.Context, t tensorio.Tensor, codes lowp.Matrix, kDown bool) (mx.Matrix, error) {
	if codes.Type() == lowp.U8 {
		return mx.Matrix{}, fmt.Errorf("%w: the codes are plain bytes, so name their type, as in %v:e4m3", lowp.ErrType, t)
	}
	stored, err := Read(ctx, s.Scales)
	if err != nil {
		return mx.Matrix{}, err
	}
	typ := stored.Type()
	switch {
	case typ == lowp.U8 && (s.Global != nil || s.Divisor != nil): // only NVFP4 has a global scale
		typ = lowp.E4M3
	case typ == lowp.U8:
		typ = lowp.E8M0
	case typ == lowp.F64:
		return mx.Matrix{}, fmt.Errorf("%w: scales cannot be f64; convert them to f32", lowp.ErrType)
	}
	// A vector of scales can stand either way.
	shapes := [][2]int{{stored.Rows(), stored.Cols()}}
	if len(stored.Shape) == 1 {
		shapes = append(shapes, [2]int{stored.Cols(), 1})
	}
	candidates := []mx.Block{s.Block}
	if s.Block == (mx.Block{}) {
		candidates = usualBlocks(typ, codes, stored.Matrix, kDown)
	}
	for _, block := range candidates {
		rows, cols := block.ScaleShape(codes.Rows(), codes.Cols())
		for _, shape := range shapes {
			// Only a block that was named makes it safe to take surplus scales for padding.
			padded := s.Block == block && len(shapes) == 1 && shape[0] >= rows && shape[1] >= cols
			if shape == [2]int{rows, cols} || padded {
				return wrapScales(t, codes, lowp.MatrixOfBytes(typ, shape[0], shape[1], stored.Bytes()), block)
			}
		}
	}
	rows, cols := candidates[0].ScaleShape(codes.Rows(), codes.Cols())
	hint := ""
	if stored.Type() == lowp.U8 && typ == lowp.E8M0 && codes.Type().Unpacked() == lowp.E2M1 {
		hint = "; for NVFP4, name the scales' type, e4m3, or give the global scale"
	}
	return mx.Matrix{}, fmt.Errorf("%w: %v scales of shape %v do not fit %dx%d codes; blocks of %v would need %dx%d%s",
		lowp.ErrShape, typ, stored.Shape, codes.Rows(), codes.Cols(), candidates[0], rows, cols, hint)
}

func wrapScales(t tensorio.Tensor, codes, scales lowp.Matrix, block mx.Block) (mx.Matrix, error) {
	if shape := t.Shape(); len(shape) > 2 && block.Rows != mx.Whole && t.Rows() != shape[len(shape)-2] && shape[len(shape)-2]%block.Rows != 0 {
		return mx.Matrix{}, fmt.Errorf("%w: blocks of %v would straddle the matrices of %v; pick one with an index", lowp.ErrShape, block, shape)
	}
	q := mx.Wrap(codes, scales, block)
	return q, q.Check()
}

// usualBlocks lists the blocks that scales of a type come in, likeliest first.
func usualBlocks(scaleType lowp.Type, codes, scales lowp.Matrix, kDown bool) []mx.Block {
	alongK := []mx.Block{{Rows: mx.Whole, Cols: mx.Whole}, {Rows: 1, Cols: mx.Whole}, {Rows: 128, Cols: 128}, {Rows: 1, Cols: 128}}
	switch scaleType {
	case lowp.E8M0:
		alongK = []mx.Block{{Rows: 1, Cols: 32}}
	case lowp.E4M3:
		alongK = []mx.Block{{Rows: 1, Cols: 16}}
	}
	var blocks []mx.Block
	for _, down := range []bool{kDown, !kDown} {
		for _, b := range alongK {
			if down {
				b.Rows, b.Cols = b.Cols, b.Rows
			}
			blocks = append(blocks, b)
		}
	}
	if r, c := scales.Rows(), scales.Cols(); scaleType.Bits() > 8 && min(r, c, codes.Rows(), codes.Cols()) > 0 && codes.Rows()%r == 0 && codes.Cols()%c == 0 {
		blocks = append(blocks, mx.Block{Rows: codes.Rows() / r, Cols: codes.Cols() / c})
	}
	return blocks
}
