package operand

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/testing/oracle"
)

// One kernel decodes and scales FP8 wherever it can, and gives the values that the two steps do.
func TestFusedDecodingIsTakenAndChangesNothing(t *testing.T) {
	const rows, cols = 9, 200
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(t lowp.Type, rows, cols int) lowp.Matrix {
		m, _ := oracle.Matrix(t, rows, cols, 1, func(int, int) uint64 { return rng.Uint64() >> (64 - t.Bits()) })
		return m
	}
	scaled := func(t, scale lowp.Type, blockRows, blockCols int) View {
		return New(random(t, rows, cols), random(scale, parallel.Parts(rows, blockRows), parallel.Parts(cols, blockCols)), blockRows, blockCols)
	}
	for name, c := range map[string]struct {
		view  View
		fused int
	}{
		"plain":           {Plain(random(lowp.E5M2, rows, cols)), 160},
		"MX along rows":   {scaled(lowp.E4M3, lowp.E8M0, 1, 32), 160},
		"MX down columns": {scaled(lowp.E4M3, lowp.E8M0, 4, 1), 160},
		"tiles":           {scaled(lowp.E5M2, lowp.F32, 4, 50), 160},
		"blocks of 16":    {scaled(lowp.E4M3, lowp.E8M0, 1, 16), 0},
		"another type":    {scaled(lowp.E4M3FNUZ, lowp.E8M0, 1, 32), 0},
	} {
		kernel.Each(func(cpu *kernel.CPU) {
			r, s := parallel.Rectangle{Row: 1, Col: 32, Rows: rows - 1, Cols: cols - 32}, new(Scratch)
			got, want := make([]float32, r.Rows*r.Cols), make([]float32, r.Rows*r.Cols)
			if n := c.view.fused(got, r.Cols, r, s); kernel.Has(kernel.AVX2) && n != c.fused {
				t.Errorf("%s on %v: the fused kernel took %d columns, want %d", name, cpu, n, c.fused)
			}
			Rectangle(&c.view, got, r.Cols, r, s)
			for i := range r.Rows {
				Row(&c.view, want[i*r.Cols:][:r.Cols], r.Row+i, r.Col, s)
			}
			kernel.FixNaNs(got)
			if kernel.FixNaNs(want); !slices.Equal(native.Bytes(got), native.Bytes(want)) {
				t.Errorf("%s on %v differs", name, cpu)
			}
		})
	}
}
