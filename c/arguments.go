//go:build liblowp

package main

// #include "call.h"
import "C"

import (
	"bytes"
	"fmt"
	"math"
	"sync"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda"
	"github.com/lowp/lowp/mx"
)

// sized copies a struct that starts with its size. An older header's lacks fields, which
// are then zero. A newer one's has more, which must be zero since nothing here follows them.
func sized[T any](c *call, what string, given *T) (own T) {
	if given == nil {
		return own
	}
	const word, largest = 8, 4096
	size := *(*C.size_t)(unsafe.Pointer(given))
	if size < word || size%word != 0 || size > largest {
		c.failf(lowp.ErrOption, "the size of %s is %d; set it to sizeof the struct", what, size)
		return own
	}
	theirs := unsafe.Slice((*byte)(unsafe.Pointer(given)), size)
	known := copy(unsafe.Slice((*byte)(unsafe.Pointer(&own)), unsafe.Sizeof(own)), theirs)
	if len(bytes.TrimRight(theirs[known:], "\x00")) > 0 {
		c.failf(lowp.ErrOption, "%s has a field set that lowp %s lacks", what, C.LOWP_VERSION)
	}
	return own
}

// parse reads a name. NULL gives the zero value, which is every option's default.
func parse[T any](c *call, what string, name *C.char, parser func(string) (T, error)) (value T) {
	if name == nil {
		return value
	}
	value, err := parser(C.GoString(name))
	if err != nil {
		c.fail(fmt.Errorf("%s: %w", what, err))
	}
	return value
}

// need returns p, or after an error a zero value to go on with.
func need[T any](c *call, what string, p *T) *T {
	if p == nil {
		c.failf(lowp.ErrOption, "%s is NULL", what)
		return new(T)
	}
	return p
}

// memory returns the caller's bytes.
func (c *call) memory(what string, data unsafe.Pointer, size C.size_t) []byte {
	if data == nil && size > 0 || size > math.MaxInt {
		c.failf(lowp.ErrShape, "%s has %d bytes at address %p", what, size, data)
		return nil
	}
	return unsafe.Slice((*byte)(data), size)
}

// optional is matrix for one that may be absent.
func (c *call) optional(what string, m *C.lowp_matrix) lowp.Matrix {
	if m._type == nil && m.data == nil {
		return lowp.Matrix{}
	}
	return c.matrix(what, m)
}

// namedTypes saves parsing the usual names, which would be much of a small call's time.
var namedTypes = func() map[string]lowp.Type {
	types := map[string]lowp.Type{}
	for _, t := range lowp.Types() {
		types[t.String()] = t
	}
	return types
}()

func (c *call) typeOf(what string, m *C.lowp_matrix) lowp.Type {
	if t, ok := namedTypes[C.GoString(m._type)]; ok {
		return t
	}
	if m._type == nil {
		c.failf(lowp.ErrType, "%s has no type", what)
	}
	return parse(c, what, m._type, lowp.ParseType)
}

func (c *call) matrix(what string, m *C.lowp_matrix) (view lowp.Matrix) {
	m = need(c, what, m)
	t, rows, cols := c.typeOf(what, m), int(m.rows), int(m.cols)
	if m.on_device != 0 {
		c.onDevice = true
		view = lowp.MatrixOn(cuda.Memory(uintptr(m.data), int(m.size)), t, rows, cols)
	} else {
		view = lowp.MatrixOfBytes(t, rows, cols, c.memory(what, m.data, m.size))
	}
	if m.stride != 0 {
		view = view.WithStride(int(m.stride))
	}
	return view
}

func (c *call) scaled(what string, x *C.lowp_operand) mx.Matrix {
	x = need(c, what, x)
	codes, scales := c.matrix(what, &x.codes), c.matrix(what+"'s matrix of scales", &x.scales)
	block := mx.Block{Rows: int(x.block_rows), Cols: int(x.block_cols)}
	if block == (mx.Block{}) {
		block = mx.Wrap(codes, scales, block).Format().Block()
	}
	m := mx.Wrap(codes, scales, block)
	switch {
	case x.global == C.LOWP_GLOBAL_MULTIPLIES:
		return m.WithGlobal(float32(x.global_scale))
	case x.global == C.LOWP_GLOBAL_DIVIDES:
		return m.WithGlobalDivisor(float32(x.global_scale))
	case x.global != C.LOWP_GLOBAL_NONE || x.global_scale != 0:
		c.failf(lowp.ErrOption, "%s has a global scale, so its global must be LOWP_GLOBAL_MULTIPLIES or LOWP_GLOBAL_DIVIDES", what)
	}
	return m
}

