package matmul

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// A row of extreme scales sends a whole product to another route, which changes the bits of the
// other rows. With prepared weights it must not. So each row is then surveyed as if it were alone,
// and each run of rows that agree on a route becomes a product of its own.

// needsRowRuns reports whether some row of A could take another route than all of A does. Measured
// bounds are at least as wide as a row's own, unless that row's E8M0 scales are judged by their type.
func needsRowRuns(p *Problem) bool {
	a := &p.A
	return p.B.Prepared && p.BatchRows > 1 && a.Range.Measured && (a.Scales.Type == lowp.E8M0 || a.Range.Greatest > mostIntegerScale || needsFloat64(p))
}

// A rowRunsPlan has one task, which runs those products in turn, each on all the workers.
type rowRunsPlan struct{ *Problem }

func planRowRuns(_ context.Context, p *Problem) Plan { return rowRunsPlan{p} }

func (rowRunsPlan) Tasks() int { return 1 }

func (rowRunsPlan) Release() {}

// row returns the range of one row of A, and the answers by which routes are chosen from a range:
// whether it needs float64, and whether it can be multiplied as integers.
func (r rowRunsPlan) row(i int) (operand.Extent, [2]bool) {
	alone := *r.Problem
	alone.A.Range = operand.Extent{}
	alone.A = alone.A.Window(span(i, 1))
	alone.A.Survey(1)
	_, whole := asIntegers(&alone.A)
	return alone.A.Range, [2]bool{needsFloat64(&alone), whole}
}

func (r rowRunsPlan) Do(ctx context.Context, _ int) {
	for start, end := 0, 0; start < r.M && ctx.Err() == nil; start = end {
		extent, verdict := r.row(start)
		for end = start + 1; end < r.M; end++ {
			if _, next := r.row(end); next != verdict {
				break
			}
		}
		run := r.Rows(span(start, end-start))
		run.A.Range, run.Routes = extent, r.Routes[1:] // this route is the first
		_ = Run(parallel.Watch(ctx, nil), &run)        // the caller looks at ctx itself
	}
}
