package checkpoint

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/mx"
)

// A configGroup says how some layers are quantised.
type configGroup struct {
	Targets     []string        `json:"targets"`
	Format      string          `json:"format"`
	Weights     quantArgs       `json:"weights"`
	Activations json.RawMessage `json:"input_activations,omitempty"`
}

type quantArgs struct {
	Type      string `json:"type"`
	Bits      int    `json:"num_bits"`
	Symmetric bool   `json:"symmetric"`
	Dynamic   bool   `json:"dynamic,omitempty"`
	Strategy  string `json:"strategy"`
	GroupSize int    `json:"group_size,omitempty"`
	Tile      []int  `json:"block_structure,omitempty"`
	ScaleType string `json:"scale_dtype,omitempty"`
}

// compressedFormats has each format's name in compressed-tensors, and the type of its scales if that is not the model's.
var compressedFormats = map[mx.Format]struct{ name, scaleType string }{
	mx.NVFP4:      {"nvfp4-pack-quantized", "torch.float8_e4m3fn"},
	mx.FP4:        {"mxfp4-pack-quantized", "torch.uint8"},
	mx.FP8:        {"mxfp8-quantized", "torch.uint8"},
	mx.ScaledE4M3: {"float-quantized", ""},
}

func (s storage) weightArgs() quantArgs {
	w := quantArgs{Type: "float", Bits: s.format.Element().Bits(), Symmetric: true, ScaleType: compressedFormats[s.format].scaleType}
	switch {
	case s.format == mx.NVFP4:
		w.Strategy, w.GroupSize = "tensor_group", s.block.Cols
	case s.block == wholeTensor:
		w.Strategy = "tensor"
	case s.block == perRow:
		w.Strategy = "channel"
	case s.block.Rows == 1:
		w.Strategy, w.GroupSize = "group", s.block.Cols
	default:
		w.Strategy, w.Tile = "block", []int{s.block.Rows, s.block.Cols}
	}
	return w
}

// activationArgs returns the dynamic FP8 activations that engines' kernels pair with FP8 weights.
func (s storage) activationArgs() quantArgs {
	a := s.weightArgs()
	switch a.Dynamic = true; a.Strategy {
	case "channel":
		a.Strategy = "token"
	case "block":
		a.Strategy, a.GroupSize, a.Tile = "group", s.block.Cols, nil
	}
	return a
}

// oldActivations returns how the source's configuration has the inputs of weights that are stored as st.
func oldActivations(quant object, st storage) (found json.RawMessage, err error) {
	want, groups := st.weightArgs(), quant.Object("config_groups")
	matched := false
	for _, name := range groups.Keys() {
		w := groups.Object(name).Object("weights")
		if w.Int("num_bits") != want.Bits || w.Text("strategy") != want.Strategy {
			continue
		}
		if activations := config.Encode(groups.Object(name).Object("input_activations")); !matched {
			found, matched = activations, true
		} else if string(activations) != string(found) {
			matched = false
			break
		}
	}
	if !matched {
		return nil, unsupported("the old configuration has no one group for the layers that stay %v; dequantise the model first", st)
	}
	if string(found) == "null" {
		return nil, nil
	}
	return found, nil
}

// A groupKey is what the layers of one configGroup have in common.
type groupKey struct {
	storage
	activations string
	experts     bool
}

func describeCompressed(q *quantizer, steps []*step, quant object, _ map[string]object) ([]string, error) {
	keys, modules, err := groupLayers(q, steps, quant)
	if err != nil {
		return nil, err
	}
	all := slices.Concat(slices.Collect(maps.Values(modules))...)
	groups, format := map[string]configGroup{}, compressedFormats[keys[0].format].name
	for i, key := range keys {
		g := configGroup{Format: compressedFormats[key.format].name, Weights: key.weightArgs(), Activations: json.RawMessage(key.activations)}
		switch {
		case i == 0:
			// vLLM's head is no Linear, so it must be named.
			g.Targets = append([]string{"Linear"}, slices.DeleteFunc(slices.Clone(modules[key]), func(m string) bool { return !headName.MatchString(m) })...)
		case key.experts: // transformers knows their group by this word
			g.Targets = []string{`re:.*experts\.(expert_)?\d+\.`}
		default:
			g.Targets = patternsFor(modules[key], all)
		}
		if groups[fmt.Sprint("group_", i)] = g; g.Format != format {
			format = "mixed-precision"
		}
	}
	ignore := keptModules(q, steps)
	if q.src.model.kind != "" {
		ignore = ignorePatterns(ignore, all)
	}
	quant["config_groups"], quant["format"] = config.Encode(groups), config.Encode(format)
	if delete(quant, "ignore"); len(ignore) > 0 {
		quant["ignore"] = config.Encode(ignore)
	}
	quant["quantization_status"] = config.Encode("compressed")
	return nil, nil
}

// groupLayers sorts the quantised modules by how they are quantised. The first
// key is that of most of the layers that are no experts.
func groupLayers(q *quantizer, steps []*step, old object) (keys []groupKey, modules map[groupKey][]string, err error) {
	modules = map[groupKey][]string{}
	for _, s := range steps {
		module, _ := moduleOf(s.Tensor)
		key := groupKey{storage: s.storage(), experts: s.role == expert}
		switch _, known := compressedFormats[key.format]; {
		case s.staysQuantized() && !known:
			return nil, nil, unsupported("%s would stay %s, which lowp cannot describe; dequantise the model first", s.Name(), s.result.From)
		case key.format == 0:
			continue
		case s.staysQuantized():
			activations, err := oldActivations(old, key.storage)
			if err != nil {
				return nil, nil, err
			}
			key.activations = string(activations)
		case s.scheme.isFP8() && q.DynamicActivations, key.experts && key.format == mx.ScaledE4M3:
			key.activations = string(config.Encode(key.activationArgs()))
		}
		if modules[key] == nil {
			keys = append(keys, key)
		}
		modules[key] = append(modules[key], module)
	}
	size := func(k groupKey) int {
		if k.experts {
			return 0
		}
		return len(modules[k])
	}
	slices.SortStableFunc(keys, func(a, b groupKey) int { return size(b) - size(a) })
	if len(keys) == 2 && keys[1] == (groupKey{keys[0].storage, keys[0].activations, true}) { // one group says it all
		modules[keys[0]] = append(modules[keys[0]], modules[keys[1]]...)
		delete(modules, keys[1])
		keys = keys[:1]
	}
	return keys, modules, nil
}
