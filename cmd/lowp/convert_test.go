package main

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/tensorio"
)

// words splits a command line at its spaces.
func words(line string) []string { return strings.Fields(line) }

func saveTensor(t *testing.T, path string, m lowp.Matrix, shape ...int) {
	t.Helper()
	if err := tensorio.Save(path, "x", m, shape); err != nil {
		t.Fatal(err)
	}
}

func TestConvert(t *testing.T) {
	t.Chdir(t.TempDir())
	saveMatrix(t, "x.npy", lowp.MatrixOf(2, 3, []float32{1, 1.0625, 500, -6, float32(math.NaN()), 40000}))
	saveMatrix(t, "d.npy", lowp.MatrixOf(1, 1, []float64{-431.99999999999994}))
	writeFile(t, "ones.bin", bytes.Repeat(binary.LittleEndian.AppendUint16(nil, 0x3F80), 8))
	for line, want := range map[string][]byte{
		"x.npy --to e4m3": {0x38, 0x38, 0x7F, 0xCC, 0x7F, 0x7F},
		"x.npy --to float8_e4m3fn --round rna --saturate":        {0x38, 0x39, 0x7E, 0xCC, 0x7F, 0x7E},
		"x.npy --to e4m3 --profile ascend --round rup":           {0x38, 0x38, 0x7E, 0xCC, 0x00, 0x7E},
		"x.npy --to e4m3 --profile ascend --saturate=false":      {0x38, 0x38, 0x7F, 0xCC, 0x7F, 0x7F},
		"x.npy --to i16 --profile ascend":                        {1, 0, 1, 0, 0xF4, 1, 0xFA, 0xFF, 0, 0, 0x40, 0x9C},
		"x.npy --to i16 --profile ascend --saturate --round rup": {1, 0, 2, 0, 0xF4, 1, 0xFA, 0xFF, 0, 0, 0xFF, 0x7F},
		"x.npy --to e2m1":                                          {0x22, 0x07, 0x0F, 0x07},
		"x.npy --to e4m3 --valid 1x2":                              {0x38, 0x38, 0, 0, 0, 0},
		"d.npy --to e4m3":                                          {0xFD},
		"ones.bin:bf16:2x4 --to e2m1 --valid 1x3":                  {0x22, 0x02, 0, 0},
		"ones.bin:bf16:2x4 --to e2m1 --valid 1x3 --profile ascend": {0x22, 0, 0, 0},
	} {
		mustRun(t, words("convert -o out.bin "+line)...)
		if got := readFile(t, "out.bin"); !bytes.Equal(got, want) {
			t.Errorf("%s wrote % X, want % X", line, got, want)
		}
	}
	r := runJSON[convertReport](t, words("convert x.npy --to e4m3 --counts -o out.bin")...)
	if *r.Counts != (cvt.Counts{Inexact: 3, Overflow: 2, NaN: 1}) || r.Rounding != lowp.NearestEven {
		t.Errorf("got %+v with %+v", r, r.Counts)
	}
}

func TestShapeSurvives(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, shape := range [][]int{{}, {5}, {2, 3, 5}, {2, 1, 3, 33}, {0, 4}, {3, 0}} {
		rows, cols := 1, 1
		for _, d := range shape {
			rows, cols = rows*cols, d
		}
		want := slices.Repeat([]float32{1.5}, rows*cols)
		saveTensor(t, "x.npy", lowp.MatrixOf(rows, cols, want), shape...)
		for _, line := range []string{
			"convert x.npy --to e1m2 -o a.safetensors", "quantize a.safetensors --to mxfp4 -o b.safetensors",
			"quantize b.safetensors --to mxfp6-e2m3 --block 32x1 -o c.safetensors", "dequantize c.safetensors -o y.npy",
		} {
			mustRun(t, words(line)...)
		}
		got, err := matarg.Read(t.Context(), "y.npy")
		values, _ := lowp.Elements[float32](got.Matrix)
		if err != nil || !slices.Equal(got.Shape, shape) || !slices.Equal(values, want) {
			t.Errorf("shape %v came back as %v: %v, %v", shape, got.Shape, values, err)
		}
	}
}

func TestConvertErrors(t *testing.T) {
	t.Chdir(t.TempDir())
	saveMatrix(t, "x.npy", lowp.MatrixOf(1, 2, []float32{1, 2}))
	mustRun(t, words("quantize x.npy --to mxfp8 -o q.safetensors")...)
	for line, want := range map[string]string{
		"--to e4m3 -o y.bin":                        "missing argument IN",
		"x.npy -o y.bin":                            "missing --to TYPE",
		"x.npy --to mxfp4 -o y.bin":                 "lowp quantize",
		"x.npy --to e4m3 --valid 2x2 -o y.bin":      "not inside 1x2",
		"x.npy --to e2m1 --profile ascend -o y.bin": "no conversion",
		"x.npy --to e4m3 -o ./x.npy":                "same file",
		"x.npy --to e4m3 -o no/y.bin":               "cannot write no/y.bin",
		"x.npy --to e4m3 -o y.gguf":                 "writes raw",
		"q.safetensors --to bf16 -o y.bin":          "dequantise it first",
	} {
		mustFail(t, want, words("convert "+line)...)
	}
	if left, _ := os.ReadDir("."); len(left) != 2 {
		t.Errorf("the folder holds %v", left)
	}
}

// numpy has no BF16 or FP8, so lowp's own .npy outputs come back as integers.
func TestUntypedCodesGetAHint(t *testing.T) {
	t.Chdir(t.TempDir())
	saveMatrix(t, "x.npy", lowp.MatrixOf(1, 1, []float32{1}))
	mustRun(t, words("convert x.npy --to bf16 -o codes.npy")...)
	for arg, want := range map[string]bool{"codes.npy": true, "codes.npy:u16": false, "codes.npy:bf16": false, "x.npy": false} {
		if r := run(t, "convert", arg, "--to", "f32", "-o", "y.npy", "--json"); r.status != exitOK ||
			strings.Contains(r.stderr, "add :TYPE") != want || strings.Contains(r.stdout, "add :TYPE") != want {
			t.Errorf("%s: %+v", arg, r)
		}
	}
	mustFail(t, "FILE.npy:bf16", words("gemm x.npy x.npy --bias codes.npy -o y.npy")...)
	mustFail(t, "FILE.npy:bf16", words("identify x.npy x.npy codes.npy")...)
	mustFail(t, "lowp gemm: bad type", words("gemm x.npy x.npy --out-type i8 -o y.npy")...)

	saveMatrix(t, "row.npy", lowp.MatrixOf(1, 32, slices.Repeat([]float32{1}, 32)))
	mustRun(t, words("quantize row.npy --to nvfp4 -o codes.npy --scales scales.npy")...)
	mustFail(t, "for NVFP4", words("dequantize codes.npy:e2m1 --scales scales.npy -o y.npy")...)
}
