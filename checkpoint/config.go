package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

const quantConfigKey = "quantization_config"

// quantConfig is the union of the conventions' quantization_config.
type quantConfig struct {
	Method string `json:"quant_method"`

	Fmt          string   `json:"fmt,omitempty"`
	Activations  string   `json:"activation_scheme,omitempty"`
	Tile         []int    `json:"weight_block_size,omitempty"`
	NotConverted []string `json:"modules_to_not_convert,omitempty"`

	Algorithm string `json:"quant_algo,omitempty"`
	GroupSize int    `json:"group_size,omitempty"`

	Format string                 `json:"format,omitempty"`
	Status string                 `json:"quantization_status,omitempty"`
	Groups map[string]configGroup `json:"config_groups,omitempty"`
	Ignore []string               `json:"ignore,omitempty"`
}

type configGroup struct {
	Targets []string      `json:"targets"`
	Weights configWeights `json:"weights"`
}

type configWeights struct {
	Type      string `json:"type"`
	Bits      int    `json:"num_bits"`
	Symmetric bool   `json:"symmetric"`
	Strategy  string `json:"strategy"`
	GroupSize int    `json:"group_size,omitempty"`
	Tile      []int  `json:"block_structure,omitempty"`
}

func (q quantizer) config(r Report) *quantConfig {
	var kept []string // modules whose weights are not quantised
	for _, t := range r.Tensors {
		if module, ok := strings.CutSuffix(t.Name, ".weight"); ok && t.Action == Copied && len(t.Shape) > 1 {
			kept = append(kept, module)
		}
	}
	block := q.Block
	switch q.Convention {
	case tensorio.GPTOSS, tensorio.GPTOSSOriginal:
		return &quantConfig{Method: "mxfp4", NotConverted: kept}
	case tensorio.DeepSeek:
		return &quantConfig{Method: "fp8", Fmt: "e4m3", Activations: "dynamic", Tile: []int{block.Rows, block.Cols}, NotConverted: kept}
	case tensorio.ModelOpt:
		c := &quantConfig{Method: "modelopt", Algorithm: strings.ToUpper(q.Format.String()), GroupSize: block.Cols, Ignore: kept}
		if q.Format == mx.ScaledE4M3 {
			if c.Algorithm, c.GroupSize = "FP8", 0; block != wholeTensor {
				c.Algorithm = "FP8_PER_CHANNEL_PER_TOKEN"
			}
		}
		return c
	case tensorio.CompressedTensors:
		return &quantConfig{
			Method: "compressed-tensors", Status: "compressed", Ignore: kept,
			Format: map[mx.Format]string{
				mx.NVFP4: "nvfp4-pack-quantized", mx.FP4: "mxfp4-pack-quantized", mx.FP8: "mxfp8-quantized", mx.ScaledE4M3: "float-quantized",
			}[q.Format],
			Groups: map[string]configGroup{"group_0": {[]string{"Linear"}, weightsConfig(q.Format, block)}},
		}
	}
	return nil
}

func weightsConfig(format mx.Format, block mx.Block) configWeights {
	w := configWeights{Type: "float", Bits: format.Element().Bits(), Symmetric: true}
	switch {
	case format == mx.NVFP4:
		w.Strategy, w.GroupSize = "tensor_group", block.Cols
	case block == wholeTensor:
		w.Strategy = "tensor"
	case block.Cols == mx.Whole:
		w.Strategy = "channel"
	case block.Rows == 1:
		w.Strategy, w.GroupSize = "group", block.Cols
	default:
		w.Strategy, w.Tile = "block", []int{block.Rows, block.Cols}
	}
	return w
}

// rewriteConfig copies a model's configuration with its quantization_config
// replaced, or removed if config is nil.
func rewriteConfig(ctx context.Context, dst, src string, config *quantConfig) error {
	text, err := os.ReadFile(src)
	if err != nil {
		return err
	}
	if config == nil && !bytes.Contains(text, []byte(quantConfigKey)) {
		return copyFile(ctx, dst, src)
	}
	model := map[string]json.RawMessage{}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &model); err != nil || model == nil {
		return fmt.Errorf("%s is not a JSON object: %w", src, cmp.Or(err, tensorio.ErrMalformed))
	}
	delete(model, quantConfigKey)
	var inner map[string]json.RawMessage
	if json.Unmarshal(model["text_config"], &inner) == nil && inner[quantConfigKey] != nil {
		delete(inner, quantConfigKey)
		model["text_config"], err = json.Marshal(inner)
	}
	if config != nil && err == nil {
		model[quantConfigKey], err = json.Marshal(config)
	}
	if err != nil {
		return err
	}
	return writeJSON(dst, model)
}
