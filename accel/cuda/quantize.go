//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"cmp"
	"context"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/mx"
)

func (b *backend) Quantize(ctx context.Context, dst *mx.Matrix, src lowp.Matrix, opt mx.Options) error {
	if err := mx.CheckQuantize(dst, src, opt); err != nil {
		return err
	}
	request := accel.Request{Op: accel.OpQuantize, Dst: accel.EncodingOf(*dst), A: accel.EncodingOf(src)}
	if err := b.admit(request, src); err != nil {
		return err
	}
	if opt != (mx.Options{Rule: opt.Rule, Block: opt.Block, Amax: opt.Amax, Seed: opt.Seed, Offset: opt.Offset, Workers: opt.Workers}) {
		return &accel.UnsupportedError{Backend: name, Request: request, Reason: "it quantises by a rule alone, with no recipe, search or other rounding"}
	}
	err := b.do(ctx, func(c *call) { c.quantize(c.scaled(*dst, c.output), c.input(src), opt.Rule) })
	if err == nil {
		err = dst.BeginWrite(1, false) // there is no global scale
	}
	return err
}

// scaled brings m's codes and scales to the card, as inputs or as outputs.
func (c *call) scaled(m mx.Matrix, place func(lowp.Matrix) matrix) operand {
	block := m.Block()
	return operand{matrix: place(m.Codes()), scales: place(m.Scales()), blockRows: min(block.Rows, maxSide), blockCols: min(block.Cols, maxSide)}
}

// int8Fraction is the number of fraction bits in an MXINT8 element.
const int8Fraction = 6

func (c *call) quantize(dst operand, src matrix, rule mx.Rule) {
	if dst.empty() {
		return
	}
	if !wide(src.typ) { // rounding to odd on the way changes no result
		singles := c.scratch(lowp.F32, src.rows, src.cols)
		c.convert(singles, src, lowp.Mode{Rounding: lowp.ToOdd})
		src = singles
	}
	mode := lowp.Mode{Saturate: true}
	if dst.streams() && src.aligned() && dst.typ != lowp.I8 {
		params, l := c.vector("quantize", dst.matrix, src, dst.scales, mode)
		launch(c, c.portable, l, C.VectorQuantizeParams{vector: params, rule: scaleRule(dst.typ, rule)})
		return
	}
	sink, l := c.sink("quantize", dst.matrix, src.typ, mode)
	params := C.QuantizeParams{
		sink: sink, src: c.view(src), scales: c.view(dst.scales), rule: scaleRule(dst.typ, rule),
		block_rows: C.int32_t(dst.blockRows), block_cols: C.int32_t(dst.blockCols),
	}
	if dst.typ == lowp.I8 {
		params.shift = int8Fraction
	}
	first := l
	first.Kernel = "find_scales"
	launch(c, c.portable, first, params)
	launch(c, c.portable, l, params)
}

// scaleRule writes a rule as integer arithmetic on the float32 bits of a block's largest magnitude.
func scaleRule(element lowp.Type, rule mx.Rule) C.Rule {
	const binade, infinity = 1 << 23, 0x7F800000
	f := format.Of(element)
	largest, mant := float32(f.Float64(f.Max)), f.Mant
	if element == lowp.I8 {
		largest, mant = largest/(1<<int8Fraction), int8Fraction
	}
	var add, firstNaN uint32 = 0, infinity
	switch rule {
	case mx.Ceil:
		add = binade - 1
	case mx.RCeil:
		add = binade - 1 - math.Float32bits(largest)%binade
	case mx.Even:
		add = binade / 2 >> mant
		firstNaN -= add
	}
	lastZero := uint32(f.Emax+1)*binade - add - 1
	if rule == mx.RCeil { // its quotient is subnormal here, and so rounds more coarsely
		for lastZero = math.Float32bits(largest * 0x1p-127); math.Float32frombits(lastZero+1)/largest <= 0x1p-127; {
			lastZero++
		}
	}
	return C.Rule{add: C.uint32_t(add), emax: C.uint32_t(f.Emax), last_zero: C.uint32_t(lastZero), first_nan: C.uint32_t(firstNaN)}
}

func (b *backend) Dequantize(ctx context.Context, dst lowp.Matrix, src mx.Matrix, opt mx.DequantizeOptions) error {
	request := accel.Request{Op: accel.OpDequantize, Dst: accel.EncodingOf(dst), A: accel.EncodingOf(src), Mode: opt.Mode}
	if err := cmp.Or(mx.CheckDequantize(dst, src, opt), b.admit(request, src)); err != nil {
		return err
	}
	global, divides := src.Global()
	return b.do(ctx, func(c *call) { c.dequantize(c.output(dst), c.scaled(src, c.input), global, divides, opt.Mode) })
}

func (c *call) dequantize(dst matrix, src operand, global float32, divides bool, mode lowp.Mode) {
	switch {
	case dst.empty():
	case global == 1 && src.streams() && dst.aligned() && wide(dst.typ) && vectorizes(dst.typ, src.typ, mode):
		params, l := c.vector("convert", dst, src.matrix, src.scales, mode)
		params.src.table, params.nan[1] = c.operandParams(src).codes.table, params.nan[0]
		launch(c, c.portable, l, params)
	default:
		sink, l := c.sink("dequantize", dst, 0, mode)
		launch(c, c.portable, l, C.DequantizeParams{sink: sink, src: c.operandParams(src), global: C.float(global), divides: flag[C.int32_t](divides)})
	}
}
