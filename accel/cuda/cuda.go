// Package cuda is the back end for NVIDIA cards from sm_80 on, tuned for Hopper.
//
// It builds with a C compiler alone: the driver (release 535 or later) is loaded
// at run time, and the kernels are embedded as PTX. cuBLASLt 12 or 13 is used for plain
// products if the dynamic loader finds it. Without cgo, Linux, a driver or a
// card, [Open] returns [accel.ErrUnavailable].
//
// It converts between the common types in all modes, quantises to and from the named
// formats, and multiplies under gemm.Fast and gemm.Fastest. Calls on one back end
// take turns; those on a [Queue] do not wait for the card.
package cuda

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
)

//go:generate sh kernels/generate.sh

const name = "cuda"

// Options holds the choices of [Open].
type Options struct {
	// Device is the index of a card among those that CUDA_VISIBLE_DEVICES leaves.
	Device int
	// NoCuBLAS keeps to lowp's own kernels, so that the bits of a product do not
	// depend on what is installed.
	NoCuBLAS bool
	// Portable keeps to the kernels that run on every card, even on Hopper.
	Portable bool
}

// Open returns the back end for one card. It is also an [accel.Timer], an
// [accel.Preparer] and an [accel.Grouper].
//
// The first use of each kernel on a machine takes up to two seconds, in which the
// driver compiles it into its cache on disk.
func Open(opt Options) (accel.Backend, error) {
	b, err := open(opt)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %w", name, accel.ErrUnavailable, err)
	}
	return b, nil
}

// Queue is a back end whose calls return as soon as their work is in a stream, where
// it runs in order. It shares its card, matrices and prepared weights with the back
// end that it was made from, and has the same optional interfaces.
//
// Bad arguments are refused at once. What only the card can find, such as a bad list
// of groups in its memory, is reported by the next call that waits. Besides Wait, these do:
// Alloc, Release, Prepare, any call with a result in host memory, and a product
// or a quantisation that must look at its data first, as docs/backends.md lists them.
type Queue interface {
	accel.Backend
	// Wait returns when all the work in the stream is done, with any error that it met.
	Wait(ctx context.Context) error
}

// QueueOptions holds the choices of [NewQueue].
type QueueOptions struct {
	// Stream is the caller's CUstream or cudaStream_t, in the card's primary context, which
	// is the one that PyTorch uses. Zero is CUDA's default stream. Nil is the back end's
	// own, so that calls on the two run in the order in which they are made.
	// cudaStreamPerThread is refused.
	Stream *uintptr
}

// NewQueue returns a queue on a back end from [Open]. Closing it waits for its
// work and frees no matrix. Close it before its stream is destroyed.
func NewQueue(b accel.Backend, opt QueueOptions) (Queue, error) { return newQueue(b, opt) }

var errNotCUDA = fmt.Errorf("%s: %w: the back end is not from cuda.Open", name, lowp.ErrOption)

// Memory returns a handle, for [lowp.MatrixOn], to size bytes of the card's memory that
// someone else allocated, such as a PyTorch tensor's. They must stay allocated until
// the work that uses them is done; lowp never frees them. Overlaps between arguments
// are found only among views of one handle.
func Memory(address uintptr, size int) lowp.Handle { return foreign{address, size} }

type foreign struct {
	at   uintptr
	size int
}

func (f foreign) Size() int { return f.size }

// Address returns where m's first element lies on the card, for use by other libraries.
// It is zero for a matrix that is not in a card's memory.
func Address(m lowp.Matrix) uintptr {
	h, offset := m.Handle()
	if own, ok := h.(interface{ address() uintptr }); ok {
		return own.address() + uintptr(offset)
	}
	return 0
}

func (f foreign) address() uintptr { return f.at }
