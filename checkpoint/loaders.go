package checkpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/describe"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A loader holds the rules of the programs that load one convention. The native
// convention has the zero loader, and so no rules.
type loader struct {
	// takes reports whether they take a tensor quantised and, if not, why. Some they
	// take that are better left alone, unless the caller has asked for them.
	takes func(src source, t tensorio.Tensor, asked bool) (bool, string)
	// adjust, if set, fits a step to them.
	adjust func(q *quantizer, s *step)
	// review, if set, refuses a plan that they could not load, or mends it.
	review func(q *quantizer, steps []*step) (warnings []string, err error)
	fuses  bool // they join layers, and keep one global scale for the result

	method string // their quant_method
	// describe fills in the quantization_config, and adds any other file of settings.
	describe func(q *quantizer, steps []*step, config object, files map[string]object) (warnings []string, err error)
}

var loaders = map[tensorio.Convention]loader{
	tensorio.CompressedTensors: {
		takes: takesLinear, adjust: adjustCompressed, review: reviewCompressed, fuses: true,
		method: "compressed-tensors", describe: describeCompressed,
	},
	tensorio.ModelOpt:       {takes: takesLinear, review: reviewLinear, fuses: true, method: "modelopt", describe: describeModelOpt},
	tensorio.DeepSeek:       {takes: takesLinear, review: reviewLinear, method: "fp8", describe: describeDeepSeek},
	tensorio.GPTOSS:         {takes: takesExperts, adjust: adjustGPTOSS, review: reviewGPTOSS, method: "mxfp4", describe: describeGPTOSS},
	tensorio.GPTOSSOriginal: {takes: takesExperts, review: reviewGPTOSS, method: "mxfp4", describe: describeGPTOSS},
	tensorio.GGML:           {takes: takesGGUF, adjust: adjustGGUF, review: reviewGGUF},
}

// whyKept says why a matrix with a role is not quantised.
var whyKept = map[role]string{
	embedding: "an embedding", router: "a router", head: "the head",
	outer: "not in a block of the language model", unknown: "not known to be a linear layer",
}

// takesLinear is the rule of the loaders that replace a model's Linear modules.
func takesLinear(src source, t tensorio.Tensor, asked bool) (bool, string) {
	r := roleOf(t)
	if src.model.kind == "" { // with no architecture to go by, only the plainest cases are passed over
		if r == other { // a convolution, or in a model any other parameter
			return asked || isWeight(t) && src.model.config == nil && (len(t.Shape()) < 4 || !strings.HasSuffix(t.Name(), ".weight")), ""
		}
		return asked || isWeight(t) && r != embedding && r != router && r != head, whyKept[r]
	}
	switch r {
	case linear, expert, stack: // a stack is refused once it is clear that the caller wants it
		return true, ""
	case head, outer, unknown:
		if r == head && !src.model.untied {
			return false, "the head, which is tied to the embeddings"
		}
		return asked || isQuantized(t), whyKept[r]
	}
	return false, whyKept[r]
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", lowp.ErrUnsupported, fmt.Sprintf(format, args...))
}

func reviewLinear(q *quantizer, steps []*step) (warnings []string, err error) {
	if i := slices.IndexFunc(steps, func(s *step) bool { return isConv1D(s.Tensor) }); i >= 0 {
		return nil, unsupported("layers such as %s are GPT-2's Conv1D and not Linear, so no loader of the convention %v takes them quantised; native and GGUF can hold them",
			steps[i].Name(), q.Convention)
	}
	if q.src.model.kind != "" {
		if warnings, err = q.checkArchitecture(steps); err != nil {
			return nil, err
		}
		for _, s := range steps {
			if s.converted() && q.needsWholeTiles(s) {
				s.keep(fmt.Sprintf("loaders need whole tiles, and %v does not divide %dx%d; choose a block that does", s.scheme.Block, s.Rows(), s.Cols()))
			}
		}
	}
	return warnings, keepKernelsUniform(steps)
}

