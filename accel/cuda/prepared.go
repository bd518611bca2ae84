//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// prepared is packed weights that stay on the card.
type prepared struct {
	operand    // N×K; it is transposed if the original was K×N
	owner      *backend
	memory     *buffer
	encoding   accel.Encoding
	rows, cols int // of the original
	global     float32
	divides    bool
	standIn    lowp.Operand
}

func (p *prepared) Rows() int { return p.rows }

func (p *prepared) Cols() int { return p.cols }

func (p *prepared) Check() error { return nil }

func (p *prepared) Encoding() accel.Encoding { return p.encoding }

func (p *prepared) String() string { return fmt.Sprintf("%dx%d %v, prepared", p.rows, p.cols, p.typ) }

func (p *prepared) Release() error {
	return p.owner.do(context.Background(), func(c *call) { c.checkHeld(p); c.free(p.memory) })
}

func (c *call) checkHeld(p *prepared) {
	if !c.buffers[p.memory] {
		c.fail(fmt.Errorf("%s: %v: %w", name, p, accel.ErrReleased))
	}
}

// standIn returns an operand that package gemm can check in x's place.
func standIn(x lowp.Operand) lowp.Operand {
	if p, ok := x.(*prepared); ok {
		return p.standIn
	}
	return x
}

// Prepare implements [accel.Preparer].
func (b *backend) Prepare(ctx context.Context, w lowp.Operand, opt gemm.Options) (lowp.Operand, error) {
	encoding := accel.EncodingOf(w)
	if _, again := w.(*prepared); again || encoding.Type == 0 || w.Check() != nil || min(w.Rows(), w.Cols()) == 0 ||
		max(w.Rows(), w.Cols()) > maxLayerDepth || !b.hopper {
		return accel.Upload(ctx, b, w)
	}
	p := &prepared{owner: &backend{card: b.card, lane: b.home}, encoding: encoding, rows: w.Rows(), cols: w.Cols(), global: 1}
	p.standIn = lowp.MatrixOn(endless{}, encoding.Type, p.rows, p.cols)
	if m, scaled := w.(mx.Matrix); scaled {
		p.global, p.divides = m.Global()
	}
	err := b.do(ctx, func(c *call) {
		x := c.factor(w, !opt.TransB, new(float64))
		if asItLies := opt.Accumulate == gemm.Fastest && x.directWeights(); !asItLies && packingOf(x) != nil {
			c.prepare(p, x)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case p.memory == nil:
		return accel.Upload(ctx, b, w)
	}
	return p, nil
}

// prepare packs x twice: first to survey its scales, and then to suit them. It gives p no memory if a weight does not fit BF16.
func (c *call) prepare(p *prepared, x operand) {
	kind, n, k := packingOf(x), x.rows, x.cols
	if x.transposed {
		n, k = k, n
	}
	memory, survey, fields := c.alloc(kind.slabs(n, k)*kind.bytes), c.scratch(lowp.U32, 1, 2), make([]uint32, 2)
	c.zero(survey)
	c.gate.open()
	c.repack(kind.anyRange(memory.at), x, n, k, survey.At)
	c.download(lowp.MatrixOf(1, 2, fields), survey.Rows)
	best := kind.forRange(memory.at, 255-int(fields[1])-127, int(fields[0])-127)
	best.steady = x.steady()
	c.repack(best, x, n, k, 0)
	if c.wait(); c.err == nil && !c.gate.closed() {
		p.memory, p.operand = memory, operand{matrix: matrix{typ: x.typ, rows: n, cols: k}, scales: matrix{typ: x.scales.typ}, transposed: x.transposed, packed: best}
	} else if c.buffers[memory] {
		delete(c.buffers, memory)
		c.fail(c.device.Free(memory.at))
	}
}
