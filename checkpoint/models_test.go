package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	settings "github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

type shapes = map[string][]int

// saveModel writes a folder whose tensors each have a range of their own, and returns its path.
func saveModel(t *testing.T, config string, tensors shapes) string {
	dir := t.TempDir()
	var contents tensorio.Contents
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		contents.Entries = append(contents.Entries, tensorio.Entry{Name: name, Shape: tensors[name], Type: lowp.F32})
	}
	w := must(tensorio.Create(filepath.Join(dir, "model.safetensors"), contents))
	for i, e := range contents.Entries {
		rows, cols := 1, e.Shape[len(e.Shape)-1]
		for _, n := range e.Shape[:len(e.Shape)-1] {
			rows *= n
		}
		m := weights(rows, cols)
		values := must(lowp.Elements[float32](m))
		for j := range values {
			values[j] *= float32(10+i) / float32(100*rows)
		}
		must(0, w.Write(e.Name, 0, m))
	}
	must(0, w.Commit())
	must(0, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o666))
	return dir
}

// matrices returns weights of 64x64 for the modules, in which L stands for a layer's name.
func matrices(modules string) shapes {
	all := shapes{}
	for module := range strings.FieldsSeq(modules) {
		all[strings.Replace(module, "L.", "model.layers.0.", 1)+".weight"] = []int{64, 64}
	}
	return all
}

func with(a, b shapes) shapes {
	maps.Copy(a, b)
	return a
}

const (
	attention = "model.embed_tokens L.self_attn.q_proj L.self_attn.k_proj L.self_attn.v_proj L.self_attn.o_proj "
	llama     = attention + "L.mlp.gate_proj L.mlp.up_proj L.mlp.down_proj "
	mixture   = attention + "L.mlp.gate L.mlp.experts.0.w1 L.mlp.experts.0.w2 L.mlp.experts.0.w3 L.mlp.experts.1.w1 L.mlp.experts.1.w2 L.mlp.experts.1.w3 "
)

func gptOSS() shapes {
	return with(matrices(attention+"L.mlp.router"), shapes{
		"model.layers.0.mlp.experts.gate_up_proj": {2, 64, 128}, "model.layers.0.mlp.experts.down_proj": {2, 64, 64},
		"model.layers.0.mlp.experts.down_proj_bias": {2, 64},
	})
}

func ofType(kind string) string { return fmt.Sprintf(`{"model_type": %q, "hidden_size": 64}`, kind) }

var (
	compressedNVFP4 = Target{Format: mx.NVFP4, Convention: tensorio.CompressedTensors}
	compressedRows  = Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: perRow}, Convention: tensorio.CompressedTensors}
)

func quantized(t *testing.T, in string, to Target, opt Options) (string, Report) {
	out := filepath.Join(t.TempDir(), "q")
	return out, must(Quantize(t.Context(), open(t, in), out, to, opt))
}