// needsWholeTiles reports whether a step has short tiles where some loader cannot take them.
func (q *quantizer) needsWholeTiles(s *step) bool {
	b := s.scheme.Block
	if b.Rows == 1 && q.Convention != tensorio.DeepSeek {
		return false
	}
	shortRows, shortCols := s.Rows() > b.Rows && s.Rows()%b.Rows != 0, s.Cols() > b.Cols && s.Cols()%b.Cols != 0
	if q.Convention == tensorio.DeepSeek { // transformers finds the tiles' size by dividing the shapes
		return shortRows || shortCols
	}
	// vLLM stacks the tiles of fused layers, and quantises activations in whole groups.
	return shortRows && fusedName(s.Tensor) != s.Name() || shortCols && q.DynamicActivations
}

// storage is how a tensor is quantised in the output. It is zero if it is not.
type storage struct {
	format mx.Format
	block  mx.Block
}

func (s *step) storage() storage {
	if s.converted() {
		return storage{s.entry.Format, s.entry.Block}
	}
	return storage{s.Format(), s.Block()}
}

func (s *step) isFP4() bool { return s.storage().format.Element() == lowp.E2M1x2 }

func (s storage) String() string {
	if s.format == 0 {
		return "not quantised"
	}
	return describe.Format(s.format, s.block)
}

// keepKernelsUniform sees to it that layers which one kernel multiplies are stored
// alike. If one does not fit the format, none is quantised. If the caller's patterns
// part them, that is an error.
func keepKernelsUniform(steps []*step) error {
	first, misfit := map[string]*step{}, map[string]*step{}
	for _, s := range steps {
		if !s.converted() && s.entry.Format != 0 {
			misfit[kernelName(s.Tensor)] = s
		}
	}
	for _, s := range steps {
		if _, ok := moduleOf(s.Tensor); !ok && roleOf(s.Tensor) != stack {
			continue
		}
		name := kernelName(s.Tensor)
		if m := misfit[name]; m != nil && s.converted() {
			s.keep("engines fuse it with " + m.Name() + ": " + m.result.Note)
		}
		first[name] = cmp.Or(first[name], s)
		// A layer that is converted beside one that is copied would not share its global scale either.
		if f := first[name]; f.storage() != s.storage() || f.converted() != s.converted() && s.storage().format == mx.NVFP4 {
			return unsupported("engines fuse %s (%v) with %s (%v), so the patterns must treat them alike", f.Name(), f.storage(), s.Name(), s.storage())
		}
	}
	return nil
}

