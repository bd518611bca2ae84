package checkpoint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/tensorio"
)

// A source is the tensors that a job works on: all of a file, or one.
type source struct {
	*tensorio.File
	tensors   []tensorio.Tensor
	whole     bool  // it is all of a file whose tensors have names
	hasStacks bool  // it has experts that are stacked in one tensor
	model     model // zero unless it is whole

	lies map[string]lie // of each stack of gpt-oss's experts
}

func wholeFile(f *tensorio.File) (s source, err error) {
	if len(f.Paths()) == 0 {
		return source{}, fmt.Errorf("%w: the source is not an open file", lowp.ErrOption)
	}
	s = source{File: f, tensors: f.Tensors()}
	s.whole = s.kind() != container.Raw && s.kind() != container.NPY
	s.hasStacks = slices.ContainsFunc(s.tensors, func(t tensorio.Tensor) bool { return roleOf(t) == stack })
	if s.kind() == container.Safetensors {
		s.model, err = readModel(f)
		s.lies = s.model.liesOf(f, s.tensors)
	}
	return s, err
}

func oneTensor(f *tensorio.File, t tensorio.Tensor) (source, error) {
	if !slices.Contains(f.Paths(), t.Path()) {
		return source{}, fmt.Errorf("%w: the tensor %q is not of the source", lowp.ErrOption, t)
	}
	s := source{File: f, tensors: []tensorio.Tensor{t}}
	if whole, _ := f.Tensor(t.Name()); s.kind() == container.Safetensors && isGPTOSSStack(t) && isGPTOSSStack(whole) {
		m, _ := readModel(f) // a lone tensor is converted as it lies, and so can do without
		s.lies = m.liesOf(f, []tensorio.Tensor{whole})
	}
	return s, nil
}

// String names the source in a message.
func (s source) String() string { return cmp.Or(s.Folder(), s.Paths()[0]) }

// checkOutputs refuses to write over a file that is read.
func (s source) checkOutputs(outputs ...string) error {
	inputs := s.Inputs()
	for _, out := range outputs {
		if out != "" && slices.ContainsFunc(inputs, func(in string) bool { return outfile.Same(in, out) }) {
			return fmt.Errorf("%s: %w: the output is the same file as an input; write it elsewhere", out, lowp.ErrOption)
		}
	}
	return nil
}

// kind returns the kind of the files that hold the tensors.
func (s source) kind() container.Kind {
	for k := range container.Index {
		if k.String() == s.Container() {
			return k
		}
	}
	return container.Raw
}

// checkUnderstood refuses a whole model of which some part is not understood,
// unless that part is only tensors of one file, and they are dropped.
func (s source) checkUnderstood(drop []string) error {
	if !s.whole || s.Err() == nil {
		return nil
	}
	faulty := slices.DeleteFunc(slices.Clone(s.tensors), func(t tensorio.Tensor) bool { return t.Err() == nil })
	if len(faulty) == 0 || s.model.config != nil && s.Folder() != "" {
		return s.Err()
	}
	for _, t := range faulty {
		if !matchesAny(drop, t) {
			return s.Err()
		}
	}
	return nil
}
