//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

func suitsNarrow(c *call, p *product) bool {
	kind := packingOf(p.b)
	if kind == nil || !p.fitsLayer(c) || slices.ContainsFunc(p.members, func(b operand) bool { return packingOf(b) != kind }) {
		return false
	}
	a := p.a
	a.At, a.Pitch = 0, 0 // it can be realigned
	return a.typ == lowp.BF16 || a.typ == lowp.F16 || a.widens() && (a.scales.typ != lowp.F32 || kind.id == C.PACKED_FP8)
}

// narrow multiplies 16-bit rows by weights that it decodes. Rows of any other type are rewritten first.
func (c *call) narrow(p *product) {
	t := c.narrowTiling(p)
	split := p.a.typ == lowp.F16 && t.element == lowp.BF16
	params := C.LayerParams{steps: C.int32_t(parallel.Parts(p.k, C.STEP)), halves: flag[C.int32_t](split)}
	finish := c.layerEpilogue(&params, p)
	var weights driver.Tiling
	if t.natural {
		weights = c.weightsAsTheyLie(&params, p, t.cols)
	} else {
		c.packedWeights(&params, p, t.element == lowp.F16)
	}

	// The kernel that rewrites A comes last, so that the product can start on the weights while it runs.
	// The product reads a list of groups before it waits, so it must not start beside the copy that brings one.
	a, early := p.a, params.repacked != 0 && p.hostList == nil
	a.matrix = c.realigned(a.matrix)
	rows := a.matrix
	switch {
	case split:
		rows, early = c.splitHalves(rows), true
	case !wide(a.typ):
		job, dst, rests := c.widenJob(a, t.element)
		c.widen(job)
		rows, params.rests, params.gate, early = dst, c.view(rests), c.gate.params(), true
	}
	c.launchLayer(t, params, early, rows, weights)
	finish()
}

// narrowTiling picks the cheapest of the families that take a product. Weights that are not prepared are repacked or read
// as they lie. A row of halves is multiplied as it is or as two rows of BF16, which doubles the arithmetic.
func (c *call) narrowTiling(p *product) tiling {
	kind, steps := packingOf(p.b), parallel.Parts(p.k, C.STEP)
	var repackTime, splitTime float64
	for _, b := range p.weights() {
		if b.natural() {
			repackTime += launchTime + 2*float64(kind.slabs(p.n, p.k)*kind.bytes)/memoryRate
		}
	}
	pieces := 1
	if p.a.typ == lowp.F16 {
		pieces, splitTime = 2, launchTime+3*float64(p.m)*float64(p.a.width())/memoryRate
	}
	best := tiling{time: math.Inf(1)}
	consider := func(f *family, pieces int, before float64) {
		if t := c.tile(p, f, steps, pieces); t.time+before < best.time {
			best, best.time = t, t.time+before
		}
	}
	consider(families[kind.name], pieces, repackTime+splitTime)
	if (p.a.typ == lowp.F16 || p.a.directFP8()) && p.alike(operand.directFP8) {
		consider(families["half-natural"+p.scaledSuffix()], 1, 0)
	} else if p.alike(operand.readsNaturally) {
		consider(families["natural"], pieces, splitTime)
	}
	if p.takesHalves() {
		consider(families["half-"+kind.name], 1, repackTime)
	}
	return best
}

// takesHalves reports whether A is halves, and all the weights can become halves too.
func (p *product) takesHalves() bool {
	if p.a.typ != lowp.F16 {
		return false
	}
	for g, b := range p.weights() {
		w, alpha := b.packed, p.alpha
		if b.natural() {
			w = packingOf(b).anyRange(0)
		}
		if p.members != nil {
			alpha = p.alphas[g]
		}
		w, ok := w.forHalves()
		if factor := math.Abs(math.Ldexp(alpha, w.fold)); !ok || alpha != 0 && (factor < 0x1p-126 || factor > 0x1p127) {
			return false
		}
	}
	return true
}

// readsNaturally reports whether the narrow kernels can read x as it lies: E4M3 along K, with a word of scales for each step.
func (x operand) readsNaturally() bool {
	if x.scales.typ == lowp.E8M0 {
		return x.e4m3AlongK() && x.blocksOf(mxBlock) && x.blockCols == mxBlock
	}
	return x.directFP8()
}

// packedWeights gives the kernel its weights as slabs, and repacks those that are not prepared.
func (c *call) packedWeights(params *C.LayerParams, p *product, halves bool) {
	kind, table := packingOf(p.b), make([]C.Weights, len(p.weights()))
	for g, b := range p.weights() {
		w := b.packed
		if b.natural() {
			w, params.gate, params.repacked = kind.anyRange(c.borrow(kind.slabs(p.n, p.k)*kind.bytes)), c.gate.params(), 1
			c.repack(w, b, p.n, p.k, 0)
		}
		if halves {
			w, _ = w.forHalves()
		}
		table[g] = C.Weights{source: c.operandParams(b), slabs: C.uint64_t(w.at), boost: C.int32_t(w.boost), fold: C.int32_t(w.fold), transposed: flag[C.int32_t](b.transposed)}
	}
	c.layerWeights(params, p, table)
}
