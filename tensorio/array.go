package tensorio

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/host"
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

// A causedError matches its causes without repeating their words.
type causedError struct {
	error
	causes []error
}

func (e causedError) Unwrap() []error { return append([]error{e.error}, e.causes...) }

func causedBy(err error, causes ...error) error { return &causedError{err, causes} }

func malformed(format string, args ...any) error {
	return causedBy(fmt.Errorf(format, args...), ErrMalformed)
}

// An array is one tensor as a container stores it.
type array struct {
	name         string
	header       *header   // of its file
	dtype        string    // the container's name for the type
	typ          lowp.Type // zero if lowp cannot decode it, or if the file does not say
	ggmlID       uint32    // the number of that type, in GGUF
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

// count returns the number of elements.
func (a *array) count() int64 {
	rows, cols := flatten(a.shape)
	return int64(rows) * int64(cols)
}

// readRange reads part of a header, allocating only what the file holds.
func readRange(r *io.SectionReader, offset, n int64, what string) ([]byte, error) {
	if n > r.Size()-offset {
		return nil, malformed("truncated: %s ends at byte %d, but the file has %d bytes", what, offset+n, r.Size())
	}
	p, err := host.Make[byte](int(n))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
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
