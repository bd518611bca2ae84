package checkpoint

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/tensorio"
)

// A model is what the config.json beside a checkpoint says. It is zero if there is none.
type model struct {
	config       object
	quantization object // its quantization_config, or nil
	kind         string // its model_type, by which loaders pick the code to run
	untied       bool   // the head is not the embeddings' matrix over again
	hidden       int    // the width of its layers
}

func readModel(f *tensorio.File) (model, error) {
	config, err := readObject(filepath.Join(cmp.Or(f.Folder(), filepath.Dir(f.Paths()[0])), container.ConfigName))
	if errors.Is(err, fs.ErrNotExist) || err != nil && f.Folder() == "" { // beside a lone file it may be anything's
		return model{}, nil
	}
	text := member[object](config, "text_config")
	m := model{config: config, kind: member[string](config, "model_type"), hidden: member[int](config, "hidden_size")}
	if m.quantization = member[object](config, quantizationKey); m.quantization == nil {
		m.quantization = member[object](text, quantizationKey)
	}
	tied := cmp.Or(member[*bool](config, "tie_word_embeddings"), member[*bool](text, "tie_word_embeddings"))
	m.untied = tied != nil && !*tied
	return m, err
}

// gptossExperts matches the stacks of experts of gpt-oss, as transformers names them.
var gptossExperts = regexp.MustCompile(`\.experts\.(gate_up|down)_proj$`)

// expertOrder reports whether t is a stack of gpt-oss's experts and, if so, which
// way round. Plain ones are [E, K, N] and packed ones [E, N, K].
//
// The shape tells: the hidden size is K in gate_up_proj and N in down_proj. At
// least one of the two is not square.
func (s source) expertOrder(t tensorio.Tensor) (isStack, packedOrder bool) {
	if s.model.kind != "gpt_oss" || len(t.Shape()) != 3 || !gptossExperts.MatchString(t.Name()) {
		return false, false
	}
	if t.Format() == 0 || t.Convention() == tensorio.GPTOSS {
		return true, t.Format() != 0
	}
	layer := t.Name()[:strings.LastIndex(t.Name(), ".")]
	for name, axis := range map[string]int{".gate_up_proj": 2, ".down_proj": 1} {
		sibling, _ := s.Tensor(layer + name)
		if shape := sibling.Shape(); len(shape) == 3 && shape[1] != shape[2] && sibling.Format() != 0 {
			return true, shape[axis] == s.model.hidden
		}
	}
	return true, false
}
