package gemm_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/gemm"
)

// An H100's FP8 accumulator has 14 bits, so it stops counting at 16384 unless the kernel promotes.
func ExampleChip() {
	const k = 20000
	ones := lowp.MatrixOf(1, k, slices.Repeat([]fp8.E4M3{fp8.E4M3One}, k))
	for _, chip := range []gemm.Chip{{Name: "h100"}, {Name: "h100", Promote: 128}} {
		d := make([]float32, 1)
		err := gemm.Mul(context.Background(), lowp.MatrixOf(1, 1, d), ones, ones, gemm.Options{TransB: true, Accumulate: chip})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(chip, d[0])
	}
	// Output:
	// h100 16384
	// h100,promote=128 20000
}

func ExampleCompareBound() {
	a := lowp.MatrixOf(1, 3, []float32{1e8, 1, -1e8})
	b := lowp.MatrixOf(3, 1, []float32{1, 1, 1})
	for _, got := range []float32{0, 1, 1000} { // two orders of summation, and a bug
		d := lowp.MatrixOf(1, 1, []float32{got})
		report, err := gemm.CompareBound(context.Background(), d, a, b, gemm.Options{}, gemm.Accumulator{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(got, report.Outside == 0)
	}
	// Output:
	// 0 true
	// 1 true
	// 1000 false
}

func ExampleIdentify() {
	const k = 20000
	ones := lowp.MatrixOf(1, k, slices.Repeat([]fp8.E4M3{fp8.E4M3One}, k))
	d := lowp.MatrixOf(1, 1, []float32{16384})
	found, err := gemm.Identify(context.Background(), d, ones, ones, gemm.Options{TransB: true}, gemm.IdentifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, match := range found.Matches {
		fmt.Println(match.Accumulation)
	}
	// Output:
	// ada
	// h100
}
