package matmul

import (
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// A wordOperand is an operand of small integers on its way into a micro-kernel's words.
type wordOperand struct {
	*operand.Operand
	signed bool
	as     lowp.Type // what the words hold
}

// byteType returns the type of one byte that holds every value of o.
func byteType(o *operand.Operand) lowp.Type {
	if format.Of(o.Codes.Type).Signed {
		return lowp.I8
	}
	return lowp.U8
}

// flipped reports whether the words hold bytes of the other signedness, which are off by 128.
func (o *wordOperand) flipped() bool { return o.as != lowp.I16 && o.as != byteType(o.Operand) }

// A wordPacker is one goroutine's memory for packing.
type wordPacker struct {
	staged, transposed []byte
	lines              []int32
}

const (
	// stageDepth is how much of K is packed at a time from an operand whose lines are stored columns.
	stageDepth = 64
	// squareSide is what the kernels that transpose and interleave bytes need their sides to be multiples of.
	squareSide = 32
)

func resized(s []byte, n int) []byte { return slices.Grow(s[:0], n)[:n] }

var nibbleValues = map[lowp.Type]*[16]byte{
	lowp.I4x2: {0, 1, 2, 3, 4, 5, 6, 7, 0xF8, 0xF9, 0xFA, 0xFB, 0xFC, 0xFD, 0xFE, 0xFF},
	lowp.U4x2: {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
}

// stored returns a part of o as it is stored, but a byte to an element and filled up with zeros to
// the given number of lines and depth along K. Where that changes nothing, it is o's own memory.
func (w *wordPacker) stored(o *wordOperand, lines, k Span, count, depth int) kernel.Rows {
	r, room := o.Stored(lines, k), o.Stored(span(0, count), span(0, depth))
	src, t := o.Codes.RowsFrom(r.Row, r.Col), o.Codes.Type
	if t.Bits() == 8 && count == lines.Len && depth == k.Len {
		return src
	}
	w.staged = resized(w.staged, room.Rows*room.Cols)
	dst := kernel.Rows{Data: w.staged, Pitch: room.Cols}
	if count > lines.Len || depth > k.Len {
		clear(w.staged)
	}
	if t.Bits() == 8 {
		kernel.MoveRows(dst, src, r.Rows, r.Cols, false)
	} else {
		o.expand(dst, r)
	}
	return dst
}

// expand writes a rectangle of 4-bit codes as bytes.
func (o *wordOperand) expand(dst kernel.Rows, r parallel.Rectangle) {
	t, done := o.Codes.Type, 0
	if t.IsPacked() && r.Col%2 == 1 { // a group of a transposed A may start in the middle of a byte
		for i := range r.Rows {
			dst.Data[i*dst.Pitch] = nibbleValues[t][o.Codes.Code(r.Row+i, r.Col)]
		}
		done = 1
	}
	if cols := (r.Cols - done) / kernel.PackStep * kernel.PackStep; t.IsPacked() && cols > 0 {
		kernel.ExpandNibbles(kernel.Rows{Data: dst.Data[done:], Pitch: dst.Pitch}, o.Codes.RowsFrom(r.Row, r.Col+done), r.Rows, cols, nibbleValues[t])
		done += cols
	}
	if done < r.Cols {
		plan := convert.NewPlan(byteType(o.Operand), t, lowp.Mode{})
		for i := range r.Rows {
			plan.Run(dst.Data[i*dst.Pitch+done:], o.Codes.From(r.Row+i, r.Col+done), r.Cols-done, 0)
		}
	}
}

// alongK returns some lines as rows of bytes.
func (w *wordPacker) alongK(o *wordOperand, lines, k Span) kernel.Rows {
	if o.KMajor {
		return w.stored(o, lines, k, lines.Len, k.Len)
	}
	count, pitch := parallel.RoundUp(lines.Len, squareSide), oddLines(k.Len)
	w.transposed = resized(w.transposed, count*pitch)
	for part := range k.Parts(stageDepth) {
		depth := parallel.RoundUp(part.Len, squareSide)
		dst := kernel.Rows{Data: w.transposed[part.Start-k.Start:], Pitch: pitch}
		kernel.MoveTile(dst, w.stored(o, lines, part, count, depth), depth, count, 8, kernel.Rows{})
	}
	return kernel.Rows{Data: w.transposed, Pitch: pitch}
}

// oddLines returns a pitch for rows of n bytes: an odd number of cache lines, which spreads them over the cache's sets.
func oddLines(n int) int { return (parallel.Parts(n, 64) | 1) * 64 }

// rows packs lines as rows of words that are pitch apart, and leaves what follows each as it was.
func (w *wordPacker) rows(dst []int32, pitch int, o *wordOperand, lines, k Span) {
	src, flipped := w.alongK(o, lines, k), o.flipped()
	for i := range lines.Len {
		switch to, from := native.Bytes(dst[i*pitch:]), src.Data[i*src.Pitch:][:k.Len]; {
		case o.as == lowp.I16:
			kernel.ExtendBytes(native.Slice[int16](to), from, o.signed)
		case flipped:
			kernel.FlipSignBits(to, from)
		default:
			copy(to, from)
		}
	}
}

// panels packs lines, which are not to be flipped, as panels of some rows of words. It
// fills K up with zeros. There must be room for a multiple of kernel.InterleaveCols lines.
func (w *wordPacker) panels(dst []int32, words int, o *wordOperand, lines, k Span) {
	const width = kernel.WordPanel
	panelPitch := kernel.WordPanelPitch(words)
	switch {
	case o.Panels != nil:
		for i := 0; i < lines.Len; i += width {
			to := kernel.Rows{Data: native.Bytes(dst[i/width*panelPitch:]), Pitch: 4 * width}
			kernel.MoveRows(to, o.Int8Words(lines.Start+i, k.Start), words, 4*width, false)
		}
	case o.as == lowp.I16:
		pitch := oddLines(4*words) / 4
		w.lines = aligned(w.lines, squareSide*pitch)
		for part := range lines.Parts(squareSide) {
			w.rows(w.lines, pitch, o, part, k)
			for i := range part.Len {
				clear(native.Bytes(w.lines[i*pitch:][:words])[2*k.Len:])
			}
			for i := 0; i < part.Len; i += width {
				src := kernel.Rows{Data: native.Bytes(w.lines[i*pitch:]), Pitch: 4 * pitch}
				kernel.TransposeWords(dst[(part.Start-lines.Start+i)/width*panelPitch:], src, words)
			}
		}
	case o.KMajor:
		for i := 0; i < lines.Len; i += width {
			for part := range k.Parts(max(k.Len-k.Len%stageDepth, stageDepth)) { // only a ragged end is staged
				at := part.Start - k.Start
				depth := min(parallel.RoundUp(part.Len, stageDepth), 4*words-at)
				kernel.TransposeWords(dst[i/width*panelPitch+at/4*width:], w.stored(o, lines.Part(i, width), part, width, depth), depth/4)
			}
		}
	default:
		count := parallel.RoundUp(lines.Len, kernel.InterleaveCols)
		for at := 0; at < k.Len; at += stageDepth {
			depth := min(stageDepth, 4*words-at)
			kernel.InterleaveQuads(dst[at/4*width:], panelPitch, w.stored(o, lines, k.Part(at, stageDepth), count, depth), depth/4, count)
		}
	}
}
