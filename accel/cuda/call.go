//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"context"
	"errors"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

// call is one use of the card. It keeps its first error, and after that its
// methods queue nothing, so a sequence of steps needs no check between them.
type call struct {
	*backend
	ctx       context.Context
	err       error
	borrowed  []block
	downloads []func() // of the results that belong in host memory
	detached  bool     // the work may outlast the call
}

// do waits for its turn on the card, lets f queue work and, unless b is a [Queue], waits for that work.
func (b *backend) do(ctx context.Context, f func(*call)) error {
	if ctx == nil {
		return fmt.Errorf("%s: %w: the context is nil", name, lowp.ErrOption)
	}
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if b.closed || b.retired {
		return fmt.Errorf("%s: %w: it has been closed", name, accel.ErrUnavailable)
	}
	c := &call{backend: b, ctx: ctx, err: ctx.Err(), detached: b.queues}
	err := b.device.Do(b.stream, func() error {
		f(c)
		for _, download := range c.downloads {
			download()
		}
		c.returnScratch(0)
		if !c.detached {
			c.wait()
		}
		return c.err
	})
	if errors.Is(err, driver.ErrOutOfMemory) {
		return fmt.Errorf("%s: %w: %w", name, accel.ErrOutOfMemory, err)
	}
	return err
}

// do takes a step, unless one has failed.
func (c *call) do(step func() error) {
	if c.err == nil {
		c.err = step()
	}
}

// try is [call.do] for a step with a result.
func try[T any](c *call, step func() (T, error)) (result T) {
	c.do(func() (err error) { result, err = step(); return err })
	return result
}

// fail keeps err, unless there is an earlier one.
func (c *call) fail(err error) { c.do(func() error { return err }) }

// wait returns when the stream is idle, even after an error: the card may still be using the staging memory.
func (c *call) wait() {
	c.fail(c.watch.mark())
	c.fail(c.stream.Wait())
	c.fail(c.takeFault())
	if c.spareBytes > keptScratch {
		c.freeScratch(c.lane)
	}
}

// launch queues a kernel.
func launch[P any](c *call, m module, l driver.Launch, params P) {
	kernel := c.kernel(m, l)
	c.do(func() error { c.watch.queued = true; return driver.Run(kernel, l, &params) })
}

func (c *call) pin(size int) driver.Pinned {
	return try(c, func() (driver.Pinned, error) { return c.device.Pin(size) })
}

func flag[T C.int32_t | C.uint8_t](set bool) T {
	if set {
		return 1
	}
	return 0
}
