package golden_test

import (
	"fmt"
	"log"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
)

func ExampleCompare() {
	want := lowp.MatrixOf(2, 2, []float32{1, 2, 3, 5})
	got := lowp.MatrixOf(2, 2, []float32{1, 3, 2, 5})
	report, err := golden.Compare(got, want, golden.CompareOptions{Tolerance: golden.Close{Rtol: 1e-3}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
	// Output:
	// FAIL: 2x2 f32, rtol 0.001, atol 0: 2 of 4 elements fail
	// 2 different, 2 outside; largest error 1 absolute, 0.5 relative, 4194304 ULP
	// the failures lie in rows 0 to 1, columns 0 to 1
	// likely cause: got holds the 2x2 transpose of want
	//
	// row  col  got            want           ULP
	// 0    1    0x40400000  3  0x40000000  2  4194304
	// 1    0    0x40000000  2  0x40400000  3  4194304
	//
	// ULP              elements
	// 0                2  ####################
	// 4194304-8388607  2  ####################
}
