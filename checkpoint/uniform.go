package checkpoint

import (
	"cmp"
	"slices"

	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/mx"
)

// This file has the configurations that have room for one format: DeepSeek's and ModelOpt's.

// soleStorage returns how all the quantised tensors are stored, for a convention
// whose configuration has room for one way.
func soleStorage(q *quantizer, steps []*step) (sole storage, err error) {
	for _, s := range steps {
		if st := s.storage(); st.format != 0 {
			if sole = cmp.Or(sole, st); st != sole {
				return sole, unsupported("a model in the convention %v has one format, not %v and %v; compressed-tensors can mix them", q.Convention, sole, st)
			}
		}
	}
	return sole, nil
}

func describeDeepSeek(q *quantizer, steps []*step, quant object, _ map[string]object) ([]string, error) {
	sole, err := soleStorage(q, steps)
	quant["fmt"], quant["activation_scheme"] = config.Encode("e4m3"), config.Encode("dynamic")
	quant["weight_block_size"] = config.Encode([]int{sole.block.Rows, sole.block.Cols})
	quant["modules_to_not_convert"] = config.Encode(keptModules(q, steps))
	delete(quant, "scale_fmt") // the new scales are no powers of two
	return nil, err
}

// modelOptAlgorithms are those that need no scale of activations, which only calibration could give.
var modelOptAlgorithms = map[storage]string{
	{mx.NVFP4, mx.NVFP4.Block()}: "W4A16_NVFP4",
	{mx.FP8, mx.FP8.Block()}:     "MXFP8",
	{mx.ScaledE4M3, perRow}:      "FP8_PER_CHANNEL_PER_TOKEN",
}

func describeModelOpt(q *quantizer, steps []*step, quant object, files map[string]object) ([]string, error) {
	sole, err := soleStorage(q, steps)
	algorithm, ok := modelOptAlgorithms[sole]
	if err != nil || !ok {
		return nil, cmp.Or(err, unsupported("engines load no modelopt model of %v without calibrated activations; choose nvfp4, mxfp8 or scaled-e4m3 by rows, or the convention compressed-tensors", sole))
	}
	if sole.block == perRow && slices.ContainsFunc(steps, func(s *step) bool { return s.converted() && s.role == expert }) {
		return nil, unsupported("vLLM has no modelopt scheme for experts with a scale per row; choose the convention compressed-tensors")
	}
	kept := config.Encode(keptModules(q, steps))
	settings := object{"quant_algo": config.Encode(algorithm), "kv_cache_quant_algo": config.Encode[*string](nil), "exclude_modules": kept}
	remove(quant, []string{"config_groups", "quantized_layers", "kv_cache_scheme"})
	quant["quant_algo"], quant["ignore"] = config.Encode(algorithm), kept
	if sole.block != perRow {
		quant["group_size"], settings["group_size"] = config.Encode(sole.block.Cols), config.Encode(sole.block.Cols)
	}
	files[config.ModelOpt] = object{"producer": config.Encode(map[string]string{"name": "lowp"}), "quantization": config.Encode(settings)}
	return []string{"the convention modelopt is for vLLM and engines like it; transformers ignores its scales, and needs compressed-tensors"}, nil
}
