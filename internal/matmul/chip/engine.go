package chip

import (
	"context"
	"math"
	"math/bits"
	"slices"

	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// Engine runs a unit over tiles of outputs. It keeps its packed panels between calls, so it serves one goroutine.
type Engine struct {
	unit   Unit
	step   kernel.ChipStep
	vector bool
	rows   []kernel.ChipRowPanel
	cols   kernel.ChipColPanel
	scaled [kernel.ChipKC]float32
}

// Use makes u the engine's unit.
func (e *Engine) Use(u Unit) {
	e.unit, e.vector = u, false
	if u.Kind == ViaHalf {
		u = u.half()
	}
	// The kernel knows no floor under the exponent, so the floor must lie where the kernel skips anyway.
	if u.Kind == Aligned && u.MinExponent-u.AlignBits <= kernel.ChipMinUnit {
		e.step, e.vector = kernel.NewChipStep(u.Products, u.AlignBits, u.ResultBits)
	}
}

// Padded returns the extent of the accumulators that [Engine.Advance] needs for a tile of rows × cols.
func Padded(rows, cols int) (int, int) {
	return parallel.RoundUp(rows, kernel.ChipRows), parallel.RoundUp(cols, kernel.ChipCols)
}

// Advance replaces the accumulator of each pair a[i], b[j] by its [Unit.Chain]. The accumulators are row-major, in the
// extent given by [Padded]. All lines have one length, from one step up to MaxProducts. It fails only if ctx ends.
func (e *Engine) Advance(ctx context.Context, acc []float32, a, b []Line) error {
	rows, stride := Padded(len(a), len(b))
	if !e.vector {
		for i := 0; i < len(a) && ctx.Err() == nil; i++ {
			for j := range b {
				acc[i*stride+j] = e.unit.Chain(acc[i*stride+j], &a[i], &b[j])
			}
		}
		return ctx.Err()
	}
	e.rows = slices.Grow(e.rows[:0], rows/kernel.ChipRows)[:rows/kernel.ChipRows]
	for i := range a {
		e.packRow(i, &a[i])
	}
	// Lanes past the edge compute on what an earlier call left in the panels, and nothing reads them.
	for j := 0; j < len(b) && ctx.Err() == nil; j += kernel.ChipCols {
		cols := b[j:min(j+kernel.ChipCols, len(b))]
		for lane := range cols {
			e.packCol(lane, &cols[lane])
		}
		for i := 0; i < len(a); i += kernel.ChipRows {
			e.tile(acc[i*stride+j:], stride, &e.rows[i/kernel.ChipRows], a[i:], cols)
		}
	}
	return ctx.Err()
}

// tile advances the outputs of one pair of panels.
func (e *Engine) tile(acc []float32, stride int, rows *kernel.ChipRowPanel, a, b []Line) {
	depth := len(a[0].Values)
	run := func(u Unit, acc []float32, stride, k0, k1 int) {
		for skipped := kernel.ChipSteps(acc, stride, rows, &e.cols, k0, k1, &e.step); skipped != 0; skipped &= skipped - 1 {
			lane := bits.TrailingZeros64(skipped)
			if i, j := lane/kernel.ChipCols, lane%kernel.ChipCols; i < len(a) && j < len(b) {
				acc[i*stride+j] = u.steps(acc[i*stride+j], &a[i], &b[j], k0, k1)
			}
		}
	}
	if e.unit.Kind == Aligned {
		run(e.unit, acc, stride, 0, depth)
		return
	}
	for k := 0; k < depth; k += e.unit.Products {
		var sums [kernel.ChipRows * kernel.ChipCols]float32
		run(e.unit.half(), sums[:], kernel.ChipCols, k, k+e.unit.Products)
		for i := range kernel.ChipRows {
			row := acc[i*stride:][:kernel.ChipCols]
			for j := range row {
				row[j] = Canonical(row[j] + sums[i*kernel.ChipCols+j])
			}
		}
	}
}

func (e *Engine) packRow(i int, l *Line) {
	panel := &e.rows[i/kernel.ChipRows]
	values, exponents := &panel.Values[i%kernel.ChipRows], &panel.Exponents[i%kernel.ChipRows]
	var line [kernel.ChipKC]int16
	for k, x := range line[:copy(values[:], e.prepare(&line, l))] {
		exponents[k] = [2]int16{x, x}
	}
}

func (e *Engine) packCol(j int, l *Line) {
	var line [kernel.ChipKC]int16
	j %= kernel.ChipCols // spares the loop a bounds check
	for k, x := range e.prepare(&line, l) {
		e.cols.Values[k][j], e.cols.Exponents[k][j] = x, line[k]
	}
}

// prepare fills exponents in the kernel's form and returns the values, both with the line's scales applied.
func (e *Engine) prepare(exponents *[kernel.ChipKC]int16, l *Line) []float32 {
	least := int32(l.Least.Element + kernel.ChipBias)
	for k, x := range l.Values {
		magnitude := math.Float32bits(x) << 1
		stored := max(int32(magnitude>>24)+kernel.ChipBias-127, least)
		if magnitude == 0 {
			stored = kernel.ChipZero
		}
		if magnitude>>24 == 0xFF {
			stored = kernel.ChipNotFinite
		}
		exponents[k] = int16(stored)
	}
	if l.Scales == nil {
		return l.Values
	}
	// An element of 8 bits or fewer times a power of two from 2^-127 up is exact in float32, unless it overflows.
	for k, x := range l.Values {
		s, shift := l.scale(k)
		e.scaled[k] = x * float32(s)
		if ieee.Finite(float64(e.scaled[k])) {
			exponents[k] += int16(shift)
		} else {
			exponents[k] = kernel.ChipNotFinite
		}
	}
	return e.scaled[:len(l.Values)]
}
