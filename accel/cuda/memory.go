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

// alloc returns zeroed memory that lives until it is released or the back end is closed.
func (c *call) alloc(size int) *buffer {
	buf, padded := &buffer{size: size}, parallel.RoundUp(max(size, 1), 4)
	c.do(func() (err error) {
		if buf.at, err = c.device.Alloc(padded); err != nil {
			return fmt.Errorf("allocating %d bytes: %w", size, err)
		}
		c.buffers[buf] = true
		return c.device.Zero(buf.at, padded)
	})
	return buf
}

// endless stands in for a buffer, to check a shape before there is one.
type endless struct{}

func (endless) Size() int { return 1 << 62 }

func (b *backend) Alloc(t lowp.Type, rows, cols int) (m lowp.Matrix, err error) {
	if err := lowp.MatrixOn(endless{}, t, rows, cols).Check(); err != nil {
		return lowp.Matrix{}, err
	}
	// Aligned rows open the fast kernels to every shape.
	pitch := parallel.RoundUp(t.RowBytes(cols), alignment)
	if rows == 0 {
		pitch = 0
	}
	err = b.do(context.Background(), func(c *call) {
		m = lowp.MatrixOn(c.alloc(rows*pitch), t, rows, cols)
		m = m.WithStride(max(m.Stride(), pitch*8/t.StorageBits()))
	})
	if err != nil {
		return lowp.Matrix{}, err
	}
	return m, nil
}

func (b *backend) Release(m lowp.Matrix) error {
	if h, _ := m.Handle(); h == nil {
		return nil
	}
	return b.do(context.Background(), func(c *call) {
		buf := c.bufferOf(m)
		c.do(func() error { delete(c.buffers, buf); return c.device.Free(buf.at) })
	})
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
	at := driver.Rows{At: c.bufferOf(m).at + driver.Address(offset), Pitch: m.Type().RowBytes(m.Stride())}
	return matrix{at, m.Type(), m.Rows(), m.Cols()}, true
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
		c.downloads = append(c.downloads, func() { c.download(m, card.Rows) })
	}
	return card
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
		c.download(dst, c.input(src).Rows)
	case srcHandle == nil:
		c.upload(c.output(dst).Rows, src)
	default:
		if to, from := c.output(dst), c.input(src); !to.empty() && to.At != from.At {
			c.copyRows(to.Rows, from.Rows, to.width(), to.rows)
		}
	}
}
