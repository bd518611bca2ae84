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
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/parallel"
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
	if opt != (mx.Options{Rule: opt.Rule, Block: opt.Block, Amax: opt.Amax, GlobalScale: opt.GlobalScale, Seed: opt.Seed, Offset: opt.Offset, Workers: opt.Workers}) {
		return &accel.UnsupportedError{Backend: name, Request: request, Reason: "it quantises by the default recipe, with no search or other rounding"}
	}
	return b.do(ctx, func(c *call) {
		// A source that is not wide becomes float32 first. Rounding to odd on the way changes no MX result.
		from, first := c.input(src), lowp.Mode{}
		if dst.Scales().Type() == lowp.E8M0 {
			first.Rounding = lowp.ToOdd
		}
		if !wide(from.typ) {
			singles := c.scratch(lowp.F32, from.rows, from.cols)
			c.convert(singles, from, first)
			from = singles
		}
		to := c.scaled(*dst, c.output)
		ratio, global := c.ratio(*dst, from, opt)
		if ratio.found == 0 || ratio.fixed != 0 {
			c.do(func() error { return dst.BeginWrite(global, false) })
			c.quantize(to, from, opt.Rule, ratio)
			return
		}
		// Only the card knows the global scale, and the host waits for it once all the work is queued.
		// No view gets here, so BeginWrite cannot refuse what has been written.
		c.quantize(to, from, opt.Rule, ratio)
		found := []float32{0}
		c.download(lowp.MatrixOf(1, 1, found), driver.Rows{At: driver.Address(ratio.found), Pitch: 4})
		c.fail(c.takeFault())
		c.do(func() error { return dst.BeginWrite(cmp.Or(found[0], 1), false) })
	})
}

// largestE4M3 is the largest scale of an NVFP4 block.
const largestE4M3 = 448

// ratio says how to choose scales that are not E8M0, and returns the global scale. If a scale is
// for the whole tensor and opt does not give it, this queues a pass over src that finds it.
func (c *call) ratio(dst mx.Matrix, src matrix, opt mx.Options) (_ C.Ratio, global float32) {
	if dst.Scales().Type() == lowp.E8M0 || src.empty() && opt.Amax == 0 && opt.GlobalScale == 0 {
		return C.Ratio{}, 1
	}
	f := format.Of(dst.Codes().Type())
	r := C.Ratio{fault: c.faultAt(badValue), largest: C.float(f.Float64(f.Max)), global: 1}
	perTensor := dst.Scales().Type() == lowp.F32 && dst.Block() == mx.Block{Rows: mx.Whole, Cols: mx.Whole}
	switch given := opt.Amax != 0 || opt.GlobalScale != 0; {
	case !perTensor && dst.Scales().Type() == lowp.F32:
		return r, 1
	case !given && perTensor:
		r.found, r.fixed = c.largestOver(src, r.largest), 1
		return r, 1
	case !given:
		r.found = c.largestOver(src, r.largest*largestE4M3)
		return r, 1
	}
	// Package mx works the scale out, for one element that stands for the tensor.
	opt.Block = dst.Block()
	model := try(c, func() (mx.Matrix, error) { return mx.Quantize(lowp.MatrixOf(1, 1, []float32{0}), dst.Format(), opt) })
	global, _ = model.Global()
	if r.global = C.float(global); perTensor {
		r.fixed = C.float(try(c, func() (float64, error) { return model.Scales().At(0, 0) }))
	}
	return r, global
}

// largestOver queues a pass over a wide matrix, and returns the address of its largest magnitude over the divisor.
func (c *call) largestOver(m matrix, divisor C.float) C.uint64_t {
	if m.dense() {
		m = m.flat()
	}
	quotient := c.scratch(lowp.F32, 1, 1)
	c.zero(quotient)
	blocks := min(parallel.Parts(m.rows*parallel.Parts(m.cols, 16), C.ELEMENT_THREADS), C.LARGEST_BLOCKS*c.device.Multiprocessors)
	launch(c, portable, driver.Launch{Kernel: "largest_" + storageNames[storage(m.typ)], Blocks: blocks, Threads: C.ELEMENT_THREADS},
		C.LargestParams{src: c.view(m), quotient: C.uint64_t(quotient.At), rows: C.int64_t(m.rows), cols: C.int64_t(m.cols), divisor: divisor})
	return C.uint64_t(quotient.At)
}

