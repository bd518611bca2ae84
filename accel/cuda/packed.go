//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/parallel"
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
	minScale, maxScale       int // those of the least and the largest scale
}

const (
	planeBytes, wordBytes = C.PLANE_BYTES, 4 * C.SLAB_ROWS
	e4m3Unbias            = 120
)

var packings = []*packing{
	{C.PACKED_MXFP4, "mxfp4", lowp.E2M1, []lowp.Type{0, lowp.E8M0}, 32, planeBytes + wordBytes, 126, 0, 126, -1, -127, 127},
	{C.PACKED_NVFP4, "nvfp4", lowp.E2M1, []lowp.Type{lowp.E4M3}, 16, planeBytes + 2*wordBytes, 126, 119, 119, -1, -9, 8},
	{C.PACKED_MXFP8, "mxfp8", lowp.E4M3, []lowp.Type{0, lowp.E8M0}, 32, 2*planeBytes + wordBytes, e4m3Unbias, 0, e4m3Unbias, -9, -127, 127},
	{C.PACKED_FP8, "fp8", lowp.E4M3, []lowp.Type{lowp.F32, lowp.BF16, lowp.F16}, C.STEP, 2*planeBytes + 2*wordBytes, e4m3Unbias, 0, e4m3Unbias, -9, -127, 127},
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
	low, high         int  // bounds of the exponents of the scales
	steady            bool // see [operand.steady]
}

func (x operand) natural() bool { return x.packed.packing == nil }

func (p *packing) slabs(n, k int) int {
	return parallel.Parts(n, C.SLAB_ROWS) * parallel.Parts(k, C.STEP)
}

// anyRange returns the powers of two that suit all scales. They cost a second multiplication of every weight.
func (p *packing) anyRange(at driver.Address) packed {
	return packed{packing: p, at: at, bias: p.minBias, boost: p.unbias - p.minBias, low: p.minScale, high: p.maxScale}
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
	w := p.anyRange(at)
	if fold := p.unbias - bias; fold == 0 || fold <= maxFold && last-fold >= 133-149 {
		w = packed{packing: p, at: at, bias: bias, fold: fold}
	}
	w.low, w.high = low, high
	return w
}

// forHalves returns p with the powers of two of the kernels for halves, which put the largest weight just under 2^16.
// It fails unless every weight is then exact, and normal if its element is.
func (p packed) forHalves() (_ packed, ok bool) {
	element, half, bf16 := format.Of(p.element), format.Of(lowp.F16), format.Of(lowp.BF16)
	top := p.high + element.Emax
	if p.id == C.PACKED_NVFP4 {
		top++ // a scale has bits of fraction
	}
	short := p.unbias - p.bias // a code times its stored scale is too small by this power
	p.fold = top - half.Emax
	p.boost = short - p.fold + bf16.Emin - half.Emin
	normal := func(exponent int) bool { return exponent >= bf16.Emin && exponent <= bf16.Emax }
	return p, p.low+element.Emin-p.fold >= half.Emin && normal(p.low+p.least-short) && normal(p.boost) && normal(p.fold)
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
