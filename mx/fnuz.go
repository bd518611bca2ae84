package mx

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/inplace"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

var fnuzTwins = map[lowp.Type]lowp.Type{lowp.E4M3: lowp.E4M3FNUZ, lowp.E5M2: lowp.E5M2FNUZ}

// ToFNUZ rewrites a matrix of OCP FP8 for AMD's gfx942, with no change of value.
// A finite code is worth half as much in FNUZ, so the codes stay and the scales
// double. FNUZ has no -0, which becomes 0, and no infinity, which becomes NaN.
// A scale whose double its type cannot hold gives [lowp.ErrValue].
//
// For plain FP8, wrap the codes with one scale of 1 and a block of {Whole, Whole}.
func ToFNUZ(src Matrix) (Matrix, error) {
	if err := checkOCP(src); err != nil {
		return Matrix{}, fmt.Errorf("mx: src: %w", err)
	}
	codes, err := lowp.NewMatrix(fnuzTwins[src.codes.Type()], src.Rows(), src.Cols())
	scales, scalesErr := lowp.NewMatrix(src.scales.Type(), src.scales.Rows(), src.scales.Cols())
	if err = cmp.Or(err, scalesErr); err != nil {
		return Matrix{}, fmt.Errorf("mx: %w", err)
	}
	dst := Wrap(codes, scales, src.block)
	if err := ToFNUZInto(&dst, src); err != nil {
		return Matrix{}, err
	}
	return dst, nil
}

// ToFNUZInto is [ToFNUZ] into dst, which has src's shape, block and scale type,
// and may be a view of the same memory. It sets dst's global scale, by the
// rules of [Matrix.BeginWrite].
func ToFNUZInto(dst *Matrix, src Matrix) error {
	return ToFNUZIntoContext(context.Background(), dst, src)
}

// ToFNUZIntoContext is [ToFNUZInto], which stops with ctx's error once that has
// ended. Part of dst may then have been written.
func ToFNUZIntoContext(ctx context.Context, dst *Matrix, src Matrix) error {
	if err := cmp.Or(parallel.CheckContext(ctx), checkFNUZ(dst, src)); err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	from, to := src.view(), dst.view()
	doubler := round.New(from.Scales.Type, 0, lowp.Mode{})
	double := func(p parallel.Rectangle) (uint64, round.Flags) {
		x := from.Scales.Number(p.Row, p.Col)
		x.Exp++
		return doubler.Round(x, 0)
	}
	var refusal error
	err := eachPiece(ctx, &from.Scales, 1, func(p parallel.Rectangle) {
		if _, flags := double(p); flags&round.Overflow != 0 && refusal == nil {
			refusal = fmt.Errorf("mx: %w: scale (%d, %d) is too large to double", lowp.ErrValue, p.Row, p.Col)
		}
	})
	if err = cmp.Or(err, refusal); err != nil {
		return err
	}
	if err := dst.BeginWrite(src.Global()); err != nil {
		return err
	}
	err = eachPiece(ctx, &from.Scales, 1, func(p parallel.Rectangle) {
		code, _ := double(p)
		to.Scales.SetCode(p.Row, p.Col, code)
	})
	recoded := fnuzCodes(from.Codes.Type)
	return cmp.Or(err, eachPiece(ctx, &from.Codes, taskElements, func(p parallel.Rectangle) {
		codes := to.Codes.From(p.Row, p.Col)
		for i, code := range from.Codes.From(p.Row, p.Col)[:p.Cols] {
			codes[i] = recoded[code]
		}
	}))
}

// fnuzCodes returns what each code of an OCP type becomes in its FNUZ twin.
func fnuzCodes(t lowp.Type) (recoded [256]byte) {
	ocp := format.Of(t)
	for code := range uint64(len(recoded)) {
		if magnitude := code &^ ocp.Sign; magnitude > ocp.Max {
			recoded[code] = byte(format.Of(fnuzTwins[t]).NaN)
		} else if magnitude > 0 {
			recoded[code] = byte(code)
		}
	}
	return recoded
}

// eachPiece visits g in order, at most n elements of a row at a time, on the calling goroutine.
func eachPiece(ctx context.Context, g *convert.Grid, n int, visit func(parallel.Rectangle)) error {
	return parallel.Rectangles(ctx, 1, g.Rows, g.Cols, 1, taskElements, func(_ int, r parallel.Rectangle) {
		for p := range r.Pieces(n) {
			visit(p)
		}
	})
}

func checkOCP(m Matrix) error {
	if err := m.CheckHost(); err != nil {
		return err
	}
	if fnuzTwins[m.codes.Type()] == 0 {
		return fmt.Errorf("%w: the codes are %v, not e4m3 or e5m2", lowp.ErrType, m.codes.Type())
	}
	return nil
}

func checkFNUZ(dst *Matrix, src Matrix) error {
	if err := checkOCP(src); err != nil {
		return fmt.Errorf("src: %w", err)
	}
	if dst == nil {
		return fmt.Errorf("%w: dst is nil", lowp.ErrShape)
	}
	if err := dst.CheckHost(); err != nil {
		return fmt.Errorf("dst: %w", err)
	}
	switch {
	case dst.codes.Type() != fnuzTwins[src.codes.Type()] || dst.scales.Type() != src.scales.Type():
		return fmt.Errorf("%w: dst is %v and src is %v", lowp.ErrType, *dst, src)
	case dst.Rows() != src.Rows() || dst.Cols() != src.Cols() || dst.block != src.block:
		return fmt.Errorf("%w: dst is %v and src is %v", lowp.ErrShape, *dst, src)
	case inplace.Clash(dst.codes, src.codes) || inplace.Clash(dst.scales, src.scales) ||
		dst.scales.Overlaps(src.codes) || dst.codes.Overlaps(src.scales) || dst.codes.Overlaps(dst.scales):
		return fmt.Errorf("%w: dst shares memory with src without being exactly it", lowp.ErrOverlap)
	case dst.scales.Overlaps(src.scales):
		return src.checkBlocks() // dst is src under another type, whichever of them knows that it is a view
	}
	return nil
}
