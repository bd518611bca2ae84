//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"math"
	"math/bits"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/parallel"
)

// shift returns the logarithm of a block's side, if that is a power of two. One that covers its extent counts as the largest.
func shift(side, extent int) (_ C.int32_t, ok bool) {
	if side == 0 || side >= extent {
		return 30, true
	}
	return C.int32_t(bits.TrailingZeros(uint(side))), side&(side-1) == 0
}

// blocksOf reports whether x's blocks have sides that are powers of two, and run along rows for a multiple of so many elements.
func (x operand) blocksOf(run int) bool {
	_, rows := shift(x.blockRows, x.rows)
	cols, ok := shift(x.blockCols, x.cols)
	return rows && ok && 1<<cols >= run
}

// widens reports whether the widen kernel can turn x into BF16: exactly, or but for the rests of float32 scales.
func (x operand) widens() bool {
	f := format.Of(x.typ)
	if !x.natural() || x.transposed || !x.aligned() || f.Bits > 8 || !f.IEEELike() && x.typ != lowp.HiF8 {
		return false
	}
	switch x.scales.typ {
	case 0, lowp.E8M0, lowp.E4M3: // an element has at most four significant bits, and so has a scale
		return x.blocksOf(8)
	case lowp.F32:
		return x.blocksOf(C.STEP)
	}
	return false
}

// widenJob returns the job that turns x into dst and, if its scales are float32, into rests. The type of dst is BF16 or,
// for E4M3 with such scales or none, F16.
func (c *call) widenJob(x operand, to lowp.Type) (job C.WidenJob, dst, rests matrix) {
	f, bf16 := format.Of(x.typ), format.Of(lowp.BF16)
	if dst = c.scratch(to, x.rows, x.cols); x.scales.typ == lowp.F32 {
		rests = c.scratch(lowp.F32, parallel.Parts(x.cols, C.STEP), x.rows)
	}
	job = C.WidenJob{
		src: c.operandParams(x), dst: c.view(dst), rests: c.view(rests),
		min_scale: C.float(math.Ldexp(1, bf16.Emin-min(f.Emin, 0))), max_scale: C.float(math.Ldexp(1, bf16.Emax-max(f.Emax, 0))),
	}
	job.row_shift, _ = shift(x.blockRows, x.rows)
	job.col_shift, _ = shift(x.blockCols, x.cols)
	return job, dst, rests
}

// widen queues up to two jobs as one kernel. It is never launched early, since a copy of its source may be just ahead of it.
func (c *call) widen(jobs ...C.WidenJob) {
	params, l := C.WidenParams{gate: c.gate.params()}, driver.Launch{Kernel: "widen", Threads: C.WIDEN_THREADS, Layers: len(jobs)}
	for i, job := range jobs {
		params.jobs[i] = job
		l.Blocks = max(l.Blocks, parallel.Parts(int(job.src.rows)*parallel.Parts(int(job.src.cols), C.WIDEN_SPAN), C.WIDEN_THREADS/32))
	}
	switch {
	case len(jobs) == 0:
	case c.hopper:
		launch(c, hopper, l, params)
	default:
		launch(c, portable, l, params)
	}
}

// splitHalves returns each row of x as two rows of BF16 that add up to it.
func (c *call) splitHalves(x matrix) matrix {
	dst := c.scratch(lowp.BF16, 2*x.rows, x.cols)
	launch(c, hopper, driver.Launch{Kernel: "split_halves", Blocks: parallel.Parts(x.rows*parallel.Parts(x.cols, 8), C.WIDEN_THREADS), Threads: C.WIDEN_THREADS},
		C.SplitParams{src: c.view(x), dst: c.view(dst), rows: C.int32_t(x.rows), cols: C.int32_t(x.cols)})
	return dst
}

// realigned returns m, or a copy of it whose rows are aligned.
func (c *call) realigned(m matrix) matrix {
	if m.aligned() {
		return m
	}
	twin := c.scratch(m.typ, m.rows, m.cols)
	c.copyRows(twin.Rows, m.Rows, m.width(), m.rows)
	return twin
}
