//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

// directWeights reports whether the direct kernels take x as an FP8 B: scales that change along K must be shared by 128 rows.
func (x operand) directWeights() bool {
	return x.directFP8() && (x.steady() || x.blockRows >= min(C.STEP, x.rows))
}

// ragged reports whether D's rows end inside a vector. cuBLASLt is then several times slower.
func (p *product) ragged() bool { return p.d.width()%alignment != 0 }

func suitsDirect(c *call, p *product) bool {
	switch {
	case !p.fitsLayer(c) || p.a.typ != p.b.typ:
		return false
	case p.a.typ == lowp.BF16 || p.a.typ == lowp.F16:
		return p.alike(func(b operand) bool { return !b.transposed }) && (p.members != nil || (!p.fuses() || p.ragged()) && p.fusesInLayer())
	}
	return p.fastest && p.a.directFP8() && p.alike(operand.directWeights)
}

// direct multiplies operands that the matrix units read as they lie.
func (c *call) direct(p *product) {
	params := C.LayerParams{steps: C.int32_t(parallel.Parts(p.a.width(), C.STEP_BYTES))}
	finish := c.layerEpilogue(&params, p)
	t := c.tile(p, families[p.a.typ.String()+p.scaledSuffix()], int(params.steps), 1)
	weights := c.weightsAsTheyLie(&params, p, t.cols/t.cluster)
	params.patches = C.int32_t(t.patches)
	// The kernel uses D's map only for 16-bit values.
	d := driver.Tiling{Rows: driver.Rows{At: driver.Address(params.out.d.data), Pitch: int(params.out.d.stride)}, Size: 2, Height: p.m, Width: p.n, TileHeight: 16, TileWidth: 64}
	c.launchLayer(t, params, false, p.a.matrix, weights, d)
	finish()
}
