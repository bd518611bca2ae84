//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// A packing is a kind of weights that the narrow kernels read; see kernels/packed.cuh.
type packing struct {
	id      C.int32_t
	name    string
	element lowp.Type
	scales  []lowp.Type // zero stands for none
	run     int         // elements along K that share a scale
	bytes   int         // of a slab
	// A decoded code is its value over 2^unbias. Scales are stored times 2^bias, for a bias from minBias to maxBias.
	unbias, minBias, maxBias int
	least                    int // the exponent of the element's least value
}

const planeBytes, wordBytes = C.PLANE_BYTES, 4 * C.SLAB_ROWS

var packings = []*packing{
	{C.PACKED_MXFP4, "mxfp4", lowp.E2M1, []lowp.Type{0, lowp.E8M0}, 32, planeBytes + wordBytes, 126, 0, 126, -1},
	{C.PACKED_NVFP4, "nvfp4", lowp.E2M1, []lowp.Type{lowp.E4M3}, 16, planeBytes + 2*wordBytes, 126, 119, 119, -1},
	{C.PACKED_MXFP8, "mxfp8", lowp.E4M3, []lowp.Type{0, lowp.E8M0}, 32, 2*planeBytes + wordBytes, 120, 0, 120, -9},
	{C.PACKED_FP8, "fp8", lowp.E4M3, []lowp.Type{lowp.F32, lowp.BF16, lowp.F16}, C.STEP, 2*planeBytes + 2*wordBytes, 120, 0, 120, -9},
}

// packingOf returns the packing that holds x as the B of a product, or nil.
func packingOf(x operand) *packing {
	if !x.natural() {
		if x.transposed {
			return nil
		}
		return x.packed.packing
	}
	k, block := x.cols, x.blockCols
	if x.transposed {
		k, block = x.rows, x.blockRows
	}
	for _, p := range packings {
		for _, scale := range p.scales {
			if x.typ.Unpacked() == p.element && x.scales.typ == scale && (block%p.run == 0 || block >= k) {
				return p
			}
		}
	}
	return nil
}

// packed is weights in slabs. The powers of two are those of Weights in params.h; with the bias they add up to unbias.
type packed struct {
	*packing
	at                driver.Address
	bias, boost, fold int
	steady            bool // see [operand.steady]
}

func (x operand) natural() bool { return x.packed.packing == nil }

func (p *packing) slabs(n, k int) int {
	return parallel.Parts(n, C.SLAB_ROWS) * parallel.Parts(k, C.STEP)
}

// anyRange returns the powers of two that suit all scales. They cost a second multiplication of every weight.
func (p *packing) anyRange(at driver.Address) packed {
	return packed{packing: p, at: at, bias: p.minBias, boost: p.unbias - p.minBias}
}

// maxFold leaves room for alpha in a float32.
const maxFold = 16

// forRange returns the best powers of two for scales whose exponents lie from low to high.
//
// A single multiplication makes weights that are too small by 2^fold. That is harmless while their products with
// BF16 values, whose last bit is at least 2^-133, stay multiples of float32's least number, 2^-149.
func (p *packing) forRange(at driver.Address, low, high int) packed {
	bias := max(min(p.maxBias, 127-high), p.minBias)
	last := low + p.least
	if p.id == C.PACKED_NVFP4 {
		last -= 3 // a scale has bits of fraction
	}
	if fold := p.unbias - bias; fold == 0 || fold <= maxFold && last-fold >= 133-149 {
		return packed{packing: p, at: at, bias: bias, fold: fold}
	}
	return p.anyRange(at)
}

func (p packed) operand(n, k int) C.Operand {
	return C.Operand{codes: C.View{data: C.uint64_t(p.at)}, rows: C.int32_t(n), cols: C.int32_t(k), packing: p.id, bias: C.int32_t(p.bias)}
}

// repack queues the writing of x as N×K packed weights. The survey may be zero.
func (c *call) repack(dst packed, x operand, n, k int, survey driver.Address) {
	launch(c, hopper, driver.Launch{Kernel: "repack_" + dst.name, Blocks: dst.slabs(n, k), Threads: 4 * C.SLAB_ROWS}, C.RepackParams{
		src: c.operandParams(x), dst: dst.operand(n, k), survey: C.uint64_t(survey), gate: c.gate.params(), transposed: flag[C.int32_t](x.transposed),
	})
}

// prepared is packed weights that stay on the card.
type prepared struct {
	operand    // N×K; it is transposed if the original was K×N
	owner      *backend
	memory     *buffer
	encoding   accel.Encoding
	rows, cols int // of the original
	global     float32
	divides    bool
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
		return lowp.MatrixOn(endless{}, p.typ, p.rows, p.cols)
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
	if m, scaled := w.(mx.Matrix); scaled {
		p.global, p.divides = m.Global()
	}
	err := b.do(ctx, func(c *call) {
		x := c.factor(w, !opt.TransB, new(float64))
		if asItLies := opt.Accumulate == gemm.Fastest && x.directFP8(true); !asItLies && packingOf(x) != nil {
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
