package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

// output runs a command line, and returns the raw file that it writes.
func output(t *testing.T, line string) []byte {
	t.Helper()
	mustRun(t, words(line+" -o output.bin")...)
	return readFile(t, "output.bin")
}

func TestRowRanges(t *testing.T) {
	enterExampleFolder(t)
	all := readFile(t, "got.bin")
	for arg, rows := range map[string][2]int{
		"got.bin:f32:40x70[0:16]": {0, 16}, "got.npy[16:]": {16, 40}, "got.npy[:3,:]": {0, 3}, "got.npy[-2:]": {38, 40}, "got.npy[5:5]": {5, 5},
		"got.npy[8:][2:4]": {10, 12}, "got.bin:f32:4x10x70[1:3]": {10, 30}, "got.bin:f32:4x10x70[2,1:3]": {21, 23}, "got.bin:f32:2800[70:140]": {1, 2},
	} {
		if got := output(t, "convert "+arg+" --to f32"); !bytes.Equal(got, all[rows[0]*280:rows[1]*280]) {
			t.Errorf("%s is not rows %v", arg, rows)
		}
	}
	for arg, want := range map[string]string{
		"got.npy[0:41]": "outside shape", "got.npy[9:3]": "backwards", "got.npy[0:8:2]": "no steps", "got.npy[:,0:8]": "ranges of columns",
		"got.npy[0:99999999999999999999]": "outside shape", "got.npy[0:8]:f32": "the type comes before", "got.npy[0:8": "does not end in",
		"absent.bin:f32:4x4[0:2]": "absent.bin: ", "got.nz.bin:f32:48x80[0:16] --from nz-acc": "a range cannot pick them",
	} {
		mustFail(t, want, words("layout "+arg+" --to nd -o o.bin")...)
	}
}

// A range of codes has the values of those rows, or is refused.
func TestRowRangesKeepTheirScales(t *testing.T) {
	enterExampleFolder(t)
	for _, c := range []struct {
		format, scales string
		height         int
	}{{"mxfp8", "e8m0:40x3", 1}, {"mxfp8 --block 32x1", "e8m0:2x70", 32}, {"scaled-e4m3 --block 8x35", "f32:5x2", 8}, {"scaled-e4m3 --block row", "f32:40", 1}} {
		mustRun(t, words("quantize got.npy -o q.safetensors --to "+c.format)...)
		mustRun(t, words("quantize got.npy -o codes.bin --scales scales.bin --to "+c.format)...)
		all := output(t, "dequantize q.safetensors")
		_, block, _ := strings.Cut(c.format, " ")
		for _, rows := range [][2]int{{0, 32}, {32, 40}, {33, 35}, {4, 36}} {
			codes := fmt.Sprintf("codes.bin:e4m3:40x70[%d:%d] --scales scales.bin:%s", rows[0], rows[1], c.scales)
			cut := fmt.Sprintf("[%d:%d]", rows[0]/c.height, (rows[1]+c.height-1)/c.height)
			aligned := c.height == 1 || rows[0] != 4
			for args, mustWork := range map[string]bool{
				fmt.Sprintf("q.safetensors:tensor[%d:%d]", rows[0], rows[1]): true,
				codes + " " + block: aligned, codes + cut: aligned, codes: false, codes + "[0:1] " + block: false,
			} {
				r := run(t, words("dequantize "+args+" -o o.bin")...)
				if r.status == exitOK && !bytes.Equal(readFile(t, "o.bin"), all[rows[0]*280:rows[1]*280]) || r.status != exitOK && mustWork {
					t.Errorf("%s: %+v", args, r)
				}
			}
		}
	}
}

func TestPaddedScales(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "a.bin", bytes.Repeat([]byte{0x38}, 4*96))
	writeFile(t, "s.bin", bytes.Repeat([]byte{127, 127, 127, 0}, 4))
	for line, want := range map[string]string{
		"dequantize a.bin:e4m3:4x96 --scales s.bin:e8m0:4x4":                         "add --block 1x32",
		"gemm a.bin:e4m3:4x96 a.bin:e4m3:96x4 --b-scales s.bin:e8m0:4x4":             "add --b-block 32x1",
		"dequantize a.bin:e4m3:4x96 --scales s.bin:e8m0:2x8":                         "any other block with --block",
		"dequantize a.bin:e4m3:2x2x96[1] --scales s.bin:e8m0:2x2x4 --block 1x32":     "needs one too",
		"dequantize a.bin:e4m3:2x3x64 --scales a.bin:e8m0:2x96x2 --block 1x32":       "do not fit",
		"dequantize a.bin:e4m3:2x2x96[1] --scales s.bin:f32:2x1x2":                   "needs one too",
		"dequantize a.bin:e4m3:384[32:64] --scales s.bin:e8m0:16[1:2] --block 1x32 ": "a vector's elements",
	} {
		mustFail(t, want, words(line+" -o o.bin")...)
	}
	if got := output(t, "dequantize a.bin:e4m3:4x96 --scales s.bin:e8m0:4x4 --block 1x32"); !bytes.Equal(got, bytes.Repeat([]byte{0, 0, 0x80, 0x3F}, 4*96)) {
		t.Error("the advice does not give ones")
	}
}

