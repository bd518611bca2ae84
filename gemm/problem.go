package gemm

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/parallel"
)

var errNilContext = fmt.Errorf("%w: the context is nil", lowp.ErrOption)

// newProblem checks a product on host memory, and leaves only its routes to be chosen.
func newProblem(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options) (matmul.Problem, error) {
	if ctx == nil {
		return matmul.Problem{}, errNilContext
	}
	args, err := check(d, a, b, &opt)
	if err != nil {
		return matmul.Problem{}, err
	}
	if err := d.CheckHost(); err != nil {
		return matmul.Problem{}, fmt.Errorf("matrix D: %w", err)
	}
	for _, in := range args.inputs {
		if h, _ := in.matrix.Handle(); h != nil {
			return matmul.Problem{}, fmt.Errorf("%s: %w", in.name, in.matrix.CheckHost())
		}
	}
	workers, err := parallel.Workers(opt.Workers)
	p := matmul.Problem{
		M: args.m, N: args.n, K: args.k, A: args.a.surveyed(!opt.TransA), B: args.b.surveyed(opt.TransB), D: convert.GridOf(d),
		Alpha: 1, Beta: opt.Beta, C: matmul.TermOf(opt.C), Bias: matmul.TermOf(opt.Bias),
		RowScale: matmul.TermOf(opt.RowScale), ColScale: matmul.TermOf(opt.ColScale),
		CShuffle: opt.Epilogue == CShuffle, Mode: opt.Mode, Workers: workers, Share: workers, BatchRows: args.m,
	}
	if opt.Alpha != nil {
		p.Alpha = *opt.Alpha
	}
	return p, err
}

// multiply computes p under an accumulation.
func multiply(ctx context.Context, p matmul.Problem, acc Accumulation) (err error) {
	if acc == nil {
		acc = Fast
	}
	if p.Routes, err = acc.routes(ctx, p); err != nil {
		return err
	}
	return matmul.Run(ctx, &p)
}

// wrap names the package in an error.
func wrap(err error) error {
	if err != nil {
		return fmt.Errorf("gemm: %w", err)
	}
	return nil
}
