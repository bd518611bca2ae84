package golden

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// Inputs returns the case's operands, row-major and transposed where it says so,
// and the options with which [gemm.Mul] gives its golden. They hold C and the bias.
func (m Matmul) Inputs() (a, b lowp.Operand, opt gemm.Options, err error) {
	return m.InputsContext(context.Background())
}

// InputsContext is [Matmul.Inputs], which returns ctx's error soon after it is cancelled.
func (m Matmul) InputsContext(ctx context.Context) (a, b lowp.Operand, opt gemm.Options, err error) {
	if m.Groups != nil {
		return nil, nil, opt, fmt.Errorf("%w: a grouped case has a B for each group; call GroupedInputs", lowp.ErrOption)
	}
	a, stack, _, opt, err := m.GroupedInputs(ctx)
	if err != nil {
		return nil, nil, opt, err
	}
	return a, stack[0], opt, nil
}

// GroupedInputs is [Matmul.InputsContext] for [gemm.MulGrouped]. A case without groups has one.
func (m Matmul) GroupedInputs(ctx context.Context) (a lowp.Operand, b []lowp.Operand, groups gemm.Groups, opt gemm.Options, err error) {
	m, err = m.resolved()
	if err := cmp.Or(err, parallel.CheckContext(ctx)); err != nil {
		return nil, nil, groups, opt, err
	}
	p, _, err := m.draw(ctx)
	if err != nil {
		return nil, nil, groups, opt, err
	}
	return p.a, p.b, p.list, p.opt, nil
}

// Golden returns D, row-major whatever OutLayout says. Rows in no group are zero.
func (m Matmul) Golden(ctx context.Context) (lowp.Matrix, error) {
	m, err := m.resolved()
	if err := cmp.Or(err, parallel.CheckContext(ctx)); err != nil {
		return lowp.Matrix{}, err
	}
	_, golden, err := m.solve(ctx)
	return golden, err
}

// emptyProduct returns a resolved case's product, without its matrices.
func (m Matmul) emptyProduct() *product {
	groups, _ := m.Groups.rows(m.M) // resolved has checked them
	return &product{m: m.M, n: m.N, k: m.K, b: make([]lowp.Operand, m.matrices()), groups: groups, list: m.Groups.list(), opt: m.options()}
}

// solve returns a resolved case's inputs and its golden.
func (m Matmul) solve(ctx context.Context) (*product, lowp.Matrix, error) {
	p, proved, err := m.draw(ctx)
	if err != nil {
		return nil, lowp.Matrix{}, err
	}
	if proved == nil {
		golden, err := p.result(ctx, m.OutType, m.Accumulate)
		return p, golden, err
	}
	golden, err := proved.golden(ctx)
	if err == nil && m.Accumulate != gemm.Exact {
		err = m.checkChipFits(ctx, p, golden)
	}
	if err != nil {
		return nil, lowp.Matrix{}, err
	}
	return p, golden, nil
}

// checkChipFits refuses a probe whose chip does not give its exact result.
func (m Matmul) checkChipFits(ctx context.Context, p *product, exact lowp.Matrix) error {
	d, err := p.result(ctx, m.OutType, m.Accumulate)
	if err != nil {
		return err
	}
	r, err := CompareContext(ctx, d, exact, CompareOptions{Tolerance: ULP(0)})
	if err == nil && !r.Pass {
		return fmt.Errorf("%w: %v keeps fewer bits than the fill %v needs; FP8 on Ada and Hopper takes probe:14", lowp.ErrOption, m.Accumulate, m.A.Fill)
	}
	return err
}

// draw returns a resolved case's inputs, and for a probe of floats the proved probe too.
func (m Matmul) draw(ctx context.Context) (p *product, proved *probe, err error) {
	if m.isProbe() && min(m.M, m.N) == 0 { // there is no sum to keep exact, and perhaps a vast number of lines
		m.A.Fill, m.B.Fill, m.CFill = defaultFill(fillIdentity), defaultFill(fillIdentity), Fill{}
	}
	if p = m.emptyProduct(); m.isProbe() && m.Accumulate != gemm.Int32 {
		if proved, err = newProbe(ctx, m); err != nil {
			return nil, nil, err
		}
		p.a, p.opt.C, p.opt.Bias = proved.product.a, proved.product.opt.C, proved.product.opt.Bias
		copy(p.b, proved.product.b)
	} else if err := m.withIntegerFills().drawFills(ctx, p); err != nil {
		return nil, nil, err
	}
	if p.a, err = m.A.stored(ctx, sideA, p.a); err == nil {
		p.a, err = fillIdleRows(ctx, p.a, p.groups, m.Poison)
	}
	for group := 0; group < len(p.b) && err == nil; group++ {
		p.b[group], err = m.B.stored(ctx, sideB, p.b[group])
	}
	return p, proved, err
}

// drawFills draws each input from its own fill. The operands have K along their rows.
func (m Matmul) drawFills(ctx context.Context, p *product) (err error) {
	p.a, err = m.A.draw(ctx, sideA.file, m.Seed, m.M, m.K)
	for group := 0; group < len(p.b) && err == nil; group++ {
		name := sideB.file
		if group > 0 {
			name += fmt.Sprint(group)
		}
		p.b[group], err = m.B.draw(ctx, name, m.Seed, m.N, m.K)
	}
	draw := func(present bool, dst *lowp.Matrix, fill Fill, file string, t lowp.Type, rows, cols int) {
		if present && err == nil {
			name := file[:len(file)-len(filepath.Ext(file))]
			*dst, err = newDrawer(fill, m.Seed, name, t, mx.Block{Rows: 1, Cols: 1}).matrix(ctx, t, rows, cols)
		}
	}
	fills := m.vectorFills()
	draw(m.Beta != 0, &p.opt.C, fills.c, cFile, m.OutType.Packed(), m.M, m.N)
	draw(m.Bias, &p.opt.Bias, fills.bias, biasFile, m.biasType().Packed(), len(p.b), m.N)
	draw(m.RowScale, &p.opt.RowScale, fills.rowScale, rowScaleFile, lowp.F32, 1, m.M)
	draw(m.ColScale, &p.opt.ColScale, fills.colScale, colScaleFile, lowp.F32, len(p.b), m.N)
	draw(m.ZeroPoint, &p.opt.ZeroPoint, fills.zeroPoint, zeroPointFile, lowp.I32, len(p.b), m.N)
	return err
}
