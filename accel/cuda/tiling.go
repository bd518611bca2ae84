//go:build cgo && linux && (amd64 || arm64)

package cuda

// #include "params.h"
import "C"

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
)

// tile is a kernel's share of D.
type tile struct{ rows, cols int }

// A family is the kernels for one kind of weights.
type family struct {
	module module
	prefix string
	tiles  []tile
	slab   int // bytes of 64 rows of the weights in a step
	row    int // bytes of a row of A in a step
	// The narrow kernels decode the weights to this type. The direct ones have none.
	element lowp.Type
	natural bool // the weights are read as they lie
	pace
}

func (f *family) narrow() bool { return f.element != 0 }

// pace is a family's part of the cost model, fitted to the times of all tilings of many shapes on an H100. Times are in µs.
type pace struct {
	// A multiprocessor whose operands are at hand takes this for a step: fixed, plus perCol for every 128 columns
	// of the tile, plus perOutput for every 128×128 outputs. Fewer rows than leastRows take no less.
	fixed, perCol, perOutput, leastRows float64
	store                               float64 // for 128×128 outputs
	drift                               float64 // the share of time lost while blocks are at different places along K, and so do not meet in L2
}

var (
	fp4Tiles    = []tile{{16, 128}, {32, 128}, {64, 128}, {96, 128}, {128, 128}, {192, 128}, {256, 128}, {16, 256}, {32, 256}, {64, 256}, {128, 256}}
	mxfp8Tiles  = slices.DeleteFunc(slices.Clone(fp4Tiles), func(t tile) bool { return t.rows == 256 || t == tile{32, 256} }) // never the best
	restTiles   = []tile{{16, 128}, {32, 128}, {64, 128}, {96, 128}, {128, 128}}
	halfTiles   = []tile{{16, 128}, {32, 128}, {64, 128}, {128, 128}, {192, 128}, {256, 128}}
	directTiles = []tile{{64, 32}, {64, 64}, {64, 128}, {128, 64}, {128, 96}, {128, 128}, {128, 192}, {128, 256}}
	wideTiles   = []tile{{64, 128}, {128, 128}, {128, 256}}

	fp4Pace         = pace{0.132, 0.09, 0.471, 46, 1.4, 0.05}
	mxfp8Pace       = pace{0.102, 0.12, 0.495, 47, 1, 0.05}
	restPace        = pace{0.183, 0.172, 0.608, 20, 1.6, 0.02}
	naturalPace     = pace{0.25, 0.2, 0.62, 20, 1.6, 0.02}
	halfPace        = pace{0.15, 0.22, 0.45, 70, 1.4, 0.05}
	halfRestPace    = pace{0.2, 0.22, 0.6, 20, 1.6, 0.02}
	naturalRestPace = pace{0.183, 0.172, 0.68, 20, 1.6, 0.02}
	scaledPace      = pace{0.04, 0.02, 0.3, 64, 2.2, 0.11}
	steadyPace      = pace{0.004, 0.116, 0.196, 64, 1.1, 0.115}
)

const directSlab = 64 * C.STEP_BYTES

