package gemm

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/parallel"
)

// Prepared is a private copy of a right-hand operand, made ready for many
// products on the CPU: its codes and scales are in the order that products with
// few rows read fastest, and the scales' range is known. It gains most for
// weights that are stored K×N. It is a [lowp.Operand]. It never changes, and any
// number of products may use it at once.
type Prepared struct{ argument argument }

// Pack prepares b for products whose TransB is transB. The result has b's shape,
// so it takes b's place in those products with no other change.
func Pack(ctx context.Context, b lowp.Operand, transB bool) (*Prepared, error) {
	if err := parallel.CheckContext(ctx); err != nil {
		return nil, wrap(err)
	}
	w, err := argumentOf(b)
	if err == nil {
		err = cmp.Or(w.checkType(nil), w.checkHost())
	}
	if err != nil {
		return nil, fmt.Errorf("gemm: operand B: %w", err)
	}
	flip := transB == w.flipped // whether K runs down the stored columns
	if flip {
		w.block.Rows, w.block.Cols = w.block.Cols, w.block.Rows
	}
	if w.codes, err = clone(ctx, w.codes, flip); err == nil && !w.scales.IsZero() {
		w.scales, err = clone(ctx, w.scales, flip)
	}
	if err != nil {
		return nil, wrap(err)
	}
	w.flipped = !transB
	w.extent = w.operand(transB).Surveyed().Range
	return &Prepared{w}, nil
}

// Prepare is [Pack] for op(b): the result is K×N whichever way b was stored, so the
// product must not set TransB. Prefer Pack, which can be cancelled and needs no such care.
func Prepare(b lowp.Operand, transB bool) (*Prepared, error) {
	p, err := Pack(context.Background(), b, transB)
	if err == nil {
		p.argument.flipped = true
	}
	return p, err
}

// Rows returns the number of rows: b's after [Pack], and K after [Prepare].
func (p *Prepared) Rows() int {
	rows, _ := p.content().shape(false)
	return rows
}

// Cols returns the number of columns: b's after [Pack], and N after [Prepare].
func (p *Prepared) Cols() int {
	_, cols := p.content().shape(false)
	return cols
}

// Check returns an error unless p came from [Pack] or [Prepare].
func (p *Prepared) Check() error { return p.content().codes.Check() }

func (p *Prepared) content() *argument {
	if p == nil {
		return new(argument)
	}
	return &p.argument
}

// clone returns a copy of m or of its transpose, with 4-bit codes packed.
func clone(ctx context.Context, m lowp.Matrix, transpose bool) (lowp.Matrix, error) {
	rows, cols := m.Rows(), m.Cols()
	if transpose {
		rows, cols = cols, rows
	}
	out, err := lowp.NewMatrix(m.Type().Packed(), rows, cols)
	if err != nil {
		return out, err
	}
	const side = 128 // of a square, whose transposition stays in the cache
	from, to := convert.GridOf(m), convert.GridOf(out)
	return out, parallel.Rectangles(ctx, 1, rows, cols, side, side, func(_ int, r parallel.Rectangle) {
		for i := r.Row; i < r.Row+r.Rows; i++ {
			for j := r.Col; j < r.Col+r.Cols; j++ {
				if transpose {
					to.SetCode(i, j, from.Code(j, i))
				} else {
					to.SetCode(i, j, from.Code(i, j))
				}
			}
		}
	})
}
