package gemm

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/parallel"
)

// Groups says which rows of op(A) and of D belong to each group of [MulGrouped].
// The zero value is a plain batch: the rows are shared equally among the groups.
// There are at most 2^20 groups, and 2^52 rows.
type Groups struct {
	// Ends has each group's last row + 1, and Counts its number of rows. At most one is given,
	// as a row or a column of int32 or int64, with a value for each group. A group may be empty.
	Ends, Counts lowp.Matrix
	// Align pads each group: the next one starts on a multiple of so many rows. Zero is 1.
	Align int
	// Stride, unless it is zero, makes group g start at row g·Stride. With Ends or
	// Counts the rest of its rows are masked, and without them it has them all.
	Stride int
}

const (
	maxGroups      = 1 << 20 // bounds the memory that a count alone can ask for
	maxGroupedRows = 1 << 52 // keeps the ends exact in the float64 that they are read as
)

// Ranges returns the first row and the last row + 1 of each of count groups, in a matrix of so many rows.
func (g Groups) Ranges(count, rows int) ([][2]int, error) {
	ranges, err := g.ranges(count, rows)
	return ranges, wrap(err)
}

// list returns Ends or Counts, or the zero matrix, after the checks that need not read it.
func (g *Groups) list(count, rows int) (name string, list lowp.Matrix, err error) {
	if name, list = "Ends", g.Ends; list.IsZero() {
		name, list = "Counts", g.Counts
	}
	switch {
	case count < 1 || rows < 0:
		err = fmt.Errorf("%w: there are %d groups of %d rows in all", lowp.ErrShape, count, rows)
	case count > maxGroups || int64(rows) > maxGroupedRows:
		err = fmt.Errorf("%w: there are %d groups of %d rows in all, and the limits are 2^20 and 2^52", lowp.ErrShape, count, rows)
	case !g.Ends.IsZero() && !g.Counts.IsZero():
		err = fmt.Errorf("%w: the groups have both Ends and Counts", lowp.ErrOption)
	case min(g.Align, g.Stride) < 0 || g.Align > math.MaxInt32 || g.Align > 1 && (g.Stride != 0 || list.IsZero()):
		err = fmt.Errorf("%w: the groups' Align is %d and their Stride %d; Align goes with Ends or Counts, and not with Stride", lowp.ErrOption, g.Align, g.Stride)
	case g.Stride > rows/count:
		err = fmt.Errorf("%w: %d groups with a stride of %d do not fit %d rows", lowp.ErrShape, count, g.Stride, rows)
	case list.IsZero() && g.Stride == 0 && rows%count != 0:
		err = fmt.Errorf("%w: %d rows cannot be shared equally among %d groups; give their ends or counts", lowp.ErrShape, rows, count)
	case !list.IsZero():
		if err = checkVector("the groups' "+name, &list, count); err == nil && list.Type() != lowp.I32 && list.Type() != lowp.I64 {
			err = fmt.Errorf("%w: the groups' %s are %v, not i32 or i64", lowp.ErrType, name, list.Type())
		}
	}
	return name, list, err
}

func (g *Groups) ranges(count, rows int) ([][2]int, error) {
	name, list, err := g.list(count, rows)
	if err != nil {
		return nil, err
	}
	var ranges [][2]int
	for i, end := 0, 0; i < count; i++ {
		start, limit := min(parallel.RoundUp(end, max(g.Align, 1)), rows), rows
		if g.Stride != 0 {
			start, limit = i*g.Stride, (i+1)*g.Stride
		}
		value, size := 0.0, float64(cmp.Or(g.Stride, rows/count))
		if !list.IsZero() {
			if value, err = list.At(min(i, list.Rows()-1), min(i, list.Cols()-1)); err != nil {
				return nil, fmt.Errorf("the groups' %s: %w", name, err)
			}
			size = value
		}
		if !g.Ends.IsZero() {
			// An empty group may repeat the last end, and not count the padding after it.
			if size -= float64(start); size < 0 && value == float64(end) {
				ranges = append(ranges, [2]int{start, start})
				continue
			}
		}
		if size < 0 || size > float64(limit-start) {
			return nil, fmt.Errorf("%w: group %d starts at row %d and must end by row %d, but its entry in %s is %.0f", lowp.ErrShape, i, start, limit, name, value)
		}
		end = start + int(size)
		ranges = append(ranges, [2]int{start, end})
	}
	return ranges, nil
}