// lastNames returns the own names of the modules to which an action was done.
func lastNames(r Report, action Action) string {
	var names []string
	for _, t := range r.Tensors {
		if _, name := splitModule(strings.TrimSuffix(t.Name, ".weight")); t.Action == action {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

func quantizationOf(dir string) object {
	return must(readObject(filepath.Join(dir, "config.json"))).Object(quantizationKey)
}

// groupOf matches a module's name as compressed-tensors does, and returns nil if it is ignored.
func groupOf(config object, module string) *configGroup {
	match := func(pattern string) bool {
		expression, isRegexp := strings.CutPrefix(pattern, "re:")
		return pattern == module || isRegexp && regexp.MustCompile("^(?:"+expression+")").MatchString(module)
	}
	if slices.ContainsFunc(config.Texts("ignore"), match) {
		return nil
	}
	groups := settings.Decode[map[string]*configGroup](config["config_groups"])
	for _, g := range groups {
		if slices.ContainsFunc(g.Targets, match) {
			return g
		}
	}
	return groups["group_0"]
}

// checkConfig requires the configuration to say of each matrix what the file holds, whatever its prefix.
func checkConfig(t *testing.T, dir string) {
	t.Helper()
	config := quantizationOf(dir)
	for _, tensor := range open(t, dir).Tensors() {
		module, ok := moduleOf(tensor)
		for _, name := range []string{module, "model." + module} {
			if g := groupOf(config, name); ok && (g == nil != (tensor.Format() == 0) || g != nil && g.Format != compressedFormats[tensor.Format()].name) {
				t.Errorf("%s is %v, but its group is %+v", name, tensor.Format(), g)
			}
		}
	}
}

func TestOnlyLinearLayersAreQuantized(t *testing.T) {
	const layers = "down_proj gate_proj k_proj o_proj q_proj up_proj v_proj"
	everything := Options{Include: []string{"*"}}
	for name, c := range map[string]struct {
		config  string
		tensors shapes
		opt     Options
		want    string
	}{
		"untied":        {`{"model_type": "llama", "tie_word_embeddings": false}`, matrices(llama + "lm_head"), Options{}, layers},
		"head included": {`{"model_type": "llama", "tie_word_embeddings": false}`, matrices(llama + "lm_head"), everything, strings.Replace(layers, "o_proj", "lm_head o_proj", 1)},
		"tied":          {ofType("qwen3"), matrices(llama + "lm_head"), everything, layers},
		"no type":       {"{}", matrices(llama + "lm_head"), Options{}, layers},
		"mixture":       {ofType("mixtral"), matrices(mixture), everything, "k_proj o_proj q_proj v_proj w1 w2 w3"},
		"tower":         {ofType("llava"), matrices(llama + "vision_tower.layers.0.mlp.fc1 vision_tower.layers.0.self_attn.q_proj projector.linear_1"), Options{}, layers},
		"indexer":       {ofType("llama"), matrices(llama + "L.self_attn.indexer.wk"), everything, layers},
		"misfit":        {ofType("llama"), with(matrices(llama), shapes{"model.layers.0.self_attn.k_proj.weight": {64, 40}}), Options{}, "down_proj gate_proj o_proj up_proj"},
	} {
		t.Run(name, func(t *testing.T) {
			out, r := quantized(t, saveModel(t, c.config, c.tensors), compressedNVFP4, c.opt)
			if got := lastNames(r, Quantized); got != c.want {
				t.Errorf("quantised %s", got)
			}
			if !strings.Contains(c.want, "lm_head") && !slices.Contains(quantizationOf(out).Texts("ignore"), "lm_head") {
				t.Error("the head is not ignored")
			}
			if name != "no type" {
				checkConfig(t, out)
			}
		})
	}
}

func TestFusedLayersShareAGlobalScale(t *testing.T) {
	in := saveModel(t, ofType("mixtral"), matrices(mixture))
	_, r := quantized(t, in, Target{Format: mx.NVFP4, Convention: tensorio.ModelOpt}, Options{})
	scales := map[string]float32{}
	for _, line := range r.Tensors {
		scales[strings.TrimSuffix(strings.TrimPrefix(line.Name, "model.layers.0."), ".weight")] = line.GlobalScale
	}
	widest := must(mx.Amax(must(tensorio.Load(in, "model.layers.0.self_attn.v_proj.weight")))) / (448 * 6)
	if scales["self_attn.q_proj"] != widest || scales["self_attn.k_proj"] != widest || scales["self_attn.v_proj"] != widest ||
		scales["mlp.experts.1.w1"] != scales["mlp.experts.1.w3"] || scales["mlp.experts.1.w1"] == scales["mlp.experts.0.w1"] || scales["self_attn.o_proj"] == widest {
		t.Errorf("the scales are %v", scales)
	}
	_, r = quantized(t, in, compressedNVFP4, Options{})
	for _, line := range r.Tensors {
		if strings.Contains(line.Name, "experts") != (line.GlobalDivisor == 1) {
			t.Errorf("%s has the divisor %v", line.Name, line.GlobalDivisor)
		}
	}
}

func TestLayersLeftForShortTilesAreWarnedOf(t *testing.T) {
	to := Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: mx.Block{Rows: 48, Cols: 48}}, Convention: tensorio.CompressedTensors}
	_, r := quantized(t, saveModel(t, ofType("llama"), matrices(llama)), to, Options{})
	if got := lastNames(r, Quantized); got != "down_proj o_proj" || !strings.Contains(fmt.Sprint(r.Warnings), "5 of the layers are not quantised") {
		t.Errorf("quantised %s, with the warnings %q", got, r.Warnings)
	}
}

func TestWhatWouldNotLoadIsRefused(t *testing.T) {
	conv1D := shapes{"h.0.attn.c_attn.weight": {64, 192}, "h.0.attn.c_proj.weight": {64, 64}}
	tiles := Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: mx.Block{Rows: 48, Cols: 48}}, Convention: tensorio.DeepSeek}
	overriding := func(to Target, pattern string) Target {
		to.Overrides = []Override{{Pattern: pattern, Format: mx.FP8}}
		return to
	}
	for want, c := range map[string]struct {
		kind    string
		tensors shapes
		to      Target
		exclude []string
	}{
		"Conv1D":                 {"gpt2", conv1D, compressedNVFP4, nil},
		"fused in one tensor":    {"gpt_oss", gptOSS(), compressedNVFP4, nil},
		"only for gpt_oss":       {"llama", matrices(llama), Target{Format: mx.FP4, Convention: tensorio.GPTOSS}, nil},
		"all the experts packed": {"gpt_oss", with(gptOSS(), shapes{"model.layers.1.mlp.experts.down_proj": {2, 64, 64}}), Target{Format: mx.FP4, Convention: tensorio.GPTOSS}, []string{"model.layers.1"}},
		"treat them alike":       {"llama", matrices(llama), compressedNVFP4, []string{"*k_proj"}},
		"(mxfp8)":                {"llama", matrices(llama), overriding(compressedNVFP4, "*.up_proj"), nil},
		"has one format":         {"llama", matrices(llama), overriding(Target{Format: mx.NVFP4, Convention: tensorio.ModelOpt}, "*.mlp"), nil},
		"applies to no tensor":   {"llama", matrices(llama), overriding(compressedNVFP4, "*.mpl"), nil},
		"calibrated":             {"llama", matrices(llama), Target{Format: mx.FP4, Convention: tensorio.ModelOpt}, nil},
		"whole tiles":            {"llama", matrices(llama), tiles, nil},
		"experts in mxfp8":       {"mixtral", matrices(mixture), Target{Format: mx.FP8, Convention: tensorio.CompressedTensors}, nil},
		"experts in tiles":       {"mixtral", matrices(mixture), Target{Format: mx.ScaledE4M3, Convention: tensorio.CompressedTensors}, nil},
		"for all experts":        {"mixtral", matrices(mixture + "model.layers.1.mlp.experts.0.w2"), overriding(compressedNVFP4, "model.layers.1"), nil},
		"scale for each 1x32":    {"llama", matrices(llama), Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: mx.FP8.Block()}, Convention: tensorio.CompressedTensors}, nil},
		"scheme for experts":     {"mixtral", matrices(mixture), Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: perRow}, Convention: tensorio.ModelOpt}, nil},
		"cannot load t5 in FP4":  {"t5", matrices(llama), compressedNVFP4, nil},
		"cannot load ibert":      {"ibert", matrices(llama), compressedRows, nil},
		"does not know":          {"novel", matrices(llama + "L.mixer"), compressedNVFP4, nil},
		"FP8 weights":            {"llama", matrices(llama), Target{Format: mx.NVFP4, Convention: tensorio.CompressedTensors, DynamicActivations: true}, nil},
	} {
		for _, dryRun := range []bool{false, true} {
			out := filepath.Join(t.TempDir(), "q")
			_, err := Quantize(t.Context(), open(t, saveModel(t, ofType(c.kind), c.tensors)), out, c.to, Options{Exclude: c.exclude, DryRun: dryRun})
			if !strings.Contains(fmt.Sprint(err), want) || !errors.Is(err, lowp.ErrUnsupported) && !errors.Is(err, lowp.ErrOption) || namesIn(filepath.Dir(out)) != "" {
				t.Errorf("want %q, got %v", want, err)
			}
		}
	}
}