var families = map[string]*family{
	"mxfp4":               {"narrow_mxfp4", "narrow_mxfp4", fp4Tiles, packings[0].bytes, 2 * C.STEP, lowp.BF16, false, fp4Pace},
	"nvfp4":               {"narrow_nvfp4", "narrow_nvfp4", fp4Tiles, packings[1].bytes, 2 * C.STEP, lowp.BF16, false, fp4Pace},
	"mxfp8":               {"narrow_mxfp8", "narrow_mxfp8", mxfp8Tiles, packings[2].bytes, 2 * C.STEP, lowp.BF16, false, mxfp8Pace},
	"fp8":                 {"narrow_fp8", "narrow_fp8", restTiles, packings[3].bytes, 2*C.STEP + 4, lowp.BF16, false, restPace},
	"half-mxfp4":          {"narrow_half", "half_mxfp4", halfTiles, packings[0].bytes, 2 * C.STEP, lowp.F16, false, halfPace},
	"half-nvfp4":          {"narrow_half", "half_nvfp4", halfTiles, packings[1].bytes, 2 * C.STEP, lowp.F16, false, halfPace},
	"half-mxfp8":          {"narrow_half", "half_mxfp8", halfTiles[:5], packings[2].bytes, 2 * C.STEP, lowp.F16, false, halfPace},
	"half-fp8":            {"narrow_half", "half_fp8", halfTiles[:4], packings[3].bytes, 2*C.STEP + 4, lowp.F16, false, halfRestPace},
	"natural":             {"narrow_natural", "narrow_natural", restTiles, directSlab + wordBytes, 2*C.STEP + 4, lowp.BF16, true, naturalPace},
	"half-natural":        {"narrow_half", "half_natural", restTiles, directSlab + wordBytes, 2*C.STEP + 4, lowp.F16, true, restPace},
	"half-natural-scaled": {"narrow_half", "half_natural", restTiles, directSlab + wordBytes, 2*C.STEP + 4, lowp.F16, true, naturalRestPace},
	"e4m3":                {"direct_e4m3", "direct_e4m3", directTiles, directSlab, C.STEP_BYTES, 0, true, steadyPace},
	// With scales that change along K, the widest tile is never the best: it lacks the registers to overlap its additions.
	"e4m3-scaled": {"direct_e4m3", "direct_e4m3", directTiles[:len(directTiles)-1], directSlab, C.STEP_BYTES, 0, true, scaledPace},
	"bf16":        {"direct_16", "direct_bf16", wideTiles, directSlab, C.STEP_BYTES, 0, true, steadyPace},
	"f16":         {"direct_16", "direct_f16", wideTiles, directSlab, C.STEP_BYTES, 0, true, steadyPace},
}

// problem is all that the choice of a tiling depends on.
type problem struct {
	*family
	rows, n, steps int // the rows are those of a typical group
	groups         int // zero for a plain product
}

// tiling is one way to launch a problem; see LayerParams.
type tiling struct {
	*family
	tile
	blocks, cluster, stages, patches, band int
	share, once                            bool
	time                                   float64 // as [problem.cost] estimates it
}

func (t tiling) kernel() string { return fmt.Sprintf("%s_%dx%d", t.prefix, t.rows, t.cols) }

func (t tiling) threads() int {
	if t.narrow() {
		return C.LAYER_THREADS
	}
	return 2*t.rows + 128
}

// stages returns how many fit in shared memory, as the kernels lay it out.
func (p problem) stages(t tile, patches int) int {
	const barriers, most = 16, 24
	free, stage := C.LAYER_SHARED-4*(3*p.groups+1), parallel.RoundUp(t.rows*p.row+t.cols*p.slab/64, 1024)
	if !p.narrow() {
		sheet := C.FACTOR_STEPS * 4 * (2*t.rows + C.LINE_PADDING)
		free -= t.rows/16*patches*C.PATCH_BYTES + C.FACTOR_WARPS*sheet
	}
	return min(free/(stage+barriers), most)
}

// inFlight is about the bytes of weights that a block must have on their way to keep memory busy. More only lengthen the wait for all else.
const inFlight = 56 << 10

const longStream = 256 << 20 // bytes

