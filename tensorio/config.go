package tensorio

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lowp/lowp/internal/files/config"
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
var configFiles = append([]string{config.Model, config.Mistral, config.ModelSlim}, config.Quantization...)

func readSettings(dir string) (s settings) {
	for _, name := range configFiles {
		text, err := readJSON(filepath.Join(dir, name))
		if err == nil {
			err = s.parse(name, text)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && s.Doubt == "" {
			s.unreadable, s.Doubt = err, fmt.Sprintf("%s cannot be read, so its quantisation is unknown", name)
		}
	}
	return s
}

// parse takes in what the named one of configFiles says. JSON that is no object says nothing.
func (s *settings) parse(name string, text []byte) error {
	switch o, err := config.Parse(text); {
	case err != nil && !json.Valid(text):
		return malformed("%w", err)
	case name == config.Model:
		s.readModelConfig(o)
	case name == config.Mistral:
		s.readMistralParams(o)
	case name == config.ModelSlim:
		s.readModelSlimLabels(o)
	default:
		s.readQuantConfig(o)
	}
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

// readTile reads a member such as [128, 128] or "128x128", if it is set. One that
// is passed over would leave the usual tile, which may fit the scales too.
func (s *settings) readTile(o object, key string) {
	sides := o.Ints(key)
	if tile, err := mx.ParseBlock(o.Text(key)); err == nil {
		sides = []int{tile.Rows, tile.Cols}
	}
	if s.addBlock(sides...); o.IsSet(key) && sides == nil {
		s.Doubt = cmp.Or(s.Doubt, fmt.Sprintf("the configuration's %q is not a list of integers", key))
	}
}

// readModelConfig reads transformers' config.json. A model of several parts
// may describe the quantisation in one of them, such as text_config.
func (s *settings) readModelConfig(model object) {
	parts := []object{model}
	for _, key := range model.Keys() {
		if part := model.Object(key); strings.HasSuffix(key, "_config") {
			parts = append(parts, part, part.Object("text_config"))
		}
	}
	for _, part := range parts {
		s.Model, s.KVHeads = cmp.Or(s.Model, part.Text("model_type")), cmp.Or(s.KVHeads, part.Int("num_key_value_heads"))
		if mlx := part.Object("quantization"); mlx["bits"] != nil || mlx["mode"] != nil && mlx["group_size"] != nil {
			s.readMLX(mlx)
		}
		if dtype := part.Text("expert_dtype"); dtype != "" && part["quantization_config"] != nil { // DeepSeek V4's
			s.declare("expert_dtype", dtype)
		}
		for _, key := range []string{"quantization_config", "compression_config"} {
			if quant := part.Object(key); quant != nil {
				s.readQuantConfig(quant)
			} else if part.IsSet(key) {
				s.declare("", "")
			}
		}
	}
}

func (s *settings) readMLX(quant object) {
	s.declare("mlx", cmp.Or(quant.Text("mode"), "affine"))
	for key := range quant { // a module can have a mode of its own
		if mode := quant.Object(key).Text("mode"); mode != "" {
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
func (s *settings) readQuantConfig(quant object) {
	if len(quant) == 0 || quant.Text("producer") == "lowp" { // the native convention, whose files describe themselves
		return
	}
	method, inner := strings.ToLower(quant.Text("quant_method")), quant.Object("quantization")
	switch algorithm := cmp.Or(quant.Text("quant_algo"), inner.Text("quant_algo")); {
	case strings.HasPrefix(method, "modelopt") || method == "" && (quant["quant_algo"] != nil || inner["quant_algo"] != nil):
		s.declare("modelopt", algorithm)
	case method == "compressed-tensors" || method == "compressed_tensors" || method == "" && quant["config_groups"] != nil:
		s.declare("compressed-tensors", quant.Text("format"))
	case method == "" && quant["bits"] != nil && quant["group_size"] != nil:
		s.readMLX(quant)
	case method == "" && (quant["load_in_4bit"] != nil || quant["load_in_8bit"] != nil):
		s.declare("bitsandbytes", "")
	default:
		s.declare(method, "")
	}
	if sparse := quant.Object("sparsity_config").Text("format"); sparse != "" { // its weights can be of any type
		s.declare("compressed-tensors", sparse)
	}
	s.checkLayout(quant, inner, quant.Object("export"))
	s.readTile(quant, "weight_block_size")
	groups := quant.Object("config_groups")
	for _, name := range groups.Keys() {
		s.readGroup(groups.Object(name))
	}
	if method == "quark" {
		s.readQuark(quant)
	}
	s.transforms = s.transforms || onlineTransform.Match(quant["transform_config"])
	s.kvCache = s.kvCache || quant.IsSet("kv_cache_scheme") || inner.IsSet("kv_cache_quant_algo")
}

func (s *settings) readQuark(quant object) {
	layers := quant.Object("layer_quant_config")
	weights := []object{quant.Object("global_quant_config").Object("weight")}
	for _, name := range layers.Keys() {
		weights = append(weights, layers.Object(name).Object("weight"))
	}
	for _, w := range weights {
		s.declare("quark", w.Text("dtype"))
		s.readTile(w, "block_size")
	}
}

// readGroup reads one of config_groups, which is nil if it only names a preset.
func (s *settings) readGroup(group object) {
	weights := group.Object("weights")
	s.checkLayout(group, weights)
	if format := group.Text("format"); format != "" && s.declares("compressed-tensors") {
		s.declare("compressed-tensors", format)
	}
	if bits := weights.Int("num_bits"); bits != 0 && bits != 8 {
		return
	}
	s.readTile(weights, "block_structure")
	s.addBlock(1, weights.Int("group_size"))
}

func (s *settings) checkLayout(configs ...object) {
	for _, quant := range configs {
		for _, key := range quant.Keys() {
			if s.Doubt == "" && layoutWords.MatchString(key) && quant.IsSet(key) {
				s.Doubt = fmt.Sprintf("the configuration sets %q, which lowp does not know", key)
			}
		}
	}
}

func (s *settings) readMistralParams(params object) {
	if quant := params.Object("quantization"); len(quant) > 0 {
		s.declare("mistral", quant.Text("qformat_weight"))
		s.addBlock(quant.Int("block_size_out"), quant.Int("block_size_in"))
		s.checkLayout(quant)
	}
	s.readQuantConfig(params.Object("quantization_config"))
}

func (s *settings) readModelSlimLabels(labels object) {
	s.declare("modelslim", "")
	s.labels = map[string]string{}
	for name := range labels {
		if label := strings.ToLower(labels.Text(name)); strings.HasSuffix(name, ".weight") {
			s.labels[name] = label
			s.declare("modelslim", label)
		}
	}
}
