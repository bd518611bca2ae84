package tensorio

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// A knownCase is a tensor in a file or folder, with the values that it stands for.
type knownCase struct {
	name, path, tensor string
	want               []float32
}

// check reads the tensor in every way that there is.
func (c knownCase) check(t *testing.T) {
	file := open(t, c.path)
	if err := file.Err(); err != nil {
		t.Error(err)
	}
	tensor := must(file.Tensor(c.tensor))
	wantBits(t, values(t, tensor), c.want)
	wantBits(t, values(t, copyOf(t, tensor)), c.want) // away from its configuration

	rows, cols := tensor.Rows(), tensor.Cols()
	wantBits(t, values(t, must(tensor.Band(1, rows-1))), c.want[cols:])
	if start := cols / 2 &^ 63; start > 0 && start%max(tensor.Block().Cols, 1) == 0 {
		wantBits(t, values(t, must(tensor.Piece(rows-1, start, cols-start))), c.want[(rows-1)*cols+start:])
	}
	gathered := make([]float32, 3*cols)
	must(0, tensor.Gather(t.Context(), lowp.MatrixOf(3, cols, gathered), []int{rows - 1, 0, 1}, mx.DequantizeOptions{}))
	wantBits(t, gathered, slices.Concat(c.want[(rows-1)*cols:], c.want[:2*cols]))

	matrix := must(tensor.Index(make([]int, max(len(tensor.Shape())-2, 0))...))
	mapping := must(matrix.Map(t.Context()))
	wantBits(t, valuesOf(mapping.Operand), c.want[:matrix.Rows()*cols])
	must(0, mapping.Close())
	wantBits(t, valuesOf(must(must(matrix.Slice(1, matrix.Rows())).ReadOperand())), c.want[cols:matrix.Rows()*cols])
}

func valuesOf(m lowp.Operand) []float32 {
	q, scaled := m.(mx.Matrix)
	if scaled {
		return must(lowp.Elements[float32](must(mx.Dequantize(q, lowp.F32, mx.DequantizeOptions{}))))
	}
	out := make([]float32, m.Rows()*m.Cols())
	for i := range out {
		out[i] = float32(must(m.(lowp.Matrix).At(i/m.Cols(), i%m.Cols())))
	}
	return out
}

// checkWithoutEachRow deletes one convention at a time. A case must then be
// refused or keep its values, and if it is refused so must its model be. It returns
// the conventions whose absence refused something.
func checkWithoutEachRow(t *testing.T, cases []knownCase) (missed []string) {
	for id, row := range conventions {
		if Convention(id) == Native || Convention(id) == GGML {
			continue // a header names these, and no guess is made
		}
		t.Run(row.name, func(t *testing.T) {
			own := make([]bool, len(cases))
			for i, c := range cases {
				own[i] = must(open(t, c.path).Tensor(c.tensor)).Convention() == Convention(id)
			}
			conventions[id] = convention{}
			defer func() { conventions[id] = row }()
			for i, c := range cases {
				file := open(t, c.path)
				tensor, err := file.Tensor(c.tensor)
				if err == nil && tensor.Err() == nil {
					// Only FP8 under the names that ModelOpt, compressed-tensors and ComfyUI share has a second reader.
					if wantBits(t, values(t, tensor), c.want); own[i] && (tensor.Format().Scale() != lowp.F32 || !strings.Contains("modelopt compressed-tensors", row.name)) {
						t.Errorf("%s is still read, as %v", c.name, tensor.Convention())
					}
					continue
				}
				if missed = append(missed, row.name); file.Err() == nil {
					t.Errorf("%s: the tensor is refused, but the model is not", c.name)
				}
			}
		})
	}
	return slices.Compact(missed)
}

// A model is the files of a small checkpoint.
type model struct {
	metadata string // the JSON of __metadata__
	parts    []stored
	files    map[string]string // beside model.safetensors
}

func (m model) write(t testing.TB) string {
	files := map[string][]byte{"model.safetensors": safetensorsOf(m.metadata, m.parts...)}
	for name, text := range m.files {
		files[name] = []byte(text)
	}
	return folderOf(t, files)
}

func (m model) with(parts ...stored) model {
	m.parts = slices.Concat(m.parts, parts)
	return m
}

func (m model) beside(name, text string) model {
	m.files = map[string]string{name: text}
	return m
}

