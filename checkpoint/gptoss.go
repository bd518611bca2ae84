package checkpoint

import (
	"regexp"
	"slices"

	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/tensorio"
)

// This file has the rules and the configuration of gpt-oss.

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

func describeGPTOSS(q *quantizer, steps []*step, quant object, _ map[string]object) ([]string, error) {
	if i := slices.IndexFunc(steps, func(s *step) bool { return s.role == stack && s.storage().format == 0 }); i >= 0 && q.src.model.kind != "" {
		return nil, unsupported("gpt-oss's loaders need all the experts packed, and %s would not be", steps[i].Name())
	}
	quant["modules_to_not_convert"] = config.Encode(keptModules(q, steps))
	return nil, nil
}

// gptossExperts matches the stacks of experts of gpt-oss, as transformers names them.
var gptossExperts = regexp.MustCompile(`\.experts\.(gate_up|down)_proj$`)

// expertOrder reports whether t is a stack of gpt-oss's experts and, if so, which
// way round. Plain ones are [E, K, N] and packed ones [E, N, K].
//
// The shapes tell: the hidden size is K in gate_up_proj and N in down_proj, and at
// least one of the two is not square. The first release swapped nothing, so either
// kind can lie either way.
func (s source) expertOrder(t tensorio.Tensor) (isStack, packedOrder bool) {
	if s.model.kind != "gpt_oss" || len(t.Shape()) != 3 || !gptossExperts.MatchString(t.Name()) {
		return false, false
	}
	layer, _ := splitModule(t.Name())
	for i, name := range []string{"down_proj", "gate_up_proj"} {
		sibling, _ := s.Tensor(layer + name)
		shape := sibling.Shape()
		if len(shape) == 3 && shape[1] != shape[2] && slices.Contains(shape[1:], s.model.hidden) && isQuantized(sibling) == isQuantized(t) {
			return true, shape[1+i] == s.model.hidden
		}
	}
	return true, t.Convention() == tensorio.GPTOSS
}