func TestFilesUnderOtherNames(t *testing.T) {
	enterExampleFolder(t)
	for name, content := range map[string][]byte{
		"x.dat": readFile(t, "x.npy"), "model.sft": readFile(t, "model.safetensors"), "raw.npy": readFile(t, "got.bin"), "x.safetensors": readFile(t, "x.npy"),
		"table.csv": []byte("1.5,2\n3,4\n"), "model.pt": []byte("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."),
	} {
		writeFile(t, name, content)
	}
	for arg, usual := range map[string]string{"x.dat": "x.npy", "x.safetensors": "x.npy", "model.sft:up.weight[1]": "model:up.weight[1]", "raw.npy:f32:40x70": "got.npy"} {
		if !bytes.Equal(output(t, "convert "+arg+" --to f32"), output(t, "convert "+usual+" --to f32")) {
			t.Errorf("%s differs from %s", arg, usual)
		}
	}
	for arg, want := range map[string]string{
		"table.csv": "CSV", "model.pt": "PyTorch", "model.pt:weight": "PyTorch", "x.dat:f32:8x256": "has a header", "got.bin": "as in got.bin:f32:64x128",
		"got.bin:fp8:160x70": "e4m3 or e5m2", "got.bin:mxfp4:320x70": "its codes alone are e2m1",
	} {
		mustFail(t, want, "convert", arg, "--to", "f32", "-o", "o.bin")
	}
}

func TestTextTakenAsRawIsWarnedOf(t *testing.T) {
	enterExampleFolder(t)
	writeFile(t, "digits.txt", bytes.Repeat([]byte("1 2 3 4\n"), 64))
	writeFile(t, "digits.dat", readFile(t, "digits.txt"))
	writeFile(t, "x.dat", readFile(t, "x.npy"))
	const text = "digits.txt:f16:4x64 "
	for line, want := range map[string]string{
		"convert " + text + "--to f32 -o o.bin": "text", "compare " + text + text: "text", "inspect digits.dat:u8:512": "text", "inspect x.dat:f32:2080": "header",
		"layout " + text + "--from dn -o o.bin": "text", "gemm " + text + text + "--trans-b -o o.bin": "text",
		"quantize " + text + "--to mxfp8 -o o.safetensors": "text",

		"convert x.npy --to f32 -o out.csv": "raw", "gemm x.npy w.npy --trans-b -o d.TXT": "raw", "layout x.npy --to nz -o x.pt": "raw",
		"quantize x.npy --to mxfp8 -o o.bin --scales s.csv": "raw", "dequantize x.npy -o o.tsv": "raw",
	} {
		r := run(t, words(line+" --json")...)
		if r.status != exitOK || strings.Count(r.stderr, "warning: ") != 1 || !strings.Contains(r.stderr, want) || !strings.Contains(r.stdout, "\"warnings\": [\n") {
			t.Errorf("%s: %+v", line, r)
		}
	}
	writeFile(t, "positive.bin", bytes.Repeat([]byte("8@,D; H<"), 8)) // values from 0.125 to 4 in E4M3
	mustRun(t, words("convert positive.bin:e4m3:8x8 --to f32 -o o.bin")...)
}

func TestNoInputIsOverwritten(t *testing.T) {
	enterExampleFolder(t)
	writeFile(t, "model-fp8/config.json", []byte(`{"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}`))
	writeFile(t, "model-fp8/model.safetensors.index.json", []byte(`{"weight_map": {"up.weight": "model.safetensors"}}`))
	const weight = "model-fp8:up.weight "
	for _, target := range []string{"config.json", "model.safetensors", "model.safetensors.index.json"} {
		for _, line := range []string{
			"dequantize " + weight + "-o", "dequantize model-fp8/model.safetensors:up.weight -o", "quantize " + weight + "--to mxfp8 -o o.bin --scales",
			"gemm x.npy " + weight + "--trans-b -o", "compare x.npy " + weight + "--png", "convert " + weight + "--to f32 -o", "layout " + weight + "--to nz -o",
			"dequantize x.npy --scales " + weight + "-o", "gemm x.npy w.npy --trans-b --bias " + weight + "-o",
		} {
			mustFail(t, "the same file as an input", words(line+" model-fp8/./"+target)...)
		}
	}
	mustRun(t, words("golden quantize --shape 8x64 --to mxfp4 -o case")...)
	mustFail(t, "the same file as an input", words("golden quantize --input case/x.bin:bf16:8x64[0:2] --to mxfp4 -o case")...)
}

func TestVagueNamesPointToWhatWorks(t *testing.T) {
	enterExampleFolder(t)
	for line, want := range map[string]string{
		"convert x.npy --to fp8 -o o.bin":             "write e4m3 or e5m2",
		"quantize x.npy --to FP8 -o o.safetensors":    "write scaled-e4m3 or mxfp8",
		"quantize x.npy --to fp4 -o o.safetensors":    "write mxfp4 or nvfp4",
		"gemm x.npy w.npy --out-type float8 -o o.bin": "write e4m3 or e5m2",
		"inspect fp8":                       "e4m3 or e5m2",
		"convert x.npy --to bf16 -o x.gguf": "only lowp quantize writes GGUF",
		"gemm absent.npy w.npy -o d.npz":    "writes raw, .npy and .safetensors",
	} {
		mustFail(t, want, words(line)...)
	}
}

func TestAFolderIsNotTakenForAType(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("split", 0o777); err != nil {
		t.Fatal(err)
	}
	if r := run(t, "inspect", "split"); r.status != exitError || strings.Contains(r.stderr, "bad type") {
		t.Errorf("%+v", r)
	}
	writeFile(t, "split/model.gguf", ggufOfZeros("weight"))
	if out := mustRun(t, "inspect", "split"); !strings.Contains(out, "weight") {
		t.Errorf("the folder's listing is %s", out)
	}
}
