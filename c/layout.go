//go:build liblowp

package main

// #include "call.h"
import "C"

import (
	"context"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/layout"
)

// layout returns that of m, which is one matrix or a batch.
func (c *call) layout(m *C.lowp_matrix, name *C.char, options *C.lowp_layout_options) layout.Layout {
	m, o := need(c, "the matrix", m), sized(c, "the layout's options", options)
	order, t := parse(c, "layout", need(c, "the layout", name), layout.ParseOrder), c.typeOf("the matrix", m)
	batch := max(o.batch, 1)
	if m.rows%batch != 0 {
		c.failf(lowp.ErrShape, "%d rows are not a batch of %d matrices", m.rows, batch)
	}
	l, err := layout.New(order, t, int(m.rows/batch), int(m.cols), layout.Options{
		PadRows: int(o.pad_rows), PadCols: int(o.pad_cols), C0: int(o.c0), Stride: int(o.stride), Batch: int(o.batch), RepeatFirst: o.repeat_first != 0,
	})
	c.fail(err)
	return l
}

func (c *call) image(l layout.Layout, data unsafe.Pointer, size C.size_t) lowp.Matrix {
	if c.err == nil && int(size) != l.Size() {
		c.failf(lowp.ErrShape, "the image has %d bytes, but %v takes %d", size, l, l.Size())
	}
	t, rows, cols := l.ImageShape()
	return lowp.MatrixOfBytes(t, rows, cols, c.memory("the image", data, size))
}

//export goDescribeImage
func goDescribeImage(r *C.reply, given *C.lowp_context, image, m *C.lowp_matrix, name *C.char, options *C.lowp_layout_options) {
	c := begin(r, given)
	defer c.end()
	*need(c, "the image", image) = c.described(c.layout(m, name, options).ImageShape())
}

//export goPack
func goPack(r *C.reply, given *C.lowp_context, image unsafe.Pointer, size C.size_t, src *C.lowp_matrix, name *C.char, options *C.lowp_layout_options) {
	c := begin(r, given)
	defer c.end()
	l := c.layout(src, name, options)
	to, from := c.image(l, image, size), c.matrix("src", src)
	c.runSized(elements(to.Rows(), to.Cols()), func(ctx context.Context) error { return l.PackIntoContext(ctx, to, from) })
}

//export goUnpack
func goUnpack(r *C.reply, given *C.lowp_context, dst *C.lowp_matrix, image unsafe.Pointer, size C.size_t, name *C.char, options *C.lowp_layout_options) {
	c := begin(r, given)
	defer c.end()
	l := c.layout(dst, name, options)
	to, from := c.matrix("dst", dst), c.image(l, image, size)
	c.runSized(elements(from.Rows(), from.Cols()), func(ctx context.Context) error { return l.UnpackIntoContext(ctx, to, from) })
}
