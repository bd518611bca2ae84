package golden

import (
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
)

// This is the search for a chip whose order of summation gives a result.

// patch returns a small box of outputs around a sample, for [product.window].
func (d *diagnosis) patch(s *sample) Box {
	const height, width = 8, 16
	around := func(at, size, block int, limit span) span {
		part := span{max(at-at%size, limit.start), min(at-at%size+size, limit.end)}
		if first := at - at%block; part.start%block != 0 { // it would cut a block, so stay inside one
			part = span{max(part.start, first), part.end}
			if part.start%block != 0 {
				part.end = min(part.end, first+min(block, limit.end))
			}
		}
		return part
	}
	rows, cols := around(s.row, height, d.a.block.Rows, d.rowsOf(s.group)), around(s.col, width, d.b[s.group].block.Rows, span{0, d.n})
	return Box{rows.start, cols.start, rows.len(), cols.len()}
}

// chipsFor returns the chips and orders that give the outputs around each of some failures.
func (d *diagnosis) chipsFor(failures []*sample) (chips []gemm.Accumulation) {
	if d.opt.Mode.Rounding == lowp.Stochastic || d.integer { // a window's elements would get other random bits
		return nil
	}
	box := d.patch(failures[0])
	w := d.window(box)
	// Operands that no chip takes give an error, and simply have no match.
	found, _ := gemm.Identify(parallel.Watch(d.ctx, nil), d.got.Sub(box.Row, box.Col, box.Rows, box.Cols), w.a, w.b[0], w.opt, gemm.IdentifyOptions{})
	for _, match := range found.Matches {
		differs := func(s *sample) bool { return !d.gives(match.Accumulation, d.patch(s)) }
		if _, isChip := match.Accumulation.(gemm.Chip); isChip && !slices.ContainsFunc(failures[1:], differs) {
			chips = append(chips, match.Accumulation)
		}
	}
	return chips
}

// gives reports whether an accumulation gives a box of the result.
func (d *diagnosis) gives(accumulate gemm.Accumulation, box Box) bool {
	ctx := parallel.Watch(d.ctx, nil)
	want, err := d.window(box).result(ctx, d.got.typ, accumulate)
	if err != nil {
		return false
	}
	c, err := newComparison(ctx, d.got.Sub(box.Row, box.Col, box.Rows, box.Cols), want, CompareOptions{Tolerance: ULP(0)})
	if err != nil {
		return false
	}
	r, _, err := c.measure(ctx, 1)
	return err == nil && r.Pass
}

// findChip returns the simplest chip and order that give all of the result, or nil.
func (d *diagnosis) findChip() (gemm.Accumulation, error) {
	const tried = 4
	chips, bands := d.chipsFor(d.failures[:min(len(d.failures), 24)]), d.bands(bandRows/4)
	for _, chip := range chips[:min(len(chips), tried)] {
		_, progress := parallel.Begin(d.ctx, int64(len(bands)))
		if !slices.ContainsFunc(bands, func(band Box) bool {
			defer progress.Add(1)
			return !d.gives(chip, band)
		}) {
			return chip, nil
		}
	}
	return nil, d.ctx.Err()
}
