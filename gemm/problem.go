package gemm

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/parallel"
)

// setProblem makes a zero problem that of a product on host memory, which it checks. Only the accumulation is left to choose.
// These types are large, and a small product would spend much of its time copying them.
func setProblem(ctx context.Context, p *matmul.Problem, d *lowp.Matrix, a, b lowp.Operand, opt *Options) (err error) {
	if err := parallel.CheckContext(ctx); err != nil {
		return err
	}
	var args arguments
	if err := args.check(d, a, b, opt); err != nil {
		return err
	}
	if h, _ := d.Handle(); h != nil {
		return fmt.Errorf("matrix D: %w", d.CheckHost())
	}
	for i, in := range args.inputs(opt) {
		if h, _ := in.Handle(); h != nil {
			return fmt.Errorf("%s: %w", inputNames[i], in.CheckHost())
		}
	}
	args.a.resolve(&p.A, !opt.TransA, false)
	args.b.resolve(&p.B, opt.TransB, true)
	p.M, p.N, p.K, p.BatchRows, p.D = args.m, args.n, args.k, args.m, convert.GridOf(*d)
	p.Alpha, p.Beta, p.Order, p.Mode = 1, opt.Beta, epilogueOrders[opt.Epilogue], opt.Mode
	if opt.Alpha != nil {
		p.Alpha = *opt.Alpha
	}
	p.C.Set(&opt.C)
	p.Bias.Set(&opt.Bias)
	p.RowScale.Set(&opt.RowScale)
	p.ColScale.Set(&opt.ColScale)
	p.ZeroPoint.Set(&opt.ZeroPoint)
	p.Workers, err = parallel.Workers(opt.Workers)
	if p.Share = p.Workers; err == nil && asksIntegers(d.Type(), opt) != "" {
		p.Routes = matmul.TablesOf(ctx).Integer
		err = makeInteger(p, &args, opt)
	}
	return err
}

// routesOf returns p's routes under an accumulation. An integer product has its own, whatever that is.
func routesOf(ctx context.Context, p *matmul.Problem, acc Accumulation) ([]matmul.Route, error) {
	chip, isChip := acc.(Chip)
	switch {
	case p.Routes != nil:
		return p.Routes, nil
	case isChip:
		return chip.routes(p)
	case acc == Exact:
		return matmul.Exact, nil
	}
	return matmul.TablesOf(ctx).Fast, nil
}

// multiply computes p under an accumulation that has been checked.
func multiply(ctx context.Context, p *matmul.Problem, acc Accumulation) (err error) {
	if p.Routes, err = routesOf(ctx, p, acc); err != nil {
		return err
	}
	return matmul.Run(ctx, p)
}

// newFloatProblem is for the calls that ignore opt.Accumulate, and judge floating-point sums.
func newFloatProblem(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options) (p matmul.Problem, err error) {
	opt.Accumulate = nil
	if err = setProblem(ctx, &p, &d, a, b, &opt); err == nil && p.Routes != nil {
		err = fmt.Errorf("%w: with %s the sums are exact on every chip; compare with Mul's result", lowp.ErrType, asksIntegers(d.Type(), &opt))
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
