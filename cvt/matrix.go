package cvt

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/inplace"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// Options holds the less usual choices of [Matrix].
type Options struct {
	// Workers limits the number of goroutines. Zero is GOMAXPROCS.
	Workers int
	// Counts, if not nil, is set to what happened to the elements. Counting
	// is a second pass. It takes the scalar path for float64 and 32- and 64-bit
	// integer sources, for floats with no sign or no fraction, and with Noise or [lowp.Integral].
	Counts *Counts
	// Noise, if not nil, has the random bits of stochastic rounding, in place
	// of the mode's Seed and Offset.
	Noise *Noise
}

// Counts says how many elements a conversion changed, and how.
type Counts struct {
	// Inexact counts numbers whose value changed. It includes the next two.
	Inexact int64 `json:"inexact"`
	// Overflow counts numbers that were out of range after rounding, and
	// infinities that did not stay infinite.
	Overflow int64 `json:"overflow"`
	// Underflow counts inexact numbers that were below the destination's least
	// normal number before rounding.
	Underflow int64 `json:"underflow"`
	// NaN counts the NaNs in the source.
	NaN int64 `json:"nan"`
}

// taskElements is the size of a goroutine's share of work. It is even, so that
// no two write to the same byte of a packed type.
const taskElements = 1 << 18

// Matrix converts src into dst, which has the same shape. It leaves the gaps
// between dst's rows alone, but zeroes a spare nibble (see [lowp.Matrix.HasSpareNibble]).
// The two may be the same memory if their elements are the same size.
func Matrix(dst, src lowp.Matrix, mode lowp.Mode, opt Options) error {
	return MatrixContext(context.Background(), dst, src, mode, opt)
}

// MatrixContext is [Matrix] until ctx ends. Then it returns ctx's error, with dst partly written.
func MatrixContext(ctx context.Context, dst, src lowp.Matrix, mode lowp.Mode, opt Options) error {
	workers, err := check(dst, src, mode, opt)
	if err := cmp.Or(err, dst.CheckHost(), src.CheckHost(), parallel.CheckContext(ctx)); err != nil {
		return fmt.Errorf("cvt: %w", err)
	}
	j := job{dst: convert.GridOf(dst), src: convert.GridOf(src), noise: opt.Noise.internal()}
	if j.dst.Dense() && j.src.Dense() {
		j.dst, j.src = j.dst.Flat(), j.src.Flat()
	}
	j.plan = convert.NewPlanFor(src.Rows()*src.Cols(), dst.Type(), src.Type(), mode)
	if opt.Counts != nil {
		j.tallies = make([]convert.Tally, workers)
		j.counter = convert.NewCounter(j.src.Cols, dst.Type(), src.Type(), mode)
	}
	if err := parallel.Rectangles(ctx, workers, j.src.Rows, j.src.Cols, 1, taskElements, j.run); err != nil {
		return err
	}
	if opt.Counts != nil {
		*opt.Counts = total(j.tallies)
	}
	return nil
}

// CheckMatrix returns the error that [Matrix] would for these arguments, but accepts
// a back end's memory. It is for the authors of back ends.
func CheckMatrix(dst, src lowp.Matrix, mode lowp.Mode, opt Options) error {
	if _, err := check(dst, src, mode, opt); err != nil {
		return fmt.Errorf("cvt: %w", err)
	}
	return nil
}

func check(dst, src lowp.Matrix, mode lowp.Mode, opt Options) (workers int, err error) {
	if err := dst.Check(); err != nil {
		return 0, fmt.Errorf("dst: %w", err)
	}
	if err := src.Check(); err != nil {
		return 0, fmt.Errorf("src: %w", err)
	}
	if dst.Rows() != src.Rows() || dst.Cols() != src.Cols() {
		return 0, fmt.Errorf("%w: dst is %v and src is %v", lowp.ErrShape, dst, src)
	}
	if inplace.Clash(dst, src) {
		return 0, errOverlap
	}
	if err := cmp.Or(mode.Check(), opt.Noise.check(dst, mode)); err != nil {
		return 0, err
	}
	return parallel.Workers(opt.Workers)
}

type job struct {
	dst, src convert.Grid
	plan     convert.Plan
	noise    *convert.Noise
	counter  *convert.Counter
	tallies  []convert.Tally // one a worker, or nil
}

func (j *job) run(worker int, r parallel.Rectangle) {
	var tally *convert.Tally
	if j.tallies != nil {
		tally = &j.tallies[worker]
	}
	for row := r.Row; row < r.Row+r.Rows; row++ {
		dst, src, index := j.dst.From(row, r.Col), j.src.From(row, r.Col), uint64(row*j.src.Cols+r.Col)
		j.dst.ClearSpare(row, r.Col+r.Cols)
		if j.noise != nil || tally != nil && j.counter == nil {
			j.plan.RunScalar(dst, src, r.Cols, index, j.noise, tally)
			continue
		}
		if tally != nil {
			j.counter.Count(tally, src, r.Cols, index) // first, since dst may be src
		}
		j.plan.Run(dst, src, r.Cols, index)
	}
}

func total(tallies []convert.Tally) (c Counts) {
	for i := range tallies {
		t := &tallies[i]
		c.Inexact += t.Count(round.Inexact)
		c.Overflow += t.Count(round.Overflow)
		c.Underflow += t.Count(round.Underflow)
		c.NaN += t.Count(round.NaN)
	}
	return c
}
