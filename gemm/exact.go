package gemm

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

// Exact sums in float64 and then proves each result. Every decoded element is
// exact in float64, and no product or sum can leave its normal range. So the
// true sum lies in a known interval around the computed one, often of no width;
// and if both ends of the result's interval round alike, that is the answer.
// The other outputs are settled in integers, by exact_settle.go.

const bandHeight = 16 // rows of a tile that are rounded and settled together

// exactPlan is what the workers of one product share.
type exactPlan struct {
	*product            // under CShuffle, only as far as the float32 accumulator
	outer      *product // the rest of it, or nil
	target     lowp.Type
	plan       convert.Plan
	rounder    round.Rounder
	down       bool    // whether the rounding is toward -Inf
	factor     float64 // see product.factor
	bare       bool    // whether the result is the sum itself
	errorShare float64 // of the sum of the products' magnitudes, which bounds a sum's error

	smallIntegers bool // whether the integer kernels take the operands
}

func (p *product) exact(ctx context.Context) error {
	if p.m == 0 || p.n == 0 {
		return nil
	}
	e := newExactPlan(p)
	rows, cols := p.tileShape(8)
	return eachTile(ctx, p, rows, cols, &exactWorkers, func(w *exactWorker, t tile) error { return w.run(ctx, e, t) })
}

func newExactPlan(p *product) *exactPlan {
	e := &exactPlan{product: p, target: p.d.Type.Unpacked(), factor: p.factor()}
	mode := p.mode
	if p.epilogue == CShuffle {
		e.product = &product{m: p.m, n: p.n, k: p.k, a: p.a, b: p.b, alpha: p.alpha}
		e.outer, e.target, mode = p, lowp.F32, lowp.Mode{}
	}
	e.plan, e.rounder = convert.NewPlan(e.target, lowp.F64, mode), round.New(e.target, lowp.F64, mode)
	e.smallIntegers = e.k > 0 && e.planIntegers()
	e.down = mode.Rounding == lowp.Down
	e.bare = e.alpha == 1 && [4]float32{e.a.global, e.b.global, e.a.divisor, e.b.divisor} == [4]float32{1, 1, 1, 1} &&
		!e.c.present() && !e.bias.present() && !e.rowScale.present() && !e.colScale.present()
	// A product passes through at most this many roundings. Taking each as a
	// whole ulp leaves a factor of two for the roundings of the proof itself.
	e.errorShare = float64(min(p.k, kernel.MaxKC)+p.k/kernel.MaxKC+2) * 0x1p-52
	return e
}

// exactWorker is one goroutine's memory under [Exact].
type exactWorker struct {
	summer[float64]
	finisher
	lines   lineSurvey
	settler settler
	narrow  *narrowWorker // allocated when first needed

	c, biases, colScales, low, high [tileCols]float64
	highCodes                       [tileCols]uint64
	codes                           [bandHeight][tileCols]uint64 // results, at their type's width
	doubts                          [bandHeight][tileCols]doubt
}

// doubt is what an output still needs.
type doubt uint8

const (
	settled    doubt = iota
	needsTerms       // its sum is exact, but not what follows
	needsSum
)

var exactWorkers sync.Pool

func (w *exactWorker) run(ctx context.Context, e *exactPlan, t tile) error {
	if err := w.sumTile(ctx, e, t); err != nil {
		return err
	}
	if e.bias.present() {
		loadVector(&e.bias, w.biases[:t.cols.len], t.cols.start)
	}
	if e.colScale.present() {
		loadVector(&e.colScale, w.colScales[:t.cols.len], t.cols.start)
	}
	if e.outer != nil {
		w.begin(e.outer, t.cols)
		defer w.end()
	}
	for first := 0; first < t.rows.len; first += bandHeight {
		band := span{first, min(bandHeight, t.rows.len-first)}
		doubtful := false
		for i := range band.len {
			doubtful = w.prove(e, t, first+i) || doubtful
		}
		if doubtful {
			if err := w.settle(ctx, e, t, band); err != nil {
				return err
			}
		}
		for i := range band.len {
			w.store(e, t.rows.start+first+i, t.cols, native.Bytes(w.codes[i][:]))
		}
	}
	return nil
}