// tilings lists the ways to launch p on so many multiprocessors.
func (p problem) tilings(multiprocessors int) iter.Seq[tiling] {
	return func(yield func(tiling) bool) {
		for _, size := range p.tiles {
			for cluster := 1; cluster <= 2; cluster++ {
				if cluster > 1 && (p.narrow() || p.groups > 0 || p.rows <= size.rows) {
					break
				}
				down, slots := parallel.Parts(p.rows, size.rows*cluster), multiprocessors/cluster
				tiles := down * parallel.Parts(p.n, size.cols) * max(p.groups, 1)
				t := tiling{family: p.family, tile: size, cluster: cluster, patches: 1, band: max(2048/(size.rows*cluster), 1)}
				// Row tiles that run side by side count as one reading. TMA fetches ahead of its tile, and over a long stream would lose that.
				t.once = down <= 8 && (!p.natural || p.n*p.steps*C.STEP_BYTES*max(p.groups, 1) < longStream)
				if tiles > slots && p.rows > size.rows { // stores can then overlap the next tile's sums, which is worth a stage
					t.patches = parallel.Parts(size.cols, 64)
				}
				if t.stages = p.stages(size, t.patches); p.narrow() {
					t.stages = min(t.stages, max(4, inFlight/(size.cols/64*p.slab)))
				}
				if t.blocks = min(tiles, slots) * cluster; p.groups > 0 {
					t.blocks = slots
				}
				if !yield(t) {
					return
				}
				t.share = true
				for _, split := range []int{2, 3, 4, 6, 8, 12, 16} {
					if t.blocks = tiles * split * cluster; tiles*split < slots && split <= p.steps && p.groups == 0 && !yield(t) {
						return
					}
				}
				if t.blocks, t.once = slots*cluster, t.once && down == 1; !yield(t) {
					return
				}
			}
		}
	}
}

// The rest of the cost model.
const (
	memoryRate, cacheRate = 2.9e6, 12e6 // bytes per µs, from memory and from L2
	joinTime, partialTime = 1.5, 0.75   // µs to share tiles at all, and for each block's 128×128 partial sums
	straddleTime          = 0.85        // µs for a run along K that straddles two tiles, and so starts twice
	launchTime            = 3           // µs for one more kernel
	clusterTime           = 1.5         // µs for a cluster to start and to end together
)

// cost estimates the time of a tiling in µs, but for what all have in common.
func (p problem) cost(t tiling) float64 {
	// Where two limits are close, neither is quite reached.
	slower := func(x, y float64) float64 { return math.Sqrt(math.Hypot(x*x, y*y)) }
	groups, down := max(p.groups, 1), float64(parallel.Parts(p.rows, t.rows*t.cluster))
	if p.groups > 0 { // some groups are larger than the typical one
		down = 0.8*down + 0.2*float64(parallel.Parts(p.rows*3/2, t.rows))
	}
	tiles, teams := down*float64(parallel.Parts(p.n, t.cols)*groups), float64(t.blocks/t.cluster)
	waves, busy := math.Ceil(tiles/teams), min(tiles, teams)*float64(t.cluster)
	if t.share {
		waves, busy = tiles/teams, float64(t.blocks)
	}
	cols, outputs := float64(t.cols)/128, float64(t.rows*t.cols)/(128*128)
	arithmetic := p.fixed + cols*(p.perCol+p.perOutput*max(float64(t.rows), p.leastRows)/128)
	loaded := float64(min(t.rows, parallel.RoundUp(p.rows, 8))*p.row + t.cols*p.slab/64/t.cluster)
	steps := float64(p.steps)
	sums := slower(waves*steps*slower(arithmetic, loaded*busy/cacheRate), float64(p.n*groups)*steps*float64(p.slab)/64/memoryRate)
	time := sums + math.Ceil(waves)*outputs*p.store + float64(t.cluster-1)*clusterTime
	if !t.share {
		return time
	}
	time += joinTime + math.Ceil(teams/tiles)*outputs*partialTime
	if math.Mod(teams, tiles) != 0 {
		time += outputs*partialTime + straddleTime + p.drift*sums*min(1, 2/waves)
	}
	return time
}

// tile returns the cheapest tiling. Each row of A has become so many pieces.
func (c *call) tile(p *product, f *family, steps, pieces int) tiling {
	q := problem{f, p.m * pieces, p.n, steps, len(p.members)}
	if q.groups > 0 {
		q.rows = p.typicalRows * pieces
	}
	if c.forced != nil {
		return *c.forced
	}
	best, known := c.tilings[q]
	if known {
		return best
	}
	best.time = math.Inf(1)
	for t := range q.tilings(c.device.Multiprocessors) {
		if t.time = q.cost(t); t.time < best.time {
			best = t
		}
	}
	const remembered = 1 << 14
	if len(c.tilings) >= remembered {
		clear(c.tilings)
	}
	c.tilings[q] = best
	return best
}
