package golden

import (
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
)

// Groups cuts the rows of a matrix into groups: the experts of a mixture, or the
// members of a batch. In a product each meets its own B.
type Groups struct {
	// Counts has the number of rows in each group. A group may be empty.
	Counts []int `json:"counts"`
	// Align, unless zero, starts each group on a multiple of so many rows.
	Align int `json:"align,omitempty"`
	// Stride, unless zero, starts group g at row g × Stride, as in a batch or a masked product.
	Stride int `json:"stride,omitempty"`
}

// GroupReport counts the failures in the rows of one group.
type GroupReport struct {
	Group  int
	Row    int // its first
	Rows   int
	Failed int
}

// A span is the indices from start up to, but without, end.
type span struct{ start, end int }

func (s span) len() int           { return s.end - s.start }
func (s span) has(index int) bool { return s.start <= index && index < s.end }

// rowGroups holds the rows of each group, in rising order. Nil is an ungrouped matrix, all of whose rows count.
type rowGroups []span

// rows places the groups in a matrix of m rows. A nil g has none.
func (g *Groups) rows(m int) (rowGroups, error) {
	switch {
	case g == nil:
		return nil, nil
	case len(g.Counts) == 0:
		return nil, fmt.Errorf("%w: there must be at least one group", lowp.ErrShape)
	case min(g.Align, g.Stride, slices.Min(g.Counts)) < 0:
		return nil, fmt.Errorf("%w: the groups' counts, alignment and stride cannot be negative", lowp.ErrShape)
	case g.Align != 0 && g.Stride != 0:
		return nil, fmt.Errorf("%w: groups take an alignment or a stride, not both", lowp.ErrOption)
	}
	spans, next := make(rowGroups, len(g.Counts)), 0
	for i, count := range g.Counts {
		if count > m-next || g.Stride != 0 && count > g.Stride {
			return nil, fmt.Errorf("%w: group %d has %d rows from row %d on, which do not fit in %d rows with a stride of %d", lowp.ErrShape, i, count, next, m, g.Stride)
		}
		spans[i] = span{next, next + count}
		room := max(g.Stride, count)
		if g.Align != 0 {
			room = parallel.RoundUp(count, g.Align)
		}
		next += min(room, m-next)
	}
	return spans, nil
}

// clone returns a copy that the caller of an exported function cannot change.
func (g *Groups) clone() *Groups {
	if g == nil {
		return nil
	}
	return &Groups{slices.Clone(g.Counts), g.Align, g.Stride}
}

// list returns checked groups as package gemm takes them.
func (g *Groups) list() gemm.Groups {
	if g == nil {
		return gemm.Groups{}
	}
	return gemm.Groups{Counts: lowp.MatrixOf(1, len(g.Counts), each(g.Counts, func(n int) int64 { return int64(n) })), Align: g.Align, Stride: g.Stride}
}

// of returns the group of a row, and whether it has one. Ungrouped rows are group 0.
func (groups rowGroups) of(row int) (group int, ok bool) {
	if groups == nil {
		return 0, true
	}
	group, _ = slices.BinarySearchFunc(groups, row, func(s span, row int) int { return 2*(s.end-row) - 1 })
	return group, group < len(groups) && groups[group].has(row)
}

func (groups rowGroups) has(row int) bool {
	_, ok := groups.of(row)
	return ok
}

// count returns how many of a matrix's rows are in a group.
func (groups rowGroups) count(rows int) (n int) {
	if groups == nil {
		return rows
	}
	for _, s := range groups {
		n += s.len()
	}
	return n
}

func (groups rowGroups) reports(failed *elementSet) (reports []GroupReport) {
	for i, s := range groups {
		if reports = append(reports, GroupReport{i, s.start, s.len(), 0}); failed != nil {
			reports[i].Failed = failed.countIn(s.start*failed.cols, s.end*failed.cols)
		}
	}
	return reports
}