func (m model) configured(quantization string) model {
	return m.beside("config.json", `{"quantization_config":`+quantization+`}`)
}

func (m model) described(keysAndValues ...string) model {
	var members []string
	for pair := range slices.Chunk(keysAndValues, 2) {
		members = append(members, strconv.Quote(pair[0])+":"+strconv.Quote(pair[1]))
	}
	m.metadata = "{" + strings.Join(members, ",") + "}"
	return m
}

func modelOf(parts ...stored) model { return model{parts: parts} }

func dims(shape ...int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ",")
}

func table[T any](rows, cols int, at func(row, col int) T) []T {
	out := make([]T, rows*cols)
	for i := range out {
		out[i] = at(i/cols, i%cols)
	}
	return out
}

func text(name, content string) stored {
	return stored{name, "U8", dims(len(content)), []byte(content)}
}

func scalar(name string, value float32) stored { return stored{name, "F32", "", le(value)} }

// The elements of the test weights run through E2M1's values, which FP8 holds too,
// and their scales through powers of two, at paces that make a misplaced one show.
func nibbleAt(row, col int) byte { return byte((5*row+3*col+col/7)%15+9) % 16 } // never -0

func elementAt(row, col int) float32 {
	n := nibbleAt(row, col)
	return []float32{0, 0.5, 1, 1.5, 2, 3, 4, 6}[n&7] * float32(1-int(n>>3)*2)
}

func e4m3At(row, col int) byte {
	n := nibbleAt(row, col)
	return []byte{0, 0x30, 0x38, 0x3C, 0x40, 0x44, 0x48, 0x4C}[n&7] | n>>3<<7
}

func exponentAt(row, col int) int     { return (3*row+row/32+col)%11 - 5 }
func floatScale(row, col int) float32 { return float32(math.Ldexp(1, exponentAt(row, col))) }
func e8m0Scale(row, col int) byte     { return byte(127 + exponentAt(row, col)) }
func e4m3Scale(row, col int) byte     { return byte(7+exponentAt(row, col)) << 3 }

func pairsOf(rows, cols int) []byte {
	return table(rows, cols/2, func(i, j int) byte { return nibbleAt(i, 2*j) | nibbleAt(i, 2*j+1)<<4 })
}

// imageOf lays scales out as cuBLAS's manual says: tiles of 128 × 4, in each of which rows 32 apart are neighbours.
func imageOf(rows, cols int, at func(row, col int) byte) []byte {
	across := (cols + 3) / 4
	image := make([]byte, (rows+127)/128*across*512)
	for i := range rows * cols {
		r, c := i/cols, i%cols
		image[(r/128*across+c/4)*512+r%32*16+r%128/32*4+c%4] = at(r, c)
	}
	return image
}

func weightOf(rows, cols, blockRows, blockCols int, factor float32) []float32 {
	return table(rows, cols, func(i, j int) float32 { return elementAt(i, j) * floatScale(i/blockRows, j/blockCols) * factor })
}

// The parts from which the models are made, for a weight of 128 × 128.
const side = 128

func fp8Codes(name string) stored {
	return stored{name, "F8_E4M3", dims(side, side), table(side, side, e4m3At)}
}
func fp4Codes(name string) stored { return stored{name, "U8", dims(side, side/2), pairsOf(side, side)} }
func mxScales(name string) stored {
	return stored{name, "U8", dims(side, 4), table(side, 4, e8m0Scale)}
}
func nvScales(name string) stored {
	return stored{name, "F8_E4M3", dims(side, 8), table(side, 8, e4m3Scale)}
}
func floatScales(name string, rows, cols int, shape ...int) stored {
	return stored{name, "F32", dims(shape...), le(table(rows, cols, floatScale))}
}

func (s stored) as(dtype string, shape ...int) stored {
	return stored{s.name, dtype, dims(shape...), s.data}
}

func modelOptNVFP4() model {
	return modelOf(fp4Codes("l.weight"), nvScales("l.weight_scale"), scalar("l.weight_scale_2", 3))
}

