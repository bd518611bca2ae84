package gemm

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// Prepared is a private copy of a right-hand operand, made ready for many products on the CPU.
// It is as narrow as the original, and in the order that the kernels read, for any number of rows.
// It is a [lowp.Operand]. It never changes, and any number of products may use it at once.
//
// With a Prepared B, the bits of a row of D do not depend on the other rows of the product, nor on
// their number. A stochastic rounding of D is apart, since it goes by an element's index.
type Prepared struct {
	argument argument
	err      error
}

// Pack prepares b for products whose TransB is transB. The result has b's shape,
// so it takes b's place in those products with no other change.
func Pack(ctx context.Context, b lowp.Operand, transB bool) (*Prepared, error) {
	if err := parallel.CheckContext(ctx); err != nil {
		return nil, wrap(err)
	}
	var w argument
	if err := cmp.Or(w.set(b), w.checkType(nil), w.checkHost()); err != nil {
		return nil, fmt.Errorf("gemm: operand B: %w", err)
	}
	var o operand.Operand
	w.resolve(&o, transB, false)
	o, err := pack(ctx, o)
	if err != nil {
		return nil, wrap(err)
	}
	if transB == w.flipped { // K ran down the stored columns
		w.block.Rows, w.block.Cols = w.block.Cols, w.block.Rows
	}
	return &Prepared{argument: argument{
		element: o.Codes.Type, scale: w.scale, rows: o.Lines, cols: o.K, block: w.block, flipped: !transB, prepared: &o,
	}}, nil
}

// pack returns a prepared operand that shares no memory with o.
func pack(ctx context.Context, o operand.Operand) (_ operand.Operand, err error) {
	o.Survey(runtime.GOMAXPROCS(0))
	copied := !o.KMajor || o.Codes.Type != o.Codes.Type.Packed()
	if copied {
		if o.Codes, err = clone(ctx, &o.Codes, !o.KMajor); err != nil {
			return o, err
		}
	}
	if o.IsScaled() {
		if o.Scales, err = clone(parallel.Watch(ctx, nil), &o.Scales, !o.KMajor); err != nil {
			return o, err
		}
	}
	if !o.KMajor {
		o.KMajor, o.BlockRows, o.BlockCols = true, o.BlockCols, o.BlockRows
	}
	if o, err = o.Packed(ctx, runtime.GOMAXPROCS(0)); err == nil && o.Panels == nil && !copied {
		o.Codes, err = clone(ctx, &o.Codes, false)
	}
	return o, err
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

// Check returns an error unless p came from [Pack] or [Prepare], or is a valid view of such a one.
func (p *Prepared) Check() error {
	switch {
	case p != nil && p.err != nil:
		return p.err
	case p.content().prepared == nil:
		return lowp.Matrix{}.Check()
	}
	return nil
}

// Sub returns the view of rows × cols elements whose first is (row, col), such as one of several
// fused layers. It must cover all of K, and start where a block does or stay inside one block.
// It copies nothing, and its products have the bits of the same columns of p's. If it is not valid, its Check says why.
func (p *Prepared) Sub(row, col, rows, cols int) *Prepared {
	if err := p.Check(); err != nil {
		return &Prepared{err: err}
	}
	view := *p
	w, lines, k := &view.argument, operand.Span{Start: row, Len: rows}, operand.Span{Start: col, Len: cols}
	if w.flipped {
		lines, k = k, lines
	}
	switch side := max(w.block.Rows, 1); {
	case min(lines.Start, lines.Len) < 0 || lines.Len > w.rows-lines.Start || k != operand.Span{Len: w.cols}:
		view.err = fmt.Errorf("%w: a %dx%d view at (%d, %d) must lie inside the %dx%d prepared weights, and cover their K of %d",
			lowp.ErrShape, rows, cols, row, col, p.Rows(), p.Cols(), w.cols)
	case lines.Start%side != 0 && lines.Len > side-lines.Start%side:
		view.err = fmt.Errorf("%w: a view at (%d, %d) starts inside a block, whose side is %d", lowp.ErrShape, row, col, side)
	default:
		w.rows, w.prepared = lines.Len, new(w.prepared.Cut(lines))
	}
	return &view
}

func (p *Prepared) content() *argument {
	if p == nil {
		return new(argument)
	}
	return &p.argument
}

// clone returns a copy of a grid or of its transpose, with 4-bit codes packed.
func clone(ctx context.Context, from *convert.Grid, transpose bool) (convert.Grid, error) {
	rows, cols := from.Rows, from.Cols
	if transpose {
		rows, cols = cols, rows
	}
	out, err := lowp.NewMatrix(from.Type.Packed(), rows, cols)
	if err != nil {
		return convert.Grid{}, err
	}
	const side = 128 // of a square, whose transposition stays in the cache
	to, size := convert.GridOf(out), out.Type().StorageBits()/8
	return to, parallel.Rectangles(ctx, runtime.GOMAXPROCS(0), rows, cols, side, side, func(_ int, r parallel.Rectangle) {
		switch {
		case size > 0 && transpose:
			kernel.MoveTransposed(to.RowsFrom(r.Row, r.Col), from.RowsFrom(r.Col, r.Row), r.Cols, r.Rows, size, false)
		case size > 0:
			kernel.MoveRows(to.RowsFrom(r.Row, r.Col), from.RowsFrom(r.Row, r.Col), r.Rows, r.Cols*size, false)
		default:
			cloneNibbles(&to, from, r, transpose)
		}
	})
}

func cloneNibbles(to, from *convert.Grid, r parallel.Rectangle, transpose bool) {
	for i := r.Row; i < r.Row+r.Rows; i++ {
		for j := r.Col; j < r.Col+r.Cols; j++ {
			if transpose {
				to.SetCode(i, j, from.Code(j, i))
			} else {
				to.SetCode(i, j, from.Code(i, j))
			}
		}
	}
}