func TestGPTOSSExpertsAreTransposed(t *testing.T) {
	in := saveModel(t, ofType("gpt_oss"), gptOSS())
	packed, r := quantized(t, in, Target{Format: mx.FP4, Convention: tensorio.GPTOSS}, Options{})
	if got := lastNames(r, Quantized); got != "down_proj gate_up_proj" {
		t.Errorf("quantised %s", got)
	}
	const name = "model.layers.0.mlp.experts.down_proj" // square, so only its values can tell
	plain := must(tensorio.Load(in, name))
	turned := make([]float32, 0, 2*64*64)
	for i := range cap(turned) {
		turned = append(turned, float32(must(plain.At(i/4096*64+i%64, i/64%64))))
	}
	want := must(mx.Dequantize(must(mx.Quantize(lowp.MatrixOf(128, 64, turned), mx.FP4, mx.Options{})), lowp.F32, mx.DequantizeOptions{}))
	if !bytes.Equal(decoded(t, packed, name, lowp.F32, lowp.Mode{}), want.Bytes()) {
		t.Error("the packed experts are not the plain ones transposed")
	}
	fromPacked, _ := quantized(t, packed, Target{Format: mx.FP8}, Options{Include: []string{"*.experts.*_proj"}})
	fromPlain, _ := quantized(t, in, Target{Format: mx.FP8}, Options{})
	for _, q := range []string{packed, fromPacked, fromPlain} {
		back := filepath.Join(t.TempDir(), "back")
		must(Dequantize(t.Context(), open(t, q), back, Decoding{}, Options{}))
		for _, dir := range []string{q, back} {
			for _, d := range must(Compare(t.Context(), open(t, dir), open(t, in), nil, Options{})).Tensors {
				if !(d.SQNR > 15) {
					t.Errorf("%s: %+v", dir, d)
				}
			}
		}
	}
}

