package ascend

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/internal/poison"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

func (opt LtRunOptions) isProbe() bool { return strings.HasPrefix(opt.Fill.String(), "probe") }

func (opt LtRunOptions) checkFill() error {
	if opt.Fill != (golden.Fill{}) && opt.Reference != Standard {
		return fmt.Errorf("%w: the fill %v needs the standard reference, since upstream's misreads some codes", lowp.ErrOption, opt.Fill)
	}
	return nil
}

// refill replaces the inputs that the vendor's test makes by those of a fill. Their padding becomes zero.
func (c LtCase) refill(ctx context.Context, data *LtData, fill golden.Fill) error {
	operand := func(transpose bool) golden.MatmulOperand {
		o := golden.MatmulOperand{Type: c.TypeA, Fill: fill, Transpose: transpose}
		if isMX(c.TypeA) {
			o.Type, o.Format = 0, map[lowp.Type]mx.Format{lowp.E4M3: mx.FP8, lowp.E2M1: mx.FP4}[c.TypeA]
		}
		return o
	}
	m := golden.Matmul{M: c.M, N: c.N, K: c.K, A: operand(c.TransA), B: operand(c.TransB), Alpha: c.Alpha, Beta: c.Beta, Seed: uint64(c.Seed)}
	a, b, opt, err := m.InputsContext(ctx)
	place := func(buffer, m lowp.Matrix) {
		clear(buffer.Bytes())
		err = cmp.Or(err, cvt.MatrixContext(ctx, buffer.Sub(0, 0, m.Rows(), m.Cols()), m, lowp.Mode{}, cvt.Options{}))
	}
	placeOperand := func(buffer lowp.Matrix, scales []byte, o lowp.Operand, kDown bool) {
		q, scaled := o.(mx.Matrix)
		if !scaled {
			place(buffer, o.(lowp.Matrix))
			return
		}
		place(buffer, q.Codes())
		clear(scales)
		lines, blocks := transposeIf(kDown, q.Scales().Rows(), q.Scales().Cols())
		l, layoutErr := scaleLayout(lines, blocks, kDown)
		if err = cmp.Or(err, layoutErr); err == nil {
			err = l.PackInto(flat(scales[:l.Size()]), q.Scales())
		}
	}
	if err != nil {
		return err
	}
	placeOperand(data.A, data.ScalesA, a, c.TransA)
	placeOperand(data.B, data.ScalesB, b, !c.TransB)
	if c.Beta != 0 {
		place(data.C, opt.C)
	}
	return err
}

// scaleLayout returns the layout of an operand's scales as they lie for the stored matrix.
func scaleLayout(lines, blocks int, kDown bool) (layout.Layout, error) {
	form, _ := scaleForm(layout.ND, kDown) // ND is one of its orders
	l, err := layout.New(form, lowp.E8M0, lines, blocks, layout.Options{})
	if kDown {
		l = l.Transposed()
	}
	return l, err
}

// poison fills the gaps up to the leading dimensions, and the scale that pads an odd number of blocks.
func (c LtCase) poison(ctx context.Context, data *LtData, call ltCall) (err error) {
	gaps := func(buffer *lowp.Matrix, cols int, kDown bool) {
		if err == nil && !buffer.IsZero() {
			*buffer, err = poison.Pad(ctx, buffer.Sub(0, 0, buffer.Rows(), cols), buffer.Rows(), buffer.Cols(), kDown)
		}
	}
	gaps(&data.A, call.a.Cols(), c.TransA)
	gaps(&data.B, call.b.Cols(), !c.TransB)
	gaps(&data.C, c.N, false)
	lastScale := func(scales []byte, lines int, kDown bool) {
		l, layoutErr := scaleLayout(lines, scaleCount(c.K), kDown)
		for line := 0; line < lines && layoutErr == nil; line++ {
			offset, _ := l.Offset(transposeIf(kDown, line, scaleCount(c.K)-1))
			scales[offset] = byte(poison.Code(lowp.E8M0, line))
		}
		err = cmp.Or(err, layoutErr)
	}
	if isMX(c.TypeA) && c.K/mxBlock < scaleCount(c.K) {
		lastScale(data.ScalesA, c.M, c.TransA)
		lastScale(data.ScalesB, c.N, !c.TransB)
	}
	return err
}
