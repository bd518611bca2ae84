package accel

import (
	"context"
	"errors"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/inplace"
	"github.com/lowp/lowp/mx"
)

// Upload returns a copy of x, a [lowp.Matrix] or an [mx.Matrix], in b's memory.
// The caller must [Release] it. To fill a matrix that exists, use [Backend.Copy].
func Upload[T lowp.Operand](ctx context.Context, b Backend, x T) (T, error) {
	return duplicate(ctx, b, b, x)
}

// Download returns a copy in host memory of x, which is in b's memory or the host's.
func Download[T lowp.Operand](ctx context.Context, b Backend, x T) (T, error) {
	return duplicate(ctx, b, CPU(), x)
}

// Release calls [Backend.Release] for each matrix, and for the codes and the
// scales of each block-scaled one. It follows pointers to either, and releases what [Prepare] gave.
func Release(b Backend, operands ...lowp.Operand) (err error) {
	if b == nil {
		return errNoBackend
	}
	for _, x := range operands {
		switch x := direct(x).(type) {
		case lowp.Matrix:
			err = errors.Join(err, b.Release(x))
		case mx.Matrix:
			err = errors.Join(err, b.Release(x.Codes()), b.Release(x.Scales()))
		case Prepared:
			err = errors.Join(err, x.Release())
		}
	}
	return err
}

var errNoBackend = fmt.Errorf("accel: %w: the back end is nil", lowp.ErrOption)

// direct returns the matrix that x points to, and any other operand as it is.
func direct(x lowp.Operand) lowp.Operand {
	if m, _ := x.(*lowp.Matrix); m != nil {
		return *m
	}
	if m, _ := x.(*mx.Matrix); m != nil {
		return *m
	}
	return x
}

// duplicate has b copy x into new memory of owner's.
func duplicate[T lowp.Operand](ctx context.Context, b, owner Backend, x T) (none T, err error) {
	if b == nil {
		return none, errNoBackend
	}
	var made []lowp.Operand
	clone := func(m lowp.Matrix) (twin lowp.Matrix) {
		if err == nil {
			twin, err = owner.Alloc(m.Type(), m.Rows(), m.Cols())
		}
		if err == nil {
			made, err = append(made, twin), b.Copy(ctx, twin, m)
		}
		return twin
	}
	var result lowp.Operand
	switch x := lowp.Operand(x).(type) {
	case lowp.Matrix:
		err = x.Check()
		result = clone(x)
	case mx.Matrix:
		err = x.Check()
		result = withGlobalOf(mx.Wrap(clone(x.Codes()), clone(x.Scales()), x.Block()), x)
	default:
		err = fmt.Errorf("accel: %w: %T is neither a lowp.Matrix nor an mx.Matrix", lowp.ErrType, x)
	}
	if err != nil {
		return none, errors.Join(err, Release(owner, made...))
	}
	return result.(T), nil
}

func withGlobalOf(m, model mx.Matrix) mx.Matrix {
	global, divides := model.Global()
	if divides {
		return m.WithGlobalDivisor(global)
	}
	return m.WithGlobal(global)
}

// CheckCopy returns the error that [Backend.Copy] gives for bad arguments. It is
// for the authors of back ends.
func CheckCopy(dst, src lowp.Matrix) error {
	if err := dst.Check(); err != nil {
		return fmt.Errorf("accel: dst: %w", err)
	}
	if err := src.Check(); err != nil {
		return fmt.Errorf("accel: src: %w", err)
	}
	var cause error
	switch {
	case dst.Type() != src.Type():
		cause = lowp.ErrType
	case dst.Rows() != src.Rows() || dst.Cols() != src.Cols():
		cause = lowp.ErrShape
	case inplace.Clash(dst, src):
		cause = lowp.ErrOverlap
	default:
		return nil
	}
	return fmt.Errorf("accel: %w: dst is %v and src is %v", cause, dst, src)
}
