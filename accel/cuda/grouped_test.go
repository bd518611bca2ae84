//go:build cgo && linux && (amd64 || arm64)

package cuda

import (
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel/cuda/internal/driver"
)

// TestGroupStartsWithABlock needs no card.
func TestGroupStartsWithABlock(t *testing.T) {
	at := func(t lowp.Type, rows, cols int) matrix {
		return matrix{Rows: driver.Rows{Pitch: 1000}, typ: t, rows: rows, cols: cols}
	}
	for _, c := range []struct {
		a             operand
		first         int // of the rows that are computed for rows 13 to 20
		codes, scales driver.Address
	}{
		{operand{matrix: at(lowp.BF16, 32, 8)}, 13, 13000, 0},
		{operand{matrix: at(lowp.E4M3, 32, 8), scales: at(lowp.F32, 4, 1), blockRows: 8, blockCols: 8}, 8, 8000, 1000},
		{operand{matrix: at(lowp.E4M3, 8, 32), scales: at(lowp.F32, 1, 7), blockRows: 8, blockCols: 5, transposed: true}, 10, 10, 8},
		{operand{matrix: at(lowp.E2M1x2, 8, 32), transposed: true}, 12, 6, 0},
	} {
		all := product{sum: sum{a: c.a, m: 32, n: 4, k: 8}, d: at(lowp.F32, 32, 4), grouping: grouping{members: make([]operand, 2), alphas: []float64{2, 3}}}
		p := all.group(1, 13, 20)
		if p.m != 20-c.first || p.a.At != c.codes || p.a.scales.At != c.scales || int(p.d.At) != 1000*c.first || int(p.mode.Offset) != 4*c.first || p.alpha != 3 {
			t.Errorf("%+v gives %+v", c, p)
		}
	}
}
