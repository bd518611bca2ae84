//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

// buffer is the [lowp.Handle] of card memory.
type buffer struct {
	at   driver.Address
	size int
}

func (b *buffer) Size() int { return b.size }

func (b *buffer) address() uintptr { return uintptr(b.at) }

// alloc returns zeroed memory that lives until it is released or the back end is closed.
func (c *call) alloc(size int) *buffer {
	buf, padded := &buffer{size: size}, parallel.RoundUp(max(size, 1), alignment)
	c.do(func() (err error) {
		if buf.at, err = c.claim(padded); err != nil {
			return fmt.Errorf("allocating %d bytes: %w", size, err)
		}
		c.buffers[buf] = true
		return c.device.Fill(buf.at, padded, 0)
	})
	return buf
}

const cacheLine = 128

// endless stands in for a buffer, to check a shape before there is one.
type endless struct{}

func (endless) Size() int { return 1 << 62 }

func (b *backend) Alloc(t lowp.Type, rows, cols int) (m lowp.Matrix, err error) {
	if err := lowp.MatrixOn(endless{}, t, rows, cols).Check(); err != nil {
		return lowp.Matrix{}, err
	}
	// Aligned rows open the fast kernels to every shape.
	pitch := parallel.RoundUp(t.RowBytes(cols), alignment)
	if pitch >= 16*cacheLine { // tiles of long rows then take whole lines, for at most a sixteenth more memory
		pitch = parallel.RoundUp(pitch, cacheLine)
	}
	if rows == 0 {
		pitch = 0
	}
	err = b.do(context.Background(), func(c *call) {
		m = lowp.MatrixOn(c.alloc(rows*pitch), t, rows, cols)
		m = m.WithStride(max(m.Stride(), pitch*8/t.StorageBits()))
		c.detached = false // any stream may use the zeros
	})
	if err != nil {
		return lowp.Matrix{}, err
	}
	return m, nil
}

func (b *backend) Release(m lowp.Matrix) error {
	h, _ := m.Handle()
	if _, lent := h.(foreign); lent || h == nil {
		return nil
	}
	return b.do(context.Background(), func(c *call) { c.free(c.bufferOf(m)) })
}

// free waits for the work that may be using a buffer, and frees it.
func (c *call) free(buf *buffer) {
	for l := range c.lanes {
		c.do(l.stream.Wait)
	}
	c.do(func() error { delete(c.buffers, buf); return c.device.Free(buf.at) })
}

func (c *call) bufferOf(m lowp.Matrix) *buffer {
	h, _ := m.Handle()
	buf, _ := h.(*buffer)
	if !c.buffers[buf] {
		c.fail(fmt.Errorf("%s: %v: %w", name, m, accel.ErrReleased))
		return &buffer{}
	}
	return buf
}

// place returns where m is on the card, or else scratch for it.
func (c *call) place(m lowp.Matrix) (_ matrix, resident bool) {
	h, offset := m.Handle()
	if h == nil {
		return c.scratch(m.Type(), m.Rows(), m.Cols()), false
	}
	at := driver.Rows{At: driver.Address(offset), Pitch: m.Type().RowBytes(m.Stride())}
	if lent, ok := h.(foreign); ok {
		at.At += driver.Address(lent.at)
		if at.At%driver.Address(m.Type().RowBytes(1)) != 0 || lent.at == 0 && lent.size > 0 {
			c.fail(fmt.Errorf("%s: %w: %v cannot start at address %#x", name, lowp.ErrShape, m, at.At))
		}
	} else {
		at.At += c.bufferOf(m).at
	}
	return matrix{Rows: at, typ: m.Type(), rows: m.Rows(), cols: m.Cols(), sharesByte: endsInsideByte(m) && !m.HasSpareNibble()}, true
}

// input returns m on the card.
func (c *call) input(m lowp.Matrix) matrix {
	if m.IsZero() {
		return matrix{}
	}
	card, resident := c.place(m)
	if !resident {
		c.upload(card.Rows, m)
	}
	return card
}

// output returns a matrix on the card whose elements are in m when the call has succeeded.
func (c *call) output(m lowp.Matrix) matrix {
	card, resident := c.place(m)
	if !resident {
		c.downloads = append(c.downloads, func() { c.fetch(m, card, !m.HasSpareNibble()) })
	}
	return card
}

// update is [call.output] for a matrix of which some elements may be left as they are.
func (c *call) update(m lowp.Matrix) matrix {
	card := c.output(m)
	if h, _ := m.Handle(); h == nil {
		c.upload(card.Rows, m)
	}
	return card
}

// endsInsideByte reports whether the last byte of each row has only one of m's elements.
func endsInsideByte(m lowp.Matrix) bool {
	return m.Type().IsPacked() && m.Cols()%2 == 1 && m.Rows() > 0
}

// fetch downloads src. If dst's rows end inside a byte, the rest of that byte is kept or is taken from src.
func (c *call) fetch(dst lowp.Matrix, src matrix, keep bool) {
	if !keep || !endsInsideByte(dst) {
		c.download(dst, src.Rows)
		return
	}
	even := dst.Cols() - 1
	last := try(c, func() (lowp.Matrix, error) { return lowp.NewMatrix(dst.Type(), dst.Rows(), 1) })
	c.download(dst.Sub(0, 0, dst.Rows(), even), src.Rows)
	if c.err == nil {
		c.download(last, src.columns(even, even+1).Rows)
	}
	c.do(func() error { return accel.CPU().Copy(c.ctx, dst.Sub(0, even, dst.Rows(), 1), last) })
}

// copyMatrix copies the elements of src, and changes no other bit.
func (c *call) copyMatrix(dst, src matrix) {
	if dst.empty() || dst.At == src.At {
		return
	}
	if even := dst.cols - 1; dst.typ.IsPacked() && even%2 == 0 {
		to, from := dst.columns(even, dst.cols), src.columns(even, dst.cols)
		to.typ, from.typ, to.sharesByte = lowp.E2M1x2, lowp.E2M1x2, true // its conversion to itself keeps every code
		c.convert(to, from, lowp.Mode{})
		dst = dst.columns(0, even)
	}
	if !dst.empty() {
		c.copyRows(dst.Rows, src.Rows, dst.width(), dst.rows)
	}
}

func (b *backend) Copy(ctx context.Context, dst, src lowp.Matrix) error {
	if err := accel.CheckCopy(dst, src); err != nil {
		return err
	}
	return b.do(ctx, func(c *call) { c.copyBytes(dst, src) })
}

func (c *call) copyBytes(dst, src lowp.Matrix) {
	dstHandle, _ := dst.Handle()
	srcHandle, _ := src.Handle()
	switch {
	case dstHandle == nil:
		c.fetch(dst, c.input(src), true)
	case srcHandle == nil && !endsInsideByte(dst):
		c.upload(c.output(dst).Rows, src)
	default:
		c.copyMatrix(c.output(dst), c.input(src))
	}
}
