//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"cmp"
	"context"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
)

// grouping is what a grouped product has beyond a plain one.
type grouping struct {
	members     []operand // the B of each group
	alphas      []float64 // alpha, with the global scales of A and of each B
	groups      C.Groups
	hostList    []int32 // the groups' list, if it is not on the card
	typicalRows int     // of a group, for the choice of a tile
}

// maxGroups keeps the table of groups to a small part of shared memory.
const maxGroups = 1024

// MulGrouped implements [accel.Grouper].
func (b *backend) MulGrouped(ctx context.Context, d lowp.Matrix, x lowp.Operand, ys []lowp.Operand, groups gemm.Groups, opt gemm.Options) error {
	standIns := make([]lowp.Operand, len(ys))
	for g, y := range ys {
		standIns[g] = standIn(y)
	}
	if err := gemm.CheckMulGrouped(d, x, standIns, groups, opt); err != nil {
		return err
	}
	for g, y := range ys {
		if g > 0 && accel.EncodingOf(y) == accel.EncodingOf(ys[g-1]) { // all have the same shape
			continue
		}
		if err := b.admitProduct(d, x, y, opt); err != nil {
			return err
		}
	}
	return b.do(ctx, func(c *call) {
		p := c.product(c.update(d), x, opt)
		p.members, p.alphas = make([]operand, len(ys)), slices.Repeat([]float64{p.alpha}, len(ys))
		for g, y := range ys {
			p.members[g] = c.factor(y, !opt.TransB, &p.alphas[g])
		}
		p.b = p.members[0]
		var run func(*product)
		switch {
		case p.d.empty() || p.k == 0 || len(ys) > maxGroups || !p.fusesInLayer():
		case suitsDirect(c, &p):
			c.route, run = "direct", c.direct
		case suitsNarrow(c, &p):
			c.route, run = "narrow", c.narrow
		}
		if run == nil {
			c.groupByGroup(&p, c.ranges(groups, len(ys), p.m))
			return
		}
		c.describeGroups(&p, groups)
		c.gate.open()
		run(&p)
	})
}

// listOf returns the groups' ends or counts, if they have any.
func listOf(groups *gemm.Groups) *lowp.Matrix {
	if groups.Ends.IsZero() {
		return &groups.Counts
	}
	return &groups.Ends
}

// ranges returns the rows of each group. It waits for a list that is on the card.
func (c *call) ranges(groups gemm.Groups, count, rows int) [][2]int {
	list := listOf(&groups)
	if h, _ := list.Handle(); h != nil {
		card := c.input(*list)
		if *list = try(c, func() (lowp.Matrix, error) { return lowp.NewMatrix(card.typ, card.rows, card.cols) }); c.err == nil {
			c.download(*list, card.Rows)
		}
	}
	return try(c, func() ([][2]int, error) { return groups.Ranges(count, rows) })
}

// describeGroups tells the kernel how to find the groups' rows.
func (c *call) describeGroups(p *product, groups gemm.Groups) {
	count, list := len(p.members), *listOf(&groups)
	p.groups = C.Groups{count: C.int32_t(count), align: C.int32_t(min(max(groups.Align, 1), p.m)), stride: C.int32_t(groups.Stride), entry_bytes: 4, entry_pitch: 4}
	if h, _ := list.Handle(); h != nil {
		card := c.input(list)
		size := card.typ.RowBytes(1)
		p.groups.list, p.groups.ends = C.uint64_t(card.At), flag[C.int32_t](!groups.Ends.IsZero())
		if p.groups.entry_bytes, p.groups.entry_pitch = C.int32_t(size), C.int64_t(size); card.rows > 1 {
			p.groups.entry_pitch = C.int64_t(card.Pitch)
		}
		// Masked groups may be nearly empty or full. Tiles of 64 rows are never far from the best.
		p.typicalRows = cmp.Or(min(groups.Stride, 64), parallel.Parts(p.m, count))
		return
	}
	if list.IsZero() {
		p.typicalRows = cmp.Or(groups.Stride, p.m/count)
		p.groups.stride = C.int32_t(p.typicalRows)
		return
	}
	rows, filled := 0, 0
	for _, r := range c.ranges(groups, count, p.m) {
		p.hostList, rows, filled = append(p.hostList, int32(r[1]-r[0])), rows+r[1]-r[0], filled+min(r[1]-r[0], 1)
	}
	p.typicalRows = max(parallel.Parts(rows, max(filled, 1)), 1)
}

// groupByGroup makes a plain product of each group.
func (c *call) groupByGroup(all *product, ranges [][2]int) {
	for g, r := range ranges {
		if r[0] == r[1] {
			continue
		}
		kept := len(c.borrowed)
		p := all.group(g, r[0], r[1])
		// A view of A must start with a block and a byte. The rows that this adds go to scratch.
		extra := p.m - (r[1] - r[0])
		if extra > 0 {
			p.d = c.scratch(p.d.typ, p.m, p.n)
		}
		if c.multiply(&p); extra > 0 {
			c.copyMatrix(all.d.band(r[0], r[1]), p.d.band(extra, p.m))
		}
		c.returnScratch(kept)
	}
}

// group returns the plain product of group g, for rows that end at hi and start at lo or, if A's layout demands it, before.
func (p *product) group(g, lo, hi int) product {
	own, a := *p, &p.a
	side := max(a.blockRows, 1)
	if a.transposed {
		if side = max(a.blockCols, 1); a.typ.IsPacked() && side%2 == 1 {
			side *= 2
		}
	}
	lo -= lo % side
	own.grouping, own.b, own.alpha, own.m = grouping{}, p.members[g], p.alphas[g], hi-lo
	own.d, own.c = p.d.band(lo, hi), p.c.band(lo, hi)
	own.mode.Offset += uint64(lo) * uint64(p.n)
	switch {
	case !a.transposed:
		own.a.matrix, own.a.scales = a.band(lo, hi), a.scales.band(lo/side, parallel.Parts(hi, side))
	case a.scales.absent():
		own.a.matrix = a.columns(lo, hi)
	default:
		own.a.matrix, own.a.scales = a.columns(lo, hi), a.scales.columns(lo/a.blockCols, parallel.Parts(hi, a.blockCols))
	}
	if v := p.rowScale; v.rows > 1 {
		own.rowScale = v.band(lo, hi)
	} else if v.cols > 1 {
		own.rowScale = v.columns(lo, hi)
	}
	for _, v := range []*matrix{&own.bias, &own.colScale} {
		if v.rows == len(p.members) && v.cols == p.n {
			*v = v.band(g, g+1)
		}
	}
	return own
}