// comfyNVFP4 has ModelOpt's names, dtypes and shapes, and not its nibbles or its order of scales.
func comfyNVFP4() model {
	swapped := table(side, side/2, func(i, j int) byte { return nibbleAt(i, 2*j)<<4 | nibbleAt(i, 2*j+1) })
	return modelOf(stored{"l.weight", "U8", dims(side, side/2), swapped},
		stored{"l.weight_scale", "F8_E4M3", dims(side, 8), imageOf(side, 8, e4m3Scale)}, scalar("l.weight_scale_2", 3))
}

func torchaoMX(data string) model {
	return modelOf(fp8Codes("l._weight_qdata"), stored{"l._weight_scale", "F8_E8M0", "32,16", imageOf(side, 4, e8m0Scale)}).described(
		"l.weight", `{"_type": "MXTensor", "_data": {"elem_dtype": {"_data": "float8_e4m3fn"}, "block_size": 32, `+data+`}}`, "tensor_names", `["l.weight"]`)
}

type ownCase struct {
	name, convention, tensor string
	model                    model
	want                     []float32
}

func ownModels() []ownCase {
	const w, experts = "l.weight", "l.feed_forward.experts.down_proj"
	mxfp, nvfp := weightOf(side, side, 1, 32, 1), weightOf(side, side, 1, 16, 3)
	perTensor, perRow := weightOf(side, side, side, side, 1), weightOf(side, side, 1, side, 1)
	one := floatScale(0, 0)
	layers := func(key string) string {
		return `{"format_version": "1.0", "layers": {"` + key + `": {"format": "nvfp4"}}}`
	}
	prefixed := comfyNVFP4()
	for i := range prefixed.parts {
		prefixed.parts[i].name = "model.diffusion_model." + prefixed.parts[i].name
	}
	return []ownCase{
		{"gpt-oss", "gpt-oss", "l.e", modelOf(fp4Codes("l.e_blocks").as("U8", side, 4, 16), mxScales("l.e_scales"), scalar("l.e_bias", 1)).configured(`{"quant_method":"mxfp4"}`), mxfp},
		{"gpt-oss original", "gpt-oss-original", "l.e", modelOf(fp4Codes("l.e.blocks").as("U8", side, 4, 16), mxScales("l.e.scales")), mxfp},
		{"tiles of 64", "deepseek", w, modelOf(fp8Codes(w), floatScales("l.scale", 2, 2, 2, 2)).configured(`{"quant_method":"fp8","weight_block_size":[64,64]}`), weightOf(side, side, 64, 64, 1)},
		{"V4 experts", "deepseek", w, modelOf(fp4Codes(w).as("I8", side, 64), mxScales("l.scale").as("F8_E8M0", side, 4)), mxfp},
		{"scale_inv per expert", "deepseek", "l.e", modelOf(fp8Codes("l.e").as("F8_E4M3", 2, 64, side), floatScales("l.e_scale_inv", 2, 1, 2, 1, 1)), weightOf(side, side, 64, side, 1)},
		{"ModelOpt", "modelopt", w, modelOptNVFP4().with(scalar("l.input_scale", 9), scalar("l.k_scale", 9), scalar("l.bias", 9)).
			beside("hf_quant_config.json", `{"quantization":{"quant_algo":"NVFP4","kv_cache_quant_algo":"FP8"}}`), nvfp},
		{"Quark's FNUZ", "modelopt", w, modelOf(fp8Codes(w).as("F8_E4M3FNUZ", side, side), scalar("l.weight_scale", 2*one)), perTensor},
		{"tiles in four axes", "modelopt", w, modelOf(fp8Codes(w), floatScales("l.weight_scale", 1, 1, 1, 1, 1, 1)), perTensor},
		{"fused FP8 experts", "modelopt", experts, modelOf(fp8Codes(experts).as("F8_E4M3", 2, 64, side), scalar(experts+"_weight_scale", one), scalar(experts+"_input_scale", 9)), perTensor},
		{"fused NVFP4 experts", "modelopt", experts, modelOf(
			stored{experts, "U8", "2,16,7", table(32, 7, func(i, j int) byte { return nibbleAt(2*i, j) | nibbleAt(2*i+1, j)<<4 })},
			stored{experts + "_weight_scale", "F8_E4M3", "2,2,7", table(4, 7, e4m3Scale)}, scalar(experts+"_weight_scale_2", 3)), weightOf(64, 7, 16, 1, 3)},
		{"block_structure as text", "compressed-tensors", w, modelOf(fp8Codes(w), floatScales("l.weight_scale", 2, 4, 2, 4)).configured(
			`{"quant_method":"compressed-tensors","config_groups":{"FP8_DYNAMIC":["Linear"],"g":{"weights":{"block_structure":"64x32","group_size":null}}}}`), weightOf(side, side, 64, 32, 1)},
		{"packed MXFP4", "compressed-tensors", w, modelOf(fp4Codes("l.weight_packed"), mxScales("l.weight_scale")).
			beside("config.json", `{"limit": [-Infinity, NaN], "note": "NaN \" Infinity", "quantization_config": {"quant_method":"compressed-tensors"}}`), mxfp},
		{"ComfyUI's old FP8", "comfyui-scaled", w, modelOf(fp8Codes(w), scalar("l.scale_weight", one), scalar("l.scale_input", 9), stored{"scaled_fp8", "F8_E4M3", "0", nil}), perTensor},
		{"ComfyUI's marker", "comfyui", w, comfyNVFP4().with(text("l.comfy_quant", `{"format": "nvfp4", "convrot": false}`)), nvfp},
		{"ComfyUI's header", "comfyui", "model.diffusion_model." + w, prefixed.described(comfyKey, layers("l")), nvfp},
		{"ComfyUI's header with longer names", "comfyui", w, comfyNVFP4().described(comfyKey, layers("model.l")), nvfp},
		{"ComfyUI's padded MXFP8", "comfyui", w, modelOf(stored{w, "F8_E4M3", "130,96", table(130, 96, e4m3At)},
			stored{"l.weight_scale", "F8_E8M0", "256,4", imageOf(130, 3, e8m0Scale)}, text("l.comfy_quant", `{"format": "mxfp8"}`)), weightOf(130, 96, 1, 32, 1)},
		{"Mistral", "mistral", w, modelOf(fp8Codes(w), floatScales("l.qscale_weight", 2, 4, 2, 4)).
			beside("params.json", `{"quantization":{"qformat_weight":"fp8_e4m3","block_size_out":64,"block_size_in":32}}`), weightOf(side, side, 64, 32, 1)},
		{"MLX's MXFP4 in one block", "mlx", w, modelOf(stored{w, "U32", "3,4", pairsOf(3, 32)}, stored{"l.scales", "U8", "3,1", table(3, 1, e8m0Scale)}), weightOf(3, 32, 1, 32, 1)},
		{"MLX's MXFP8", "mlx", w, modelOf(fp8Codes(w).as("U32", side, 32), mxScales("l.scales")).
			beside("config.json", `{"quantization":{"bits":8,"group_size":32,"mode":"mxfp8"}}`), mxfp},
		{"Ollama", "ollama", w, modelOf(fp4Codes(w).as("U32", side, 16), nvScales(w+".scale").as("U8", side, 8), scalar(w+".global_scale", 3)).
			described("quant_type", "nvfp4", "group_size", "16"), nvfp},
		{"dual scale", "modelslim", w, modelOf(stored{w, "U8", "3,512", pairsOf(3, 1024)}, stored{"l.weight_scale", "U8", "3,32", table(3, 32, e8m0Scale)},
			stored{"l.weight_dual_scale", "F32", "3,2,1", le([]float32{1, 3, 5, 7, 9, 11})}),
			table(3, 1024, func(i, j int) float32 { return elementAt(i, j) * floatScale(i, j/32) * float32(1+4*i+j/512*2) })},
		{"torchao, swizzled", "torchao", w, torchaoMX(`"is_swizzled_scales": true`), mxfp},
		{"torchao by rows", "torchao", w, modelOf(fp8Codes("l._weight_qdata"), floatScales("l._weight_scale", side, 1, side, 1)).
			described(w, `{"_type": "Float8Tensor", "_data": {"block_size": [1, 128]}}`, "tensor_names", `["l.weight"]`), perRow},
		{"torchao, not swizzled", "torchao", w, modelOf(fp4Codes("l._weight_qdata"), nvScales("l._weight_scale")).
			described(w, `{"_type": "NVFP4Tensor", "_data": {"is_swizzled_scales": false, "block_size": 16}}`), weightOf(side, side, 1, 16, 1)},
		{"quanto", "quanto", w, modelOf(fp8Codes(w+"._data"), floatScales(w+"._scale", side, 1, side, 1), scalar("l.output_scale", 9)), perRow},
		{"fbgemm's square experts", "fbgemm", experts, modelOf(fp8Codes(experts).as("F8_E4M3", 1, side, side), floatScales(experts+"_scale", 1, side, 1, side, 1)).
			configured(`{"quant_method":"fbgemm_fp8"}`), weightOf(side, side, side, 1, 1)},
		{"MiMo", "mimo", "l.qkv_proj.weight", modelOf(fp8Codes("l.qkv_proj.weight"), floatScales("l.qkv_proj.weight_scale_inv", 4, 1, 4, 1)).
			beside("config.json", `{"model_type":"mimo_v2","num_key_value_heads":2,"quantization_config":{"quant_method":"fp8","weight_block_size":[48,128]}}`),
			table(side, side, func(i, j int) float32 { return elementAt(i, j) * floatScale(i/64*2+i%64/48, 0) })},
	}
}

