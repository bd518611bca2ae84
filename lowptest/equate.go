package lowptest

import (
	"fmt"

	"github.com/google/go-cmp/cmp"
	"github.com/x448/float16"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp6"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/mx"
)

// Equate returns an option that makes go-cmp compare every [lowp.Matrix], and
// every float32, float64, half or value of lowp's own types, under a tolerance.
// Nil is every bit. An [mx.Matrix] is compared by its codes, scales and block.
//
// Go-cmp needs equality to be symmetric, so each side must pass with the other
// as its golden. The diff of two matrices that fail shows every element that is
// not identical. A matrix that cannot be read equals nothing, except that two
// zero Matrix values are equal.
func Equate(tolerance golden.Tolerance) cmp.Option {
	passes := func(got, want lowp.Matrix) bool {
		report, err := golden.Compare(got, want, golden.CompareOptions{Tolerance: tolerance, Worst: 1})
		return err == nil && report.Pass
	}
	equal := func(x, y lowp.Matrix) bool { return x.IsZero() && y.IsZero() || passes(x, y) && passes(y, x) }
	// Identical listings would hide a failure that is not in the elements.
	listed := func(x, y lowp.Matrix) bool {
		return x.CheckHost() == nil && y.CheckHost() == nil && passes(x, x) && passes(y, y) && !equal(x, y)
	}
	return cmp.Options{
		cmp.FilterValues(listed, cmp.Transformer("Elements", list)),
		cmp.FilterValues(func(x, y lowp.Matrix) bool { return !listed(x, y) }, cmp.Comparer(equal)),
		cmp.Transformer("Parts", partsOf),
		equate[float64](equal), equate[float32](equal), equate[float16.Float16](equal), equate[bf16.BF16](equal),
		equate[fp8.E4M3](equal), equate[fp8.E5M2](equal), equate[fp8.E4M3FNUZ](equal), equate[fp8.E5M2FNUZ](equal),
		equate[fp8.HiF8](equal), equate[fp8.E8M0](equal), equate[fp6.E2M3](equal), equate[fp6.E3M2](equal),
		equate[fp4.E2M1](equal), equate[fp4.E1M2](equal), equate[fp4.E2M1x2](equal), equate[fp4.E1M2x2](equal),
	}
}

func equate[T lowp.Element](equal func(x, y lowp.Matrix) bool) cmp.Option {
	return cmp.Comparer(func(x, y T) bool { return equal(row([]T{x}), row([]T{y})) })
}

// parts is a block-scaled matrix with its fields in view.
type parts struct {
	Codes, Scales lowp.Matrix
	Block         mx.Block
	Global        float32
	Divides       bool
}

func partsOf(m mx.Matrix) parts {
	global, divides := m.Global()
	return parts{m.Codes(), m.Scales(), m.Block(), global, divides}
}

// listing is a matrix as a diff shows it.
type listing struct {
	Shape    string
	Elements []string
}

func list(m lowp.Matrix) listing {
	l := listing{Shape: m.String()}
	for i := range m.Rows() * m.Cols() {
		row, col := i/m.Cols(), i%m.Cols()
		code, _ := m.Code(row, col) // m has been checked
		value, _ := m.At(row, col)
		l.Elements = append(l.Elements, fmt.Sprintf("(%d, %d) %#x %v", row, col, code, value))
	}
	return l
}
