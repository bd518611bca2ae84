package gemm

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/matmul/bound"
)

// Accumulator says what is known about a kernel whose order of summation is not.
// The zero value is float32, rounded to nearest, in any order.
type Accumulator struct {
	// Bits is the number of significant bits that the sums keep, 2 to 24. Zero is 24.
	// The FP8 units of Ada and Hopper keep 14.
	Bits int
	// Truncates is for a unit that cuts its terms as it aligns them, and its results, as GPUs' matrix units do.
	Truncates bool
	// Promote, unless it is zero, is the most products that are summed before a float32 total takes them over.
	// Only the last run may be shorter.
	Promote int
	// TF32 allows each factor to lose the low 13 bits of a float32.
	TF32 bool
}

// String describes the accumulator, as in "14-bit truncating sums in runs of 128".
func (a Accumulator) String() string {
	s := fmt.Sprintf("%d-bit rounded sums", a.bits())
	if a.Truncates {
		s = fmt.Sprintf("%d-bit truncating sums", a.bits())
	}
	if a.TF32 {
		s += " of TF32"
	}
	if a.Promote != 0 {
		s += fmt.Sprintf(" in runs of %d", a.Promote)
	}
	return s
}

func (a Accumulator) bits() int { return cmp.Or(a.Bits, 24) }

// Bound returns two M×N float64 matrices: the ends of the interval that each output of the product must lie in, before
// it is rounded to D's type, under any order of summation on the accumulator. It ignores opt.Accumulate and opt.Mode.
//
// An end is infinite if a partial sum may overflow that way. An interval from −Inf to +Inf also admits NaN, and ends
// that are NaN demand one. Subnormals must not be flushed. [CShuffle] with a C or a bias gives [lowp.ErrUnsupported].
func Bound(ctx context.Context, a, b lowp.Operand, opt Options, acc Accumulator) (lo, hi lowp.Matrix, err error) {
	var sa, sb argument
	var m, n int // an operand that has no shape is left for BoundInto to report
	if sa.set(a) == nil && sb.set(b) == nil {
		m, _ = sa.shape(opt.TransA)
		_, n = sb.shape(opt.TransB)
	}
	if lo, err = lowp.NewMatrix(lowp.F64, m, n); err == nil {
		hi, err = lowp.NewMatrix(lowp.F64, m, n)
	}
	if err != nil {
		return lowp.Matrix{}, lowp.Matrix{}, wrap(err)
	}
	if err := BoundInto(ctx, lo, hi, a, b, opt, acc); err != nil {
		return lowp.Matrix{}, lowp.Matrix{}, err
	}
	return lo, hi, nil
}

// BoundInto is [Bound] for the caller's float64 matrices.
func BoundInto(ctx context.Context, lo, hi lowp.Matrix, a, b lowp.Operand, opt Options, acc Accumulator) error {
	var p matmul.Problem
	var ends [2][]float64
	for i, m := range []lowp.Matrix{lo, hi} {
		var err error
		if p, err = newFloatProblem(ctx, m, a, b, opt); err != nil {
			return wrap(err)
		}
		if ends[i], err = lowp.Elements[float64](m); err != nil {
			return fmt.Errorf("gemm: the ends of a bound are float64: %w", err)
		}
	}
	if lo.Overlaps(hi) {
		return fmt.Errorf("gemm: %w: lo shares memory with hi", lowp.ErrOverlap)
	}
	return wrap(acc.eachInterval(ctx, p, func(r *matmul.Intervals) {
		copy(ends[0][r.Row*lo.Stride()+r.Cols.Start:], r.Lo[:r.Cols.Len])
		copy(ends[1][r.Row*hi.Stride()+r.Cols.Start:], r.Hi[:r.Cols.Len])
	}))
}

// eachInterval passes every row of every tile to visit, on several goroutines.
func (a Accumulator) eachInterval(ctx context.Context, p matmul.Problem, visit func(*matmul.Intervals)) error {
	switch {
	case a.bits() < 2 || a.bits() > 24:
		return fmt.Errorf("%w: the accumulator's Bits is %d, not from 2 to 24", lowp.ErrOption, a.Bits)
	case a.Promote < 0:
		return fmt.Errorf("%w: the accumulator's Promote is %d", lowp.ErrOption, a.Promote)
	case p.RoundsTwice():
		return fmt.Errorf("%w: there is no bound for the %v epilogue with a C or a bias", lowp.ErrUnsupported, CShuffle)
	}
	p.Routes = matmul.Bounding(bound.Model{K: p.K, Run: min(cmp.Or(a.Promote, p.K), p.K), Bits: a.bits(), Truncates: a.Truncates, TF32: a.TF32}, visit)
	return matmul.Run(ctx, &p)
}