func (c *call) operand(what string, x *C.lowp_operand) lowp.Operand {
	x = need(c, what, x)
	if x.scales._type != nil || x.scales.data != nil {
		return c.scaled(what, x)
	}
	if x.block_rows != 0 || x.block_cols != 0 || x.global != C.LOWP_GLOBAL_NONE || x.global_scale != 0 {
		c.failf(lowp.ErrOption, "%s has a block or a global scale, but no scales", what)
	}
	return c.matrix(what, &x.codes)
}

// setGlobal tells the caller the global scale that lowp has given m.
func setGlobal(x *C.lowp_operand, m mx.Matrix) {
	switch scale, divides := m.Global(); {
	case divides:
		x.global, x.global_scale = C.LOWP_GLOBAL_DIVIDES, C.double(scale)
	case scale != 1:
		x.global, x.global_scale = C.LOWP_GLOBAL_MULTIPLIES, C.double(scale)
	default:
		x.global, x.global_scale = C.LOWP_GLOBAL_NONE, 0
	}
}

var typeNamed [len(C.type_names)]sync.Once

// described returns a matrix with no gaps and no memory yet.
func (c *call) described(t lowp.Type, rows, cols int) C.lowp_matrix {
	if c.fail(lowp.MatrixOn(cuda.Memory(0, math.MaxInt), t, rows, cols).Check()); c.err != nil {
		return C.lowp_matrix{}
	}
	name := &C.type_names[t]
	typeNamed[t].Do(func() { copy(unsafe.Slice((*byte)(unsafe.Pointer(name)), len(name)-1), t.String()) })
	return C.lowp_matrix{size: C.size_t(rows * t.RowBytes(cols)), _type: &name[0], rows: C.int64_t(rows), cols: C.int64_t(cols)}
}

// describedScaled is described for codes and their scales.
func (c *call) describedScaled(element, scale lowp.Type, rows, cols int, block mx.Block) C.lowp_operand {
	scaleRows, scaleCols := block.ScaleShape(rows, cols)
	return C.lowp_operand{
		codes: c.described(element, rows, cols), scales: c.described(scale, scaleRows, scaleCols),
		block_rows: C.int64_t(block.Rows), block_cols: C.int64_t(block.Cols),
	}
}

//export goDescribe
func goDescribe(r *C.reply, given *C.lowp_context, x *C.lowp_operand, name *C.char, rows, cols C.int64_t, blockName *C.char) {
	c := begin(r, given)
	defer c.end()
	x, text := need(c, "the operand", x), C.GoString(need(c, "the type", name))
	block := parse(c, "block", blockName, mx.ParseBlock)
	t, typeErr := lowp.ParseType(text)
	if typeErr == nil {
		if *x = (C.lowp_operand{codes: c.described(t, int(rows), int(cols))}); blockName != nil {
			c.failf(lowp.ErrOption, "%v has no scales, and so no block", t)
		}
		return
	}
	f, formatErr := mx.ParseFormat(text)
	if formatErr != nil {
		c.fail(fmt.Errorf("%w. Nor is it a block-scaled format, such as %v", typeErr, mx.Formats()))
	}
	if blockName == nil {
		block = f.Block()
	}
	*x = c.describedScaled(f.Element(), f.Scale(), int(rows), int(cols), block)
}

//export goGuessBlock
func goGuessBlock(r *C.reply, given *C.lowp_context, x *C.lowp_operand) {
	c := begin(r, given)
	defer c.end()
	x = need(c, "the operand", x)
	scale, shape := c.typeOf("the matrix of scales", &x.scales), []int{int(x.scales.rows), int(x.scales.cols)}
	block, err := mx.GuessBlock(int(x.codes.rows), int(x.codes.cols), scale, shape, false)
	if c.fail(err); c.err == nil {
		x.block_rows, x.block_cols = C.int64_t(block.Rows), C.int64_t(block.Cols)
	}
}
