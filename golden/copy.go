package golden

import (
	"cmp"
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// These make copies of matrices in other shapes and types.

func transposedMatrix(ctx context.Context, m lowp.Matrix) (lowp.Matrix, error) {
	return copyIn(ctx, layout.DN, m, m.Cols(), m.Rows())
}

// denseMatrix returns a copy of m with no gaps between its rows.
func denseMatrix(ctx context.Context, m lowp.Matrix) (lowp.Matrix, error) {
	return copyIn(ctx, layout.ND, m, m.Rows(), m.Cols())
}

// copyIn returns the image of any view in a row-major or column-major order, as a packed matrix of the given shape.
func copyIn(ctx context.Context, order layout.Order, m lowp.Matrix, rows, cols int) (lowp.Matrix, error) {
	l, err := layout.New(order, m.Type(), m.Rows(), m.Cols(), layout.Options{})
	if err != nil {
		return lowp.Matrix{}, err
	}
	image, err := lowp.NewMatrix(m.Type().Packed(), rows, cols)
	if err != nil {
		return lowp.Matrix{}, err
	}
	return image, l.PackIntoContext(ctx, image, m)
}

func transposedScaled(ctx context.Context, q mx.Matrix) (mx.Matrix, error) {
	codes, codesErr := transposedMatrix(ctx, q.Codes())
	scales, scalesErr := transposedMatrix(ctx, q.Scales())
	return withGlobalOf(q, mx.Wrap(codes, scales, mx.Block{Rows: q.Block().Cols, Cols: q.Block().Rows})), cmp.Or(codesErr, scalesErr)
}

// withGlobalOf returns t with q's global scale.
func withGlobalOf(q, t mx.Matrix) mx.Matrix {
	switch global, divides := q.Global(); {
	case divides:
		return t.WithGlobalDivisor(global)
	case global != 1:
		return t.WithGlobal(global)
	}
	return t
}

// repeatRows returns the given number of rows, taking each of m's n times.
func repeatRows(m lowp.Matrix, n, rows int) (lowp.Matrix, error) {
	repeated, err := lowp.NewMatrix(m.Type(), rows, m.Cols())
	for row := 0; row < rows && err == nil; row++ {
		copy(repeated.Sub(row, 0, 1, m.Cols()).Bytes(), m.Sub(row/n, 0, 1, m.Cols()).Bytes())
	}
	return repeated, err
}

func float32Matrix(m lowp.Matrix) (lowp.Matrix, error) {
	wide, err := lowp.NewMatrix(lowp.F32, m.Rows(), m.Cols())
	return wide, cmp.Or(err, cvt.Matrix(wide, m, lowp.Mode{}, cvt.Options{}))
}
