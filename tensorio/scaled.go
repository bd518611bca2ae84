package tensorio

import (
	"cmp"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/mx"
)

// scaling is what a scaled tensor has besides its codes.
type scaling struct {
	convention Convention
	format     mx.Format
	grid       grid
	scales     *array    // nil in GGUF, which keeps them among the codes
	scaleType  lowp.Type // as stored
	global     *array    // or nil
	globalRows int       // rows that share one of its values
	divides    bool
}

// Format returns the format of a scaled tensor, and zero for any other.
func (t Tensor) Format() mx.Format { return t.scalingOrZero().format }

// Block returns the elements that share a scale, or zero if there are no scales.
func (t Tensor) Block() mx.Block { return t.scalingOrZero().grid.block }

// Convention returns how the file lays out a scaled tensor. FP8 is ambiguous, as
// ModelOpt and compressed-tensors share its names; the values are the same.
func (t Tensor) Convention() Convention { return t.scalingOrZero().convention }

func (t Tensor) scalingOrZero() scaling {
	if t.scaling == nil {
		return scaling{}
	}
	return *t.scaling
}

// arrays returns the stored parts of the tensor.
func (t Tensor) arrays() []*array {
	var parts []*array
	for _, a := range []*array{t.codes, t.scalingOrZero().scales, t.scalingOrZero().global} {
		if a != nil {
			parts = append(parts, a)
		}
	}
	return parts
}

// Size returns the bytes that the tensor takes in its file, scales included. A
// part of a tensor has its share of them.
func (t Tensor) Size() int64 {
	var size int64
	for _, a := range t.arrays() {
		size += a.size
	}
	if t.narrowed && t.wholeRows > 0 {
		return int64(float64(size) * float64(t.Rows()) / float64(t.wholeRows))
	}
	return size
}

// ReadOperand reads the tensor as it is stored, ready for gemm.Mul: an [mx.Matrix]
// if it is scaled, and otherwise a [lowp.Matrix].
func (t Tensor) ReadOperand() (lowp.Operand, error) {
	var m lowp.Operand
	var err error
	if t.scaling == nil {
		m, err = t.Read()
	} else {
		m, err = t.ReadScaled()
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// ReadScaled returns the codes and scales of a scaled tensor. Scales of BF16 or
// half are widened to float32. A stack is one matrix only if its blocks and its
// global scale carry on evenly from each matrix to the next; else use [Tensor.Index].
func (t Tensor) ReadScaled() (mx.Matrix, error) {
	if err := t.checkScaled(); err != nil {
		return mx.Matrix{}, err
	}
	m, err := mx.New(t.Format(), t.Rows(), t.Cols(), t.Block())
	if err != nil {
		return mx.Matrix{}, t.errorf("%w", err)
	}
	err = t.ReadScaledInto(&m)
	return orZero(m, err)
}

// ReadScaledInto is [Tensor.ReadScaled] into a matrix of the tensor's format,
// size and block, with no gaps between rows. It sets the global scale.
func (t Tensor) ReadScaledInto(dst *mx.Matrix) error {
	if err := t.checkScaled(); err != nil {
		return err
	}
	if dst == nil || dst.Check() != nil || dst.Format() != t.Format() || dst.Block() != t.Block() {
		return t.errorf("%w: dst is not a matrix of %v in blocks of %v", lowp.ErrType, t.Format(), t.Block())
	}
	codes, scales := dst.Codes(), dst.Scales()
	if err := cmp.Or(checkDense(codes, t.typ, t.Rows(), t.Cols()), checkDense(scales, t.Format().Scale(), scales.Rows(), scales.Cols())); err != nil {
		return t.errorf("dst: %w", err)
	}
	var err error
	switch {
	case len(codes.Bytes()) == 0:
		return nil
	case t.scaling.scales == nil:
		err = t.readGGML(codes.Bytes(), scales.Bytes())
	default:
		err = cmp.Or(t.codes.readRows(codes, t.first), t.readScales(scales))
	}
	if err == nil {
		err = t.readGlobal(dst)
	}
	if err != nil {
		return t.errorf("%w", err)
	}
	return nil
}

func (t Tensor) checkScaled() error {
	switch err := t.Err(); {
	case err != nil:
		return err
	case t.scaling == nil:
		return t.errorf("%w: it is %v and has no scales", lowp.ErrType, t.typ)
	case t.Cols() > 0 && t.Rows() > t.reach(0):
		return t.errorf("%w: these %d rows do not share one grid of scales; pick one matrix, or rows that start on a block", lowp.ErrShape, t.Rows())
	}
	return nil
}

// reach returns the most rows, from the given one on, that are one scaled matrix.
func (t Tensor) reach(row int) int {
	s := t.scaling
	if row += t.first; s.global != nil {
		return min(s.grid.reach(row), s.globalRows-row%s.globalRows)
	}
	return s.grid.reach(row)
}

func (t Tensor) readScales(dst lowp.Matrix) error {
	s := t.scaling
	row := s.grid.scaleRow(t.first)
	if s.scaleType == dst.Type() {
		return s.scales.readRows(dst, row)
	}
	narrow, err := lowp.NewMatrix(s.scaleType, dst.Rows(), dst.Cols())
	if err != nil {
		return err
	}
	return cmp.Or(s.scales.readRows(narrow, row), cvt.Matrix(dst, narrow, lowp.Mode{}, cvt.Options{Workers: 1}))
}

func (t Tensor) readGlobal(dst *mx.Matrix) error {
	s := t.scaling
	if s.format != mx.NVFP4 {
		return nil
	}
	global := []float32{1}
	if s.global != nil {
		if err := s.global.readRows(lowp.MatrixOf(1, 1, global), t.first/s.globalRows); err != nil {
			return err
		}
	}
	if s.divides {
		*dst = dst.WithGlobalDivisor(global[0])
	} else {
		*dst = dst.WithGlobal(global[0])
	}
	return dst.Check()
}

func (t Tensor) readGGML(codes, scales []byte) error {
	runs, runBytes := 1, 16
	if t.Format() == mx.NVFP4 {
		runs, runBytes = 4, 8
	}
	blockBytes := runs * (1 + runBytes)
	offset := int64(t.first) * int64((len(codes)+len(scales))/t.Rows())
	buf := make([]byte, min(len(codes)+len(scales), blockBytes<<14))
	for len(scales) > 0 {
		n := min(len(buf)/blockBytes, len(scales)/runs)
		if err := readFull(t.codes.data, buf[:n*blockBytes], offset); err != nil {
			return err
		}
		splitGGML(codes, scales, buf[:n*blockBytes], runs, runBytes)
		codes, scales, offset = codes[n*runs*runBytes:], scales[n*runs:], offset+int64(n*blockBytes)
	}
	return nil
}
