//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

// lane is a stream, with the memory that the work in it uses in turn.
type lane struct {
	stream driver.Stream
	signals
	spare      map[int][]driver.Address
	spareBytes int
	kept       map[string]block // see [call.keep]
}

// signals is the memory through which a lane's kernels talk to each other and to the host.
type signals struct {
	gate  gate
	fault driver.Pinned // a word for each of faults
	words *buffer       // the card's side of the gate, then the flags of partial sums
}

const gateBytes = 8

func (c *call) startLane() {
	c.lanes[c.lane], c.spare, c.kept = true, map[int][]driver.Address{}, map[string]block{}
	if last := len(c.idle) - 1; last >= 0 {
		c.signals, c.idle = c.idle[last], c.idle[:last]
		return
	}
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
