package mx

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/operand"
)

// Matrix is a view of codes and their scales. As with [lowp.Matrix], making one
// never fails, and a fault in it is reported where it is used.
type Matrix struct {
	codes, scales lowp.Matrix
	block         Block
	global        float32 // counts only if hasGlobal
	hasGlobal     bool
	divides       bool

	err    error       // from Sub
	isView bool        // from Sub, so the global scale is also a parent's
	cuts   [2]bool     // whether the parent has more of the last blocks, down and across
	blank  *blankTable // stands in for the global scale, if there is none yet
}

// Wrap returns the matrix in which element (i, j) of codes has the scale at
// (i/block.Rows, j/block.Cols). It copies nothing.
//
// The codes are of any type of at most 8 bits but E8M0. The scales are E8M0,
// E4M3, BF16, half or float32. An integer code stands for itself, except in
// MXINT8: only [lowp.I8] can have E8M0 scales, and is then divided by 64. Any
// scales past the last block, in either direction, are padding and never read.
func Wrap(codes, scales lowp.Matrix, block Block) Matrix {
	rows, cols := block.ScaleShape(codes.Rows(), codes.Cols())
	if scales.Check() == nil && rows <= scales.Rows() && cols <= scales.Cols() {
		scales = scales.Sub(0, 0, rows, cols)
	}
	return Matrix{codes: codes, scales: scales, block: block}
}

// New allocates a matrix of zeros for [QuantizeInto]. The zero block is the format's usual one.
func New(f Format, rows, cols int, block Block) (Matrix, error) {
	if block == (Block{}) {
		block = f.Block()
	}
	if err := cmp.Or(f.check(), block.check()); err != nil {
		return Matrix{}, fmt.Errorf("mx: %w", err)
	}
	codes, err := lowp.NewMatrix(f.Element(), rows, cols)
	if err != nil {
		return Matrix{}, fmt.Errorf("mx: %w", err)
	}
	rows, cols = block.ScaleShape(rows, cols)
	scales, err := lowp.NewMatrix(f.Scale(), rows, cols)
	if err != nil {
		return Matrix{}, fmt.Errorf("mx: %w", err)
	}
	m := Wrap(codes, scales, block)
	if f.Scale() == lowp.E4M3 {
		m.blank = &blankTable{scales: scales.Bytes(), global: 1}
	}
	return m, nil
}

// Rows returns the number of rows.
func (m Matrix) Rows() int { return m.codes.Rows() }

// Cols returns the number of elements in a row.
func (m Matrix) Cols() int { return m.codes.Cols() }

// Codes returns the elements, without their scales.
func (m Matrix) Codes() lowp.Matrix { return m.codes }

// Scales returns the scales, one for each block.
func (m Matrix) Scales() lowp.Matrix { return m.scales }

// Block returns the shape of a block.
func (m Matrix) Block() Block { return m.block }

// Format returns the format that has m's element and scale types, whatever the
// block, or zero if none has. Packing and the width of a float scale do not count.
func (m Matrix) Format() Format {
	scale := m.scales.Type()
	if scale == lowp.BF16 || scale == lowp.F16 {
		scale = lowp.F32
	}
	f, _ := FormatOf(m.codes.Type(), scale)
	return f
}

// Global returns the scale of the whole matrix, which is 1 unless one was set,
// and whether the elements are divided by it rather than multiplied.
func (m Matrix) Global() (scale float32, divides bool) {
	switch {
	case m.hasGlobal:
		return m.global, m.divides
	case m.blank != nil:
		return m.blank.current()
	}
	return 1, false
}

// WithGlobal returns m with every element multiplied by scale, in place of any
// global scale that it had. The scale must be finite and not negative.
func (m Matrix) WithGlobal(scale float32) Matrix {
	m.global, m.hasGlobal, m.divides = scale, true, false
	return m
}

// WithGlobalDivisor is [Matrix.WithGlobal] for a positive scale that divides,
// as compressed-tensors stores it.
func (m Matrix) WithGlobalDivisor(scale float32) Matrix {
	m.global, m.hasGlobal, m.divides = scale, true, true
	return m
}

var scaleTypes = []lowp.Type{lowp.E8M0, lowp.E4M3, lowp.BF16, lowp.F16, lowp.F32}

func checkTypes(element, scale lowp.Type) error {
	switch {
	case !slices.Contains(scaleTypes, scale):
		return fmt.Errorf("%w: scales are %v, not one of %v", lowp.ErrType, scale, scaleTypes)
	case !element.Valid() || element.Bits() > 8 || element == lowp.E8M0, scale == lowp.E8M0 && !element.IsFloat() && element != lowp.I8:
		return fmt.Errorf("%w: %v codes cannot have %v scales", lowp.ErrType, element, scale)
	}
	return nil
}

// Check returns an error if the codes, scales and block do not fit together.
func (m Matrix) Check() error {
	if m.err != nil {
		return m.err
	}
	if err := m.codes.Check(); err != nil {
		return fmt.Errorf("codes: %w", err)
	}
	if err := m.scales.Check(); err != nil {
		return fmt.Errorf("scales: %w", err)
	}
	if err := cmp.Or(m.block.check(), checkTypes(m.codes.Type(), m.scales.Type())); err != nil {
		return err
	}
	rows, cols := m.block.ScaleShape(m.Rows(), m.Cols())
	global, divides := m.Global()
	switch {
	case m.scales.Rows() != rows || m.scales.Cols() != cols:
		return fmt.Errorf("%w: %v in blocks of %v needs %dx%d scales and has %dx%d",
			lowp.ErrShape, m.codes, m.block, rows, cols, m.scales.Rows(), m.scales.Cols())
	case math.IsNaN(float64(global)) || global < 0 || global > math.MaxFloat32 || divides && global == 0:
		return fmt.Errorf("%w: the global scale is %v", lowp.ErrValue, global)
	}
	return nil
}

// CheckHost is [Matrix.Check] for code that reads or writes the elements itself:
// it also returns [lowp.ErrUnsupported] for a back end's memory.
func (m Matrix) CheckHost() error {
	if err := m.Check(); err != nil {
		return err
	}
	return cmp.Or(m.codes.CheckHost(), m.scales.CheckHost())
}

// String describes the view, as in "64x96 e4m3 with e8m0 scales per 1x32".
func (m Matrix) String() string {
	return fmt.Sprintf("%v with %v scales per %v", m.codes, m.scales.Type(), m.block)
}

func (m *Matrix) view() operand.View {
	return operand.New(m.codes, m.scales, m.block.Rows, m.block.Cols)
}

// checkPair checks a scaled matrix and a plain one that stands for the same elements.
func checkPair(q *Matrix, qName string, plain *lowp.Matrix, plainName string) error {
	if err := q.Check(); err != nil {
		return fmt.Errorf("%s: %w", qName, err)
	}
	if err := plain.Check(); err != nil {
		return fmt.Errorf("%s: %w", plainName, err)
	}
	if q.Rows() != plain.Rows() || q.Cols() != plain.Cols() {
		return fmt.Errorf("%w: %s is %v and %s is %v", lowp.ErrShape, qName, q.codes, plainName, *plain)
	}
	if q.codes.Overlaps(*plain) || q.scales.Overlaps(*plain) {
		return fmt.Errorf("%w: %s shares memory with %s", lowp.ErrOverlap, qName, plainName)
	}
	return nil
}
