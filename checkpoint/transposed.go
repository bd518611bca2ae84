package checkpoint

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// sumTransposed is sum for a stack whose matrices are transposed. It holds one of them at a time.
func (p *pool) sumTransposed(ctx context.Context, stack tensorio.Tensor, block mx.Block, visit visitor) (total mx.Loss, err error) {
	shape := stack.Shape()
	rows, cols := shape[2], shape[1]
	if cap(p.transposed) < rows*cols {
		if p.transposed, err = host.Make[float32](rows * cols); err != nil {
			return total, fmt.Errorf("%v: %w", stack, err)
		}
	}
	values := p.transposed[:rows*cols]
	for i := range shape[0] {
		stored, indexErr := stack.Index(i)
		if indexErr != nil {
			return total, indexErr
		}
		_, err := p.sum(ctx, input{Tensor: stored}, anyBlock, func(s *scratch, b band) (mx.Loss, error) {
			m, err := b.decode(&s.source, lowp.F32)
			if err == nil && b.Rows*b.Cols > 0 {
				to := kernel.Rows{Data: native.Bytes(values[b.Col*cols+b.Row:]), Pitch: 4 * cols}
				kernel.MoveTransposed(to, kernel.Rows{Data: m.Bytes(), Pitch: 4 * b.Cols}, b.Rows, b.Cols, 4, false)
			}
			return mx.Loss{}, err
		})
		if err != nil {
			return total, err
		}
		loss, err := p.sumOver(ctx, bandingOf(nil, rows, cols, block), func(s *scratch, r parallel.Rectangle) (mx.Loss, error) {
			held := lowp.MatrixOf(rows, cols, values).Sub(r.Row, r.Col, r.Rows, r.Cols)
			r.Row += i * rows
			return visit(s, band{Rectangle: r, stride: cols, held: held})
		})
		if total = total.Add(loss); cmp.Or(err, ctx.Err()) != nil {
			return total, cmp.Or(err, ctx.Err())
		}
	}
	return total, nil
}
