package tensorio

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// This file keeps a convention that lowp does not know from being read as one
// that it does. A narrow or packed weight is decoded only if a convention
// accounts for all that stands beside it: arrays, metadata and configuration.

// isNarrow reports whether a tensor's elements could be codes, or words of packed codes.
func (t Tensor) isNarrow() bool { return slices.Contains(narrowDtypes, t.codes.dtype) }

// quantWords matches the last component of a name that belongs to some
// quantisation, such as pre_quant_scale or weight_g_idx.
var quantWords = regexp.MustCompile(`(?i)scal(e|ing)|zero|a(bs)?max|quant_|_quant|codebook|smooth|lora|g_idx|bitmask|(^|[._])(zp|sf|lut|offsets?|shift|perm|scb)$`)

// markerWords matches a name or a key of the metadata that describes some
// quantisation, and creditWords one that only says who made it, or from what.
var (
	markerWords = regexp.MustCompile(`(?i)(^|[^a-z])quant($|[^a-z]|i[sz])|swizzl|nibble|packing|pack(ed)?_order|(scale|weight)_(layout|format)`)
	creditWords = regexp.MustCompile(`(?i)^modelspec\.|_(by|from|with|on|at|date|tool|source|author)$`)
)

// moduleLeaves are what a module holds beside its weight, however that is stored.
var moduleLeaves = []string{"bias", "e_score_correction_bias", "expert_bias", "running_mean", "running_var", "num_batches_tracked"}

// A guard looks for what no convention accounts for.
type guard struct {
	*joiner
	loose    []string            // sorted names of the arrays that are no part of a quantised tensor, present or only listed
	inModule map[string][]string // for a module, those in it that belong to some quantisation
	marks    map[string]string   // for a module, one that marks all the weights under it
	apart    map[string]string   // for a tensor, one that has its name under a prefix such as "scales."
	marker   string              // a key of the metadata that no convention owns
}

// refuseUnknown gives an error to each weight that is not understood, and to the file.
func (j *joiner) refuseUnknown() {
	if len(j.headers) == 0 || j.headers[0].kind != container.Safetensors {
		return
	}
	var g *guard
	for i := range j.tensors {
		t := &j.tensors[i]
		if _, ours := j.records[t.name]; !ours && !t.companion && t.mayBeQuantized() {
			if g == nil {
				g = j.newGuard()
			}
			if err := g.check(*t); err != nil {
				j.refuse(t, err)
			}
		}
		if t.origin != nil {
			j.err = cmp.Or(j.err, t.err)
		}
	}
	if !j.sharded && g == nil {
		return // a lone file of wide tensors need have nothing to do with the folder
	}
	var err error
	if s := j.config(); s.objection() != "" && s.unreadable == nil {
		err = fmt.Errorf("%s: %s: %w", j.path, s.objection(), lowp.ErrUnsupported)
	} else if s.transforms {
		err = fmt.Errorf("%s: the configuration's transform_config rotates activations, which a model in another form would not: %w", j.path, lowp.ErrUnsupported)
	}
	if err != nil && (j.sharded || !j.own()) { // nor need a lone file that lowp wrote
		j.err = cmp.Or(j.err, err)
	}
}

// refuse gives t and the file the error that a guard found, unless t is lowp's own and can be read.
func (j *joiner) refuse(t *Tensor, err error) {
	unknown := errors.Is(err, lowp.ErrUnsupported)
	if t.err == nil && (unknown || errors.Is(err, errNoScales) && len(j.records) > 0) && j.excuses(*t, err) {
		return
	}
	s := j.settingsOf(t.codes)
	if unknown { // a copy may leave the cause behind
		s.Doubt = cmp.Or(s.Doubt, "it is a copy of a weight whose quantisation lowp did not understand")
		err = j.withAdvice(err)
	}
	if unknown || s.objection() != "" || errors.Is(err, errNoScales) {
		t.carried = &s
	}
	t.err, j.err = err, cmp.Or(j.err, err)
}

var errNoScales = malformed("its scales are missing, though the configuration says that the checkpoint is quantised")

// mayBeQuantized reports whether a tensor could be a weight or its codes. An array at
// the top level with any other name is a program's own data, and is left alone.
func (t Tensor) mayBeQuantized() bool {
	module, leaf := splitName(t.name)
	switch {
	case t.origin != nil || strings.HasSuffix(leaf, "weight"):
		return true
	case module == "" || len(t.shape) < 2:
		return false
	}
	return t.isNarrow() && !quantWords.MatchString(leaf) && !slices.Contains(moduleLeaves, leaf)
}

func (j *joiner) newGuard() *guard {
	g := &guard{joiner: j, inModule: map[string][]string{}, marks: map[string]string{}, apart: map[string]string{}}
	for _, t := range j.tensors {
		if t.origin == nil && !t.companion {
			g.loose = append(g.loose, t.name)
			g.note(t.name)
		}
	}
	for name := range j.listed() {
		if j.stored[name] == nil {
			g.loose = append(g.loose, name)
		}
	}
	slices.Sort(g.loose)
	for _, key := range slices.Sorted(maps.Keys(j.metadata)) {
		if markerWords.MatchString(key) && !creditWords.MatchString(key) && !conventionOwns(key, j.metadata[key]) {
			g.marker = key
		}
	}
	return g
}

