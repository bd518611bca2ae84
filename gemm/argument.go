package gemm

import (
	"cmp"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/mx"
)

// argument is A or B as it was given, plain or not, and perhaps in a back end's memory.
type argument struct {
	element, scale lowp.Type // the second is zero for a plain matrix
	rows, cols     int
	block          mx.Block
	flipped        bool // whether all of this describes the operand's transpose

	// Either it is prepared, with a line for each row, or it has the rest.
	prepared        *operand.Operand
	codes, scales   lowp.Matrix
	global, divisor float32
}

// set makes a zero argument that of an operand, which it checks. It calls no method
// of the interface, which would make every caller allocate.
func (a *argument) set(op lowp.Operand) error {
	switch m := op.(type) {
	case lowp.Matrix:
		return a.setPlain(&m)
	case mx.Matrix:
		return a.setScaled(&m)
	case *Prepared:
		*a = *m.content()
		return m.Check()
	case *lowp.Matrix:
		if m != nil {
			return a.setPlain(m)
		}
	case *mx.Matrix:
		if m != nil {
			return a.setScaled(m)
		}
	}
	return fmt.Errorf("%w: it is no lowp.Matrix, mx.Matrix or *gemm.Prepared", lowp.ErrType)
}

func (a *argument) setPlain(m *lowp.Matrix) error {
	a.element, a.rows, a.cols, a.codes, a.global, a.divisor = m.Type(), m.Rows(), m.Cols(), *m, 1, 1
	return m.Check()
}

func (a *argument) setScaled(m *mx.Matrix) error {
	a.codes, a.scales, a.block = m.Codes(), m.Scales(), m.Block()
	a.element, a.scale, a.rows, a.cols = a.codes.Type(), a.scales.Type(), a.codes.Rows(), a.codes.Cols()
	global, divides := m.Global()
	if a.global, a.divisor = global, 1; divides {
		a.global, a.divisor = 1, global
	}
	return m.Check()
}

// checkType refuses elements that float32 does not hold, but for float64 under [Exact].
func (a *argument) checkType(acc Accumulation) error {
	switch t := a.element; {
	case convert.FitsFloat32(t) || t == lowp.F64 && acc == Exact:
		return nil
	case t == lowp.F64:
		return fmt.Errorf("%w: %v is wider than float32, and only an exact product takes it; otherwise convert it to f32 first", lowp.ErrType, t)
	default:
		return fmt.Errorf("%w: %v is wider than float32; convert it first", lowp.ErrType, t)
	}
}

// shape returns the rows and columns of op(a).
func (a *argument) shape(transposed bool) (rows, cols int) {
	if transposed != a.flipped {
		return a.cols, a.rows
	}
	return a.rows, a.cols
}

func (a *argument) checkHost() error {
	switch {
	case a.prepared != nil:
		return nil
	case a.scale == 0:
		return a.codes.CheckHost()
	}
	return cmp.Or(a.codes.CheckHost(), a.scales.CheckHost())
}

// resolve sets o to an argument on the host, whose lines along K are its rows if kMajor is set, and otherwise its columns.
//
// Only a product's B gains from being prepared: it keeps its Range, and its panels if they run along K. In any other
// use the Range is zero, so that rows are judged by their own scales and not by those of all that was packed with them.
func (a *argument) resolve(o *operand.Operand, kMajor, isB bool) {
	switch {
	case a.prepared != nil:
		if *o = *a.prepared; o.Panels != nil && (!isB || kMajor == a.flipped) {
			*o = o.Unpacked(new([]byte), 1)
		}
		if !isB {
			o.Range = operand.Extent{}
		}
	case a.scale != 0:
		o.View, o.Global, o.Divisor = operand.New(a.codes, a.scales, a.block.Rows, a.block.Cols), a.global, a.divisor
	default:
		o.View, o.Global, o.Divisor = operand.Plain(a.codes), a.global, a.divisor
	}
	if o.KMajor, o.Lines, o.K, o.Block = kMajor != a.flipped, a.rows, a.cols, a.block.Cols; !o.KMajor {
		o.Lines, o.K, o.Block = a.cols, a.rows, a.block.Rows
	}
}
