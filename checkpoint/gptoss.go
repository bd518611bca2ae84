package checkpoint

import (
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

func adjustGPTOSS(q *quantizer, s *step) { q.src.turn(s, packedOrder) }

func reviewGPTOSS(q *quantizer, steps []*step) ([]string, error) {
	switch kind := q.src.model.kind; {
	case kind != "" && kind != "gpt_oss":
		return nil, unsupported("the convention %v is loaded only for gpt_oss, and this model is %s; choose compressed-tensors", q.Convention, kind)
	case kind != "" && q.Convention == tensorio.GPTOSSOriginal:
		return nil, unsupported("this model has transformers' names, which need the convention gpt-oss")
	}
	return nil, keepKernelsUniform(steps)
}

func describeGPTOSS(q *quantizer, steps []*step, quant object, _ map[string]object) ([]string, error) {
	if i := slices.IndexFunc(steps, func(s *step) bool { return s.role == stack && s.storage().format == 0 }); i >= 0 && q.src.model.kind != "" {
		return nil, unsupported("gpt-oss's loaders need all the experts packed, and %s would not be", steps[i].Name())
	}
	quant["modules_to_not_convert"] = config.Encode(keptModules(q, steps))
	return nil, nil
}
