package checkpoint

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/tensorio"
)

// flat hides slashes, at which the * of path.Match would stop.
var flat = strings.NewReplacer("/", "\x00")

func matches(pattern, name string) bool {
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
