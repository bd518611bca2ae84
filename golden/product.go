package golden

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// A product is the arguments of [gemm.Mul] or [gemm.MulGrouped], but for D.
type product struct {
	m, n, k int
	a       lowp.Operand   // a lowp.Matrix or an mx.Matrix
	b       []lowp.Operand // likewise, one for each group
	groups  rowGroups      // nil unless it is grouped
	list    gemm.Groups    // the same, as package gemm takes them
	opt     gemm.Options
	images  map[string]storedImage // by name, if it was read from files
}

// under returns the options with another accumulation. An integer product stays one.
func (p *product) under(accumulate gemm.Accumulation) gemm.Options {
	opt := p.opt
	if opt.Accumulate != gemm.Int32 {
		opt.Accumulate = accumulate
	}
	return opt
}

// mul sets d to the product under an accumulation.
func (p *product) mul(ctx context.Context, d lowp.Matrix, accumulate gemm.Accumulation) error {
	opt := p.under(accumulate)
	if p.groups == nil {
		return gemm.Mul(ctx, d, p.a, p.b[0], opt)
	}
	return gemm.MulGrouped(ctx, d, p.a, p.b, p.list, opt)
}

// result returns the product in a new matrix, in which rows in no group are zero.
func (p *product) result(ctx context.Context, t lowp.Type, accumulate gemm.Accumulation) (lowp.Matrix, error) {
	d, err := lowp.NewMatrix(t.Packed(), p.m, p.n)
	if err == nil {
		err = p.mul(ctx, d, accumulate)
	}
	if err != nil {
		return lowp.Matrix{}, err
	}
	return d, nil
}

func (p *product) alpha() float64 { return float64(*cmp.Or(p.opt.Alpha, new(float32(1)))) }

// isInteger reports whether a result of type t makes p an integer product, which [gemm.Int32] describes.
func (p *product) isInteger(t lowp.Type) bool {
	return !t.IsFloat() || p.opt.Accumulate == gemm.Int32 || !p.opt.Bias.IsZero() && !p.opt.Bias.Type().IsFloat()
}

// rowsOf returns the rows of a group.
func (p *product) rowsOf(group int) span {
	if p.groups == nil {
		return span{0, p.m}
	}
	return p.groups[group]
}

// vectorOf returns a group's row of a vector that may have one for each group.
func (p *product) vectorOf(v lowp.Matrix, group int) lowp.Matrix {
	if p.groups != nil && v.Rows() == len(p.b) && v.Cols() == p.n {
		return v.Sub(group, 0, 1, p.n)
	}
	return v
}

// window returns the ungrouped product that gives a box of D, whose rows are in one
// group. On each side the box must start where a block of scales does, or stay inside one.
func (p *product) window(box Box) *product {
	group, _ := p.groups.of(box.Row)
	rows, cols := span{box.Row, box.Row + box.Rows}, span{box.Col, box.Col + box.Cols}
	w := &product{m: box.Rows, n: box.Cols, k: p.k, opt: p.opt}
	w.a, w.b = someLines(p.a, !p.opt.TransA, rows), []lowp.Operand{someLines(p.b[group], p.opt.TransB, cols)}
	if w.opt.Beta != 0 {
		w.opt.C = p.opt.C.Sub(box.Row, box.Col, box.Rows, box.Cols)
	}
	w.opt.RowScale = someValues(p.opt.RowScale, rows)
	for _, v := range []*lowp.Matrix{&w.opt.Bias, &w.opt.ColScale, &w.opt.ZeroPoint} {
		*v = someValues(p.vectorOf(*v, group), cols)
	}
	return w
}

// bands cuts the rows of every group into boxes of full width for [product.window], of about the given height.
func (p *product) bands(height int) (boxes []Box) {
	block := min(newInput(p.a, !p.opt.TransA).block.Rows, max(p.m, 1))
	for group := range p.b {
		for rows := p.rowsOf(group); rows.len() > 0 && p.n > 0; {
			n := height - height%block
			if within := rows.start % block; within != 0 || n == 0 {
				n = min(block-within, height)
			}
			n = min(n, rows.len())
			boxes, rows.start = append(boxes, Box{rows.start, 0, n, p.n}), rows.start+n
		}
	}
	return boxes
}

// someLines returns the view of some rows of op(A), or some columns of op(B).
func someLines(o lowp.Operand, kAcross bool, lines span) lowp.Operand {
	box := Box{lines.start, 0, lines.len(), o.Cols()}
	if !kAcross {
		box = Box{0, lines.start, o.Rows(), lines.len()}
	}
	if q, scaled := o.(mx.Matrix); scaled {
		return q.Sub(box.Row, box.Col, box.Rows, box.Cols)
	}
	return o.(lowp.Matrix).Sub(box.Row, box.Col, box.Rows, box.Cols)
}

// someValues returns a part of a vector, which may be a row, a column, a single value for all, or absent.
func someValues(v lowp.Matrix, part span) lowp.Matrix {
	switch {
	case v.Rows()*v.Cols() <= 1:
		return v
	case v.Rows() == 1:
		return v.Sub(0, part.start, 1, part.len())
	}
	return v.Sub(part.start, 0, part.len(), 1)
}

// valueOf returns element i of such a vector, or a default if it is absent.
func valueOf(v lowp.Matrix, i int, absent float64) float64 {
	x, err := v.At(min(i, v.Rows()-1), min(i, v.Cols()-1))
	if err != nil {
		return absent
	}
	return x
}

// operandByValue returns an operand as a lowp.Matrix or an mx.Matrix.
func operandByValue(name string, o lowp.Operand) (lowp.Operand, error) {
	switch m := o.(type) {
	case lowp.Matrix:
		return m, m.CheckHost()
	case mx.Matrix:
		return m, m.CheckHost()
	case *lowp.Matrix:
		if m != nil {
			return operandByValue(name, *m)
		}
	case *mx.Matrix:
		if m != nil {
			return operandByValue(name, *m)
		}
	}
	return nil, fmt.Errorf("%w: %s is a %T, and a check needs the lowp.Matrix or mx.Matrix itself", lowp.ErrType, name, o)
}
