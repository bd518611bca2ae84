package golden

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// An input reads an operand of a product by line and k, however it is stored. A
// line is a row of op(A) or a column of op(B).
type input struct {
	codes, scales plane
	scaled        bool
	block         mx.Block    // lines × k; 1 × 1 if it is plain
	unit          float64     // of a code: 1/64 in MXINT8
	global        float64     // the factor of the whole operand
	focus         decodedLine // the line that is being read again and again, if any
}

// A decodedLine is the elements of one line, and the block scale of each.
type decodedLine struct {
	line             int
	elements, scales []float64
}

// A plane is a matrix of codes or scales, indexed by line and by k or block.
type plane struct {
	operand
	lines, depth int
	kAcross      bool
	file         *storedImage // nil unless it came from a case's folder
}

func newPlane(m lowp.Matrix, kAcross bool) plane {
	p := plane{operand: newOperand(m), lines: m.Rows(), depth: m.Cols(), kAcross: kAcross}
	if !kAcross {
		p.lines, p.depth = p.depth, p.lines
	}
	return p
}

func (p *plane) at(line, k int) uint64 {
	if p.kAcross {
		return p.code(line, k)
	}
	return p.code(k, line)
}

// newInput takes a checked lowp.Matrix or mx.Matrix.
func newInput(o lowp.Operand, kAcross bool) *input {
	q, scaled := o.(mx.Matrix)
	if !scaled {
		return &input{codes: newPlane(o.(lowp.Matrix), kAcross), block: mx.Block{Rows: 1, Cols: 1}, unit: 1, global: 1}
	}
	rows, cols := q.Block().ScaleShape(q.Rows(), q.Cols())
	in := &input{codes: newPlane(q.Codes(), kAcross), scales: newPlane(q.Scales().Sub(0, 0, rows, cols), kAcross), scaled: true, block: q.Block()}
	if !kAcross {
		in.block.Rows, in.block.Cols = in.block.Cols, in.block.Rows
	}
	in.unit = math.Ldexp(1, unitExponent(in.codes.typ, in.scales.typ))
	global, divides := q.Global()
	if in.global = float64(global); divides {
		in.global = 1 / in.global
	}
	return in
}

// unitExponent is -6 for MXINT8, whose codes count in 64ths, and otherwise 0.
func unitExponent(element, scale lowp.Type) int {
	if element == lowp.I8 && scale == lowp.E8M0 {
		return -6
	}
	return 0
}

func (in *input) element(line, k int) float64 {
	if line == in.focus.line && k < len(in.focus.elements) {
		return in.focus.elements[k]
	}
	return in.codes.value(in.codes.at(line, k))
}

// scale returns an element's block scale, or 1 if the operand is plain.
func (in *input) scale(line, k int) float64 {
	switch {
	case line == in.focus.line && k < len(in.focus.scales):
		return in.focus.scales[k]
	case !in.scaled:
		return 1
	}
	return in.scales.value(in.scales.at(line/in.block.Rows, k/in.block.Cols))
}

// value returns an element times its block scale.
func (in *input) value(line, k int) float64 { return in.element(line, k) * in.scale(line, k) }

// decode sets elements and scales to those of a line, from k = 0 on.
func (in *input) decode(elements, scales []float64, line int) {
	for k, left := 0, 0; k < len(elements); k, left = k+1, left-1 {
		if elements[k] = in.element(line, k); left > 0 {
			scales[k] = scales[k-1]
		} else if scales[k], left = in.scale(line, k), in.block.Cols; !in.scaled {
			left = len(elements)
		}
	}
}

// storedExponent returns the exponent by which a matrix unit aligns an element
// that is not zero. A subnormal has that of its type's least normal number.
func (in *input) storedExponent(element float64) int {
	exp := int(math.Float64bits(element)>>52&0x7FF) - 1023
	if in.codes.format.Integer() {
		return exp
	}
	return max(exp, in.codes.format.Emin)
}
