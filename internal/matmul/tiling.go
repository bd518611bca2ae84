package matmul

import (
	"math"

	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// A goroutine owns a tile of D and walks K in order, so no sum depends on the
// number of workers. It decodes the parts of A and B that the tile needs, which
// makes large tiles cheaper; their sums are most of the memory used.
const (
	tileCols     = 1024     // the most columns, and about the most rows, of a tile
	tileBudget   = 32 << 20 // bytes for the sums of all workers' tiles
	leastTile    = 256      // the side below which the budget gives way
	colAlignment = 16       // of a tile's first column: a panel, and whole bytes of FP4
	// leastWork is the number of products up to which a product is not worth sharing. Once it is shared, a tile may have half.
	leastWork = 128 * 128 * 128
)

// Tiling is the part of a plan whose tasks are a grid of tiles.
type Tiling struct {
	*Problem
	// The shape of a tile. The columns are a multiple of 16, and at most 1024.
	TileRows, TileCols int
}

// Tasks implements [Plan].
func (t *Tiling) Tasks() int {
	return parallel.Parts(t.M, t.TileRows) * parallel.Parts(t.N, t.TileCols)
}

// Tile returns the tile of a task.
func (t *Tiling) Tile(task int) Tile {
	across := parallel.Parts(t.N, t.TileCols)
	return Tile{span(0, t.M).Part(task/across*t.TileRows, t.TileRows), span(0, t.N).Part(task%across*t.TileCols, t.TileCols)}
}

// Release implements [Plan], for one that is left to the garbage collector.
func (t *Tiling) Release() {}

// tiling cuts D into tiles whose sums have the given size, such that the workers get about equal shares.
func (p *Problem) tiling(sumSize int) Tiling { return p.tilingUpTo(tileCols, sumSize) }

func (p *Problem) tilingUpTo(mostSide, sumSize int) Tiling {
	side := min(max(int(math.Sqrt(float64(tileBudget/p.Workers/sumSize))), leastTile), mostSide)
	side -= side % colAlignment
	down, across := parallel.Parts(p.M, side), parallel.Parts(p.N, side)
	for {
		rows, cols := parallel.Parts(p.M, down), parallel.RoundUp(parallel.Parts(p.N, across), colAlignment)
		if rows%kernel.PackStep != 0 { // a transposed A decodes fastest in whole steps
			rows = parallel.RoundUp(rows, kernel.Current().Float32.MR)
		}
		t := Tiling{p, rows, cols}
		balanced := t.Tasks()%p.Share == 0 || t.Tasks() >= 8*p.Share
		work := float64(min(rows, p.M)) * float64(min(cols, p.N)) * float64(p.K) * float64(min(t.Tasks(), 2))
		switch {
		case balanced, work <= leastWork, max(min(rows, p.M), cols) <= colAlignment:
			return t
		case min(rows, p.M) >= cols: // a tie goes to bands, since neighbours across contend for D's cache lines
			down++
		default:
			across++
		}
	}
}
