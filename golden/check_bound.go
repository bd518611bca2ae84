package golden

import (
	"context"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

type boundOutcome struct {
	BoundSummary
	widest float64 // the greatest finite error that is allowed
}

// bandRows is the height of the bands in which a check computes, which bounds its memory.
const bandRows = 512

// outsideBound returns the outputs that no order of summation on the accumulator can give.
func (c *checker) outsideBound(ctx context.Context, p *product) (*elementSet, boundOutcome, error) {
	outcome := boundOutcome{BoundSummary: BoundSummary{Accumulator: c.accumulator()}}
	outside, err := newElementSet(p.m, p.n)
	if err != nil {
		return nil, outcome, err
	}
	got, bands := newOperand(c.got), p.bands(bandRows)
	ctx, progress := parallel.Begin(ctx, int64(len(bands)))
	var slacks []float64
	for _, band := range bands {
		w := p.window(band)
		ends := newEndRounder(w, &got)
		lo, hi, err := gemm.Bound(ctx, w.a, w.b[0], ends.bounded, outcome.Accumulator)
		if err != nil {
			return nil, outcome, err
		}
		los, his := native.Slice[float64](lo.Bytes()), native.Slice[float64](hi.Bytes())
		for row := range band.Rows {
			var widths, sizes float64
			for col := range p.n {
				lo, hi := los[row*lo.Stride()+col], his[row*hi.Stride()+col]
				if !ends.admits(got.value(got.code(band.Row+row, col)), lo, hi, row, col) {
					outside.add((band.Row+row)*p.n + col)
				}
				if width := hi - lo; width <= math.MaxFloat64 {
					widths, sizes, outcome.widest = widths+width, sizes+math.Abs(hi+lo), max(outcome.widest, width/2)
				} else if lo < hi {
					widths = math.Inf(1)
				}
			}
			if sizes > 0 || math.IsInf(widths, 1) {
				slacks = append(slacks, widths/sizes)
			}
		}
		progress.Add(1)
	}
	if slices.Sort(slacks); len(slacks) > 0 {
		outcome.Slack = slacks[len(slacks)/2]
	}
	// A sum of K products of random signs is about √K times as large as one of them.
	outcome.Loose = outcome.Slack > min(0.01, 0.5/math.Sqrt(float64(p.k)))
	return outside, outcome, nil
}

// An endRounder takes the ends of a bound through the roundings that follow the sum.
type endRounder struct {
	*product
	bounded  gemm.Options // the part of the product that the bound is for
	out      *operand
	rounders [2]round.Rounder // for the low and the high end
	twice    bool
}

func newEndRounder(p *product, out *operand) *endRounder {
	e := &endRounder{product: p, bounded: p.opt, out: out}
	modes := [2]lowp.Mode{p.opt.Mode, p.opt.Mode}
	if r := p.opt.Mode.Rounding; r == lowp.Stochastic || r == lowp.Hybrid { // neither is monotone
		modes[0].Rounding, modes[1].Rounding = lowp.Down, lowp.Up
	}
	e.rounders = [2]round.Rounder{round.New(out.typ, 0, modes[0]), round.New(out.typ, 0, modes[1])}
	if e.twice = p.opt.Epilogue == gemm.CShuffle && (p.opt.Beta != 0 || !p.opt.Bias.IsZero()); e.twice {
		e.bounded.Beta, e.bounded.C, e.bounded.Bias = 0, lowp.Matrix{}, lowp.Matrix{}
	}
	return e
}

// admits reports whether an output could be the rounding of a number from lo to hi.
func (e *endRounder) admits(got, lo, hi float64, row, col int) bool {
	if !e.twice && lo <= got && got <= hi || math.IsInf(lo, -1) && math.IsInf(hi, 1) {
		return true
	}
	ends := [2]float64{lo, hi}
	for i, end := range ends {
		rounded := func(x float64) float64 {
			code, _ := e.rounders[i].Round(format.FromFloat64(x), 0)
			return e.out.value(code)
		}
		if ends[i] = rounded(end); e.twice {
			c, _ := e.opt.C.At(row, col) // 0 if there is none
			ends[i] = rounded(float64(float32(ends[i]) + float32(e.opt.Beta*float32(c)) + float32(valueOf(e.opt.Bias, col, 0))))
		}
		if math.IsNaN(ends[i]) { // also an overflow, in a type without infinities
			if math.IsNaN(got) {
				return true
			}
			ends[i] = end * math.Inf(1)
		}
	}
	return ends[0] <= got && got <= ends[1]
}