func TestAnExpertOfSeveralBandsIsTransposedWhole(t *testing.T) {
	const name, k, n = "model.layers.0.mlp.experts.gate_up_proj", 64, bandElements / 32
	in := saveModel(t, ofType("gpt_oss"), shapes{name: {1, k, n}})
	packed, _ := quantized(t, in, Target{Format: mx.FP4, Convention: tensorio.GPTOSS}, Options{})
	plain, turned := must(lowp.Elements[float32](must(tensorio.Load(in, name)))), make([]float32, n*k)
	for i := range turned {
		turned[i] = plain[i%k*n+i/k]
	}
	want := must(mx.Quantize(lowp.MatrixOf(n, k, turned), mx.FP4, mx.Options{}))
	if !bytes.Equal(must(tensorio.LoadScaled(packed, name)).Codes().Bytes(), want.Codes().Bytes()) {
		t.Error("the packed expert is not the plain one transposed")
	}
}

func TestAConfigurationGivesATilesRowsFirst(t *testing.T) {
	in := saveModel(t, ofType("llama"), matrices(llama))
	for _, convention := range []tensorio.Convention{tensorio.DeepSeek, tensorio.CompressedTensors} {
		out, _ := quantized(t, in, Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: mx.Block{Rows: 16, Cols: 32}}, Convention: convention}, Options{})
		tile := quantizationOf(out).Ints("weight_block_size")
		if convention == tensorio.CompressedTensors {
			tile = groupOf(quantizationOf(out), "model.layers.0.mlp.up_proj").Weights.Tile
		}
		if !slices.Equal(tile, []int{16, 32}) {
			t.Errorf("%v has the tile %v", convention, tile)
		}
	}
}

