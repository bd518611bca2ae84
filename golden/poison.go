package golden

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden/internal/poison"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

func (f File) isPadded() bool {
	l, err := f.layout()
	rows, cols := l.Padded()
	return err == nil && f.Rows*f.Cols > 0 && (rows > f.Rows || cols > f.Cols)
}

// hasPadding reports whether poison would change any input of a resolved case.
func (m Matmul) hasPadding() bool {
	files, _ := m.plan()
	return m.emptyProduct().groups.count(m.M) < m.M || slices.ContainsFunc(files, func(f plannedFile) bool { return f.Name != goldenFile && f.isPadded() })
}

// paddedLayout returns the layout of the matrix that one image of f holds, with its padding counted as elements.
func (f File) paddedLayout() (layout.Layout, error) {
	f.Batch = 0
	l, err := f.layout()
	if err != nil {
		return l, err
	}
	f.Rows, f.Cols = l.Padded()
	f.PadRows, f.PadCols = 0, 0
	return f.layout()
}

// packPoisoned writes the image of m with poison for its padding.
func (f plannedFile) packPoisoned(ctx context.Context, image, m lowp.Matrix) error {
	plain, errPlain := f.layout()
	l, err := f.paddedLayout()
	if err := cmp.Or(errPlain, err); err != nil {
		return err
	}
	for _, at := range [][2]int{{f.Rows - 1, f.Cols - 1}, {f.Rows / 2, f.Cols / 2}} {
		want, _ := plain.Offset(at[0], at[1])
		if got, _ := l.Offset(at[0], at[1]); got != want || l.Len() != plain.Len() {
			return fmt.Errorf("%w: the padding of %v cannot be poisoned", lowp.ErrUnsupported, plain)
		}
	}
	if f.transposed {
		if m, err = transposedMatrix(ctx, m); err != nil {
			return err
		}
	}
	padded, err := poison.Pad(ctx, m, l.Rows(), l.Cols(), f.kDown)
	if err != nil {
		return err
	}
	return l.PackIntoContext(ctx, image, padded)
}

// fillIdleRows returns a copy of A whose rows in no group are zeros or poison.
func fillIdleRows(ctx context.Context, a lowp.Operand, groups rowGroups, poisoned bool) (lowp.Operand, error) {
	if groups.count(a.Rows()) == a.Rows() {
		return a, nil
	}
	fill := func(m lowp.Matrix) (lowp.Matrix, error) {
		m, err := poison.Pad(ctx, m, m.Rows(), m.Cols(), false) // a copy
		for row, data := 0, m.Bytes(); row < m.Rows() && err == nil; row++ {
			var code uint64
			if poisoned {
				code = poison.Code(m.Type(), row)
			}
			for col, idle := 0, !groups.has(row); idle && col < m.Cols(); col++ {
				native.Store(data, m.Type().StorageBits(), row*m.Stride()+col, code)
			}
		}
		return m, err
	}
	q, scaled := a.(mx.Matrix)
	if !scaled {
		return fill(a.(lowp.Matrix))
	}
	codes, err := fill(q.Codes())
	scales := q.Scales()
	if poisoned && q.Block().Rows == 1 && err == nil {
		scales, err = fill(scales)
	}
	return withGlobalOf(q, mx.Wrap(codes, scales, q.Block())), err
}
