package gemm

import (
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/matmul/chip"
	"github.com/lowp/lowp/internal/parallel"
)

// The orders that [Identify] tries.
var (
	searchedPromotions = []int{0, 128, 32, 64, 256, 512}
	searchedSplits     = []int{2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 32}
	searchedAlignments = []int{0, 32, 64, 128, 256}
)

// treatments returns what a kernel may do with the operands and their scales besides handing them
// to its chip's own instruction, as chips with no name or order along K yet, simplest first.
func (t *trial) treatments() (list []Chip) {
	a, b := t.inputs[0], t.inputs[1]
	widenings, orders := []Chip{{}}, []ScaleOrder{ScalesTogether}
	if a.element != b.element || a.element.Bits() < 16 {
		widenings = append(widenings, Chip{Widen: lowp.BF16}, Chip{Widen: lowp.F16})
	}
	if a.element.Bits() == 8 && b.element.Bits() == 8 {
		widenings = append(widenings, Chip{Widen: lowp.F16, Interleave: true})
	}
	if a.scale != 0 || b.scale != 0 {
		orders = append(orders, ScalesDecoded)
	}
	if a.scale != 0 && b.scale != 0 {
		orders = append(orders, ScalesAFirst, ScalesBFirst)
	}
	for _, c := range widenings {
		for _, c.Scales = range orders {
			if c != (Chip{}) && (c.Widen != 0 || c.Scales != ScalesDecoded) {
				list = append(list, c)
			}
		}
	}
	return list
}

// searchedOrders returns a chip under each order along K, simplest first.
func searchedOrders(c Chip) []Chip {
	var orders []Chip
	add := func(promote, parts, align int, cAfter bool) {
		c.Promote, c.SplitK, c.SplitAlign, c.CAfter = promote, parts, align, cAfter
		orders = append(orders, c)
	}
	for _, promote := range searchedPromotions {
		if add(promote, 0, 0, false); promote == 0 {
			add(0, 0, 0, true)
		}
	}
	if c.Scales == ScalesAFirst || c.Scales == ScalesBFirst {
		return orders
	}
	for _, promote := range searchedPromotions {
		for _, parts := range searchedSplits {
			for _, align := range searchedAlignments {
				add(promote, parts, align, false)
			}
		}
	}
	return orders
}

// schedule is all that decides a chip's result, in a form that is equal for chips that must agree.
type schedule struct {
	unit   Unit
	order  chip.Order
	cFirst bool
}

func (t *trial) schedule(c Chip, m ChipModel, p chip.Product) schedule {
	order := p.Order
	if order.Part >= t.K {
		order.Part = 0
	}
	if order.Run == 0 || order.Run == order.Part { // parts of one run each are a promotion
		order.Run, order.Part = order.Part, 0
	}
	if order.Run >= t.K {
		order.Run = 0
	}
	if c.sees(t.inputs[0]).element == lowp.F16 { // no term reaches any chip's floor
		m.Unit.MinExponent = 0
	}
	return schedule{m.Unit, order, c.startsFromC(&t.Problem, p)}
}

// candidates returns one chip for each distinct way to compute the product under a treatment, simplest first.
func (t *trial) candidates(treatment Chip) (list []Candidate) {
	a, b := treatment.sees(t.inputs[0]), treatment.sees(t.inputs[1])
	index := map[schedule]int{}
	var models []ChipModel // of the chips that take the operands
	for _, name := range chipNames() {
		if m, err := (Chip{Name: name}).model(a, b); err == nil {
			models = append(models, m)
		}
	}
	for _, c := range searchedOrders(treatment) {
		for _, m := range models {
			c.Name = m.Name
			p, err := c.planOn(m, a, b, t.K)
			if err != nil {
				continue // the order does not suit this chip's step, or the blocks
			}
			key := t.schedule(c, m, p)
			i, ok := index[key]
			if !ok {
				i, index[key] = len(list), len(list)
				list = append(list, Candidate{Accumulation: c})
			}
			if !slices.ContainsFunc(list[i].Models, func(known ChipModel) bool { return known.Name == m.Name }) {
				list[i].Models = append(list[i].Models, m.clone())
			}
		}
	}
	return list
}

// sampleTiles spreads small tiles over an output of rows × cols until they hold about the given number of samples.
// Their corners are even, and so on a byte of FP4.
func sampleTiles(rows, cols, samples int) []matmul.Tile {
	const area = 128
	width := min(cols, area/min(rows, 8))
	height := parallel.RoundUp(min(rows, area/width), 2)
	width = parallel.RoundUp(width, 2)
	down, across := (rows-1)/height+1, (cols-1)/width+1
	// Steps near the golden section of the grid, and coprime to it, reach every cell and spread evenly on the way.
	cells := down * across
	step := int(float64(cells)*0.618) + 1
	for gcd(step, cells) != 1 {
		step++
	}
	var tiles []matmul.Tile
	for cell := 0; samples > 0 && len(tiles) < cells; cell = (cell + step) % cells {
		tile := matmul.Tile{Rows: matmul.Span{Len: rows}.Part(cell/across*height, height), Cols: matmul.Span{Len: cols}.Part(cell%across*width, width)}
		tiles = append(tiles, tile)
		samples -= tile.Rows.Len * tile.Cols.Len
	}
	return tiles
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
