package tensorio

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/mx"
)

// Codes of 1, 2 and 4 in E4M3.
const one, two, four uint8 = 0x38, 0x40, 0x48

// A sample is a file whose tensor "p.weight" has a value that a formula gives.
type sample struct {
	name, ext string
	data      []byte
	summary   string
	value     func(row, col int) float32
}

func samples() []sample {
	st := func(name, summary string, value func(row, col int) float32, parts ...stored) sample {
		return sample{name, ".safetensors", safetensorsOf("", parts...), summary, value}
	}
	// The byte 0xF2 holds 1 and then -6. Each row has two blocks, scaled by 1, 2, 4 and 8.
	fp4 := func(block int, global float32) func(row, col int) float32 {
		return func(row, col int) float32 {
			return []float32{1, -6}[col%2] * float32(int(1)<<(2*row+col/block)) * global
		}
	}
	pairs, e8m0, e4m3 := func(n int) []byte { return repeat(n, uint8(0xF2)) }, []byte{127, 128, 129, 130}, []byte{one, two, four, 0x50}
	fp8 := func(shape string, n int) stored { return stored{"p.weight", "F8_E4M3", shape, repeat(n, two)} }
	tiles := func(row, col int) float32 { return 2 * float32(1+row/128*2+col/128) }
	perRow := func(row, _ int) float32 { return 2 * float32(1+row) }
	floats := le([]float32{1, 2, 3, 4})
	nibbles := []float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}
	ramp := []byte{0xF0, 0xE1, 0xD2, 0xC3, 0xB4, 0xA5, 0x96, 0x87, 0x78, 0x69, 0x5A, 0x4B, 0x3C, 0x2D, 0x1E, 0x0F}
	nvfp4Block := le(e4m3, bytes.Repeat(ramp[:8], 4))
	return []sample{
		st("gpt-oss", "gpt-oss [2 1 64]", fp4(32, 1), stored{"p.weight_blocks", "U8", "2,1,2,16", pairs(64)}, stored{"p.weight_scales", "U8", "2,1,2", e8m0}),
		st("gpt-oss original", "gpt-oss-original [2 64]", fp4(32, 1), stored{"p.weight.scales", "U8", "2,2", e8m0}, stored{"p.weight.blocks", "U8", "2,2,16", pairs(64)}),
		st("ModelOpt MXFP4", "modelopt [2 64]", fp4(32, 1), stored{"p.weight", "U8", "2,32", pairs(64)}, stored{"p.weight_scale", "F8_E8M0", "2,2", e8m0}),
		st("ModelOpt NVFP4", "modelopt [2 32]", fp4(16, 4), stored{"p.weight", "U8", "2,16", pairs(32)},
			stored{"p.weight_scale", "F8_E4M3", "2,2", e4m3}, stored{"p.weight_scale_2", "F32", "", le(float32(4))}),
		st("compressed NVFP4", "compressed-tensors [2 32]", fp4(16, 0.25), stored{"p.weight_packed", "U8", "2,16", pairs(32)},
			stored{"p.weight_scale", "F8_E4M3", "2,2", e4m3}, stored{"p.weight_global_scale", "F32", "1", le(float32(4))}),
		st("ragged tiles", "deepseek [129 130]", tiles, fp8("129,130", 129*130), stored{"p.weight_scale_inv", "F32", "2,2", floats}),
		st("renamed tiles", "deepseek [129 130]", tiles, fp8("129,130", 129*130), stored{"p.scale", "F32", "2,2", floats}),
		st("stacked tiles", "deepseek [2 3 130]", func(row, col int) float32 { return tiles(row/3*128, col) },
			fp8("2,3,130", 6*130), stored{"p.weight_scale_inv", "F32", "2,1,2", floats}),
		st("per tensor", "modelopt [2 2 3]", func(int, int) float32 { return 6 }, fp8("2,2,3", 12), stored{"p.weight_scale", "F32", "", le(float32(3))}),
		st("per expert", "modelopt [4 2 3]", func(row, _ int) float32 { return perRow(row/2, 0) }, fp8("4,2,3", 24), stored{"p.weight_scale", "F32", "4", floats}),
		st("per row of a square", "modelopt [4 4]", perRow, fp8("4,4", 16), stored{"p.weight_scale", "F32", "4", floats}),
		st("per row in BF16", "compressed-tensors [2 5]", perRow, fp8("2,5", 10), stored{"p.weight_scale", "BF16", "2,1", le([]uint16{0x3F80, 0x4000})}),
		st("groups", "compressed-tensors [2 6]", func(row, col int) float32 { return tiles(row*128, col/3*128) }, fp8("2,6", 12), stored{"p.weight_scale", "F32", "2,2", floats}),
		{"F4 across rows", ".safetensors", safetensorsOf("", stored{"p.weight", "F4", "2,3", []byte{0x21, 0x43, 0x65}}), "native [2 3]",
			func(row, col int) float32 { return nibbles[1+3*row+col] }},
		{"GGUF MXFP4", ".gguf", ggufOf(nil, [][]byte{ggufTensor("p.weight", 39, 0, 32, 2)}, le(uint8(127), ramp, uint8(128), ramp)), "ggml [2 32]",
			func(row, col int) float32 { return nibbles[min(col, 31-col)] * float32(1+row) }},
		{"GGUF NVFP4 per expert", ".gguf", ggufOf(nil, [][]byte{ggufTensor("p.weight", 40, 0, 64, 1, 2), ggufTensor("p.scale", 0, 96, 2)},
			le(nvfp4Block, nvfp4Block, make([]byte, 24), []float32{1, 3})), "ggml [2 1 64]",
			func(row, col int) float32 {
				return nibbles[[]int{col % 8, 15 - col%8}[col%16/8]] * float32(int(1)<<(col/16)) * float32(1+2*row)
			}},
		{"Fortran order in a zip", ".npz", npzOf(zip.Deflate, npyOf(npyDict(">i2", "True", "(2, 3, 2)"),
			[]byte{0, 0, 0, 6, 0, 2, 0, 8, 0, 4, 0, 10, 0, 1, 0, 7, 0, 3, 0, 9, 0, 5, 0, 11}), "p.weight.npy"), "native [2 3 2]",
			func(row, col int) float32 { return float32(2*row + col) }},
	}
}

