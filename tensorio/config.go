package tensorio

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/mx"
)

// settings is what the files beside a checkpoint say of its quantisation. A copy
// of a tensor that depends on them takes them along in lowp's metadata.
type settings struct {
	Methods []string   `json:"methods,omitempty"` // as a convention lists them
	Blocks  []mx.Block `json:"blocks,omitempty"`  // the tiles and groups of FP8 weights
	Model   string     `json:"model_type,omitempty"`
	KVHeads int        `json:"kv_heads,omitempty"`
	Doubt   string     `json:"doubt,omitempty"` // why no quantised weight can be trusted

	unreadable error             // the cause of Doubt, if a file is at fault
	transforms bool              // the model must transform its activations, whatever its weights are
	kvCache    bool              // the attention's keys and values are quantised
	labels     map[string]string // msModelSlim's for each weight, in lower case
}

// configFiles lists the files that can describe a checkpoint's quantisation.
var configFiles = []struct {
	name string
	read func(*settings, object)
}{
	{container.ConfigName, (*settings).readModelConfig},
	{"params.json", (*settings).readMistralParams},
	{"hf_quant_config.json", (*settings).readQuantConfig},
	{"quantization_config.json", (*settings).readQuantConfig},
	{"quantize_config.json", (*settings).readQuantConfig},
	{"quant_config.json", (*settings).readQuantConfig},
	{"quant_model_description.json", (*settings).readModelSlimLabels},
}

func readSettings(dir string) (s settings) {
	for _, file := range configFiles {
		path := filepath.Join(dir, file.name)
		text, err := readJSON(path)
		if err == nil {
			err = s.parse(text, file.read)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && s.Doubt == "" {
			s.unreadable, s.Doubt = err, fmt.Sprintf("%s cannot be read, so its quantisation is unknown", file.name)
		}
	}
	return s
}

func (s *settings) parse(text []byte, read func(*settings, object)) error {
	var valid json.RawMessage
	if err := json.Unmarshal(fromPython(text), &valid); err != nil {
		return malformed("%w", err)
	}
	read(s, parseObject(valid))
	slices.Sort(s.Methods)
	s.Methods = slices.Compact(s.Methods)
	return nil
}

// declares reports whether the given quant_method is declared, in any variant.
func (s settings) declares(method string) bool {
	return slices.ContainsFunc(s.Methods, func(m string) bool { return m == method || strings.HasPrefix(m, method+"/") })
}

// objection says why the settings are not understood, or is empty.
func (s settings) objection() string {
	for _, declared := range s.Methods {
		if slices.ContainsFunc(conventions, func(row convention) bool { return slices.Contains(row.methods, declared) }) {
			continue
		}
		method, variant, _ := strings.Cut(declared, "/")
		switch {
		case method == "":
			return "the configuration has a quantization_config that names no quant_method"
		case variant != "":
			return fmt.Sprintf("the configuration declares the quantisation %q of %q, which lowp does not decode", variant, method)
		}
		return fmt.Sprintf("the configuration declares the quant_method %q, which lowp does not decode", method)
	}
	return s.Doubt
}

func (s *settings) declare(method, variant string) {
	s.Methods = append(s.Methods, strings.ToLower(strings.TrimSuffix(method+"/"+variant, "/")))
}

func (s *settings) addBlock(sides ...int) {
	const most = 16 // each is tried on every weight
	if len(sides) == 2 && sides[0] > 0 && sides[1] > 0 && len(s.Blocks) < most {
		if b := (mx.Block{Rows: sides[0], Cols: sides[1]}); !slices.Contains(s.Blocks, b) {
			s.Blocks = append(s.Blocks, b)
		}
	}
}

// readModelConfig reads transformers' config.json. A model of several parts
// may describe the quantisation in one of them, such as text_config.
func (s *settings) readModelConfig(model object) {
	parts := []object{model}
	for _, key := range slices.Sorted(maps.Keys(model)) {
		if part := model.object(key); strings.HasSuffix(key, "_config") {
			parts = append(parts, part, part.object("text_config"))
		}
	}
	for _, part := range parts {
		s.Model, s.KVHeads = cmp.Or(s.Model, part.text("model_type")), cmp.Or(s.KVHeads, part.integer("num_key_value_heads"))
		if mlx := part.object("quantization"); mlx["bits"] != nil || mlx["mode"] != nil && mlx["group_size"] != nil {
			s.readMLX(mlx)
		}
		if dtype := part.text("expert_dtype"); dtype != "" && part["quantization_config"] != nil { // DeepSeek V4's
			s.declare("expert_dtype", dtype)
		}
		for _, key := range []string{"quantization_config", "compression_config"} {
			if config := part.object(key); config != nil {
				s.readQuantConfig(config)
			} else if isSet(part[key]) {
				s.declare("", "")
			}
		}
	}
}

func (s *settings) readMLX(config object) {
	s.declare("mlx", cmp.Or(config.text("mode"), "affine"))
	for key := range config { // a module can have a mode of its own
		if mode := config.object(key).text("mode"); mode != "" {
			s.declare("mlx", mode)
		}
	}
}

// layoutWords matches the name of a setting that would move codes or scales
// from where their convention has them.
var layoutWords = regexp.MustCompile(`(?i)swizzl|nibble|shuffle|interleav|rotat|hadamard|transpos|layout|pack(ing|ed)?_order`)

// onlineTransform matches a rotation of compressed-tensors' that is not folded into the weights.
var onlineTransform = regexp.MustCompile(`"location"\s*:\s*"(input|output|k_cache|q_attn)"`)

// readQuantConfig reads a quantization_config, or ModelOpt's file of the same.
func (s *settings) readQuantConfig(config object) {
	if len(config) == 0 || config.text("producer") == "lowp" { // the native convention, whose files describe themselves
		return
	}
	method, inner := strings.ToLower(config.text("quant_method")), config.object("quantization")
	switch algorithm := cmp.Or(config.text("quant_algo"), inner.text("quant_algo")); {
	case strings.HasPrefix(method, "modelopt") || method == "" && (config["quant_algo"] != nil || inner["quant_algo"] != nil):
		s.declare("modelopt", algorithm)
	case method == "compressed-tensors" || method == "compressed_tensors" || method == "" && config["config_groups"] != nil:
		s.declare("compressed-tensors", config.text("format"))
	case method == "" && config["bits"] != nil && config["group_size"] != nil:
		s.readMLX(config)
	case method == "" && (config["load_in_4bit"] != nil || config["load_in_8bit"] != nil):
		s.declare("bitsandbytes", "")
	default:
		s.declare(method, "")
	}
	s.checkLayout(config, inner, config.object("export"))
	s.addBlock(config.integers("weight_block_size")...)
	groups := config.object("config_groups")
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		s.readGroup(groups.object(name))
	}
	if method == "quark" {
		s.readQuark(config)
	}
	s.transforms = s.transforms || onlineTransform.Match(config["transform_config"])
	s.kvCache = s.kvCache || isSet(config["kv_cache_scheme"]) || isSet(inner["kv_cache_quant_algo"])
}

