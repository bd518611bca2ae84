package lowp

import (
	"errors"

	"github.com/lowp/lowp/internal/enum"
	"github.com/lowp/lowp/internal/host"
)

// The causes of errors, for [errors.Is]. The message of an error that wraps
// one names the argument and the numbers.
var (
	// ErrShape reports sizes, strides or buffer lengths that do not fit
	// each other, or a result that does not fit the machine's memory.
	ErrShape = host.ErrShape
	// ErrType reports an unknown element type, or one that cannot serve where it is given.
	ErrType = errors.New("bad type")
	// ErrOverlap reports an output that shares memory with an input.
	ErrOverlap = errors.New("buffers overlap")
	// ErrOption reports an option or a name that is unknown, out of range or at odds with another.
	ErrOption = enum.ErrOption
	// ErrValue reports data for which an operation defines no result.
	ErrValue = errors.New("bad value")
	// ErrUnsupported reports a valid request that a back end, a chip or a
	// vendor's profile cannot serve. It is [errors.ErrUnsupported].
	ErrUnsupported = errors.ErrUnsupported
)
