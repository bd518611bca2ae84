package lowptest_test

import (
	"fmt"

	"github.com/google/go-cmp/cmp"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/lowptest"
)

// printer stands in for a *testing.T.
type printer struct{}

func (printer) Helper()                           {}
func (printer) Errorf(format string, args ...any) { fmt.Printf(format, args...) }

func ExampleEqualSlices() {
	var t printer
	lowptest.EqualSlices(t, []fp8.E4M3{fp8.E4M3One, fp8.E4M3Max}, []fp8.E4M3{fp8.E4M3One, fp8.E4M3NaN})
	// Output:
	// FAIL: 1x2 e4m3, every bit: 1 of 2 elements fail
	// 1 different, 1 outside, 1 with NaN or Inf
	// likely cause: got saturates and want does not: each failure is the largest value against Inf or NaN
	//
	// row  col  got        want       ULP
	// 0    1    0x7e  448  0x7f  NaN  -
	//
	// ULP         elements
	// 0           1  ####################
	// NaN or Inf  1  ####################
}

func ExampleConverted() {
	var t printer
	const away = fp8.E4M3(0x39) // 1.125
	lowptest.Converted(t, away, float32(1.0625), lowp.Mode{})
	// Output:
	// f32 0x3f880000 (1.0625) to e4m3: got 0x39 (1.125), want 0x38 (1)
	// the input is a tie between 1 and 1.125
	// got would be right with Rounding rna or Rounding rup or Rounding odd
}

func ExampleEquate() {
	got, want := []fp8.E4M3{fp8.E4M3One.NextUp()}, []fp8.E4M3{fp8.E4M3One}
	fmt.Println(cmp.Equal(got, want), cmp.Equal(got, want, lowptest.Equate(golden.ULP(1))))
	// Output: false true
}
