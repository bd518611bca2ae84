package matarg

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// Scaling gives codes the scales that their file does not hold.
type Scaling struct {
	Prefix  string   // of its flags, such as "a-"
	Scales  string   // a matrix argument
	Block   mx.Block // zero: whichever usual block fits the scales' shape
	Global  *float32 // NVFP4's multiplier, which replaces any in the file
	Divisor *float32 // or its divisor
	Numbers bool     // whether unsigned integers are known to be numbers, and not codes
}

// Given reports whether any of the flags was.
func (s Scaling) Given() bool { return s != Scaling{Prefix: s.Prefix, Numbers: s.Numbers} }

func (s Scaling) checkTyped(src *Source) error {
	if s.Numbers && s.Scales == "" {
		return nil
	}
	return src.CheckTyped()
}

// Operand reads the tensor that src picks with its scales, which are in its file or in
// s. If kDown, the inner dimension runs down its columns, and blocks are tried that way first.
func (s Scaling) Operand(ctx context.Context, src *Source, kDown bool) (lowp.Operand, error) {
	t, err := src.indexed(src.selector)
	if err != nil {
		return nil, err
	}
	if s.Scales != "" && t.Err() != nil { // what its file says of its scales no longer matters
		if bare, err := t.As(t.Type()); err == nil {
			t.Tensor = bare
		}
	}
	m, err := t.ReadOperandContext(ctx)
	if err != nil || !s.Given() {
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
	return with(ctx, arg, func(src *Source, t selection) (lowp.Operand, error) {
		if err := cmp.Or(CheckMatrix(t.Tensor), s.checkTyped(src)); err != nil {
			return nil, err
		}
		return s.Operand(ctx, src, kDown)
	})
}

func (s Scaling) wrap(ctx context.Context, t selection, codes lowp.Matrix, kDown bool) (mx.Matrix, error) {
	if codes.Type() == lowp.U8 {
		return mx.Matrix{}, fmt.Errorf("%w: the codes are plain bytes, so name their type, as in %v:e4m3", lowp.ErrType, t)
	}
	return with(ctx, s.Scales, func(_ *Source, scales selection) (mx.Matrix, error) {
		stored, err := readTensor(ctx, scales.Tensor)
		if err != nil {
			return mx.Matrix{}, err
		}
		p := pairing{t, scales, stored.Type(), s.Block, "--" + s.Prefix + "block", kDown}
		switch {
		case p.typ == lowp.U8 && (s.Global != nil || s.Divisor != nil): // only NVFP4 has a global scale
			p.typ = lowp.E4M3
		case p.typ == lowp.U8:
			p.typ = lowp.E8M0
		case p.typ == lowp.F64:
			return mx.Matrix{}, fmt.Errorf("%w: scales cannot be f64; convert them to f32", lowp.ErrType)
		}
		block, first, err := p.match()
		if err != nil && stored.Type() == lowp.U8 && p.typ == lowp.E8M0 && codes.Type().Unpacked() == lowp.E2M1 {
			err = fmt.Errorf("%w; for NVFP4, name the scales' type, e4m3, or give the global scale", err)
		}
		if err != nil {
			return mx.Matrix{}, err
		}
		all := lowp.MatrixOfBytes(p.typ, stored.Rows(), stored.Cols(), stored.Bytes())
		rows, cols := block.ScaleShape(codes.Rows(), codes.Cols())
		if len(scales.Shape()) == 1 && cols == 1 { // a vector stands as a column
			all = lowp.MatrixOfBytes(p.typ, stored.Cols(), 1, stored.Bytes())
		}
		q := mx.Wrap(codes, all.Sub(first, 0, rows, all.Cols()), block)
		return q, q.Check()
	})
}
