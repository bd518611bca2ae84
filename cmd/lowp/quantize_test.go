package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/tensorio"
)

func floatsOf(t *testing.T, arg string) []float32 {
	t.Helper()
	values, err := lowp.Elements[float32](loadMatrix(t, arg))
	if err != nil {
		t.Fatal(err)
	}
	return values
}

// tableJSON is the report of quantize and dequantize, as a script would read it.
type tableJSON struct {
	Tensors []struct {
		Name, Action, To, Note string
		BytesOut               int64   `json:"bytes_out"`
		SQNR                   any     `json:"sqnr_db"`
		Clipped                int64   `json:"clipped"`
		GlobalScale            float32 `json:"global_scale"`
	}
	Warnings []string
}

func (r tableJSON) actions() string {
	var lines []string
	for _, t := range r.Tensors {
		lines = append(lines, t.Name+" "+t.Action)
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

// saveModel writes float32 tensors of the given shapes that hold 1.5 throughout.
func saveModel(t *testing.T, path string, shapes map[string][2]int) {
	t.Helper()
	var contents tensorio.Contents
	for name, shape := range shapes {
		contents.Entries = append(contents.Entries, tensorio.Entry{Name: name, Shape: shape[:], Type: lowp.F32})
	}
	w, err := tensorio.Create(path, contents)
	for name, s := range shapes {
		if err == nil {
			err = w.Write(name, 0, lowp.MatrixOf(s[0], s[1], slices.Repeat([]float32{1.5}, s[0]*s[1])))
		}
	}
	if err != nil || w.Commit() != nil {
		t.Fatal("cannot write", path, err)
	}
}

func TestQuantizeToRawFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	x := make([]float32, 33)
	x[0], x[1], x[32] = 500, 1, 0.25
	saveMatrix(t, "x.npy", lowp.MatrixOf(1, 33, x))
	line := runJSON[tableJSON](t, words("quantize x.npy --to mxfp8 -o codes.bin --scales scales.bin")...).Tensors[0]
	codes, scales := readFile(t, "codes.bin"), readFile(t, "scales.bin")
	if !bytes.Equal(codes, slices.Concat([]byte{0x7E, 0x38}, make([]byte, 30), []byte{0x78})) || !bytes.Equal(scales, []byte{127, 117}) {
		t.Errorf("codes % X, scales %v", codes, scales)
	}
	if want := 10 * math.Log10((500*500+1+0.0625)/(52*52)); math.Abs(line.SQNR.(float64)-want) > 1e-4 || line.Clipped != 1 || line.BytesOut != 35 {
		t.Errorf("got %+v, want an SQNR of %v", line, want)
	}
	mustRun(t, words("dequantize codes.bin:e4m3:1x33 --scales scales.bin:u8:2 -o y.npy")...)
	if x[0] = 448; !slices.Equal(floatsOf(t, "y.npy"), x) {
		t.Errorf("decoded %v", floatsOf(t, "y.npy"))
	}

	// NVFP4's global scale goes through the report.
	line = runJSON[tableJSON](t, words("quantize x.npy --to nvfp4 -o codes.npy --scales scales.npy")...).Tensors[0]
	mustRun(t, words(fmt.Sprint("dequantize codes.npy:e2m1 --scales scales.npy -o y.npy --global-scale ", line.GlobalScale))...)
	mustFail(t, "codes.npy:e4m3", words("quantize codes.npy --to mxfp4 -o q.safetensors")...)
	mustRun(t, words("quantize codes.npy:u8 --to mxfp4 -o q.safetensors")...)
	mustRun(t, words("quantize x.npy --to nvfp4 -o q.safetensors")...)
	mustRun(t, words("dequantize q.safetensors -o z.npy")...)
	if got := floatsOf(t, "y.npy"); !slices.Equal(got, floatsOf(t, "z.npy")) || math.Abs(float64(got[0])-500) > 1e-3 {
		t.Errorf("decoded %v", got)
	}
}

func TestQuantizeSelectsByPattern(t *testing.T) {
	t.Chdir(t.TempDir())
	saveModel(t, "m.safetensors", map[string][2]int{"a/up.weight": {2, 32}, "a/up_bias": {2, 32}, "head.weight": {2, 32}, "odd.weight": {2, 33}})
	for flags, want := range map[string]string{
		"":                             "a/up.weight quantized, a/up_bias copied, head.weight quantized, odd.weight quantized",
		"--exclude head --drop odd":    "a/up.weight quantized, a/up_bias copied, head.weight copied, odd.weight dropped",
		"--include *up* --include odd": "a/up.weight quantized, a/up_bias quantized, head.weight copied, odd.weight quantized",
		"--convention gpt-oss":         "a/up.weight quantized, a/up_bias copied, head.weight quantized, odd.weight copied",
	} {
		if got := runJSON[tableJSON](t, words("quantize m.safetensors --to mxfp4 -o q.safetensors "+flags)...).actions(); got != want {
			t.Errorf("%q: got %s", flags, got)
		}
	}
	if r := run(t, words("quantize m.safetensors --to mxfp4 --exclude haed -o q.safetensors")...); r.status != exitOK || !strings.Contains(r.stderr, `warning: the pattern "haed"`) {
		t.Errorf("%+v", r)
	}
}

func TestQuantizeErrorsLeaveNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	saveModel(t, "m.safetensors", map[string][2]int{"a": {2, 32}, "b": {2, 33}})
	saveMatrix(t, "nan.npy", lowp.MatrixOf(1, 2, []float32{1, float32(math.NaN())}))
	for line, want := range map[string]string{
		"m.safetensors:a --to mxfp4 -o q.bin":                                                "name a file for the scales",
		"m.safetensors:a --to mxfp4 -o q.bin --scales ./q.bin":                               "same file",
		"m.safetensors:a --to mxfp4 -o q.bin --scales no/s.bin":                              "cannot write no/s.bin",
		"m.safetensors:a --to mxfp4 -o m.safetensors":                                        "same file",
		"m.safetensors:b --to mxfp4 --convention gpt-oss -o q.safetensors":                   "whole blocks of 32",
		"m.safetensors --to mxfp4 -o q.npy":                                                  "only safetensors can hold 2",
		"m.safetensors --to mxfp4 -o .":                                                      "not empty",
		"m.safetensors --to mxfp4 --include c -o q.safetensors":                              "matches no tensor",
		"m.safetensors --to mxfp4 --exclude [a -o q.safetensors":                             "syntax error",
		"m.safetensors --to mxfp4 --exclude * -o q.safetensors":                              "nothing to quantise",
		"m.safetensors --to mxfp4 --block 0x32 -o q.safetensors":                             "not a block",
		"m.safetensors --to mxfp8 --convention deepseek -o q.safetensors":                    "deepseek holds",
		"m.safetensors --to nvfp4 --rule ceil -o q.safetensors":                              "no rule",
		"m.safetensors --to nvfp4 --convention modelopt --recipe compressed-tensors -o out/": "must match",
		"nan.npy --to nvfp4 -o q.safetensors":                                                "nan.npy: bad value",
	} {
		mustFail(t, want, words("quantize "+line)...)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var stderr strings.Builder
	if status := execute(ctx, words("quantize m.safetensors --to mxfp4 -o out/"), io.Discard, &stderr); status != exitError || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("interrupted: status %d, %s", status, &stderr)
	}
	if left, _ := os.ReadDir("."); len(left) != 2 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestDequantizeReportsItsRounding(t *testing.T) {
	t.Chdir(t.TempDir())
	saveMatrix(t, "x.npy", lowp.MatrixOf(1, 2, []float32{131072, 3}))
	mustRun(t, words("quantize x.npy --to mxfp8-e5m2 -o q.safetensors")...)
	line := runJSON[tableJSON](t, words("dequantize q.safetensors --to f16 --saturate -o y.bin")...).Tensors[0]
	if got := readFile(t, "y.bin"); !bytes.Equal(got, []byte{0xFF, 0x7B, 0, 0x42}) || line.Clipped != 1 || math.Abs(line.SQNR.(float64)-6.0164) > 1e-3 {
		t.Errorf("wrote % X and reported %+v", got, line)
	}
}

func TestDequantizeSampleCheckpoints(t *testing.T) {
	out := t.TempDir() + "/whole.safetensors"
	var done string
	for _, row := range vectors.Table(t, "files/cases.tsv") {
		if row["tensor"] == "-" || strings.HasPrefix(row["tensor"], "blk.0.attn_k") { // the latter leaves its global scale out
			continue
		}
		if done != row["file"] {
			done = row["file"]
			// Most of the files have no such tensor, and get a warning.
			if r := run(t, "dequantize", vectors.Path(t, "files/"+done), "--drop", "blk.0.attn_v", "-o", out); r.status != exitOK {
				t.Fatalf("%s: %+v", done, r)
			}
		}
		mustRun(t, "dequantize", out+":"+row["tensor"], "-o", out+".bin")
		want := vectors.Values[float32](t, "files/"+row["expected"])[128/4:]
		if got := floatsOf(t, fmt.Sprint(out, ".bin:f32:", len(want))); !slices.EqualFunc(got, want, func(a, b float32) bool { return a == b || a != a && b != b }) {
			t.Errorf("%s:%s differs", done, row["tensor"])
		}
	}
}

func TestQuantizeAWholeModel(t *testing.T) {
	t.Chdir(t.TempDir())
	saveModel(t, "m.safetensors", map[string][2]int{"a.weight": {2, 32}, "b.weight": {2, 32}})
	const line = "quantize m.safetensors --to mxfp4 --override b=scaled-e4m3/row"
	dry := runJSON[tableJSON](t, words(line+" --dry-run")...)
	mustRun(t, words(line+" --dry-run -o q.safetensors")...)
	if left, _ := os.ReadDir("."); len(left) != 1 {
		t.Errorf("a dry run left %v", left)
	}
	for i, done := range runJSON[tableJSON](t, words(line+" -o q.safetensors")...).Tensors {
		want := map[string]string{"a.weight": "mxfp4", "b.weight": "scaled-e4m3/1xwhole"}[done.Name]
		if done.To != want || done.BytesOut != dry.Tensors[i].BytesOut {
			t.Errorf("did %+v, and foretold %+v", done, dry.Tensors[i])
		}
	}
	mustFail(t, "PATTERN=FORMAT", words(line+" --override mxfp8 --dry-run")...)
	mustRun(t, words("compare q.safetensors m.safetensors --rtol 1e-6")...)
	mustRun(t, words("quantize m.safetensors --to mxfp4 --drop b -o short.safetensors")...)
	if r := run(t, words("compare short.safetensors m.safetensors")...); r.status != 1 || !strings.Contains(r.stdout, "missing") {
		t.Errorf("%+v", r)
	}
}
