package mx

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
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

// A scan is the search for a matrix's largest magnitude.
type scan struct {
	src    convert.Grid
	tiling parallel.Tiling
	top    atomic.Uint32       // the bits of a float32, by which a NaN is the largest
	task   func(worker, i int) // is made once, since that allocates
}

var scans = sync.Pool{New: func() any {
	s := new(scan)
	s.task = s.part
	return s
}}

func largest(ctx context.Context, src lowp.Matrix, workers int) (float32, error) {
	s := scans.Get().(*scan)
	if s.src = convert.GridOf(src); s.src.Dense() {
		s.src = s.src.Flat()
	}
	s.tiling = parallel.NewTiling(s.src.Rows, s.src.Cols, 1, taskElements)
	err := parallel.Run(ctx, workers, s.tiling.Len(), s.task)
	top := s.top.Swap(0)
	s.src = convert.Grid{}
	if scans.Put(s); err != nil {
		return 0, err
	}
	return math.Float32frombits(top), nil
}

// part takes the parts from the last to the first, which leaves in the cache those that a quantiser reads next.
func (s *scan) part(_, i int) {
	var top uint32
	for p := range s.tiling.Part(s.tiling.Len() - 1 - i).Pieces(taskElements) {
		top = max(top, largestIn(&s.src, p))
	}
	for old := s.top.Load(); top > old && !s.top.CompareAndSwap(old, top); {
		old = s.top.Load()
	}
}

// largestIn returns the float32 bits of the largest magnitude in a part of a row.
func largestIn(g *convert.Grid, r parallel.Rectangle) (top uint32) {
	switch g.Type {
	case lowp.F32:
		return kernel.LargestBits(float32s(g, r, nil))
	case lowp.BF16, lowp.F16:
		return math.Float32bits(round.Float32(g.Type, uint64(kernel.Largest16(native.Slice[uint16](g.From(r.Row, r.Col))[:r.Cols]))))
	}
	var buffer [piece]float32
	for p := range r.Pieces(piece) {
		top = max(top, kernel.LargestBits(float32s(g, p, buffer[:])))
	}
	return top
}

// float32s returns a piece of g: where it lies if it is float32, and otherwise in room.
func float32s(g *convert.Grid, p parallel.Rectangle, room []float32) []float32 {
	if g.Type == lowp.F32 {
		return native.Slice[float32](g.From(p.Row, p.Col))[:p.Cols]
	}
	g.Float32s(room[:p.Cols], p.Row, p.Col)
	return room[:p.Cols]
}
