package golden

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/lowp/lowp/internal/parallel"
)

// misplacedOutputs looks for right values in wrong places, whatever moved them.
func (d *diagnosis) misplacedOutputs() (Cause, bool) {
	for _, find := range []func() string{d.movedRows, d.movedColumns, d.movedTiles, d.shuffledTiles, d.shuffledMatrix} {
		if detail := find(); detail != "" {
			return Cause{Kind: CausePermuted, Detail: detail}, true
		}
	}
	detail := d.otherStride()
	return Cause{Kind: CauseLayout, Detail: detail}, detail != ""
}

// witnesses returns some telling failures in a box, and the bits of evidence in finding their values together elsewhere.
func (d *diagnosis) witnesses(box Box) (places [][2]int, evidence int) {
	const most = 16
	for row := box.Row; row < min(box.Row+box.Rows, d.m) && len(places) < most; row++ {
		for index := range d.mismatch.failed.in(row*d.n+box.Col, row*d.n+min(box.Col+box.Cols, d.n)) {
			if x := d.got.value(d.got.code(row, index%d.n)); d.telling(x) && len(places) < most {
				places, evidence = append(places, [2]int{row, index % d.n}), evidence+significantBits(x)
			}
		}
	}
	return places, evidence
}

// moved looks, for each of some failures, for a shift that takes the failures in its box to the
// places of their values in the golden. The shifts are the multiples of the steps, of which 0 allows none.
func (d *diagnosis) moved(around func(s *sample) Box, rowStep, colStep int) (first *sample, rows, cols int) {
	const tried = 12
	shifts := func(at, step, extent int) span {
		if step == 0 {
			return span{0, 1}
		}
		return span{-(at / step), parallel.Parts(extent-at, step)}
	}
	evidence := 0
	for _, s := range d.failures[:min(len(d.failures), tried)] {
		places, bits := d.witnesses(around(s))
		down, across, found := shifts(s.row, rowStep, d.m), shifts(s.col, colStep, d.n), false
		for i := 0; i < down.len()*across.len() && !found && len(places) > 0; i++ {
			dr, dc := (down.start+i/across.len())*rowStep, (across.start+i%across.len())*colStep
			found = !slices.ContainsFunc(places, func(at [2]int) bool {
				row, col := at[0]+dr, at[1]+dc
				return row < 0 || row >= d.m || col < 0 || col >= d.n || d.want.code(row, col) != d.got.code(at[0], at[1])
			})
			if found && first == nil {
				first, rows, cols = s, dr, dc
			}
		}
		if !found || d.ctx.Err() != nil {
			return nil, 0, 0
		}
		evidence = max(evidence, bits-ceilLog2(uint64(down.len()*across.len())))
	}
	if evidence < listedEvidence {
		return nil, 0, 0
	}
	return first, rows, cols
}

func (d *diagnosis) movedRows() string {
	if s, rows, _ := d.moved(func(s *sample) Box { return Box{s.row, s.col &^ 15, 1, 16} }, 1, 0); s != nil {
		return fmt.Sprintf("the rows are permuted: row %d holds the results of row %d", s.row, s.row+rows)
	}
	return ""
}

func (d *diagnosis) movedColumns() string {
	if s, _, cols := d.moved(func(s *sample) Box { return Box{s.row &^ 15, s.col, 16, 1} }, 0, 1); s != nil {
		return fmt.Sprintf("the columns are permuted: column %d holds the results of column %d", s.col, s.col+cols)
	}
	return ""
}

func (d *diagnosis) movedTiles() string {
	const tile = 8
	if s, rows, cols := d.moved(func(s *sample) Box { return Box{s.row &^ (tile - 1), s.col &^ (tile - 1), tile, tile} }, tile, tile); s != nil {
		return fmt.Sprintf("the tiles are permuted: the one with output (%d, %d) holds the results of the one with (%d, %d)", s.row, s.col, s.row+rows, s.col+cols)
	}
	return ""
}

