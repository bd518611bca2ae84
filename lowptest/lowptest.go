// Package lowptest helps to test code that uses lowp. It has assertions that
// explain a mismatch, an option for go-cmp, and generators for rapid that
// favour the values on which low-precision code goes wrong.
//
//	lowptest.Equal(t, got, want)                 // every bit
//	lowptest.Within(t, got, want, golden.ULP(1)) // or any other tolerance
//	lowptest.Converted(t, myCast(x), x, mode)    // one rounding, against lowp's
//	lowptest.Matmul(t, got, a, b, opt)           // a product, with no tolerance to choose
package lowptest

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
)

// TB is the part of [testing.TB] that an assertion uses. A *rapid.T has it too.
type TB interface {
	Helper()
	Errorf(format string, args ...any)
}

// Equal fails the test unless got and want have the same type, shape and bits.
// It reports whether they do, and lets the test go on.
func Equal(t TB, got, want lowp.Matrix) bool {
	t.Helper()
	return Within(t, got, want, golden.Bits{})
}

// Within is [Equal] with a tolerance. Its message is the [golden.Report].
func Within(t TB, got, want lowp.Matrix, tolerance golden.Tolerance) bool {
	t.Helper()
	report, err := golden.Compare(got, want, golden.CompareOptions{Tolerance: tolerance})
	switch {
	case err != nil:
		t.Errorf("cannot compare: %v", err)
	case !report.Pass:
		t.Errorf("%v", report)
	}
	return report.Pass
}

// EqualSlices is [Equal] for two slices, each taken as one row.
func EqualSlices[T lowp.Element](t TB, got, want []T) bool {
	t.Helper()
	return Equal(t, row(got), row(want))
}

// WithinSlices is [Within] for two slices, each taken as one row.
func WithinSlices[G, W lowp.Element](t TB, got []G, want []W, tolerance golden.Tolerance) bool {
	t.Helper()
	return Within(t, row(got), row(want), tolerance)
}

// row returns a view of all the elements in a slice: two to a value of packed FP4.
func row[T lowp.Element](values []T) lowp.Matrix {
	if lowp.TypeOf[T]().IsPacked() {
		return lowp.MatrixOf(1, 2*len(values), values)
	}
	return lowp.MatrixOf(1, len(values), values)
}