func ownCases(t *testing.T) (cases []knownCase) {
	for _, c := range ownModels() {
		cases = append(cases, knownCase{c.name, c.model.write(t), c.tensor, c.want})
	}
	return cases
}

func TestEveryConventionIsRead(t *testing.T) {
	models := ownModels()
	for i, c := range ownCases(t) {
		t.Run(c.name, func(t *testing.T) {
			if got := must(open(t, c.path).Tensor(c.tensor)).Convention().String(); got != models[i].convention {
				t.Errorf("read as %s", got)
			}
			c.check(t)
		})
	}
}

func TestDeletingARowGivesRefusalsAndNoWrongValues(t *testing.T) {
	missed := checkWithoutEachRow(t, ownCases(t))
	for id, row := range conventions {
		decodes := slices.ContainsFunc(row.forms, func(f form) bool { return f.unserved == "" && !f.recordedOnly })
		if decodes && !slices.Contains(missed, row.name) {
			t.Errorf("no case depends on %v", Convention(id))
		}
	}
}

func TestWhatIsNotUnderstoodIsRefusedByName(t *testing.T) {
	const w, experts = "l.weight", "l.feed_forward.experts.down_proj"
	fp8, words := modelOf(fp8Codes(w)), fp4Codes(w).as("U32", side, 16)
	for cause, m := range map[string]model{
		// siblings
		"l.pre_quant_scale":     modelOptNVFP4().with(floatScales("l.pre_quant_scale", 1, side, side)),
		"l.weight_g_idx":        fp8.with(scalar("l.weight_scale", 1), stored{"l.weight_g_idx", "I32", "1", make([]byte, 4)}),
		"l.proj_down":           modelOptNVFP4().with(scalar("l.proj_down", 1)),
		"l.lora_A.weight":       modelOptNVFP4().with(scalar("l.lora_A.weight", 1)),
		"l.weight_scale_3":      modelOptNVFP4().with(scalar("l.weight_scale_3", 1)),
		"l.weight_scale_scale":  modelOptNVFP4().with(scalar("l.weight_scale_scale", 1)),
		"l.gamma":               fp8.with(scalar("l.gamma", 2)),
		"l.weight.gain":         modelOf(words, scalar("l.weight.gain", 2)),
		"weight_factor_scaling": modelOf(fp8Codes("weight"), scalar("weight_factor_scaling", 2)),
		"l.zero":                modelOf(fp4Codes("l.W_q"), scalar("l.zero", 2)),
		"down_proj_gain":        modelOf(fp8Codes(experts), scalar(experts+"_weight_scale", 1), scalar(experts+"_gain", 2)),
		"l.weight.absmax":       modelOf(words.as("BF16", side, 32), scalar("l.weight.absmax", 2)),
		`"l.weight_scale" (F32`: fp8.with(scalar("l.weight_scale", 1), scalar("l.scale_weight", 1)),
		"l_scale":               fp8.with(scalar("l_scale", 2)),
		"scales.l.weight":       fp8.with(scalar("scales.l.weight", 2)),
		// a tile of 96, whose scales have the shape that those of the usual tile would
		"weight_block_size": modelOf(stored{w, "F8_E4M3", "192,192", table(192, 192, e4m3At)}, floatScales("l.weight_scale_inv", 2, 2, 2, 2)).
			configured(`{"quant_method": "fp8", "weight_block_size": ["96", "96"]}`),
		// markers
		`"acme_quant"`:              comfyNVFP4().with(text("acme_quant", "{}")),
		`format "nvfp4_v2"`:         comfyNVFP4().with(text("l.comfy_quant", `{"format": "nvfp4_v2"}`)),
		`format "int8_tensorwise"`:  modelOf(fp8Codes(w).as("I8", side, side), scalar("l.weight_scale", 1), text("l.comfy_quant", `{"format": "int8_tensorwise"}`)),
		`field "convrot"`:           comfyNVFP4().with(text("l.comfy_quant", `{"format": "nvfp4", "convrot": true}`)),
		"orig_shape":                comfyNVFP4().with(text("l.comfy_quant", `{"format": "nvfp4", "orig_shape": [120, 128]}`)),
		"is not a JSON object":      comfyNVFP4().with(text("l.comfy_quant", `nvfp4`)),
		"does not list it":          comfyNVFP4().described(comfyKey, `{"layers": {"other": {"format": "nvfp4"}}}`),
		`format_version "2.0"`:      comfyNVFP4().described(comfyKey, `{"format_version": "2.0", "layers": {"l": {"format": "nvfp4"}}}`),
		"exports for ComfyUI":       modelOptNVFP4().described(comfyKey, `{"layers": {"l": {"format": "nvfp4"}}}`, "quantization_config", `{"quant_method": "modelopt"}`),
		`key "acme_quantization"`:   comfyNVFP4().described("acme_quantization", "{}"),
		`key "l"`:                   comfyNVFP4().described("l", `{"order": "high"}`),
		`key "x_quant_recipe"`:      comfyNVFP4().described("x_quant_recipe", "v2"),
		`key "nibble_order"`:        comfyNVFP4().described("nibble_order", "high"),
		`field "is_transposed"`:     torchaoMX(`"is_swizzled_scales": true, "is_transposed": true`),
		"describes it is missing":   torchaoMX(`"is_swizzled_scales": true`).described(),
		"torchao's Int4Tensor":      modelOf(fp4Codes("l._weight_qdata")).described(w, `{"_type": "Int4Tensor"}`),
		`Ollama's quant_type "fp3"`: modelOf(words, mxScales(w+".scale")).described("quant_type", "fp3"),
		// configurations
		`quant_method "acme"`:      comfyNVFP4().configured(`{"quant_method": "acme"}`),
		`quant_method "vptq"`:      modelOf(scalar(w, 1)).configured(`{"quant_method": "vptq"}`),
		`quant_method "inner"`:     comfyNVFP4().beside("config.json", `{"thinker_config": {"text_config": {"quantization_config": {"quant_method": "inner"}}}}`),
		"names no quant_method":    comfyNVFP4().configured(`{"precision": "fp4"}`),
		`"nvfp4_hi" of "modelopt"`: comfyNVFP4().beside("hf_quant_config.json", `{"quantization": {"quant_algo": "NVFP4_HI"}}`),
		`"marlin-24" of`:           fp8.with(scalar("l.weight_scale", 1)).configured(`{"quant_method": "compressed-tensors", "config_groups": {"g": {"format": "marlin-24"}}}`),
		`sets "swizzled_scales"`:   comfyNVFP4().configured(`{"quant_method": "modelopt", "swizzled_scales": true}`),
		`"mxfp3" of "mlx"`:         modelOf(words, mxScales("l.scales")).beside("config.json", `{"quantization": {"bits": 4, "mode": "mxfp4", "l": {"mode": "mxfp3"}}}`),
		`"w4a8_dynamic"`:           modelOf(fp4Codes(w), mxScales("l.weight_scale")).beside("quant_model_description.json", `{"l.weight": "W4A8_DYNAMIC"}`),
		`"int4" of "expert_dtype"`: modelOf(fp4Codes(w).as("I8", side, 64), mxScales("l.scale").as("F8_E8M0", side, 4)).
			beside("config.json", `{"expert_dtype": "int4", "quantization_config": {"quant_method": "fp8"}}`),
		`"mxint4" of "quark"`:   modelOf(fp4Codes(w), mxScales("l.weight_scale")).configured(`{"quant_method": "quark", "global_quant_config": {"weight": {"dtype": "mxint4"}}}`),
		`quant_method "beside"`: comfyNVFP4().beside("quantize_config.json", `{"quant_method": "beside"}`),
		`"sparse-24-bitmask"`:   modelOf(scalar("l.compressed", 1)).configured(`{"quant_method": "compressed-tensors", "sparsity_config": {"format": "sparse-24-bitmask"}}`),
		// integers
		"AWQ or GPTQ":    modelOf(fp4Codes("l.qweight").as("I32", side, 16), floatScales("l.scales", 1, side, 1, side)).configured(`{"quant_method": "awq"}`),
		"pack-quantized": modelOf(fp4Codes("l.weight_packed").as("I32", side, 16), scalar("l.weight_scale", 1)),
		"affine":         modelOf(words, floatScales("l.scales", side, 2, side, 2), floatScales("l.biases", side, 2, side, 2)),
		"NF4":            modelOf(fp4Codes(w), text(w+".quant_state.bitsandbytes__nf4", "{}")),
		// what nothing can tell
		"no configuration says": modelOf(fp8Codes(experts).as("F8_E4M3", 1, side, side), floatScales(experts+"_scale", 1, side, 1, side, 1)),
	} {
		file := open(t, m.write(t))
		if wantError(t, file.Err(), cause); !errors.Is(file.Err(), lowp.ErrUnsupported) {
			t.Errorf("%s: %v is not ErrUnsupported", cause, file.Err())
		}
		if first := file.Tensors()[0]; first.Err() == nil && first.Type() != lowp.F32 {
			t.Errorf("%s: %v can be read", cause, first)
		} else if _, err := first.As(first.codes.typ); err != nil {
			t.Errorf("%s: the bare codes: %v", cause, err)
		}
	}
}

