package gemm

import (
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	scaled "github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// span is a range of lines, or of K.
type span struct{ start, len int }

// packer decodes parts of operands, with their block scales applied, into the
// orders that the kernels read.
type packer[T kernel.Float] struct {
	scaled.Scratch
	band [bandRows * kernel.RowPitch]T // stored rows on their way to being transposed
}

const bandRows = 16 // a cache line of float32, once transposed

// decode writes a stored rectangle as rows that are pitch apart.
func (p *packer[T]) decode(dst []T, pitch int, o *operand, rows, cols span) {
	scaled.Rectangle(&o.view, dst, pitch, parallel.Rectangle{Row: rows.start, Col: cols.start, Rows: rows.len, Cols: cols.len}, &p.Scratch)
}

// rows decodes lines as rows that are pitch apart. The span of K is at most scaled.MaxRun.
func (p *packer[T]) rows(dst []T, pitch int, o *operand, lines, k span) {
	if o.linesAreRows {
		p.decode(dst, pitch, o, lines, k)
		return
	}
	for at := 0; at < k.len; at += bandRows {
		for i := 0; i < lines.len; i += kernel.MaxKC {
			p.transposed(dst[i*pitch+at:], pitch, o,
				span{k.start + at, min(bandRows, k.len-at)}, span{lines.start + i, min(kernel.MaxKC, lines.len-i)})
		}
	}
}

// panels decodes lines as the columns of consecutive panels, and fills the last
// panel up with zeros. The span of K is at most kernel.MaxKC.
func (p *packer[T]) panels(dst []T, o *operand, lines, k span) {
	width := kernel.FloatKernel[T]().NR
	if whole := lines.len / width; whole*width < lines.len {
		clear(dst[whole*width*k.len:][:width*k.len])
	}
	if o.linesAreRows {
		for i := 0; i < lines.len; i += width {
			p.transposed(dst[i*k.len:], width, o, span{lines.start + i, min(width, lines.len-i)}, k)
		}
		return
	}
	for at := 0; at < k.len; at += bandRows {
		for i := 0; i < lines.len; i += kernel.MaxKC {
			rows, cols := min(bandRows, k.len-at), min(kernel.MaxKC, lines.len-i)
			p.decode(p.band[:], kernel.RowPitch, o, span{k.start + at, rows}, span{lines.start + i, cols})
			for j := 0; j < cols; j += width {
				kernel.MoveRows(rowsOf(dst[(i+j)*k.len+at*width:], width), rowsOf(p.band[j:], kernel.RowPitch),
					rows, min(width, cols-j)*native.Size[T](), false)
			}
		}
	}
}

func rowsOf[T kernel.Float](x []T, pitch int) kernel.Rows {
	return kernel.Rows{Data: native.Bytes(x), Pitch: pitch * native.Size[T]()}
}

// transposed decodes a stored rectangle that fits the band, and writes its columns as rows.
func (p *packer[T]) transposed(dst []T, pitch int, o *operand, rows, cols span) {
	p.decode(p.band[:], kernel.RowPitch, o, rows, cols)
	kernel.Transpose(dst, pitch, p.band[:], kernel.RowPitch, rows.len, cols.len)
}
