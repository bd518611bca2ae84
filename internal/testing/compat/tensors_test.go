package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A content is what a tensor must open as. Nothing here comes from the code that wrote it.
type content struct {
	Kind   string // a type, or a format and its block
	Shape  []int
	Values []float64
}

var (
	floats   = []float64{0.5, -1, 1.5, 0, 1, -0.5}
	powers   = []float64{0.5, 1, 2, 4, 8, 0.25}
	integers = []float64{1, 2, 3, 0, 100, 127}
)

// plains returns a 2 × 3 tensor for each type, named after it.
func plains(values []float64, types string) map[string]content {
	all := map[string]content{}
	for name := range strings.FieldsSeq(types) {
		all[name] = content{name, []int{2, 3}, values}
	}
	return all
}

// blocks returns a scaled tensor. Its elements go round a list, each row starting three places
// on, and so do the scales of its blocks, by two places.
func blocks(kind string, blockRows, blockCols int, factor float64, shape ...int) content {
	elements := []float64{0, -0.5, 0.5, -1, 1, -1.5, 1.5, -2, 2, -3, 3, -4, 4, -6, 6}
	scales := []float64{0.5, 1, 2, 4, 8}
	count, cols := 1, shape[len(shape)-1]
	for _, n := range shape {
		count *= n
	}
	c := content{Kind: kind, Shape: shape}
	for i := range count {
		row, col := i/cols, i%cols
		c.Values = append(c.Values, elements[(3*row+col)%15]*scales[(row/blockRows*2+col/blockCols)%5]*factor)
	}
	return c
}

var (
	mxfp4     = blocks("mxfp4 1x32", 1, 32, 1, 2, 64)
	mxfp8     = blocks("mxfp8 1x32", 1, 32, 1, 2, 64)
	nvfp4     = blocks("nvfp4 1x16", 1, 16, 0.25, 2, 32)
	perTensor = blocks("scaled-e4m3 wholexwhole", 2, 8, 1, 2, 8)
	perRow    = blocks("scaled-e4m3 1xwhole", 1, 8, 1, 2, 8)
	tiles     = blocks("scaled-e4m3 128x128", 128, 128, 1, 2, 130)
)

