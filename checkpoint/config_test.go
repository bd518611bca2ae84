package checkpoint

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func TestEachFormatHasAGroupOfItsOwn(t *testing.T) {
	to := compressedNVFP4
	to.Rule, to.DynamicActivations = mx.RCeil, true // the rule suits MXFP8 alone
	to.Overrides = []Override{{"*.o_proj", mx.ScaledE4M3, wholeTensor}, {"*.down_proj", mx.ScaledE4M3, mx.Block{Rows: 16, Cols: 32}}, {"*.mlp", mx.FP8, mx.Block{}}}
	out, _ := quantized(t, saveModel(t, ofType("llama"), matrices(llama)), to, Options{})
	checkConfig(t, out)
	for module, want := range map[string]struct {
		weights, inputs string
		group           int
	}{
		"self_attn.q_proj": {"tensor_group", "", 0}, "self_attn.o_proj": {"tensor", "tensor", 0},
		"mlp.down_proj": {"block", "group", 32}, "mlp.up_proj": {"group", "group", 32},
	} {
		g := groupOf(quantizationOf(out), "model.layers.0."+module)
		var inputs quantArgs
		if g.Activations != nil {
			must(0, json.Unmarshal(g.Activations, &inputs))
		}
		if g.Weights.Strategy != want.weights || inputs.Strategy != want.inputs || inputs.GroupSize != want.group || inputs.Tile != nil {
			t.Errorf("%s has the weights %+v and the inputs %+v", module, g.Weights, inputs)
		}
	}
}

func TestAnInputsScaleGoesWithItsWeightsQuantization(t *testing.T) {
	scales := shapes{"model.layers.0.self_attn.o_proj.input_scale": {1}, "model.layers.0.mlp.down_proj.input_scale": {1}}
	q, _ := quantized(t, saveModel(t, ofType("llama"), with(matrices(llama), scales)), compressedRows, Options{})
	out := filepath.Join(t.TempDir(), "part")
	must(Dequantize(t.Context(), open(t, q), out, Decoding{}, Options{Include: []string{"*.o_proj"}}))
	_, errDecoded := open(t, out).Tensor("model.layers.0.self_attn.o_proj.input_scale")
	_, errKept := open(t, out).Tensor("model.layers.0.mlp.down_proj.input_scale")
	if errDecoded == nil || errKept != nil {
		t.Errorf("the decoded layer's gives %v, and the other's %v", errDecoded, errKept)
	}
}

func TestAQuantizationInAPartsConfigurationIsRemoved(t *testing.T) {
	q, _ := quantized(t, saveModel(t, ofType("llama"), matrices(llama)), Target{Format: mx.ScaledE4M3, Convention: tensorio.DeepSeek}, Options{})
	must(0, os.WriteFile(q+"/config.json", []byte(`{"text_config": {"n": 1, "quantization_config": {"quant_method": "fp8"}}}`), 0o666))
	out := filepath.Join(t.TempDir(), "plain")
	must(Dequantize(t.Context(), open(t, q), out, Decoding{}, Options{}))
	if part := must(readObject(out + "/config.json")).Object("text_config"); len(part) != 1 || part.Int("n") != 1 {
		t.Errorf("text_config has %q", part.Keys())
	}
}

func TestANativeModelCanBeConvertedInParts(t *testing.T) {
	attention := Options{Include: []string{"*.self_attn"}}
	half, first := quantized(t, saveModel(t, ofType("llama"), matrices(llama)), Target{Format: mx.FP8}, attention)
	all, second := quantized(t, half, Target{Format: mx.FP4}, Options{Include: []string{"*.mlp"}})
	out := filepath.Join(t.TempDir(), "part")
	third := must(Dequantize(t.Context(), open(t, all), out, Decoding{}, attention))
	if second.Warnings[0] != first.Warnings[0] || len(third.Warnings) > 0 || quantizationOf(out).Text("producer") != "lowp" {
		t.Errorf("the warnings are %q and %q", second.Warnings, third.Warnings)
	}
}

func TestBothOfModelOptsFilesListWhatIsNotQuantized(t *testing.T) {
	out, _ := quantized(t, saveModel(t, ofType("llama"), matrices(llama)), Target{Format: mx.NVFP4, Convention: tensorio.ModelOpt}, Options{Exclude: []string{"*.o_proj"}})
	want := []string{"lm_head", "model.embed_tokens", "model.layers.0.self_attn.o_proj"}
	own := must(readObject(out + "/hf_quant_config.json")).Object("quantization").Texts("exclude_modules")
	if ignored := quantizationOf(out).Texts("ignore"); !slices.Equal(own, want) || !slices.Equal(ignored, want) {
		t.Errorf("they list %q and %q", own, ignored)
	}
}
