package main

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func folderNames(t *testing.T) (names string) {
	t.Helper()
	entries, err := os.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		names += e.Name() + " "
	}
	return names
}

func TestSlipsAreNamedAndWriteNothing(t *testing.T) {
	enterExampleFolder(t)
	before := folderNames(t)
	const convert, gemm = "convert x.npy --to e4m3 ", "gemm x.npy w.npy --trans-b -o d.npy "
	for line, want := range map[string]string{
		"covert x.npy --to e4m3":  `lowp: unknown command "covert"; did you mean convert?`,
		"version":                 "did you mean --version?",
		"golden tvct -o out":      "did you mean tcvt?",
		"help nothing":            `unknown command "nothing"`,
		"help golden nothing":     `unknown command "nothing"`,
		"completion csh":          "none of bash, zsh, fish, powershell",
		"convert x.npy":           "missing --to TYPE and --output FILE",
		"inspect e4m4":            `"e4m4" is none of f64`,
		"inspect e4m3 1 2":        `unexpected argument "2"`,
		"golden ltmatmul . -o lt": "ltmatmul: .: ",

		convert + "-o":                        "--output needs a value",
		convert + "-o --json":                 "the name is missing before --json",
		convert + "-output=o.bin":             "needs two dashes",
		convert + "-out=o.bin":                "needs two dashes",
		convert + "--out o.bin":               "did you mean --output?",
		convert + "-o o.bin:e4m3:8x256":       "a file's name alone",
		convert + "-o o.safetensors:w":        "a file's name alone",
		convert + "-o o.npy[0:8]":             "a file's name alone",
		convert + "-o model":                  "it names a folder",
		convert + "-o ./x.npy":                "the same file as an input",
		convert + "-o o.bin --saturate false": "--FLAG=false",
		convert + "-o o.bin --saturate=off":   `--saturate: "off" is not true or false`,
		convert + "-o o.bin --workers two":    `--workers: "two" is not a whole number`,
		convert + "-o o.bin --workers -1":     `--workers: "-1" is not a whole number of at least 0`,

		convert + "-o o.bin --workers 9223372036854775808": "too large",

		gemm + "--c=":          "--c: the name is empty",
		gemm + "--trans_a":     "did you mean --trans-a?",
		gemm + "--alpha 1e-50": "outside the range of float32",
		gemm + "--alpha 2^200": "outside the range of float32",
		gemm + "--alpha 1,5":   "not a number such as",

		"gemm absent.npy w.npy -o absent/d.npy":                      "cannot write absent/d.npy",
		"compare x.npy w.npy --png=":                                 "--png: the name is empty",
		"compare got.bin:40x70:f32 want.npy":                         "as in got.bin:f32:40x70",
		`compare C:\data\got.bin:f32:4x4 want.npy`:                   `C:\data\got.bin: `,
		"quantize x.npy --to e4m3 -o q.safetensors":                  "needs lowp convert",
		"quantize x.npy --to mxfp4 -o q.bin --scales s.bin:e8m0:8x8": "a file's name alone",
		"quantize model --to mxfp4 --include= -o q":                  "--include: the name is empty",
		"dequantize x.npy --to mxfp4 -o d.npy":                       "needs lowp quantize",
	} {
		mustFail(t, want, words(line)...)
	}
	if after := folderNames(t); after != before {
		t.Errorf("the folder had %s\nand has %s", before, after)
	}
}

func TestNumbersAreSpeltAlike(t *testing.T) {
	t.Chdir(t.TempDir())
	p := runJSON[matmulReport](t, words("golden matmul -m 010 -n 0x10 -k 1 --type f32 --alpha 2^-3 --beta -2^2 --seed 18446744073709551615 -o g")...).Parameters
	if p.M != 10 || p.N != 16 || *p.Alpha != 0.125 || p.Beta != -4 || p.Seed != math.MaxUint64 {
		t.Errorf("%+v", p)
	}
}

func TestOutputThatIsStandardOutput(t *testing.T) {
	enterExampleFolder(t)
	log, err := os.Create("log")
	if err != nil {
		t.Fatal(err)
	}
	stdout := os.Stdout
	os.Stdout = log
	r := run(t, words("convert x.npy --to e4m3 -o log")...)
	os.Stdout = stdout
	if log.Close() != nil || r.status != exitError || !strings.Contains(r.stderr, "carries the report") {
		t.Errorf("%+v", r)
	}
}

func TestInterruptionWritesNothing(t *testing.T) {
	enterExampleFolder(t)
	before := folderNames(t)
	ctx, interrupt := context.WithCancelCause(t.Context())
	interrupt(errors.New("a signal"))
	for _, line := range []string{
		"convert x.npy --to e4m3 -o o.bin", "quantize model --to mxfp4 -o q", "dequantize model-fp8 -o o.safetensors",
		"gemm x.npy w.npy --trans-b -o d.npy", "layout x.npy --to nz -o o.bin", "compare x.npy w.npy --png o.png", "inspect x.npy",
		"golden tcvt -o g", "golden ltmatmul cases.csv -o g", "golden matmul -m 1 -n 1 -k 1 --type f32 -o g",
	} {
		var out strings.Builder
		if status := execute(ctx, words(line), &out, &out); status != exitError || !strings.HasSuffix(out.String(), ": interrupted\n") {
			t.Errorf("%s: status %d: %s", line, status, &out)
		}
	}
	if after := folderNames(t); after != before {
		t.Errorf("the folder had %s\nand has %s", before, after)
	}
}

func TestInterruptionEndsAWaitForInput(t *testing.T) {
	silent, writer := io.Pipe()
	defer func() { _ = writer.Close() }()
	ctx, interrupt := context.WithCancel(t.Context())
	var cmd cobra.Command
	cmd.SetIn(silent)
	cmd.SetContext(ctx)
	_, err := readText(&cmd, "-", func(in io.Reader) ([]byte, error) {
		interrupt()
		return io.ReadAll(in)
	})
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
