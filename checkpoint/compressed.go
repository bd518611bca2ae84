package checkpoint

import (
	"cmp"
	"slices"

	"github.com/lowp/lowp/mx"
)

// This file has the rules of compressed-tensors' loaders.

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
