package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lowp/lowp/internal/files/config"
	"github.com/lowp/lowp/internal/files/outfile"
)

// A companion is a file that goes into an output folder beside the tensors.
type companion struct {
	name string // inside the folder
	from string // the file to copy, or
	text []byte // what to write
}

var (
	// otherWeights matches files that hold the same weights in another container, and would be stale.
	otherWeights = regexp.MustCompile(`(?i)\.gguf$|^(\w+_)?(model|consolidated|weights|optimizer)([-_.].*)?\.(safetensors|bin|pt|pth|ckpt|h5|msgpack|ot|onnx|onnx_data|tflite)(\.index(\.\w+)?\.json)?$`)
	// otherFolders matches the subfolders in which hubs and trainers keep such copies.
	otherFolders = regexp.MustCompile(`^(original|onnx|openvino|metal|coreml|checkpoint-\d+)$`)
)

// companions lists the configuration, the tokenizer and all else of the source's
// folder that belongs to the model, and adds their size to the report.
func (j *job) companions(out string) (list []companion, err error) {
	if j.src.Folder() == "" {
		return nil, nil
	}
	changed, warnings, err := j.configs(j.steps)
	if err != nil {
		return nil, err
	}
	var stale []string
	shards, names := j.src.Paths(), shardNames(j.src.Paths())
	err = fs.WalkDir(os.DirFS(j.src.Folder()), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		from := filepath.Join(j.src.Folder(), name)
		info, err := os.Stat(from) // a file may be a link, as in the Hugging Face cache
		_, isChanged := changed[name]
		switch {
		case e.Name()[0] == '.' || isChanged || slices.Contains(shards, from) || name == j.src.indexName() || e.IsDir() && outfile.Same(from, out):
		case err != nil || slices.Contains(names, name) || path.Dir(name) == "." && (otherWeights.MatchString(name) || otherFolders.MatchString(name)):
			stale = append(stale, name)
		case e.IsDir():
			if inner, _ := readObject(filepath.Join(from, config.Model)); j.src.model.kind == "" || inner.Text("model_type") != j.src.model.kind {
				return nil
			}
			stale = append(stale, name) // such as an earlier output
		case !info.Mode().IsRegular():
			stale = append(stale, name)
		default:
			list, j.report.BytesOther = append(list, companion{name: name, from: from}), j.report.BytesOther+info.Size()
		}
		if e.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	if len(stale) > 0 {
		warnings = append(warnings, "left out, as other copies of the weights or as no plain files: "+strings.Join(stale, ", "))
	}
	j.report.Warnings = append(j.report.Warnings, warnings...)
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if changed[name] != nil && err == nil {
			c := companion{name: name}
			c.text, err = changed[name].Format()
			list, j.report.BytesOther = append(list, c), j.report.BytesOther+int64(len(c.text))
		}
	}
	return list, err
}

func (c companion) write(ctx context.Context, to string) (err error) {
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	if c.from == "" {
		return outfile.WriteFile(to, c.text)
	}
	in, err := os.Open(c.from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, in.Close()) }()
	out, err := outfile.Create(to)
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
