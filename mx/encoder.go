package mx

import (
	"cmp"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// An encoder scales elements and rounds them to their codes, by one of three
// paths: one fused kernel, a kernel for each step, or an element at a time.
type encoder struct {
	fused    bool // narrower multiplies and rounds, with a factor for each run of elements
	narrower kernel.Narrower

	plan           convert.Plan // rounds scaled elements
	int8Nearest    bool         // a kernel does so that also applies the unit
	keepsTiny      bool         // a product that underflows must stay nonzero, for a directed rounding
	tiesTowardZero bool

	exact   bool // float32 cannot hold the products well enough for rounder to be spared
	rounder round.Rounder
}

func (q *quantizer) initEncoder(opt Options) {
	m, f := q.method, format.Of(q.element)
	mode := lowp.Mode{Rounding: cmp.Or(opt.Rounding, m.rounding), Saturate: true, NaN: lowp.NaNToZero, Seed: opt.Seed, Offset: opt.Offset}
	if m.specials == saturateInfinity {
		mode.NaN = lowp.NaNAllOnes
	}
	if q.tiesTowardZero = m.tiesTowardZero && opt.Rounding == lowp.DefaultRounding; q.tiesTowardZero {
		mode.Rounding = lowp.NearestAway
	}
	rounding := round.Resolve(q.element, lowp.F32, mode.Rounding)
	q.plan, q.rounder = convert.NewPlan(q.element, lowp.F32, mode), round.New(q.element, 0, mode)
	q.int8Nearest = q.element == lowp.I8 && rounding == lowp.NearestEven

	if m.specials == specialsToNaN { // OCP's MX, which rounds the exact product once
		// A product is inexact only below 2^-126, or below 2^-22 if a wider source was narrowed first.
		wide := !convert.FitsFloat32(q.src.Type)
		q.exact = f.Least() < -90 || wide && (f.Least() < -20 || rounding >= lowp.Hybrid)
		q.keepsTiny = rounding == lowp.Up || rounding == lowp.Down || rounding == lowp.ToOdd
	}
	if !q.exact && !m.divides && !m.plusZero && q.width%kernel.ScaleRun == 0 {
		q.narrower, q.fused = q.plan.Narrower()
	}
}

// zeros turns -0 into +0 when it is added.
var zeros [piece]float32

func (q *quantizer) encode(w *workspace, p parallel.Rectangle, values, factors []float32) {
	codes, index := q.codes.From(p.Row, p.Col), uint64(p.Row)*uint64(q.src.Cols)+uint64(p.Col)
	switch {
	case q.fused:
		q.narrower.Scaled(codes, values, factors)
	case q.exact:
		q.encodeExactly(p, factors, index)
	case q.int8Nearest:
		kernel.NarrowInt8(codes, q.scaled(w, values, factors), 1/q.unit)
	default:
		x := q.scaled(w, values, factors)
		if q.unit != 1 {
			kernel.Scale(x, 1/q.unit)
		}
		narrow(&q.plan, codes, x, index)
	}
	q.codes.ClearSpare(p.Row, p.Col+p.Cols)
}

func narrow(plan *convert.Plan, codes []byte, x []float32, index uint64) {
	plan.Run(codes, native.Bytes(x), len(x), index)
}

// scaled returns the values with their factors applied, ready for rounding.
func (q *quantizer) scaled(w *workspace, values, factors []float32) []float32 {
	x := values
	if q.src.Type == lowp.F32 || q.keepsTiny { // otherwise they are the workspace's, and not needed again
		x = w.spare[:copy(w.spare[:], values)]
	}
	if q.method.divides {
		kernel.Div(x, factors)
	} else {
		kernel.Mul(x, factors)
	}
	switch {
	case q.method.plusZero:
		kernel.Add(x, zeros[:])
	case q.keepsTiny:
		for i, value := range values {
			if x[i] == 0 && value != 0 {
				x[i] = math.Float32frombits(math.Float32bits(x[i]) | 1)
			}
		}
	case q.tiesTowardZero:
		nudgeTowardZero(x, float32(math.Ldexp(1, format.Of(q.element).Least()-1)))
	}
	return x
}

// nudgeTowardZero moves each value one float32 toward zero, so that rounding ties
// away then rounds them toward zero. Magnitudes up to the first tie become +0.
func nudgeTowardZero(x []float32, firstTie float32) {
	for i, value := range x {
		bits := math.Float32bits(value)
		nudged := bits - 1
		if bits<<1 <= math.Float32bits(firstTie)<<1 {
			nudged = 0
		}
		x[i] = math.Float32frombits(nudged)
	}
}

// encodeExactly takes factors that are powers of two, or NaN.
func (q *quantizer) encodeExactly(p parallel.Rectangle, factors []float32, index uint64) {
	for i, factor := range factors[:p.Cols] {
		x, by := q.src.Number(p.Row, p.Col+i), format.FromFloat64(float64(factor)/float64(q.unit))
		if x.Exp += by.Exp; by.Class == format.NaN {
			x = by
		}
		code, _ := q.rounder.Round(x, index+uint64(i))
		q.codes.SetCode(p.Row, p.Col+i, code)
	}
}
