package ascend

import (
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/inplace"
)

// mxBlock is the number of elements that share a scale.
const mxBlock = 32

// scaleCount returns the number of scales along K, which travel in pairs.
func scaleCount(k int) int { return (k/(2*mxBlock) + min(k%(2*mxBlock), 1)) * 2 }

func isMX(t lowp.Type) bool { return t == lowp.E4M3 || t == lowp.E5M2 || t.Unpacked() == lowp.E2M1 }

// multipliable reports whether the types are both float32, both FP8 or both FP4.
func multipliable(a, b lowp.Type) bool {
	return a == lowp.F32 && b == lowp.F32 || isMX(a) && isMX(b) && a.Bits() == b.Bits()
}

// transposeIf turns a logical shape into the stored one, or back.
func transposeIf(transposed bool, rows, cols int) (int, int) {
	if transposed {
		return cols, rows
	}
	return rows, cols
}

func (c *ltCall) empty() bool { return c.d.Rows() == 0 || c.d.Cols() == 0 }

func (c *ltCall) k() int {
	_, k := transposeIf(c.TransA, c.a.Rows(), c.a.Cols())
	return k
}

type namedMatrix struct {
	name string
	lowp.Matrix
}

// matrices lists those that are given, with D last.
func (c *ltCall) matrices() []namedMatrix {
	all := []namedMatrix{{"A", c.a}, {"B", c.b}}
	if !c.C.IsZero() {
		all = append(all, namedMatrix{"C", c.C})
	}
	return append(all, namedMatrix{"D", c.d})
}

// check makes the checks that need no memory: the vendor's, in the vendor's
// order, with lowp's own before the one for C, as that comes after the product.
func (c *ltCall) check() error {
	if err := c.checkDescriptors(); err != nil || c.empty() {
		return err
	}
	a, b := c.a.Type().Unpacked(), c.b.Type().Unpacked()
	switch {
	case c.a.IsZero():
		return StatusInvalidValue.refuse(lowp.ErrShape, "A is null")
	case c.b.IsZero():
		return StatusInvalidValue.refuse(lowp.ErrShape, "B is null")
	case c.k() == 0:
		return StatusInvalidValue.refuse(lowp.ErrShape, "K is 0, which leaves A and B null")
	case isMX(a) && c.k()%mxBlock != 0:
		return StatusInvalidValue.refuse(lowp.ErrShape, "K is %d, but %v operands need a multiple of %d", c.k(), a, mxBlock)
	case !multipliable(a, b):
		return StatusNotSupported.refuse(lowp.ErrType, "A is %v and B is %v; both must be f32, e4m3 or e2m1", a, b)
	case isMX(a) && !c.scaled:
		return StatusInvalidValue.refuse(lowp.ErrOption, "%v operands need both ScalesA and ScalesB", a)
	}
	if err := c.checkShapes(); err != nil {
		return err
	}
	if err := c.checkTypes(); err != nil {
		return err
	}
	if c.Beta != 0 && c.C.IsZero() {
		return StatusInvalidValue.refuse(lowp.ErrOption, "beta is %v and C is null", c.Beta)
	}
	return nil
}

// checkDescriptors refuses what the vendor's library cannot describe.
func (c *ltCall) checkDescriptors() error {
	if c.d.IsZero() {
		return StatusInvalidValue.refuse(lowp.ErrShape, "D is null")
	}
	for _, m := range c.matrices() {
		if min(m.Rows(), m.Cols(), m.Stride()) < 0 {
			return StatusInvalidValue.refuse(lowp.ErrShape, "%s is %v with leading dimension %d, and none may be negative", m.name, m.Matrix, m.Stride())
		}
	}
	return nil
}

func (c *ltCall) checkShapes() error {
	m, n, k := c.d.Rows(), c.d.Cols(), c.k()
	for _, x := range c.matrices() {
		rows, cols := m, n
		switch x.name {
		case "A":
			rows, cols = transposeIf(c.TransA, m, k)
		case "B":
			rows, cols = transposeIf(c.TransB, k, n)
		}
		if x.Rows() != rows || x.Cols() != cols {
			return StatusInvalidValue.refuse(lowp.ErrShape, "%s is %v, but M = %d, N = %d and K = %d need it %dx%d", x.name, x.Matrix, m, n, k, rows, cols)
		}
		if x.Stride() < cols {
			return StatusInvalidValue.refuse(lowp.ErrShape, "%s has leading dimension %d, less than its %d columns", x.name, x.Stride(), cols)
		}
	}
	return nil
}

func (c *ltCall) checkTypes() error {
	a, d := c.a.Type().Unpacked(), c.d.Type().Unpacked()
	switch {
	case a == lowp.E5M2 || c.b.Type() == lowp.E5M2:
		return StatusNotSupported.refuse(lowp.ErrType, "A is %v and B is %v, but the vendor's FP8 kernel reads e4m3 only", a, c.b.Type())
	case !c.C.IsZero() && c.C.Type() != lowp.F32:
		return StatusNotSupported.refuse(lowp.ErrType, "C is %v, not f32", c.C.Type())
	case d != lowp.F32 && (d != lowp.BF16 || !isMX(a)):
		return StatusNotSupported.refuse(lowp.ErrType, "D is %v with %v operands; it must be f32, or bf16 with MX operands", d, a)
	}
	return nil
}

// checkMemory makes the rest of the checks, on a call that has passed check.
func (c *ltCall) checkMemory() error {
	for _, m := range c.matrices() {
		if err := m.CheckHost(); err != nil {
			return fmt.Errorf("%w: %s: %w", StatusInvalidValue, m.name, err)
		}
		if m.name != "D" && m.Overlaps(c.d) && (m.name != "C" || inplace.Clash(c.d, m.Matrix)) {
			return StatusInvalidValue.refuse(lowp.ErrOverlap, "D and %s", m.name)
		}
	}
	if isMX(c.a.Type()) {
		if err := c.checkScales("ScalesA", c.ScalesA, c.d.Rows()); err != nil {
			return err
		}
		if err := c.checkScales("ScalesB", c.ScalesB, c.d.Cols()); err != nil {
			return err
		}
	}
	if err := (LtRunOptions{Reference: c.Reference, Workers: c.Workers}).check(); err != nil {
		return fmt.Errorf("%w: %w", StatusInvalidValue, err)
	}
	return nil
}

func (c *ltCall) checkScales(name string, scales []byte, lines int) error {
	count := scaleCount(c.k())
	if len(scales) < lines*count {
		return StatusInvalidValue.refuse(lowp.ErrShape, "%s has %d bytes, but %d lines of %d scales need %d", name, len(scales), lines, count, lines*count)
	}
	if c.d.Overlaps(lowp.MatrixOf(lines, count, scales)) {
		return StatusInvalidValue.refuse(lowp.ErrOverlap, "D and %s", name)
	}
	return nil
}
