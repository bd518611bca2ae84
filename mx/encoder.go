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

// An encoder scales elements by given factors, and rounds them to their codes.
type encoder struct {
	path     encoderPath
	narrower kernel.Narrower
	scaled   kernel.Quantizer
	plan     convert.Plan // rounds scaled elements
	rounder  round.Rounder

	keepsTiny      bool // a product that underflows must stay nonzero, for a directed rounding
	tiesTowardZero bool
}

type encoderPath uint8

// The last two take a factor for each run of [kernel.ScaleRun] elements, and the rest one for each element.
const (
	bySteps     encoderPath = iota // a kernel for each step
	toInt8                         // likewise, with one that rounds to nearest and applies the unit
	exactly                        // an element at a time, since float32 cannot hold the products well enough
	byNarrower                     // one kernel that multiplies
	byQuantizer                    // one that can also divide, drop the sign of zero and round ties away
)

func (e *encoder) byRun() bool { return e.path >= byNarrower }

// mode returns how the scaled elements are rounded.
func (q *quantizer) mode(opt *Options) lowp.Mode {
	m := q.method
	mode := lowp.Mode{Rounding: cmp.Or(opt.Rounding, m.rounding), Saturate: true, NaN: lowp.NaNToZero, Seed: opt.Seed, Offset: opt.Offset}
	if m.specials == saturateInfinity {
		mode.NaN = lowp.NaNAllOnes
	}
	if m.tiesTowardZero && opt.Rounding == lowp.DefaultRounding {
		mode.Rounding = lowp.NearestAway
	}
	return mode
}

func (q *quantizer) initEncoder(opt *Options) {
	m, f, mode := q.method, format.Of(q.element), q.mode(opt)
	rounding := round.Resolve(q.element, lowp.F32, mode.Rounding)
	q.tiesTowardZero = m.tiesTowardZero && opt.Rounding == lowp.DefaultRounding

	// OCP's MX rounds the exact product once. In float32 a product is inexact only
	// below 2^-126, or below 2^-22 if a wider source was narrowed first.
	roundsOnce, wide := m.specials == specialsToNaN, !convert.FitsFloat32(q.src.Type)
	q.keepsTiny = roundsOnce && (rounding == lowp.Up || rounding == lowp.Down || rounding == lowp.ToOdd)
	if roundsOnce && (f.Least() < -90 || wide && (f.Least() < -20 || rounding >= lowp.Hybrid)) {
		q.path, q.rounder = exactly, round.New(q.element, 0, mode)
		return
	}
	if q.element == lowp.I8 && rounding == lowp.NearestEven {
		q.path = toInt8
		return
	}
	q.plan = convert.NewPlan(q.element, lowp.F32, mode)
	byRun, hasNarrower := q.width%kernel.ScaleRun == 0 && !q.tiesTowardZero, false
	switch q.narrower, hasNarrower = q.plan.Narrower(); {
	case byRun && hasNarrower && !m.divides && !m.plusZero:
		q.path = byNarrower
	case byRun && mode.NaN == lowp.NaNToZero && q.scaled.SetScaled(q.element, rounding, m.scaling()):
		q.path = byQuantizer
	default:
		q.path = bySteps
	}
}

// zeros turns -0 into +0 when it is added.
var zeros [piece]float32

func (q *quantizer) encode(w *workspace, p parallel.Rectangle, values, factors []float32) {
	codes, index := q.codes.From(p.Row, p.Col), uint64(p.Row)*uint64(q.src.Cols)+uint64(p.Col)
	switch q.path {
	case byNarrower:
		q.narrower.Scaled(codes, values, factors)
	case byQuantizer:
		q.scaled.Scaled(codes, values, factors, &w.tail)
	case exactly:
		q.encodeExactly(p, factors, index)
	case toInt8:
		kernel.NarrowInt8(codes, q.applyFactors(w, values, factors), 1/q.unit)
	default:
		x := q.applyFactors(w, values, factors)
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

// applyFactors returns the scaled values, ready for rounding.
func (q *quantizer) applyFactors(w *workspace, values, factors []float32) []float32 {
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
		keepTiny(x, values)
	case q.tiesTowardZero:
		nudgeTowardZero(x, float32(math.Ldexp(1, format.Of(q.element).Least()-1)))
	}
	return x
}

// keepTiny gives the least magnitude to each product that is zero though its value is not.
func keepTiny(products, values []float32) {
	bits, before := native.Slice[uint32](native.Bytes(products)), native.Slice[uint32](native.Bytes(values))
	for i, x := range bits {
		if x<<1 == 0 && before[i]<<1 != 0 {
			bits[i] |= 1
		}
	}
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
