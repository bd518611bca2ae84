package gemm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/matmul"
)

// BoundReport is the result of [CompareBound].
type BoundReport struct {
	Accumulator Accumulator
	Outputs     int
	Outside     int           // outputs that no order of summation can give
	Worst       BoundedOutput // the first of those with the greatest Ratio
}

// BoundedOutput is an output beside its bound.
type BoundedOutput struct {
	Row, Col int
	Got      float64
	Want     float64 // the true value, as far as float64 sums find it
	Lo, Hi   float64 // the ends of the interval, rounded to D's type
	// Ratio is the error as a share of what is allowed on its side. It is above 1 exactly if the output is outside.
	Ratio float64
}

// CompareBound compares a device's d, of any float type, with the intervals of [Bound]. It rounds their ends to d's type
// in opt.Mode, or outward if that is stochastic. Outputs that fall outside are counted, and are not an error.
// If the product was made in place, opt.C must be a copy of what d held before.
func CompareBound(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options, acc Accumulator) (BoundReport, error) {
	p, err := newComputedProblem(ctx, d, a, b, opt)
	if err != nil {
		return BoundReport{}, wrap(err)
	}
	report, err := acc.compare(ctx, &p)
	if err != nil {
		return BoundReport{}, wrap(err)
	}
	return report, nil
}

// newComputedProblem is newFloatProblem for a d that holds the result already, and so cannot also hold C.
func newComputedProblem(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options) (matmul.Problem, error) {
	p, err := newFloatProblem(ctx, d, a, b, opt)
	if err == nil && p.C.Present() && d.Overlaps(opt.C) {
		err = fmt.Errorf("%w: C is D, which the product has overwritten; pass a copy of C from before it", lowp.ErrOverlap)
	}
	return p, err
}

// compare checks p's D against the accumulator's bound.
func (a Accumulator) compare(ctx context.Context, p *matmul.Problem) (BoundReport, error) {
	modes := [2]lowp.Mode{p.Mode, p.Mode}
	if r := p.Mode.Rounding; r == lowp.Stochastic || r == lowp.Hybrid && p.D.Type == lowp.HiF8 { // neither is monotone
		modes[0].Rounding, modes[1].Rounding = lowp.Down, lowp.Up
	}
	var mu sync.Mutex
	total := BoundReport{Accumulator: a}
	err := a.eachInterval(ctx, *p, func(r *matmul.Intervals) {
		lo, hi := roundedTo(p.D.Type, r.Lo[:r.Cols.Len], modes[0]), roundedTo(p.D.Type, r.Hi[:r.Cols.Len], modes[1])
		var part BoundReport
		for j := range r.Cols.Len {
			out := BoundedOutput{Row: r.Row, Col: r.Cols.Start + j, Want: r.Value[j], Lo: lo[j], Hi: hi[j]}
			out.Got = matmul.ValueAt(&p.D, out.Row, out.Col)
			part.add(out.judge(r.Lo[j], r.Hi[j]))
		}
		mu.Lock()
		defer mu.Unlock()
		total.add(part)
	})
	return total, err
}

// roundedTo returns the values that some ends of intervals have in a type.
func roundedTo(t lowp.Type, ends []float64, mode lowp.Mode) (values matmul.Floats) {
	var codes matmul.Floats
	narrow, widen := convert.NewPlan(t, lowp.F64, mode), convert.NewPlan(lowp.F64, t, lowp.Mode{})
	narrow.Run(native.Bytes(codes[:]), native.Bytes(ends), len(ends), 0)
	widen.Run(native.Bytes(values[:]), native.Bytes(codes[:]), len(ends), 0)
	return values
}

// judge returns the report of one output, given the ends of its interval before they were rounded.
func (o BoundedOutput) judge(lo, hi float64) BoundReport {
	anything := math.IsInf(lo, -1) && math.IsInf(hi, 1)
	nanAllowed := anything || math.IsNaN(o.Lo) || math.IsNaN(o.Hi)
	// In a type with no infinity an end that overflowed is NaN.
	if math.IsNaN(o.Lo) {
		o.Lo = lo * math.Inf(1)
	}
	if math.IsNaN(o.Hi) {
		o.Hi = hi * math.Inf(1)
	}
	allowed := max(hi-o.Want, o.Hi-o.Want)
	if o.Got < o.Want {
		allowed = max(o.Want-lo, o.Want-o.Lo)
	}
	o.Ratio = math.Abs(o.Got-o.Want) / allowed
	if anything || nanAllowed && math.IsNaN(o.Got) || o.Lo <= o.Got && o.Got <= o.Hi {
		if o.Ratio = min(o.Ratio, 1); math.IsNaN(o.Ratio) {
			o.Ratio = 0
		}
		return BoundReport{Outputs: 1, Worst: o}
	}
	if o.Ratio = max(o.Ratio, math.Nextafter(1, 2)); math.IsNaN(o.Ratio) {
		o.Ratio = math.Inf(1)
	}
	return BoundReport{Outputs: 1, Outside: 1, Worst: o}
}

// add merges the report of other outputs, with the same result in any order.
func (r *BoundReport) add(other BoundReport) {
	x, y := &other.Worst, &r.Worst
	if r.Outputs == 0 || cmp.Or(cmp.Compare(y.Ratio, x.Ratio), x.Row-y.Row, x.Col-y.Col) < 0 {
		r.Worst = other.Worst
	}
	r.Outputs += other.Outputs
	r.Outside += other.Outside
}