var tensorSamples = map[string]sample{
	"bf16.bin":         raw(lowp.BF16, content{"bf16", []int{2, 3}, floats}),
	"e2m1.bin":         raw(lowp.E2M1x2, content{"e2m1", []int{2, 3}, floats}),
	"e2m3.bin":         raw(lowp.E2M3, content{"e2m3", []int{2, 3}, floats}),
	"f32.npy":          npy(0, content{"f32", []int{2, 3}, floats}),
	"bf16.npy":         npy(lowp.BF16, content{"bf16", []int{2, 3}, floats}),
	"e2m1.npy":         npy(lowp.E2M1, content{"e2m1", []int{2, 3}, floats}),
	"mxfp4_codes.bin":  rawPair,
	"mxfp4_scales.bin": raw(lowp.E8M0, content{"e8m0", []int{2, 2}, []float64{0.5, 1, 2, 4}}),
	"mxfp4_codes.npy":  npyPair,
	"mxfp4_scales.npy": npy(lowp.E8M0, content{"e8m0", []int{2, 2}, []float64{0.5, 1, 2, 4}}),

	"dtypes.safetensors": tensors("native",
		plains(floats, "f64 f32 f16 bf16 e4m3 e5m2 e4m3fnuz e5m2fnuz"), plains(powers, "e8m0"),
		plains(integers, "i8 u8 i16 u16 i32 u32 i64 u64"), map[string]content{"e2m1": {"e2m1", []int{3, 2}, floats}}),
	"metadata.safetensors": tensors("native", plains(floats, "hif8 e2m3 e3m2 e2m1 e1m2")),
	"types.safetensors": tensors("native", plains([]float64{1, 2, 3, 0, 6, 7}, "i4 u4"),
		plains(floats, "e3m4 e4m3b11fnuz float8_e4m3 e6m9_ieee e4m7b-1_nan2 binary8p4se e1m2_inf_uz")),
	"formats.safetensors": tensors("native", weights(blocks("mx-e3m4 1x16", 1, 16, 1, 2, 35),
		blocks("nv-e3m2 1x16", 1, 16, 0.25, 2, 35), blocks("scaled-binary8p4se 1x16", 1, 16, 1, 2, 35))),
	"native.safetensors": tensors("native", weights(
		blocks("mxfp8 1x32", 1, 32, 1, 2, 35), blocks("mxfp8-e5m2 1x32", 1, 32, 1, 2, 35),
		blocks("mxfp6-e2m3 1x32", 1, 32, 1, 2, 35), blocks("mxfp6-e3m2 1x32", 1, 32, 1, 2, 35),
		blocks("mxfp4 1x32", 1, 32, 1, 2, 35), blocks("mxfp4 32x1", 32, 1, 1, 33, 2),
		blocks("mxint8 1x32", 1, 32, 0.25, 2, 35), blocks("nvfp4 1x16", 1, 16, 0.25, 2, 35),
		blocks("scaled-e4m3 1x32", 1, 32, 1, 2, 35), blocks("scaled-e5m2 1x32", 1, 32, 1, 2, 35),
	), map[string]content{"divided.weight": nvfp4}),
	"gpt-oss.safetensors":          tensors("gpt-oss", weights(blocks("mxfp4 1x32", 1, 32, 1, 2, 2, 64))),
	"gpt-oss-original.safetensors": tensors("gpt-oss-original", weights(mxfp4)),
	"deepseek.safetensors":         tensors("deepseek", weights(tiles)),
	"modelopt.safetensors":         tensors("modelopt", weights(mxfp4, mxfp8, nvfp4, perTensor, perRow)),
	"compressed-tensors.safetensors": tensors("compressed-tensors",
		weights(mxfp4, mxfp8, perTensor, perRow, tiles), map[string]content{"divided.weight": nvfp4}),
	"ggml.gguf":              tensors("ggml", weights(mxfp4, blocks("nvfp4 1x16", 1, 16, 0.25, 2, 64))),
	"settings.safetensors":   tensors("mistral", map[string]content{"up.weight": blocks("scaled-e4m3 2x4", 2, 4, 1, 2, 8)}),
	"axes.safetensors":       decodesTo("l.experts.down_proj", []float64{0.5, 1.5, -1, 0}, 1, 2, 2), // turned back
	"neighbours.safetensors": neighbours("up.weight_gain"),
	"marked.safetensors":     neighbours("up.gain"),
	"checkpoint":             shardedCheckpoint,
	"native-model":           tensors("native", map[string]content{"up.weight": mxfp4, "up.bias": {"bf16", []int{6}, floats}}),
	"lone.safetensors":       tensors("native", map[string]content{"up.qweight": {"u8", []int{2, 3}, integers}}),
}

// retiredSamples are folders that the first release's command wrote, and that lowp no longer
// would, since engines do not load them.
var retiredSamples = map[string]sample{
	"modelopt-mxfp4":    decodesTo("up.weight", mxfp4.Values, 2, 64),
	"modelopt-fp8":      decodesTo("up.weight", append([]float64{28}, mxfp4.Values[1:]...), 2, 64),
	"gpt-oss-unswapped": decodesTo("l.experts.gate_up_proj", mxfp4.Values, 1, 2, 64),
}

// decodesTo dequantises a whole model, and wants one tensor.
func decodesTo(name string, values []float64, shape ...int) sample {
	return func(t *testing.T, dir string) {
		src, out := must(tensorio.Open(dir)), filepath.Join(t.TempDir(), "decoded.safetensors")
		must(checkpoint.Dequantize(t.Context(), src, out, checkpoint.Decoding{}, checkpoint.Options{}))
		same(t, src.Close(), nil)
		tensors("native", map[string]content{name: {"f32", shape, values}})(t, out)
	}
}

func neighbours(sibling string) sample {
	return tensors("native", map[string]content{"up.weight": {"e4m3", []int{2, 3}, floats}, sibling: {"f32", []int{2, 3}, floats}})
}

// weights names scaled tensors after their kinds.
func weights(list ...content) map[string]content {
	all := map[string]content{}
	for _, c := range list {
		all[strings.ReplaceAll(c.Kind, " ", ".")+".weight"] = c
	}
	return all
}

func valuesOf(m lowp.Matrix) []float64 {
	values := make([]float64, m.Rows()*m.Cols())
	for i := range values {
		values[i] = must(m.At(i/m.Cols(), i%m.Cols()))
	}
	return values
}

