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

// argumentOf checks an operand. It calls no method of the interface, which would
// make every caller allocate.
func argumentOf(op lowp.Operand) (argument, error) {
	switch m := op.(type) {
	case lowp.Matrix:
		return plainArgument(m)
	case mx.Matrix:
		return scaledArgument(m)
	case *Prepared:
		return *m.content(), m.Check()
	case *lowp.Matrix:
		if m != nil {
			return plainArgument(*m)
		}
	case *mx.Matrix:
		if m != nil {
			return scaledArgument(*m)
		}
	}
	return argument{}, fmt.Errorf("%w: it is no lowp.Matrix, mx.Matrix or *gemm.Prepared", lowp.ErrType)
}

func plainArgument(m lowp.Matrix) (argument, error) {
	return argument{element: m.Type(), rows: m.Rows(), cols: m.Cols(), codes: m, global: 1, divisor: 1}, m.Check()
}

func scaledArgument(m mx.Matrix) (argument, error) {
	global, divides := m.Global()
	a := argument{codes: m.Codes(), scales: m.Scales(), block: m.Block(), global: global, divisor: 1}
	a.element, a.scale, a.rows, a.cols = a.codes.Type(), a.scales.Type(), a.codes.Rows(), a.codes.Cols()
	if divides {
		a.global, a.divisor = 1, global
	}
	return a, m.Check()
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

// operand resolves the orientation of an argument on the host. Its Range is zero unless it is prepared.
func (a *argument) operand(kMajor bool) (o operand.Operand) {
	if a.prepared != nil {
		o = *a.prepared
	} else {
		o = operand.Operand{View: operand.Plain(a.codes), KMajor: true, Lines: a.rows, K: a.cols, Block: a.block.Cols, Global: a.global, Divisor: a.divisor}
		if a.scale != 0 {
			o.View = operand.New(a.codes, a.scales, a.block.Rows, a.block.Cols)
		}
	}
	if kMajor == a.flipped {
		o = unpacked(o)
		o.KMajor, o.Lines, o.K, o.Block = false, o.K, o.Lines, a.block.Rows
	}
	return o
}

// unpacked serves the uses that weights were not prepared for: as A, or transposed.
func unpacked(o operand.Operand) operand.Operand {
	if o.Panels == nil {
		return o
	}
	return o.Unpacked(new([]byte))
}
