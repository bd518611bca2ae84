package main

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

func TestGoldenMatmulFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	r := run(t, words(`golden matmul --json -m 3 -n 5 -k 70 --type mxfp8 --b-type nvfp4 --fill normal --a-fill integer:0:3
		--seed 9 --rule rceil --recipe torchao --trans-a --a-layout zn --a-c0 16 --a-scale-layout scale-a-dn --b-block 2x16 --b-scale-layout 128x4
		--pad-k 64 --alpha 0 --beta 2 --bias --out-type bf16 --out-layout nz --round rtz --saturate --epilogue cshuffle -o case`)...)
	var got golden.MatmulManifest
	if err := json.Unmarshal([]byte(r.stdout), &got); err != nil {
		t.Fatalf("%v in %+v", err, r)
	}
	integer, _ := golden.ParseFill("integer:0:3")
	normal, _ := golden.ParseFill("normal")
	want, err := golden.Matmul{
		M: 3, N: 5, K: 70, Seed: 9, PadK: 64, Alpha: new(float32(0)), Beta: 2, Bias: true,
		A:       golden.MatmulOperand{Format: mx.FP8, Rule: mx.RCeil, Fill: integer, Transpose: true, Layout: layout.ZN, C0: 16, ScaleLayout: layout.ScaleADN},
		B:       golden.MatmulOperand{Format: mx.NVFP4, Recipe: mx.TorchAO, Fill: normal, Block: mx.Block{Rows: 2, Cols: 16}, ScaleLayout: layout.Scale128x4},
		OutType: lowp.BF16, OutLayout: layout.NZ, Rounding: lowp.TowardZero, Saturate: true, Epilogue: gemm.CShuffle,
	}.Write(t.Context(), "want")
	if err != nil || len(got.Files) != 8 || !slices.Equal(got.Files, want.Files) ||
		!bytes.Equal(readFile(t, "case/manifest.json"), readFile(t, "want/manifest.json")) {
		t.Errorf("got %+v, want %+v: %v", got, want, err)
	}
	mixed := runJSON[golden.MatmulManifest](t, words("golden matmul -m 1 -n 1 -k 32 --a-type bf16 --b-type mxfp4 --profile ascend -o mixed")...)
	if mixed.Parameters.B.Recipe != mx.Ascend {
		t.Errorf("beside a plain A, B is %+v", mixed.Parameters.B)
	}
	chip := runJSON[golden.MatmulManifest](t, words("golden matmul -m 1 -n 1 -k 256 --type e4m3 --accumulate h100 --promote 128 -o chip")...)
	if acc := chip.Parameters.Accumulate; acc != (gemm.Chip{Name: "h100", Promote: 128}) {
		t.Errorf("the accumulation is %v", acc)
	}
}

// The files are arguments that the other commands read.
func TestGoldenMatmulAgreesWithGemm(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, line := range []string{
		"golden matmul -m 9 -n 21 -k 97 --type mxfp4 --b-layout zn --b-scale-layout scale-nn --pad-k 64 --bias --out-layout nz-acc -o tiled",
		"golden matmul -m 9 -n 21 -k 97 --type mxfp4 --bias -o plain",
		"layout tiled/b.bin:e2m1:97x21 --from zn --pad-rows 64 -o b.bin",
		"layout tiled/b_scales.bin:e8m0:4x21 --from scale-nn -o b_scales.bin",
		"gemm plain/a.bin:e2m1:9x97 b.bin:e2m1:97x21 --a-scales plain/a_scales.bin:e8m0:9x4 --b-scales b_scales.bin:e8m0:4x21 " +
			"--bias plain/bias.bin:f32:1x21 --accumulate exact -o d.bin",
		"compare d.bin:f32:9x21 plain/golden.bin:f32:9x21",
		"layout d.bin:f32:9x21 --to nz-acc -o d.nz.bin",
	} {
		mustRun(t, words(line)...)
	}
	if !bytes.Equal(readFile(t, "d.nz.bin"), readFile(t, "tiled/golden.bin")) {
		t.Error("the tiled golden differs")
	}
}

func TestGoldenMatmulPreset(t *testing.T) {
	t.Chdir(t.TempDir())
	cases := runJSON[presetListReport](t, "golden", "matmul", "--preset", "pingpong", "--fnuz", "--list").Cases
	if len(cases) != 24 || cases[23].Type != lowp.E4M3FNUZ || cases[0].Type != lowp.BF16 {
		t.Errorf("the cases are %+v", cases)
	}
	out := mustRun(t, "golden", "matmul", "--preset", "pingpong", "--list", "--case", "fp8_300x4096x4096,bf16_16x4096x4096")
	if strings.Count(out, "\n") != 2 || !strings.Contains(out, "M=300") {
		t.Errorf("two cases are listed as\n%s", out)
	}
}

func TestGoldenRunsAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	const matmul = "golden matmul -n 2 -k 2 --type bf16 -o build/case -m "
	mustRun(t, words(matmul+"2 --bias")...)
	writeFile(t, "build/case/got.bin", nil)
	mustRun(t, words(matmul+"016")...)
	if left, _ := os.ReadDir("build/case"); len(left) != 5 || len(readFile(t, "build/case/golden.bin")) != 16*2*4 {
		t.Errorf("the second run left %v", left)
	}
	for _, name := range []string{"first", "second"} {
		writeFile(t, "build/cases.csv", []byte("case_name,M,N,K\n"+name+",2,2,2\n"))
		mustRun(t, words("golden ltmatmul build/cases.csv -o build")...)
	}
	if left, _ := os.ReadDir("build"); len(left) != 4 || left[3].Name() != "second" {
		t.Errorf("the second run left %v", left)
	}
	mustFail(t, "manifest.json is not from an earlier run", words("golden ltmatmul build/cases.csv -o build/case")...)
}

func TestGoldenMatmulErrors(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "a.bin", []byte("keep"))
	const small = "-m 1 -n 1 -k 1 -o out --type "
	for want, line := range map[string]string{
		"give -m, -n and -k":         "-m 1 -n 1 --type f32 -o out",
		"give --type":                "-m 1 -n 1 -k 1 --a-type f32 -o out",
		"missing --output":           "--preset pingpong",
		"nor of the block-scaled":    small + "mxfp5",
		"differ between machines":    small + "f32 --accumulate fast",
		"needs a chip":               small + "f32 --promote 128",
		"is a plain type":            small + "f32 --rule ceil",
		"--fnuz needs --preset":      small + "e4m3 --fnuz",
		"cannot go with --preset":    "--preset pingpong -k 8 -o out",
		"no case \"x\"":              "--preset pingpong --case x -o out",
		"--case: the name is empty":  "--preset pingpong --case= -o out",
		"a.bin is not as an earlier": small + "f32 -o .",
		"nz is a layout of data":     small + "mxfp8 --a-scale-layout nz",
		"--c-fill needs":             small + "f32 --c-fill normal",
		"the other operand's scale":  small + "mxfp8 --b-scale-layout scale-zz",
	} {
		mustFail(t, want, words("golden matmul "+line)...)
	}
	mustFail(t, "missing command", "golden")
	mustFail(t, "unknown command", "golden", "matmal")
	if left, _ := os.ReadDir("."); len(left) != 1 {
		t.Errorf("failures left %v", left)
	}
}
