package mx

import (
	"math"
	"slices"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// A searcher tries, for each block, the scales whose codes lie next to the usual
// one's. A float32 scale's code is its bits.
type searcher struct {
	offsets     []int32 // from the usual code
	least, most int32   // the codes of positive, finite scales

	grid    kernel.Grid // rounds and sums errors in one kernel, if hasGrid
	hasGrid bool
	nearest convert.Plan
}

func newSearcher(s *scaler) *searcher {
	f, scale := format.Of(s.element), format.Of(s.method.scales)
	r := &searcher{least: 1, most: int32(scale.Max)}
	// Eight steps make a binade. Larger scales bring a float block's largest value
	// to each of the top binade's values; an integer's gains by clipping it instead.
	first, last, step := -2, 6, 1<<scale.Mant/8
	switch {
	case s.powers:
		first, last, step = -1, 1, 1<<scale.Mant
		if s.method.scales == lowp.E8M0 {
			r.least = 0
		}
	case f.Integer():
		first, last, step = -6, 2, max(step>>(3*f.Bits/4-3), 1) // the finer the integer, the less clipping pays
	}
	for i := first; i <= last; i++ {
		if i != 0 {
			r.offsets = append(r.offsets, int32(i*step))
		}
	}
	r.grid, r.hasGrid = kernel.NewGrid(f)
	r.nearest = convert.NewPlan(s.element.Unpacked(), lowp.F32, lowp.Mode{Saturate: true, NaN: lowp.NaNToZero})
	return r
}

// searchSpace is the memory of one goroutine's searches. Most arrays have an entry for each block of a group.
type searchSpace struct {
	usual, trial, best    [piece]int32   // codes of scales
	steps, inverses       [piece]float32 // the trial scales' values, and what divides elements by them
	errors, toBeat        [piece]float64
	amax                  [piece]float32
	sums, scaled, rounded [piece]float32
	bytes                 [piece]byte
}

var searchSpaces = sync.Pool{New: func() any { return new(searchSpace) }}

// search is the method's scale, followed by the search. It changes the scales
// and the factors of only those blocks that gain.
func (q *quantizer) search(w *workspace, g parallel.Rectangle, values []float32, scales []byte, blocks []float32) {
	s := searchSpaces.Get().(*searchSpace)
	defer searchSpaces.Put(s)
	n, bits := len(blocks), q.scales.Type.Bits()
	copy(s.amax[:], blocks)
	q.chooseScales(scales, blocks)
	usual, trial, best, toBeat := s.usual[:n], s.trial[:n], s.best[:n], s.toBeat[:n]
	for i := range usual {
		usual[i] = int32(native.Load(scales, bits, i))
	}
	copy(best, usual)
	size := float64(g.Rows) * float64(min(q.width, g.Cols))
	for i, e := range q.squaredErrors(w, s, g, values, usual) {
		step := float64(s.steps[i])
		toBeat[i] = clearlyBelow(e*float64(step*step), size, float64(s.amax[i]), step)
	}
	for _, offset := range q.searcher.offsets {
		q.searcher.shift(trial, usual, offset)
		keepBetter(best, toBeat, trial, q.squaredErrors(w, s, g, values, trial), s.steps[:])
	}
	for i, step := range q.stepsOf(s, best) {
		if best[i] != usual[i] {
			native.Store(scales, bits, i, uint64(best[i]))
			blocks[i] = q.factorFor(step)
		}
	}
}

// shift sets each of trial to the usual code plus an offset, as far as there are such scales.
func (r *searcher) shift(trial, usual []int32, offset int32) {
	least, most := r.least, r.most
	for i, code := range usual[:len(trial)] {
		trial[i] = min(max(code+offset, least), most)
	}
}

// keepBetter replaces the best code and the error to beat, in each block where the trial does beat it.
func keepBetter(best []int32, toBeat []float64, trial []int32, errors []float64, steps []float32) {
	toBeat, trial, errors, steps = toBeat[:len(best)], trial[:len(best)], errors[:len(best)], steps[:len(best)]
	for i, code := range best {
		// Errors are not negative, so their bits order them, and a NaN last. Comparing those needs no branch.
		step, candidate := float64(steps[i]), trial[i]
		now, before := math.Float64bits(errors[i]*float64(step*step)), math.Float64bits(toBeat[i])
		if now < before {
			code = candidate
		}
		toBeat[i], best[i] = math.Float64frombits(min(now, before)), code
	}
}

// clearlyBelow returns what another scale's error has to be under, to be surely
// less than the usual scale's in exact arithmetic. Errors are measured in float32,
// so each element's is off by up to 2^-21 of the element. It returns zero, which
// nothing beats, for a block so near an end of float32's range that more could be lost.
func clearlyBelow(usual, size, amax, step float64) float64 {
	slack := float64(size * (float64(0x1p-29*amax*amax) + float64(0x1p-140*step*step)))
	if below := float64(usual*(1-0x1p-10)) - slack; below > 0 && below <= math.MaxFloat64 && amax >= 0x1p-100 && amax < 0x1p126 {
		return below
	}
	return 0
}

// stepsOf returns what [Dequantize] multiplies elements by under scales with the given codes.
func (q *quantizer) stepsOf(s *searchSpace, codes []int32) []float32 {
	steps := s.steps[:len(codes)]
	if q.scales.Type == lowp.F32 {
		copy(native.Bytes(steps), native.Bytes(codes))
		return steps
	}
	values := convert.Widener(q.scales.Type)
	for i, code := range codes {
		steps[i] = values.Value(byte(code))
	}
	fold(steps, q.global, q.method.globalDivides)
	return steps
}

var ones = slices.Repeat([]float32{1}, piece)

// squaredErrors returns the sum of each block's squared errors under a scale, in
// units of that scale squared. The order of the sums is the same on every machine.
func (q *quantizer) squaredErrors(w *workspace, s *searchSpace, g parallel.Rectangle, values []float32, codes []int32) []float64 {
	inverses, totals := s.inverses[:len(codes)], s.errors[:len(codes)]
	copy(inverses, ones)
	if kernel.Div(inverses, q.stepsOf(s, codes)); q.unit != 1 {
		kernel.Scale(inverses, 1/q.unit)
	}
	byRun, perBlock := q.width%kernel.ScaleRun == 0, q.width
	if byRun {
		perBlock /= kernel.ScaleRun
	}
	fused := byRun && q.searcher.hasGrid && kernel.SumsErrors()
	factors := q.spread(w, inverses, g.Cols, fused)

	// sums has an entry for each run of a piece, or each element. It is emptied
	// into the totals before its own rounding errors could matter.
	sums, pieces := s.sums[:min(g.Cols, piece)], 0
	if byRun {
		sums = sums[:parallel.Parts(len(sums), kernel.ScaleRun)]
	}
	clear(sums)
	clear(totals)
	for p := range piecesUntilDone(q.ctx, g) {
		x := values
		if x == nil {
			x = q.load(w, p)
		}
		switch {
		case fused:
			q.searcher.grid.AddErrors(sums, x, factors)
		case byRun:
			kernel.AddRuns(sums, q.squares(s, x, factors))
		default:
			kernel.Add(sums[:len(x)], q.squares(s, x, factors))
		}
		if pieces++; pieces%64 == 0 {
			drain(totals, sums, perBlock)
		}
	}
	drain(totals, sums, perBlock)
	if q.unit != 1 {
		for i := range totals {
			totals[i] *= float64(q.unit * q.unit)
		}
	}
	return totals
}

// squares returns the squared error of rounding each element times its factor, for any type of element.
func (q *quantizer) squares(s *searchSpace, values, factors []float32) []float32 {
	x, rounded := s.scaled[:copy(s.scaled[:], values)], s.rounded[:len(values)]
	kernel.Mul(x, factors)
	narrow(&q.searcher.nearest, s.bytes[:], x, 0)
	convert.Widener(q.element.Unpacked()).Bytes(rounded, s.bytes[:])
	kernel.Scale(rounded, -1)
	kernel.Add(x, rounded)
	kernel.Mul(x, x)
	return x
}

// drain adds each run of sums to its total, and zeroes them.
func drain(totals []float64, sums []float32, run int) {
	if run == 1 {
		for i, sum := range sums {
			totals[i] += float64(sum)
		}
	} else {
		for i := range totals {
			for _, sum := range sums[i*run:][:min(run, len(sums)-i*run)] {
				totals[i] += float64(sum)
			}
		}
	}
	clear(sums)
}
