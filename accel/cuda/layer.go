//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"math"
	"slices"
	"unsafe"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
	"github.com/lowp/lowp/internal/parallel"
)

// The narrow and the direct kernels, which are made for the layers of models, share their schedule and their epilogue.

const (
	// maxLayerDepth and maxLayerOutputs keep the numbers of steps and of tiles inside the schedule's 32 bits.
	maxLayerDepth   = 1 << 22
	maxLayerOutputs = 1 << 38
)

// weights returns the B of each group, or the only one.
func (p *product) weights() []operand {
	if p.members == nil {
		return []operand{p.b}
	}
	return p.members
}

func (p *product) fitsLayer(c *call) bool {
	return c.hopper && p.k <= maxLayerDepth && parallel.RoundUp(p.m, 256)*parallel.RoundUp(p.n, 256) <= maxLayerOutputs &&
		p.a.natural() && !p.a.transposed
}

// fusesInLayer reports whether these kernels can write D themselves.
func (p *product) fusesInLayer() bool {
	if !p.nearest() || p.c.typ == lowp.F64 || p.bias.typ == lowp.F64 || p.cshuffle && (!p.c.absent() || !p.bias.absent()) {
		return false
	}
	fits := func(alpha float64) bool {
		return alpha == 0 || math.Abs(alpha) >= 0x1p-126 && math.Abs(alpha) <= 0x1p127/(1<<maxFold)
	}
	return fits(p.alpha) && !slices.ContainsFunc(p.alphas, func(alpha float64) bool { return !fits(alpha) })
}

func suitsNarrow(c *call, p *product) bool {
	kind := packingOf(p.b)
	if kind == nil || !p.fitsLayer(c) || slices.ContainsFunc(p.members, func(b operand) bool { return packingOf(b) != kind }) {
		return false
	}
	a := p.a
	a.At, a.Pitch = 0, 0 // it can be realigned
	return a.typ == lowp.BF16 || a.typ == lowp.F16 || a.widens() && (a.scales.typ != lowp.F32 || kind.id == C.PACKED_FP8)
}

// narrow multiplies BF16 rows by packed weights. Whichever operand is not yet in that form is rewritten first.
func (c *call) narrow(p *product) {
	kind, params, early := packingOf(p.b), C.LayerParams{steps: C.int32_t(parallel.Parts(p.k, C.STEP))}, false
	finish := c.layerEpilogue(&params, p)
	table := make([]C.Weights, len(p.weights()))
	for g, b := range p.weights() {
		w := b.packed
		if b.natural() {
			w, params.gate = kind.anyRange(c.borrow(kind.slabs(p.n, p.k)*kind.bytes)), c.gate.params()
			c.repack(w, b, p.n, p.k, 0)
			params.repacked, early = 1, true
		}
		table[g] = C.Weights{source: c.operandParams(b), slabs: C.uint64_t(w.at), boost: C.int32_t(w.boost), fold: C.int32_t(w.fold), transposed: flag[C.int32_t](b.transposed)}
	}
	c.layerWeights(&params, p, table)

	// The kernel that rewrites A comes last, so that the product can start on the weights while it runs.
	a := p.a
	a.matrix = c.realigned(a.matrix)
	rows := a.matrix
	switch a.typ {
	case lowp.BF16:
	case lowp.F16:
		rows, params.halves, early = c.splitHalves(rows), 1, true
	default:
		job, dst, rests := c.widenJob(a)
		c.widen(early, job)
		rows, params.rests, params.gate, early = dst, c.view(rests), c.gate.params(), true
	}
	t := c.tile(p, families[kind.name], int(params.steps), int(params.halves))
	c.launchLayer(t, params, early, driver.Tiling{Rows: rows.Rows, Size: 2, Height: rows.rows, Width: p.k, TileHeight: t.rows, TileWidth: C.STEP / 2})
	finish()
}

// directFP8 reports whether x is E4M3 along K, plain or with float32 scales in blocks that the direct kernels take.
func (x operand) directFP8(isB bool) bool {
	if x.typ != lowp.E4M3 || !x.natural() || x.transposed {
		return false
	}
	tall := x.blockRows >= min(C.STEP, x.rows) || x.blockCols >= x.cols
	return x.scales.absent() || x.scales.typ == lowp.F32 && x.scales.Pitch <= math.MaxUint32 && x.blocksOf(C.STEP) && (tall || !isB)
}