func TestMissingPartsAreFaults(t *testing.T) {
	index := `{"weight_map": {"l.weight": "model.safetensors", "l.scale_weight": "model.safetensors"}}`
	for cause, m := range map[string]model{
		"config.json cannot be read":         comfyNVFP4().beside("config.json", `{"quantization_config": {`),
		`"l.weight_dual_scale", are missing`: modelOf(fp4Codes("l.weight"), mxScales("l.weight_scale")).beside("quant_model_description.json", `{"l.weight": "W4A4_MXFP4_DUALSCALE"}`),
		`"l.scale_weight", which the index`:  modelOf(fp8Codes("l.weight")).beside("model.safetensors.index.json", index),
		"though the configuration says":      modelOf(fp4Codes("l.weight")).configured(`{"quant_method": "modelopt"}`),
		"does not fit nvfp4":                 modelOf(fp4Codes("l.weight").as("U32", side, 16), mxScales("l.weight.scale")).described("quant_type", "nvfp4"),
		"does not fit mxfp8":                 modelOf(fp4Codes("l.weight").as("U32", side, 16), mxScales("l.scales")).beside("config.json", `{"quantization": {"bits": 8, "mode": "mxfp8"}}`),
		"swizzled as 128x4":                  modelOf(stored{"l.weight", "F8_E4M3", "2,32", make([]byte, 64)}, stored{"l.weight_scale", "U8", "2,1", []byte{1, 1}}, text("l.comfy_quant", `{"format": "mxfp8"}`)),
		"shape [32 16], which does not fit":  torchaoMX(`"is_swizzled_scales": false`),
		`"l._weight_per_tensor_scale", is missing`: modelOf(fp4Codes("l._weight_qdata"), nvScales("l._weight_scale")).
			described("l.weight", `{"_type": "NVFP4Tensor", "_tensor_data_names": ["per_tensor_scale"]}`),
	} {
		err := must(open(t, m.write(t)).Tensor("l.weight")).Err()
		if wantError(t, err, cause); !errors.Is(err, ErrMalformed) {
			t.Errorf("%v is not ErrMalformed", err)
		}
	}
}

