package operand

import (
	"bytes"
	"context"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
)

// Panels holds the lines of an operand as the kernels for prepared weights read them: see
// [kernel.PanelCols]. The codes are only reordered, so [Operand.Unpacked] gives back every bit.
type Panels struct {
	kernel.PanelFormat
	holdsScales bool // whether the panels' scales are the operand's own, code for code, so that it keeps no others

	element            lowp.Type
	codeBits, wordBits int
	// converted says that no kernel reads the codes' type. They are then converted a part at a time:
	// to float32, and on to int8 if the format's kind is Int8Weights.
	converted bool
	toInt8    float32 // the factor of that last step

	codes, scales         []byte
	codeBytes, scaleBytes int // of a panel
}

// padding is the multiple that a panel's length along K is filled up to. The transposition takes 32 bytes at a time.
const padding = 64

// Packed returns a surveyed operand that is stored by lines as a prepared one, whose codes are a copy in panels.
// Where [Operand.Scales] is still readable it is o's own. If panels cannot hold o, its codes are o's own too.
func (o Operand) Packed(ctx context.Context, workers int) (Operand, error) {
	o.Prepared = true
	p, err := newPanels(&o)
	if p == nil {
		return o, err
	}
	if err := p.pack(ctx, &o, workers); err != nil {
		return o, err
	}
	if o.Panels, o.Codes = p, shapeOf(&o.Codes); p.holdsScales {
		o.Scales = shapeOf(&o.Scales)
	}
	return o, nil
}

// shapeOf returns a grid with no memory, which panics if it is read.
func shapeOf(g *convert.Grid) convert.Grid {
	return convert.Grid{Type: g.Type, Rows: g.Rows, Cols: g.Cols}
}

// ReadsScales reports whether there are scales outside any panels.
func (o *Operand) ReadsScales() bool {
	return o.IsScaled() && (o.Panels == nil || !o.Panels.holdsScales)
}

// isMostlyPadding reports whether panels would waste much memory, on an operand that is long one way and very short the other.
func isMostlyPadding(o *Operand) bool {
	const leastWaste = 1 << 24 // elements
	size := float64(o.Lines) * float64(o.K)
	padded := float64(parallel.Parts(o.Lines, kernel.PanelCols)) * float64(parallel.Parts(o.K, padding)) * kernel.PanelCols * padding
	return padded-size > max(size, leastWaste)
}

// newPanels returns room for the panels of an operand, or nil if they cannot hold it or would be mostly padding. They
// hold no 4-bit type but small integers, no blocks that are not multiples of 16 along K, and no scale over 2^100.
func newPanels(o *Operand) (*Panels, error) {
	if o.Lines == 0 || o.K == 0 || isMostlyPadding(o) {
		return nil, nil
	}
	p := &Panels{element: o.Codes.Type, codeBits: o.Codes.Type.StorageBits()}
	run := kernel.MaxKC // becomes the longest power of two that never crosses a block's edge
	for o.IsScaled() && o.Block < o.K && o.Block%run != 0 {
		run /= 2
	}
	kind, ok := p.chooseKind(o)
	if _, greatest := o.ElementRange(); !ok || run < 16 || !(o.Range.Greatest <= 0x1p100*greatest) {
		return nil, nil
	}
	scaleType := o.Scales.Type
	if o.IsScaled() && (!slices.Contains(kernel.PanelScaleTypes[:], scaleType) || hasNaN(&o.Scales)) {
		scaleType = lowp.F32 // which holds any other type's values, NaN too
	}
	p.holdsScales = o.IsScaled() && scaleType == o.Scales.Type && scaleType != lowp.F32 && o.BlockRows == 1 && o.Block == run && run < o.K
	unit, _, _ := o.Integers()
	p.toInt8 = o.Unit / unit
	number := func(code byte) int { return int(convert.Widener(p.element).Value(code) / unit) }
	p.PanelFormat = kernel.NewPanelFormat(kind, p.element, unit, number, scaleType, run)
	if p.wordBits = kind.WordBits(); p.converted && kind == kernel.F32Weights {
		p.wordBits = p.codeBits
	}
	k := parallel.RoundUp(o.K, padding)
	count, lineBytes := parallel.Parts(o.Lines, kernel.PanelCols), p.element.RowBytes(k)+parallel.Parts(k, run)*scaleType.Bits()/8
	if err := host.CheckMemory(count*kernel.PanelCols, lineBytes); err != nil {
		return nil, err
	}
	p.codeBytes, p.scaleBytes = p.element.RowBytes(k)*kernel.PanelCols, p.ScaleBytes(k)
	const alignment = 1024 // the most that a kernel reads in a step
	memory := make([]byte, count*(p.codeBytes+p.scaleBytes)+alignment)
	host.PreferHugePages(memory)
	memory = memory[-native.Address(memory)%alignment:]
	p.codes, p.scales = memory[:count*p.codeBytes], memory[count*p.codeBytes:]
	return p, nil
}

