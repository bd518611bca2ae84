package operand

import (
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
)

// A Packer decodes parts of operands, with their block scales applied, into the
// orders that micro-kernels read. It is one goroutine's memory.
type Packer[T kernel.Float] struct {
	Scratch
	band [bandRows * kernel.RowPitch]T // stored rows on their way to being transposed
}

const (
	bandRows = 16 // a cache line of float32, once transposed
	bandCols = kernel.MaxKC
)

// Rows decodes lines as rows that are pitch apart. The span of K is at most MaxRun.
func (p *Packer[T]) Rows(dst []T, pitch int, o *Operand, lines, k Span) {
	if o.KMajor {
		Rectangle(&o.View, dst, pitch, o.Stored(lines, k), &p.Scratch)
		return
	}
	for at := 0; at < k.Len; at += bandRows {
		for i := 0; i < lines.Len; i += bandCols {
			p.transposed(dst[i*pitch+at:], pitch, o, lines.Part(i, bandCols), k.Part(at, bandRows))
		}
	}
}

// Panels decodes lines as the columns of consecutive panels that are nr wide, and
// fills the last one up with zeros. The span of K is at most kernel.MaxKC.
func (p *Packer[T]) Panels(dst []T, nr int, o *Operand, lines, k Span) {
	if full := lines.Len / nr; full*nr < lines.Len {
		clear(dst[full*nr*k.Len:][:nr*k.Len])
	}
	if o.KMajor {
		for i := 0; i < lines.Len; i += nr {
			p.transposed(dst[i*k.Len:], nr, o, lines.Part(i, nr), k)
		}
		return
	}
	for at := 0; at < k.Len; at += bandRows {
		for i := 0; i < lines.Len; i += bandCols {
			r := o.Stored(lines.Part(i, bandCols), k.Part(at, bandRows))
			Rectangle(&o.View, p.band[:], kernel.RowPitch, r, &p.Scratch)
			for j := 0; j < r.Cols; j += nr {
				kernel.MoveRows(rowsOf(dst[(i+j)*k.Len+at*nr:], nr), rowsOf(p.band[j:], kernel.RowPitch),
					r.Rows, min(nr, r.Cols-j)*native.Size[T](), false)
			}
		}
	}
}

func rowsOf[T kernel.Float](x []T, pitch int) kernel.Rows {
	return kernel.Rows{Data: native.Bytes(x), Pitch: pitch * native.Size[T]()}
}

// transposed decodes a part that fits the band, and writes its stored columns as rows.
func (p *Packer[T]) transposed(dst []T, pitch int, o *Operand, lines, k Span) {
	r := o.Stored(lines, k)
	Rectangle(&o.View, p.band[:], kernel.RowPitch, r, &p.Scratch)
	kernel.Transpose(dst, pitch, p.band[:], kernel.RowPitch, r.Rows, r.Cols)
}