// keptModules returns the modules whose matrices are not quantised, with the head
// among them even if it is tied and so has no tensor.
func keptModules(q *quantizer, steps []*step) []string {
	kept, hasHead := []string{}, false
	for _, s := range steps {
		module, ok := moduleOf(s.Tensor)
		hasHead = hasHead || module == "lm_head"
		if roleOf(s.Tensor) == stack {
			module, ok = strings.TrimSuffix(kernelName(s.Tensor), "."), true
		}
		if ok && s.storage().format == 0 {
			kept = append(kept, module)
		}
	}
	if !hasHead && (q.src.model.kind != "" || slices.ContainsFunc(steps, func(s *step) bool { return roleOf(s.Tensor) == embedding })) {
		kept = append(kept, "lm_head")
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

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

func describeDeepSeek(q *quantizer, steps []*step, config object, _ map[string]object) ([]string, error) {
	sole, err := soleStorage(q, steps)
	config["fmt"], config["activation_scheme"] = encoded("e4m3"), encoded("dynamic")
	config["weight_block_size"] = encoded([]int{sole.block.Rows, sole.block.Cols})
	config["modules_to_not_convert"] = encoded(keptModules(q, steps))
	delete(config, "scale_fmt") // the new scales are no powers of two
	return nil, err
}

// modelOptAlgorithms are those that need no scale of activations, which only calibration could give.
var modelOptAlgorithms = map[storage]string{
	{mx.NVFP4, mx.NVFP4.Block()}: "W4A16_NVFP4",
	{mx.FP8, mx.FP8.Block()}:     "MXFP8",
	{mx.ScaledE4M3, perRow}:      "FP8_PER_CHANNEL_PER_TOKEN",
}

func describeModelOpt(q *quantizer, steps []*step, config object, files map[string]object) ([]string, error) {
	sole, err := soleStorage(q, steps)
	algorithm, ok := modelOptAlgorithms[sole]
	if err != nil || !ok {
		return nil, cmp.Or(err, unsupported("engines load no modelopt model of %v without calibrated activations; choose nvfp4, mxfp8 or scaled-e4m3 by rows, or the convention compressed-tensors", sole))
	}
	if sole.block == perRow && slices.ContainsFunc(steps, func(s *step) bool { return s.converted() && roleOf(s.Tensor) == expert }) {
		return nil, unsupported("vLLM has no modelopt scheme for experts with a scale per row; choose the convention compressed-tensors")
	}
	kept := encoded(keptModules(q, steps))
	settings := object{"quant_algo": encoded(algorithm), "kv_cache_quant_algo": encoded[*string](nil), "exclude_modules": kept}
	remove(config, []string{"config_groups", "quantized_layers", "kv_cache_scheme"})
	config["quant_algo"], config["ignore"] = encoded(algorithm), kept
	if sole.block != perRow {
		config["group_size"], settings["group_size"] = encoded(sole.block.Cols), encoded(sole.block.Cols)
	}
	files[modelOptConfig] = object{"producer": encoded(map[string]string{"name": "lowp"}), "quantization": encoded(settings)}
	return []string{"the convention modelopt is for vLLM and engines like it; transformers ignores its scales, and needs compressed-tensors"}, nil
}

// takesExperts is the rule of gpt-oss's loaders. Tensors that are no model's are all taken.
func takesExperts(src source, t tensorio.Tensor, asked bool) (bool, string) {
	if r := roleOf(t); r == stack || r == other {
		return r == stack || src.model.kind == "" && (asked || isWeight(t) && !src.hasStacks), ""
	}
	if src.model.kind == "" && (asked || !src.hasStacks) {
		return takesLinear(src, t, asked)
	}
	return false, "gpt-oss packs only its experts"
}

func adjustGPTOSS(q *quantizer, s *step) {
	isStack, packedOrder := q.src.expertOrder(s.Tensor)
	s.transposed = isStack && !packedOrder
}

func reviewGPTOSS(q *quantizer, steps []*step) (warnings []string, err error) {
	switch kind := q.src.model.kind; {
	case kind != "" && kind != "gpt_oss":
		return nil, unsupported("the convention %v is loaded only for gpt_oss, and this model is %s; choose compressed-tensors", q.Convention, kind)
	case kind != "" && q.Convention == tensorio.GPTOSSOriginal:
		return nil, unsupported("this model has transformers' names, which need the convention gpt-oss")
	case kind == "" && slices.ContainsFunc(steps, func(s *step) bool { return s.converted() && s.Format() == 0 && gptossExperts.MatchString(s.Name()) }):
		warnings = []string{"with no config.json that says gpt_oss, the experts are taken as [E, N, K], though transformers keeps plain ones as [E, K, N]"}
	}
	return warnings, keepKernelsUniform(steps)
}

func describeGPTOSS(q *quantizer, steps []*step, config object, _ map[string]object) ([]string, error) {
	if i := slices.IndexFunc(steps, func(s *step) bool { return roleOf(s.Tensor) == stack && s.storage().format == 0 }); i >= 0 && q.src.model.kind != "" {
		return nil, unsupported("gpt-oss's loaders need all the experts packed, and %s would not be", steps[i].Name())
	}
	config["modules_to_not_convert"] = encoded(keptModules(q, steps))
	return nil, nil
}
