package matmul

import (
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// Work is counted in 4-bit weights by one row. Four more rows, or four more bits, cost about as much again.
const (
	leastPanelWork = 3 << 14 // of a task, whose start costs about as much
	turnWork       = 24      // so many times that earn a worker another task,
	mostTurns      = 4       // so that one who runs slowly delays the end by little
)

// wideness is that of the best tile: packing a row of A costs about as much as reading so many columns of weights.
const wideness = 4

// A panelGrid cuts D into bands of rows, and each band into tiles of whole panels, which differ in width by at most one.
type panelGrid struct {
	*Problem
	rows, across int
}

// newPanelGrid gives each worker equally many tasks if it can. The band is the most rows in a tile, and
// kept the most that a worker can keep packed: if those are all of A, it packs them once for all its tasks.
func newPanelGrid(p *Problem, band, kept int) panelGrid {
	tasks := int(min(float64(p.N)*float64(p.K)*float64(p.B.Codes.Type.StorageBits()/4+p.M/4)/leastPanelWork, 1<<30))
	if p.Share == 1 || tasks == 0 {
		tasks = 1
	} else if tasks > p.Share {
		tasks = p.Share * min(1+tasks/p.Share/turnWork, mostTurns)
	}
	down := parallel.Parts(p.M, min(max(kept, band/2), band))
	for bands := down; bands <= tasks && p.M/bands >= band/6; bands++ {
		if tasks%bands != 0 {
			continue
		}
		packings := tasks / bands // of each band
		if bands == 1 && p.M <= kept {
			packings = min(packings, p.Share)
		}
		if down = bands; p.N/packings >= wideness*(p.M/bands) {
			break
		}
	}
	across := max(parallel.Parts(p.N, tileCols), tasks/down)
	if across > p.Share {
		across = parallel.RoundUp(across, p.Share)
	}
	return panelGrid{p, min(parallel.RoundUp(parallel.Parts(p.M, down), 4), p.M), min(across, parallel.Parts(p.N, kernel.PanelCols))}
}

// Tasks implements [Plan].
func (g *panelGrid) Tasks() int { return parallel.Parts(g.M, g.rows) * g.across }

// Tile returns the tile of a task.
func (g *panelGrid) Tile(task int) Tile {
	panels := parallel.Parts(g.N, kernel.PanelCols)
	start := func(i int) int { return (i*(panels/g.across) + min(i, panels%g.across)) * kernel.PanelCols }
	i := task % g.across
	return Tile{span(0, g.M).Part(task/g.across*g.rows, g.rows), span(0, g.N).Part(start(i), start(i+1)-start(i))}
}
