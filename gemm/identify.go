package gemm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/parallel"
)

// IdentifyOptions tunes [Identify].
type IdentifyOptions struct {
	// Samples is about how many outputs to compare; 0 means 4096. More tell close models apart, and take longer.
	Samples int

	_ [0]func() // keeps == off the type, so that it can gain fields of any kind
}

// Identification is the result of [Identify].
type Identification struct {
	Outputs int // in D
	Sampled int // of them compared
	Tried   int // accumulations that differ in their arithmetic or their order
	// Matches are those that give every sampled output, simplest first.
	// If there are several, the sample cannot tell them apart.
	Matches []Candidate
	// Nearest are a few of the others that give some outputs, best first.
	Nearest []Candidate
	// Bounds is filled only if nothing matches. It checks all of D against ever wider bounds, and ends with the first
	// that holds: float32, a truncating unit, and for FP8 a truncating unit of 14 bits, with and without promotion.
	// It stays empty for a product that [Bound] refuses.
	Bounds []BoundReport
}

// Candidate is an accumulation that [Identify] tried.
type Candidate struct {
	// Accumulation is Exact, Fast or a Chip.
	Accumulation Accumulation
	// Models are the rows of the table that share a Chip's arithmetic for these operands. No data can tell them apart.
	Models []ChipModel
	// Matched counts the sampled outputs that it gives.
	Matched int
}

const (
	defaultSamples = 4096
	nearestShown   = 3
)

// finalists is how many candidates go on after each part of the first tile although they failed it.
var finalists = [2]int{32, 8}

// Identify finds the accumulations under which the product of a and b is d, as a device returned it. It tries Exact,
// Fast, and each chip that takes the operands, with C first and afterwards, promotion every 32 to 512 products, and
// K split 2 to 16 and 32 ways. If none fits, it tries the operands widened or decoded to 16 bits first, and the
// other orders of their scales. Outputs are equal if they are ==, or both NaN. It ignores opt.Accumulate.
// If the product was made in place, opt.C must be a copy of what d held before. A later release may try more.
func Identify(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options, search IdentifyOptions) (Identification, error) {
	found, err := identify(ctx, d, a, b, opt, search)
	return found, wrap(err)
}

// A trial is a product whose D is known.
type trial struct {
	matmul.Problem
	inputs [2]chipInput
}

func identify(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt Options, search IdentifyOptions) (Identification, error) {
	p, err := newComputedProblem(ctx, d, a, b, opt)
	switch {
	case search.Samples < 0:
		return Identification{}, fmt.Errorf("%w: Samples is %d", lowp.ErrOption, search.Samples)
	case err != nil:
		return Identification{}, err
	case p.M == 0 || p.N == 0:
		return Identification{}, fmt.Errorf("%w: D is %v, which has no outputs to compare", lowp.ErrShape, d)
	case opt.Mode.Rounding == lowp.Stochastic:
		return Identification{}, fmt.Errorf("%w: a device's stochastic rounding cannot be reproduced; use CompareBound", lowp.ErrOption)
	}
	p.A.Survey(p.Workers) // so that every sample takes the whole product's route
	p.B.Survey(p.Workers)
	t := &trial{p, [2]chipInput{chipInputOf(&p.A), chipInputOf(&p.B)}}
	tiles := sampleTiles(p.M, p.N, cmp.Or(search.Samples, defaultSamples))
	result := Identification{Outputs: d.Rows() * d.Cols()}
	for _, tile := range tiles {
		result.Sampled += tile.Rows.Len * tile.Cols.Len
	}
	plain := append([]Candidate{{Accumulation: Exact}, {Accumulation: Fast}}, t.candidates(Chip{})...)
	best, err := t.rank(ctx, plain, tiles)
	if result.Tried = len(plain); err == nil && countMatching(best, result.Sampled) == 0 {
		var treated []Candidate
		for _, treatment := range t.treatments() {
			treated = append(treated, t.candidates(treatment)...)
		}
		result.Tried += len(treated)
		treated, err = t.rank(ctx, treated, tiles)
		best = append(best, treated...)
		sortByMatches(best)
	}
	if err != nil {
		return Identification{}, err
	}
	n := countMatching(best, result.Sampled)
	result.Matches, result.Nearest = best[:n:n], best[n:min(n+nearestShown, countMatching(best, 1))]
	if n == 0 && !t.RoundsTwice() {
		if result.Bounds, err = t.bounds(ctx); err != nil {
			return Identification{}, err
		}
	}
	return result, nil
}

