package mx

import (
	"cmp"
	"fmt"
	"iter"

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
// and may be a view of the same memory. It sets dst's global scale.
func ToFNUZInto(dst *Matrix, src Matrix) error {
	if err := checkFNUZ(dst, src); err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	from, to := src.view(), dst.view()
	doubler := round.New(from.Scales.Type, 0, lowp.Mode{})
	double := func(p parallel.Rectangle) (uint64, round.Flags) {
		x := from.Scales.Number(p.Row, p.Col)
		x.Exp++
		return doubler.Round(x, 0)
	}
	for p := range elements(from.Scales) {
		if _, flags := double(p); flags&round.Overflow != 0 {
			return fmt.Errorf("mx: %w: scale (%d, %d) is too large to double", lowp.ErrValue, p.Row, p.Col)
		}
	}
	for p := range elements(from.Scales) {
		code, _ := double(p)
		to.Scales.SetCode(p.Row, p.Col, code)
	}
	ocp, fnuz := format.Of(from.Codes.Type), format.Of(to.Codes.Type)
	for p := range elements(from.Codes) {
		code := from.Codes.Code(p.Row, p.Col)
		if mag := code &^ ocp.Sign; mag == 0 {
			code = 0
		} else if mag > ocp.Max {
			code = fnuz.NaN
		}
		to.Codes.SetCode(p.Row, p.Col, code)
	}
	dst.global, dst.hasGlobal, dst.divides = src.global, src.hasGlobal, src.divides
	return nil
}

func elements(g convert.Grid) iter.Seq[parallel.Rectangle] {
	return parallel.Rectangle{Rows: g.Rows, Cols: g.Cols}.Pieces(1)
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
	}
	return nil
}
