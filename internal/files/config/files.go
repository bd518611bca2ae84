package config

// The files that can describe a quantisation.
const (
	Model     = "config.json" // transformers'
	Mistral   = "params.json"
	ModelOpt  = "hf_quant_config.json"
	ModelSlim = "quant_model_description.json"
)

// Quantization lists the files that hold a quantization_config and nothing else.
var Quantization = []string{ModelOpt, "quantization_config.json", "quantize_config.json", "quant_config.json"}
