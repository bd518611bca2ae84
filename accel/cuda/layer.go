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

// alike reports whether the weights of all the groups have the same types and blocks, and pass a test.
func (p *product) alike(test func(operand) bool) bool {
	return !slices.ContainsFunc(p.weights(), func(b operand) bool {
		return b.typ != p.b.typ || b.scales.typ != p.b.scales.typ || b.blockRows != p.b.blockRows || b.blockCols != p.b.blockCols || !test(b)
	})
}

func (p *product) steadyWeights() bool {
	return !slices.ContainsFunc(p.weights(), func(b operand) bool { return !b.steady() })
}

// scaledSuffix ends the name of a family whose kernels have another pace if they scale the sums of every step.
func (p *product) scaledSuffix() string {
	if p.a.steady() && p.steadyWeights() {
		return ""
	}
	return "-scaled"
}

// weightsAsTheyLie gives the kernel its weights in tiles of so many rows, and returns those of the first group.
func (c *call) weightsAsTheyLie(params *C.LayerParams, p *product, height int) driver.Tiling {
	for i, x := range []operand{p.a, p.b} {
		rows, _ := shift(x.blockRows, x.rows)
		cols, _ := shift(x.blockCols, x.cols)
		params.shifts[i] = [2]C.int32_t{rows, max(cols-7, 0)} // a step has 2^7 elements
	}
	table, tilings := make([]C.Weights, len(p.weights())), make([]driver.Tiling, len(p.weights()))
	for g, b := range p.weights() {
		if b.scales.At%4 != 0 || b.scales.Pitch%4 != 0 { // they are loaded as words
			b.scales = c.realigned(b.scales)
		}
		table[g], tilings[g] = C.Weights{source: c.operandParams(b), boost: e4m3Unbias}, c.tiles(b.matrix, height)
	}
	c.layerWeights(params, p, table, tilings...)
	return tilings[0]
}

// tiles cuts m, or an aligned copy of it, into tiles of so many rows by 128 bytes.
func (c *call) tiles(m matrix, height int) driver.Tiling {
	size := m.typ.RowBytes(1)
	return driver.Tiling{Rows: c.realigned(m).Rows, Size: size, Height: m.rows, Width: m.cols, TileHeight: height, TileWidth: C.STEP_BYTES / size}
}

// e4m3AlongK reports whether x has rows of E4M3 along K, and no more bytes between its rows of scales than the kernels can count.
func (x operand) e4m3AlongK() bool {
	return x.typ == lowp.E4M3 && x.natural() && !x.transposed && x.scales.Pitch <= math.MaxUint32
}

// directFP8 reports whether x is E4M3 along K, plain or with float32 scales that do not change inside a step.
func (x operand) directFP8() bool {
	return x.e4m3AlongK() && (x.scales.absent() || x.scales.typ == lowp.F32 && x.blocksOf(C.STEP))
}

// layerWeights puts the only B in params. For a grouped product it gives the card their table, and any list that the host has.
func (c *call) layerWeights(params *C.LayerParams, p *product, table []C.Weights, tilings ...driver.Tiling) {
	if params.weights = table[0]; p.members == nil {
		if params.weights.alpha = 1; p.fusesInLayer() {
			params.weights.alpha = C.float(p.alpha)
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

// launchLayer gives the kernel the maps of A's tiles, of its last rows, and of the others.
func (c *call) launchLayer(t tiling, params C.LayerParams, early bool, a matrix, others ...driver.Tiling) {
	whole := c.tiles(a, t.rows)
	tail := whole
	tail.TileHeight = parallel.RoundUp((a.rows-1)%t.rows+1, 8)
	params.tail_rows = C.int32_t(tail.TileHeight)
	params.one = c.table(lowp.U8) + 4
	params.stages, params.band, params.cluster = C.int32_t(t.stages), C.int32_t(t.band), C.int32_t(t.cluster)
	if params.share, params.once = flag[C.int32_t](t.share), flag[C.int32_t](t.once); t.share {
		params.partials, params.flags = C.uint64_t(c.borrow(t.blocks*t.rows*t.cols*4)), C.uint64_t(c.words.at)+gateBytes
	}
	l := driver.Launch{Kernel: t.kernel(), Blocks: t.blocks, Threads: t.threads(), Shared: C.LAYER_SHARED, Cluster: t.cluster, Early: early}
	operands := append([]driver.Tiling{whole, tail}, others...)
	l.Maps = make([]driver.TensorMap, len(operands))
	for i, x := range operands {
		if x != (driver.Tiling{}) { // packed weights have no map
			l.Maps[i] = try(c, x.Map)
		}
	}
	launch(c, t.module, l, params)
}