// Some models hold more than their weights' values. Each weight can be read, but the whole cannot be converted.
func TestModelsThatNeedMoreThanTheirWeights(t *testing.T) {
	mxfp4 := modelOf(fp4Codes("l.weight"), mxScales("l.weight_scale"))
	for cause, m := range map[string]model{
		"l.mul_scale":      mxfp4.with(scalar("l.mul_scale", 2)),
		"transform_config": mxfp4.configured(`{"quant_method": "compressed-tensors", "transform_config": {"config_groups": {"v": {"apply": [{"location": "input"}]}}}}`),
	} {
		file := open(t, m.write(t))
		wantError(t, file.Err(), cause)
		wantBits(t, values(t, must(file.Tensor("l.weight"))), weightOf(side, side, 1, 32, 1))
	}
}

func TestOrdinaryNeighboursAreNotRefused(t *testing.T) {
	vector := func(name, dtype string) stored { return stored{name, dtype, "2", []byte{one, two}} }
	file := open(t, modelOf(
		// a whole model cast to FP8
		fp8Codes("attn.in_proj_weight"), vector("attn.in_proj_bias", "F8_E4M3"), fp8Codes("attn.out_proj.weight"), vector("attn.out_proj.bias", "F8_E4M3"),
		vector("norm.weight", "F8_E4M3"), vector("norm.running_mean", "F8_E4M3"), fp8Codes("head.weight"), fp8Codes("head.dense.weight"),
		fp8Codes("decoded.weight"), scalar("decoded.input_scale", 1), // as the first release's dequantize leaves them
		// a mask, an index, and a program's own arrays
		fp4Codes("h.attn.bias"), scalar("h.attn.scale", 1), stored{"swin.position_index", "I64", "1,1", make([]byte, 8)}, scalar("swin.logit_scale", 1),
		fp8Codes("a"), mxScales("a_scales"), scalar("a_ref", 1),
	).described("format", "pt", "quantized_by", "someone", "modelspec.title", "a quantization of something").write(t))
	for _, tensor := range file.Tensors() {
		if _, companion := tensor.CompanionOf(); tensor.Err() != nil || file.Err() != nil || companion {
			t.Errorf("%v: %v; %v", tensor, tensor.Err(), file.Err())
		}
	}
}

