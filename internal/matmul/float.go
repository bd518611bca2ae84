package matmul

import (
	"context"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// A worker is one goroutine's memory on the routes that end in float32 sums.
type worker struct {
	macroKernel[float32]
	blockInt  blockIntMacroKernel
	panelRows panelRows
	epilogue
}

var workers pool[worker]

// float32Plan decodes the operands to float32 as it packs them.
type float32Plan struct{ Tiling }

var float32Plans pool[float32Plan]

func planFloat32(p *Problem) packingPlan {
	f := float32Plans.get()
	f.Tiling = p.tilingUpTo(kernel.Current().TileSide, 4)
	return f
}

func (f *float32Plan) Release() { float32Plans.Put(f) }

func (f *float32Plan) Do(ctx context.Context, task int) { f.multiply(ctx, f.Tile(task), nil) }

func (f *float32Plan) multiply(ctx context.Context, t Tile, packedB *slab) {
	w := workers.get()
	defer workers.Put(w)
	direct := 0 // only for a single run along K: adding to D again and again is slower than adding to a worker's own sums
	if micro := &kernel.Current().Float32; f.sumsAreResults() && t.Cols.Len%micro.NR == 0 && f.K > 0 && f.K <= micro.KC {
		direct = t.Rows.Len - t.Rows.Len%micro.MR
	}
	if w.sum(ctx, f.Problem, t, pass[float32]{packedB: packedB, directRows: direct}) {
		t.Rows = t.Rows.Part(direct, t.Rows.Len)
		w.finish(f.Problem, t, &tileSums[float32]{w.sums[direct*w.pitch:], w.pitch}, float32(f.Factor()))
	}
}

func (f *float32Plan) packB(w *worker, dst []byte, cols, k Span) {
	w.Panels(native.Slice[float32](dst), kernel.Current().Float32.NR, &f.B, cols, k)
}

func (f *float32Plan) panelShape() panelShape { return float32Panels() }

func float32Panels() panelShape {
	micro := &kernel.Current().Float32
	return panelShape{micro.KC, micro.NC, micro.Strip(mostBand), 4 * micro.KC * colAlignment}
}

func suitsFloat32Slabs(p *Problem) bool { return p.slabCols(float32Panels()) > 0 }

// float64Plan is float32Plan for scales that could leave float32's range.
type float64Plan struct{ Tiling }

var (
	float64Plans   pool[float64Plan]
	float64Kernels pool[macroKernel[float64]]
)

func planFloat64(_ context.Context, p *Problem) Plan {
	f := float64Plans.get()
	f.Tiling = p.tiling(8)
	return f
}

func (f *float64Plan) Release() { float64Plans.Put(f) }

func (f *float64Plan) Do(ctx context.Context, task int) {
	m, t, factor := float64Kernels.get(), f.Tile(task), f.Factor()
	defer float64Kernels.Put(m)
	if !m.sum(ctx, f.Problem, t, pass[float64]{}) {
		return
	}
	narrow := native.Slice[float32](native.Bytes(m.sums)) // each overwrites only sums already read
	for i, sum := range m.sums {
		narrow[i] = float32((sum + 0) * factor) // adding zero makes the sum start from +0
	}
	Finish(f.Problem, t, narrow, m.pitch, 1)
}
