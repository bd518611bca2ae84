package mx

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// This is the quantizer's path for MX and NVFP4 in their usual blocks: one kernel finds the scales and the codes.

// coldElements is the size from which a matrix and its source overflow most processors' caches.
const coldElements = 1 << 24

// e4m3Codes has the codes of the positive values in their order.
var e4m3Codes = func() (codes [128]byte) {
	for i := range codes {
		codes[i] = byte(i)
	}
	return codes
}()

// chooseKernel takes this path if it can.
func (q *quantizer) chooseKernel(opt *Options) {
	each, source := (*quantizer).byKernel, q.src.Type
	// With an odd length, a row's last byte of packed codes is not all its own.
	if q.src.Cols < kernel.BlocksPerStep*q.width && q.src.Cols%2 == 0 {
		each, source = (*quantizer).gathered, lowp.F32
	} else if !kernel.QuantizesFrom(source) {
		source = lowp.F32 // as load gives it
	}
	switch m, rounding := q.method, round.Resolve(q.element, lowp.F32, q.mode(opt).Rounding); {
	case q.height != 1 || q.path == exactly:
	case q.width == 32 && m.power != nil && !m.plusZero:
		if _, rule := q.powerRule(); q.whole.SetMX(source, q.element, rounding, rule) {
			q.each = each
		}
	case q.width == 16 && m.twoLevel != nil:
		if factors := q.whole.SetNV(source, q.element, rounding, m.scaling(), m.twoLevel.scale(q.largest, q.global)); factors != nil {
			q.factorsOf(factors[:], e4m3Codes[:])
			q.each = each
		}
	}
}

// byKernel quantises r with the one kernel, and each stretch that it leaves as a group.
func (q *quantizer) byKernel(w *workspace, r parallel.Rectangle) {
	inPlace, cold := kernel.QuantizesFrom(q.src.Type), q.src.Rows*q.src.Cols >= coldElements
	for row := r.Row; row < r.Row+r.Rows; row++ {
		for col, end := r.Col, r.Col+r.Cols; col < end; {
			src, n := q.src.From(row, col), end-col
			if !inPlace {
				n = min(n, piece)
				src = native.Bytes(q.load(w, parallel.Rectangle{Row: row, Col: col, Rows: 1, Cols: n}))
			}
			done := q.whole.Blocks(q.codes.From(row, col), q.scales.From(row, col/q.width), src, n, cold)
			if done < n {
				g := parallel.Rectangle{Row: row, Col: col + done, Rows: 1, Cols: min(n-done, piece)}
				q.group(w, g)
				done += g.Cols
			}
			col += done
		}
	}
}

// gathered quantises rows that are too short for the kernel, by laying them end to end, each padded with zeros to whole blocks.
func (q *quantizer) gathered(w *workspace, r parallel.Rectangle) {
	blocks := parallel.Parts(r.Cols, q.width)
	pitch := blocks * q.width
	codeBytes, codePitch := q.codes.Type.RowBytes(r.Cols), q.codes.Type.RowBytes(pitch)
	codes, scales := native.Bytes(w.spare[:]), native.Bytes(w.blocks[:])
	for first, end := r.Row, r.Row+r.Rows; first < end; first += piece / pitch {
		batch := parallel.Rectangle{Row: first, Col: r.Col, Rows: min(piece/pitch, end-first), Cols: r.Cols}
		n := max(batch.Rows*pitch, kernel.BlocksPerStep*q.width)
		clear(w.spread[:n])
		for i := range batch.Rows {
			copy(w.spread[i*pitch:], q.load(w, parallel.Rectangle{Row: first + i, Col: r.Col, Rows: 1, Cols: r.Cols}))
		}
		if q.whole.Blocks(codes, scales, native.Bytes(w.spread[:]), n, false) < n {
			q.byGroups(w, batch)
			continue
		}
		for i := range batch.Rows {
			copy(q.codes.From(first+i, r.Col), codes[i*codePitch:][:codeBytes])
			copy(q.scales.From(first+i, r.Col/q.width), scales[i*blocks:][:blocks])
		}
	}
}
