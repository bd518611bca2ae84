package tensorio

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/mx"
)

// This file has the hooks of the conventions that describe a tensor in a
// marker: JSON in a small array or in the file's metadata. A field that is set,
// and that is not listed here, may change what the codes mean.

// readMarker returns the text in an array of bytes.
func readMarker(a *array) ([]byte, error) {
	const longest = 1 << 16
	if a.dtype != "U8" || a.size > longest {
		return nil, fmt.Errorf("it is %s %v, not a short text in U8", a.dtype, a.shape)
	}
	text := make([]byte, a.size)
	return text, readFull(a.data, text, 0)
}

// unknownField returns the first field that is set and not among the known ones, or "".
func unknownField(fields object, known ...string) string {
	for _, key := range fields.Keys() {
		if fields.IsSet(key) && !slices.Contains(known, key) {
			return key
		}
	}
	return ""
}

// ComfyUI marks a module with an array, or lists it in the metadata.
const comfyMarker pattern = "P.comfy_quant"

const (
	comfyKey = "_quantization_metadata"
	// ModelOpt's exports for ComfyUI have this key as well.
	comfyModelOptKey = "quantization_config"
)

type comfyTable struct {
	Version string                     `json:"format_version"`
	Layers  map[string]json.RawMessage `json:"layers"`
}

var comfyMetadata = metadataKeys{
	owns: func(key, value string) bool {
		return key == comfyKey || key == comfyModelOptKey && parseObject([]byte(value)).Text("quant_method") == "modelopt"
	},
	describe: func(metadata map[string]string, copies []Tensor, _ []string) {
		table := comfyTable{"1.0", map[string]json.RawMessage{}}
		for _, t := range copies {
			if t.origin.marker != "" {
				table.Layers[strings.TrimSuffix(t.name, ".weight")] = json.RawMessage(t.origin.marker)
			}
			if exported, ok := t.codes.header.metadata[comfyModelOptKey]; ok {
				metadata[comfyModelOptKey] = exported
			}
		}
		if len(table.Layers) > 0 {
			metadata[comfyKey] = string(config.Encode(table))
		}
	},
}

// comfyLayers is a parsed table. The names in it and those of the tensors can
// differ by a prefix, such as "model.diffusion_model.", either way.
type comfyLayers struct {
	byName, byEnding map[string]json.RawMessage
	err              error
}

// endings yields a name, and then what follows each of its first few dots.
func endings(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		const longestPrefix = 8
		for i, more := 0, true; more && i <= longestPrefix && yield(name); i++ {
			_, name, more = strings.Cut(name, ".")
		}
	}
}

func parseComfyLayers(text string) *comfyLayers {
	var table comfyTable
	l := &comfyLayers{byEnding: map[string]json.RawMessage{}}
	if l.err = json.Unmarshal([]byte(text), &table); l.err == nil && table.Version != "" && !strings.HasPrefix(table.Version, "1.") {
		l.err = fmt.Errorf("it has format_version %q", table.Version)
	}
	l.byName = table.Layers
	for _, name := range slices.Sorted(maps.Keys(l.byName)) {
		for ending := range endings(name) {
			l.byEnding[ending] = l.byName[name]
		}
	}
	return l
}

func (l *comfyLayers) find(module string) json.RawMessage {
	for ending := range endings(module) {
		if layer := l.byName[ending]; layer != nil {
			return layer
		}
	}
	return l.byEnding[module]
}

