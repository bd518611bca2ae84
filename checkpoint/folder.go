package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
func (j *job) writeFolder(ctx context.Context, out string) error {
	dir, err := outdir.CreateEmpty(out)
	if err != nil {
		return err
	}
	defer dir.Discard()
	if err := j.fillFolder(ctx, dir); err != nil {
		return fmt.Errorf("writing %s: %w", out, err)
	}
	return nil
}

func (j *job) fillFolder(ctx context.Context, dir *outdir.Dir) error {
	if len(j.steps) == 0 {
		return errors.New("every tensor is dropped")
	}
	byShard := map[string][]*step{}
	for _, s := range j.steps {
		byShard[s.Path()] = append(byShard[s.Path()], s)
	}
	if j.src.Folder() != "" {
		if err := j.copyCompanions(ctx, dir); err != nil {
			return err
		}
	}
	idx := index{WeightMap: map[string]string{}}
	for i, name := range shardNames(j.src.Paths()) {
		sizes, err := j.writeFile(ctx, dir.Path(name), byShard[j.src.Paths()[i]])
		if err != nil {
			return err
		}
		for array, size := range sizes {
			if idx.WeightMap[array] != "" {
				return fmt.Errorf("two arrays would be named %q", array)
			}
			idx.WeightMap[array] = name
			idx.Metadata.TotalSize += size
		}
	}
	if err := cmp.Or(writeJSON(dir.Path(container.IndexName), idx), ctx.Err()); err != nil {
		return err
	}
	return dir.Commit()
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

// weightExtensions mark other copies of the weights, which would be stale.
var weightExtensions = []string{".bin", ".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".onnx"}

// copyCompanions brings along the configuration, the tokenizer and the like.
func (j *job) copyCompanions(ctx context.Context, dir *outdir.Dir) error {
	entries, err := os.ReadDir(j.src.Folder())
	if err != nil {
		return err
	}
	// Tensors that keep their old scales still need the old configuration.
	keepConfig := slices.ContainsFunc(j.steps, func(s *step) bool {
		return s.result.Action == Copied && (s.Format() != 0 || s.Err() != nil)
	})
	config := j.config(j.report)
	if keepConfig && config != nil {
		j.report.Warnings = append(j.report.Warnings, "some tensors keep their old quantisation, so "+container.ConfigName+" is left as it was")
	}
	for _, e := range entries {
		name, path := e.Name(), filepath.Join(j.src.Folder(), e.Name())
		info, err := os.Stat(path)
		switch c := container.Of(name); {
		case err != nil || !info.Mode().IsRegular() || name[0] == '.' || slices.Contains(j.src.Paths(), path):
			continue
		case c == container.Safetensors || c == container.Index || c == container.GGUF || slices.Contains(weightExtensions, strings.ToLower(filepath.Ext(name))):
			continue
		case name == "hf_quant_config.json" && !keepConfig:
			continue
		case name == container.ConfigName && !keepConfig:
			err = rewriteConfig(ctx, dir.Path(name), path, config)
		default:
			err = copyFile(ctx, dir.Path(name), path)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(ctx context.Context, dst, src string) (err error) {
	in, err := os.Open(src)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	out, err := outfile.Create(dst)
	if err != nil {
		return err
	}
	defer out.Discard()
	for err == nil {
		_, err = io.CopyN(out, in, copyMemory)
		err = cmp.Or(ctx.Err(), err)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return outfile.Commit(out)
}

func writeJSON[T any](path string, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return outfile.WriteFile(path, append(text, '\n'))
}
