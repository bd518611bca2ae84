package tensorio

import (
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// conventions has a row for each [Convention], which is its index, so new rows go
// at the end. An array belongs to the last row with a form that matches it: later
// conventions borrow the names of earlier ones, and add a marker or a sibling.
//
// Nothing outside a row knows its names. Without the row they are siblings,
// markers or methods that no convention claims, and the weight is refused.
var conventions = []convention{
	Native: {
		name: "native",
		forms: []form{
			{codes: "X", scales: "X_scale", global: "X_scale_2", recordedOnly: true},
			{codes: "X", scales: "X_scale", global: "X_global_scale", divides: true, recordedOnly: true},
		},
	},
	GPTOSS: {
		name: "gpt-oss", methods: []string{"mxfp4"}, holds: "MXFP4 along rows",
		forms: []form{gptossForm("X_blocks", "X_scales")},
	},
	GPTOSSOriginal: {
		name: "gpt-oss-original", holds: "MXFP4 along rows",
		forms: []form{gptossForm("X.blocks", "X.scales")},
	},
	DeepSeek: {
		name: "deepseek", holds: "E4M3 with a float32 scale per tile",
		methods:    []string{"fp8", "mxfp8", "expert_dtype/fp4", "expert_dtype/fp8", "expert_dtype/bf16"},
		companions: []pattern{"P.activation_scale", "X_activation_scale"},
		forms: []form{
			{
				codes: "X", scales: "X_scale_inv", dtypes: fp8Dtypes, formats: anyFP8, blocks: tileBlocks, e8m0Tiles: true,
				writes: map[mx.Format]blockKind{mx.ScaledE4M3: tiles}, raggedRows: true,
			},
			{codes: "P.weight", scales: "X_scale_inv", formats: anyFP8}, // of any other dtype, to say that it is not FP8
			// DeepSeek's own converter renames the scales, and V4's experts are FP4.
			{codes: "X", scales: "P.scale", dtypes: fp8Dtypes, formats: anyFP8, blocks: tileBlocks, e8m0Tiles: true},
			{codes: "X", scales: "P.scale", dtypes: []string{"I8", "F4"}, formats: []mx.Format{mx.FP4}, match: hasE8M0Scales, recent: true},
		},
	},
	ModelOpt: {
		name: "modelopt",
		methods: []string{
			"modelopt", "modelopt/fp8", "modelopt/fp8_per_channel_per_token", "modelopt/fp8_pb_wo", "modelopt/fp8_block_scales",
			"modelopt/nvfp4", "modelopt/w4a16_nvfp4", "modelopt/w4a8_nvfp4_fp8", "modelopt/mixed_precision",
			"modelopt/mxfp8", "modelopt/mxfp4", "modelopt/w4a16_mxfp4", "modelopt/w4a8_mxfp4_fp8",
			"quark", "quark/fp4", "quark/fp8_e4m3", "quark/fp8_e5m2", "quark/int8", // AMD's Quark has the same names and layouts
		},
		holds:      "NVFP4, MXFP4 and MXFP8 along rows, and E4M3 with a scale per tensor or row",
		companions: []pattern{"P.input_scale", "X_input_scale", "P.output_scale", "P.input_quantizer._amax", "P.weight_quantizer._amax"},
		forms: []form{
			{
				codes: "X", scales: "X_scale", dtypes: fp8Dtypes, formats: anyFP8, blocks: usualBlocks, match: squeezeTiles,
				writes: map[mx.Format]blockKind{mx.FP8: ownBlock, mx.ScaledE4M3: perTensor | perRow}, flatRowScales: true,
			},
			{
				codes: "X", scales: "X_scale", global: "X_scale_2", dtypes: []string{"U8", "F4"}, formats: anyFP4, match: isWeightOrF4,
				writes: map[mx.Format]blockKind{mx.FP4: ownBlock, mx.NVFP4: ownBlock},
			},
			// Fused experts are [E, K, N], and their blocks run along K.
			{codes: "X", scales: "X_weight_scale", dtypes: fp8Dtypes, formats: floatScaled, blocks: only(wholeTensor), recent: true},
			{
				codes: "X", scales: "X_weight_scale", global: "X_weight_scale_2", dtypes: []string{"U8"}, formats: []mx.Format{mx.NVFP4},
				packing: downColumns, recent: true,
			},
			{codes: "P.weight", scales: "X_scale", dtypes: wordDtypes, unserved: "integer quantisation"},
		},
	},
	CompressedTensors: {
		name: "compressed-tensors",
		methods: []string{
			"compressed-tensors", "compressed-tensors/dense", "compressed-tensors/mixed-precision",
			"compressed-tensors/float-quantized", "compressed-tensors/naive-quantized", "compressed-tensors/mxfp8-quantized",
			"compressed-tensors/nvfp4-pack-quantized", "compressed-tensors/mxfp4-pack-quantized",
			"compressed-tensors/pack-quantized", "compressed-tensors/int-quantized", // refused weight by weight
		},
		holds:      "NVFP4, MXFP4 and MXFP8 along rows, and E4M3 with a scale per tensor, row, group or tile",
		companions: []pattern{"P.input_scale", "P.input_global_scale", "P.input_zero_point", "P.output_scale", "P.output_zero_point"},
		forms: []form{
			{
				codes: "X", scales: "X_scale", dtypes: fp8Dtypes, formats: anyFP8, blocks: usualBlocks, match: isCompressedTensorsFP8,
				writes: map[mx.Format]blockKind{mx.FP8: ownBlock, mx.ScaledE4M3: perTensor | perRow | tiles}, scalarShape: []int{1},
			},
			{
				codes: "X_packed", scales: "X_scale", global: "X_global_scale", divides: true, dtypes: []string{"U8"}, formats: anyFP4,
				alone: isWeight, writes: map[mx.Format]blockKind{mx.FP4: ownBlock, mx.NVFP4: ownBlock},
			},
			{codes: "P.weight_packed", scales: "X_scale", alone: always, unserved: "compressed-tensors' integer quantisation (pack-quantized)"},
		},
	},
	GGML: {
		name: "ggml", holds: "MXFP4 and NVFP4 along rows",
		companions: []pattern{"P.input_scale"},
		forms: []form{{
			codes: "X", global: "P.scale", recordedOnly: true, // GGUF's header gives the format
			writes: map[mx.Format]blockKind{mx.FP4: ownBlock, mx.NVFP4: ownBlock},
		}},
	},
	{
		name:       "comfyui-scaled",
		companions: []pattern{"P.scale_input"}, modelWide: []string{"scaled_fp8"},
		forms: []form{{codes: "X", scales: "P.scale_weight", dtypes: fp8Dtypes, formats: floatScaled, blocks: only(wholeTensor)}},
	},
	{
		name:       "comfyui",
		companions: []pattern{"P.input_scale"}, metadata: comfyMetadata,
		forms: []form{
			{
				codes: "P.weight", scales: "X_scale", global: "X_scale_2", dtypes: []string{"U8"}, formats: []mx.Format{mx.NVFP4},
				packing: highFirst, swizzled: true, alone: always, match: comfyFormat("nvfp4"),
			},
			{codes: "P.weight", scales: "X_scale", dtypes: fp8Dtypes, formats: mxFP8, swizzled: true, alone: always, match: comfyFormat("mxfp8")},
			{
				codes: "P.weight", scales: "X_scale", dtypes: fp8Dtypes, formats: floatScaled, blocks: only(wholeTensor),
				alone: always, match: comfyFormat("float8_e4m3fn", "float8_e5m2", "fp8"),
			},
			{codes: "P.weight", scales: "X_scale", dtypes: narrowDtypes, alone: always, match: comfyOtherFormat},
		},
	},
	{
		name: "mistral", methods: []string{"mistral/fp8_e4m3"},
		companions: []pattern{"P.qscale_act"},
		forms:      []form{{codes: "X", scales: "P.qscale_weight", dtypes: fp8Dtypes, formats: floatScaled, blocks: tileBlocks}},
	},
	{
		name: "mlx", methods: []string{"mlx/mxfp4", "mlx/mxfp8", "mlx/nvfp4", "mlx/affine"},
		forms: []form{
			mlxForm("P.scales", "", keepDeclaredModes),
		},
	},
	{
		name: "ollama", metadata: ollamaMetadata,
		forms: []form{
			mlxForm("X.scale", "X.global_scale", readOllamaType),
		},
	},
	{
		name: "modelslim",
		methods: []string{
			"ascend", "modelslim", "modelslim/float", "modelslim/w4a4_mxfp4", "modelslim/w4a4_mxfp4_dualscale", "modelslim/w8a8_mxfp8",
		},
		inputFactors: []pattern{"P.mul_scale"},
		forms: []form{{
			codes: "X", scales: "X_scale", dtypes: []string{"U8"}, formats: []mx.Format{mx.FP4}, match: hasDualScale, finish: applyDualScale,
		}},
	},
	{
		name: "torchao", methods: []string{"torchao"},
		companions: []pattern{"_X_act_per_tensor_scale"}, metadata: torchaoMetadata,
		forms: []form{{
			codes: "_X_qdata", scales: "_X_scale", global: "_X_per_tensor_scale", globalOptional: true, alone: always, match: readTorchaoMarker,
		}},
	},
	{
		name: "quanto", methods: []string{"quanto"},
		companions: []pattern{"P.input_scale", "P.output_scale"},
		forms: []form{
			{
				codes: "X._data", scales: "X._scale", dtypes: fp8Dtypes, formats: floatScaled, blocks: only(wholeTensor, eachRow, eachColumn),
				alone: always,
			},
			{codes: "X._data._data", scales: "X._scale", unserved: "quanto's integer quantisation"},
			{codes: "X._data", scales: "X._scale", unserved: "quanto's integer quantisation"},
		},
	},
	{
		name: "fbgemm", methods: []string{"fbgemm_fp8"},
		companions: []pattern{"P.input_scale_ub"},
		forms:      []form{{codes: "X", scales: "X_scale", dtypes: fp8Dtypes, formats: floatScaled, blocks: only(eachColumn), match: isFbgemmExperts}},
	},
	{
		name: "mimo",
		forms: []form{{
			codes: "X", scales: "X_scale_inv", dtypes: fp8Dtypes, formats: floatScaled, blocks: tileBlocks, match: splitFusedQKV, finish: joinFusedQKV,
		}},
	},
	{
		name:  "awq-gptq",
		forms: []form{{codes: "P.qweight", scales: "P.scales", dtypes: wordDtypes, alone: always, unserved: "the integer quantisation of AWQ or GPTQ (qweight)"}},
	},
	{
		name: "bitsandbytes",
		forms: []form{
			{codes: "X", scales: "X.quant_state.bitsandbytes__nf4", unserved: "bitsandbytes' NF4"},
			{codes: "X", scales: "X.quant_state.bitsandbytes__fp4", unserved: "bitsandbytes' FP4"},
			{codes: "X", scales: "P.SCB", unserved: "bitsandbytes' integer quantisation"},
		},
	},
}

// The dtypes in which codes are stored.
var (
	fp8Dtypes    = []string{"F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ"}
	wordDtypes   = []string{"U8", "I8", "U16", "I16", "U32", "I32"}
	narrowDtypes = slices.Concat([]string{"F4", "F6_E2M3", "F6_E3M2"}, fp8Dtypes, wordDtypes)
)

// The formats among which the dtypes and shapes of a form's parts choose.
var (
	mxFP8       = []mx.Format{mx.FP8, mx.FP8E5M2}
	floatScaled = []mx.Format{mx.ScaledE4M3, mx.ScaledE5M2, scaledFormat(lowp.E4M3FNUZ), scaledFormat(lowp.E5M2FNUZ)}
	anyFP8      = slices.Concat(mxFP8, floatScaled)
	anyFP4      = []mx.Format{mx.FP4, mx.NVFP4}
)

func scaledFormat(element lowp.Type) mx.Format {
	format, _ := mx.FormatOf(element, lowp.F32) // it takes every FP8 type
	return format
}

func gptossForm(codes, scales pattern) form {
	return form{
		codes: codes, scales: scales, formats: []mx.Format{mx.FP4}, packing: inBlocks, alone: looksLikeBlocks,
		writes: map[mx.Format]blockKind{mx.FP4: ownBlock},
	}
}

// mlxForm has codes in 32-bit words, and the number of words to a scale gives the format.
func mlxForm(scales, global pattern, match func(*claim) bool) form {
	return form{
		codes: "X", scales: scales, global: global, globalOptional: true, dtypes: []string{"U32"},
		formats: []mx.Format{mx.FP8, mx.FP4, mx.NVFP4}, packing: inWords, match: match,
	}
}
