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

// searchedOrders returns chips with no name yet, simplest first.
func searchedOrders() []Chip {
	var orders []Chip
	for _, promote := range searchedPromotions {
		orders = append(orders, Chip{Promote: promote})
		if promote == 0 {
			orders = append(orders, Chip{CAfter: true})
		}
	}
	for _, promote := range searchedPromotions {
		for _, parts := range searchedSplits {
			for _, align := range searchedAlignments {
				orders = append(orders, Chip{Promote: promote, SplitK: parts, SplitAlign: align})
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
		order = chip.Order{Run: order.Part}
	}
	if order.Run >= t.K {
		order.Run = 0
	}
	if t.inputs[0].element == lowp.F16 { // no term reaches any chip's floor
		m.Unit.MinExponent = 0
	}
	return schedule{m.Unit, order, c.startsFromC(&t.Problem, p)}
}

// candidates returns one accumulation for each distinct way to compute the product, simplest first.
func (t *trial) candidates() []Candidate {
	var list []Candidate
	index := map[schedule]int{}
	var models []ChipModel // of the chips that take the operands
	for _, name := range chipNames() {
		if m, err := (Chip{Name: name}).model(t.inputs[0], t.inputs[1]); err == nil {
			models = append(models, m)
		}
	}
	for _, c := range searchedOrders() {
		for _, m := range models {
			c.Name = m.Name
			p, err := c.planOn(m, t.inputs[0], t.inputs[1], t.K)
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
	return append([]Candidate{{Accumulation: Exact}, {Accumulation: Fast}}, list...)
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
