package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/lowp/lowp"
)

func littleEndian(values []float32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // it fails only for types of no fixed size
	return data
}

func TestGemmGroups(t *testing.T) {
	t.Chdir(t.TempDir())
	rows := lowp.MatrixOf(4, 2, []float32{1, 2, 3, 4, 5, 6, 7, 8})
	stack := lowp.MatrixOf(4, 2, []float32{1, 0, 0, 1, 0, 2, 2, 0}) // one keeps a row, and one swaps and doubles it
	saveMatrix(t, "a.npy", rows)
	saveTensor(t, "batch.npy", rows, 2, 2, 2)
	saveTensor(t, "b.npy", stack, 2, 2, 2)
	saveMatrix(t, "flat.npy", stack)
	saveTensor(t, "ends.npy", lowp.MatrixOf(1, 2, []int64{1, 4}), 2)
	saveMatrix(t, "bias.npy", lowp.MatrixOf(2, 2, []float32{10, 20, 30, 40}))
	mustRun(t, words("quantize b.npy --to mxfp4 -o b.safetensors")...)
	writeFile(t, "ones.bin", bytes.Repeat([]byte{0x38}, 8))
	saveTensor(t, "tiles.npy", lowp.MatrixOf(2, 1, []float32{1, 10}), 2, 1, 1)
	for line, want := range map[string][]float32{
		"a.npy b.npy --groups 1,4":                          {1, 2, 8, 6, 12, 10, 16, 14},
		"a.npy flat.npy --groups ends.npy":                  {1, 2, 8, 6, 12, 10, 16, 14},
		"a.npy b.safetensors --trans-b --groups [1,4]":      {1, 2, 8, 6, 12, 10, 16, 14},
		"a.npy b.npy --group-counts 0,3 --accumulate exact": {4, 2, 8, 6, 12, 10, 0, 0},
		"a.npy b.npy --groups 1,3 --group-align 2":          {1, 2, 0, 0, 12, 10, 0, 0},
		"batch.npy b.npy --group-counts 1,2":                {1, 2, 0, 0, 12, 10, 16, 14},
		"batch.npy b.npy --bias bias.npy":                   {11, 22, 13, 24, 42, 50, 46, 54},

		"a.npy ones.bin:e4m3:2x2x2 --b-scales tiles.npy --b-block 128x128 --groups 2,4": {3, 3, 7, 7, 110, 110, 150, 150},
	} {
		mustRun(t, words("gemm -o d.bin "+line)...)
		if got := readFile(t, "d.bin"); !bytes.Equal(got, littleEndian(want)) {
			t.Errorf("%s gave %v, want %v", line, got, want)
		}
	}
	if r := runJSON[gemmReport](t, words("gemm batch.npy b.npy --group-counts 1,2 -o d.npy")...); fmt.Sprint(r.Groups) != "[{0 1} {2 2}]" {
		t.Errorf("got %+v", r)
	}
	mustRun(t, words("compare d.npy[0,0] a.npy[0]")...)
	for line, want := range map[string]string{
		"a.npy b.npy":                                 "give --groups",
		"a.npy b.npy --groups 1,2,4":                  "not a stack of 3",
		"a.npy b.npy --groups 3,1":                    "group 1 starts at row 3",
		"a.npy b.npy --groups 1,,4":                   "not a whole number",
		"a.npy b.npy --groups 1,4 --group-counts 1,3": "not both",
		"a.npy b.npy --groups ends.npy -o ends.npy":   "ends.npy",
	} {
		if !strings.Contains(line, "-o") {
			line += " -o d.npy"
		}
		mustFail(t, want, words("gemm "+line)...)
	}
}

func TestGemmOfIntegers(t *testing.T) {
	t.Chdir(t.TempDir())
	saveMatrix(t, "a.npy", lowp.MatrixOf(1, 2, []int8{-128, 127}))
	saveMatrix(t, "b.npy", lowp.MatrixOf(2, 1, []uint8{255, 1}))
	saveMatrix(t, "bias.npy", lowp.MatrixOf(1, 1, []int32{13}))
	saveMatrix(t, "scale.npy", lowp.MatrixOf(1, 1, []float32{0.001}))
	for flags, want := range map[string]float64{
		"--out-type i32 --bias bias.npy":                            -32500,
		"--accumulate int32":                                        -32513,
		"--out-type i8 --col-scale scale.npy --zero-point bias.npy": -20,
	} {
		mustRun(t, words("gemm a.npy b.npy -o d.npy "+flags)...)
		if got, err := loadMatrix(t, "d.npy").At(0, 0); got != want {
			t.Errorf("%s gave %v, want %v (%v)", flags, got, want, err)
		}
	}
	mustFail(t, "an integer D needs operands of i8", words("gemm scale.npy scale.npy --out-type i32 -o d.npy")...)
}
