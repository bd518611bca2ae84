package matmul

import (
	"testing"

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
