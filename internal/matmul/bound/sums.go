package bound

import (
	"context"
	"math"

	"github.com/lowp/lowp/internal/kernel"
)

// The largest tile of a [Summer].
const (
	TileRows = 96 // a multiple of every MR
	TileCols = 24 * panelCols
)

const panelCols = 8 // the NR of float64

// Decoder writes elements k0 up to k0+depth of some rows of A or columns of B, as rows that are stride apart.
type Decoder func(dst []float64, stride, line0, lines, k0, depth int)

// Source supplies an operand.
type Source struct {
	Values Decoder // true values
	Codes  Decoder // values without their scales; nil if there are none
	// Floor is the magnitude that a smaller non-zero code counts as. A unit that aligns by stored exponents treats a
	// subnormal as the least normal number, and cuts the other terms accordingly.
	Floor float64
}

// Summer finds Σab and Σ|ab| for tiles of outputs. It serves one goroutine.
type Summer struct {
	// Products and Magnitudes hold the last tile, with rows TileCols apart.
	Products, Magnitudes [TileRows * TileCols]float64

	a                [TileRows * kernel.RowPitch]float64
	b, codes, panels [TileCols * kernel.RowPitch]float64
}

// Tile sums k products for each output of a tile. It fails only if ctx ends.
func (s *Summer) Tile(ctx context.Context, a, b *Source, row0, col0, rows, cols, k int) error {
	clear(s.Products[:])
	clear(s.Magnitudes[:])
	for k0 := 0; k0 < k && ctx.Err() == nil; k0 += kernel.MaxKC {
		depth := min(kernel.MaxKC, k-k0)
		a.Values(s.a[:], kernel.RowPitch, row0, rows, k0, depth)
		b.Values(s.b[:], kernel.RowPitch, col0, cols, k0, depth)
		s.multiply(s.Products[:], rows, cols, depth)
		s.toMagnitudes(s.a[:], a, row0, rows, k0, depth)
		s.toMagnitudes(s.b[:], b, col0, cols, k0, depth)
		s.multiply(s.Magnitudes[:], rows, cols, depth)
	}
	return ctx.Err()
}

// multiply adds to sums. Past the tile's edges it works on what earlier tiles left, and nothing reads the result.
func (s *Summer) multiply(sums []float64, rows, cols, depth int) {
	micro, panels := kernel.FloatKernel[float64](), (cols+panelCols-1)/panelCols
	for p := range panels {
		kernel.Transpose(s.panels[p*depth*panelCols:], panelCols, s.b[p*panelCols*kernel.RowPitch:], kernel.RowPitch, panelCols, depth)
	}
	for i := 0; i < rows; i += micro.MR {
		micro.Multiply(sums[i*TileCols:], TileCols, s.a[i*kernel.RowPitch:], s.panels[:], depth, panels, true)
	}
}

// toMagnitudes replaces each value by the magnitude that its rounding errors are proportional to.
func (s *Summer) toMagnitudes(values []float64, src *Source, line0, lines, k0, depth int) {
	codes, least := values, 0.0
	if src.Codes != nil {
		// A kernel may round a scaled element to a subnormal float32.
		codes, least = s.codes[:], leastNormal
		src.Codes(codes, kernel.RowPitch, line0, lines, k0, depth)
	}
	for i := range lines {
		line, unscaled := values[i*kernel.RowPitch:][:depth], codes[i*kernel.RowPitch:][:depth]
		for k, x := range line {
			m := size(x)
			if code := math.Abs(unscaled[k]); m != 0 && (code < src.Floor || m < least) {
				m = max(m, m/code*src.Floor, least)
			}
			line[k] = m
		}
	}
}
