package tensorio

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// otherWeights matches the files of weights that lowp does not read.
var otherWeights = regexp.MustCompile(`(?i)\.(bin|pt|pth|ckpt|h5|hdf5|onnx|pkl)$`)

func isIndexName(name string) bool { return strings.HasSuffix(name, ".safetensors.index.json") }

// addFolder opens a checkpoint through its index or, if it has none, as all
// the safetensors files in the folder, or else as its one GGUF model.
func (f *File) addFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var indexes, shards, ggufs, others []string
	for _, e := range entries {
		switch name := e.Name(); {
		case name[0] == '.': // such as the ._ files of macOS
		case isIndexName(name):
			indexes = append(indexes, name)
		case container.Of(name) == container.Safetensors:
			shards = append(shards, name)
		case container.Of(name) == container.GGUF:
			ggufs = append(ggufs, name)
		case otherWeights.MatchString(name):
			others = append(others, name)
		}
	}
	if slices.Contains(indexes, container.IndexName) {
		indexes = []string{container.IndexName}
	}
	switch {
	case len(shards) == 0 && len(ggufs) > 0:
		return f.addGGUFFolder(dir, ggufs)
	case len(indexes) > 1:
		return fmt.Errorf("%s: %w: the folder has several indexes, so name one of %q", dir, lowp.ErrOption, indexes)
	case len(indexes) == 1:
		return f.addUnlessStale(dir, indexes[0], shards)
	case len(shards) == 0:
		return notFound(dir + ": the folder has no .safetensors or .gguf file" + describeOthers(dir, others))
	}
	return f.addAll(dir, shards)
}

// describeOthers says what the first of the files that can be told is.
func describeOthers(dir string, names []string) string {
	for _, name := range names {
		if handle, r, err := openRegular(filepath.Join(dir, name)); err == nil {
			_, foreign := container.Sniff(r, r.Size())
			if handle.Close() == nil && foreign.What != "" {
				return fmt.Sprintf("; %s is %s; %s", name, foreign.What, foreign.Advice)
			}
		}
	}
	return ""
}

// addUnlessStale opens a folder by its index, unless that was left by an earlier
// save of the model, under other names.
func (f *File) addUnlessStale(dir, index string, shards []string) error {
	shardOf, err := readIndex(filepath.Join(dir, index))
	if err != nil {
		return err
	}
	listed := slices.Compact(slices.Sorted(maps.Values(shardOf)))
	present := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	whole := strings.TrimSuffix(index, ".index.json")
	switch {
	case slices.Contains(shards, whole) && !slices.Contains(listed, whole):
		shards = []string{whole}
	case slices.ContainsFunc(listed, present) || !slices.ContainsFunc(shards, sameStem(whole)):
		return f.addListed(filepath.Join(dir, index), shardOf)
	default:
		shards = slices.DeleteFunc(shards, func(name string) bool { return !sameStem(whole)(name) })
	}
	f.warnings = append(f.warnings, fmt.Sprintf("%s: ignoring %s, which is stale: it does not list %s", dir, index, shards[0]))
	return f.addAll(dir, shards)
}

// sameStem returns a test for the shards of the given file, such as model-00001-of-00002.safetensors.
func sameStem(whole string) func(name string) bool {
	return func(name string) bool {
		m := shardName.FindStringSubmatch(name)
		return m != nil && m[1] == strings.TrimSuffix(whole, ".safetensors")+"-"
	}
}

func (f *File) addAll(dir string, shards []string) error {
	if name := missingShard(shards); name != "" {
		return notFound(fmt.Sprintf("%s: shard %s is missing", dir, name))
	}
	return f.addShards(dir, shards)
}

var shardName = regexp.MustCompile(`^(.*-)(\d{1,6})(-of-(\d{1,6})\.safetensors)$`)

// missingShard returns a name that the sorted names' numbering, such as
// 00002-of-00003, implies and that is not among them.
func missingShard(names []string) string {
	has := func(name string) bool {
		_, ok := slices.BinarySearch(names, name)
		return ok
	}
	for _, name := range names {
		m := shardName.FindStringSubmatch(name)
		if m == nil {
			continue
		}
		numbered := func(i int) string { return fmt.Sprintf("%s%0*d%s", m[1], len(m[2]), i, m[3]) }
		i, _ := strconv.Atoi(m[2])
		last, _ := strconv.Atoi(m[4])
		if has(numbered(0)) { // counted from zero, some sets end at n-1 and some at n
			last--
		}
		if i > 1 && !has(numbered(i-1)) {
			return numbered(i - 1)
		}
		if i < last && !has(numbered(i+1)) {
			return numbered(i + 1)
		}
	}
	return ""
}

func (f *File) addIndex(path string) error {
	shardOf, err := readIndex(path)
	if err != nil {
		return err
	}
	return f.addListed(path, shardOf)
}

// addListed opens the shards that an index lists. Like transformers it goes by
// what they hold, and a weight that lacks a listed part is refused later.
func (f *File) addListed(index string, shardOf map[string]string) error {
	f.shardOf = shardOf
	if err := f.addShards(filepath.Dir(index), slices.Compact(slices.Sorted(maps.Values(shardOf)))); errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s: a shard is missing, or the index is stale: %w", index, err)
	} else if err != nil {
		return err
	}
	absent := slices.DeleteFunc(slices.Sorted(maps.Keys(shardOf)), func(name string) bool { return f.stored[name] != nil })
	if len(absent) > 0 {
		f.warnings = append(f.warnings, fmt.Sprintf("%s: no shard has %d of the tensors that it lists, such as %q", index, len(absent), absent[0]))
	}
	return nil
}

func (f *File) addShards(dir string, names []string) error {
	f.sharded = true
	headers := make([]*header, len(names))
	placed := map[string]*header{} // the tensors that are where the index says
	for i, name := range names {
		h, err := f.parseShard(filepath.Join(dir, name), container.Safetensors)
		if err != nil {
			return err
		}
		headers[i] = h
		for _, a := range h.arrays {
			if f.shardOf[a.name] == name {
				placed[a.name] = h
			}
		}
	}
	for _, h := range headers {
		stale := func(a *array) bool { return placed[a.name] != nil && placed[a.name] != h }
		if i := slices.IndexFunc(h.arrays, stale); i >= 0 {
			f.warnings = append(f.warnings, fmt.Sprintf("%s: ignoring tensors that the index places in another shard, such as %q", h.path, h.arrays[i].name))
			h.arrays = slices.DeleteFunc(h.arrays, stale)
		}
		if err := f.take(h); err != nil {
			return err
		}
	}
	return nil
}

// readIndex returns the shard of each tensor.
func readIndex(path string) (map[string]string, error) {
	text, err := readJSON(path)
	if err != nil {
		return nil, err
	}
	shardOf, err := parseIndex(text)
	if err != nil {
		return nil, malformed("%s: bad index: %w", path, err)
	}
	return shardOf, nil
}

func parseIndex(text []byte) (shardOf map[string]string, err error) {
	err = eachMember(text, func(key string, value json.RawMessage) (err error) {
		if key == "weight_map" {
			shardOf, err = stringMap(value)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(shardOf) == 0 {
		return nil, errors.New("weight_map is missing or empty")
	}
	for name, shard := range shardOf {
		// A link inside the folder may point anywhere, so ".." is refused wherever it stands.
		if !filepath.IsLocal(shard) || strings.Contains(shard, `\`) || slices.Contains(strings.Split(shard, "/"), "..") {
			return nil, fmt.Errorf("shard %q is outside the index's folder", shard)
		}
		shardOf[name] = filepath.Clean(shard)
	}
	return shardOf, nil
}
