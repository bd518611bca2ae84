package matmul

import (
	"context"
	"math"

	"github.com/lowp/lowp/internal/kernel"
)

// sumTile leaves the tile's float64 sums in w, negated when rounding down, and surveys its lines.
// It takes the sums from the faster block-int kernels if the survey shows that their float32
// totals cannot round, and few of those are zero. It reports whether it finished.
func (w *exactWorker) sumTile(ctx context.Context, e *exactPlan, t Tile) bool {
	if e.blockInt != nil && w.survey(ctx, e, t, true) && w.lines.exactInFloat32() && w.sumIntegers(ctx, e, t) {
		trace(ctx, "exact-block-int")
		return true
	}
	return w.survey(ctx, e, t, false)
}

func (w *exactWorker) survey(ctx context.Context, e *exactPlan, t Tile, packOnly bool) bool {
	w.lines.begin(e.Problem, t, e.down && !packOnly)
	finished := w.sum(ctx, e.Problem, t, pass[float64]{observer: &w.lines, packOnly: packOnly})
	w.lines.end(e.K)
	return finished
}

// The sign of a zero sum is looked for in steps of signDepth products. A step can
// cost as much as signCost products on the float64 kernels.
const (
	signDepth = 32
	signCost  = 1 << 16
)

// sumIntegers gives up if signing the zero sums would take longer than summing
// the tile in float64.
func (w *exactWorker) sumIntegers(ctx context.Context, e *exactPlan, t Tile) (finished bool) {
	narrow := workers.get()
	defer workers.Put(narrow)
	if !e.blockInt.sum(ctx, narrow, t, nil) {
		return false
	}
	sign := 1.0
	if e.down {
		sign = -1
	}
	spareSteps := 16 + int64(t.Rows.Len*t.Cols.Len)*int64(e.K)/signCost
	for i := range t.Rows.Len {
		sums := w.row(t, i)
		kernel.WidenF32(sums, narrow.row(t, i))
		for j, sum := range sums {
			if sums[j] = sign * sum; sum == 0 {
				zero, steps := w.signedZero(e, t.Rows.Start+i, t.Cols.Start+j, sign)
				if sums[j], spareSteps = zero, spareSteps-steps; spareSteps < 0 || ctx.Err() != nil {
					return false
				}
			}
		}
	}
	return true
}

// signedZero returns the zero that the products of an output, times sign, add up
// to. Integers have no -0, which it is only if every product is.
func (w *exactWorker) signedZero(e *exactPlan, row, col int, sign float64) (zero float64, steps int64) {
	var a, b [signDepth]float64
	for k := range span(0, e.K).Parts(signDepth) {
		steps++
		w.Rows(a[:], k.Len, &e.A, span(row, 1), k)
		w.Rows(b[:], k.Len, &e.B, span(col, 1), k)
		for i := range k.Len {
			if product := sign * a[i] * b[i]; product != 0 || !math.Signbit(product) {
				return 0, steps
			}
		}
	}
	return math.Copysign(0, -1), steps
}
