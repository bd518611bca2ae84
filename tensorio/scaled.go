package tensorio

import (
	"io"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// scaling is what a scaled tensor has besides its codes.
type scaling struct {
	format     mx.Format
	grid       grid
	scales     io.ReaderAt // in row-major order
	scaleType  lowp.Type   // as stored
	global     io.ReaderAt // or nil
	globalRows int         // rows that share one of its values
	divides    bool
}

// Format returns the format of a scaled tensor, and zero for any other.
func (t Tensor) Format() mx.Format { return t.scalingOrZero().format }

// Block returns the elements that share a scale, or zero if there are no scales.
func (t Tensor) Block() mx.Block { return t.scalingOrZero().grid.block }

// Convention returns how the file lays out a scaled tensor. FP8 is ambiguous, as
// ModelOpt and compressed-tensors share its names; the values are the same.
func (t Tensor) Convention() Convention {
	if t.origin == nil {
		return Native
	}
	return t.origin.convention
}

func (t Tensor) scalingOrZero() scaling {
	if t.scaling == nil {
		return scaling{}
	}
	return *t.scaling
}

// arrays returns the stored parts of the tensor.
func (t Tensor) arrays() []*array {
	switch {
	case t.codes == nil:
		return nil
	case t.origin == nil:
		return []*array{t.codes}
	}
	return append([]*array{t.codes}, t.origin.parts...)
}

// Size returns the bytes that the tensor takes in its file, scales included. A
// part of a tensor has its share of them.
func (t Tensor) Size() int64 {
	var size int64
	for _, a := range t.arrays() {
		size += a.size
	}
	if t.narrowed && t.wholeRows > 0 && t.wholeCols > 0 {
		return int64(float64(size) * float64(t.Rows()) / float64(t.wholeRows) * (float64(t.Cols()) / float64(t.wholeCols)))
	}
	return size
}
