//go:build cgo && linux && amd64 && !purego

package amx

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/matmul/engine"
	"github.com/lowp/lowp/internal/parallel"
)

// The most rows and columns of D that a goroutine sums at a time. The sums, and
// two runs of B's columns, stay in the second-level cache.
const (
	mostRows = 512
	mostCols = 256
)

// product is a pair of packed operands. Both are packed whole before any sum,
// so that one that does not suit the tiles is found while D, which may be C, is untouched.
type product struct {
	unit    unit
	a, b    packed
	workers int
	memory  []uint32
}

var (
	products = sync.Pool{New: func() any { return new(product) }}
	packers  = sync.Pool{New: func() any { return new(packer) }}
)

// Prepare implements [engine.Engine].
func (b *backend) Prepare(ctx context.Context, of engine.Product) (engine.Sums, error) {
	if min(of.A.Lines, of.B.Lines, of.K) < b.leastSide {
		return nil, nil
	}
	p := products.Get().(*product)
	p.unit, p.a, p.b = b.unit, newPacked(of.A, of.K, false), newPacked(of.B, of.K, true)
	// A goroutine is worth waking for a few thousand tile products.
	p.workers = min(of.Workers, 1+p.a.panels*p.b.panels*p.a.steps/2048)
	p.allocate()
	if !p.pack(ctx) {
		p.Release()
		return nil, ctx.Err()
	}
	return p, nil
}

// allocate gives the operands memory that starts on a cache line.
func (p *product) allocate() {
	const line = 64
	sizeA, sizeB := p.a.panels*p.a.steps*tileWords, p.b.panels*p.b.steps*tileWords
	if size := sizeA + sizeB + line/4; len(p.memory) < size {
		p.memory = make([]uint32, size)
	}
	words := p.memory[-native.Address(native.Bytes(p.memory))%line/4:]
	p.a.words, p.b.words = words[:sizeA], words[sizeA:][:sizeB]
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

// TileShape implements [engine.Sums]. It halves the tiles until each worker has a few.
func (p *product) TileShape() (rows, cols int) {
	rows, cols = mostRows, mostCols
	for cols > 2*blockSide && parallel.Parts(p.a.Lines, rows)*parallel.Parts(p.b.Lines, cols) < 4*p.workers-3 {
		if rows > cols {
			rows /= 2
		} else {
			cols /= 2
		}
	}
	return rows, cols
}

// Sum implements [engine.Sums].
func (p *product) Sum(ctx context.Context, dst []float32, pitch int, tile parallel.Rectangle) error {
	row, col := tile.Row/panelLines, tile.Col/panelLines
	down, across := parallel.Parts(tile.Rows, blockSide), parallel.Parts(tile.Cols, blockSide)
	for step := 0; step < p.a.steps; step += runSteps {
		if err := ctx.Err(); err != nil {
			return err
		}
		next := step
		if step+runSteps < p.a.steps {
			next += runSteps
		}
		p.unit.multiply(dst, pitch, p.a.from(row, step), p.b.from(col, step), p.a.from(row, next), p.b.from(col, next),
			down, across, p.a.runLength(step), step > 0)
	}
	return nil
}

// Release implements [engine.Sums]. It lets go of the caller's matrices.
func (p *product) Release() {
	p.a, p.b = packed{}, packed{}
	products.Put(p)
}
