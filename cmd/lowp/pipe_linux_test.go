package main

import (
	"bytes"
	"strings"
	"testing"
)

// Each script must leave in got what the same command leaves there when given files.
func TestPipesGiveWhatFilesGive(t *testing.T) {
	enterExampleFolder(t)
	mustRun(t, words("quantize x.npy --to mxfp8 -o codes.bin --scales scales.bin")...)
	const convert, gemm = "convert x.npy --to bf16", "gemm x.npy w.npy --trans-b"
	const dequantize = "dequantize codes.bin:e4m3:8x256 --scales scales.bin:e8m0:8x8"
	for _, c := range []struct{ withFiles, script string }{
		{convert, "cat x.npy | lowp convert - --to bf16 -o - | cat >got"},
		{convert, "cat x.npy | lowp convert /dev/stdin --to bf16 -o /dev/stdout | cat >got"},
		{convert, "lowp convert --to bf16 - -o - <x.npy >got"},
		{convert, "lowp convert x.npy --to f64 -o -.npy | lowp convert - --to bf16 -o got"},
		{convert, "lowp convert x.npy --to f64 -o - | lowp convert -:f64:8x256 --to bf16 -o got"},
		{convert, "lowp convert 'x.npy[:3]' --to bf16 -o - >got; cat x.npy | lowp convert '-[3:]' --to bf16 -o /dev/stdout >>got"},
		{gemm, "cat x.npy | { cat w.npy | lowp gemm /dev/fd/3 - --trans-b -o got; } 3<&0"},
		{"gemm model:up.weight model:embed.weight --trans-b", "cat model.safetensors | lowp gemm -:up.weight /dev/stdin:embed.weight --trans-b -o got"},
		{"layout want.npy --to nd", "cat got.nz.bin | lowp layout -:f32:40x70 --from nz-acc -o got"},
		{dequantize, "cat scales.bin | lowp dequantize codes.bin:e4m3:8x256 --scales -:e8m0:8x8 -o got"},
		{dequantize, "cat x.npy | lowp quantize - --to mxfp8 -o - | lowp dequantize - -o - >got"},
		{dequantize, "lowp quantize x.npy --to mxfp8 -o - --scales s.bin >c.bin; lowp dequantize c.bin:e4m3:8x256 --scales s.bin:e8m0:8x8 -o got"},
	} {
		mustRun(t, words(c.withFiles+" -o want")...)
		writeFile(t, "got", nil)
		if r := shell(t, c.script).wait(); r.status != exitOK || !bytes.Equal(readFile(t, "got"), readFile(t, "want")) {
			t.Errorf("%s: %+v", c.script, r)
		}
	}
}

func TestReportsAndRefusalsOnPipes(t *testing.T) {
	enterExampleFolder(t)
	before := folderNames(t)
	for script, want := range map[string]string{
		"cat model.gguf | lowp inspect - >&2":                         "blk.0.ffn_up.weight",
		"cat got.bin | lowp compare -:f32:40x70 want.npy >&2":         "PASS",
		"lowp convert x.npy --to bf16 -o - --json | wc -c >&2":        "\"output\": \"-\"",
		"lowp compare x.npy w.npy --png - 2>/dev/null | od -c >&2":    "P   N   G",
		"lowp inspect /dev/zero:f32:4x4":                              "more than the 64 bytes",
		"lowp layout /dev/zero:f32:4x4 --from nz-acc -o o.bin":        "more than the 1024 bytes",
		"lowp inspect - </dev/zero":                                   "as in -:f32:64x128",
		"true | lowp inspect -":                                       "it is empty",
		"printf 123 | lowp convert -:f32:4x4 --to bf16 -o o.bin":      "3 bytes, but",
		"head -c 200 x.npy | lowp convert - --to bf16 -o o.bin":       "-: truncated",
		"lowp convert - --to bf16 -o x.npy <x.npy":                    "the same file as an input",
		"lowp quantize - --to mxfp8 -o o.bin --scales x.npy <x.npy":   "the same file as an input",
		"lowp quantize x.npy --to mxfp8 -o - --scales /dev/stdout":    "only one output",
		"lowp golden tcvt -o -":                                       "is a folder",
		"lowp convert x.npy --to bf16 -o -:bf16:8x256":                "-.npy",
		"cat x.npy | TMPDIR=absent lowp convert - --to bf16 -o o.bin": "absent",
	} {
		if r := shell(t, script).wait(); !strings.Contains(r.stderr, want) {
			t.Errorf("%s: %+v, want %q", script, r, want)
		}
	}
	if after := folderNames(t); after != before {
		t.Errorf("the folder had %s\nand has %s", before, after)
	}
}

func TestCheckKnowsAResultByItsContent(t *testing.T) {
	t.Chdir(t.TempDir())
	mustRun(t, words("golden matmul -m 5 -n 7 -k 32 --type e4m3 -o case")...)
	for _, script := range []string{
		"lowp gemm case -o - | lowp check case -", "lowp gemm case -o -.npy | lowp check case -",
		"lowp gemm case -o -.safetensors >got.dat; lowp check case got.dat", "lowp gemm case -o -.npy | lowp identify case /dev/stdin",
	} {
		if r := shell(t, script).wait(); r.status != exitOK {
			t.Errorf("%s: %+v", script, r)
		}
	}
}