// comfyLayer returns the fields of a weight's marker, or nil if it has none.
func comfyLayer(c *claim) (object, error) {
	if a := c.part(comfyMarker, c.name); a != nil {
		c.more = append(c.more, a)
		text, err := readMarker(a)
		if fields := parseObject(text); err == nil && fields != nil {
			return fields, nil
		}
		return nil, errors.Join(fmt.Errorf("%q is not a JSON object", a.name), err)
	}
	h := c.codeArray.header
	text, ok := h.metadata[comfyKey]
	if !ok {
		if text, ok = c.metadata[comfyKey]; !ok { // another shard's
			return nil, nil
		}
	}
	if c.comfy[h] == nil {
		c.comfy[h] = parseComfyLayers(text)
	}
	layer := c.comfy[h].find(strings.TrimSuffix(c.name, ".weight"))
	switch c.marker = string(layer); {
	case c.comfy[h].err != nil:
		return nil, fmt.Errorf("the metadata %q cannot be read: %w", comfyKey, c.comfy[h].err)
	case layer == nil && c.scaleArray != nil:
		return nil, fmt.Errorf("the metadata %q does not list it", comfyKey)
	case layer == nil:
		return nil, nil
	case layer[0] == '{':
		return parseObject(layer), nil
	}
	return object{"format": layer}, nil
}

// comfyFormat matches a weight whose marker has one of the given formats.
func comfyFormat(formats ...string) func(*claim) bool {
	return func(c *claim) bool {
		layer, err := comfyLayer(c)
		if err != nil || !slices.Contains(formats, layer.Text("format")) {
			return false
		}
		if field := unknownField(layer, "format", "full_precision_matrix_mult", "orig_dtype", "orig_shape", "group_size"); field != "" {
			return c.refuse("ComfyUI's marker has the field %q, which lowp does not know", field)
		}
		if _, exported := c.codeArray.header.metadata[comfyModelOptKey]; exported && c.swizzled {
			return c.refuse("the metadata has both %q and %q, as ModelOpt's exports for ComfyUI do, and those do not record the order of their scales",
				comfyKey, comfyModelOptKey)
		}
		c.finish = func(_ *claim, t Tensor) Tensor {
			shape, group := layer.Ints("orig_shape"), layer.Int("group_size")
			if shape != nil && !slices.Equal(shape, t.shape) || group > 0 && c.swizzled && group != t.Block().Cols {
				t.err = t.errorf("ComfyUI's marker gives an orig_shape or a group_size other than the stored %v and %v: %w", t.shape, t.Block(), lowp.ErrUnsupported)
			}
			return t
		}
		return true
	}
}

// comfyOtherFormat refuses a marked weight that no other form took.
func comfyOtherFormat(c *claim) bool {
	layer, err := comfyLayer(c)
	if err != nil {
		return c.refuse("its marker is not understood: %v", err)
	}
	return layer != nil && c.refuse("cannot decode %s in ComfyUI's format %q (comfy_quant)", c.codeArray.dtype, layer.Text("format"))
}

// Ollama's metadata has these keys for a blob, and after a tensor's name and a dot for that tensor.
var ollamaKeys = []string{"quant_type", "group_size"}

var ollamaMetadata = metadataKeys{
	owns: func(key, value string) bool {
		_, leaf := splitName(key)
		return leaf == "quant_type" && slices.Contains(ollamaTypes, strings.ToLower(value)) || leaf == "group_size"
	},
	describe: func(metadata map[string]string, copies []Tensor, _ []string) {
		for _, t := range copies {
			for _, key := range ollamaKeys {
				for _, key := range []string{key, t.name + "." + key} {
					if value, ok := t.codes.header.metadata[key]; ok {
						metadata[key] = value
					}
				}
			}
		}
	},
}

var ollamaTypes = []string{"mxfp4", "mxfp8", "nvfp4"}

// readOllamaType takes the format from the metadata, if that names one.
func readOllamaType(c *claim) bool {
	metadata := c.codeArray.header.metadata
	kind, ok := metadata[c.name+".quant_type"]
	if !ok {
		kind, ok = metadata["quant_type"]
	}
	if ok && !slices.Contains(ollamaTypes, strings.ToLower(kind)) {
		return c.refuse("cannot decode Ollama's quant_type %q", kind)
	}
	return c.keepModes(strings.ToLower(kind))
}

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