func (s *settings) readQuark(config object) {
	layers := config.object("layer_quant_config")
	weights := []object{config.object("global_quant_config").object("weight")}
	for _, name := range slices.Sorted(maps.Keys(layers)) {
		weights = append(weights, layers.object(name).object("weight"))
	}
	for _, w := range weights {
		s.declare("quark", w.text("dtype"))
		s.addBlock(w.integers("block_size")...)
	}
}

// readGroup reads one of config_groups, which is nil if it only names a preset.
func (s *settings) readGroup(group object) {
	weights := group.object("weights")
	s.checkLayout(group, weights)
	if format := group.text("format"); format != "" && s.declares("compressed-tensors") {
		s.declare("compressed-tensors", format)
	}
	if bits := weights.integer("num_bits"); bits != 0 && bits != 8 {
		return
	}
	s.addBlock(weights.integers("block_structure")...)
	if rows, cols, ok := strings.Cut(weights.text("block_structure"), "x"); ok {
		r, _ := strconv.Atoi(rows) // zero, which is no block, on an error
		c, _ := strconv.Atoi(cols)
		s.addBlock(r, c)
	}
	s.addBlock(1, weights.integer("group_size"))
}

func (s *settings) checkLayout(configs ...object) {
	for _, config := range configs {
		for _, key := range slices.Sorted(maps.Keys(config)) {
			if s.Doubt == "" && layoutWords.MatchString(key) && isSet(config[key]) {
				s.Doubt = fmt.Sprintf("the configuration sets %q, which lowp does not know", key)
			}
		}
	}
}

func (s *settings) readMistralParams(params object) {
	if config := params.object("quantization"); len(config) > 0 {
		s.declare("mistral", config.text("qformat_weight"))
		s.addBlock(config.integer("block_size_out"), config.integer("block_size_in"))
		s.checkLayout(config)
	}
	s.readQuantConfig(params.object("quantization_config"))
}

func (s *settings) readModelSlimLabels(labels object) {
	s.declare("modelslim", "")
	s.labels = map[string]string{}
	for name := range labels {
		if label := strings.ToLower(labels.text(name)); strings.HasSuffix(name, ".weight") {
			s.labels[name] = label
			s.declare("modelslim", label)
		}
	}
}
