package operand

import (
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// PanelLine returns the place among its panels' lines of one of o's.
func (o *Operand) PanelLine(line int) int { return o.panelStart + o.First + line }

// Unpacked returns o with its lines back in their stored order, in memory that it grows as needed.
func (o Operand) Unpacked(memory *[]byte) Operand {
	p := o.Panels
	if p == nil {
		return o
	}
	lead := 0 // lines before the first that share its scales
	if o.IsScaled() {
		lead = o.First % o.BlockRows
	}
	o = o.Cut(Span{-lead, lead + o.Lines})
	size, scaleBytes := p.element.RowBytes(o.K), 0
	if p.holdsScales {
		scaleBytes = o.Scales.Cols
	}
	*memory = slices.Grow((*memory)[:0], o.Lines*(size+scaleBytes))[:o.Lines*(size+scaleBytes)]
	if o.Codes = convert.GridOf(lowp.MatrixOfBytes(p.element, o.Lines, o.K, (*memory)[:o.Lines*size])); p.holdsScales {
		o.Scales = convert.GridOf(lowp.MatrixOfBytes(p.ScaleType, o.Lines, scaleBytes, (*memory)[o.Lines*size:]))
	}
	var scratch tile
	t := scratch.rows()
	for row := 0; row < o.Lines; {
		i, skip := o.PanelLine(row)/kernel.PanelCols, o.PanelLine(row)%kernel.PanelCols
		count := min(kernel.PanelCols-skip, o.Lines-row)
		for part := range (Span{0, size}).Parts(tileBytes) {
			kernel.MoveTile(t, p.words(p.codes[i*p.codeBytes:], part.Start), parallel.Parts(part.Len*8, p.wordBits), kernel.PanelCols, p.wordBits, kernel.Rows{})
			for j := range count {
				copy(o.Codes.From(row+j, 0)[part.Start:], t.Data[(skip+j)*t.Pitch:][:part.Len])
			}
		}
		if p.holdsScales {
			kernel.MoveTransposed(o.Scales.RowsFrom(row, 0), kernel.Rows{Data: p.scales[i*p.scaleBytes+skip:], Pitch: kernel.PanelCols}, scaleBytes, count, 1, false)
		}
		row += count
	}
	o.Panels, o.panelStart = nil, 0
	return o.Window(Span{lead, o.Lines - lead})
}

// panelStage is the memory in which one goroutine converts a part of a panel.
type panelStage struct {
	values, decoded [kernel.MaxKC * kernel.PanelCols]float32
	bytes           [kernel.BlockIntKC * kernel.PanelCols]byte
}

func (w *Packer[T]) staging() *panelStage {
	if w.stage == nil {
		w.stage = new(panelStage)
	}
	return w.stage
}

// IsStaged reports whether no kernel reads the codes' type, so that [Packer.Part] converts them.
func (p *Panels) IsStaged() bool { return p.staged }

// Part returns a part of panel i, which starts on a multiple of kernel.MaxKC and is filled up to whole steps.
// It is no longer than that, or than kernel.BlockIntKC for whole numbers. If it is converted, it holds until w's next use.
func (w *Packer[T]) Part(p *Panels, i int, k Span) kernel.PanelPart {
	part := kernel.PanelPart{
		Codes: p.codes[i*p.codeBytes+k.Start*p.codeBits*kernel.PanelCols/8:], Scales: p.scales[i*p.scaleBytes+p.ScaleBytes(k.Start):],
		K: parallel.RoundUp(k.Len, kernel.PanelStep),
	}
	if !p.staged {
		return part
	}
	s := w.staging()
	for run := range (Span{0, part.K * kernel.PanelCols}).Parts(len(s.values)) {
		convert.Widen(s.values[:run.Len], p.element, part.Codes[p.element.RowBytes(run.Start):])
		if p.Kind == kernel.Int8Weights {
			kernel.NarrowInt8(s.bytes[run.Start:], s.values[:run.Len], p.toInt8)
		}
	}
	if part.Codes = s.bytes[:]; p.Kind == kernel.F32Weights {
		part.Codes = native.Bytes(s.values[:])
	}
	return part
}

// decodePanels is [Packer.Panels] for an operand that is held in panels, each as wide as two of the micro-kernel's.
func (w *Packer[T]) decodePanels(dst []float32, o *Operand, lines, k Span) {
	const nr = kernel.PanelCols / 2
	for j := 0; j < lines.Len; {
		line := o.PanelLine(lines.Start + j)
		part, skip := w.Part(o.Panels, line/kernel.PanelCols, k), line%kernel.PanelCols
		end := min(j+kernel.PanelCols-skip, lines.Len)
		if end-j == kernel.PanelCols && j%nr == 0 && part.K == k.Len {
			o.Panels.Decode(dst[j*k.Len:], nr*k.Len, part)
			j = end
			continue
		}
		decoded := w.staging().decoded[:]
		o.Panels.Decode(decoded, nr*part.K, part)
		for j < end {
			count := min(nr-j%nr, nr-skip%nr, end-j)
			kernel.MoveRows(rowsOf(dst[j/nr*nr*k.Len+j%nr:], nr), rowsOf(decoded[skip/nr*nr*part.K+skip%nr:], nr), k.Len, 4*count, false)
			j, skip = j+count, skip+count
		}
	}
}
