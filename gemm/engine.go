package gemm

import (
	"context"
	"sync"

	"github.com/lowp/lowp/internal/matmul/engine"
	"github.com/lowp/lowp/internal/parallel"
)

// engineWorker is one goroutine's memory when a back end supplies the sums.
type engineWorker struct {
	sums []float32
	finisher
}

var engineWorkers sync.Pool

// onEngine is [Fast] with the sums of e, unless float32 or e will not do for these operands.
func (p *product) onEngine(ctx context.Context, e engine.Engine) error {
	if min(p.m, p.n, p.k) == 0 || !p.fitsFloat32() {
		return p.fast(ctx)
	}
	sums, err := e.Prepare(ctx, engine.Product{A: p.a.lines(p.m), B: p.b.lines(p.n), K: p.k, Workers: p.workers})
	if err != nil {
		return err
	}
	if sums == nil {
		return p.fast(ctx)
	}
	defer sums.Release()
	rows, cols := sums.TileShape()
	factor, pitch := float32(p.factor()), cols+colAlignment // the pitch is no power of two
	return eachTile(ctx, p, rows, cols, &engineWorkers, func(w *engineWorker, t tile) error {
		w.sums = resize(w.sums, rows*pitch)
		place := parallel.Rectangle{Row: t.rows.start, Col: t.cols.start, Rows: t.rows.len, Cols: t.cols.len}
		if err := sums.Sum(ctx, w.sums, pitch, place); err != nil {
			return err
		}
		w.begin(p, t.cols)
		defer w.end()
		for i := range t.rows.len {
			w.finish(t.rows.start+i, w.sums[i*pitch:][:t.cols.len], factor)
		}
		return nil
	})
}

func (o *operand) lines(n int) engine.Operand {
	return engine.Operand{View: &o.view, Lines: n, LinesAreRows: o.linesAreRows}
}
