package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/files/describe"
	"github.com/lowp/lowp/tensorio"
)

// defaultName is the name in safetensors of a tensor that came without one.
const defaultName = "tensor"

func matches(pattern, name string) bool {
	flat := strings.NewReplacer("/", "\x00")
	whole, _ := path.Match(flat.Replace(pattern), flat.Replace(name))
	module, _ := path.Match(flat.Replace(pattern)+".*", flat.Replace(name))
	return whole || module || pattern == name
}

func matchesAny(patterns []string, t tensorio.Tensor) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return matches(p, t.Name()) })
}

// check refuses a pattern that is malformed or includes nothing, and warns of
// any other that matches nothing.
func (s Options) check(source string, tensors []tensorio.Tensor) (warnings []string, err error) {
	warnings = []string{}
	for i, pattern := range slices.Concat(s.Include, s.Exclude, s.Drop) {
		if slices.ContainsFunc(tensors, func(t tensorio.Tensor) bool { return matches(pattern, t.Name()) }) {
			continue
		}
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, fmt.Errorf("%w: pattern %q: %w", lowp.ErrOption, pattern, err)
		}
		if i < len(s.Include) {
			return nil, fmt.Errorf("%s: %w: the pattern %q matches no tensor", source, lowp.ErrOption, pattern)
		}
		warnings = append(warnings, fmt.Sprintf("the pattern %q matches no tensor", pattern))
	}
	return warnings, nil
}

// plan decides what happens to each tensor, before anything is written.
func (j *job) plan(sel Options) (err error) {
	tensors := j.src.tensors
	if j.report.Warnings, err = sel.check(j.src.String(), tensors); err != nil {
		return err
	}
	j.report.Tensors = make([]Result, len(tensors))
	for i, t := range tensors {
		s := &step{Tensor: t, result: &j.report.Tensors[i]}
		*s.result = Result{Name: t.Name(), Shape: t.Shape(), Action: Dropped, From: describe.Tensor(t), BytesIn: t.Size()}
		if matchesAny(sel.Drop, t) {
			continue
		}
		if err := j.decide(s, sel, len(tensors) == 1); err != nil {
			return err
		}
		j.steps = append(j.steps, s)
	}
	if j.action() == Quantized && !slices.ContainsFunc(j.steps, func(s *step) bool { return s.result.Action == Quantized }) {
		why := "no float tensor of two dimensions or more is selected"
		if i := slices.IndexFunc(j.steps, func(s *step) bool { return s.result.Note != "" }); i >= 0 {
			why = j.steps[i].Name() + ": " + j.steps[i].result.Note
		}
		return fmt.Errorf("%v: %w: nothing to quantise: %s", j.src, lowp.ErrOption, why)
	}
	return nil
}

// decide makes a step a conversion or a copy. A lone tensor is converted or fails.
func (j *job) decide(s *step, sel Options, lone bool) error {
	s.result.Action, s.result.To, s.result.BytesOut = Copied, s.result.From, s.Size()
	err := s.Err()
	if err != nil && container.Of(s.Path()) != container.Safetensors && !lone {
		return fmt.Errorf("%w; it cannot be copied to safetensors either, so drop it", err)
	}
	included := matchesAny(sel.Include, s.Tensor)
	if matchesAny(sel.Exclude, s.Tensor) || len(sel.Include) > 0 && !included {
		return nil
	}
	if err == nil && !lone && (!s.Type().IsFloat() && s.Format() == 0 || !included && !j.usual(s.Tensor)) {
		return nil
	}
	if err == nil {
		s.entry = j.entry(s.Tensor)
		s.entry.Name, s.entry.Shape = cmp.Or(s.Name(), defaultName), s.Shape()
		if err = s.entry.Check(); err != nil {
			err = fmt.Errorf("%v: %w", s.Tensor, err)
		}
	}
	if errors.Is(err, lowp.ErrUnsupported) && !lone {
		s.result.Note = cause(s.Tensor, err)
		return nil
	}
	if err != nil {
		return err
	}
	s.result.Action, s.result.To, s.result.BytesOut = j.action(), s.entry.Type.Unpacked().String(), s.entry.Size()
	if s.entry.Format != 0 {
		s.result.To = describe.Format(s.entry.Format, s.entry.Block)
	}
	return nil
}
