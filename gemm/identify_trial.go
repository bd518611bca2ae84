package gemm

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/mx"
)

// trial is a product whose D is known, and the tiles of it that [Identify] recomputes.
type trial struct {
	*product
	operands [2]stored
	inputs   [2]chipInput
	opt      Options
	tiles    []sampleTile
}

func newTrial(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options, samples int) (*trial, error) {
	p, err := newComputedProduct(ctx, d, a, b, opt)
	switch {
	case err != nil:
		return nil, err
	case p.m == 0 || p.n == 0:
		return nil, fmt.Errorf("%w: D is %v, which has no outputs to compare", lowp.ErrShape, d)
	case opt.Mode.Rounding == lowp.Stochastic:
		return nil, fmt.Errorf("%w: a device's stochastic rounding cannot be reproduced; use CompareBound", lowp.ErrOption)
	}
	t := &trial{product: p, inputs: [2]chipInput{p.a.chipInput(), p.b.chipInput()}, opt: opt}
	t.operands[0], _ = storedOf(a) // both have been checked
	t.operands[1], _ = storedOf(b)
	t.opt.TransA, t.opt.TransB = !p.a.linesAreRows, p.b.linesAreRows // as stored, which for a Prepared is flipped
	t.tiles = sampleTiles(p.m, p.n, p.a.grain(p.m), p.b.grain(p.n), samples)
	return t, nil
}

// grain returns the multiples at which a view of some of the lines may start: on a block, and on a byte of FP4.
func (o *operand) grain(lines int) int {
	across, _ := o.blockSides()
	if across == 0 || across >= lines {
		return 2
	}
	return across * (1 + across%2)
}

// compute returns a tile of D under an accumulation.
func (t *trial) compute(ctx context.Context, acc Accumulation, tile sampleTile) (convert.Grid, error) {
	d, err := lowp.NewMatrix(t.d.Type, tile.rows, tile.cols)
	if err != nil {
		return convert.Grid{}, err
	}
	rows, cols, opt := span{tile.row, tile.rows}, span{tile.col, tile.cols}, t.opt
	opt.Workers = 1
	opt.RowScale, opt.ColScale, opt.Bias = vectorPart(opt.RowScale, rows), vectorPart(opt.ColScale, cols), vectorPart(opt.Bias, cols)
	if opt.Beta != 0 {
		opt.C = opt.C.Sub(tile.row, tile.col, tile.rows, tile.cols)
	}
	p, err := newProduct(ctx, d, t.operands[0].lines(rows, t.a.linesAreRows), t.operands[1].lines(cols, t.b.linesAreRows), opt)
	if err != nil {
		return convert.Grid{}, err
	}
	p.wholeRows = t.m // which decides the order of Fast
	return p.d, acc.multiply(ctx, p)
}

// lines returns the view of some whole rows, or some whole columns.
func (s *stored) lines(lines span, areRows bool) lowp.Operand {
	rows, cols := span{0, s.codes.Rows()}, lines
	if areRows {
		rows, cols = lines, span{0, s.codes.Cols()}
	}
	if s.scales.IsZero() {
		return s.codes.Sub(rows.start, cols.start, rows.len, cols.len)
	}
	m := mx.Wrap(s.codes, s.scales, s.block).WithGlobal(s.global)
	if s.divisor != 1 {
		m = m.WithGlobalDivisor(s.divisor)
	}
	return m.Sub(rows.start, cols.start, rows.len, cols.len)
}

// vectorPart returns some values of a row or a column. A single value, which serves for all, stays.
func vectorPart(v lowp.Matrix, part span) lowp.Matrix {
	switch {
	case v.Rows() > 1:
		return v.Sub(part.start, 0, part.len, 1)
	case v.Cols() > 1:
		return v.Sub(0, part.start, 1, part.len)
	}
	return v
}
