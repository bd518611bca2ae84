package accel

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
)

// Preparer is the optional interface of a [Backend] that multiplies faster by weights in an order of its own.
type Preparer interface {
	// Prepare is the function [Prepare].
	Prepare(ctx context.Context, w lowp.Operand, opt gemm.Options) (lowp.Operand, error)
}

// Prepared is an operand in an order that only the back end which made it can read. It cannot be copied or cut.
type Prepared interface {
	lowp.Operand
	// Encoding returns that of the original.
	Encoding() Encoding
	// Release frees the memory.
	Release() error
}

// Prepare returns a copy of w, a [lowp.Matrix] or an mx.Matrix, in b's memory and made
// ready to be the B of many products. Only opt's TransB and Accumulate count, and only for
// speed: the result has w's shape and values, and takes its place in any product on b.
//
// It may be a [Prepared], or a plain copy, which is all that a back end that is no
// [Preparer] gives. Either way w is no longer needed, and the caller must [Release] the result.
func Prepare(ctx context.Context, b Backend, w lowp.Operand, opt gemm.Options) (lowp.Operand, error) {
	if p, ok := b.(Preparer); ok {
		return p.Prepare(ctx, w, opt)
	}
	return Upload(ctx, b, w)
}
