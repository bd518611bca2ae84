//go:build liblowp

package main

// #include "call.h"
import "C"

import (
	"cmp"
	"context"
	"strings"
	"text/tabwriter"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	wire "github.com/lowp/lowp/internal/files/report"
)

func (c *call) checkOptions(options *C.lowp_check_options) golden.CheckOptions {
	o := sized(c, "the check's options", options)
	opt := golden.CheckOptions{Equal: o.equal != 0, Worst: int(o.worst)}
	if o.acc_bits|o.promote|o.tf32 != 0 || o.truncates < 0 {
		opt.Accumulator = &gemm.Accumulator{Bits: int(o.acc_bits), Promote: int(o.promote), Truncates: o.truncates >= 0, TF32: o.tf32 != 0}
	}
	return opt
}

func (c *call) verdict(r golden.CheckReport, err error) error {
	if err != nil {
		return err
	}
	c.wrong, c.text = !r.Pass, r.String()
	return report(c, r)
}

//export goCheckMatmul
func goCheckMatmul(r *C.reply, given *C.lowp_context, got *C.lowp_matrix, a, b *C.lowp_operand, product *C.lowp_matmul_options, options *C.lowp_check_options) {
	c := begin(r, given)
	defer c.end()
	p, opt := c.product(got, a, b, product), c.checkOptions(options)
	c.run(func(ctx context.Context) error {
		if p.groups == nil {
			return c.verdict(golden.Check(ctx, p.d, p.a, p.b[0], p.opt, opt))
		}
		return c.verdict(golden.CheckGrouped(ctx, p.d, p.a, p.b, *p.groups, p.opt, opt))
	})
}

//export goCheckQuantized
func goCheckQuantized(r *C.reply, given *C.lowp_context, got *C.lowp_operand, src *C.lowp_matrix, quantizer *C.lowp_quantize_options, options *C.lowp_check_options) {
	c := begin(r, given)
	defer c.end()
	m, o, opt := c.scaled("the result", got), c.quantizer(quantizer), c.checkOptions(options)
	if o.Offset != 0 {
		c.failf(lowp.ErrOption, "a check takes no offset: it accepts any fair stochastic rounding")
	}
	q := golden.Quantize{
		Input: c.matrix("src", src), Format: m.Format(), Block: m.Block(), Rule: o.Rule, Recipe: o.Recipe,
		Rounding: o.Rounding, Seed: o.Seed, Amax: o.Amax, GlobalScale: o.GlobalScale, Search: o.Search,
	}
	c.fail(m.Check())
	c.run(func(ctx context.Context) error { return c.verdict(q.Check(ctx, m, opt)) })
}

//export goIdentify
func goIdentify(r *C.reply, given *C.lowp_context, got *C.lowp_matrix, a, b *C.lowp_operand, product *C.lowp_matmul_options, options *C.lowp_identify_options) {
	c := begin(r, given)
	defer c.end()
	p, o := c.product(got, a, b, product), sized(c, "the options", options)
	if p.groups != nil {
		c.failf(lowp.ErrUnsupported, "identify takes no groups or batch; a check finds the chip of such a product")
	}
	c.run(func(ctx context.Context) error {
		found, err := gemm.Identify(ctx, p.d, p.a, p.b[0], p.opt, gemm.IdentifyOptions{Samples: int(o.samples)})
		if err != nil {
			return err
		}
		var text strings.Builder
		outcome, table := wire.NewIdentification(found), tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		outcome.Print(table)
		err = table.Flush()
		c.wrong, c.text = len(found.Matches) == 0, strings.TrimSuffix(text.String(), "\n")
		return cmp.Or(err, report(c, outcome))
	})
}