// scaled brings m's codes and scales to the card, as inputs or as outputs.
func (c *call) scaled(m mx.Matrix, place func(lowp.Matrix) matrix) operand {
	block := m.Block()
	return operand{matrix: place(m.Codes()), scales: place(m.Scales()), blockRows: min(block.Rows, maxSide), blockCols: min(block.Cols, maxSide)}
}

// int8Fraction is the number of fraction bits in an MXINT8 element.
const int8Fraction = 6

// ratioKernel returns the family of vector kernels that quantises to x under scales that are not E8M0, if there is one.
func ratioKernel(x operand, fixed bool) string {
	const maxRun, minRegion, maxRegion = 512, 512, 1 << 22
	size := min(x.blockRows, x.rows) * min(x.blockCols, x.cols)
	switch {
	case !x.aligned() || x.cols%mxBlock != 0 || !x.blocksOf(16) || x.typ == lowp.E2M1:
		return ""
	case fixed || x.blockRows == 1 && x.blockCols <= maxRun && x.blockCols < x.cols:
		return "ratio"
	case x.scales.typ == lowp.F32 && size >= minRegion && size <= maxRegion:
		return "region"
	}
	return ""
}

// quantize takes a wide src. The ratio is zero for E8M0 scales.
func (c *call) quantize(dst operand, src matrix, rule mx.Rule, ratio C.Ratio) {
	if dst.empty() {
		return
	}
	mode, family := lowp.Mode{Saturate: true}, ""
	if dst.scales.typ != lowp.E8M0 {
		family = ratioKernel(dst, ratio.fixed != 0)
	} else if dst.streams() {
		family = "quantize"
	}
	if family != "" && src.aligned() {
		params, l := c.vector(family, dst.matrix, src, dst, mode)
		if family == "region" {
			const perThread = 64
			params.rows, params.cols, params.dst, params.src = C.uint32_t(dst.rows), C.int64_t(dst.cols), c.view(dst.matrix), c.view(src)
			size := min(dst.blockRows, dst.rows) * min(dst.blockCols, dst.cols)
			l.Blocks, l.Threads = dst.scales.rows*dst.scales.cols, min(parallel.RoundUp(parallel.Parts(size, perThread), 32), C.ELEMENT_THREADS)
		}
		launch(c, portable, l, C.VectorQuantizeParams{vector: params, rule: scaleRule(dst.typ, rule), ratio: ratio, integers: flag[C.int32_t](dst.typ == lowp.I8)})
		return
	}
	sink, l := c.sink("quantize", dst.matrix, src.typ, mode)
	params := C.QuantizeParams{
		sink: sink, src: c.view(src), scales: c.view(dst.scales), rule: scaleRule(dst.typ, rule), ratio: ratio,
		block_rows: C.int32_t(dst.blockRows), block_cols: C.int32_t(dst.blockCols),
	}
	if dst.typ == lowp.I8 {
		params.shift = int8Fraction
	}
	first := l
	first.Kernel = "find_scales"
	launch(c, portable, first, params)
	launch(c, portable, l, params)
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
	case src.aligned() && src.cols%mxBlock == 0 && src.blocksOf(8) && (src.scales.typ == lowp.F32 || src.scales.typ.Bits() == 8) &&
		dst.aligned() && wide(dst.typ) && vectorizes(dst.typ, src.typ, mode):
		family := "dequantize"
		if global == 1 && src.streams() {
			family = "convert"
		}
		params, l := c.vector(family, dst, src.matrix, src, mode)
		params.global, params.divides = C.float(global), flag[C.int32_t](divides)
		params.src.table, params.nan[1] = c.operandParams(src).codes.table, params.nan[0]
		launch(c, portable, l, params)
	default:
		sink, l := c.sink("dequantize", dst, 0, mode)
		launch(c, portable, l, C.DequantizeParams{sink: sink, src: c.operandParams(src), global: C.float(global), divides: flag[C.int32_t](divides)})
	}
}
