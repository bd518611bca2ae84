//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"context"
	"time"

	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

// flushBytes is several times the L2 cache of any card.
const flushBytes = 256 << 20

// stopwatch brackets the work that calls queue with two events.
type stopwatch struct {
	start, end      driver.Event
	running, queued bool // queued: there is work behind the end event
}

// mark moves the end event behind the work queued so far. Calls do that before
// they wait, so that the host's waking up is not counted.
func (w *stopwatch) mark() error {
	if !w.running || !w.queued {
		return nil
	}
	w.queued = false
	return w.end.Record()
}

// Time implements [accel.Timer].
func (b *backend) Time(f func() error) (elapsed time.Duration, err error) {
	err = b.do(context.Background(), func(c *call) {
		flush := c.borrow(flushBytes)
		c.do(func() error { return c.device.Fill(flush, flushBytes, 0) })
		c.do(c.watch.start.Record)
		c.watch.running, c.watch.queued = true, true // nothing else goes between the event and f's work
		c.detached = true                            // f queues its work while the flush runs
	})
	if err == nil {
		err = f()
	}
	stopped := b.do(context.Background(), func(c *call) {
		c.fail(c.watch.mark()) // of a Queue's work
		c.watch.running = false
		c.do(c.watch.end.Wait)
		elapsed = try(c, func() (time.Duration, error) { return c.watch.end.Since(c.watch.start) })
	})
	if err != nil {
		return 0, err
	}
	return elapsed, stopped
}
