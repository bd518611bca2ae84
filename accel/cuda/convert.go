//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"cmp"
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
)

func (b *backend) Convert(ctx context.Context, dst, src lowp.Matrix, mode lowp.Mode, opt cvt.Options) error {
	if err := cvt.CheckMatrix(dst, src, mode, opt); err != nil {
		return err
	}
	if err := b.admit(accel.Request{Op: accel.OpConvert, Dst: accel.EncodingOf(dst), A: accel.EncodingOf(src), Mode: mode}); err != nil {
		return err
	}
	var counts [4]int64 // in the order of the flags' bits
	err := b.do(ctx, func(c *call) {
		to, from := c.output(dst), c.input(src)
		if to.empty() || opt.Counts == nil && opt.Noise == nil {
			c.convert(to, from, mode)
			return
		}
		sink, l := c.sink("convert", to, from.typ, mode)
		tally := c.output(lowp.MatrixOf(1, len(counts), counts[:]))
		c.zero(tally)
		sink.counts = C.uint64_t(tally.At)
		if n, r := opt.Noise, &sink.rounder; n != nil {
			r.noise, r.noise_width, r.cut = C.uint64_t(c.input(lowp.MatrixOf(1, len(n.Bits), n.Bits)).At), C.int32_t(cmp.Or(n.Width, 32)), C.int32_t(n.Cut)
		}
		launch(c, portable, l, C.ConvertParams{sink: sink, src: c.view(from)})
	})
	if err == nil && opt.Counts != nil {
		*opt.Counts = cvt.Counts{Inexact: counts[0], Overflow: counts[1], Underflow: counts[2], NaN: counts[3]}
	}
	return err
}

// convert rounds src into dst: what it can with a vector kernel, and the rest with the general one.
func (c *call) convert(dst, src matrix, mode lowp.Mode) {
	if dst.dense() && src.dense() {
		dst, src = dst.flat(), src.flat()
	}
	if whole := dst.cols / mxBlock * mxBlock; whole > 0 && !dst.empty() && dst.aligned() && src.aligned() && vectorizes(dst.typ, src.typ, mode) {
		params, l := c.vector("convert", dst.columns(0, whole), src.columns(0, whole), operand{}, mode)
		launch(c, portable, l, params)
		dst, src = dst.columns(whole, dst.cols), src.columns(whole, src.cols)
	}
	if !dst.empty() {
		sink, l := c.sink("convert", dst, src.typ, mode)
		launch(c, portable, l, C.ConvertParams{sink: sink, src: c.view(src)})
	}
}
