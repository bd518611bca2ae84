//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/mx"
)

func (b *backend) Mul(ctx context.Context, d lowp.Matrix, x, y lowp.Operand, opt gemm.Options) error {
	if err := gemm.CheckMul(d, standIn(x), standIn(y), opt); err != nil {
		return err
	}
	if err := b.admitProduct(d, x, y, opt); err != nil {
		return err
	}
	return b.do(ctx, func(c *call) {
		p := c.product(c.output(d), x, opt)
		p.b = c.factor(y, !opt.TransB, &p.alpha)
		c.multiply(&p)
	})
}

// product brings all of a product but B to the card.
func (c *call) product(d matrix, a lowp.Operand, opt gemm.Options) product {
	p := product{
		d: d, bias: c.input(opt.Bias), rowScale: c.input(opt.RowScale), colScale: c.input(opt.ColScale),
		alpha: 1, beta: opt.Beta, mode: opt.Mode, cshuffle: opt.Epilogue == gemm.CShuffle,
	}
	if opt.Alpha != nil {
		p.alpha = float64(*opt.Alpha)
	}
	if opt.Beta != 0 {
		p.c = c.input(opt.C)
	}
	p.sum = sum{a: c.factor(a, opt.TransA, &p.alpha), m: d.rows, n: d.cols, k: a.Cols(), fastest: opt.Accumulate == gemm.Fastest}
	if opt.TransA {
		p.k = a.Rows()
	}
	return p
}

// factor brings an operand to the card, and moves any global scale into alpha.
func (c *call) factor(x lowp.Operand, transposed bool, alpha *float64) (result operand) {
	global, divides := float32(1), false
	switch x := x.(type) {
	case lowp.Matrix:
		result.matrix = c.input(x)
	case mx.Matrix:
		result = c.scaled(x, c.input)
		global, divides = x.Global()
	case *prepared:
		c.checkHeld(x)
		result, global, divides = x.operand, x.global, x.divides
	}
	if divides {
		*alpha /= float64(global)
	} else {
		*alpha *= float64(global)
	}
	result.transposed = result.transposed != transposed
	return result
}

// product is a whole call on the card. Of its matrices, only d must be present.
type product struct {
	sum
	d, c, bias, rowScale, colScale matrix
	alpha                          float64
	beta                           float32
	mode                           lowp.Mode
	cshuffle                       bool
	grouping                       // of a grouped product, whose b is the first group's
}

// nearest reports whether D is of a type that the hardware rounds to, and in its mode.
func (p *product) nearest() bool {
	return wide(p.d.typ) && round.Resolve(p.d.typ, 0, p.mode.Rounding) == lowp.NearestEven && !p.mode.Saturate && p.mode.NaN == lowp.NaNKeep && p.mode.Quirks == 0
}

// fuses reports whether a kernel that knows only alpha and a bias can write D itself.
func (p *product) fuses() bool {
	bias := p.bias.absent() || wide(p.bias.typ) && p.bias.rows == 1 && !p.cshuffle
	return p.nearest() && p.d.aligned() && bias && float64(float32(p.alpha)) == p.alpha && p.c.absent() && p.rowScale.absent() && p.colScale.absent()
}

// multiply takes the first route that suits the operands and does not refuse their values.
func (c *call) multiply(p *product) {
	if p.d.empty() {
		return
	}
	if p.k == 0 {
		c.gate.open()
		c.finish(p, matrix{})
		return
	}
	for _, r := range routes {
		if c.do(c.ctx.Err); c.err != nil || !r.suits(c, p) {
			continue
		}
		kept := len(c.borrowed)
		c.route = r.name
		c.gate.open()
		r.run(c, p)
		c.returnScratch(kept)
		asTheyLie := wide(p.a.typ) && p.a.ready(p.b.typ) && p.b.ready(p.a.typ) // such 16-bit values need no check
		if r.checks && !asTheyLie {
			if c.wait(); c.gate.closed() {
				continue
			}
		}
		if !c.gate.refused() {
			return
		}
	}
}

// finish writes D from the bare sums, unless the gate has been closed.
func (c *call) finish(p *product, sums matrix) {
	vector := func(v matrix) C.Vector {
		return C.Vector{values: c.view(v), down: flag[C.int32_t](v.rows > 1), across: flag[C.int32_t](v.cols > 1)}
	}
	sink, l := c.sink("finish", p.d, 0, p.mode)
	launch(c, portable, l, C.FinishParams{
		sink: sink, sums: c.view(sums), c: c.view(p.c), bias: vector(p.bias), row_scale: vector(p.rowScale), col_scale: vector(p.colScale),
		gate: c.gate.params(), alpha: C.double(p.alpha), beta: C.float(p.beta), cshuffle: flag[C.int32_t](p.cshuffle),
	})
}
