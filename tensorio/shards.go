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

// addFolder opens a checkpoint through its index or, if it has none, as all
// the safetensors files in the folder.
func (f *File) addFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var indexes, shards []string
	for _, e := range entries {
		switch name := e.Name(); {
		case name == container.IndexName:
			return f.addIndex(filepath.Join(dir, name))
		case name[0] == '.': // such as the ._ files of macOS
		case strings.HasSuffix(name, ".safetensors.index.json"):
			indexes = append(indexes, name)
		case container.Of(name) == container.Safetensors:
			shards = append(shards, name)
		}
	}
	switch {
	case len(indexes) == 1:
		return f.addIndex(filepath.Join(dir, indexes[0]))
	case len(indexes) > 1:
		return fmt.Errorf("%s: %w: the folder has several indexes, so name one of %q", dir, lowp.ErrOption, indexes)
	case len(shards) == 0:
		return notFound(dir + ": the folder has no .safetensors file")
	}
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
	dir := filepath.Dir(path)
	if err := f.addShards(dir, slices.Compact(slices.Sorted(maps.Values(shardOf)))); errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s: a shard is missing: %w", path, err)
	} else if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		if f.stored[name] == nil {
			return malformed("%s: tensor %q is missing from its shard, %s", path, name, shardOf[name])
		}
	}
	return nil
}

func (f *File) addShards(dir string, names []string) error {
	f.sharded = true
	for _, name := range names {
		if err := f.add(filepath.Join(dir, name), container.Safetensors, parseSafetensors); err != nil {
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
