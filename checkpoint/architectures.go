package checkpoint

import (
	_ "embed" // for the list of architectures
	"fmt"
	"slices"
	"strings"

	"github.com/lowp/lowp/tensorio"
)

// architectures lists the values of model_type that have been tried in transformers,
// under a heading for each outcome. The script .ci/loaders tries them again.
//
//go:embed architectures.txt
var architectures string

// outcomeOf returns the heading under which a model_type stands: "Loads", or "Refused",
// "Refused in compressed-tensors" or "Refused in FP4" and a reason.
// It is empty for one that has not been tried.
func outcomeOf(kind string) (outcome, reason string) {
	for section := range strings.SplitSeq(architectures, "# ") {
		if heading, kinds, _ := strings.Cut(section, "\n"); slices.Contains(strings.Fields(kinds), kind) {
			outcome, reason, _ = strings.Cut(strings.TrimSpace(heading), ": ")
			break
		}
	}
	return outcome, reason
}

// checkArchitecture refuses a model that loaders which replace Linear modules cannot take.
func (q *quantizer) checkArchitecture(steps []*step) (warnings []string, err error) {
	kind := q.src.model.kind
	find := func(match func(s *step) bool) *step {
		if i := slices.IndexFunc(steps, match); i >= 0 {
			return steps[i]
		}
		return nil
	}
	if s := find(func(s *step) bool { return s.role == stack && !s.passedOver }); s != nil {
		advice := "exclude them to quantise the rest"
		if kind == "gpt_oss" {
			advice = "choose mxfp4 in the convention gpt-oss"
		}
		return nil, unsupported("the convention %v holds Linear layers, and %s has its experts fused in one tensor, such as %s; %s", q.Convention, kind, s.Name(), advice)
	}
	switch outcome, reason := outcomeOf(kind); {
	case outcome == "":
	case outcome == "Loads" || q.Convention == tensorio.ModelOpt: // which is not for transformers
		return nil, nil
	case outcome == "Refused in compressed-tensors" && q.Convention != tensorio.CompressedTensors:
		return nil, nil
	case outcome == "Refused in FP4":
		if find((*step).isFP4) == nil {
			return nil, nil
		}
		return nil, unsupported("transformers cannot load %s in FP4: %s; choose an FP8 format", kind, reason)
	default:
		return nil, unsupported("transformers cannot load %s in the convention %v: %s", kind, q.Convention, reason)
	}
	if s := find(func(s *step) bool { return s.role == unknown && !s.passedOver }); s != nil && !q.patterns {
		return nil, unsupported("lowp does not know the architecture %s, nor whether %s is a linear layer; include or exclude it by a pattern", kind, s.Name())
	}
	return []string{fmt.Sprintf("lowp has not been tried on the architecture %s, and chose its linear layers by their names", kind)}, nil
}
