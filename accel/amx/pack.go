//go:build cgo && linux && amd64 && !purego

package amx

import (
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

const (
	panelLines = 16  // lines of an operand in a tile
	stepDepth  = 32  // elements along K in a tile
	tileWords  = 256 // in a tile
	blockSide  = 32  // of the sums that four tiles hold

	// A band is the part of an operand that is decoded at a time, in its stored orientation.
	bandWidth = 512
	bandPitch = bandWidth + 16
)

// runSteps is the number of steps that are summed from zero before the total takes them over.
const runSteps = 16

// packed is an operand as BF16 tiles, padded with zeros to whole blocks and
// steps. It holds one run of K after another, and in each, one panel after another.
type packed struct {
	*operand.Operand
	words         []uint32
	panels, steps int
	// linesAcross says that a tile's columns are lines, as B's must be. A's rows are.
	linesAcross bool
}

func newPacked(o *operand.Operand, linesAcross bool) packed {
	return packed{
		Operand: o, linesAcross: linesAcross,
		panels: 2 * parallel.Parts(o.Lines, blockSide), steps: parallel.Parts(o.K, stepDepth),
	}
}

// runLength returns the number of steps in the run that has the given one.
func (p *packed) runLength(step int) int { return min(runSteps, p.steps-step/runSteps*runSteps) }

// from returns the memory from a panel's tile on.
func (p *packed) from(panel, step int) []uint32 {
	into := step % runSteps
	return p.words[((step-into)*p.panels+panel*p.runLength(step)+into)*tileWords:]
}

// bands returns the number of calls of packBands that the operand takes.
func (p *packed) bands() int {
	if p.KMajor {
		return p.panels
	}
	return p.steps
}

// packer is one goroutine's memory for packing.
type packer struct {
	band [stepDepth * bandPitch]float32
	operand.Scratch
}

// packBands packs the stored rows of one panel or of one step, whichever they make up.
func (w *packer) packBands(u unit, p *packed, i int) survey {
	s := emptySurvey
	if p.KMajor {
		for step, count := 0, 0; step < p.steps; step += count {
			count = min(bandWidth/stepDepth, p.runLength(step)-step%runSteps)
			w.decode(p.Operand, operand.Span{Start: i * panelLines, Len: panelLines}, operand.Span{Start: step * stepDepth, Len: count * stepDepth})
			u.pack(p.from(i, step), tileWords, w.band[:], bandPitch, count, true, p.linesAcross, &s)
		}
		return s
	}
	for panel := 0; panel < p.panels; panel += bandWidth / panelLines {
		count := min(bandWidth/panelLines, p.panels-panel)
		w.decode(p.Operand, operand.Span{Start: panel * panelLines, Len: count * panelLines}, operand.Span{Start: i * stepDepth, Len: stepDepth})
		u.pack(p.from(panel, i), p.runLength(i)*tileWords, w.band[:], bandPitch, count, false, !p.linesAcross, &s)
	}
	return s
}

// decode fills the band with a part of o as it is stored, and with zeros where that lies outside o.
func (w *packer) decode(o *operand.Operand, lines, k operand.Span) {
	r := o.Stored(lines, k)
	inside := o.Stored(operand.Span{Len: o.Lines}.Part(lines.Start, lines.Len), operand.Span{Len: o.K}.Part(k.Start, k.Len))
	for i := range r.Rows {
		row := w.band[i*bandPitch:][:r.Cols]
		if inside.Cols > 0 && i < inside.Rows {
			operand.Row(&o.View, row[:inside.Cols], r.Row+i, r.Col, &w.Scratch)
			row = row[inside.Cols:]
		}
		clear(row)
	}
}
