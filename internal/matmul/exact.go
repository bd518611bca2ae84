package matmul

import (
	"context"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

// The exact route sums in float64 and then proves each result. Every decoded element
// is exact in float64, and no product or sum can leave its normal range. So the
// true sum lies in a known interval around the computed one, often of no width;
// and if both ends of the result's interval round alike, that is the answer.
// The outputs left unproved are worked out in integers, by exact_resum.go.

const bandHeight = 16 // rows of a tile that are rounded and resummed together

type exactPlan struct {
	Tiling          // under CShuffle, of a problem that stops at the float32 accumulator
	outer  *Problem // the rest of that, or nil

	target     lowp.Type
	rounding   convert.Plan  // of float64 to the target
	rounder    round.Rounder // the same for one wide number
	down       bool          // whether the rounding is toward -Inf
	bare       bool          // whether the result is the sum itself
	errorShare float64       // of the sum of the products' magnitudes, which bounds a sum's error
	blockInt   *blockIntProduct
}

func planExact(_ context.Context, p *Problem) Plan {
	e := &exactPlan{Tiling: p.tiling(8), target: p.D.Type.Unpacked()}
	if p.CShuffle {
		e.Problem = &Problem{M: p.M, N: p.N, K: p.K, A: p.A, B: p.B, Alpha: p.Alpha}
		e.outer, e.target = p, lowp.F32
	}
	e.rounding, e.rounder = convert.NewPlan(e.target, lowp.F64, e.Mode), round.New(e.target, lowp.F64, e.Mode)
	if b, ok := newBlockIntProduct(p); ok && p.K > 0 {
		e.blockInt = &b
	}
	e.down = e.Mode.Rounding == lowp.Down
	e.bare = [5]float32{e.Alpha, e.A.Global, e.B.Global, e.A.Divisor, e.B.Divisor} == [5]float32{1, 1, 1, 1, 1} &&
		!e.C.Present() && !e.Bias.Present() && !e.RowScale.Present() && !e.ColScale.Present()
	// A product passes through at most this many roundings. Taking each as a
	// whole ulp leaves a factor of two for the roundings of the proof itself.
	kc := kernel.Current().Float64.KC
	e.errorShare = float64(min(p.K, kc)+p.K/kc+2) * 0x1p-52
	return e
}

// exactWorker is one goroutine's memory on the exact route.
type exactWorker struct {
	macroKernel[float64]
	lines    lineSurvey
	resummer resummer

	c, biases, colScales, low, high [tileCols]float64
	highCodes                       [tileCols]uint64
	codes                           [bandHeight * tileCols]uint64 // rows of results, each at its type's width
	proofs                          [bandHeight][tileCols]proof
}

// proof says how much of an output is known to be right.
type proof uint8

const (
	proved    proof = iota
	sumProved       // its sum is exact, but not the steps that follow
	unproved
)

var exactWorkers pool[exactWorker]

func (e *exactPlan) Do(ctx context.Context, task int) {
	w, t := exactWorkers.get(), e.Tile(task)
	defer exactWorkers.Put(w)
	if !w.sumTile(ctx, e, t) {
		return
	}
	loadVector(&e.Bias, w.biases[:], t.Cols)
	loadVector(&e.ColScale, w.colScales[:], t.Cols)
	for band := range span(0, t.Rows.Len).Parts(bandHeight) {
		allProved := true
		for i := range band.Len {
			allProved = w.prove(e, t, band.Start+i) && allProved
		}
		if !allProved && !w.resum(ctx, e, t, band) {
			return
		}
		w.store(e, Tile{t.Rows.Part(band.Start, band.Len), t.Cols})
	}
}

// prove rounds row i of the tile, and reports whether every output is proved.
func (w *exactWorker) prove(e *exactPlan, t Tile, i int) (allProved bool) {
	sums, row := w.row(t, i), t.Rows.Start+i
	if e.down && e.K > 0 {
		kernel.Scale(sums, -1) // A was negated
	}
	low, high, proofs := w.low[:len(sums)], w.high[:len(sums)], w.proofs[i%bandHeight][:len(sums)]
	w.lines.errors(high, i, e.errorShare)
	if e.bare {
		bracketSums(low, high, proofs, sums)
	} else {
		w.bracketResults(e, t, row, proofs, sums)
	}
	lowCodes, highCodes := native.Bytes(w.codes[i%bandHeight*tileCols:]), native.Bytes(w.highCodes[:])
	e.rounding.Run(lowCodes, native.Bytes(low), len(sums), e.index(row, t.Cols.Start))
	if !slices.ContainsFunc(proofs, func(p proof) bool { return p != proved }) {
		return true
	}
	e.rounding.Run(highCodes, native.Bytes(high), len(sums), e.index(row, t.Cols.Start))
	bits, allProved := e.target.StorageBits(), true
	for j, p := range proofs {
		// Codes follow values only on one side of zero, and a NaN end proves nothing.
		if p != proved && (low[j] > 0 && high[j] <= math.MaxFloat64 || high[j] < 0 && low[j] >= -math.MaxFloat64) &&
			native.Load(lowCodes, bits, j) == native.Load(highCodes, bits, j) {
			proofs[j] = proved
		}
		allProved = allProved && proofs[j] == proved
	}
	return allProved
}

// bracketSums writes an interval around each sum, whose error it finds in high.
func bracketSums(low, high []float64, proofs []proof, sums []float64) {
	for j, sum := range sums {
		switch err := high[j]; {
		case math.IsNaN(sum):
			low[j], proofs[j] = math.NaN(), proved
		case err == 0 || math.IsInf(sum, 0):
			low[j], proofs[j] = sum, proved
		default:
			low[j], high[j], proofs[j] = sum-err, sum+err, unproved
		}
	}
}

// bracketResults is bracketSums for the whole expression.
func (w *exactWorker) bracketResults(e *exactPlan, t Tile, row int, proofs []proof, sums []float64) {
	const (
		slack = 0x1p-48   // covers the dozen roundings below, and those of the factor
		floor = 0x1p-1060 // and any underflow among them
	)
	rowFactor := e.Factor() * e.RowScale.element(row, 1)
	if e.C.Present() {
		loadRow(&e.C, w.c[:len(sums)], row, t.Cols.Start)
	}
	for j, sum := range sums {
		factor, c, bias, err := rowFactor, 0.0, 0.0, w.high[j]
		if e.ColScale.Present() {
			factor *= w.colScales[j]
		}
		if e.C.Present() {
			c = float64(e.Beta) * w.c[j]
		}
		if e.Bias.Present() {
			bias = w.biases[j]
		}
		if proofs[j] = unproved; err == 0 || math.IsInf(sum, 0) || math.IsNaN(sum) {
			proofs[j] = sumProved
		}
		scaled := factor * sum
		value := scaled + c + bias
		radius := err*math.Abs(factor) + slack*(math.Abs(scaled)+math.Abs(c)+math.Abs(bias)) + floor
		w.low[j], w.high[j] = value-radius, value+radius
	}
}

// store writes a finished band of a tile.
func (w *exactWorker) store(e *exactPlan, band Tile) {
	if e.outer != nil {
		Finish(e.outer, band, native.Slice[float32](native.Bytes(w.codes[:])), 2*tileCols, 1)
		return
	}
	for i := range band.Rows.Len {
		row, col, codes := band.Rows.Start+i, band.Cols.Start, native.Bytes(w.codes[i*tileCols:])
		if e.D.Type.IsPacked() {
			pack := convert.NewPlan(e.D.Type, e.target, lowp.Mode{})
			e.D.Store(&pack, row, col, codes, band.Cols.Len, 0)
		} else {
			copy(e.D.From(row, col), codes[:e.target.RowBytes(band.Cols.Len)])
		}
	}
}
