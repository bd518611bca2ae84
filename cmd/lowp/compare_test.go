package main

import (
	"bytes"
	"encoding/json"
	"image/png"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp4"
)

// saveCompared writes want.npy, and results that differ from it in one element.
func saveCompared(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, last := range map[string]float32{"want.npy": 6, "same.bin": 6, "ulp.npy": 6 + 0x1p-21, "far.npy": 6.25, "nan.npy": float32(math.NaN())} {
		saveMatrix(t, name, lowp.MatrixOf(2, 3, []float32{1, 2, 3, 4, 5, last}))
	}
	saveMatrix(t, "minus-nan.npy", lowp.MatrixOf(2, 3, []float32{1, 2, 3, 4, 5, math.Float32frombits(0xFFC00000)}))
	saveMatrix(t, "f64.npy", lowp.MatrixOf(2, 3, []float64{1, 2, 3, 4, 5, 6}))
}

func checkVerdicts(t *testing.T, statusByLine map[string]int) {
	t.Helper()
	for line, want := range statusByLine {
		r := run(t, strings.Fields("compare "+line)...)
		if r.status != want || r.stderr != "" || !strings.HasPrefix(r.stdout, []string{"PASS", "FAIL"}[want]) {
			t.Errorf("compare %s: %+v, want status %d", line, r, want)
		}
	}
}

func TestCompareVerdicts(t *testing.T) {
	saveCompared(t)
	checkVerdicts(t, map[string]int{
		"same.bin:f32:2x3 want.npy":                   exitOK,
		"ulp.npy want.npy":                            exitMismatch,
		"ulp.npy want.npy --ulp 0":                    exitMismatch,
		"ulp.npy want.npy --ulp 1":                    exitOK,
		"far.npy want.npy --rtol 0.04":                exitMismatch,
		"far.npy want.npy --rtol 0.04 --atol 0.02":    exitOK,
		"far.npy want.npy --atol 2^-2":                exitOK,
		"far.npy want.npy --mere 2^-7":                exitMismatch,
		"far.npy want.npy --mere 0.05":                exitOK,
		"ulp.npy want.npy --tolerance mere":           exitOK,
		"far.npy want.npy --tolerance pingpong-fp8":   exitOK,
		"far.npy want.npy --tolerance pingpong-bf16":  exitMismatch,
		"far.npy want.npy --tolerance abs --atol 0.3": exitOK,
		"nan.npy want.npy --atol 1e30":                exitMismatch,
		"nan.npy want.npy --tolerance abs":            exitMismatch,
		"nan.npy want.npy --tolerance abs --lenient":  exitOK,
		"nan.npy minus-nan.npy":                       exitMismatch,
		"nan.npy minus-nan.npy --any-nan":             exitOK,
		"nan.npy minus-nan.npy --any-nan --rtol 1e-3": exitOK,
		"nan.npy want.npy --valid 2x2":                exitOK,
		"nan.npy want.npy --valid 2x3":                exitMismatch,
		"want.npy f64.npy --rtol 0":                   exitOK,
	})
}

func TestCompareRefusals(t *testing.T) {
	saveCompared(t)
	for line, want := range map[string]string{
		"f64.npy":                             "needs one type",
		"same.bin:f32:3x2":                    "shape of its transpose",
		"absent.npy":                          "absent.npy",
		"far.npy --ulp 1 --rtol 1":            "--rtol does not go with --ulp 1",
		"far.npy --tolerance mere --atol 1":   "--atol does not go with",
		"far.npy --tolerance mixed --atol 1":  "takes no atol",
		"far.npy --tolerance abs --atol 0":    "above 0",
		"far.npy --tolerance loose":           "pingpong-fp8",
		"far.npy --lenient":                   "needs --tolerance",
		"far.npy --mere 0":                    "--ulp 0",
		"far.npy --rtol nan":                  "finite number",
		"far.npy --ulp -1":                    "whole number",
		"far.npy --worst 0":                   "at least 1",
		"far.npy --valid 3x3":                 "not inside",
		"far.npy --valid 1x1 --layout nz":     "--valid does not go",
		"same.bin:f32:2x1x3 --valid 1x3":      "not the stack",
		"far.npy --c0 8":                      "need --layout",
		"same.bin:f32:2x3 --png ./same.bin":   "same file as an input",
		"far.npy[0] --png far.npy":            "same file as an input",
		"far.npy --layout nz":                 "--want-layout nd",
		"same.bin:f32:2x3 --want-layout nz":   "padded to 16x8",
		"far.npy --png absent/folder/map.png": "absent",
	} {
		mustFail(t, want, strings.Fields("compare want.npy "+line)...)
	}
	mustFail(t, "got is [3 2 1]", "compare", "same.bin:f32:3x2x1", "same.bin:f32:2x3x1")
}