func suitsDirect(c *call, p *product) bool {
	unlike := func(b operand) bool {
		return b.typ != p.b.typ || b.transposed || !b.natural() || b.scales.typ != p.b.scales.typ || b.blockRows != p.b.blockRows || b.blockCols != p.b.blockCols ||
			b.typ == lowp.E4M3 && !b.directFP8(true)
	}
	if !p.fitsLayer(c) || p.a.typ != p.b.typ || slices.ContainsFunc(p.weights(), unlike) {
		return false
	}
	if p.a.typ == lowp.BF16 || p.a.typ == lowp.F16 {
		return p.members != nil || !p.fuses() && p.fusesInLayer()
	}
	return p.fastest && p.a.directFP8(false) && p.b.directFP8(true)
}

// direct multiplies operands that the matrix units read as they lie.
func (c *call) direct(p *product) {
	params := C.LayerParams{steps: C.int32_t(parallel.Parts(p.a.width(), C.STEP_BYTES))}
	for i, x := range []operand{p.a, p.b} {
		rows, _ := shift(x.blockRows, x.rows)
		cols, _ := shift(x.blockCols, x.cols)
		params.shifts[i] = [2]C.int32_t{rows, cols - 7} // a step has 2^7 elements
	}
	finish := c.layerEpilogue(&params, p)
	family := p.a.typ.String()
	if params.steady != [2]C.int32_t{1, 1} {
		family += "-scaled"
	}
	t := c.tile(p, families[family], int(params.steps), 0)
	size := p.a.typ.RowBytes(1)
	tiles := func(m matrix, height int) driver.Tiling {
		return driver.Tiling{Rows: c.realigned(m).Rows, Size: size, Height: m.rows, Width: p.k, TileHeight: height, TileWidth: C.STEP_BYTES / size}
	}
	table, weights := make([]C.Weights, len(p.weights())), make([]driver.Tiling, len(p.weights()))
	for g, b := range p.weights() {
		table[g].source, weights[g] = c.operandParams(b), tiles(b.matrix, t.cols/t.cluster)
	}
	c.layerWeights(&params, p, table, weights...)
	rows := min(t.rows, parallel.RoundUp(p.m, 8))
	params.patches, params.tile_rows = C.int32_t(t.patches), C.int32_t(rows)
	// The kernel uses D's map only for 16-bit values.
	d := driver.Tiling{Rows: driver.Rows{At: driver.Address(params.out.d.data), Pitch: int(params.out.d.stride)}, Size: 2, Height: p.m, Width: p.n, TileHeight: 16, TileWidth: 64}
	c.launchLayer(t, params, false, tiles(p.a.matrix, rows), weights[0], d)
	finish()
}

