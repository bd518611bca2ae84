// Package poison fills padding with values that spoil any result that uses them.
package poison

import (
	"context"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// Code returns the poison for a line of a matrix: a row of A, a column of B, or their scales.
//
// Even lines get NaN, which spoils a sum even if the other operand's padding is
// masked to zero. Odd lines, and types without NaN, get a large number. The finite
// results that those give tell a check what the kernel read.
func Code(t lowp.Type, line int) uint64 {
	if f := format.Of(t); line%2 == 0 && f.NaN != 0 {
		return f.NaN
	}
	return round.Float64(t.Unpacked(), 256, lowp.Mode{Saturate: true})
}

// Pad returns a rows × cols matrix with m at its top left and poison in the rest. Its lines are its rows, unless K runs down it.
func Pad(ctx context.Context, m lowp.Matrix, rows, cols int, kDown bool) (lowp.Matrix, error) {
	t := m.Type()
	padded, err := lowp.NewMatrix(t, rows, cols)
	if err != nil || cols == 0 {
		return padded, err
	}
	codes, from, to := [2]uint64{Code(t, 0), Code(t, 1)}, m.Bytes(), padded.Bytes()
	return padded, parallel.Run(ctx, 1, rows, func(_, row int) {
		col := 0
		if row < m.Rows() && m.Cols() > 0 {
			col = m.Cols()
			copy(to[t.RowBytes(row*padded.Stride()):], from[t.RowBytes(row*m.Stride()):][:t.RowBytes(col)])
		}
		for ; col < cols; col++ {
			line := row
			if kDown {
				line = col
			}
			native.Store(to, t.StorageBits(), row*padded.Stride()+col, codes[line%2])
		}
	})
}
