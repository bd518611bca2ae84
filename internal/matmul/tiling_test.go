package matmul

import (
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/kernel"
)

// The search for a tiling must end, even where no tiling is balanced and a tile is higher than D.
func TestEveryShapeHasATiling(t *testing.T) {
	kernel.Each(func(cpu *kernel.CPU) {
		for i := range 40 * 70 * 5 {
			p := Problem{M: 1 + i%40, N: 1 + i/40%70, K: 1 << 20, Workers: 5, Share: 1 + i/40/70}
			if got := p.tiling(4); got.TileRows < 1 || got.TileCols%colAlignment != 0 {
				t.Fatalf("%v: %dx%d has tiles of %dx%d", cpu, p.M, p.N, got.TileRows, got.TileCols)
			}
		}
	})
}

func TestPanelTilesCoverDOnce(t *testing.T) {
	for _, m := range []int{1, 3, 17, 64, 97, 256, 1001, 20000} {
		for _, n := range []int{1, 31, 33, 576, 1024, 1025, 1536, 14336, 1 << 24} {
			for i := range 3 * 20 {
				p := Problem{M: m, N: n, K: []int{1, 576, 1 << 20}[i%3], Share: 1 + i/3}
				p.B.Codes.Type = lowp.BF16
				g, row, col := newPanelGrid(&p, intBand, 100_000/p.K), 0, 0
				for task := 0; task < g.Tasks() && row < 300; task++ {
					tile := g.Tile(task)
					if tile.Rows.Start != row || tile.Cols.Start != col || col%kernel.PanelCols != 0 ||
						min(tile.Rows.Len, tile.Cols.Len) < 1 || tile.Rows.Len > intBand || tile.Cols.Len > tileCols {
						t.Fatalf("%dx%dx%d on %d: task %d has %v", m, n, p.K, p.Share, task, tile)
					}
					if col += tile.Cols.Len; col == n {
						row, col = row+tile.Rows.Len, 0
					}
				}
				if last := g.Tile(g.Tasks() - 1); last.Rows.Start+last.Rows.Len != m || last.Cols.Start+last.Cols.Len != n {
					t.Fatalf("%dx%dx%d on %d: the last task has %v", m, n, p.K, p.Share, last)
				}
			}
		}
	}
}
