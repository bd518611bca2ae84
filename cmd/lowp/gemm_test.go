package main

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/vectors"
)

func TestGemm(t *testing.T) {
	t.Chdir(t.TempDir())
	saveMatrix(t, "a.npy", lowp.MatrixOf(2, 2, []float32{1, 2, 3, 4}))
	saveTensor(t, "v.npy", lowp.MatrixOf(1, 2, []float32{10, 20}), 2)
	saveTensor(t, "stack.npy", lowp.MatrixOf(4, 2, []float32{0, 0, 0, 0, 0, 1, 1, 0}), 2, 2, 2)
	mustRun(t, words("quantize a.npy --to mxfp4 -o a.safetensors")...)
	// Ones, in two blocks along K whose scales are 1 and 2, and then 4 and 8.
	writeFile(t, "ones.bin", bytes.Repeat([]byte{0x38}, 128))
	writeFile(t, "ones4.bin", bytes.Repeat([]byte{0x22}, 64))
	writeFile(t, "s.bin", []byte{127, 128, 129, 130})
	writeFile(t, "st.bin", []byte{127, 129, 128, 130})
	writeFile(t, "padded.bin", []byte{127, 128, 0xFF, 0xFF, 129, 130, 0xFF, 0xFF})
	const a, at = "ones.bin:e4m3:2x64 ", "ones.bin:e4m3:64x2 "
	for line, want := range map[string][]float32{
		"a.npy a.safetensors":                         {7, 10, 15, 22},
		"a.npy a.safetensors:tensor --trans-b":        {5, 11, 11, 25},
		"a.npy a.npy --trans-a --accumulate exact":    {10, 14, 14, 20},
		"a.npy a.npy --c a.npy --bias v.npy":          {18, 32, 28, 46},
		"a.npy a.npy --c a.npy --alpha 0 --beta -0.5": {-0.5, -1, -1.5, -2},
		"a.npy a.npy --row-scale v.npy":               {70, 100, 300, 440},
		"a.npy stack.npy[1]":                          {2, 1, 4, 3},
		"v.npy a.npy":                                 {70, 100},

		a + "ones4.bin:e2m1:64x2 --a-scales s.bin:e8m0:2x2 --b-scales st.bin:e8m0:2x2":                       {160, 640, 640, 2560},
		at + "ones4.bin:e2m1:2x64 --trans-a --trans-b --a-scales st.bin:u8:2x2 --b-scales s.bin:e8m0:2x2":    {160, 640, 640, 2560},
		a + at + "--a-scales padded.bin:e8m0:2x4 --a-block 1x32":                                             {96, 96, 384, 384},
		a + at + "--a-scales v.npy --b-scales v.npy":                                                         {6400, 12800, 12800, 25600},
		"ones4.bin:e2m1:2x64 " + at + "--a-scales ones.bin:e4m3:16x8 --a-block 1x16 --a-global-divisor 0.25": {256, 256, 256, 256},
	} {
		mustRun(t, words("gemm -o d.npy "+line)...)
		if got := floatsOf(t, "d.npy"); !slices.Equal(got, want) {
			t.Errorf("%s gave %v, want %v", line, got, want)
		}
	}

	saveMatrix(t, "c.npy", lowp.MatrixOf(2, 2, []float32{1, 1, 1, 1}))
	mustRun(t, words("gemm a.npy a.npy --c c.npy -o c.npy")...)
	if got := floatsOf(t, "c.npy"); !slices.Equal(got, []float32{8, 11, 16, 23}) {
		t.Errorf("C was updated to %v", got)
	}

	mustRun(t, words("convert a.npy --to f64 -o f64.npy")...)
	mustRun(t, words("convert a.npy --to bf16 -o bf16.npy")...)
	for line, want := range map[string]string{
		a + a: "they would with --trans-b",
		a + at + "--a-scales padded.bin:e8m0:2x4": "blocks of 1x32 would need 2x2",
		"a.npy a.npy --beta 2":                    "needs --c",
		"a.npy stack.npy":                         "stack.npy[0]",
		"a.safetensors a.npy --a-scales v.npy":    "scales of its own",
		"a.npy a.npy --b-global-scale 2":          "needs a file of scales",
		"a.npy a.npy --accumulate slow":           "slow",
		"a.npy a.npy --out-type i8":               "an integer D needs operands of i8",
		"a.npy f64.npy":                           "only an exact product takes it",
		"a.npy bf16.npy":                          "bf16.npy:bf16",
		"d.npy a.npy":                             "same file",
	} {
		mustFail(t, want, words("gemm -o d.npy "+line)...)
	}
}

func TestGemmOutputRounding(t *testing.T) {
	t.Chdir(t.TempDir())
	saveMatrix(t, "x.npy", lowp.MatrixOf(1, 1, []float32{257}))
	saveMatrix(t, "one.npy", lowp.MatrixOf(1, 1, []float32{1}))
	for flags, want := range map[string]float64{
		"--out-type bf16":                                    256,
		"--out-type bf16 --round rup":                        258,
		"--out-type bf16 --bias one.npy":                     258,
		"--out-type bf16 --bias one.npy --epilogue cshuffle": 256,
		"--out-type e4m3 --alpha 2 --saturate":               448,
		"--out-type e2m1":                                    6,
	} {
		mustRun(t, words("gemm x.npy one.npy -o d.safetensors "+flags)...)
		if got, _ := loadMatrix(t, "d.safetensors:tensor").At(0, 0); got != want {
			t.Errorf("%s gave %v, want %v", flags, got, want)
		}
	}
}

func TestRealWeightsEndToEnd(t *testing.T) {
	const rows, k = 512, 128
	file := vectors.Path(t, "files/real_weights.safetensors")
	a, b := floatsOf(t, file+":lstm_cell.weight_ih"), floatsOf(t, file+":lstm_cell.weight_hh")
	out := t.TempDir() + "/"
	// Each operand's own error is 3.1% in MXFP8 and 12% in MXFP4, and the two add in quadrature.
	for format, most := range map[string]float64{"mxfp8": 0.05, "mxfp4": 0.18} {
		mustRun(t, "quantize", file, "--to", format, "-o", out+"q.safetensors")
		mustRun(t, "gemm", out+"q.safetensors:lstm_cell.weight_ih", out+"q.safetensors:lstm_cell.weight_hh", "--trans-b", "-o", out+"d.npy")
		var signal, noise float64
		for i, got := range floatsOf(t, out+"d.npy") {
			var want float64
			for j := range k {
				want += float64(a[i/rows*k+j]) * float64(b[i%rows*k+j])
			}
			signal, noise = signal+want*want, noise+(float64(got)-want)*(float64(got)-want)
		}
		relative := math.Sqrt(noise / signal)
		if t.Logf("%s: relative error %.4f", format, relative); !(relative <= most) {
			t.Errorf("%s: the error is above %v", format, most)
		}
	}
}
