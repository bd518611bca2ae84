//go:build liblowp

package main

// #include "call.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
)

// A product is the arguments that multiplying, probing and checking share.
type product struct {
	d      lowp.Matrix
	a      lowp.Operand
	b      []lowp.Operand
	groups *gemm.Groups // nil for a plain product
	opt    gemm.Options
}

const maxGroups = 1 << 20

func (c *call) product(d *C.lowp_matrix, a, b *C.lowp_operand, options *C.lowp_matmul_options) *product {
	o := sized(c, "the product's options", options)
	p := &product{d: c.matrix("D", d), a: c.operand("A", a), opt: gemm.Options{
		TransA: o.trans_a != 0, TransB: o.trans_b != 0, Beta: float32(o.beta),
		C: c.optional("C", &o.c), Bias: c.optional("bias", &o.bias), ZeroPoint: c.optional("zero_point", &o.zero_point),
		RowScale: c.optional("row_scale", &o.row_scale), ColScale: c.optional("col_scale", &o.col_scale),
		Accumulate: parse(c, "accumulate", o.accumulate, gemm.ParseAccumulation), Epilogue: parse(c, "epilogue", o.epilogue, gemm.ParseEpilogue),
		Mode: c.mode(o.round, o.saturate, o.seed, 0), Workers: c.workers(),
	}}
	if o.alpha != nil {
		p.opt.Alpha = new(float32(*o.alpha))
	}
	groups := gemm.Groups{
		Ends: c.optional("groups", &o.groups), Counts: c.optional("group_counts", &o.group_counts),
		Align: int(o.group_align), Stride: int(o.group_stride),
	}
	switch {
	case o.b_count < 0 || o.b_count > maxGroups:
		c.failf(lowp.ErrShape, "b_count is %d, and must be from 0 to %d", o.b_count, maxGroups)
	case o.b_count > 0 && b != nil:
		p.groups = &groups
		for g := range int(o.b_count) {
			p.b = append(p.b, c.operand("B", &unsafe.Slice(b, o.b_count)[g]))
		}
	case o.b_count == 0 && (!groups.Ends.IsZero() || !groups.Counts.IsZero() || groups.Align != 0 || groups.Stride != 0):
		c.failf(lowp.ErrOption, "there are groups, but b_count is 0")
	default:
		p.b = []lowp.Operand{c.operand("B", b)}
	}
	return p
}

//export goMatmul
func goMatmul(r *C.reply, given *C.lowp_context, d *C.lowp_matrix, a, b *C.lowp_operand, options *C.lowp_matmul_options) {
	c := begin(r, given)
	defer c.end()
	p := c.product(d, a, b, options)
	listOnCard := p.groups != nil && (onCard(p.groups.Ends) || onCard(p.groups.Counts))
	c.compute(elements(p.a.Rows(), p.a.Cols(), p.d.Cols()), listOnCard, func(ctx context.Context, b accel.Backend) error {
		if p.groups == nil {
			return b.Mul(ctx, p.d, p.a, p.b[0], p.opt)
		}
		return b.(accel.Grouper).MulGrouped(ctx, p.d, p.a, p.b, *p.groups, p.opt)
	})
}

func onCard(m lowp.Matrix) bool {
	h, _ := m.Handle()
	return h != nil
}
