// Kernel makes a golden for an MXFP8 matmul kernel and checks the kernel's output.
// Only files pass between the three steps, so each can run on another machine.
//
//	go run ./examples/kernel make case
//	go run ./examples/kernel run case got.bin    # or run-faulty
//	go run ./examples/kernel check case got.bin
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// testCase describes the kernel's buffers. Its shape leaves partial tiles.
var testCase = golden.Matmul{
	M: m, N: n, K: k, Bias: true,
	A:         golden.MatmulOperand{Format: mx.FP8},
	B:         golden.MatmulOperand{Format: mx.FP8, Transpose: true},
	OutLayout: layout.NZAcc,
}

// tolerance allows for float32 sums, since the golden is the true value rounded once.
var tolerance = golden.Close{Rtol: 1e-5, Atol: 1e-3}

// check compares a kernel's raw output with the golden in dir. The manifest
// gives its type, shape and layout.
func check(dir, output string) (golden.Report, error) {
	manifest, err := golden.ReadMatmulManifest(dir)
	if err != nil {
		return golden.Report{}, err
	}
	file, err := manifest.File("golden.bin")
	if err != nil {
		return golden.Report{}, err
	}
	want, err := file.Read(dir)
	if err != nil {
		return golden.Report{}, err
	}
	got, err := file.ReadResult(output)
	if err != nil {
		return golden.Report{}, err
	}
	return golden.Compare(got, want, golden.CompareOptions{Tolerance: tolerance, Worst: 3})
}

// step runs one of the steps, and reports whether it passed.
func step(ctx context.Context, args ...string) (bool, error) {
	switch {
	case len(args) == 2 && args[0] == "make":
		_, err := testCase.Write(ctx, args[1])
		return err == nil, err
	case len(args) == 3 && (args[0] == "run" || args[0] == "run-faulty"):
		err := runKernel(args[1], args[2], args[0] == "run-faulty")
		return err == nil, err
	case len(args) == 3 && args[0] == "check":
		report, err := check(args[1], args[2])
		if err == nil {
			fmt.Println(report)
		}
		return report.Pass, err
	}
	return false, fmt.Errorf("%q is none of: make DIR, run DIR OUTPUT, run-faulty DIR OUTPUT, check DIR OUTPUT", args)
}

func main() {
	log.SetFlags(0)
	switch passed, err := step(context.Background(), os.Args[1:]...); {
	case err != nil:
		log.Print(err)
		os.Exit(2)
	case !passed:
		os.Exit(1)
	}
}
