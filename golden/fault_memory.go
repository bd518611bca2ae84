package golden

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/layout"
)

// A faulty kernel reads where it should not: in the padding, in the next row, or in
// another layout. So a diagnosis needs the inputs' memory as the kernel had it.

// A storedImage is an input's file, padding included.
type storedImage struct {
	image  operand
	padded layout.Layout // of one matrix, with the padding counted as elements
	order  layout.Order
	kDown  bool
	base   int // the offset of the matrix in a stack
}

func (s *storedImage) depth() int {
	if s.kDown {
		return s.padded.Rows()
	}
	return s.padded.Cols()
}

// input returns the reader of A, or of one B, with the files that it came from.
func (p *product) input(s side, o lowp.Operand, kAcross bool, matrix int) *input {
	in := newInput(o, kAcross)
	for suffix, plane := range map[string]*plane{codesSuffix: &in.codes, scalesSuffix: &in.scales} {
		if file, ok := p.images[s.file+suffix]; ok {
			file.base, plane.file = matrix*file.padded.Len(), &file
		}
	}
	return in
}

// offset returns where a kernel looks for element (line, k), which may lie outside the matrix, if that can be told.
func (p *plane) offset(line, k int) (offset int, known bool) {
	kDown, stride := !p.kAcross, p.Stride()
	if p.file != nil {
		kDown, stride = p.file.kDown, p.file.padded.Cols()
	}
	if kDown {
		line, k = k, line
	}
	if p.file == nil || p.file.order == layout.ND {
		return line*stride + k, true
	}
	return p.file.padded.Offset(line, k)
}

// peek returns element (line, k), or what lies in its place in memory.
func (d *diagnosis) peek(p *plane, line, k int) float64 {
	if 0 <= line && line < p.lines && 0 <= k && k < p.depth {
		return p.value(p.at(line, k))
	}
	offset, known := p.offset(line, k)
	d.unknown = d.unknown || !known
	return d.peekAt(p, offset)
}

// peekAt returns the element at an offset in memory. Outside the input, it notes that the value is unknown.
func (d *diagnosis) peekAt(p *plane, offset int) float64 {
	memory := &p.operand
	if p.file != nil {
		memory, offset = &p.file.image, p.file.base+offset
	}
	if offset < 0 || int64(offset)*int64(memory.width) >= 8*int64(len(memory.data)) {
		d.unknown = true
		return 0
	}
	return p.value(native.Load(memory.data, memory.width, offset) & p.mask)
}
