package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/lowp/lowp/golden"
)

// The streaming command and the golden take the same flags, and must give the same bytes.
func TestQuantizeAgreesWithItsGolden(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, flags := range []string{
		"--to mx-e3m4 --round stochastic --seed 7", "--to nvfp4 --profile flashinfer --global-scale 300", "--to nvfp4 --search --amax 9",
		"--to scaled-i8 --profile aiter", "--to mxfp8 --profile compressed-tensors", "--to scaled-e4m3 --block tensor --global-scale 0.5",
	} {
		runJSON[golden.QuantizeManifest](t, words("golden quantize --shape 26x96 -o case "+flags)...)
		runJSON[struct{}](t, words("quantize case/x.bin:bf16:26x96 -o codes.bin --scales scales.bin "+flags)...)
		for _, name := range []string{"codes.bin", "scales.bin"} {
			got, err := os.ReadFile(name)
			if want, _ := os.ReadFile("case/" + name); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s: %s differs: %v", flags, name, err)
			}
		}
		runJSON[struct{}](t, words("check case .")...)
	}
}

func TestQuantizerFlagsThatCannotGoTogether(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, want := range map[string]string{
		"--to mxfp8 --profile flashinfer":      "serves nvfp4",
		"--to mxfp8 --global-scale 2":          "no global scale",
		"--to nvfp4 --global-scale 0":          "not a positive",
		"--to nvfp4 --search --round rtz":      "rounding to nearest",
		"--to mxfp8 --groups 3,20":             "must hold all",
		"--to mxfp8 --input x.npy --shape 2x2": "--input cannot go with",
		"--to mxfp8 --groups 3,2":              "its entry in Ends is 2",
	} {
		mustFail(t, want, words("golden quantize -o case "+line)...)
	}
}
