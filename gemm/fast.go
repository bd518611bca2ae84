package gemm

import (
	"cmp"
	"context"
	"sync"

	"github.com/lowp/lowp/internal/format/native"
)

// route is how [Fast] sums. It depends on the operands and the machine, and
// never on the number of workers.
type route uint8

const (
	inSingles  route = iota // decoded and packed as float32
	inDoubles               // the same in float64, for extreme scales
	inIntegers              // a block at a time in small integers
	inPlace                 // a few rows of A by B as it is stored
)

// fastWorker is one goroutine's memory under [Fast].
type fastWorker struct {
	singles  summer[float32]
	doubles  *summer[float64] // allocated when first needed
	integers integerSummer
	finisher
}

var fastWorkers = sync.Pool{New: func() any { return new(fastWorker) }}

func (p *product) fast(ctx context.Context) error {
	if p.m == 0 || p.n == 0 {
		return nil
	}
	var rows, cols int
	switch {
	case !p.fitsFloat32():
		p.route = inDoubles
		rows, cols = p.tileShape(8)
	case p.planFewRows():
		p.route = inPlace
		rows, cols = p.fewRowsShape()
	case p.planIntegers():
		p.route = inIntegers
		fallthrough
	default:
		rows, cols = p.tileShape(4)
	}
	if cols := p.slabCols(); cols > 0 {
		return p.fastShared(ctx, cols)
	}
	if rows < p.m || cols < p.n {
		return eachTile(ctx, p, rows, cols, &fastWorkers, func(w *fastWorker, t tile) error { return w.run(ctx, p, t) })
	}
	w := fastWorkers.Get().(*fastWorker) // a single tile needs no goroutine and no allocation
	defer fastWorkers.Put(w)
	return w.run(ctx, p, tile{span{0, p.m}, span{0, p.n}})
}

func (w *fastWorker) run(ctx context.Context, p *product, t tile) (err error) {
	factor := p.factor()
	switch p.route {
	case inSingles:
		err = w.singles.sum(ctx, p, t)
	case inIntegers:
		err = w.integers.sum(ctx, &w.singles, p, t)
	case inPlace:
		err = sumFewRows(ctx, &w.singles, p, t)
	case inDoubles:
		if w.doubles == nil {
			w.doubles = new(summer[float64])
		}
		err = w.doubles.sum(ctx, p, t)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	w.begin(p, t.cols)
	defer w.end()
	for i := range t.rows.len {
		if p.route == inDoubles {
			w.finish(t.rows.start+i, narrowSums(w.doubles.row(t, i), factor), 1)
		} else {
			w.finish(t.rows.start+i, w.singles.row(t, i), float32(factor))
		}
	}
	return nil
}

// narrowSums scales float64 sums and rounds them to float32, in their own memory.
func narrowSums(sums []float64, factor float64) []float32 {
	x := native.Slice[float32](native.Bytes(sums))[:len(sums)] // each overwrites only sums already read
	for i, sum := range sums {
		x[i] = float32((sum + 0) * factor) // adding zero makes the sum start from +0
	}
	return x
}
