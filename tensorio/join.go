package tensorio

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// A joiner turns a file's arrays into tensors.
type joiner struct {
	*File
	config  func() settings          // of the folder
	listed  func() map[string]string // the shard of each array, by the index of the checkpoint, if there is one
	author  func() author
	excused bool // a warning says that lowp wrote the file
	comfy   map[*header]*comfyLayers

	described map[*array]bool // the arrays of the scaled tensors in lowp's metadata
}

// join fills f.tensors. A fault in one tensor's scales is that tensor's error,
// so that the others stay usable.
func (f *File) join() error {
	j := &joiner{
		File: f, config: sync.OnceValue(f.readSettings), listed: sync.OnceValue(f.readListing), author: sync.OnceValue(f.author),
		comfy: map[*header]*comfyLayers{},
	}
	recorded := map[string]string{} // the tensor of each array of codes
	for name, r := range f.records {
		recorded[r.codesName(name)] = name
	}
	f.tensors = make([]Tensor, len(f.arrays))
	for i, a := range f.arrays {
		if name, ok := recorded[a.name]; ok {
			f.tensors[i] = j.fromRecord(a, name, f.records[name])
		}
	}
	j.described = partsOf(f.tensors, nil)
	for _, t := range f.tensors {
		if t.origin != nil {
			j.described[t.codes] = true
		}
	}
	for i, a := range f.arrays {
		switch {
		case f.tensors[i].codes != nil:
		case a.header.kind == container.Safetensors && !j.described[a]:
			f.tensors[i] = j.fromNames(a)
		case a.header.kind == container.GGUF:
			f.tensors[i] = j.fromGGML(a)
		default:
			f.tensors[i] = plainTensor(a)
		}
	}
	// An array that is one tensor's part is no tensor, and has no parts of its own.
	parts := partsOf(f.tensors, partsOf(f.tensors, nil))
	f.tensors = slices.DeleteFunc(f.tensors, func(t Tensor) bool { return parts[t.codes] })
	refuseNamesakes(f.tensors)
	for i, t := range f.tensors {
		if _, taken := f.byName[t.name]; taken {
			return malformed("%s: duplicate tensor name %q, once codes and scales are joined", f.path, t.name)
		}
		f.byName[t.name] = i
	}
	for i, t := range f.tensors {
		// Words of codes that lowp cannot unpack must not pass for integers.
		if _, taken := f.byName[t.codes.name]; !taken && t.scaling == nil && errors.Is(t.err, lowp.ErrUnsupported) {
			f.byName[t.codes.name] = i
		}
	}
	j.findCompanions()
	j.refuseUnknown()
	return nil
}

// refuseNamesakes refuses the codes of a weight that the file also has in another
// form, as some exports with both P.weight and P.qweight do. They keep their stored name.
func refuseNamesakes(tensors []Tensor) {
	count := make(map[string]int, len(tensors))
	for _, t := range tensors {
		count[t.name]++
	}
	for i, t := range tensors {
		if count[t.name] > 1 && t.name != t.codes.name && t.origin.recent {
			bare := plainTensor(t.codes)
			bare.origin, bare.carried = t.origin, t.carried
			bare.err = bare.errorf("it would be the codes of %q, which the file also has in another form: %w", t.name, lowp.ErrUnsupported)
			tensors[i] = bare
		}
	}
}

// partsOf returns the arrays, other than codes, of the tensors whose codes are not to be skipped.
func partsOf(tensors []Tensor, skip map[*array]bool) map[*array]bool {
	parts := map[*array]bool{}
	for _, t := range tensors {
		if t.origin == nil || skip[t.codes] {
			continue
		}
		for _, a := range t.origin.parts {
			parts[a] = true
		}
	}
	return parts
}

func (f *File) readSettings() settings {
	if f.dir == "" {
		return settings{}
	}
	return readSettings(f.dir)
}

// readListing returns the index that the file was opened by, or else one beside
// it that has it for a shard.
func (f *File) readListing() map[string]string {
	if f.sharded || f.dir == "" {
		return f.shardOf
	}
	shardOf, _ := readIndex(filepath.Join(f.dir, container.IndexName)) // a lone file needs none
	for _, a := range f.arrays {
		if shardOf[a.name] == filepath.Base(f.path) {
			return shardOf
		}
	}
	return nil
}

// settingsOf returns the settings that apply to the tensor whose codes a is.
func (j *joiner) settingsOf(a *array) settings {
	if s, ok := j.carried[a.name]; ok {
		return s
	}
	return j.config()
}

// fromNames returns the tensor whose codes a is, and notes what a copy of it must
// carry, since the configuration need not travel with the copy.
func (j *joiner) fromNames(a *array) Tensor {
	consulted := false
	consult := func() settings {
		consulted = true
		return j.settingsOf(a)
	}
	t := j.recognise(a, consult, true)
	if t.err != nil && t.origin != nil && t.origin.recent {
		// To the first release it was a plain array, unless it had scales under older names too.
		if plain := j.recognise(a, consult, false); plain.origin == nil && (j.isLone(a) || j.excuses(t, t.err)) {
			return plain
		}
		t.carried = new(j.settingsOf(a))
	}
	if !consulted || t.origin == nil {
		return t
	}
	s := j.settingsOf(a)
	if t.err == nil && t.scaling != nil && slices.Contains(s.Blocks, t.Block()) {
		// A record is enough if lowp would write the same parts.
		t.recorded = true
		e := t.entry()
		t.recorded = e.Check() == nil && e.scalesPart().name == t.origin.parts[0].name && len(t.origin.parts[0].shape) <= len(t.shape)
	}
	if !t.recorded && len(s.Methods)+len(s.Blocks) > 0 && !readAlike(t, j.recognise(a, func() settings { return settings{} }, true)) {
		t.carried = &s
	}
	return t
}

func readAlike(t, u Tensor) bool {
	return (t.err == nil) == (u.err == nil) && t.Format() == u.Format() && t.scalingOrZero().grid == u.scalingOrZero().grid &&
		t.Encoding() == u.Encoding() && slices.Equal(t.shape, u.shape)
}

// inAnotherShard returns an error if the file is one shard of a checkpoint, and
// the named array is in another.
func (j *joiner) inAnotherShard(t Tensor, name string) error {
	if shard := j.listed()[name]; !j.sharded && shard != "" && shard != filepath.Base(t.Path()) {
		return t.errorf("%w", notFound(fmt.Sprintf("its scales are missing from this shard; %q is in %s, so open the folder", name, shard)))
	}
	return nil
}
