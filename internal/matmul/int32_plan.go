package matmul

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// An int32Plan cuts D into tall tiles, each so narrow that its part of B stays in the second-level cache
// once it is packed. A task claims bands of a tile's rows until none is left. Every tile has
// one task, and further ones let idle workers join the last tiles, so that all end together.
// The sums are exact, so who does which rows changes nothing.
type int32Plan struct {
	Tiling
	micro  *kernel.Int32Kernel
	a, b   wordOperand
	kc     int  // elements along K in a run, which is what a micro-kernel takes in one call
	group  int  // rows of A that are packed at a time
	long   bool // whether a sum could leave int32, so that the runs are added up in int64
	direct bool // whether the micro-kernel's sums are what D holds

	claimed   []atomic.Int32 // rows, for each tile
	joiners   int            // tasks beyond one for each tile
	leastJoin int            // rows that repay a joiner's packing of B
}

const (
	// A run is this many bytes of a packed line, or fewer if that makes a tile wide enough for memory to stream.
	mostRunBytes, wideRunBytes = 4096, 512
	// AMX pays from these sizes on. A smaller product never asks the operating system for it.
	leastTileRows, leastTileK, leastTileWork = 16, 128, 1 << 20
	// leastInt32Work is the number of products that are worth another worker.
	leastInt32Work = 4 * leastWork
	fewRows        = 64  // up to which reading B takes longer than multiplying it
	colStep        = 64  // columns that the widest micro-kernel holds
	mostRerun      = 384 // rows that amply repay packing B again
)

var int32Plans pool[int32Plan]

// suitsPanelInt32 reports whether B is held in panels whose words are those of the micro-kernel.
func suitsPanelInt32(p *Problem) bool {
	return p.B.Panels != nil && p.B.Codes.Type == lowp.I8 && p.B.PanelLine(0)%kernel.WordPanel == 0 &&
		chooseInt32Kernel(kernel.Current().Int32, byteType(&p.A), lowp.I8).B == lowp.I8
}

func planInt32(_ context.Context, p *Problem) Plan {
	if p.M >= leastTileRows && p.K >= leastTileK && float64(p.M)*float64(p.N)*float64(p.K) >= leastTileWork {
		if tiles := kernel.Int32Tiles(); tiles != nil {
			return newInt32Plan(p, tiles)
		}
	}
	return newInt32Plan(p, kernel.Current().Int32)
}

// chooseInt32Kernel returns a kernel that takes B's values as they are, and A's too if there is one.
func chooseInt32Kernel(kernels []kernel.Int32Kernel, a, b lowp.Type) (best *kernel.Int32Kernel) {
	for i := range kernels {
		if k := &kernels[i]; k.B == lowp.I16 || k.B == b && (best == nil || k.A == a) {
			best = k
		}
	}
	return best
}

func newInt32Plan(p *Problem, kernels []kernel.Int32Kernel) Plan {
	s, a, b := int32Plans.get(), byteType(&p.A), byteType(&p.B)
	micro := chooseInt32Kernel(kernels, a, b)
	*s = int32Plan{
		Tiling: Tiling{Problem: p}, micro: micro, group: micro.MR, claimed: s.claimed[:0],
		a: wordOperand{&p.A, a == lowp.I8, micro.A}, b: wordOperand{&p.B, b == lowp.I8, micro.B},
	}
	if !p.A.KMajor {
		s.group = 3 * squareSide // a multiple of every MR too
	}
	largest, bias := float64(p.K)*p.A.Range.Greatest*p.B.Range.Greatest, 0.0
	for j := 0; j < p.N && p.SumBias.Present(); j++ {
		bias = max(bias, math.Abs(p.SumBias.element(j, 0)))
	}
	s.long = largest+bias > math.MaxInt32
	s.direct = p.RawSum && p.D.Type == lowp.I32 && !s.long
	s.cut()
	return s
}

// cut chooses the runs, the tiles and the tasks.
func (s *int32Plan) cut() {
	m, n, k, size := s.M, s.N, max(s.K, 1), s.micro.B.Bits()/8
	runBytes, wide := mostRunBytes, m <= fewRows && !s.B.KMajor // since memory is quickest along B's stored rows
	if wide {
		runBytes = wideRunBytes
	}
	s.kc = evenPart(k, runBytes/size, stageDepth)

	// A worker reads least if its share of D is square. If there are too few rows for that, each gets several tiles.
	cols := max(math.Sqrt(float64(m)*float64(n)/float64(s.Share)), float64(n/(4*s.Share)), leastInt32Work/(float64(m)*float64(k)))
	if wide {
		cols = max(cols, float64(n/s.Share))
	}
	s.TileCols = evenPart(n, min(parallel.RoundUp(int(math.Ceil(min(cols, tileCols))), colStep), max(s.micro.BlockBytes/size/s.kc/colStep, 1)*colStep), colStep)
	rows := 4 * tileCols
	if !s.oneRun() { // the sums of a band are kept from run to run
		rows = min(tileBudget/s.Workers/12/s.TileCols, tileCols)
	}
	s.TileRows = evenPart(m, max(rows, mostRerun), s.group)

	tiles := s.Tiling.Tasks()
	s.claimed = slices.Grow(s.claimed, tiles)[:tiles]
	clear(s.claimed)
	s.leastJoin = max(fewRows, leastInt32Work/s.TileCols/k)
	if shared := min(tiles, s.Share); s.Share > 1 {
		s.joiners = min(2*s.Share-shared, shared*max(s.TileRows/s.leastJoin-1, 0))
	}
}

// evenPart returns a multiple of step that cuts n into about equal parts, as few as parts of the given size would be.
func evenPart(n, size, step int) int {
	return parallel.RoundUp(parallel.Parts(n, parallel.Parts(n, size)), step)
}

func (s *int32Plan) oneRun() bool { return s.K <= s.kc }

func (s *int32Plan) Tasks() int { return len(s.claimed) + s.joiners }

// tileOf returns the tile that a task works on.
func (s *int32Plan) tileOf(task int) int {
	tiles := len(s.claimed)
	if task < tiles {
		return task
	}
	return tiles - 1 - (task-tiles)%min(tiles, s.Share)
}

// claim returns the next band of a tile's rows, or an empty one. The bands of a shared tile shrink as it runs out.
func (s *int32Plan) claim(tile int, rows Span, joining bool) Span {
	tiles := len(s.claimed)
	sharers, least := parallel.Parts(s.Share, tiles), squareSide
	switch {
	case s.joiners == 0 || tile < tiles-s.Share:
		least = rows.Len
	case !s.oneRun(): // B is packed for each band
		least = min(max(parallel.Parts(rows.Len, sharers), fewRows), mostRerun)
	}
	for {
		done := int(s.claimed[tile].Load())
		left := rows.Len - done
		if left == 0 || joining && done > 0 && left < s.leastJoin {
			return Span{}
		}
		n := parallel.RoundUp(max(left/(2*sharers), least), s.group)
		if left-n < least/2 {
			n = left
		}
		if s.claimed[tile].CompareAndSwap(int32(done), int32(done+n)) {
			return rows.Part(done, n)
		}
	}
}

func (s *int32Plan) Release() {
	*s = int32Plan{claimed: s.claimed}
	int32Plans.Put(s)
}
