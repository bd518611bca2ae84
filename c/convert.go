//go:build liblowp

package main

// #include "call.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/convert/job"
	"github.com/lowp/lowp/mx"
)

func (c *call) mode(round *C.char, saturate C.int64_t, seed, offset C.uint64_t) lowp.Mode {
	return lowp.Mode{Rounding: parse(c, "round", round, lowp.ParseRounding), Saturate: saturate > 0, Seed: uint64(seed), Offset: uint64(offset)}
}

//export goConvert
func goConvert(r *C.reply, given *C.lowp_context, dst, src *C.lowp_matrix, options *C.lowp_convert_options) {
	c := begin(r, given)
	defer c.end()
	to, from, o := c.matrix("dst", dst), c.matrix("src", src), sized(c, "the options", options)
	conversion := job.Conversion{
		Mode: c.mode(o.round, o.saturate, o.seed, o.offset), SaturateGiven: o.saturate != 0,
		Profile: parse(c, "profile", o.profile, cvt.ParseProfile), Options: cvt.Options{Workers: c.workers()},
	}
	if o.valid != nil {
		valid := unsafe.Slice(o.valid, 2)
		conversion.Valid = &ascend.Region{Rows: int(valid[0]), Cols: int(valid[1])}
	}
	if size := elements(from.Rows(), from.Cols()); size > briefWork || c.onDevice {
		c.convert(size, conversion, to, from)
	} else if c.err == nil { // with no closure, so that a small call leaves no garbage
		c.err = conversion.Run(context.Background(), accel.CPU(), to, from)
	}
}

func (c *call) convert(size float64, conversion job.Conversion, dst, src lowp.Matrix) {
	c.compute(size, false, func(ctx context.Context, b accel.Backend) error { return conversion.Run(ctx, b, dst, src) })
}

func (c *call) quantizer(options *C.lowp_quantize_options) mx.Options {
	o := sized(c, "the quantiser's options", options)
	if o.amax != 0 && o.global_scale != 0 {
		c.failf(lowp.ErrOption, "give amax or global_scale, not both")
	}
	if given := o.amax + o.global_scale; given != 0 && float32(given) == 0 {
		c.failf(lowp.ErrOption, "amax or global_scale is %v, which is no positive float32", given)
	}
	return mx.Options{
		Rule: parse(c, "rule", o.rule, mx.ParseRule), Recipe: parse(c, "profile", o.profile, mx.ParseRecipe),
		Search: o.search != 0, Amax: float32(o.amax), GlobalScale: float32(o.global_scale),
		Rounding: parse(c, "round", o.round, lowp.ParseRounding), Seed: uint64(o.seed), Offset: uint64(o.offset), Workers: c.workers(),
	}
}

//export goQuantize
func goQuantize(r *C.reply, given *C.lowp_context, dst *C.lowp_operand, src *C.lowp_matrix, options *C.lowp_quantize_options) {
	c := begin(r, given)
	defer c.end()
	to, from, opt := c.scaled("dst", dst), c.matrix("src", src), c.quantizer(options)
	refusesNaN := to.Scales().Type() != lowp.E8M0
	c.compute(elements(from.Rows(), from.Cols()), refusesNaN, func(ctx context.Context, b accel.Backend) error {
		err := b.Quantize(ctx, &to, from, opt)
		setGlobal(dst, to)
		return err
	})
}

//export goDequantize
func goDequantize(r *C.reply, given *C.lowp_context, dst *C.lowp_matrix, src *C.lowp_operand, options *C.lowp_convert_options) {
	c := begin(r, given)
	defer c.end()
	to, from, o := c.matrix("dst", dst), c.scaled("src", src), sized(c, "the options", options)
	if o.profile != nil || o.valid != nil {
		c.failf(lowp.ErrOption, "dequantising takes no profile and no valid region")
	}
	opt := mx.DequantizeOptions{Mode: c.mode(o.round, o.saturate, o.seed, o.offset), Workers: c.workers()}
	c.compute(elements(to.Rows(), to.Cols()), false, func(ctx context.Context, b accel.Backend) error { return b.Dequantize(ctx, to, from, opt) })
}