// note files a loose array under what it may belong to.
func (g *guard) note(name string) {
	module, leaf := splitName(name)
	if quantWords.MatchString(leaf) && !slices.Contains(cacheLeaves, leaf) {
		g.inModule[module] = append(g.inModule[module], name)
	}
	if markerWords.MatchString(leaf) {
		g.marks[module] = name
	}
	if prefix, rest, ok := strings.Cut(name, "."); ok && quantWords.MatchString(prefix) {
		g.apart[rest] = name
	}
}

// markAbove returns an array that marks a module in which the named tensor lies, or "".
func (g *guard) markAbove(tensor string) string {
	for module := tensor; module != "" && len(g.marks) > 0; {
		if module, _ = splitName(module[:len(module)-1]); g.marks[module] != "" && g.marks[module] != tensor {
			return g.marks[module]
		}
	}
	return ""
}

func conventionOwns(key, value string) bool {
	return slices.ContainsFunc(conventions, func(row convention) bool { return row.metadata.owns != nil && row.metadata.owns(key, value) })
}

// check returns why a tensor is refused, or nil to leave it as it is.
func (g *guard) check(t Tensor) error {
	if t.origin == nil && !t.isNarrow() {
		// Some libraries pack codes into floats, and keep the rest under the weight's name.
		if name := g.firstLoose(t.name+".", func(name string) bool { return quantWords.MatchString(name[len(t.name):]) }); name != "" {
			return g.unclaimed(t, name)
		}
		return nil
	}
	if t.err != nil && t.scaling == nil { // it is refused by name already
		return t.err
	}
	if name := cmp.Or(g.sibling(t), g.apart[t.name], g.markAbove(t.name)); name != "" {
		return g.unclaimed(t, name)
	}
	marker := g.marker
	for _, key := range []string{t.name, strings.TrimSuffix(t.name, ".weight")} {
		if value := g.metadata[key]; strings.HasPrefix(value, "{") && value != torchaoPlain && (t.origin == nil || t.origin.marker != value) {
			marker = key
		}
	}
	switch s := g.settingsOf(t.codes); {
	case s.unreadable != nil && (t.origin != nil || !g.own()):
		return t.errorf("%s: %w", s.Doubt, s.unreadable)
	case s.objection() != "":
		return t.errorf("%s: %w", s.objection(), lowp.ErrUnsupported)
	case marker != "":
		return t.errorf("the file's metadata has the key %q, which belongs to no convention that lowp knows: %w", marker, lowp.ErrUnsupported)
	case t.origin == nil && g.sharded && len(s.Methods) > 0 && (t.typ.IsFloat() || strings.HasSuffix(t.name, "weight")):
		return t.errorf("%w", errNoScales)
	}
	return nil
}

// sibling returns the name of an array beside t that no convention accounts for, or "".
func (g *guard) sibling(t Tensor) string {
	module, leaf := splitName(t.name)
	if leaf == "weight" && module != "" && (len(t.shape) > 1 || t.origin != nil) {
		// A layer's module holds the weight and little else.
		inside := g.firstLoose(module, func(name string) bool { return name != t.name && !g.harmless(t, name, module) })
		if inside != "" || t.origin != nil {
			return inside
		}
		outer, _ := splitName(module[:len(module)-1])
		return g.firstLoose(module[:len(module)-1]+"_", func(name string) bool { // such as q_proj_scale
			at, leaf := splitName(name)
			return at == outer && quantWords.MatchString(leaf) && !slices.Contains(cacheLeaves, leaf)
		})
	}
	for _, prefix := range []string{t.name + "_", t.name + "."} {
		name := g.firstLoose(prefix, func(name string) bool {
			return (quantWords.MatchString(name[len(t.name):]) || t.origin != nil && module != "") && !g.harmless(t, name, prefix)
		})
		if name != "" {
			return name
		}
	}
	if t.origin == nil && (module != "" && len(t.shape) > 1 || leaf == "weight") {
		for _, name := range g.inModule[module] {
			if name != t.name {
				return name
			}
		}
	}
	return ""
}

// harmless reports whether the named array, which has the given prefix, leaves t's values as they are.
func (g *guard) harmless(t Tensor, name, prefix string) bool {
	rest := name[len(prefix):]
	if inner, leaf := splitName(rest); inner != "" && (leaf == "weight" || leaf == "bias") { // of a module inside this one
		return !quantWords.MatchString(inner)
	}
	if slices.Contains(moduleLeaves, rest) || slices.Contains(cacheLeaves, rest) {
		return true
	}
	return slices.ContainsFunc(conventions, func(row convention) bool {
		is := func(p pattern) bool { return p.of(t.name) == name }
		return slices.ContainsFunc(row.companions, is) || t.origin != nil && slices.ContainsFunc(row.inputFactors, is)
	})
}

// firstLoose returns the first loose array with the given prefix that is suspect, or "".
func (g *guard) firstLoose(prefix string, suspect func(name string) bool) string {
	i, _ := slices.BinarySearch(g.loose, prefix)
	for ; i < len(g.loose) && strings.HasPrefix(g.loose[i], prefix); i++ {
		if suspect(g.loose[i]) {
			return g.loose[i]
		}
	}
	return ""
}

func (g *guard) unclaimed(t Tensor, name string) error {
	if a := g.stored[name]; a != nil {
		return t.errorf("it is %s with %q (%s %v) beside it, which no convention that lowp knows accounts for: %w",
			t.codes.dtype, name, a.dtype, a.shape, lowp.ErrUnsupported)
	}
	return cmp.Or(g.inAnotherShard(t, name), broken(t, "%q, which the index lists beside it, is missing", name))
}