// rank returns the best candidates in order, with their matches on the whole sample. Two rows of the
// first tile rule out most, then the rest of that tile, and only the survivors see the others.
func (t *trial) rank(ctx context.Context, candidates []Candidate, tiles []matmul.Tile) ([]Candidate, error) {
	first, seen := tiles[0], 0
	for i, rows := range []matmul.Span{first.Rows.Part(0, 2), first.Rows.Part(2, first.Rows.Len)} {
		if rows.Len > 0 {
			if err := t.score(ctx, candidates, []matmul.Tile{{Rows: rows, Cols: first.Cols}}); err != nil {
				return nil, err
			}
			seen += rows.Len * first.Cols.Len
		}
		candidates = candidates[:min(countMatching(candidates, seen)+finalists[i], len(candidates))]
	}
	return candidates, t.score(ctx, candidates, tiles[1:])
}

func sortByMatches(candidates []Candidate) {
	slices.SortStableFunc(candidates, func(x, y Candidate) int { return y.Matched - x.Matched })
}

// countMatching returns how many of the sorted candidates matched at least n outputs.
func countMatching(candidates []Candidate, n int) int {
	if i := slices.IndexFunc(candidates, func(c Candidate) bool { return c.Matched < n }); i >= 0 {
		return i
	}
	return len(candidates)
}

// score adds each candidate's matches on some tiles, and sorts the best to the front.
func (t *trial) score(ctx context.Context, candidates []Candidate, tiles []matmul.Tile) error {
	counts, errs := make([]int, len(candidates)*len(tiles)), make([]error, t.Workers)
	unwatched := parallel.Watch(ctx, nil)
	err := parallel.Run(ctx, t.Workers, len(counts), func(worker, i int) {
		if errs[worker] == nil {
			counts[i], errs[worker] = t.matches(unwatched, candidates[i/len(tiles)].Accumulation, tiles[i%len(tiles)])
		}
	})
	for i, n := range counts {
		candidates[i/len(tiles)].Matched += n
	}
	sortByMatches(candidates)
	return cmp.Or(err, cmp.Or(errs...))
}

// matches counts the outputs of a tile that an accumulation reproduces.
func (t *trial) matches(ctx context.Context, acc Accumulation, tile matmul.Tile) (n int, err error) {
	sample := t.Window(tile)
	d, err := lowp.NewMatrix(t.D.Type, sample.M, sample.N)
	if err != nil {
		return 0, err
	}
	given := sample.D
	sample.D, sample.Workers, sample.Share = convert.GridOf(d), 1, 1
	err = multiply(ctx, &sample, acc)
	for i := range sample.M * sample.N {
		row, col := i/sample.N, i%sample.N
		if x, y := matmul.ValueAt(&sample.D, row, col), matmul.ValueAt(&given, row, col); x == y || math.IsNaN(x) && math.IsNaN(y) {
			n++
		}
	}
	return n, err
}

// bounds checks D against ever wider bounds, until one holds.
func (t *trial) bounds(ctx context.Context) ([]BoundReport, error) {
	accumulators := []Accumulator{{}, {Truncates: true}}
	switch a, b := t.inputs[0].element, t.inputs[1].element; {
	case a == lowp.F32 && b == lowp.F32:
		accumulators = append(accumulators, Accumulator{Truncates: true, TF32: true})
	case a.Bits() == 8 && b.Bits() == 8:
		accumulators = append(accumulators, Accumulator{Bits: 14, Truncates: true, Promote: 128})
		if t.K > 128 {
			accumulators = append(accumulators, Accumulator{Bits: 14, Truncates: true})
		}
	}
	var reports []BoundReport
	for _, acc := range accumulators {
		r, err := acc.compare(ctx, &t.Problem)
		if err != nil {
			return nil, err
		}
		if reports = append(reports, r); r.Outside == 0 {
			break
		}
	}
	return reports, nil
}
