package tensorio

import (
	"slices"
	"strings"

	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/mx"
)

// torchao's metadata lists every tensor under this key, and describes each under its own name.
const (
	torchaoNames = "tensor_names"
	torchaoPlain = `{"_type": "Tensor"}`
)

var torchaoMetadata = metadataKeys{
	owns: func(key, value string) bool {
		return key == torchaoNames && strings.HasPrefix(value, "[") || strings.HasPrefix(value, `{"_type"`)
	},
	describe: func(metadata map[string]string, copies []Tensor, plain []string) {
		names := slices.Clone(plain)
		for _, name := range plain {
			metadata[name] = torchaoPlain
		}
		for _, t := range copies {
			if t.origin.marker != "" {
				metadata[t.name], names = t.origin.marker, append(names, t.name)
			}
		}
		metadata[torchaoNames] = string(config.Encode(names))
	},
}

// torchaoElements has MXTensor's format for each elem_dtype.
var torchaoElements = map[string]mx.Format{"float8_e4m3fn": mx.FP8, "float8_e5m2": mx.FP8E5M2, "float4_e2m1fn_x2": mx.FP4}

// readTorchaoMarker takes the format, the block and the order of the scales from the metadata.
func readTorchaoMarker(c *claim) bool {
	c.marker = c.metadata[c.name]
	marker := parseObject([]byte(c.marker))
	kind, data := marker.Text("_type"), marker.Object("_data")
	c.globalOptional = !slices.Contains(marker.Texts("_tensor_data_names"), "per_tensor_scale")
	c.swizzled = data.IsSet("is_swizzled_scales")
	if width := data.Int("block_size"); width > 0 {
		c.blocks = only(mx.Block{Rows: 1, Cols: width})
	}
	switch element := data.Object("elem_dtype").Text("_data"); {
	case kind == "":
		return c.refuse("it has torchao's names, but the metadata that describes it is missing")
	case kind == "Float8Tensor" && !c.swizzled:
		c.formats, c.blocks = floatScaled, only(torchaoTiles(data.Ints("block_size"), c.codeArray.shape)...)
	case kind == "NVFP4Tensor":
		c.formats = []mx.Format{mx.NVFP4}
	case kind == "MXTensor" && torchaoElements[element] != 0:
		c.formats = []mx.Format{torchaoElements[element]}
	case kind == "MXTensor":
		return c.refuse("cannot decode torchao's MXTensor of %s", data["elem_dtype"])
	default:
		return c.refuse("cannot decode torchao's %s", kind)
	}
	if a := c.codeArray; !a.typ.IsFloat() && a.dtype != "U8" {
		return c.refuse("cannot decode torchao's %s in %s", kind, a.dtype)
	}
	if field := unknownField(data, "block_size", "is_swizzled_scales", "elem_dtype", "dtype", "orig_dtype", "_orig_dtype",
		"mm_config", "act_quant_kwargs", "kernel_preference", "use_triton_kernel", "hp_value_lb", "hp_value_ub"); field != "" {
		return c.refuse("torchao's metadata has the field %q, which lowp does not know", field)
	}
	return true
}

// torchaoTiles returns the blocks that Float8Tensor's block_size, which has a side for each dimension, can mean.
func torchaoTiles(sides, shape []int) []mx.Block {
	n := len(shape)
	if len(sides) != n || n < 2 || slices.Min(sides) < 1 {
		return []mx.Block{wholeTensor, eachRow}
	}
	block := mx.Block{Rows: sides[n-2], Cols: sides[n-1]}
	if block.Rows >= shape[n-2] {
		block.Rows = mx.Whole
	}
	if block.Cols >= shape[n-1] {
		block.Cols = mx.Whole
	}
	return []mx.Block{block}
}
