// Package accel puts conversion, quantisation and the matrix product behind one
// interface, so that a program can move them to other hardware by changing the
// line that makes its [Backend]:
//
//	b := accel.CPU()
//	b, err := cuda.Open(cuda.Options{})
//
// A back end takes the same matrices and options as packages cvt, mx and gemm.
// Conversion and quantisation give the same bits on all of them, and a product
// stays inside the bound that [Backend.Accumulator] states. What a back end
// cannot do is an [UnsupportedError], and never a different result;
// [WithFallback] sends such work to the CPU.
//
// Package acceltest checks a back end against these rules.
package accel

import (
	"context"
	"errors"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// Backend is hardware that runs lowp's operations. Its methods may be called
// from many goroutines, and return when their work is done.
//
// Each matrix argument may be in host memory or in this back end's own, in any
// mix. Host matrices are moved there and back by every call, so [Upload] those
// that are used more than once. Bad arguments and unsupported requests are
// refused before anything is written; after any other error, a cancellation
// among them, the output is undefined.
//
// Others implement this interface, so it will never gain a method. Later
// operations come as optional interfaces, as [Timer] does, which a caller finds by
// type assertion. The arguments can grow: there may be new types, formats, options
// and accumulations. A back end should therefore list what it serves, and refuse
// all else with an [UnsupportedError].
type Backend interface {
	// Name returns the kind of back end, such as "cpu" or "cuda".
	Name() string
	// Device describes the hardware to a person.
	Device() string

	// Supports returns nil, or the [UnsupportedError] that a call of this kind would.
	// A call may still be refused for its size.
	Supports(r Request) error
	// Accumulator describes how sums are kept under [gemm.Fast] or [gemm.Fastest].
	// [gemm.Bound] turns it into the interval that each output lands in.
	Accumulator(a gemm.Accumulation) gemm.Accumulator

	// Alloc returns a matrix of zero bits in the back end's memory. Its stride is the back end's choice.
	Alloc(t lowp.Type, rows, cols int) (lowp.Matrix, error)
	// Release frees the memory that m, or a view of it, got from Alloc. The
	// garbage collector does not. A host matrix is left alone.
	Release(m lowp.Matrix) error
	// Copy copies the bytes of src's rows to dst, which has the same type and shape.
	Copy(ctx context.Context, dst, src lowp.Matrix) error

	// Convert is [cvt.Matrix].
	Convert(ctx context.Context, dst, src lowp.Matrix, mode lowp.Mode, opt cvt.Options) error
	// Quantize is [mx.QuantizeInto].
	Quantize(ctx context.Context, dst *mx.Matrix, src lowp.Matrix, opt mx.Options) error
	// Dequantize is [mx.DequantizeInto].
	Dequantize(ctx context.Context, dst lowp.Matrix, src mx.Matrix, opt mx.DequantizeOptions) error
	// Mul is [gemm.Mul]. It may refuse an operand that is neither a [lowp.Matrix]
	// nor an [mx.Matrix], such as a pointer to one or a [gemm.Prepared].
	Mul(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error

	// Close frees all that the back end holds, its matrices included. A second Close does nothing.
	Close() error
}

// Timer is the optional interface of a [Backend] that can time work with its device's own clock.
type Timer interface {
	// Time empties the device's caches, calls f, and returns the time from the
	// start of the first work that f gave the device to the end of the last.
	// Nothing else should use the back end meanwhile.
	Time(f func() error) (time.Duration, error)
}

// Grouper is the optional interface of a [Backend] that has grouped products.
type Grouper interface {
	// MulGrouped is [gemm.MulGrouped]. The groups' list may be in the back end's memory. Each group lies
	// inside the bound of the back end's accumulator, but need not have the bits of a separate call.
	MulGrouped(ctx context.Context, d lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups gemm.Groups, opt gemm.Options) error
}

// The causes of a back end's errors, for [errors.Is].
var (
	// ErrUnavailable reports a back end that this build or machine lacks, or that has been closed.
	ErrUnavailable = errors.New("back end unavailable")
	// ErrOutOfMemory reports that the device's memory ran out. The back end stays usable.
	ErrOutOfMemory = errors.New("out of device memory")
	// ErrReleased reports a matrix whose memory the back end does not hold.
	ErrReleased = errors.New("the memory was released, or is another back end's")
)