// MulGrouped is [Mul] for rows that are cut into groups, each of which meets its own B, as the
// tokens of a mixture of experts do. All the groups' tiles share one queue, and each group has the
// bits of a separate call. Rows of d that are in no group are left as they are.
//
// The op(b[g]) are all K×N. Bias, ColScale and ZeroPoint are the same for all groups, unless
// they have a row of N values for each. C, RowScale and the indices for stochastic rounding go by d's rows.
func MulGrouped(ctx context.Context, d lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups Groups, opt Options) error {
	return wrap(mulGrouped(ctx, d, a, b, groups, opt))
}

// CheckMulGrouped is to [MulGrouped] what [CheckMul] is to [Mul]. It reads the groups' list only if that is on the host.
func CheckMulGrouped(d lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups Groups, opt Options) error {
	return wrap(checkGrouped(d, a, b, groups, opt))
}

func checkGrouped(d lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups Groups, opt Options) error {
	if err := groups.check(d, len(b), opt.Accumulate); err != nil {
		return err
	}
	for g := range b {
		own := opt.ofGroup(g, len(b), d.Cols())
		if err := new(arguments).check(&d, a, b[g], &own); err != nil {
			return fmt.Errorf("group %d: %w", g, err)
		}
	}
	for _, list := range [...]lowp.Matrix{groups.Ends, groups.Counts} {
		if h, _ := list.Handle(); h != nil {
			return nil
		}
	}
	_, err := groups.ranges(len(b), d.Rows())
	return err
}

// check makes the checks that all groups share.
func (g *Groups) check(d lowp.Matrix, count int, acc Accumulation) error {
	name, list, err := g.list(count, d.Rows())
	if err = cmp.Or(checkAccumulation(acc), d.Check(), err); err == nil && d.Overlaps(list) {
		return fmt.Errorf("%w: D shares memory with the groups' %s", lowp.ErrOverlap, name)
	}
	return err
}

// ofGroup returns the options with one group's row of each vector that has a row for each.
func (o Options) ofGroup(g, count, n int) Options {
	for _, v := range [...]*lowp.Matrix{&o.Bias, &o.ColScale, &o.ZeroPoint} {
		if v.Rows() == count && v.Cols() == n {
			*v = v.Sub(g, 0, 1, n)
		}
	}
	return o
}

func mulGrouped(ctx context.Context, d lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups Groups, opt Options) error {
	if err := groups.check(d, len(b), opt.Accumulate); err != nil {
		return err
	}
	// Every group is checked before any is computed. A problem is too large to keep for
	// each, so the workers make them again, and only then are their scales read.
	var whole matmul.Problem
	routes := make([][]matmul.Route, len(b))
	for g := range b {
		whole = matmul.Problem{}
		err := setProblem(ctx, &whole, &d, a, b[g], new(opt.ofGroup(g, len(b), d.Cols())))
		if err == nil {
			routes[g], err = routesOf(ctx, &whole, opt.Accumulate)
		}
		if err != nil {
			return fmt.Errorf("group %d: %w", g, err)
		}
	}
	ranges, err := groups.ranges(len(b), d.Rows())
	if err == nil && opt.Accumulate == Int8Rows {
		rounded := spareInt8Rows.Get().(*int8Rows)
		defer spareInt8Rows.Put(rounded)
		err = rounded.round(ctx, &whole, a)
	}
	if err != nil {
		return err
	}
	rows, workers := 0, whole.Workers
	for _, r := range ranges {
		rows += r[1] - r[0]
	}
	return matmul.RunAll(ctx, workers, len(b), func(g int) (p matmul.Problem) {
		own := matmul.Span{Start: ranges[g][0], Len: ranges[g][1] - ranges[g][0]}
		if own.Len == 0 || d.Cols() == 0 {
			return p
		}
		_ = setProblem(ctx, &p, &d, a, b[g], new(opt.ofGroup(g, len(b), d.Cols()))) // it has just passed
		if opt.Accumulate == Int8Rows {
			p.A = whole.A
		}
		p = p.Rows(own)
		// Twice its part of the workers leaves tiles small enough to even out the end.
		p.Routes, p.Share = routes[g], min(int(math.Ceil(2*float64(workers)*float64(own.Len)/float64(rows))), workers)
		return p
	})
}
