package lowptest

import (
	"cmp"
	"context"
	"errors"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
)

// Matmul fails the test unless got is a right result for [gemm.Mul] of a and b under
// opt, from a kernel with float32 accumulators. It needs no tolerance: see [golden.Check],
// whose report is its message. It reports whether got is right, and lets the test go on.
func Matmul(t TB, got lowp.Matrix, a, b lowp.Operand, opt gemm.Options) bool {
	t.Helper()
	r, err := golden.Check(context.Background(), got, a, b, opt, golden.CheckOptions{})
	return passes(t, r, err)
}

// Kernel runs a kernel on the inputs of a case without groups, and fails the test unless the
// result that it puts in d is right. Give the case the fill [golden.Probe], and it must be exact.
// Every bit of d starts as one, which in most floats is a NaN, so a kernel that adds to d or skips an output fails.
func Kernel(t TB, c golden.Matmul, kernel func(d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error) bool {
	t.Helper()
	a, b, opt, err := c.Inputs()
	var d lowp.Matrix
	if err == nil {
		d, err = lowp.NewMatrix(cmp.Or(c.OutType, lowp.F32).Packed(), c.M, c.N)
	}
	if err == nil && kernel == nil {
		err = errors.New("the kernel is nil")
	}
	if err != nil {
		return passes(t, golden.CheckReport{}, err)
	}
	for i := range d.Bytes() {
		d.Bytes()[i] = 0xFF
	}
	if err := kernel(d, a, b, opt); err != nil {
		t.Errorf("the kernel: %v", err)
		return false
	}
	r, err := c.Check(context.Background(), d, golden.CheckOptions{})
	return passes(t, r, err)
}

func passes(t TB, r golden.CheckReport, err error) bool {
	t.Helper()
	switch {
	case err != nil:
		t.Errorf("cannot check: %v", err)
	case !r.Pass:
		t.Errorf("%v", r)
	}
	return r.Pass
}
