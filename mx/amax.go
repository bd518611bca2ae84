package mx

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// Amax returns the largest magnitude in src, as a float32. It is NaN if any element is.
func Amax(src lowp.Matrix) (float32, error) { return AmaxContext(context.Background(), src) }

// AmaxContext is [Amax], which stops with ctx's error once that has ended.
func AmaxContext(ctx context.Context, src lowp.Matrix) (float32, error) {
	if err := cmp.Or(parallel.CheckContext(ctx), src.CheckHost()); err != nil {
		return 0, fmt.Errorf("mx: src: %w", err)
	}
	return largest(ctx, src, 1)
}

func largest(ctx context.Context, src lowp.Matrix, workers int) (float32, error) {
	grid := convert.GridOf(src)
	if grid.Dense() {
		grid = grid.Flat()
	}
	tops := make([]float32, workers)
	err := parallel.Rectangles(ctx, workers, grid.Rows, grid.Cols, 1, taskElements, func(worker int, r parallel.Rectangle) {
		var buffer [piece]float32
		var top [1]float32
		var most float32 // kept apart from tops, whose cache line the workers share
		for p := range r.Pieces(piece) {
			kernel.Largest(top[:], float32s(&grid, p, buffer[:]), p.Cols)
			most = kernel.Larger(most, top[0])
		}
		tops[worker] = kernel.Larger(tops[worker], most)
	})
	if err != nil {
		return 0, err
	}
	var top [1]float32
	kernel.Largest(top[:], tops, len(tops))
	return top[0], nil
}

// float32s returns a piece of g: where it lies if it is float32, and otherwise in room.
func float32s(g *convert.Grid, p parallel.Rectangle, room []float32) []float32 {
	if g.Type == lowp.F32 {
		return native.Slice[float32](g.From(p.Row, p.Col))[:p.Cols]
	}
	g.Float32s(room[:p.Cols], p.Row, p.Col)
	return room[:p.Cols]
}
