//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

// normalized is an operand as the wgmma kernels read it.
type normalized struct {
	matrix
	factors     driver.Address // of each row, if they are not all 1
	multipliers matrix         // of each block, if the kernel is to decode it
	late        C.NormalizeJob // if it leaves rows to the matrix kernel
}

// band returns the height, in clusters' tiles, of the bands in which the wgmma
// kernels go through D. It is such that a wave reads as many bytes of A as of B.
func band(s sum, decoding bool) int {
	if decoding {
		return min(parallel.Parts(s.m, 2*C.TILE_M), 16)
	}
	return min(parallel.Parts(s.m, 2*C.TILE_M), 8)
}

// earlyRows returns how many rows of B the decoding kernel needs before it starts: those of its first wave of tiles.
// Its spare warps rewrite the others in time, unless D is so flat that it moves quickly along B.
func (c *call) earlyRows(s sum) int {
	const minBand = 12
	if band(s, true) < minBand {
		return s.n
	}
	return max(c.device.Multiprocessors/2/band(s, true), 1) * C.TILE_N
}

// normalize queues one kernel that brings both operands to their targets. One that is ready stays as it is.
func (c *call) normalize(s sum, targetA, targetB C.int32_t) (a, b normalized) {
	params, l := C.NormalizeParams{gate: c.gate.params()}, driver.Launch{Kernel: "normalize", Threads: C.NORMALIZE_THREADS}
	add := func(x operand, target C.int32_t) normalized {
		if target == C.TO_E4M3 && x.ready(lowp.E4M3) || target == C.TO_F16 && x.ready(lowp.F16) {
			return normalized{matrix: x.matrix}
		}
		padded := parallel.RoundUp(x.rows, C.TILE_N) // a cluster's tile is square
		n := normalized{factors: c.borrow(2 * padded)}
		job := C.NormalizeJob{src: c.operandParams(x), factors: C.uint64_t(n.factors), first_late: C.int32_t(padded), padded_rows: C.int32_t(padded), target: target}
		switch target {
		case C.TO_MULTIPLIERS:
			n.matrix, n.multipliers = x.matrix, c.scratch(lowp.U32, 2*parallel.Parts(x.cols, C.STEP_BYTES), padded)
			job.dst, job.first_late = c.view(n.multipliers), 0
		case C.TO_I8, C.TO_E4M3:
			n.matrix = c.scratch(lowp.U8, x.rows, x.cols)
			job.dst = c.view(n.matrix)
		default:
			n.matrix = c.scratch(lowp.F16, x.rows, x.cols)
			job.dst = c.view(n.matrix)
		}
		if early := c.earlyRows(s); target == C.TO_F16_SHUFFLED && early < x.rows {
			job.first_late, job.progress = C.int32_t(early), C.uint64_t(c.borrow(4*(1+padded/C.TILE_N)))
			n.late = job
		}
		params.jobs[l.Layers] = job
		early := int(job.first_late)
		l.Layers, l.Blocks = l.Layers+1, max(l.Blocks, early/C.REWRITTEN_ROWS+(padded-early)/C.CHECKED_ROWS)
		return n
	}
	b, a = add(s.b, targetB), add(s.a, targetA) // B's is never the lesser work, so it starts first
	if l.Layers > 0 {
		launch(c, hopper, l, params)
	}
	return a, b
}

// wgmma queues one of the persistent matrix kernels.
func (c *call) wgmma(kernel string, s sum, a, b normalized, out output) matrix {
	if out.d.width() < alignment { // a tensor map cannot be empty
		out = output{}
	}
	out, sums := c.orSums(out, s)
	stepA, steps := C.STEP_BYTES, parallel.Parts(b.width(), C.STEP_BYTES)
	if !a.multipliers.absent() {
		stepA, steps = stepA/2, a.multipliers.rows
	}
	size := out.d.typ.RowBytes(1)
	tilings := []driver.Tiling{
		{Rows: a.Rows, Size: 1, Height: s.m, Width: a.width(), TileHeight: C.TILE_M, TileWidth: stepA},
		{Rows: b.Rows, Size: 1, Height: s.n, Width: b.width(), TileHeight: C.TILE_N / 2, TileWidth: C.STEP_BYTES},
		{Rows: out.d.Rows, Size: size, Height: s.m, Width: max(out.d.width()/alignment, 1) * alignment / size, TileHeight: 16, TileWidth: 128 / size},
	}
	clusters := min(parallel.Parts(s.m, 2*C.TILE_M)*parallel.Parts(s.n, C.TILE_N), c.device.Multiprocessors/2)
	l := driver.Launch{Kernel: kernel, Blocks: 2 * clusters, Threads: C.WGMMA_THREADS, Shared: C.WGMMA_SHARED, Early: true}
	for _, t := range tilings {
		l.Maps = append(l.Maps, try(c, t.Map))
	}
	launch(c, hopper, l, C.WgmmaParams{
		out: c.outputParams(out), gate: c.gate.params(),
		row_factors: C.uint64_t(a.factors), col_factors: C.uint64_t(b.factors), multipliers: C.uint64_t(a.multipliers.At),
		m: C.int32_t(s.m), n: C.int32_t(s.n), steps: C.int32_t(steps), band: C.int32_t(band(s, !a.multipliers.absent())), late: b.late,
	})
	return sums
}
