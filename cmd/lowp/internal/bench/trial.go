package bench

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// Trial is what quantising both operands of a product costs and gains.
type Trial struct {
	Format mx.Format
	// Error is the Frobenius norm of the product's error over that of the exact
	// product of the originals, rounded to float32.
	Error        float64
	SQNRA, SQNRB float64 // of each operand, in decibels
	QuantizeRate float64 // in 10^9 elements a second
	MultiplyRate float64 // in GFLOP/s
}

const trialBudget = 150 * time.Millisecond

// Try quantises a and b to each format, with blocks along K, and multiplies them into m×n.
func Try(ctx context.Context, m, n int, a, b lowp.Matrix, opt gemm.Options, formats []mx.Format) ([]Trial, error) {
	want, err := lowp.NewMatrix(lowp.F32, m, n)
	if err != nil {
		return nil, err
	}
	exact := opt
	exact.Accumulate = gemm.Exact
	if err := gemm.Mul(ctx, want, a, b, exact); err != nil {
		return nil, err
	}
	trials := make([]Trial, len(formats))
	ctx, progress := parallel.Begin(ctx, int64(len(formats)))
	for i, f := range formats {
		if trials[i], err = try(ctx, want, a, b, opt, f); err != nil {
			return nil, err
		}
		progress.Add(1)
	}
	return trials, nil
}

func try(ctx context.Context, want, a, b lowp.Matrix, opt gemm.Options, f mx.Format) (Trial, error) {
	qa, errA := mx.New(f, a.Rows(), a.Cols(), alongK(f, opt.TransA))
	qb, errB := mx.New(f, b.Rows(), b.Cols(), alongK(f, !opt.TransB))
	got, err := lowp.NewMatrix(lowp.F32, want.Rows(), want.Cols())
	if err = cmp.Or(errA, errB, err); err != nil {
		return Trial{}, err
	}
	quantizing, err := best(ctx, trialBudget, func() error {
		how := mx.Options{Workers: opt.Workers}
		return cmp.Or(mx.QuantizeInto(&qa, a, how), mx.QuantizeInto(&qb, b, how))
	})
	if err != nil {
		return Trial{}, err
	}
	multiplying, err := best(ctx, trialBudget, func() error { return gemm.Mul(ctx, got, qa, qb, opt) })
	lossA, errA := mx.Measure(qa, a)
	lossB, errB := mx.Measure(qb, b)
	return Trial{
		Format: f, Error: relativeError(got, want), SQNRA: lossA.SQNR(), SQNRB: lossB.SQNR(),
		QuantizeRate: float64(lossA.Elements+lossB.Elements) / quantizing / 1e9,
		MultiplyRate: 2 * float64(lossA.Elements) * float64(want.Cols()) / multiplying / 1e9,
	}, cmp.Or(err, errA, errB)
}

// alongK returns a format's block for an operand whose K runs along its rows, or down its columns.
func alongK(f mx.Format, downColumns bool) mx.Block {
	b := f.Block()
	if downColumns {
		b.Rows, b.Cols = b.Cols, b.Rows
	}
	return b
}

func relativeError(got, want lowp.Matrix) float64 {
	var signal, noise float64
	values := native.Slice[float32](got.Bytes())
	for i, x := range native.Slice[float32](want.Bytes()) {
		diff := float64(values[i]) - float64(x)
		signal, noise = signal+float64(x)*float64(x), noise+diff*diff
	}
	if noise == 0 {
		return 0
	}
	return math.Sqrt(noise / signal)
}
