package operand

import (
	"encoding/binary"
	"math"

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
func (v *View) Extent() Extent {
	low, high := v.ElementRange()
	if !v.IsScaled() {
		return Extent{low, high, false, true}
	}
	grid := v.Scales
	if grid.Dense() {
		grid = grid.Flat()
	}
	least, greatest, measured := 0x1p-127, 0x1p32, false
	switch {
	case grid.Type == lowp.E4M3:
		least, greatest = 0x1p-9, 448
	case grid.Type != lowp.E8M0 || anyHuge(&grid):
		least, greatest = scaleRange(&grid)
		measured = true
	}
	return Extent{low * least, high * greatest, measured, grid.Type == lowp.E8M0}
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
