package gemm

import (
	"context"
	"fmt"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/parallel"
)

// product is a checked call on host memory.
type product struct {
	m, n, k     int
	a, b        operand
	alpha, beta float32
	d           convert.Grid
	c, bias     term
	rowScale    term
	colScale    term
	epilogue    Epilogue
	mode        lowp.Mode
	workers     int
	wholeRows   int // m, unless this is a sample of a larger product

	// How Fast has chosen to sum.
	route    route
	integers integerPlan
	few      fewRowsPlan
}

// products lets a small product allocate nothing.
var products = sync.Pool{New: func() any { return new(product) }}

// release lets go of the caller's matrices, and offers p for reuse.
func (p *product) release() {
	*p = product{few: fewRowsPlan{a: p.few.a}}
	products.Put(p)
}

func newProduct(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options) (*product, error) {
	if ctx == nil {
		return nil, fmt.Errorf("%w: the context is nil", lowp.ErrOption)
	}
	args, err := check(d, a, b, &opt)
	if err != nil {
		return nil, err
	}
	if err := d.CheckHost(); err != nil {
		return nil, fmt.Errorf("matrix D: %w", err)
	}
	for _, in := range args.inputs {
		if h, _ := in.matrix.Handle(); h != nil {
			return nil, fmt.Errorf("%s: %w", in.name, in.matrix.CheckHost())
		}
	}
	p := products.Get().(*product)
	*p = product{
		m: args.m, wholeRows: args.m, n: args.n, k: args.k,
		a: args.a.operand(!opt.TransA), b: args.b.operand(opt.TransB),
		alpha: 1, beta: opt.Beta, d: convert.GridOf(d),
		c: termOf(opt.C), bias: termOf(opt.Bias), rowScale: termOf(opt.RowScale), colScale: termOf(opt.ColScale),
		epilogue: opt.Epilogue, mode: opt.Mode, few: fewRowsPlan{a: p.few.a},
	}
	if opt.Alpha != nil {
		p.alpha = *opt.Alpha
	}
	p.workers, err = parallel.Workers(opt.Workers)
	return p, err
}

// factor returns alpha times the operands' global scales, with at most four
// roundings in float64.
func (p *product) factor() float64 {
	return float64(p.alpha) * float64(p.a.global) * float64(p.b.global) / (float64(p.a.divisor) * float64(p.b.divisor))
}
