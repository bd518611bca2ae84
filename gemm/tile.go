package gemm

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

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
	// leastWork is the number of products up to which a tile is not worth sharing.
	leastWork = 128 * 128 * 128
)

// tile is a part of D.
type tile struct{ rows, cols span }

// tileShape returns the rows and columns of a tile whose sums have the given
// size, such that the workers get about equal shares.
func (p *product) tileShape(sumSize int) (rows, cols int) {
	side := min(max(int(math.Sqrt(float64(tileBudget/p.workers/sumSize))), leastTile), tileCols)
	side -= side % colAlignment
	down, across := parallel.Parts(p.m, side), parallel.Parts(p.n, side)
	for {
		if rows = parallel.Parts(p.m, down); rows%kernel.PackStep != 0 { // a transposed A decodes fastest in whole steps
			rows = parallel.RoundUp(rows, kernel.BlockIntMR)
		}
		cols = parallel.RoundUp(parallel.Parts(p.n, across), colAlignment)
		count := parallel.Parts(p.m, rows) * parallel.Parts(p.n, cols)
		balanced := count%p.workers == 0 || count >= 8*p.workers
		switch {
		case balanced, float64(min(rows, p.m))*float64(min(cols, p.n))*float64(p.k) <= leastWork, max(rows, cols) <= colAlignment:
			return rows, cols
		case min(rows, p.m) >= cols: // a tie goes to bands, since neighbours across contend for D's cache lines
			down++
		default:
			across++
		}
	}
}

// eachTile calls task for each rows × cols tile of D, on the product's workers,
// with a W from the pool. It stops at the first error, or when ctx is done.
func eachTile[W any](ctx context.Context, p *product, rows, cols int, pool *sync.Pool, task func(*W, tile) error) error {
	var failure atomic.Pointer[error]
	across := parallel.Parts(p.n, cols)
	parallel.Do(p.workers, parallel.Parts(p.m, rows)*across, func(_, i int) {
		if failure.Load() != nil {
			return
		}
		err := ctx.Err()
		if err == nil {
			w, ok := pool.Get().(*W)
			if !ok {
				w = new(W)
			}
			defer pool.Put(w)
			row, col := i/across*rows, i%across*cols
			err = task(w, tile{span{row, min(rows, p.m-row)}, span{col, min(cols, p.n-col)}})
		}
		if err != nil {
			first := err // only this copy goes to the heap
			failure.CompareAndSwap(nil, &first)
		}
	})
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
