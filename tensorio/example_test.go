package tensorio_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Two experts are written one at a time as gpt-oss stores them. The second is
// then read back and multiplied, with nothing said about its format.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "model.safetensors")

	w, err := tensorio.Create(path, tensorio.Contents{Entries: []tensorio.Entry{
		{Name: "experts", Shape: []int{2, 3, 32}, Format: mx.FP4, Convention: tensorio.GPTOSS},
	}})
	check(err)
	defer func() { check(w.Close()) }()
	for expert, value := range []float32{0.5, 3} {
		q, err := mx.Quantize(lowp.MatrixOf(3, 32, slices.Repeat([]float32{value}, 3*32)), mx.FP4, mx.Options{})
		check(errors.Join(err, w.Write("experts", 3*expert, q)))
	}
	check(w.Commit())

	file, err := tensorio.Open(path)
	check(err)
	defer func() { check(file.Close()) }()
	experts, err := file.Tensor("experts")
	check(err)
	second, err := experts.Index(1)
	check(err)
	weight, err := second.ReadOperand()
	check(err)

	x, y := slices.Repeat([]float32{1}, 32), make([]float32, 3)
	check(gemm.Mul(context.Background(), lowp.MatrixOf(1, 3, y), lowp.MatrixOf(1, 32, x), weight, gemm.Options{TransB: true}))
	fmt.Println(experts.Format(), experts.Shape(), y)
	// Output: mxfp4 [2 3 32] [96 96 96]
}
