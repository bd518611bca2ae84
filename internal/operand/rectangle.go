package operand

import (
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// Rectangle is [Row] for each row of r, into rows that are pitch apart. The bits
// of a NaN are the machine's, unless the elements are float32.
func Rectangle[T kernel.Float](v *View, dst []T, pitch int, r parallel.Rectangle, s *Scratch) {
	const ahead = 8 // rows
	done := 0
	if native.Size[T]() == 4 {
		done = v.fused(native.Slice[float32](native.Bytes(dst)), pitch, r, s)
	}
	for i := 0; i < r.Rows && done < r.Cols; i++ {
		if row := r.Row + i + ahead; row < v.Codes.Rows {
			kernel.Prefetch(v.Codes.From(row, r.Col+done), v.Codes.Type.RowBytes(r.Cols-done))
		}
		Row(v, dst[i*pitch+done:i*pitch+r.Cols], r.Row+i, r.Col+done, s)
	}
}

// fused decodes and scales as many of r's columns as one kernel can, and returns their number.
func (v *View) fused(dst []float32, pitch int, r parallel.Rectangle, s *Scratch) int {
	t, cols := v.Codes.Type, r.Cols-r.Cols%kernel.PackStep
	switch {
	case !kernel.Packs() || t != lowp.E4M3 && t != lowp.E5M2 || cols == 0 || r.Rows == 0 || v.Fold != nil:
		return 0
	case v.BlockRows != 1:
		for i, rows := 0, r.Rows; i < r.Rows; i += rows {
			factors := ones[:cols]
			if v.IsScaled() {
				rows, factors = min(r.Rows-i, v.BlockRows-(r.Row+i)%v.BlockRows), append(s.codes[:0], factors...)
				ApplyScales(v, factors, r.Row+i, r.Col, s)
			}
			kernel.DecodeByColumns(dst[i*pitch:], pitch, t, v.Codes.RowsFrom(r.Row+i, r.Col), rows, factors)
		}
	case v.BlockCols == kernel.PackStep && r.Col%kernel.PackStep == 0 && v.Scales.Type.Bits() == 8:
		kernel.DecodeByRuns(dst, pitch, t, v.Codes.RowsFrom(r.Row, r.Col), r.Rows, cols,
			v.Scales.RowsFrom(r.Row, r.Col/kernel.PackStep), convert.Widener(v.Scales.Type))
	default:
		return 0
	}
	return cols
}

// ones are the factors of a plain matrix. Nothing writes them.
var ones = slices.Repeat([]float32{1}, MaxRun)
