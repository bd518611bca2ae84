//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/mx"
)

func (b *backend) Mul(ctx context.Context, d lowp.Matrix, x, y lowp.Operand, opt gemm.Options) error {
	if err := gemm.CheckMul(d, x, y, opt); err != nil {
		return err
	}
	if err := b.admit(accel.Request{
		Op: accel.OpMul, Dst: accel.EncodingOf(d), A: accel.EncodingOf(x), B: accel.EncodingOf(y),
		Mode: opt.Mode, Accumulate: opt.Accumulate, Epilogue: opt.Epilogue,
	}, x, y); err != nil {
		return err
	}
	return b.do(ctx, func(c *call) {
		p := product{
			d: c.output(d), bias: c.input(opt.Bias), rowScale: c.input(opt.RowScale), colScale: c.input(opt.ColScale),
			alpha: 1, beta: opt.Beta, mode: opt.Mode, cshuffle: opt.Epilogue == gemm.CShuffle,
		}
		if opt.Alpha != nil {
			p.alpha = float64(*opt.Alpha)
		}
		if opt.Beta != 0 {
			p.c = c.input(opt.C)
		}
		p.sum = sum{
			a: c.factor(x, opt.TransA, &p.alpha), b: c.factor(y, !opt.TransB, &p.alpha),
			m: d.Rows(), n: d.Cols(), k: x.Cols(), fastest: opt.Accumulate == gemm.Fastest,
		}
		if opt.TransA {
			p.k = x.Rows()
		}
		c.multiply(p)
	})
}

// factor brings an operand to the card, and moves any global scale into alpha.
func (c *call) factor(x lowp.Operand, transposed bool, alpha *float64) (result operand) {
	switch x := x.(type) {
	case lowp.Matrix:
		result.matrix = c.input(x)
	case mx.Matrix:
		result = c.scaled(x, c.input)
		if global, divides := x.Global(); divides {
			*alpha /= float64(global)
		} else {
			*alpha *= float64(global)
		}
	}
	result.transposed = transposed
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
}

// fuses reports whether a matrix kernel can write D itself.
func (p product) fuses() bool {
	nearest := round.Resolve(p.d.typ, 0, p.mode.Rounding) == lowp.NearestEven && !p.mode.Saturate && p.mode.NaN == lowp.NaNKeep && p.mode.Quirks == 0
	bias := p.bias.absent() || wide(p.bias.typ) && p.bias.rows == 1 && !p.cshuffle
	return wide(p.d.typ) && p.d.aligned() && nearest && bias && float64(float32(p.alpha)) == p.alpha &&
		p.c.absent() && p.rowScale.absent() && p.colScale.absent()
}

// multiply takes the first route that suits the operands and does not refuse their values.
func (c *call) multiply(p product) {
	if p.d.empty() {
		return
	}
	if p.k == 0 {
		c.gate.open()
		c.finish(p, matrix{})
		return
	}
	var out output
	if p.fuses() {
		out = output{d: p.d, alpha: float32(p.alpha)}
		if !p.bias.absent() {
			out.bias = c.scratch(lowp.F32, 1, parallel.RoundUp(p.n, C.TILE_N))
			c.zero(out.bias)
			c.convert(out.bias.columns(0, p.n), p.bias, lowp.Mode{})
		}
	}
	for _, r := range routes {
		if c.do(c.ctx.Err); c.err != nil || !r.suits(c, p.sum, out) {
			continue
		}
		kept := len(c.borrowed)
		c.route = r.name
		c.gate.open()
		if sums := r.run(c, p.sum, out); !sums.absent() && !c.gate.refused() {
			c.finish(p, sums)
		}
		c.returnScratch(kept)
		if c.wait(); !c.gate.refused() {
			return
		}
	}
}

// finish writes D from the bare sums, unless the gate has been closed.
func (c *call) finish(p product, sums matrix) {
	vector := func(v matrix) C.Vector {
		return C.Vector{values: c.view(v), down: flag[C.int32_t](v.rows > 1), across: flag[C.int32_t](v.cols > 1)}
	}
	sink, l := c.sink("finish", p.d, 0, p.mode)
	launch(c, c.portable, l, C.FinishParams{
		sink: sink, sums: c.view(sums), c: c.view(p.c), bias: vector(p.bias), row_scale: vector(p.rowScale), col_scale: vector(p.colScale),
		gate: c.gate.params(), alpha: C.double(p.alpha), beta: C.float(p.beta), cshuffle: flag[C.int32_t](p.cshuffle),
	})
}
