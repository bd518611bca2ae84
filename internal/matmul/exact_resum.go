package matmul

import (
	"context"

	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/matmul/wide"
	"github.com/lowp/lowp/internal/operand"
)

// patchCols is the width of a patch: the outputs of a band that are resummed
// together, so that they share the decoding of their lines.
const patchCols = 16

// A resummer recomputes, in wide integers, the outputs whose rounding the float64 pass could not prove.
type resummer struct {
	sums        *[bandHeight][patchCols]wide.Sum // allocated when first needed
	values      [max(bandHeight, patchCols) * wide.LineLength]float64
	a           [bandHeight]wide.Line
	b           [patchCols]wide.Line
	batch       wide.Batch
	total, term wide.Number
}

// resum works out the outputs of a band that are not proved, and reports whether it finished.
func (w *exactWorker) resum(ctx context.Context, e *exactPlan, t Tile, band Span) bool {
	r, bits := &w.resummer, e.target.StorageBits()
	for cols := range span(0, t.Cols.Len).Parts(patchCols) {
		if !w.sumPatch(ctx, e, t, band, cols) {
			r.sums = nil // they are no longer all zero
			return false
		}
		for i := range band.Len {
			for j := cols.Start; j < cols.Start+cols.Len; j++ {
				known, sum := w.proofs[i][j], w.row(t, band.Start+i)[j]
				switch {
				case known == proved:
					continue
				case known == unproved:
					r.sums[i][j-cols.Start].Take(&r.total)
					sum = e.standIn(&r.total, sum)
				case ieee.Finite(sum):
					r.total.Set(sum)
				}
				row, col := t.Rows.Start+band.Start+i, t.Cols.Start+j
				code, _ := e.rounder.Round(r.result(e, sum, row, col), e.index(row, col))
				native.Store(native.Bytes(w.codes[i*tileCols:]), bits, j, code)
			}
		}
	}
	return true
}

// sumPatch adds up, in integers, the unproved sums of a patch.
func (w *exactWorker) sumPatch(ctx context.Context, e *exactPlan, t Tile, rows, cols Span) (finished bool) {
	top, bottom, left, right := rows.Len, 0, cols.Len, 0 // the box around them
	for i := range rows.Len {
		for j, known := range w.proofs[i][cols.Start:][:cols.Len] {
			if known == unproved {
				top, bottom, left, right = min(top, i), i+1, min(left, j), max(right, j+1)
			}
		}
	}
	r := &w.resummer
	if bottom > 0 && r.sums == nil {
		r.sums = new([bandHeight][patchCols]wide.Sum)
	}
	for at := 0; at < e.K && bottom > 0; at += wide.LineLength {
		if ctx.Err() != nil {
			return false
		}
		k := span(0, e.K).Part(at, wide.LineLength)
		decode := func(dst []wide.Line, o *operand.Operand, lines Span) {
			w.Rows(r.values[:], k.Len, o, lines, k)
			for i := range lines.Len {
				dst[i].Set(r.values[i*k.Len:][:k.Len])
			}
		}
		decode(r.a[top:], &e.A, t.Rows.Part(rows.Start+top, bottom-top))
		decode(r.b[left:], &e.B, t.Cols.Part(cols.Start+left, right-left))
		for i := top; i < bottom; i++ {
			for j := left; j < right; j++ {
				if w.proofs[i][cols.Start+j] == unproved {
					r.batch.AddProducts(&r.sums[i][j], &r.a[i], &r.b[j], k.Len)
				}
			}
		}
		r.batch.Flush()
	}
	return true
}

// standIn returns a float64 with the sign of an exact sum, or its signed zero.
// The float64 sum has that zero right unless rounding hid a cancellation.
func (e *exactPlan) standIn(exact *wide.Number, rounded float64) float64 {
	switch {
	case exact.Sign() != 0:
		return float64(exact.Sign())
	case rounded == 0:
		return rounded
	}
	return e.cancelled()
}
