package tensorio

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/lowp/lowp/internal/host"
)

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

// fromFortran returns in row-major order an array whose first index varies
// fastest. It reads the file once, in order, and holds little but the result.
func (a *array) fromFortran() ([]byte, error) {
	dst, err := host.Make[byte](int(min(a.size, math.MaxInt)))
	if err != nil || len(dst) == 0 {
		return nil, err
	}
	rows, cols := flatten(a.shape)
	size := a.itemSize
	// Columns go a strip at a time, so that each cache line of the result is filled at once.
	width := min(max(16<<20/(rows*size), 1), 64, cols)
	strip, err := host.Make[byte](width * rows * size)
	if err != nil {
		return nil, err
	}
	src := bufio.NewReaderSize(io.NewSectionReader(a.stored, 0, a.size), viewBatch)
	for first := 0; first < cols; first += width {
		n := min(width, cols-first)
		if _, err := io.ReadFull(src, strip[:n*rows*size]); err != nil {
			return nil, err
		}
		for i := range rows {
			start, rest := 0, i // row i's place in a stored column: its index, reversed
			for _, d := range slices.Backward(a.shape[:len(a.shape)-1]) {
				start, rest = start*d+rest%d, rest/d
			}
			for j := range n {
				copy(dst[(i*cols+first+j)*size:][:size], strip[(j*rows+start)*size:])
			}
		}
	}
	return dst, nil
}
