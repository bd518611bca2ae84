package tensorio

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// cacheLeaves are the scales of a quantised key-value cache.
var cacheLeaves = []string{"k_scale", "v_scale", "q_scale", "kv_scale", "prob_scale", "k_zero_point", "v_zero_point"}

// findCompanions marks the tensors that serve only a quantised weight or model.
func (j *joiner) findCompanions() {
	var companions, factors []pattern
	var modelWide []string
	for _, row := range conventions {
		companions, factors, modelWide = append(companions, row.companions...), append(factors, row.inputFactors...), append(modelWide, row.modelWide...)
	}
	for i := range j.tensors {
		t := &j.tensors[i]
		if t.origin != nil {
			continue
		}
		if weight, ok := j.weightOf(t.name, companions); ok {
			t.companion, t.serves = true, weight
		} else if _, leaf := splitName(t.name); slices.Contains(modelWide, leaf) {
			t.companion = true
		} else if slices.Contains(cacheLeaves, leaf) && t.codes.header.kind == container.Safetensors {
			// A model can have parameters of these names too, but seldom as single numbers. lowp quantises no cache.
			t.companion = j.config().kvCache || len(j.config().Methods) > 0 && t.codes.count() == 1 && !j.own()
		} else if weight, ok := j.weightOf(t.name, factors); ok {
			err := fmt.Errorf("%s: %q scales the input of %q, and a model in another form would lose it: %w", j.path, t.name, weight, lowp.ErrUnsupported)
			if _, ours := j.records[weight]; !ours || !j.excuses(*t, err) {
				j.err = cmp.Or(j.err, err)
			}
		}
	}
}

// weightOf returns the quantised tensor of which the named array is one of the given parts.
// The native convention has none, so beside its weights such an array is the model's own.
func (j *joiner) weightOf(name string, parts []pattern) (string, bool) {
	for _, p := range parts {
		weight, ok := p.owner(name)
		if i, found := j.byName[weight]; ok && found && j.tensors[i].Convention() != Native {
			return weight, true
		}
	}
	return "", false
}
