//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"context"
	"encoding/binary"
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
	borrowed  []driver.Address
	downloads []func() // of the results that belong in host memory
	detached  bool     // the work may outlast the call
}

// do waits for its turn on the card, lets f queue work, and waits for that work.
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
	if b.closed {
		return fmt.Errorf("%s: %w: it has been closed", name, accel.ErrUnavailable)
	}
	c := &call{backend: b, ctx: ctx, err: ctx.Err()}
	err := b.device.Do(func() error {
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

// wait returns when the card is idle, even after an error: the card may still be using the staging memory.
func (c *call) wait() {
	c.fail(c.watch.mark())
	c.fail(c.device.Wait())
}

// launch queues a kernel.
func launch[P any](c *call, m *driver.Module, l driver.Launch, params P) {
	c.do(func() error { c.watch.queued = true; return driver.Run(m, l, &params) })
}

func (c *call) pin(size int) driver.Pinned {
	return try(c, func() (driver.Pinned, error) { return c.device.Pin(size) })
}

// borrow returns scratch memory that lasts until the call ends.
func (c *call) borrow(size int) driver.Address {
	c.do(func() error {
		at, err := c.device.Borrow(max(size, 1))
		if err != nil {
			return fmt.Errorf("%d bytes of scratch: %w", size, err)
		}
		c.borrowed = append(c.borrowed, at)
		return nil
	})
	if c.err != nil {
		return 0
	}
	return c.borrowed[len(c.borrowed)-1]
}

// returnScratch gives back all but the first keep pieces of scratch.
func (c *call) returnScratch(keep int) {
	c.fail(c.watch.mark())
	for _, at := range c.borrowed[keep:] {
		c.fail(c.device.Return(at))
	}
	c.borrowed = c.borrowed[:keep]
}

// gate is the host's side of Gate in params.h.
type gate struct {
	card   driver.Address
	host   driver.Pinned
	serial uint64
}

func (g *gate) params() C.Gate {
	return C.Gate{card: C.uint64_t(g.card), host: C.uint64_t(g.host.At), serial: C.uint64_t(g.serial)}
}

// refused reports whether a kernel has closed the gate since it was opened. Only an idle card gives a final no.
func (g *gate) refused() bool { return binary.NativeEndian.Uint64(g.host.Bytes) == g.serial }

// refuse closes the gate from the host.
func (g *gate) refuse() { binary.NativeEndian.PutUint64(g.host.Bytes, g.serial) }

// open starts an attempt.
func (g *gate) open() { g.serial++ }

func flag[T C.int32_t | C.uint8_t](set bool) T {
	if set {
		return 1
	}
	return 0
}
