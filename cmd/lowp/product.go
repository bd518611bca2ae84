package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
)

// productFlags are the flags that say what is multiplied.
type productFlags struct {
	a, b               matarg.Scaling
	transA, transB     bool
	c, bias            string
	rowScale, colScale string
	alpha, beta        *float32
}

func (f *productFlags) register(cmd *cobra.Command) {
	scalingFlags(cmd, &f.a, "a-", "A")
	scalingFlags(cmd, &f.b, "b-", "B")
	cmd.Flags().BoolVar(&f.transA, "trans-a", false, "A is stored KxM")
	cmd.Flags().BoolVar(&f.transB, "trans-b", false, "B is stored NxK, as weights are")
	fileFlag(cmd, &f.c, "c", "MATRIX", "add beta times this MxN matrix")
	fileFlag(cmd, &f.bias, "bias", "VECTOR", "add these N values to every row; integers join an integer sum, before the scales")
	fileFlag(cmd, &f.rowScale, "row-scale", "VECTOR", "multiply the product's rows by these M values, or by one")
	fileFlag(cmd, &f.colScale, "col-scale", "VECTOR", "then multiply its columns by these N values, or by one")
	byDefault("1", parsedFlag(cmd, &f.alpha, parseFloat32, "alpha", "X", "the factor of the product"))
	parsedFlag(cmd, &f.beta, parseFloat32, "beta", "X", "the factor of C (default: 1 with --c)")
}

// load reads the operands, and returns the options that the flags stand for.
func (f *productFlags) load(ctx context.Context, argA, argB string) (a, b lowp.Operand, opt gemm.Options, err error) {
	if opt, err = f.options(ctx); err == nil {
		a, err = f.a.ReadOperand(ctx, argA, f.transA)
	}
	if err == nil {
		b, err = f.b.ReadOperand(ctx, argB, !f.transB)
	}
	if err == nil {
		err = f.checkInner(a, b)
	}
	return a, b, opt, err
}

// options reads the inputs other than A and B.
func (f *productFlags) options(ctx context.Context) (opt gemm.Options, err error) {
	opt = gemm.Options{TransA: f.transA, TransB: f.transB, Alpha: f.alpha}
	if f.beta != nil {
		opt.Beta = *f.beta
	} else if f.c != "" {
		opt.Beta = 1
	}
	if f.c == "" && opt.Beta != 0 {
		return opt, fmt.Errorf("%w: --beta %v needs --c", lowp.ErrOption, opt.Beta)
	}
	read := func(dst *lowp.Matrix, arg string) {
		if err == nil && arg != "" {
			*dst, err = matarg.ReadFloats(ctx, arg)
		}
	}
	read(&opt.C, f.c)
	read(&opt.Bias, f.bias)
	read(&opt.RowScale, f.rowScale)
	read(&opt.ColScale, f.colScale)
	return opt, err
}

// sides returns the shape of an operand as it enters the product.
func sides(m lowp.Operand, transposed bool) (rows, cols int) {
	if transposed {
		return m.Cols(), m.Rows()
	}
	return m.Rows(), m.Cols()
}

// checkInner words a mismatch in terms of the flags, before D is allocated.
func (f *productFlags) checkInner(a, b lowp.Operand) error {
	m, k := sides(a, f.transA)
	inner, n := sides(b, f.transB)
	if k == inner {
		return nil
	}
	hint := ""
	switch {
	case k == n && f.transB:
		hint = "; they would without --trans-b"
	case k == n:
		hint = "; they would with --trans-b"
	}
	return fmt.Errorf("%w: op(A) is %dx%d and op(B) is %dx%d, so the inner dimensions %d and %d do not match%s", lowp.ErrShape, m, k, inner, n, k, inner, hint)
}

// inputs returns the arguments that the product must not replace. C is not among
// them if it is a whole file, since updating it in place is a usual thing to do.
func (f *productFlags) inputs(ctx context.Context, argA, argB string) []string {
	args := []string{argA, argB, f.a.Scales, f.b.Scales, f.bias, f.rowScale, f.colScale}
	if !matarg.IsWholeFile(ctx, f.c) {
		args = append(args, f.c)
	}
	return args
}