func TestFormatsMixInOnePassOrTwo(t *testing.T) {
	in := saveModel(t, ofType("mixtral"), matrices(mixture))
	mixed := compressedNVFP4
	mixed.Overrides, mixed.DynamicActivations = []Override{{"*.self_attn", mx.ScaledE4M3, perRow}}, true
	once, _ := quantized(t, in, mixed, Options{})
	dynamic := compressedRows
	dynamic.DynamicActivations = true
	half, _ := quantized(t, in, dynamic, Options{Include: []string{"*.self_attn"}})
	twice, _ := quantized(t, half, compressedNVFP4, Options{Include: []string{"*.experts"}})
	if c := must(Compare(t.Context(), open(t, twice), open(t, once), nil, Options{})); !c.Pass {
		t.Errorf("%+v", c)
	}
	for _, dir := range []string{once, twice} {
		checkConfig(t, dir)
		var inputs quantArgs
		must(0, json.Unmarshal(groupOf(quantizationOf(dir), "model.layers.0.self_attn.o_proj").Activations, &inputs))
		if format := quantizationOf(dir).Text("format"); format != "mixed-precision" || !inputs.Dynamic || inputs.Strategy != "token" {
			t.Errorf("the format is %s, and the inputs %+v", format, inputs)
		}
	}
	if _, err := Quantize(t.Context(), open(t, half), "", Target{Format: mx.NVFP4, Convention: tensorio.ModelOpt}, Options{Include: []string{"*.experts"}, DryRun: true}); !errors.Is(err, lowp.ErrUnsupported) {
		t.Errorf("two conventions in one model: got %v", err)
	}

	part := filepath.Join(t.TempDir(), "part")
	must(Dequantize(t.Context(), open(t, once), part, Decoding{}, Options{Include: []string{"*.o_proj"}}))
	if groupOf(quantizationOf(part), "model.layers.0.self_attn.o_proj") != nil || groupOf(quantizationOf(part), "model.layers.0.self_attn.q_proj") == nil {
		t.Errorf("after decoding a part, the configuration is %s", settings.Encode(quantizationOf(part)))
	}
}

func TestDryRunForetellsTheRun(t *testing.T) {
	in := saveModel(t, ofType("llama"), matrices(llama))
	dry := must(Quantize(t.Context(), open(t, in), "", compressedNVFP4, Options{DryRun: true}))
	out, r := quantized(t, in, compressedNVFP4, Options{})
	config := must(os.Stat(filepath.Join(out, "config.json"))).Size()
	if dry.BytesOut != List(open(t, out)).Bytes || dry.BytesOther != config || dry.Quality != nil || lastNames(dry, Quantized) != lastNames(r, Quantized) {
		t.Errorf("foretold %+v, and did %+v", dry, r)
	}
}

func TestFolderKeepsWhatBelongsToTheModel(t *testing.T) {
	const config = `{"model_type": "llama", "limit": [0.0, Infinity], "note": "NaN \" -Infinity", "big": 12345678901234567890}`
	in := saveModel(t, config, matrices(llama))
	const shard, index = "diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.safetensors.index.json"
	must(0, os.Rename(filepath.Join(in, "model.safetensors"), filepath.Join(in, shard)))
	for _, name := range []string{index, "1_Pooling/config.json", "2_Dense/pytorch_model.bin", "tokenizer.bin", "pytorch_model.bin", "original/consolidated.00.pth", ".git/HEAD"} {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(in, name)), 0o777))
		must(0, os.WriteFile(filepath.Join(in, name), []byte(`{"weight_map": {"model.embed_tokens.weight": "`+shard+`"}}`), 0o666))
	}
	native, _ := quantized(t, in, Target{Format: mx.FP4}, Options{})
	if q := quantizationOf(native); q == nil || q["quant_method"] != nil {
		t.Errorf("a native model would be taken for a plain one: %s", settings.Encode(q))
	}
	back := filepath.Join(t.TempDir(), "back")
	must(Dequantize(t.Context(), open(t, native), back, Decoding{}, Options{}))
	if got := namesIn(back) + " " + namesIn(back+"/2_Dense"); got != "1_Pooling 2_Dense config.json "+shard+" "+index+" tokenizer.bin pytorch_model.bin" {
		t.Errorf("the folder holds %s", got)
	}
	got := strings.Join(strings.Fields(string(must(os.ReadFile(back+"/config.json")))), " ")
	if got != `{ "big": 12345678901234567890, "limit": [ 0.0, Infinity ], "model_type": "llama", "note": "NaN \" -Infinity" }` {
		t.Errorf("the configuration is %s", got)
	}
}

