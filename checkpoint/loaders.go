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
	describe func(q *quantizer, steps []*step, quant object, files map[string]object) (warnings []string, err error)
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
	if i := slices.IndexFunc(steps, func(s *step) bool { return s.converted() && q.src.lies[s.Name()].opposes(plainOrder) }); i >= 0 {
		return nil, unsupported("%s is gpt-oss's experts as %v, and the convention %v would pass them off as %v; choose mxfp4 in the convention gpt-oss",
			steps[i].Name(), packedOrder, q.Convention, plainOrder)
	}
	if q.src.model.kind != "" {
		if warnings, err = q.checkArchitecture(steps); err != nil {
			return nil, err
		}
		kept := 0
		for _, s := range steps {
			if s.converted() && q.needsWholeTiles(s) {
				kept++
				s.keep(fmt.Sprintf("loaders need whole tiles, and %v does not divide %dx%d; choose a block that does", s.scheme.Block, s.Rows(), s.Cols()))
			}
		}
		if kept > 0 {
			warnings = append(warnings, fmt.Sprintf("loaders need whole tiles, so %d of the layers are not quantised, nor any fused with them; choose a block that divides them", kept))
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
			misfit[s.kernelName()] = s
		}
	}
	for _, s := range steps {
		if _, ok := moduleOf(s.Tensor); !ok && s.role != stack {
			continue
		}
		name := s.kernelName()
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
		if s.role == stack {
			module, ok = s.kernelName(), true
		}
		if ok && s.storage().format == 0 {
			kept = append(kept, module)
		}
	}
	if !hasHead && (q.src.model.kind != "" || slices.ContainsFunc(steps, func(s *step) bool { return s.role == embedding })) {
		kept = append(kept, "lm_head")
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}
