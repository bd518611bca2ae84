package gemm

import (
	"context"

	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/matmul/wide"
)

// Sums in doubt are done again in integers, a patch of outputs at a time, so
// that many of them share the decoding of their lines.
const (
	patchCols  = 16
	patchDepth = wide.LineLength
)

// settler is the memory for that.
type settler struct {
	sums        *[bandHeight][patchCols]wide.Sum // allocated when first needed
	values      [max(bandHeight, patchCols) * patchDepth]float64
	a           [bandHeight]wide.Line
	b           [patchCols]wide.Line
	total, term wide.Number
}

// settle works out the outputs of a band that the proof did not cover.
func (w *exactWorker) settle(ctx context.Context, e *exactPlan, t tile, band span) error {
	s, bits := &w.settler, e.target.StorageBits()
	for col := 0; col < t.cols.len; col += patchCols {
		cols := span{col, min(patchCols, t.cols.len-col)}
		if err := w.resum(ctx, e, t, band, cols); err != nil {
			s.sums = nil // they are no longer all zero
			return err
		}
		for i := range band.len {
			for j := col; j < col+cols.len; j++ {
				d, sum := w.doubts[i][j], w.row(t, band.start+i)[j]
				switch {
				case d == settled:
					continue
				case d == needsSum:
					s.sums[i][j-col].Take(&s.total)
					sum = e.standIn(&s.total, sum)
				case ieee.Finite(sum):
					s.total.Set(sum)
				}
				row, col := t.rows.start+band.start+i, t.cols.start+j
				code, _ := e.rounder.Round(s.result(e, sum, row, col), e.index(row, col))
				native.Store(native.Bytes(w.codes[i][:]), bits, j, code)
			}
		}
	}
	return nil
}

// resum adds up, in integers, those sums of a patch that need it.
func (w *exactWorker) resum(ctx context.Context, e *exactPlan, t tile, rows, cols span) error {
	top, bottom, left, right := rows.len, 0, cols.len, 0 // the box around them
	for i := range rows.len {
		for j, d := range w.doubts[i][cols.start:][:cols.len] {
			if d == needsSum {
				top, bottom, left, right = min(top, i), i+1, min(left, j), max(right, j+1)
			}
		}
	}
	s := &w.settler
	if bottom > 0 && s.sums == nil {
		s.sums = new([bandHeight][patchCols]wide.Sum)
	}
	for at := 0; at < e.k && bottom > 0 && ctx.Err() == nil; at += patchDepth {
		k := span{at, min(patchDepth, e.k-at)}
		decode := func(dst []wide.Line, o *operand, lines span) {
			w.rows(s.values[:], k.len, o, lines, k)
			for i := range lines.len {
				dst[i].Set(s.values[i*k.len:][:k.len])
			}
		}
		decode(s.a[top:], &e.a, span{t.rows.start + rows.start + top, bottom - top})
		decode(s.b[left:], &e.b, span{t.cols.start + cols.start + left, right - left})
		for i := top; i < bottom; i++ {
			for j := left; j < right; j++ {
				if w.doubts[i][cols.start+j] == needsSum {
					s.sums[i][j].AddProducts(&s.a[i], &s.b[j], k.len)
				}
			}
		}
	}
	return ctx.Err()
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