func TestCompareJSONAndPNG(t *testing.T) {
	saveCompared(t)
	result := run(t, "compare", "nan.npy", "want.npy", "--json", "--png", "map.png")
	var r struct {
		Pass      bool
		NonFinite int `json:"non_finite"`
		MERE      string
		Worst     []struct {
			Row, Col int
			Got      string
			WantCode string `json:"want_code"`
		}
	}
	if err := json.Unmarshal([]byte(result.stdout), &r); err != nil || result.status != exitMismatch || r.Pass || r.NonFinite != 1 || r.MERE != "NaN" {
		t.Fatalf("%v in %+v", err, result)
	}
	if w := r.Worst[0]; w.Row != 1 || w.Col != 2 || w.Got != "NaN" || w.WantCode != "0x40C00000" {
		t.Errorf("the worst is %+v", w)
	}
	picture, err := png.Decode(bytes.NewReader(readFile(t, "map.png")))
	if err != nil || picture.Bounds().Dx() != 48 || picture.At(0, 0) == picture.At(47, 31) {
		t.Errorf("the map is wrong: %v", err)
	}
}

func TestCompareLayouts(t *testing.T) {
	saveCompared(t)
	mustRun(t, "layout", "want.npy", "--to", "nz", "-o", "nz.bin")
	mustRun(t, "layout", "want.npy", "--to", "nz", "-o", "nz.npy")
	mustRun(t, "layout", "far.npy", "--to", "nz", "-o", "far.bin")
	mustRun(t, "layout", "want.npy", "--to", "zz", "--pad-cols", "64", "-o", "wide.bin")
	dirty := readFile(t, "nz.bin")
	copy(dirty[3*4:], slices.Repeat([]byte{0xFF}, 5*4)) // the padding of row 0
	writeFile(t, "dirty.bin", dirty)
	saveMatrix(t, "fp4.npy", lowp.MatrixOf(1, 3, []fp4.E2M1{1, 2, 3}))
	mustRun(t, "layout", "fp4.npy:e2m1", "--to", "nz", "-o", "fp4.bin")
	checkVerdicts(t, map[string]int{
		"dirty.bin:f32:16x8 nz.bin:f32:16x8":                                   exitMismatch,
		"dirty.bin:f32:2x3 nz.bin:f32:2x3 --layout nz":                         exitOK,
		"dirty.bin:f32:16x8 nz.npy --layout nz --shape 2x3":                    exitOK,
		"nz.npy want.npy --layout nz --want-layout nd":                         exitOK,
		"dirty.bin:f32:2x3 nz.npy --layout nz":                                 exitOK,
		"nz.npy dirty.bin:f32:2x3 --layout nz":                                 exitOK,
		"fp4.npy:e2m1 fp4.npy:e2m1 --layout nd --shape 1x3":                    exitOK,
		"want.npy nz.npy --want-layout nz":                                     exitOK,
		"far.bin:f32:2x3 want.npy --layout nz --want-layout nd":                exitMismatch,
		"wide.bin:f32:2x3 want.npy --layout zz --pad-cols 64 --want-layout nd": exitOK,
		"fp4.bin:e2m1:1x3 fp4.npy:e2m1 --layout nz --want-layout nd":           exitOK,
	})
	mustFail(t, "neither of the matrix nor of the file", words("compare nz.bin:f32:3x2 want.npy --layout nz --want-layout nd")...)
}

func TestCompareQuantised(t *testing.T) {
	saveCompared(t)
	mustRun(t, words("quantize want.npy --to mxfp8 -o fp8.safetensors")...) // holds 1 to 6 exactly
	mustRun(t, words("quantize want.npy --to mxfp4 -o fp4.safetensors")...) // makes 4 of the 5
	checkVerdicts(t, map[string]int{
		"fp8.safetensors want.npy":                 exitOK,
		"fp4.safetensors want.npy":                 exitMismatch,
		"fp4.safetensors fp8.safetensors --ulp 0":  exitMismatch,
		"fp4.safetensors fp8.safetensors --atol 1": exitOK,
	})
	mustFail(t, "--ulp 0", "compare", "fp4.safetensors", "fp8.safetensors")
}
