package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/internal/files/outfile"
)

type index struct {
	Metadata struct {
		TotalSize int64 `json:"total_size"`
	} `json:"metadata"`
	WeightMap map[string]string `json:"weight_map"`
}

// writeFolder writes a shard for each of the source's, under the same name, then
// the index and the files that go with the weights.
func (j *job) writeFolder(ctx context.Context, out string, dryRun bool) error {
	if len(j.steps) == 0 {
		return fmt.Errorf("%v: %w: every tensor is dropped", j.src, lowp.ErrOption)
	}
	beside, err := j.companions(out)
	if err != nil || dryRun {
		return err
	}
	dir, err := outdir.CreateEmpty(out)
	if err != nil {
		return err
	}
	defer dir.Discard()
	for _, c := range beside {
		if err == nil {
			err = c.write(ctx, dir.Path(c.name))
		}
	}
	if err == nil {
		err = j.writeShards(ctx, dir)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return fmt.Errorf("writing %s: %w", out, err)
	}
	return dir.Commit()
}

func (j *job) writeShards(ctx context.Context, dir *outdir.Dir) error {
	byShard := map[string][]*step{}
	for _, s := range j.steps {
		byShard[s.Path()] = append(byShard[s.Path()], s)
	}
	idx, paths := index{WeightMap: map[string]string{}}, j.src.Paths()
	for i, name := range shardNames(paths) {
		sizes, err := j.writeFile(ctx, dir.Path(name), byShard[paths[i]])
		if err != nil {
			return err
		}
		for array, size := range sizes {
			if idx.WeightMap[array] != "" {
				return fmt.Errorf("%w: two arrays would be named %q", lowp.ErrOption, array)
			}
			idx.WeightMap[array] = name
			idx.Metadata.TotalSize += size
		}
	}
	text, err := json.MarshalIndent(idx, "", "  ")
	if err != nil {
		return err
	}
	return outfile.WriteFile(dir.Path(j.src.indexName()), append(text, '\n'))
}

// indexName returns the name of the source's index, by which loaders look for it.
func (s source) indexName() string {
	var names []string
	for _, path := range s.Inputs() {
		if container.Of(path) == container.Index && s.Folder() != "" {
			names = append(names, filepath.Base(path))
		}
	}
	stem, _, _ := strings.Cut(filepath.Base(s.Paths()[0]), "-")
	for _, name := range names {
		if len(names) == 1 || name == stem+".safetensors.index.json" {
			return name
		}
	}
	return container.IndexName
}

// shardNames keeps the names of the source's shards if they can serve.
func shardNames(paths []string) []string {
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = filepath.Base(path)
	}
	if slices.ContainsFunc(paths, func(path string) bool {
		return container.Of(path) != container.Safetensors || filepath.Dir(path) != filepath.Dir(paths[0])
	}) {
		for i := range names {
			names[i] = fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(names))
		}
	}
	return names
}