func contentOf(x tensorio.Tensor) content {
	kind := x.Type().Unpacked().String()
	if x.Format() != 0 {
		kind = fmt.Sprintf("%v %v", x.Format(), x.Block())
	}
	return content{kind, x.Shape(), valuesOf(must(x.Decode(lowp.F64, mx.DequantizeOptions{})))}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// all returns a file's tensors, and closes it when the test ends.
func all(t *testing.T, file *tensorio.File) []tensorio.Tensor {
	t.Cleanup(func() { same(t, file.Close(), nil) })
	same(t, file.Err(), nil)
	return file.Tensors()
}

func raw(typ lowp.Type, want content) sample {
	return func(t *testing.T, path string) {
		same(t, contentOf(all(t, must(tensorio.OpenRaw(path, typ, want.Shape...)))[0]), want)
	}
}

// array opens a .npy file, as codes of a type unless that is zero.
func array(t *testing.T, path string, codes lowp.Type) tensorio.Tensor {
	x := all(t, must(tensorio.Open(path)))[0]
	if codes == 0 {
		return x
	}
	return must(x.As(codes))
}

func npy(codes lowp.Type, want content) sample {
	return func(t *testing.T, path string) { same(t, contentOf(array(t, path, codes)), want) }
}

func checkPair(t *testing.T, codes, scales lowp.Matrix) {
	m := mx.Wrap(codes, scales, mx.Block{Rows: 1, Cols: 32})
	same(t, valuesOf(must(mx.Dequantize(m, lowp.F64, mx.DequantizeOptions{}))), mxfp4.Values)
}

func rawPair(t *testing.T, path string) {
	scales := filepath.Join(filepath.Dir(path), "mxfp4_scales.bin")
	checkPair(t, must(tensorio.LoadRaw(path, lowp.E2M1x2, 2, 64)), must(tensorio.LoadRaw(scales, lowp.E8M0, 2, 2)))
}

func npyPair(t *testing.T, path string) {
	scales := filepath.Join(filepath.Dir(path), "mxfp4_scales.npy")
	checkPair(t, must(array(t, path, lowp.E2M1).Read()), must(array(t, scales, lowp.E8M0).Read()))
}

// tensors wants exactly the given tensors, and the scaled ones in the given convention.
func tensors(convention string, groups ...map[string]content) sample {
	return func(t *testing.T, path string) {
		got, want := map[string]content{}, map[string]content{}
		for _, group := range groups {
			maps.Copy(want, group)
		}
		for _, x := range all(t, must(tensorio.Open(path))) {
			if got[x.Name()] = contentOf(x); x.Format() != 0 && x.Convention().String() != convention {
				t.Errorf("%s has the convention %v, want %s", x.Name(), x.Convention(), convention)
			}
		}
		same(t, got, want)
	}
}

func shardedCheckpoint(t *testing.T, dir string) {
	check := tensors("compressed-tensors", map[string]content{"up.weight": mxfp4, "up.bias": {"bf16", []int{6}, floats}})
	check(t, dir)
	check(t, filepath.Join(dir, "model.safetensors.index.json"))

	// The first release left out two members of the group, which vLLM needs.
	needed := regexp.MustCompile(`,\s*"scale_dtype": "torch.uint8"|(\],)\s*"format": "mxfp4-pack-quantized",`)
	var got, want any
	same(t, json.Unmarshal(needed.ReplaceAll(must(os.ReadFile(filepath.Join(dir, "config.json"))), []byte("$1")), &got), nil)
	same(t, json.Unmarshal([]byte(`{"hidden_size": 64, "quantization_config": {
		"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized", "quantization_status": "compressed",
		"config_groups": {"group_0": {"targets": ["Linear"],
			"weights": {"type": "float", "num_bits": 4, "symmetric": true, "strategy": "group", "group_size": 32}}}}}`), &want), nil)
	same(t, got, want)
}

// A new type, format or convention needs a sample, in a new version.
func TestEverythingWritableHasASample(t *testing.T) {
	var seen []string
	for _, path := range append(must(filepath.Glob("testdata/*/*.safetensors")), "testdata/v2/ggml.gguf") {
		for _, x := range all(t, must(tensorio.Open(path))) {
			seen = append(seen, strings.Fields(contentOf(x).Kind)[0], x.Convention().String())
		}
	}
	var wanted []fmt.Stringer
	for _, typ := range lowp.Types() {
		wanted = append(wanted, typ.Unpacked())
	}
	for _, f := range mx.Formats() {
		wanted = append(wanted, f)
	}
	for c := tensorio.Native; c <= tensorio.GGML; c++ { // the rest are only read
		wanted = append(wanted, c)
	}
	for _, w := range wanted {
		if !slices.Contains(seen, w.String()) {
			t.Errorf("no sample has %v", w)
		}
	}
}
