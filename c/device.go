//go:build liblowp

package main

import (
	"context"
	"errors"
	"sync"

	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda"
)

// compute has work done on the CPU, or on the card if a matrix is there. What the card
// does not support, such as an exact product, is done on copies in host memory.
// With wait, the errors that only a kernel can find reach this call and not a later one.
func (c *call) compute(size float64, wait bool, work func(context.Context, accel.Backend) error) {
	if !c.onDevice || c.err != nil {
		c.runSized(size, func(ctx context.Context) error { return work(ctx, accel.CPU()) })
		return
	}
	q, err := queueOf(int(c.context.device), uintptr(c.context.stream))
	if err == nil {
		err = work(context.Background(), q)
	}
	if _, refused := errors.AsType[*accel.UnsupportedError](err); refused {
		c.run(func(ctx context.Context) error { return work(ctx, accel.WithFallback(q, nil)) })
	} else if c.fail(err); wait {
		c.run(q.Wait)
	}
}

// Cards and their queues stay open, since they hold compiled kernels and scratch memory.
var devices = struct {
	sync.Mutex
	cards  map[int]accel.Backend
	queues map[queueKey]cuda.Queue
}{cards: map[int]accel.Backend{}, queues: map[queueKey]cuda.Queue{}}

type queueKey struct {
	device int
	stream uintptr
}

func queueOf(device int, stream uintptr) (cuda.Queue, error) {
	devices.Lock()
	defer devices.Unlock()
	key := queueKey{device, stream}
	if q, ok := devices.queues[key]; ok {
		return q, nil
	}
	if devices.cards[device] == nil {
		card, err := cuda.Open(cuda.Options{Device: device})
		if err != nil {
			return nil, err
		}
		devices.cards[device] = card
	}
	q, err := cuda.NewQueue(devices.cards[device], cuda.QueueOptions{Stream: &key.stream})
	if err == nil {
		devices.queues[key] = q
	}
	return q, err
}
