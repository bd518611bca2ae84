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
	codes, scales   lowp.Matrix // the scales of a plain matrix are zero
	block           mx.Block
	global, divisor float32
	flipped         bool           // whether all of that describes the operand's transpose
	extent          operand.Extent // zero unless it is known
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
	return argument{codes: m, global: 1, divisor: 1}, m.Check()
}

func scaledArgument(m mx.Matrix) (argument, error) {
	global, divides := m.Global()
	a := argument{codes: m.Codes(), scales: m.Scales(), block: m.Block(), global: global, divisor: 1}
	if divides {
		a.global, a.divisor = 1, global
	}
	return a, m.Check()
}

// checkType refuses elements that float32 does not hold, but for float64 under [Exact].
func (a *argument) checkType(acc Accumulation) error {
	switch t := a.codes.Type(); {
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
		return a.codes.Cols(), a.codes.Rows()
	}
	return a.codes.Rows(), a.codes.Cols()
}

func (a *argument) checkHost() error {
	if a.scales.IsZero() {
		return a.codes.CheckHost()
	}
	return cmp.Or(a.codes.CheckHost(), a.scales.CheckHost())
}

// operand resolves the orientation of an argument on the host. Its Range is zero unless that was known.
func (a *argument) operand(kMajor bool) operand.Operand {
	o := operand.Operand{
		View: operand.Plain(a.codes), KMajor: kMajor != a.flipped, Lines: a.codes.Rows(), K: a.codes.Cols(),
		Block: a.block.Cols, Global: a.global, Divisor: a.divisor, Range: a.extent,
	}
	if !a.scales.IsZero() {
		o.View = operand.New(a.codes, a.scales, a.block.Rows, a.block.Cols)
	}
	if !o.KMajor {
		o.Lines, o.K, o.Block = o.K, o.Lines, a.block.Rows
	}
	return o
}
