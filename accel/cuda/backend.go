//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

const (
	oldestCapability = 80
	hopperCapability = 90
)

// backend is a card and a stream: what [Open] returns, or a [Queue] on it.
type backend struct {
	*card
	*lane
	queues  bool // calls return before their work is done
	retired bool // it is a Queue that has been closed
}

// card is what a back end shares with its queues.
type card struct {
	turn   chan struct{} // holds a token during a call; unlike a mutex, the wait can be cancelled
	closed bool

	device  *driver.Device
	hopper  bool // the kernels for sm_90a may be used
	kernels map[string]driver.Kernel
	blas    func() *driver.BLAS
	buffers map[*buffer]bool // from Alloc
	home    *lane            // that of the back end itself
	lanes   map[*lane]bool
	idle    []signals      // of queues that have been closed
	tables  driver.Address // the values of the narrow types' codes
	stages  [2]stage
	watch   stopwatch
	tilings map[problem]tiling

	// These two are for tests.
	route  string  // of the latest product
	forced *tiling // replaces the cheapest tiling
}

func open(opt Options) (accel.Backend, error) {
	device, err := driver.Open(opt.Device)
	if err != nil {
		return nil, err
	}
	b := &backend{lane: &lane{stream: device.Own}, card: &card{
		turn: make(chan struct{}, 1), device: device, hopper: device.Capability == hopperCapability && !opt.Portable,
		kernels: map[string]driver.Kernel{}, blas: sync.OnceValue(device.BLAS),
		buffers: map[*buffer]bool{}, lanes: map[*lane]bool{}, tilings: map[problem]tiling{},
	}}
	b.home = b.lane
	if opt.NoCuBLAS {
		b.blas = func() *driver.BLAS { return nil }
	}
	if device.Capability < oldestCapability {
		err = fmt.Errorf("%s is sm_%d, and lowp needs sm_%d or later", device.Name, device.Capability, oldestCapability)
	} else {
		err = b.do(context.Background(), (*call).start)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// start makes what lives as long as the back end.
func (c *call) start() {
	for i := range c.stages {
		c.stages[i] = stage{c.pin(stageBytes), try(c, c.device.NewEvent)}
	}
	c.watch.start, c.watch.end = try(c, c.device.NewEvent), try(c, c.device.NewEvent)
	c.startLane()
	c.uploadTables()
}

func (b *backend) Name() string { return name }

func (b *backend) Device() string { return b.device.Name }

func (b *backend) Close() error {
	if b.queues {
		return b.closeQueue()
	}
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	if b.closed {
		return nil
	}
	b.closed = true
	err := b.device.Do(b.stream, func() (err error) {
		c := call{backend: b}
		for l := range b.lanes {
			l.forget()
			c.freeScratch(l)
		}
		for buf := range b.buffers {
			c.fail(b.device.Free(buf.at))
		}
		return c.err
	})
	return errors.Join(err, b.device.Close())
}
