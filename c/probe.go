//go:build liblowp

package main

// #include "call.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/mx"
)

//export goProbe
func goProbe(r *C.reply, given *C.lowp_context, want *C.lowp_matrix, a, b *C.lowp_operand, product *C.lowp_matmul_options, options *C.lowp_probe_options) {
	c := begin(r, given)
	defer c.end()
	p, o := c.product(want, a, b, product), sized(c, "the probe's options", options)
	both := golden.MatmulOperand{
		Fill: golden.Probe(int(cmp.Or(o.bits, 24))),
		Rule: parse(c, "rule", o.rule, mx.ParseRule), Recipe: parse(c, "profile", o.profile, mx.ParseRecipe),
	}
	// The case is drawn in lowp's own memory, so the buffers must first bear out its sizes.
	for _, x := range append([]lowp.Operand{p.d, p.a}, p.b...) {
		c.fail(x.Check())
	}
	c.run(func(ctx context.Context) error {
		m, err := p.probeCase(both, uint64(o.seed))
		if err != nil {
			return err
		}
		drawnA, drawnB, _, drawn, err := m.GroupedInputs(ctx)
		if err != nil {
			return err
		}
		result, err := m.Golden(ctx)
		if err != nil {
			return err
		}
		c.deliver(ctx, "A", a, p.a, drawnA)
		for g := range p.b {
			c.deliver(ctx, "B", &unsafe.Slice(b, len(p.b))[g], p.b[g], drawnB[g])
		}
		c.copy(ctx, "want", p.d, result)
		c.copy(ctx, "C", p.opt.C, drawn.C)
		c.copy(ctx, "bias", p.opt.Bias, drawn.Bias)
		c.copy(ctx, "row_scale", p.opt.RowScale, drawn.RowScale)
		c.copy(ctx, "col_scale", p.opt.ColScale, drawn.ColScale)
		c.copy(ctx, "zero_point", p.opt.ZeroPoint, drawn.ZeroPoint)
		return c.err
	})
}

// probeCase returns the case whose inputs have the shapes and types of p's.
func (p *product) probeCase(both golden.MatmulOperand, seed uint64) (golden.Matmul, error) {
	o := p.opt
	m := golden.Matmul{
		M: p.d.Rows(), N: p.d.Cols(), K: p.a.Cols(), Seed: seed,
		A: caseOperand(both, p.a, o.TransA, o.TransA), B: caseOperand(both, p.b[0], o.TransB, !o.TransB),
		Alpha: o.Alpha, Beta: o.Beta, Bias: !o.Bias.IsZero(), BiasType: o.Bias.Type(),
		RowScale: !o.RowScale.IsZero(), ColScale: !o.ColScale.IsZero(), ZeroPoint: !o.ZeroPoint.IsZero(),
		Accumulate: o.Accumulate, Epilogue: o.Epilogue, OutType: p.d.Type(), Rounding: o.Mode.Rounding, Saturate: o.Mode.Saturate,
	}
	if o.TransA {
		m.K = p.a.Rows()
	}
	if o.Accumulate == gemm.Fast || o.Accumulate == gemm.Fastest { // on a probe they give the exact result
		m.Accumulate = nil
	}
	a, _ := p.a.(lowp.Matrix)
	b, _ := p.b[0].(lowp.Matrix)
	if isInteger(a) && isInteger(b) && (m.RowScale || m.ColScale) && !isInteger(p.d) && !isInteger(o.Bias) && o.Accumulate != gemm.Int32 {
		// The case would be an integer product, and a check under the same options would not.
		return m, fmt.Errorf("%w: a probe of integers with scales needs the accumulation int32", lowp.ErrOption)
	}
	if o.Mode.Rounding == lowp.Stochastic && o.Mode.Seed != seed {
		return m, fmt.Errorf("%w: under stochastic rounding the product's seed must be the probe's", lowp.ErrOption)
	}
	if p.groups == nil {
		return m, nil
	}
	ranges, err := p.groups.Ranges(len(p.b), m.M)
	m.Groups = &golden.Groups{Align: p.groups.Align, Stride: p.groups.Stride}
	for _, rows := range ranges {
		m.Groups.Counts = append(m.Groups.Counts, rows[1]-rows[0])
	}
	return m, err
}

func isInteger(m lowp.Matrix) bool { return m.Type().Valid() && !m.Type().IsFloat() }

// caseOperand describes x, whose K runs down its columns if kDown. A case's blocks always have K second.
func caseOperand(both golden.MatmulOperand, x lowp.Operand, transposed, kDown bool) golden.MatmulOperand {
	m, scaled := x.(mx.Matrix)
	if !scaled {
		return golden.MatmulOperand{Type: x.(lowp.Matrix).Type(), Fill: both.Fill, Transpose: transposed}
	}
	both.Format, both.Block, both.Transpose = m.Format(), m.Block(), transposed
	if kDown {
		both.Block = mx.Block{Rows: both.Block.Cols, Cols: both.Block.Rows}
	}
	return both
}

// deliver copies an operand that lowp has made into dst, which is the view of the caller's x.
func (c *call) deliver(ctx context.Context, what string, x *C.lowp_operand, dst, src lowp.Operand) {
	to, toScaled := dst.(mx.Matrix)
	from, fromScaled := src.(mx.Matrix)
	switch {
	case toScaled != fromScaled || to.Block() != from.Block():
		c.failf(lowp.ErrType, "%s is %v, and must be %v", what, dst, src)
	case toScaled:
		scales := from.Scales()
		c.copy(ctx, what, to.Codes(), from.Codes())
		c.copy(ctx, what+"'s scales", to.Scales().Sub(0, 0, scales.Rows(), scales.Cols()), scales)
		setGlobal(x, from)
	default:
		c.copy(ctx, what, dst.(lowp.Matrix), src.(lowp.Matrix))
	}
}

// copy does nothing if src is absent. A 4-bit type may be packed on either side.
func (c *call) copy(ctx context.Context, what string, dst, src lowp.Matrix) {
	var err error
	switch {
	case src.IsZero() || c.err != nil:
	case dst.Type().Unpacked() != src.Type().Unpacked() || dst.Rows() != src.Rows() || dst.Cols() != src.Cols():
		err = fmt.Errorf("%w: it is %v, and must be %v", lowp.ErrShape, dst, src)
	case dst.Type() == src.Type():
		err = accel.CPU().Copy(ctx, dst, src)
	default:
		err = cvt.MatrixContext(ctx, dst, src, lowp.Mode{}, cvt.Options{})
	}
	if err != nil {
		c.fail(fmt.Errorf("%s: %w", what, err))
	}
}