// prove rounds row i of the tile, and reports whether any output is in doubt.
func (w *exactWorker) prove(e *exactPlan, t tile, i int) (doubtful bool) {
	sums, row := w.row(t, i), t.rows.start+i
	if e.down && e.k > 0 {
		kernel.Scale(sums, -1) // A was negated
	}
	low, high, doubts := w.low[:len(sums)], w.high[:len(sums)], w.doubts[i%bandHeight][:len(sums)]
	w.lines.errors(high, i, e.errorShare)
	if e.bare {
		bracketSums(low, high, doubts, sums)
	} else {
		w.bracketResults(e, t, row, doubts, sums)
	}
	lowCodes, highCodes := native.Bytes(w.codes[i%bandHeight][:]), native.Bytes(w.highCodes[:])
	e.plan.Run(lowCodes, native.Bytes(low), len(sums), e.index(row, t.cols.start))
	bits := e.target.StorageBits()
	if !slices.ContainsFunc(doubts, func(d doubt) bool { return d != settled }) {
		return false
	}
	e.plan.Run(highCodes, native.Bytes(high), len(sums), e.index(row, t.cols.start))
	for j, d := range doubts {
		// Codes follow values only on one side of zero, and a NaN end proves nothing.
		if d != settled && (low[j] > 0 && high[j] <= math.MaxFloat64 || high[j] < 0 && low[j] >= -math.MaxFloat64) &&
			native.Load(lowCodes, bits, j) == native.Load(highCodes, bits, j) {
			doubts[j] = settled
		}
		doubtful = doubtful || doubts[j] != settled
	}
	return doubtful
}

// bracketSums writes an interval around each sum, whose error it finds in high.
func bracketSums(low, high []float64, doubts []doubt, sums []float64) {
	for j, sum := range sums {
		switch err := high[j]; {
		case math.IsNaN(sum):
			low[j], doubts[j] = math.NaN(), settled
		case err == 0 || math.IsInf(sum, 0):
			low[j], doubts[j] = sum, settled
		default:
			low[j], high[j], doubts[j] = sum-err, sum+err, needsSum
		}
	}
}

// bracketResults is bracketSums for the whole expression.
func (w *exactWorker) bracketResults(e *exactPlan, t tile, row int, doubts []doubt, sums []float64) {
	const (
		slack = 0x1p-48   // covers the dozen roundings below, and those of the factor
		floor = 0x1p-1060 // and any underflow among them
	)
	rowFactor := e.factor
	if e.rowScale.present() {
		rowFactor *= e.rowScale.element(row)
	}
	if e.c.present() {
		loadRow(&e.c, w.c[:len(sums)], row, t.cols.start)
	}
	for j, sum := range sums {
		factor, c, bias, err := rowFactor, 0.0, 0.0, w.high[j]
		if e.colScale.present() {
			factor *= w.colScales[j]
		}
		if e.c.present() {
			c = float64(e.beta) * w.c[j]
		}
		if e.bias.present() {
			bias = w.biases[j]
		}
		if doubts[j] = needsSum; err == 0 || math.IsInf(sum, 0) || math.IsNaN(sum) {
			doubts[j] = needsTerms
		}
		scaled := factor * sum
		value := scaled + c + bias
		radius := err*math.Abs(factor) + slack*(math.Abs(scaled)+math.Abs(c)+math.Abs(bias)) + floor
		w.low[j], w.high[j] = value-radius, value+radius
	}
}

// store writes a finished row of a tile.
func (w *exactWorker) store(e *exactPlan, row int, cols span, codes []byte) {
	switch {
	case e.outer != nil:
		w.finish(row, native.Slice[float32](codes)[:cols.len], 1)
	case e.d.Type.IsPacked():
		pack := convert.NewPlan(e.d.Type, e.target, lowp.Mode{})
		e.d.Store(&pack, row, cols.start, codes, cols.len, 0)
	default:
		copy(e.d.From(row, cols.start), codes[:e.target.RowBytes(cols.len)])
	}
}
