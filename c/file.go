//go:build liblowp

package main

// #include "call.h"
import "C"

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// files has a *tensorio.File for each lowp_file. Numbers are never used again, so a stale one is an error.
var (
	files    sync.Map
	lastFile atomic.Int64
)

//export goOpen
func goOpen(r *C.reply, given *C.lowp_context, file *C.lowp_file, path *C.char) {
	c := begin(r, given)
	defer c.end()
	file, name := need(c, "the file", file), C.GoString(need(c, "the path", path))
	c.run(func(context.Context) error {
		f, err := tensorio.Open(name)
		if err != nil {
			return err
		}
		*file = C.lowp_file(lastFile.Add(1))
		files.Store(*file, f)
		c.text = strings.Join(f.Warnings(), "\n")
		return report(c, checkpoint.List(f))
	})
}

//export goClose
func goClose(r *C.reply, given *C.lowp_context, file C.lowp_file) {
	c := begin(r, given)
	defer c.end()
	if f, ok := files.LoadAndDelete(file); ok {
		c.fail(f.(*tensorio.File).Close())
	} else {
		c.failf(lowp.ErrOption, "the file is not open")
	}
	if c.err == nil { // a destructor or a garbage collector may close a file before another call's message is read
		r.quiet = 1
	}
}

func (c *call) tensor(file C.lowp_file, name *C.char, options *C.lowp_read_options) (t tensorio.Tensor) {
	const maxDimensions = 64
	o := sized(c, "the options", options)
	typ := parse(c, "type", o._type, lowp.ParseType)
	f, open := files.Load(file)
	if !open {
		c.failf(lowp.ErrOption, "the file is not open")
	} else if o.indices < 0 || o.indices > maxDimensions || o.indices > 0 && o.index == nil {
		c.failf(lowp.ErrOption, "there are %d indices at address %p", o.indices, o.index)
	}
	if c.err == nil {
		t, c.err = f.(*tensorio.File).Tensor(C.GoString(name))
	}
	if c.err == nil && typ != 0 {
		t, c.err = t.As(typ)
	}
	for i := 0; c.err == nil && i < int(o.indices); i++ {
		t, c.err = t.Index(int(unsafe.Slice(o.index, o.indices)[i]))
	}
	if c.err == nil {
		c.err = t.Err()
	}
	return t
}

// blockOf returns the block in which tensorio.Tensor.ReadOperand gives t. Rows that share no grid of
// tiles each get their own scales, and ReadScaledInto says so before it looks at its argument.
func blockOf(t tensorio.Tensor) mx.Block {
	if len(t.Shape()) == 2 && errors.Is(t.ReadScaledInto(nil), lowp.ErrShape) {
		return mx.Block{Rows: 1, Cols: t.Block().Cols}
	}
	return t.Block()
}

//export goDescribeTensor
func goDescribeTensor(r *C.reply, given *C.lowp_context, x *C.lowp_operand, file C.lowp_file, name *C.char, options *C.lowp_read_options) {
	c := begin(r, given)
	defer c.end()
	x, t := need(c, "the operand", x), c.tensor(file, name, options)
	switch {
	case c.err != nil:
		return
	case t.Format() == 0:
		*x = C.lowp_operand{codes: c.described(t.Type(), t.Rows(), t.Cols())}
	default:
		*x = c.describedScaled(t.Type(), t.Format().Scale(), t.Rows(), t.Cols(), blockOf(t))
	}
	c.fail(report(c, struct {
		Shape  []int     `json:"shape"`
		Format mx.Format `json:"format,omitzero"`
	}{append([]int{}, t.Shape()...), t.Format()}))
}

//export goRead
func goRead(r *C.reply, given *C.lowp_context, dst *C.lowp_operand, file C.lowp_file, name *C.char, options *C.lowp_read_options) {
	c := begin(r, given)
	defer c.end()
	to, t := c.operand("dst", dst), c.tensor(file, name, options)
	c.run(func(ctx context.Context) error {
		m, scaled := to.(mx.Matrix)
		switch {
		case !scaled:
			return t.ReadIntoContext(ctx, to.(lowp.Matrix))
		case blockOf(t) == t.Block():
			err := t.ReadScaledIntoContext(ctx, &m)
			setGlobal(dst, m)
			return err
		}
		stored, err := t.ReadOperandContext(ctx)
		if c.fail(err); err == nil {
			c.deliver(ctx, "dst", dst, to, stored)
		}
		return c.err
	})
}