func TestUnknownQuantizationIsRefused(t *testing.T) {
	src := open(t, saveModel(t, `{"quantization_config": {"quant_method": "novel"}}`, matrices(llama)))
	_, quantizing := Quantize(t.Context(), src, t.TempDir(), Target{Format: mx.FP4}, Options{})
	_, decoding := Dequantize(t.Context(), src, t.TempDir(), Decoding{}, Options{})
	for _, err := range []error{quantizing, decoding} {
		if !errors.Is(err, lowp.ErrUnsupported) || !strings.Contains(err.Error(), "novel") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTryAndCompareAgreeWithQuantize(t *testing.T) {
	in := saveModel(t, ofType("llama"), matrices(llama))
	out, r := quantized(t, in, Target{Format: mx.FP4, Options: mx.Options{Search: true}, Convention: tensorio.CompressedTensors}, Options{})
	survey := must(Try(t.Context(), open(t, in), Candidates{Formats: []mx.Format{mx.FP4}, Search: true}, Options{}))
	last := survey.Trials[len(survey.Trials)-1]
	if len(survey.Tried) != 7 || !last.Search || last.loss != r.loss || last.SQNR <= survey.Trials[0].SQNR || last.Worst.SQNR > last.SQNR {
		t.Errorf("tried %+v, and quantising gave %+v", last, r.Quality)
	}
	c := must(Compare(t.Context(), open(t, out), open(t, in), nil, Options{}))
	if d := c.SQNR - r.SQNR; c.Pass || d*d > 1e-6 {
		t.Errorf("compared %+v, and quantising gave %+v", c, r.Quality)
	}
	for atol, want := range map[float64]bool{0.1: true, 1e-4: false} {
		if got := must(Compare(t.Context(), open(t, out), open(t, in), golden.Close{Atol: atol}, Options{})).Pass; got != want {
			t.Errorf("within %v: got %v", atol, got)
		}
	}
	short, _ := quantized(t, in, Target{Format: mx.FP8}, Options{Drop: []string{"*.o_proj"}})
	for _, sides := range [][2]string{{short, in}, {in, short}} {
		if must(Compare(t.Context(), open(t, sides[0]), open(t, sides[1]), golden.Close{Atol: 1}, Options{})).Pass {
			t.Error("a tensor that one side lacks was passed over")
		}
	}
}

// The first release packed and decoded experts as they lay, whichever way that was.
func TestGPTOSSExpertsOfTheFirstReleaseKeepTheirOrder(t *testing.T) {
	in := saveModel(t, "{}", gptOSS()) // with no architecture, nothing is swapped
	packed, _ := quantized(t, in, Target{Format: mx.FP4, Convention: tensorio.GPTOSS}, Options{})
	must(0, os.WriteFile(filepath.Join(packed, "config.json"), []byte(ofType("gpt_oss")), 0o666))
	back := filepath.Join(t.TempDir(), "back")
	must(Dequantize(t.Context(), open(t, packed), back, Decoding{}, Options{}))
	for _, name := range []string{"model.layers.0.mlp.experts.down_proj", "model.layers.0.mlp.experts.gate_up_proj"} {
		if !bytes.Equal(decoded(t, back, name, lowp.F32, lowp.Mode{}), decoded(t, packed, name, lowp.F32, lowp.Mode{})) {
			t.Errorf("%s was transposed", name)
		}
	}
}

func TestNoOldQuantizationIsLeftInTheFolder(t *testing.T) {
	in, _ := quantized(t, saveModel(t, ofType("llama"), matrices(llama)), compressedNVFP4, Options{})
	// A tensor that lowp cannot decode is not thereby quantised.
	const header = `{"rope.freqs":{"dtype":"C64","shape":[0,1],"data_offsets":[0,0]}}`
	must(0, os.Remove(filepath.Join(in, "model.safetensors.index.json")))
	must(0, os.WriteFile(filepath.Join(in, "rope.safetensors"), ggufString(header), 0o666))
	for _, name := range []string{"hf_quant_config.json", "quantization_config.json", "quantize_config.json", "quant_config.json"} {
		must(0, os.WriteFile(filepath.Join(in, name), settings.Encode(quantizationOf(in)), 0o666))
	}
	back := filepath.Join(t.TempDir(), "back")
	must(Dequantize(t.Context(), open(t, in), back, Decoding{}, Options{}))
	if got := namesIn(back); got != "config.json model.safetensors model.safetensors.index.json rope.safetensors" || quantizationOf(back) != nil {
		t.Errorf("the folder holds %s, and the quantisation %s", got, quantizationOf(back))
	}
}

func TestDynamicActivationsNeedAConfigurationToBeWritten(t *testing.T) {
	in, to := saveModel(t, ofType("llama"), matrices(llama)), compressedRows
	to.DynamicActivations = true
	for src, out := range map[string]string{in: "/q.safetensors", in + "/model.safetensors": "/q/"} {
		if _, err := Quantize(t.Context(), open(t, src), t.TempDir()+out, to, Options{}); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%s to %s: got %v", src, out, err)
		}
	}
}

func TestAModelsOwnScalesSurviveARoundTrip(t *testing.T) {
	for name, to := range map[string]Target{"self_attn.k_scale": compressedNVFP4, "mlp.up_proj.output_scale": {Format: mx.FP4}} {
		q, _ := quantized(t, saveModel(t, ofType("llama"), with(matrices(llama), shapes{"model.layers.0." + name: {1}})), to, Options{})
		if r := must(Dequantize(t.Context(), open(t, q), "", Decoding{}, Options{DryRun: true})); lastNames(r, Dropped) != "" {
			t.Errorf("%s was dropped", name)
		}
	}
}

func TestSquarePackedExpertsAloneAreTurnedBack(t *testing.T) {
	in := saveModel(t, ofType("gpt_oss"), shapes{"model.layers.0.mlp.experts.down_proj": {2, 64, 64}})
	packed, _ := quantized(t, in, Target{Format: mx.FP4, Convention: tensorio.GPTOSS}, Options{})
	back := filepath.Join(t.TempDir(), "back")
	must(Dequantize(t.Context(), open(t, packed), back, Decoding{}, Options{}))
	if c := must(Compare(t.Context(), open(t, back), open(t, in), nil, Options{})); !(c.SQNR > 15) {
		t.Errorf("got %+v", c)
	}
}

func TestALayerWithAShortTileIsCopied(t *testing.T) {
	to := Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: mx.Block{Rows: 32, Cols: 32}}, Convention: tensorio.DeepSeek}
	short := shapes{"model.layers.0.self_attn.o_proj.weight": {48, 64}, "model.layers.0.mlp.down_proj.weight": {64, 48}}
	_, r := quantized(t, saveModel(t, ofType("llama"), with(matrices(llama), short)), to, Options{})
	if got := lastNames(r, Copied); got != "down_proj embed_tokens o_proj" {
		t.Errorf("copied %s", got)
	}
}
