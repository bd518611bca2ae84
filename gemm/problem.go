package gemm

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/parallel"
)

// newProblem checks a product on host memory, and leaves only its accumulation to be chosen.
func newProblem(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options) (matmul.Problem, error) {
	if err := parallel.CheckContext(ctx); err != nil {
		return matmul.Problem{}, err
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
		M: args.m, N: args.n, K: args.k, A: unpacked(args.a.operand(!opt.TransA)), B: args.b.operand(opt.TransB), D: convert.GridOf(d),
		Alpha: 1, Beta: opt.Beta, C: matmul.TermOf(&opt.C), Bias: matmul.TermOf(&opt.Bias),
		RowScale: matmul.TermOf(&opt.RowScale), ColScale: matmul.TermOf(&opt.ColScale),
		ZeroPoint: matmul.TermOf(&opt.ZeroPoint),
		Order:     epilogueOrders[opt.Epilogue], Mode: opt.Mode, Workers: workers, Share: workers, BatchRows: args.m,
	}
	if opt.Alpha != nil {
		p.Alpha = *opt.Alpha
	}
	if err == nil && asksIntegers(d, &opt) != "" {
		p.Routes = matmul.TablesOf(ctx).Integer
		err = makeInteger(&p, &args, &opt)
	}
	return p, err
}

// routesOf returns p's routes under an accumulation. An integer product has its own, whatever that is.
func routesOf(ctx context.Context, p matmul.Problem, acc Accumulation) ([]matmul.Route, error) {
	switch {
	case p.Routes != nil:
		return p.Routes, nil
	case acc == nil:
		acc = Fast
	}
	return acc.routes(ctx, p)
}

// multiply computes p under an accumulation.
func multiply(ctx context.Context, p matmul.Problem, acc Accumulation) (err error) {
	if p.Routes, err = routesOf(ctx, p, acc); err != nil {
		return err
	}
	return matmul.Run(ctx, &p)
}

// newFloatProblem is newProblem for the calls that ignore opt.Accumulate, and judge floating-point sums.
func newFloatProblem(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options) (matmul.Problem, error) {
	opt.Accumulate = nil
	p, err := newProblem(ctx, d, a, b, opt)
	if err == nil && p.Routes != nil {
		err = fmt.Errorf("%w: with %s the sums are exact on every chip; compare with Mul's result", lowp.ErrType, asksIntegers(d, &opt))
	}
	return p, err
}

// wrap names the package in an error.
func wrap(err error) error {
	if err != nil {
		return fmt.Errorf("gemm: %w", err)
	}
	return nil
}
