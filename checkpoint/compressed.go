package checkpoint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/mx"
)

// This file has the rules and the configuration of compressed-tensors.

// adjustCompressed gives experts a global scale of 1, since transformers leaves
// theirs out as it stacks them. A caller who names the recipe gets its own.
func adjustCompressed(q *quantizer, s *step) {
	if s.scheme.hasGlobal() && s.scheme.needsAmax() && q.Recipe == 0 && q.src.model.kind != "" && s.role == expert {
		s.scheme.withoutGlobal()
	}
}

func reviewCompressed(q *quantizer, steps []*step) (warnings []string, err error) {
	if warnings, err = reviewLinear(q, steps); err != nil || q.src.model.kind == "" {
		return warnings, err
	}
	var experts *step
	for _, s := range steps {
		st := s.storage()
		if s.converted() && st.format == mx.ScaledE4M3 && st.block.Rows == 1 && st.block != perRow {
			return nil, unsupported("vLLM has no scheme for FP8 with a float scale for each %v; choose mxfp8, or a scale for each tensor, row or tile", st.block)
		}
		if s.role == expert && st.format != 0 {
			if experts = cmp.Or(experts, s); experts.storage() != st {
				return nil, unsupported("transformers takes one format for all experts, but %s is %v and %s is %v", experts.Name(), experts.storage(), s.Name(), st)
			}
		}
	}
	// transformers decodes every layer's experts in one way, and only its way for FP8 lets plain ones through.
	plain := slices.IndexFunc(steps, func(s *step) bool { return s.role == expert && s.storage().format == 0 })
	if plain >= 0 && slices.ContainsFunc(steps, (*step).isFP4) {
		const fault = "transformers cannot load experts that are not quantised beside layers in FP4"
		if s := steps[plain]; !s.passedOver {
			return nil, unsupported("%s, and %s does not fit: %s", fault, s.Name(), s.result.Note)
		}
		warnings = append(warnings, fault+"; vLLM can")
	}
	if experts == nil || !experts.converted() {
		return warnings, nil
	}
	switch st := experts.storage(); {
	case st.format == mx.FP8:
		return nil, unsupported("transformers cannot load experts in mxfp8; choose scaled-e4m3 by rows or, for vLLM, the convention modelopt")
	case st.format == mx.ScaledE4M3 && st.block.Cols != mx.Whole:
		return nil, unsupported("transformers cannot load experts in tiles from compressed-tensors; choose a scale for each row, or the convention deepseek")
	case st.format == mx.ScaledE4M3 && !q.DynamicActivations:
		warnings = append(warnings, "the experts get dynamic FP8 activations, without which vLLM has no scheme for them")
	case st.format == mx.NVFP4 && experts.scheme.GlobalScale == 1:
		warnings = append(warnings, "the experts' global scales are 1, since transformers ignores them, and small weights lose precision by that; "+
			"for vLLM alone, name the recipe compressed-tensors or choose the convention modelopt")
	case st.format == mx.NVFP4:
		warnings = append(warnings, "transformers ignores the global scales of experts, so it will load this model wrongly; vLLM applies them")
	}
	return warnings, nil
}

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

// Loaders match the configuration against their own names for the modules, and
// those often start otherwise than the checkpoint's: language_model.model.layers
// is model.language_model.layers in transformers, and bert.pooler may be pooler.
// So a module is named by the shortest end of its name that tells it apart.

// outsideBlocks matches the modules with no number among the parts of their names:
// heads, poolers and projectors, those that the checkpoint lacks included.
const outsideBlocks = `re:[^.]+(\.\D[^.]*)*$`

// ignorePatterns returns the kept modules, and patterns that match them under other prefixes.
func ignorePatterns(kept, quantized []string) []string {
	var patterns, rest []string
	allInBlocks := !slices.ContainsFunc(quantized, func(m string) bool { return !inBlock.MatchString(m) })
	if allInBlocks {
		patterns = append(patterns, outsideBlocks)
	}
	partlyQuantized := map[string]bool{}
	for _, m := range quantized {
		if tower := towerName.FindStringSubmatch(m); tower != nil {
			partlyQuantized[tower[1]] = true
		}
	}
	for _, m := range kept {
		switch tower := towerName.FindStringSubmatch(m); {
		case allInBlocks && !inBlock.MatchString(m+"."):
		case tower != nil && !partlyQuantized[tower[1]]: // engines have their own names for all inside it
			patterns = append(patterns, `re:(.*\.)?`+regexp.QuoteMeta(tower[1])+`\.`)
		default:
			rest = append(rest, m)
			if parent, name := splitModule(m); name == "gate" { // transformers has both names for a router
				rest = append(rest, parent+"router")
			}
		}
	}
	patterns = append(patterns, patternsFor(rest, quantized)...)
	slices.Sort(patterns)
	return append(kept, slices.DeleteFunc(slices.Compact(patterns), func(p string) bool { return !strings.HasPrefix(p, "re:") })...)
}

// patternsFor returns patterns that match the wanted modules and none of the others in all.
func patternsFor(wanted, all []string) (patterns []string) {
	if len(wanted) == 0 {
		return nil
	}
	isWanted, taken := map[string]bool{}, map[string]bool{}
	for _, m := range wanted {
		isWanted[m] = true
	}
	for _, m := range all {
		if !isWanted[m] {
			for _, end := range endings(m) {
				taken[end] = true
			}
		}
	}
	for _, m := range wanted {
		ends := endings(m)
		if i := slices.IndexFunc(ends, func(end string) bool { return !taken[end] }); i >= 0 {
			m = `re:(.*\.)?` + ends[i] + "$"
		}
		patterns = append(patterns, m)
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// endings returns regular expressions for the ends of a module's name, shortest
// first: those that take any number for each number, then the literal ones.
func endings(module string) (ends []string) {
	parts := strings.Split(module, ".")
	for _, anyNumber := range []bool{true, false} {
		var end string
		for _, part := range slices.Backward(parts) {
			isNumber := strings.Trim(part, "0123456789") == ""
			if part = regexp.QuoteMeta(part); isNumber && anyNumber {
				part = `\d+`
			}
			if end != "" {
				part += `\.`
			}
			if end = part + end; !isNumber {
				ends = append(ends, end)
			}
		}
	}
	return ends
}