func TestAComplexTensorIsNoQuantisation(t *testing.T) {
	if err := open(t, modelOf(stored{"rope.freqs", "C64", "1,1", make([]byte, 8)}).write(t)).Err(); err != nil {
		t.Error(err)
	}
}

func TestCompanions(t *testing.T) {
	file := open(t, modelOptNVFP4().with(scalar("l.input_scale", 1), scalar("attn.k_scale", 1), scalar("l.bias", 1),
		floatScales("vision.q_scale", 1, 2, 2), scalar("wide.weight", 1), scalar("wide.output_scale", 1), scalar("scaled_fp8", 0)).configured(`{"quant_method": "modelopt"}`).write(t))
	var got []string
	for _, tensor := range file.Tensors() {
		if weight, ok := tensor.CompanionOf(); ok {
			got = append(got, tensor.Name()+" of "+weight)
		}
	}
	if want := []string{"l.input_scale of l.weight", "attn.k_scale of ", "scaled_fp8 of "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMarkersGoWithTheirTensors(t *testing.T) {
	source := torchaoMX(`"is_swizzled_scales": true`)
	source.metadata = strings.Replace(source.metadata, "{", `{"format":"pt",`, 1)
	path := filepath.Join(t.TempDir(), "empty.safetensors")
	must(0, must(Create(path, Contents{Source: open(t, source.write(t))})).Commit())
	if got := open(t, path).Metadata(); len(got) != 1 || got["format"] != "pt" {
		t.Errorf("got %v", got)
	}
	// A weight that the configuration made doubtful stays so in a copy that leaves it behind.
	refused := must(open(t, comfyNVFP4().configured(`{"quant_method": "acme"}`).write(t)).Tensor(""))
	wantError(t, copyOf(t, refused).Err(), `"acme"`)
}

func TestAShardAloneKnowsOfMarkersInOthers(t *testing.T) {
	dir := comfyNVFP4().beside("model.safetensors.index.json", `{"weight_map": {"l.weight": "model.safetensors", "l.input_scale": "b", "l.comfy_quant": "b"}}`).write(t)
	wantError(t, must(open(t, filepath.Join(dir, "model.safetensors")).Tensor("")).Err(), `"l.comfy_quant" is in b`)
}

func TestConventionsThatAreOnlyRead(t *testing.T) {
	err := Entry{Name: "w", Shape: []int{1, 32}, Format: mx.FP4, Convention: must(ParseConvention("MLX"))}.Check()
	if wantError(t, err, "mlx", "compressed-tensors"); !errors.Is(err, lowp.ErrUnsupported) {
		t.Errorf("%v is not ErrUnsupported", err)
	}
}
