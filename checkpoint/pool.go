package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

const (
	// bandElements keeps a band in the cache from its read to its write, and is
	// still large enough that system calls cost little.
	bandElements = 1 << 18
	memoryBudget = 64 << 20 // bytes in all workers' bands; the garbage collector may double it
	copyMemory   = 4 << 20  // bytes that one copy can hold
)

// A pool runs the bands of one tensor after another on the same buffers.
type pool struct {
	workers int
	scratch []*scratch
	advance func(bytes int64) // reports that more input has been read
}

// newPool returns a pool for a job that reads total bytes, and the job's context.
func newPool(ctx context.Context, total int64, opt Options) (context.Context, *pool, error) {
	if ctx == nil || opt.Workers < 0 {
		return nil, nil, fmt.Errorf("%w: the context is nil or Workers is negative", lowp.ErrOption)
	}
	ctx, stage := parallel.Begin(ctx, total)
	var mu sync.Mutex
	var done int64
	return ctx, &pool{workers: opt.Workers, advance: func(bytes int64) {
		if stage.Add(bytes); opt.Progress != nil {
			mu.Lock()
			defer mu.Unlock()
			done += bytes
			opt.Progress(done, total)
		}
	}}, ctx.Err()
}

// each runs n tasks that need so much memory each, and stops at the first error.
func (p *pool) each(ctx context.Context, n int, memory int64, task func(s *scratch, i int) error) error {
	workers := p.workers
	if workers == 0 {
		workers = 2 * runtime.GOMAXPROCS(0) // half of them may be waiting for the disk
	}
	workers = int(max(1, min(int64(workers), memoryBudget/max(memory, 1<<20))))
	for len(p.scratch) < workers {
		p.scratch = append(p.scratch, &scratch{})
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	parallel.Do(workers, n, func(worker, i int) {
		if ctx.Err() == nil {
			if err := task(p.scratch[worker], i); err != nil {
				stop(err)
			}
		}
	})
	var held int64
	for _, s := range p.scratch {
		held += s.size()
	}
	if held > memoryBudget {
		p.scratch = nil
	}
	if errors.Is(context.Cause(ctx), context.Canceled) {
		return context.Canceled
	}
	return context.Cause(ctx)
}

// A banding cuts a tensor into bands of whole blocks that stay inside one
// matrix of a stack, where that matters.
type banding struct {
	tensor         tensorio.Tensor
	period, height int // rows after which the bands start afresh; rows in a band
}

func bandsOf(t tensorio.Tensor, block mx.Block) banding {
	b := banding{t, max(t.Rows(), 1), max(bandElements/max(t.Cols(), 1), 1)}
	if block.Rows == 1 {
		return b
	}
	if shape := t.Shape(); len(shape) > 2 && block != wholeTensor {
		b.period = max(shape[len(shape)-2], 1)
	}
	if block.Rows == mx.Whole || block.Rows >= b.period {
		b.height = b.period
	} else {
		b.height = max(b.height/block.Rows, 1) * block.Rows
	}
	return b
}

var (
	wholeTensor = mx.Block{Rows: mx.Whole, Cols: mx.Whole}
	anyRows     = mx.Block{Rows: 1, Cols: 1}
)

// sum visits every band and adds up the losses in order, so that the number of
// workers cannot change the total.
func (b banding) sum(ctx context.Context, p *pool, visit func(s *scratch, row int, band tensorio.Tensor) (mx.Loss, error)) (total mx.Loss, err error) {
	t := b.tensor
	if t.Cols() == 0 {
		return total, nil
	}
	if min(b.height, b.period) > math.MaxInt/8/t.Cols() {
		return total, fmt.Errorf("%v: %w: one block is too large to address", t, lowp.ErrShape)
	}
	const bytesPerElement = 8 // a float32 and its codes, and the codes that it came from
	perPeriod := (b.period-1)/b.height + 1
	losses := make([]mx.Loss, t.Rows()/b.period*perPeriod)
	err = p.each(ctx, len(losses), bytesPerElement*int64(min(b.height, b.period))*int64(t.Cols()), func(s *scratch, i int) error {
		inside := i % perPeriod * b.height
		row := i/perPeriod*b.period + inside
		band, err := t.Band(row, min(b.height, b.period-inside))
		if err == nil {
			losses[i], err = visit(s, row, band)
			p.advance(band.Size())
		}
		return err
	})
	for _, loss := range losses {
		total = total.Add(loss)
	}
	return total, err
}

// scratch is one worker's memory.
type scratch struct{ source, codes, scales, check buffer }

func (s *scratch) size() int64 {
	return 8 * int64(len(s.source)+len(s.codes)+len(s.scales)+len(s.check))
}

// read returns a band's elements, or their values as float32 if it is scaled.
func (s *scratch) read(band tensorio.Tensor) (lowp.Matrix, error) {
	if band.Format() != 0 {
		return s.source.decode(band, lowp.F32, lowp.Mode{})
	}
	m := s.source.matrix(band.Type(), band.Rows(), band.Cols())
	return m, band.ReadInto(m)
}

func (b *buffer) decode(band tensorio.Tensor, t lowp.Type, mode lowp.Mode) (lowp.Matrix, error) {
	m := b.matrix(t, band.Rows(), band.Cols())
	return m, band.DecodeInto(m, mx.DequantizeOptions{Mode: mode, Workers: 1})
}

// A buffer is memory that is aligned for every type.
type buffer []uint64

func (b *buffer) matrix(t lowp.Type, rows, cols int) lowp.Matrix {
	if words := (rows*t.RowBytes(cols) + 7) / 8; len(*b) < words {
		*b = make(buffer, words)
	}
	return lowp.MatrixOfBytes(t, rows, cols, native.Bytes(*b))
}
