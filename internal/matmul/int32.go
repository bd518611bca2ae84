package matmul

import (
	"context"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// The int32 route sums plain integers of at most 8 bits exactly. A worker packs a block of B, and then
// takes a strip of MR rows of A at a time through packing, the micro-kernel and the epilogue.
//
// Where no micro-kernel takes both operands with their own signs, A is packed with its sign
// bits flipped, which moves every element by 128. A row of zeros that is moved likewise gives
// what that adds to each column's sums, and they start from the opposite.

// int32Worker is one goroutine's memory on this route.
type int32Worker struct {
	wordPacker
	epilogue
	step   kernel.Int32Step
	a, b   []int32 // packed
	sums   []int32 // of a strip, or of a band if K has several runs
	totals []int64 // likewise, for a long plan

	sumBias, start [tileCols]int32 // a value for each column
	floats         [tileCols]float32
}

var int32Workers pool[int32Worker]

func (s *int32Plan) Do(ctx context.Context, task int) {
	tile := s.tileOf(task)
	t := s.Tile(tile)
	band := s.claim(tile, t.Rows, tile != task)
	if band.Len == 0 {
		return
	}
	w := int32Workers.get()
	defer func() {
		w.step = kernel.Int32Step{} // which points into the caller's matrices
		int32Workers.Put(w)
	}()
	for j := 0; j < t.Cols.Len && s.SumBias.Present(); j++ {
		w.sumBias[j] = int32(s.SumBias.element(t.Cols.Start+j, 0))
	}
	if !s.RawSum {
		w.begin(s.Problem, t.Cols)
	}
	for packed := false; band.Len > 0; band, packed = s.claim(tile, t.Rows, false), s.oneRun() {
		s.reserve(w, band.Len)
		for at := 0; at < max(s.K, 1); at += s.kc {
			k := span(0, s.K).Part(at, s.kc)
			if !packed {
				s.packB(w, t.Cols, k)
			}
			if !s.multiplyBand(ctx, w, Tile{band, t.Cols}, k) {
				return
			}
		}
	}
}

// sumPitch is the distance between the rows of a worker's sums and totals.
func (s *int32Plan) sumPitch() int { return oddLines(4*s.TileCols) / 4 }

// reserve makes room for a band of some rows.
func (s *int32Plan) reserve(w *int32Worker, rows int) {
	words := s.micro.A.RowBytes(s.kc) / 4
	w.step.APitch = oddLines(4*words) / 4
	w.a, w.b = aligned(w.a, s.group*w.step.APitch), aligned(w.b, s.TileCols/kernel.WordPanel*kernel.WordPanelPitch(words))
	kept := (parallel.RoundUp(rows, s.micro.MR) + s.micro.MR) * s.sumPitch()
	if s.oneRun() {
		kept = 2 * s.micro.MR * s.sumPitch()
	}
	if w.sums = aligned(w.sums, kept); s.long {
		w.totals = slices.Grow(w.totals[:0], kept)[:kept]
	}
}

// packB packs a run of some columns, and finds what their sums start from.
func (s *int32Plan) packB(w *int32Worker, cols, k Span) {
	step, start := &w.step, w.start[:parallel.RoundUp(cols.Len, s.micro.NR)]
	step.B, step.Panels = w.b, len(start)/kernel.WordPanel
	step.Words = s.micro.B.RowBytes(parallel.RoundUp(k.Len, s.micro.KStep)) / 4
	if k.Len > 0 {
		w.panels(w.b, step.Words, &s.b, cols, k)
	}
	if clear(start); s.a.flipped() {
		zeros := native.Bytes(w.a[:step.Words])
		clear(zeros)
		kernel.FlipSignBits(zeros, zeros)
		spare := w.sums[len(w.sums)-s.micro.MR*s.sumPitch():]
		step.A, step.Sums, step.SumPitch, step.Start, step.StartPitch = w.a, spare, s.sumPitch(), start, 0
		step.Ahead, step.Final = kernel.Rows{Data: zeros}, kernel.Rows{Data: zeros}
		s.micro.Multiply(step, 1)
		for j := range start {
			start[j] = -spare[j]
		}
	}
	if k.Start == 0 && s.SumBias.Present() && !s.long {
		kernel.AddInt32(start[:cols.Len], w.sumBias[:])
	}
}

// multiplyBand takes a band through the run that is packed, and reports whether it finished.
func (s *int32Plan) multiplyBand(ctx context.Context, w *int32Worker, band Tile, k Span) bool {
	for group := range band.Rows.Parts(s.group) {
		if ctx.Err() != nil {
			return false
		}
		if k.Len > 0 {
			w.rows(w.a, w.step.APitch, &s.a, group, k)
		}
		w.step.Ahead = kernel.Rows{Data: native.Bytes(w.a)}
		if next := group.Start + group.Len; s.A.KMajor && next < s.M && k.Len > 0 {
			w.step.Ahead = s.A.Codes.RowsFrom(s.A.First+next, k.Start)
		}
		for strip := range group.Parts(s.micro.MR) {
			kept := 0
			if !s.oneRun() {
				kept = (strip.Start - band.Rows.Start) * s.sumPitch()
			}
			w.step.A = w.a[(strip.Start-group.Start)*w.step.APitch:]
			s.multiplyStrip(w, Tile{strip, band.Cols}, k, kept)
		}
	}
	return true
}

// multiplyStrip adds a run to the sums of at most MR rows, and writes them to D after the last.
// Until then they are in D if they fill the micro-kernel, and otherwise in w from an index on.
func (s *int32Plan) multiplyStrip(w *int32Worker, t Tile, k Span, kept int) {
	step, n := &w.step, t.Cols.Len
	inPlace := s.direct && t.Rows.Len == s.micro.MR && n%s.micro.NR == 0
	if step.Sums, step.SumPitch = w.sums[kept:], s.sumPitch(); inPlace {
		d := s.D.RowsFrom(t.Rows.Start, t.Cols.Start)
		step.Sums, step.SumPitch = native.Slice[int32](d.Data), d.Pitch/4
	}
	adding, last := k.Start > 0 && !s.long, k.Start+k.Len == s.K
	if step.Start, step.StartPitch = w.start[:], 0; adding {
		step.Start, step.StartPitch = step.Sums, step.SumPitch
	}
	if step.Final = (kernel.Rows{Data: native.Bytes(step.Sums), Pitch: 4 * step.SumPitch}); last && s.D.Type.Bits() >= 16 {
		step.Final = s.D.RowsFrom(t.Rows.Start, t.Cols.Start)
	}
	s.micro.Multiply(step, t.Rows.Len)
	offset := adding && s.a.flipped()
	for i := range t.Rows.Len {
		sums := step.Sums[i*step.SumPitch:][:n]
		if offset {
			kernel.AddInt32(sums, w.start[:])
		}
		if s.long {
			s.addLong(w, w.totals[kept+i*step.SumPitch:][:n], sums, t.Rows.Start+i, t.Cols.Start, k)
		} else if last && !inPlace {
			s.store(w, sums, t.Rows.Start+i, t.Cols.Start)
		}
	}
}

// store takes a row of sums to D.
func (s *int32Plan) store(w *int32Worker, sums []int32, row, col int) {
	if s.RawSum {
		s.storeRaw(native.Bytes(sums), lowp.I32, len(sums), row, col)
		return
	}
	kernel.FloatsOfInt32(w.floats[:], sums)
	w.finishRow(s.Problem, row, col, w.floats[:len(sums)], float32(s.Factor()))
}

// addLong adds a run's sums to a row of totals, and takes those to D after the last.
func (s *int32Plan) addLong(w *int32Worker, totals []int64, sums []int32, row, col int, k Span) {
	if k.Start == 0 {
		clear(totals)
		for j := 0; j < len(totals) && s.SumBias.Present(); j++ {
			totals[j] = int64(w.sumBias[j])
		}
	}
	for j, sum := range sums {
		totals[j] += int64(sum)
	}
	switch {
	case k.Start+k.Len < s.K:
	case s.RawSum:
		s.storeRaw(native.Bytes(totals), lowp.I64, len(totals), row, col)
	default:
		for j, total := range totals {
			w.floats[j] = float32(float64(total))
		}
		w.finishRow(s.Problem, row, col, w.floats[:len(totals)], float32(s.Factor()))
	}
}

func (s *int32Plan) storeRaw(sums []byte, t lowp.Type, n, row, col int) {
	if s.D.Type == t {
		copy(s.D.From(row, col), sums)
		return
	}
	plan := convert.NewPlan(s.D.Type, t, s.Mode)
	s.D.Store(&plan, row, col, sums, n, 0)
}
