package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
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
	workers      int
	elementBytes int // the scratch memory that an element of a band takes
	scratch      []*scratch
	transposed   []float32         // one matrix of a stack
	advance      func(bytes int64) // reports that more input has been read
}

// newPool returns a pool for a job that reads total bytes, and the job's context.
func newPool(ctx context.Context, total int64, opt Options) (context.Context, *pool, error) {
	if ctx == nil || opt.Workers < 0 {
		return nil, nil, fmt.Errorf("%w: the context is nil or Workers is negative", lowp.ErrOption)
	}
	ctx, stage := parallel.Begin(ctx, total)
	var mu sync.Mutex
	var done int64
	const usualBytes = 8 // a float32 and its codes, and the codes that it came from
	return ctx, &pool{workers: opt.Workers, elementBytes: usualBytes, advance: func(bytes int64) {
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

// scratch is one worker's memory.
type scratch struct{ source, codes, scales, check buffer }

func (s *scratch) size() int64 {
	return 8 * int64(len(s.source)+len(s.codes)+len(s.scales)+len(s.check))
}

// A buffer is memory that is aligned for every type.
type buffer []uint64

func (b *buffer) matrix(t lowp.Type, rows, cols int) lowp.Matrix {
	if words := (rows*t.RowBytes(cols) + 7) / 8; len(*b) < words {
		*b = make(buffer, words)
	}
	return lowp.MatrixOfBytes(t, rows, cols, native.Bytes(*b))
}