func (s sample) check(t *testing.T, tensor Tensor, firstRow int) {
	t.Helper()
	for i, got := range values(t, tensor) {
		if row, col := firstRow+i/tensor.Cols(), i%tensor.Cols(); got != s.value(row, col) {
			t.Fatalf("(%d, %d) is %v, want %v", row, col, got, s.value(row, col))
		}
	}
}

func TestConventions(t *testing.T) {
	for _, s := range samples() {
		t.Run(s.name, func(t *testing.T) {
			tensor := must(open(t, fileOf(t, "m"+s.ext, s.data)).Tensor("")) // the parts are one tensor
			if got := fmt.Sprint(tensor.Name(), " ", tensor.Convention(), tensor.Shape()); got != "p.weight "+s.summary {
				t.Errorf("got %s, want %s", got, s.summary)
			}
			s.check(t, tensor, 0)
			s.check(t, must(tensor.Band(1, tensor.Rows()-1)), 1)
			second := must(tensor.Index(1))
			s.check(t, second, second.Rows())
			if _, err := second.ReadOperand(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestStackWithoutOneGridMustBeIndexed(t *testing.T) {
	for _, s := range samples() {
		_, err := must(open(t, fileOf(t, "m"+s.ext, s.data)).Tensor("")).ReadOperand()
		if uneven := slices.Contains([]string{"stacked tiles", "per expert", "GGUF NVFP4 per expert"}, s.name); errors.Is(err, lowp.ErrShape) != uneven {
			t.Errorf("%s: %v", s.name, err)
		}
	}
}

func TestFaultyScalesSpoilOnlyTheirTensor(t *testing.T) {
	array := func(name, dtype, shape string, size int) stored {
		return stored{"p.weight" + name, dtype, shape, make([]byte, size)}
	}
	for cause, parts := range map[string][]stored{
		`"p.weight_scales", are missing`:      {array("_blocks", "U8", "1,1,16", 16)},
		`"p.weight_scale", are missing`:       {array("_packed", "U8", "1,16", 16)},
		`"p.weight_global_scale", is missing`: {array("_packed", "U8", "1,8", 8), array("_scale", "F8_E4M3", "1,1", 1)},
		`"p.weight_scale_2", is missing`:      {array("", "U8", "1,8", 8), array("_scale", "F8_E4M3", "1,1", 1)},
		"not one F32":                         {array("", "U8", "1,8", 8), array("_scale", "F8_E4M3", "1,1", 1), array("_scale_2", "F32", "2", 8)},
		"not U8 [... 16]":                     {array(".blocks", "U8", "1,2,8", 16), array(".scales", "U8", "1,2", 2)},
		"shape [1 2], which does not fit":     {array("", "F8_E4M3", "2,2", 4), array("_scale_inv", "F32", "1,2", 8)},
		"shape [3], which does not fit":       {array("", "F8_E4M3", "2,3", 6), array("_scale", "F32", "3", 12)},
		"are I32":                             {array("", "F8_E4M3", "2,2", 4), array("_scale", "I32", "", 4)},
		"is BF16 and not FP8":                 {array("", "BF16", "2,2", 8), array("_scale_inv", "F32", "1,1", 4)},
	} {
		path := fileOf(t, "m.safetensors", safetensorsOf("", append(parts, stored{"other", "U8", "1", []byte{1}})...))
		file := open(t, path)
		_, err := must(file.Tensor("p.weight")).ReadOperand()
		if wantError(t, err, path, cause); !errors.Is(err, ErrMalformed) {
			t.Errorf("%v is not ErrMalformed", err)
		}
		values(t, must(file.Tensor("other")))
		values(t, must(must(file.Tensor("p.weight")).As(must(lowp.ParseType(parts[0].dtype)))))
	}
}

func TestScalesInAnotherShard(t *testing.T) {
	files := map[string][]byte{
		"a.safetensors":     safetensorsOf("", stored{"p.weight", "F8_E4M3", "2,4", repeat(8, one)}),
		"b.safetensors":     safetensorsOf("", stored{"p.weight_scale_inv", "F32", "1,2", le([]float32{1, 2})}),
		container.IndexName: []byte(`{"weight_map":{"p.weight":"a.safetensors","p.weight_scale_inv":"b.safetensors"}}`),
		config.Model:        []byte(`{"quantization_config":{"quant_method":"fp8","weight_block_size":[2,3]}}`),
	}
	dir := folderOf(t, files)
	tensor, want := must(open(t, dir).Tensor("p.weight")), []float32{1, 1, 1, 2, 1, 1, 1, 2}
	if got := values(t, tensor); !slices.Equal(got, want) {
		t.Errorf("got %v: the tile's size comes from the configuration", got)
	}
	if got := values(t, copyOf(t, tensor)); !slices.Equal(got, want) {
		t.Errorf("got %v: a copy keeps the tile's size", got)
	}
	wantError(t, must(open(t, filepath.Join(dir, "a.safetensors")).Tensor("p.weight")).Err(), "is in b.safetensors, so open the folder")

	delete(files, "b.safetensors")
	delete(files, container.IndexName)
	wantError(t, must(open(t, folderOf(t, files)).Tensor("p.weight")).Err(), "scales are missing")
}

// headerOnly fails the test if anything past a limit is read.
type headerOnly struct {
	t      *testing.T
	header []byte
}

func (h headerOnly) ReadAt(p []byte, off int64) (int, error) {
	if off+int64(len(p)) > int64(len(h.header)) {
		h.t.Errorf("read %d bytes at %d, past the header's %d", len(p), off, len(h.header))
	}
	return bytes.NewReader(h.header).ReadAt(p, off)
}

func TestOpeningReadsOnlyHeaders(t *testing.T) {
	const size = 1 << 40
	for c, header := range map[container.Kind][]byte{
		container.Safetensors: le(`{"w":` + entryOf("U8", "1048576,1048576", "0,1099511627776") + `}`),
		container.NPY:         npyOf(npyDict("|u1", "True", "(1048576, 1048576)"), nil),
	} {
		if _, err := parsers[c](io.NewSectionReader(headerOnly{t, header}, 0, int64(len(header))+size)); err != nil {
			t.Error(err)
		}
	}
}

func TestUntypedNPY(t *testing.T) {
	tensor := must(open(t, fileOf(t, "x.npy", npyOf(`{"shape":(2L,),"fortran_order":False,"descr":"<V1"}`, []byte{0x02, 0xF2}))).Tensor(""))
	wantError(t, tensor.Err(), "x.npy:e4m3")
	_, err := must(tensor.As(lowp.E2M1)).Read()
	wantError(t, err, "e2m1x2")
	if got := values(t, must(tensor.As(lowp.E2M1x2))); !slices.Equal(got, []float32{1, 0, 1, -6}) {
		t.Errorf("got %v", got)
	}
}

func TestZeroAndWrongArguments(t *testing.T) {
	s := samples()[0]
	scaled := must(open(t, fileOf(t, "m"+s.ext, s.data)).Tensor(""))
	for _, tensor := range []Tensor{{}, scaled} {
		_, errRead := tensor.Read()
		_, errAs := tensor.As(lowp.E4M3)
		_, errBand := tensor.Band(1, 2)
		_, errIndex := tensor.Index(2)
		for i, err := range []error{errRead, errAs, errBand, errIndex, tensor.ReadScaledInto(nil), tensor.ReadScaledInto(&mx.Matrix{}),
			tensor.DecodeInto(lowp.Matrix{}, mx.DequantizeOptions{}), tensor.DecodeInto(lowp.MatrixOf(1, 1, []float32{0}), mx.DequantizeOptions{})} {
			if err == nil {
				t.Errorf("%v: call %d succeeded", tensor, i)
			}
		}
	}
}

// numpy.savez takes labels and records as readily as numbers.
func TestUnsupportedMemberLeavesTheOthersReadable(t *testing.T) {
	var buf bytes.Buffer
	archive := zip.NewWriter(&buf)
	for name, data := range map[string][]byte{
		"w.npy":      npyOf(npyDict("<f4", "False", "(1,)"), le(float32(3))),
		"label.npy":  npyOf(npyDict("<U1", "False", "()"), le(uint32('x'))),
		"record.npy": npyOf("{'descr': [('a', '|u1')], 'fortran_order': False, 'shape': (1,), }", []byte{1}),
	} {
		must(must(archive.Create(name)).Write(data))
	}
	must(0, archive.Close())
	file := open(t, fileOf(t, "m.npz", buf.Bytes()))
	if got := values(t, must(file.Tensor("w"))); !slices.Equal(got, []float32{3}) {
		t.Errorf("got %v", got)
	}
	for name, cause := range map[string]string{"label": "<U1", "record": "records"} {
		_, err := must(file.Tensor(name)).Read()
		if wantError(t, err, name, cause); !errors.Is(err, lowp.ErrUnsupported) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
