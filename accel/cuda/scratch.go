//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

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

// onScratch is set by tests, and is called with all scratch that is handed out. They fill it, so that a
// kernel which uses a byte that its own call has not written gives a wrong result.
var onScratch func(*call, matrix)

// scratch returns a matrix with aligned rows, of unknown contents, that lasts until the call ends. The next
// call on the lane may have it at once, since its work runs after this call's.
func (c *call) scratch(t lowp.Type, rows, cols int) matrix {
	m := matrix{Rows: driver.Rows{Pitch: parallel.RoundUp(t.RowBytes(cols), alignment)}, typ: t, rows: rows, cols: cols}
	size := max(rows*m.Pitch, 1)
	size = parallel.RoundUp(size, max(512, 1<<bits.Len(uint(size))>>3)) // few sizes, so that blocks are used again
	c.do(func() (err error) {
		if spare := c.spare[size]; len(spare) > 0 {
			m.At, c.spare[size], c.spareBytes = spare[len(spare)-1], spare[:len(spare)-1], c.spareBytes-size
		} else if m.At, err = c.claim(size); err != nil {
			return fmt.Errorf("%d bytes of scratch: %w", size, err)
		}
		c.borrowed = append(c.borrowed, block{m.At, size})
		return nil
	})
	if onScratch != nil && !m.empty() {
		onScratch(c, m)
	}
	return m
}

// borrow returns so many bytes of scratch.
func (c *call) borrow(size int) driver.Address { return c.scratch(lowp.U8, 1, size).At }

// zero clears scratch.
func (c *call) zero(m matrix) { c.do(func() error { return c.device.Fill(m.At, m.rows*m.Pitch, 0) }) }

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