// shuffledTiles looks for the least square tiles in which the failures have each other's values.
func (d *diagnosis) shuffledTiles() string {
	const tried = 12
	for tile := 2; tile <= maxTile/2; tile *= 2 {
		evidence := 0
		differs := func(s *sample) bool {
			var got, want []uint64
			box := Box{s.row - s.row%tile, s.col - s.col%tile, tile, tile}
			for i := range tile * tile {
				if row, col := box.Row+i/tile, box.Col+i%tile; row < d.m && col < d.n && d.groups.has(row) {
					got, want = append(got, d.got.code(row, col)), append(want, d.want.code(row, col))
				}
			}
			slices.Sort(got)
			slices.Sort(want)
			_, bits := d.witnesses(box)
			evidence = max(evidence, bits)
			return !slices.Equal(got, want)
		}
		if !slices.ContainsFunc(d.failures[:min(len(d.failures), tried)], differs) && evidence >= listedEvidence {
			return fmt.Sprintf("the outputs are permuted inside tiles of %dx%[1]d, as by a transposed tile or a wrong map of lanes", tile)
		}
	}
	return ""
}

// shuffledMatrix tells by a sum of hashes whether the result has the golden's values in some other order.
func (d *diagnosis) shuffledMatrix() string {
	var total atomic.Uint64
	c := d.mismatch.comparison
	err := c.eachChunk(d.ctx, func(_, _ int, indices span) {
		var sum uint64
		for r := range c.rowPieces(indices) {
			for col := r.Col; col < r.Col+r.Cols; col++ {
				sum += mix(d.got.code(r.Row, col)) - mix(d.want.code(r.Row, col))
			}
		}
		total.Add(sum)
	})
	evidence := 0
	for _, s := range d.failures {
		evidence += s.evidence
	}
	if err != nil || total.Load() != 0 || evidence < listedEvidence {
		return ""
	}
	return "the outputs are permuted: the result has all the right values, in other places"
}

// otherStride looks for rows that were written further apart than the golden's, or nearer.
func (d *diagnosis) otherStride() string {
	strides := []int{d.n - 1, d.n + 1, d.m}
	for multiple := 2; multiple <= maxTile; multiple *= 2 {
		strides = append(strides, parallel.RoundUp(d.n, multiple))
	}
	for _, stride := range strides {
		evidence := 0
		if stride > 0 && stride != d.n && !slices.ContainsFunc(d.failures, func(s *sample) bool {
			row, col := (s.row*d.n+s.col)/stride, (s.row*d.n+s.col)%stride
			if row >= d.m || col >= d.n { // between the rows, where nothing was written
				return false
			}
			evidence += s.evidence
			return d.want.code(row, col) != d.got.code(s.row, s.col)
		}) && evidence >= searchedEvidence {
			return fmt.Sprintf("the rows of the result are written %d elements apart, not %d", stride, d.n)
		}
	}
	return ""
}

// unwritten looks for one code at every failure. It comes last, since other faults give zeros and NaNs too.
func (d *diagnosis) unwritten() (Cause, bool) {
	x, failed := d.failures[0].got, d.mismatch.failed
	// Padding, a wrong type and an overflow give NaNs and infinities in scattered lines. What was never written is tiles.
	scattered := !d.solid(failed) || d.checker.poisoned && failed.count() == d.m*d.n
	if math.IsNaN(x) && scattered || x != 0 && !math.IsNaN(x) && !d.telling(x) {
		return Cause{}, false
	}
	p := newPatterns(d.ctx, d.mismatch.comparison, d.mismatch.report, failed)
	detail := p.constant()
	return Cause{Kind: CauseConstant, Detail: detail}, detail != ""
}

// solid reports whether the failures make up blocks: away from the edges, each sampled one is in a square of 4×4 that all fail.
func (d *diagnosis) solid(failed *elementSet) bool {
	const size = 4
	return !slices.ContainsFunc(d.failures, func(s *sample) bool {
		row, col := s.row&^(size-1), s.col&^(size-1)
		for i := 0; i < size*size && row+size < d.m && col+size < d.n; i++ {
			if d.groups.has(row+i/size) && !failed.has((row+i/size)*d.n+col+i%size) {
				return true
			}
		}
		return false
	})
}
