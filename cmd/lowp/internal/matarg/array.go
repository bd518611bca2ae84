package matarg

import (
	"context"
	"fmt"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/tensorio"
)

// An Array is a tensor in memory.
type Array struct {
	lowp.Matrix // the last dimension is a row, and the others count rows
	Name        string
	Shape       []int
}

// Read returns the elements of the unscaled tensor that arg names.
func Read(ctx context.Context, arg string) (Array, error) {
	return With(ctx, arg, func(t tensorio.Tensor) (Array, error) {
		m, err := readTensor(ctx, t)
		return Array{m, t.Name(), t.Shape()}, err
	})
}

// readTensor is [tensorio.Tensor.Read] under a context.
func readTensor(ctx context.Context, t tensorio.Tensor) (lowp.Matrix, error) {
	if t.Format() != 0 {
		return t.Read() // for its refusal
	}
	m, err := t.ReadOperandContext(ctx)
	plain, _ := m.(lowp.Matrix)
	return plain, err
}

// ReadMatrix is [Read] for a tensor that must be a matrix, a row or a scalar.
func ReadMatrix(ctx context.Context, arg string) (lowp.Matrix, error) {
	return With(ctx, arg, func(t tensorio.Tensor) (lowp.Matrix, error) {
		if err := CheckMatrix(t); err != nil {
			return lowp.Matrix{}, err
		}
		return readTensor(ctx, t)
	})
}

// ReadFloats is [ReadMatrix] for a matrix that cannot be of integers. It says
// how to name the type of codes that were saved as such.
func ReadFloats(ctx context.Context, arg string) (lowp.Matrix, error) {
	m, err := ReadMatrix(ctx, arg)
	if example, unsigned := likelyCodes[m.Type()]; err == nil && unsigned {
		err = fmt.Errorf("%s: %w: %v is not a float type; if it holds codes, name theirs, as in FILE.npy:%v", arg, lowp.ErrType, m.Type(), example)
	}
	return m, err
}

// likelyCodes has the usual meaning of the unsigned integers in a .npy file.
var likelyCodes = map[lowp.Type]lowp.Type{lowp.U8: lowp.E4M3, lowp.U16: lowp.BF16}

// CheckValid refuses a valid region that is not inside a, or that would pass
// over the later matrices of a stack.
func (a Array) CheckValid(rows, cols int) error {
	if n := len(a.Shape); n > 2 && a.Rows() != a.Shape[n-2] {
		return fmt.Errorf("%w: a valid region needs one matrix, not the stack %v; pick one with an index", lowp.ErrShape, a.Shape)
	}
	if rows > a.Rows() || cols > a.Cols() {
		return fmt.Errorf("%w: the valid region %dx%d is not inside %v", lowp.ErrShape, rows, cols, a.Matrix)
	}
	return nil
}

// CheckMatrix refuses a stack of matrices, and says how to pick one.
func CheckMatrix(t tensorio.Tensor) error {
	shape := t.Shape()
	if n := len(shape) - 2; isStack(t) {
		return fmt.Errorf("%v: %w: %v is not a matrix; pick one with an index, as in %[1]v[0%[4]s]",
			t, lowp.ErrShape, shape, strings.Repeat(",0", n-1))
	}
	return nil
}

// CheckTyped refuses a .npy file of unsigned integers whose type the argument
// leaves out. Far more often than numbers they are codes of a type that numpy lacks.
func (s *Source) CheckTyped() error {
	if s.Container() != "npy" || s.selector != "" && s.selector[0] != '[' {
		return nil
	}
	t := s.Tensors()[0]
	example, unsigned := likelyCodes[t.Type()]
	if !unsigned {
		return nil
	}
	return fmt.Errorf("%v: %w: %s can be the codes of many types, so name one, as in %[1]v:%[4]v or %[1]v:%[5]v", t, lowp.ErrType, t.StoredAs(), example, t.Type())
}

// MayBeCodes reports whether [Source.CheckTyped] would refuse arg.
func MayBeCodes(ctx context.Context, arg string) bool {
	s, err := Open(ctx, arg)
	if err != nil {
		return false
	}
	defer func() { _ = s.Close() }() // nothing was read
	return s.CheckTyped() != nil
}
