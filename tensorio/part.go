package tensorio

import (
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// A part is one array of a file that is being written.
type part struct {
	name   string
	dtype  dtype
	shape  []int
	size   int64
	offset int64 // from the start of the file, once the header is known
}

// asPart returns the part that holds a copy of a.
func (a *array) asPart() *part {
	d, _ := dtypeNamed(a.dtype) // zero in GGUF, which has numbers for types
	return &part{name: a.name, dtype: d, shape: a.shape, size: a.size}
}

// newPart returns an array of a type. A type that safetensors lacks, and any
// that asBytes marks, is stored as U16, or as U8 with its last dimension counting bytes.
func newPart(name string, t lowp.Type, shape []int, asBytes bool) *part {
	rows, cols := flatten(shape)
	p := &part{name: name, shape: append([]int{}, shape...), size: int64(rows) * int64(t.RowBytes(cols))}
	i := slices.IndexFunc(dtypes, func(d dtype) bool { return d.typ == t })
	if i >= 0 && !asBytes && (!t.IsPacked() || cols%2 == 0) {
		p.dtype = dtypes[i]
		return p
	}
	if t.StorageBits() == 16 {
		p.dtype, _ = dtypeNamed("U16")
	} else if p.dtype, _ = dtypeNamed("U8"); len(shape) > 0 {
		p.shape[len(shape)-1] = t.RowBytes(cols)
	}
	return p
}

func (e Entry) codesPart() *part {
	t := e.codeType()
	if !e.scaled() {
		return newPart(e.Name, t, e.Shape, false)
	}
	p := newPart(e.form().codes.of(e.Name), t, e.Shape, t.IsPacked())
	if e.form().packing == inBlocks {
		p.shape = append(scaleShape(e.Shape, e.block()), gptossBlockBytes)
	}
	return p
}

func (e Entry) scalesPart() *part {
	f, shape := e.form(), scaleShape(e.Shape, e.block())
	switch {
	case e.block() == wholeTensor:
		shape = f.scalarShape
	case f.flatRowScales && e.block().Cols == mx.Whole && shape[len(shape)-1] == 1:
		shape = shape[:len(shape)-1]
	}
	return newPart(f.scales.of(e.Name), e.Format.Scale(), shape, e.Format.Scale() == lowp.E8M0)
}

func (e Entry) globalPart() *part {
	var shape []int
	switch {
	case e.Convention == GGML && len(e.Shape) > 2: // llama.cpp wants one for each expert
		shape = e.Shape[:1]
	case e.Convention == GGML || e.GlobalDivides:
		shape = []int{1}
	}
	return newPart(e.form().global.of(e.Name), lowp.F32, shape, false)
}
