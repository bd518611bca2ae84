package mx

import (
	"cmp"
	"context"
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
	err           error // from Sub
}

// Wrap returns the matrix in which element (i, j) of codes has the scale at
// (i/block.Rows, j/block.Cols). It copies nothing.
//
// The codes are of a float type of at most 8 bits, or for MXINT8 of [lowp.I8].
// The scales are E8M0, E4M3, BF16, half or float32; MXINT8's must be E8M0. Any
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
	if err := cmp.Or(formatNames.Check(f), block.check()); err != nil {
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
	return Wrap(codes, scales, block), nil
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
	for f, d := range formats {
		if d.element == m.codes.Type().Packed() && d.scale == scale {
			return Format(f)
		}
	}
	return 0
}

// Global returns the scale of the whole matrix, which is 1 unless one was set,
// and whether the elements are divided by it rather than multiplied.
func (m Matrix) Global() (scale float32, divides bool) {
	if !m.hasGlobal {
		return 1, false
	}
	return m.global, m.divides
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

// Sub returns the view of rows × cols elements whose first is (row, col). Along
// each axis it must start where a block does, or stay inside one block.
func (m Matrix) Sub(row, col, rows, cols int) Matrix {
	if m.err = m.Check(); m.err != nil {
		return m
	}
	m.codes = m.codes.Sub(row, col, rows, cols)
	if m.err = m.codes.Check(); m.err != nil {
		return m
	}
	fits := func(start, n, side int) bool { return start%side == 0 || n <= side-start%side }
	if !fits(row, rows, m.block.Rows) || !fits(col, cols, m.block.Cols) {
		m.err = fmt.Errorf("%w: a view at (%d, %d) starts inside a %v block", lowp.ErrShape, row, col, m.block)
		return m
	}
	rows, cols = m.block.ScaleShape(rows, cols)
	m.scales = m.scales.Sub(row/m.block.Rows, col/m.block.Cols, rows, cols)
	return m
}

var scaleTypes = []lowp.Type{lowp.E8M0, lowp.E4M3, lowp.BF16, lowp.F16, lowp.F32}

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
	if err := m.block.check(); err != nil {
		return err
	}
	element, scale := m.codes.Type(), m.scales.Type()
	narrow := element.IsFloat() && element.Bits() <= 8 && element != lowp.E8M0
	rows, cols := m.block.ScaleShape(m.Rows(), m.Cols())
	global, divides := m.Global()
	switch {
	case !slices.Contains(scaleTypes, scale):
		return fmt.Errorf("%w: scales are %v, not one of %v", lowp.ErrType, scale, scaleTypes)
	case !narrow && m.Format() != INT8:
		return fmt.Errorf("%w: %v codes cannot have %v scales", lowp.ErrType, element, scale)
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

func (m Matrix) view() operand.View {
	return operand.New(m.codes, m.scales, m.block.Rows, m.block.Cols)
}

// checkPair checks a scaled matrix and a plain one that stands for the same elements.
func checkPair(q Matrix, qName string, plain lowp.Matrix, plainName string) error {
	if err := q.Check(); err != nil {
		return fmt.Errorf("%s: %w", qName, err)
	}
	if err := plain.Check(); err != nil {
		return fmt.Errorf("%s: %w", plainName, err)
	}
	if q.Rows() != plain.Rows() || q.Cols() != plain.Cols() {
		return fmt.Errorf("%w: %s is %v and %s is %v", lowp.ErrShape, qName, q.codes, plainName, plain)
	}
	if q.codes.Overlaps(plain) || q.scales.Overlaps(plain) {
		return fmt.Errorf("%w: %s shares memory with %s", lowp.ErrOverlap, qName, plainName)
	}
	return nil
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("%w: the context is nil", lowp.ErrOption)
	}
	return nil
}