// layerWeights puts the only B in params. For a grouped product it gives the card their table, and any list that the host has.
func (c *call) layerWeights(params *C.LayerParams, p *product, table []C.Weights, tilings ...driver.Tiling) {
	if p.members == nil {
		if params.weights = table[0]; p.fusesInLayer() {
			params.weights.alpha = C.float(p.alpha)
		} else {
			params.weights.alpha = 1
		}
		return
	}
	for g := range table {
		table[g].alpha = C.float(p.alphas[g])
	}
	at := c.keep(slices.Concat(bytesOf(tilings), bytesOf(table)), func() []byte {
		maps := make([]driver.TensorMap, len(tilings))
		for g, t := range tilings {
			maps[g] = try(c, t.Map)
		}
		return slices.Concat(bytesOf(maps), bytesOf(table))
	})
	params.maps, params.table, params.groups = C.uint64_t(at), C.uint64_t(at)+C.uint64_t(len(tilings)*len(driver.TensorMap{})), p.groups
	if params.groups.fault = c.faultAt(badGroups); p.hostList != nil {
		params.groups.list = C.uint64_t(c.send(bytesOf(p.hostList)))
	}
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// layerEpilogue describes the product to the kernel, and returns what must be queued after it.
func (c *call) layerEpilogue(params *C.LayerParams, p *product) (finish func()) {
	params.m, params.n, params.a = C.int32_t(p.m), C.int32_t(p.n), c.operandParams(p.a)
	// Scales of A that are not float32 have joined its elements.
	params.steady[0] = flag[C.int32_t](p.a.steady() || p.a.scales.typ != lowp.F32)
	params.steady[1] = flag[C.int32_t](!slices.ContainsFunc(p.weights(), func(b operand) bool { return !b.steady() }))
	if !p.fusesInLayer() {
		sums := c.scratch(lowp.F32, p.m, p.n)
		params.out = C.Epilogue{d: c.view(sums), plain: 1}
		return func() {
			c.gate.open() // the kernel has dealt with whatever closed it
			c.finish(p, sums)
		}
	}
	d := p.d
	if !d.aligned() || d.width()%alignment != 0 {
		if d = c.scratch(d.typ, p.m, p.n); p.members != nil { // rows in no group stay as they are
			c.copyMatrix(d, p.d)
		}
	}
	e := C.Epilogue{d: c.view(d), c: c.view(c.inPairs(p.c)), bias: c.columnTerms(p.bias, p.n), beta: C.float(p.beta)}
	rowScales := e.row_scales[:0]
	if !p.rowScale.absent() {
		rowScales = append(rowScales, c.rowFactors(p.rowScale))
	}
	if p.colScale.rows*p.colScale.cols == 1 {
		rowScales = append(rowScales, c.rowFactors(p.colScale))
	} else {
		e.col_scale = c.columnTerms(p.colScale, p.n)
	}
	e.plain = flag[C.int32_t](len(rowScales) == 0 && e.col_scale.data == 0 && e.c.data == 0 && e.bias.data == 0)
	params.out = e
	return func() { c.copyMatrix(p.d, d) }
}

// inPairs returns m, or a copy of it, such that the epilogue can load its elements two at a time.
func (c *call) inPairs(m matrix) matrix {
	if m.absent() || wide(m.typ) && m.aligned() && m.cols%2 == 0 {
		return m
	}
	twin := c.scratch(lowp.F32, m.rows, m.cols)
	c.zero(twin)
	c.convert(twin, m, lowp.Mode{})
	return twin
}

// columnTerms returns n values as a row, or a row of them for each group.
func (c *call) columnTerms(v matrix, n int) C.View {
	if !v.absent() && v.cols != n { // a column
		row := c.scratch(lowp.F32, 1, n+n%2)
		c.zero(row)
		c.convert(matrix{Rows: driver.Rows{At: row.At, Pitch: 4}, typ: lowp.F32, rows: n, cols: 1}, v, lowp.Mode{})
		v = row
	}
	if v = c.inPairs(v); v.rows == 1 {
		v.Pitch = 0
	}
	return c.view(v)
}

// rowFactors returns a row, a column or a single value as a float32 for each row of D.
func (c *call) rowFactors(v matrix) C.View {
	if v.typ != lowp.F32 {
		twin := c.scratch(lowp.F32, v.rows, v.cols)
		c.convert(twin, v, lowp.Mode{})
		v = twin
	}
	if v.rows == 1 {
		v.Pitch = 4 * min(v.cols-1, 1)
	}
	return c.view(v)
}

func (c *call) launchLayer(t tiling, params C.LayerParams, early bool, operands ...driver.Tiling) {
	params.one = c.table(lowp.U8) + 4
	params.stages, params.band, params.cluster = C.int32_t(t.stages), C.int32_t(t.band), C.int32_t(t.cluster)
	if params.share, params.once = flag[C.int32_t](t.share), flag[C.int32_t](t.once); t.share {
		params.partials, params.flags = C.uint64_t(c.borrow(t.blocks*t.rows*t.cols*4)), C.uint64_t(c.words.at)+gateBytes
	}
	l := driver.Launch{Kernel: t.kernel(), Blocks: t.blocks, Threads: t.threads(), Shared: C.LAYER_SHARED, Cluster: t.cluster, Early: early}
	for _, x := range operands {
		l.Maps = append(l.Maps, try(c, x.Map))
	}
	launch(c, t.module, l, params)
}
