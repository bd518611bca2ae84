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
)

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
