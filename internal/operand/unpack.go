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
func (o Operand) Unpacked(memory *[]byte, workers int) Operand {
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
	codes, scales, first := o.Codes, o.Scales, o.PanelLine(0)
	const group = 4 // panels in a task
	panels := Span{first / kernel.PanelCols, parallel.Parts(first%kernel.PanelCols+o.Lines, kernel.PanelCols)}
	parallel.Do(workers, parallel.Parts(panels.Len, group), func(_, task int) {
		var scratch tile
		for i := range panels.Part(task*group, group).Parts(1) {
			p.unpack(&codes, &scales, i.Start, i.Start*kernel.PanelCols-first, scratch.rows())
		}
	})
	o.Panels, o.panelStart = nil, 0
	return o.Window(Span{lead, o.Lines - lead})
}

// unpack writes the lines of panel i as the rows from the given one on, but for those that lie outside the grids.
func (p *Panels) unpack(codes, scales *convert.Grid, i, row int, t kernel.Rows) {
	skip := max(-row, 0)
	count := min(kernel.PanelCols, codes.Rows-row) - skip
	for part := range (Span{0, p.element.RowBytes(codes.Cols)}).Parts(tileBytes) {
		kernel.MoveTile(t, p.words(p.codes[i*p.codeBytes:], part.Start), parallel.Parts(part.Len*8, p.wordBits), kernel.PanelCols, p.wordBits, kernel.Rows{})
		for j := skip; j < skip+count; j++ {
			copy(codes.From(row+j, 0)[part.Start:], t.Data[j*t.Pitch:][:part.Len])
		}
	}
	if p.holdsScales {
		kernel.MoveTransposed(scales.RowsFrom(row+skip, 0), kernel.Rows{Data: p.scales[i*p.scaleBytes+skip:], Pitch: kernel.PanelCols}, scales.Cols, count, 1, false)
	}
}

// Int8Words returns the words of a panel of int8 from one of o's lines on, and from an element that starts a word.
func (o *Operand) Int8Words(line, k int) kernel.Rows {
	p, at := o.Panels, o.PanelLine(line)
	return p.words(p.codes[at/kernel.PanelCols*p.codeBytes+at%kernel.PanelCols*4:], k)
}

// PanelStage is the memory in which one goroutine converts a part of a panel.
type PanelStage struct {
	values [kernel.MaxKC * kernel.PanelCols]float32
	bytes  [kernel.BlockIntKC * kernel.PanelCols]byte
}

// IsConverted reports whether no kernel reads the codes' type, so that Part converts them.
func (p *Panels) IsConverted() bool { return p.converted }

// Part returns a part of the first of some panels that are read in turn. The part starts on a multiple of kernel.MaxKC and is filled up to whole steps.
// It is no longer than that, or than kernel.BlockIntKC for whole numbers. If it is converted, it holds until the stage's next use.
func (p *Panels) Part(panels, k Span, s *PanelStage) kernel.PanelPart {
	i := panels.Start
	part := kernel.PanelPart{
		Codes: p.codes[i*p.codeBytes+p.element.RowBytes(k.Start)*kernel.PanelCols : (i+panels.Len)*p.codeBytes], Scales: p.scales[i*p.scaleBytes+p.ScaleBytes(k.Start):],
		K: parallel.RoundUp(k.Len, kernel.PanelStep),
	}
	if !p.converted {
		return part
	}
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
