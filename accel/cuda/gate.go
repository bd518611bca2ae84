//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"encoding/binary"

	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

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