// chooseKind returns the way to decode the codes, and notes whether they must be converted first.
func (p *Panels) chooseKind(o *Operand) (_ kernel.WeightKind, ok bool) {
	_, largest, whole := o.Integers()
	switch t := p.element; {
	case t.IsPacked():
		return kernel.NibbleWeights, whole && largest <= kernel.MostNibble
	case whole:
		p.converted = t != lowp.I8
		return kernel.Int8Weights, true
	case t == lowp.E5M2 || t == lowp.E4M3 && !hasNaN(&o.Codes):
		return kernel.FP8Weights, true
	case t == lowp.BF16 && !o.IsScaled():
		return kernel.BF16Weights, true
	case t == lowp.F16 && !o.IsScaled():
		return kernel.F16Weights, true
	default:
		p.converted = t != lowp.F32
		return kernel.F32Weights, true
	}
}

// nanCodes has the NaNs of the types whose kernels do not know them.
var nanCodes = map[lowp.Type][]byte{lowp.E4M3: {0x7F, 0xFF}, lowp.E8M0: {0xFF}}

func hasNaN(g *convert.Grid) bool {
	for _, code := range nanCodes[g.Type] {
		for row := range g.Rows {
			if bytes.IndexByte(g.From(row, 0)[:g.Cols], code) >= 0 {
				return true
			}
		}
	}
	return false
}

// tileBytes is how much of each line is transposed at a time.
const tileBytes = 1024

type tile [kernel.PanelCols * (tileBytes + 64)]byte

func (t *tile) rows() kernel.Rows { return kernel.Rows{Data: t[:], Pitch: tileBytes + 64} }

// pack fills p from the operand that it was made for.
func (p *Panels) pack(ctx context.Context, o *Operand, workers int) error {
	tiles := make([]tile, min(workers, parallel.Parts(o.Lines, kernel.PanelCols)))
	return parallel.Run(ctx, workers, parallel.Parts(o.Lines, kernel.PanelCols), func(worker, i int) {
		lines, t := Span{0, o.Lines}.Part(i*kernel.PanelCols, kernel.PanelCols), tiles[worker].rows()
		size, panel := p.element.RowBytes(o.K), p.codes[i*p.codeBytes:]
		for part := range (Span{0, p.codeBytes / kernel.PanelCols}).Parts(tileBytes) {
			if lines.Len < kernel.PanelCols || part.Start+part.Len > size {
				clear(t.Data)
			}
			for j := 0; j < lines.Len && part.Start < size; j++ {
				copy(t.Data[j*t.Pitch:][:part.Len], o.Codes.From(lines.Start+j, 0)[part.Start:size])
			}
			kernel.MoveTile(p.words(panel, part.Start), t, kernel.PanelCols, part.Len*8/p.wordBits, p.wordBits, kernel.Rows{})
		}
		if o.IsScaled() {
			p.packScales(p.scales[i*p.scaleBytes:][:p.scaleBytes], o, lines)
		}
	})
}

// words returns a panel from the given byte of its lines on.
func (p *Panels) words(panel []byte, at int) kernel.Rows {
	return kernel.Rows{Data: panel[at*kernel.PanelCols:], Pitch: kernel.PanelCols * p.wordBits / 8}
}

// packScales gives the padding its neighbours' scales, since a tiny one would slow the kernels.
func (p *Panels) packScales(dst []byte, o *Operand, lines Span) {
	bits := p.ScaleType.Bits()
	for j := range kernel.PanelCols {
		row := (lines.Start + min(j, lines.Len-1)) / o.BlockRows
		for run := range len(dst) / kernel.PanelCols * 8 / bits {
			col := min(run*p.ScaleRun, o.K-1) / o.BlockCols
			code := o.Scales.Code(row, col)
			if p.ScaleType != o.Scales.Type {
				var scale [1]float32
				o.Scales.Float32s(scale[:], row, col)
				code = uint64(math.Float32bits(scale[0]))
			}
			native.Store(dst, bits, run*kernel.PanelCols+j, code)
		}
	}
}
