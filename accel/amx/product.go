//go:build cgo && linux && amd64 && !purego

package amx

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/parallel"
)

// The most rows and columns of D that a goroutine sums at a time. The sums, and
// two runs of B's columns, stay in the second-level cache.
const (
	mostRows = 512
	mostCols = 256
	sumPitch = mostCols + 16 // no power of two
)

// product is a [matmul.Plan] with a pair of packed operands. Both are packed whole before any sum,
// so that one that does not suit the tiles is found while D, which may be C, is untouched.
type product struct {
	matmul.Tiling
	unit    unit
	a, b    packed
	workers int
	memory  []uint32
}

var (
	products = sync.Pool{New: func() any { return new(product) }}
	tileSums = sync.Pool{New: func() any { return new([mostRows * sumPitch]float32) }}
	packers  = sync.Pool{New: func() any { return new(packer) }}
)

// plan returns nil for operands that do not suit the tiles, or that are too large to pack.
func (b *backend) plan(ctx context.Context, of *matmul.Problem) matmul.Plan {
	p := products.Get().(*product)
	p.unit, p.a, p.b = b.unit, newPacked(&of.A, false), newPacked(&of.B, true)
	// A goroutine is worth waking for a few thousand tile products.
	p.workers = min(of.Share, 1+p.a.panels*p.b.panels*p.a.steps/2048)
	if !p.allocate() || !p.pack(ctx) {
		p.Release()
		return nil
	}
	// The tiles are halved until each worker has a few.
	p.Tiling = matmul.Tiling{Problem: of, TileRows: mostRows, TileCols: mostCols}
	for p.TileCols > 2*blockSide && p.Tasks() < 4*p.workers-3 {
		if p.TileRows > p.TileCols {
			p.TileRows /= 2
		} else {
			p.TileCols /= 2
		}
	}
	return p
}

// allocate gives the operands memory that starts on a cache line, if there is enough.
func (p *product) allocate() bool {
	const line = 64
	sizeA, sizeB := p.a.panels*p.a.steps*tileWords, p.b.panels*p.b.steps*tileWords
	if size := sizeA + sizeB + line/4; len(p.memory) < size {
		var err error
		if p.memory, err = host.Make[uint32](size); err != nil {
			return false
		}
	}
	words := p.memory[-native.Address(native.Bytes(p.memory))%line/4:]
	p.a.words, p.b.words = words[:sizeA], words[sizeA:][:sizeB]
	return true
}

// pack reports whether it finished, with operands that suit the tiles.
func (p *product) pack(ctx context.Context) bool {
	var stop atomic.Bool
	var mutex sync.Mutex
	surveys := [2]survey{emptySurvey, emptySurvey}
	parallel.Do(p.workers, p.a.bands()+p.b.bands(), func(_, i int) {
		if stop.Load() {
			return
		}
		operand, total := &p.a, &surveys[0]
		if i >= p.a.bands() {
			operand, total, i = &p.b, &surveys[1], i-p.a.bands()
		}
		w := packers.Get().(*packer)
		defer packers.Put(w)
		found := w.packBands(p.unit, operand, i)
		mutex.Lock()
		defer mutex.Unlock()
		if total.add(found); !suitTiles(surveys[0], surveys[1]) || ctx.Err() != nil {
			stop.Store(true)
		}
	})
	return !stop.Load()
}

func (p *product) Do(ctx context.Context, task int) {
	sums, t := tileSums.Get().(*[mostRows * sumPitch]float32), p.Tile(task)
	defer tileSums.Put(sums)
	row, col := t.Rows.Start/panelLines, t.Cols.Start/panelLines
	down, across := parallel.Parts(t.Rows.Len, blockSide), parallel.Parts(t.Cols.Len, blockSide)
	for step := 0; step < p.a.steps; step += runSteps {
		if ctx.Err() != nil {
			return
		}
		next := step
		if step+runSteps < p.a.steps {
			next += runSteps
		}
		p.unit.multiply(sums[:], sumPitch, p.a.from(row, step), p.b.from(col, step), p.a.from(row, next), p.b.from(col, next),
			down, across, p.a.runLength(step), step > 0)
	}
	matmul.Finish(p.Problem, t, sums[:], sumPitch, float32(p.Factor()))
}

func (p *product) Release() { products.Put(p) }
