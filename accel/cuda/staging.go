//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"iter"
	"runtime"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

const (
	stageBytes = 8 << 20
	taskBytes  = 512 << 10 // of one goroutine's copy; one core alone cannot keep up with the bus
)

// stage is pinned memory through which host matrices pass. The host fills or
// empties one stage while the card works on the other.
type stage struct {
	driver.Pinned
	done driver.Event // the card has finished with it
}

// piece is a rectangle of bytes that fits a stage.
type piece struct {
	*stage
	host          []byte
	pitch         int // of host
	card          driver.Rows
	width, height int
}

func (p piece) staged() driver.Rows { return driver.Rows{At: p.At, Pitch: p.width} }

// each calls f, on several goroutines, for matching runs of staged and host bytes.
func (p piece) each(f func(staged, host []byte)) {
	size := p.width * p.height
	parallel.Do(runtime.GOMAXPROCS(0), parallel.Parts(size, taskBytes), func(_, task int) {
		for at, end := task*taskBytes, min((task+1)*taskBytes, size); at < end; {
			row, col := at/p.width, at%p.width
			n := min(p.width-col, end-at)
			f(p.Bytes[at:at+n], p.host[row*p.pitch+col:][:n])
			at += n
		}
	})
}

// pieces cuts up a transfer. It stops at an error or a cancellation.
func (c *call) pieces(card driver.Rows, host lowp.Matrix) iter.Seq[piece] {
	width, pitch, height := host.Type().RowBytes(host.Cols()), host.Type().RowBytes(host.Stride()), host.Rows()
	if pitch == width && card.Pitch == width {
		width, height = width*height, 1
	}
	return func(yield func(piece) bool) {
		if width == 0 {
			return
		}
		band, n := max(stageBytes/width, 1), 0
		for row := 0; row < height; row += band {
			for col := 0; col < width; col, n = col+stageBytes, n+1 {
				c.do(c.ctx.Err)
				at := driver.Rows{At: card.At + driver.Address(row*card.Pitch+col), Pitch: card.Pitch}
				p := piece{&c.stages[n%len(c.stages)], host.Bytes()[row*pitch+col:], pitch, at, min(stageBytes, width-col), min(band, height-row)}
				if c.err != nil || !yield(p) {
					return
				}
			}
		}
	}
}

// copyRows queues a copy of bytes.
func (c *call) copyRows(dst, src driver.Rows, width, height int) {
	c.do(func() error { c.watch.queued = true; return c.device.Copy(dst, src, width, height) })
}

// upload copies the bytes of a host matrix's rows to the card.
func (c *call) upload(dst driver.Rows, src lowp.Matrix) {
	for p := range c.pieces(dst, src) {
		c.do(p.done.Wait)
		c.do(func() error { p.each(func(staged, host []byte) { copy(staged, host) }); return nil })
		c.copyRows(p.card, p.staged(), p.width, p.height)
		c.do(p.done.Record)
	}
}

// download is the inverse of upload. It returns when the bytes have arrived.
func (c *call) download(dst lowp.Matrix, src driver.Rows) {
	c.detached = false // the caller is to have the result, and any fault
	receive := func() {}
	for p := range c.pieces(src, dst) {
		c.do(p.done.Wait) // another stream may have used the stage
		c.copyRows(p.staged(), p.card, p.width, p.height)
		c.do(p.done.Record)
		receive()
		receive = func() {
			c.do(p.done.Wait)
			c.do(func() error { p.each(func(staged, host []byte) { copy(host, staged) }); return nil })
		}
	}
	receive()
}
