package operand

import (
	"encoding/binary"
	"math"
	"sync"
	"sync/atomic"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// Extent bounds the magnitudes of a matrix's finite values other than zero.
// An infinite scale makes Greatest infinite.
type Extent struct {
	Least, Greatest float64
	// Measured says that the bounds come from the scales at hand, and not from their type.
	Measured bool
	powers   bool // whether the scales are powers of two
}

// Extent reads the scales, and no elements. Its bounds need not be tight: for
// 8-bit scales of a usual size they hardly depend on the data.
func (v *View) Extent() Extent { return v.extent(new(v.Scales), 1) }

// extent is Extent for some of the scales.
func (v *View) extent(grid *convert.Grid, workers int) Extent {
	low, high := v.ElementRange()
	if !v.IsScaled() {
		return Extent{low, high, false, true}
	}
	if grid.Dense() {
		*grid = grid.Flat()
	}
	least, greatest, measured := 0x1p-127, 0x1p32, false
	switch {
	case grid.Type == lowp.E4M3:
		least, greatest = 0x1p-9, 448
	case grid.Type != lowp.E8M0 || anyHugeShared(grid, workers):
		least, greatest = scaleRange(grid)
		measured = true
	}
	return Extent{low * least, high * greatest, measured, grid.Type == lowp.E8M0}
}

// A hugeSearch shares out anyHuge, which for large weights would take one worker a third of a one-row product's time.
type hugeSearch struct {
	grid   convert.Grid
	tiling parallel.Tiling
	found  atomic.Bool
	task   func(worker, i int) // bound once, since that allocates
}

var hugeSearches = sync.Pool{New: func() any {
	s := new(hugeSearch)
	s.task = func(_, i int) {
		if r := s.tiling.Part(i); anyHuge(new(s.grid.Sub(r.Row, r.Col, r.Rows, r.Cols))) {
			s.found.Store(true)
		}
	}
	return s
}}

func anyHugeShared(g *convert.Grid, workers int) bool {
	const share = 1 << 15 // scales
	if g.Rows*g.Cols < 2*share {
		return anyHuge(g)
	}
	s := hugeSearches.Get().(*hugeSearch)
	defer hugeSearches.Put(s)
	s.grid, s.tiling = *g, parallel.NewTiling(g.Rows, g.Cols, max(share/g.Cols, 1), share)
	parallel.Do(workers, s.tiling.Len(), s.task)
	s.grid = convert.Grid{}
	return s.found.Swap(false)
}

// anyHuge reports whether an E8M0 scale is over 2^32 or NaN, looking at eight at a time.
func anyHuge(g *convert.Grid) bool {
	var seen uint64
	note := func(codes uint64) { seen |= codes & (codes<<1 | codes<<2) } // 160 and up have the top bit and one of the next two
	for row := 0; row < g.Rows && g.Cols > 0; row++ {
		codes := g.From(row, 0)[:g.Cols]
		for ; len(codes) >= 8; codes = codes[8:] {
			note(binary.LittleEndian.Uint64(codes))
		}
		for _, code := range codes {
			note(uint64(code))
		}
	}
	return seen&0x8080808080808080 != 0
}

// scaleRange returns the least and the greatest magnitude that is neither zero nor NaN.
func scaleRange(g *convert.Grid) (least, greatest float64) {
	var buffer [MaxRun]float32
	low, high := float32(math.MaxFloat32), float32(0)
	for p := range (parallel.Rectangle{Rows: g.Rows, Cols: g.Cols}).Pieces(MaxRun) {
		g.Float32s(buffer[:p.Cols], p.Row, p.Col)
		for _, scale := range buffer[:p.Cols] {
			a := kernel.Larger(0, scale)
			if a > 0 && a < low {
				low = a
			}
			if a > high {
				high = a
			}
		}
	}
	return float64(low), float64(high)
}

// FitsFloat32 reports whether float32 holds each value to full precision:
// exactly if the scales are powers of two, and otherwise as a normal number.
func (e Extent) FitsFloat32() bool {
	return e.Greatest <= math.MaxFloat32 && (e.Least >= 0x1p-126 || e.powers && e.Least >= 0x1p-149)
}
