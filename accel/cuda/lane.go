//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

// lane is a stream, with the memory that the work in it uses in turn.
type lane struct {
	stream     driver.Stream
	gate       gate
	fault      driver.Pinned // a word for each of faults
	words      *buffer       // the card's side of the gate, then the flags of partial sums
	spare      map[int][]driver.Address
	spareBytes int
	kept       map[string]block // see [call.keep]
}

const gateBytes = 8

func (c *call) startLane() {
	c.lanes[c.lane], c.spare, c.kept = true, map[int][]driver.Address{}, map[string]block{}
	c.words = c.alloc(gateBytes + 4*C.WARP_FLAGS*c.device.Multiprocessors)
	if host := c.pin(gateBytes + 4*len(faults)); c.err == nil {
		clear(host.Bytes)
		c.gate = gate{card: c.words.at, host: host}
		c.fault = driver.Pinned{Bytes: host.Bytes[gateBytes:], At: host.At + gateBytes}
	}
}

// faults are the errors that only a kernel can find.
var faults = [...]error{
	badGroups: fmt.Errorf("%s: %w: the ends or counts of a grouped product's groups do not fit its rows", name, lowp.ErrShape),
	badValue:  fmt.Errorf("%s: %w: what was to be quantised has a NaN or an infinity, which only MX formats can hold", name, lowp.ErrValue),
}

const (
	badGroups = iota
	badValue
)

// faultAt returns the word that a kernel sets to report a fault.
func (l *lane) faultAt(fault int) C.uint64_t { return C.uint64_t(l.fault.At) + C.uint64_t(4*fault) }

// takeFault returns, once, what the kernels have reported. The stream must be idle.
func (l *lane) takeFault() (err error) {
	for i := range len(l.fault.Bytes) / 4 {
		if binary.NativeEndian.Uint32(l.fault.Bytes[4*i:]) != 0 {
			err = errors.Join(err, faults[i])
		}
	}
	clear(l.fault.Bytes)
	return err
}

func newQueue(parent accel.Backend, opt QueueOptions) (Queue, error) {
	b, ok := parent.(*backend)
	if !ok {
		return nil, errNotCUDA
	}
	q := &backend{card: b.card, lane: b.home, queues: true}
	if opt.Stream != nil {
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
		}
	})
	if errors.Is(err, accel.ErrUnavailable) {
		return nil
	}
	return err
}

// keptScratch is how many bytes of scratch stay reserved between calls.
const keptScratch = 1 << 30

// block is a piece of scratch.
type block struct {
	at   driver.Address
	size int
}

// claim allocates memory. If there is none, it gives up all spare scratch and tries again.
func (c *call) claim(size int) (driver.Address, error) {
	at, err := c.device.Alloc(size)
	if !errors.Is(err, driver.ErrOutOfMemory) {
		return at, err
	}
	for l := range c.lanes {
		c.freeScratch(l)
	}
	return c.device.Alloc(size)
}

// borrow returns scratch memory that lasts until the call ends. The next call on
// the lane may have it at once, since its work runs after this call's.
func (c *call) borrow(size int) driver.Address {
	size = parallel.RoundUp(max(size, 1), max(512, 1<<bits.Len(uint(size))>>3)) // few sizes, so that blocks are used again
	b := block{size: size}
	c.do(func() (err error) {
		if spare := c.spare[size]; len(spare) > 0 {
			b.at, c.spare[size], c.spareBytes = spare[len(spare)-1], spare[:len(spare)-1], c.spareBytes-size
		} else if b.at, err = c.claim(size); err != nil {
			return fmt.Errorf("%d bytes of scratch: %w", size, err)
		} else {
			// Vector loads read the padding of rows, and compute-sanitizer does not see what TMA writes. It reports neither now.
			err = c.device.Zero(b.at, size)
		}
		c.borrowed = append(c.borrowed, b)
		return err
	})
	return b.at
}

// returnScratch gives back all but the first keep pieces of scratch.
func (c *call) returnScratch(keep int) {
	for i := len(c.borrowed) - 1; i >= keep; i-- {
		c.retire(c.borrowed[i])
	}
	c.borrowed = c.borrowed[:keep]
}

func (l *lane) retire(b block) {
	l.spare[b.size], l.spareBytes = append(l.spare[b.size], b.at), l.spareBytes+b.size
}

// send returns scratch with a copy of a few bytes.
func (c *call) send(bytes []byte) driver.Address {
	at := c.borrow(len(bytes))
	c.do(func() error { return c.device.Write(at, bytes) })
	return at
}

// keep is send for bytes that later calls will want again, as they do a layer's table of experts.
// They are made only if the key, which determines them, is new.
func (c *call) keep(key []byte, bytes func() []byte) driver.Address {
	const most = 512
	if b, ok := c.kept[string(key)]; ok {
		return b.at
	}
	if len(c.kept) >= most {
		c.forget()
	}
	at := c.send(bytes())
	if last := len(c.borrowed) - 1; c.err == nil {
		c.kept[string(key)], c.borrowed = c.borrowed[last], c.borrowed[:last]
	}
	return at
}

func (l *lane) forget() {
	for _, b := range l.kept {
		l.retire(b)
	}
	clear(l.kept)
}

// freeScratch waits for a lane's work, and frees its spare scratch.
func (c *call) freeScratch(l *lane) {
	c.fail(l.stream.Wait())
	for _, blocks := range l.spare {
		for _, at := range blocks {
			c.fail(c.device.Free(at))
		}
	}
	clear(l.spare)
	l.spareBytes = 0
}

// gate is the host's side of Gate in params.h.
type gate struct {
	card            driver.Address
	host            driver.Pinned
	serial, refusal uint64 // of the current attempt, and of the latest that the host gave up
}

func (g *gate) params() C.Gate {
	return C.Gate{card: C.uint64_t(g.card), host: C.uint64_t(g.host.At), serial: C.uint64_t(g.serial)}
}

// open starts an attempt.
func (g *gate) open() { g.serial++ }

// closed reports whether a kernel has closed the gate since it was opened. Only an idle stream gives a final no.
func (g *gate) closed() bool { return binary.NativeEndian.Uint64(g.host.Bytes) == g.serial }

// refuse gives up the attempt, from the host.
func (g *gate) refuse() { g.refusal = g.serial }

func (g *gate) refused() bool { return g.refusal == g.serial }
