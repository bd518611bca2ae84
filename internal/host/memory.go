// Package host asks the machine whether it has room for an allocation. Go's
// runtime ends the process when it runs out, so whatever a user's shape sizes is checked here first.
package host

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"runtime"
	"unsafe"
)

// ErrShape is lowp.ErrShape, which a size that does not fit the machine wraps.
var ErrShape = errors.New("bad shape")

// OwnsProcess is set by the command as it starts. Advice about pages stays on Go's heap
// after the buffer has gone, so the library gives none in anyone else's program.
var OwnsProcess bool

const (
	// maxAllocation is the limit where the system states none.
	maxAllocation = min(1<<40, math.MaxInt-7)
	// leastChecked is the size below which asking the system would cost more than the allocation.
	leastChecked = 32 << 20
)

// CheckMemory returns an error, which gives the bytes needed, if count items of
// size bytes cannot be allocated. Callers add what the memory was for.
func CheckMemory(count, size int) error {
	over, need := bits.Mul64(uint64(count), uint64(size))
	switch {
	case over != 0 || need > maxAllocation:
		return fmt.Errorf("%w: %.0f bytes are needed, over the limit of %d", ErrShape, float64(count)*float64(size), maxAllocation)
	case need < leastChecked || shortage(need, 0) == "":
		return nil
	}
	// Garbage counts against every limit until it is collected, and the heap then reuses its room.
	runtime.GC()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	if cause := shortage(need, heap.HeapIdle); cause != "" {
		return fmt.Errorf("%w: %d bytes are needed, and %s", ErrShape, need, cause)
	}
	return nil
}

// Make is make([]T, n) after [CheckMemory].
func Make[T any](n int) ([]T, error) {
	var item T
	if err := CheckMemory(n, int(unsafe.Sizeof(item))); err != nil {
		return nil, err
	}
	return make([]T, n), nil
}
