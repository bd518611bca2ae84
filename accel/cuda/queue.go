//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"context"
	"errors"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

// perThreadStream is CU_STREAM_PER_THREAD.
const perThreadStream = 2

func newQueue(parent accel.Backend, opt QueueOptions) (Queue, error) {
	b, ok := parent.(*backend)
	if !ok {
		return nil, errNotCUDA
	}
	q := &backend{card: b.card, lane: b.home, queues: true}
	if opt.Stream != nil {
		if *opt.Stream == perThreadStream {
			return nil, fmt.Errorf("%s: %w: cudaStreamPerThread is another stream on each thread, and goroutines change threads", name, lowp.ErrOption)
		}
		q.lane = &lane{stream: driver.Stream(*opt.Stream)}
	}
	err := q.do(context.Background(), func(c *call) {
		if opt.Stream != nil {
			c.startLane()
		}
	})
	if err != nil {
		return nil, err
	}
	return q, nil
}

// Wait implements [Queue].
func (b *backend) Wait(ctx context.Context) error {
	return b.do(ctx, func(c *call) { c.detached = false })
}

func (b *backend) closeQueue() error {
	err := b.do(context.Background(), func(c *call) {
		c.wait()
		if b.retired = true; c.lane != c.home {
			c.forget()
			c.freeScratch(c.lane)
			delete(c.lanes, c.lane)
			c.idle = append(c.idle, c.signals)
		}
	})
	if errors.Is(err, accel.ErrUnavailable) {
		return nil
	}
	return err
}
