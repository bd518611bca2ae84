package tensorio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// The limits on what a header may claim. The largest published checkpoints have
// a few hundred thousand tensors and headers of some tens of megabytes.
const (
	maxHeader     = 100_000_000 // bytes of JSON: a safetensors header, an index or a configuration
	maxNPYHeader  = 1<<16 - 1
	maxGGUFHeader = 1 << 28
	maxTensors    = 1 << 20 // also keys, in any one table
	maxDims       = 64
	maxElements   = 1 << 48
)

// ErrMalformed is wrapped by errors about a file that is damaged, contradicts
// itself or passes one of the limits.
var ErrMalformed = errors.New("malformed file")

// A malformedError matches ErrMalformed without repeating its words.
type malformedError struct{ error }

func (e malformedError) Unwrap() []error { return []error{ErrMalformed, e.error} }

func malformed(format string, args ...any) error {
	return malformedError{fmt.Errorf(format, args...)}
}

// An array is one tensor as a container stores it.
type array struct {
	name, path   string
	container    container.Kind
	dtype        string    // the container's name for the type
	typ          lowp.Type // zero if lowp cannot decode it, or if the file does not say
	itemSize     int       // bytes an element, in a .npy file
	shape        []int
	offset, size int64
	bigEndian    bool
	refusal      error       // why a member of a .npz has no type, shape or data
	stored       io.ReaderAt // the bytes as they lie in the file
	data         io.ReaderAt // the same in row-major order, each row starting on a byte
}

func (a *array) attach(file io.ReaderAt, offset int64) {
	a.stored = io.NewSectionReader(file, offset, a.size)
	a.data = a.stored
}

// setShape checks a header's dimensions and returns the number of elements.
func (a *array) setShape(dims []int64) (int64, error) {
	count, err := countElements(dims)
	if err != nil {
		return 0, err
	}
	a.shape = make([]int, len(dims))
	for i, d := range dims {
		a.shape[i] = int(d)
	}
	return count, nil
}

// countElements returns the product of dims. An empty tensor is held to the
// limits too, so that no partial product overflows later.
func countElements[T int | int64](dims []T) (int64, error) {
	if len(dims) > maxDims {
		return 0, fmt.Errorf("%w: %d dimensions; the limit is %d", lowp.ErrShape, len(dims), maxDims)
	}
	product := int64(1)
	for i, d := range dims {
		n := max(int64(d), 1)
		rows := i < len(dims)-1
		if d < 0 || n > math.MaxInt/8 || n > maxElements/product || rows && n*product > math.MaxInt {
			return 0, fmt.Errorf("%w: %v is negative or overflows; the limit is 2^48 elements", lowp.ErrShape, dims)
		}
		product *= n
	}
	if slices.Contains(dims, 0) {
		return 0, nil
	}
	return product, nil
}

// flatten returns a shape as a matrix: the last dimension is a row, and all the
// others count rows.
func flatten(shape []int) (rows, cols int) {
	rows, cols = 1, 1
	for _, d := range shape {
		rows, cols = rows*cols, d
	}
	return rows, cols
}

func (a *array) cols() int {
	_, cols := flatten(a.shape)
	return cols
}

// readRange reads part of a header, allocating only what the file holds.
func readRange(r *io.SectionReader, offset, n int64, what string) ([]byte, error) {
	if n > r.Size()-offset {
		return nil, malformed("truncated: %s ends at byte %d, but the file has %d bytes", what, offset+n, r.Size())
	}
	p := make([]byte, n)
	return p, readFull(r, p, offset)
}

func readFull(r io.ReaderAt, p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	n, err := r.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == io.EOF:
		return malformed("truncated: the data ends %d bytes early", len(p)-n)
	}
	return err
}

// lazyBytes is data that must be rearranged as a whole before any is read.
type lazyBytes func() ([]byte, error)

func inMemory(load func() ([]byte, error)) io.ReaderAt { return lazyBytes(sync.OnceValues(load)) }

func (load lazyBytes) ReadAt(p []byte, off int64) (int, error) {
	data, err := load()
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(data).ReadAt(p, off)
}

func (a *array) readStored() ([]byte, error) {
	if a.size > math.MaxInt/2 {
		return nil, fmt.Errorf("%d bytes do not fit in memory: %w", a.size, lowp.ErrUnsupported)
	}
	p := make([]byte, a.size)
	return p, readFull(a.stored, p, 0)
}

// fromFortran returns in row-major order an array whose first index varies fastest.
func (a *array) fromFortran() ([]byte, error) {
	src, err := a.readStored()
	if err != nil || len(src) == 0 {
		return nil, err
	}
	rows, cols := flatten(a.shape)
	size := a.itemSize
	dst := make([]byte, len(src))
	const strip = 64 // columns at a time, so that their cache lines serve the next rows too
	for first := 0; first < cols; first += strip {
		for i := range rows {
			start, rest := 0, i // row i's place in a stored column: its index, reversed
			for _, d := range slices.Backward(a.shape[:len(a.shape)-1]) {
				start, rest = start*d+rest%d, rest/d
			}
			for j := first; j < min(first+strip, cols); j++ {
				copy(dst[(i*cols+j)*size:][:size], src[(j*rows+start)*size:])
			}
		}
	}
	return dst, nil
}

// padRows returns one flat run of nibbles as rows that each start on a byte.
func (a *array) padRows() ([]byte, error) {
	src, err := a.readStored()
	if err != nil {
		return nil, err
	}
	rows, cols := flatten(a.shape)
	dst := make([]byte, rows*(cols+1)/2)
	for from := range rows * cols {
		to := from + from/cols
		dst[to/2] |= src[from/2] >> (from % 2 * 4) & 0xF << (to % 2 * 4)
	}
	return dst, nil
}
