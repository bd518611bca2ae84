package tensorio

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// A File is an open file of tensors, or all the shards of a checkpoint. Its
// tensors can be read from many goroutines at once until it is closed.
type File struct {
	path    string
	dir     string            // where its configuration lies; empty if it can have none
	sharded bool              // path is a folder or an index
	shardOf map[string]string // from the index that it was opened by
	handles []*os.File

	headers  []*header
	arrays   []*array
	stored   map[string]*array
	metadata map[string]string
	records  map[string]record   // from lowp's metadata, by tensor
	carried  map[string]settings // likewise, by the array of codes

	tensors  []Tensor
	byName   map[string]int
	warnings []string
	err      error
}

func newFile(path string) *File {
	return &File{
		path: path, stored: map[string]*array{}, metadata: map[string]string{},
		records: map[string]record{}, carried: map[string]settings{}, byName: map[string]int{},
	}
}

// orEmpty lets the nil that a failed [Open] returns act as a file of no tensors.
func (f *File) orEmpty() *File { return cmp.Or(f, &File{}) }

// Close releases the files. Matrices that were read from them stay valid.
func (f *File) Close() error {
	f = f.orEmpty()
	var err error
	for _, h := range f.handles {
		err = errors.Join(err, h.Close())
	}
	f.handles = nil
	return err
}

// Paths returns the files that hold the tensors: one, or a checkpoint's shards.
func (f *File) Paths() []string {
	f = f.orEmpty()
	paths := make([]string, len(f.headers))
	for i, h := range f.headers {
		paths[i] = h.path
	}
	return paths
}

// Folder returns the folder of a checkpoint that was opened by its folder or its
// index, and "" for a single file.
func (f *File) Folder() string {
	if f = f.orEmpty(); !f.sharded {
		return ""
	}
	return f.dir
}

// Inputs returns every file that the tensors' values can depend on: those of
// [File.Paths], and any index and configuration beside them. A program should
// refuse to write over one.
func (f *File) Inputs() []string {
	paths := f.Paths()
	if f.Container() != container.Safetensors.String() || f.dir == "" {
		return paths
	}
	others := []string{f.path}
	entries, _ := os.ReadDir(f.dir) // the names below are known without it
	for _, e := range entries {
		if isIndexName(e.Name()) {
			others = append(others, filepath.Join(f.dir, e.Name()))
		}
	}
	for _, name := range configFiles {
		others = append(others, filepath.Join(f.dir, name))
	}
	for _, path := range others {
		if info, err := os.Stat(path); err == nil && !info.IsDir() && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Container returns the kind of file that holds the tensors, whatever its name:
// "raw", "npy", "npz", "safetensors" or "gguf".
func (f *File) Container() string {
	if f = f.orEmpty(); len(f.headers) == 0 {
		return ""
	}
	return f.headers[0].kind.String()
}

// Warnings returns what [Open] passed over, such as a stale index.
func (f *File) Warnings() []string { return slices.Clone(f.orEmpty().warnings) }

// Err returns why the file cannot be converted as a whole model, or nil. That is
// so if any quantised weight is refused, if the configuration declares a
// quantisation that lowp does not know, or if the model needs more than its
// weights' values, such as a rotation of its activations. Tensors whose own
// [Tensor.Err] is nil can still be read.
func (f *File) Err() error { return f.orEmpty().err }

// Metadata returns safetensors' metadata, or the keys of GGUF that hold strings.
func (f *File) Metadata() map[string]string { return maps.Clone(f.orEmpty().metadata) }

// Tensors returns every tensor in the order of the files, with codes and their
// scales as one. It includes those that cannot be read; see [Tensor.Err].
func (f *File) Tensors() []Tensor { return slices.Clone(f.orEmpty().tensors) }

// Tensor returns the tensor with the given name, which may also be that of a
// scaled tensor's part, such as its scales. The empty name asks for the file's
// only tensor. A name that is not there gives an [fs.ErrNotExist].
func (f *File) Tensor(name string) (Tensor, error) {
	f = f.orEmpty()
	if i, ok := f.byName[name]; ok {
		return f.tensors[i], nil
	}
	if a := f.stored[name]; a != nil {
		return plainTensor(a), nil
	}
	if name == "" && len(f.tensors) == 1 {
		return f.tensors[0], nil
	}
	if name == "" {
		return Tensor{}, fmt.Errorf("%s: %w: it holds %d tensors, so one must be named%s", f.path, lowp.ErrOption, len(f.tensors), f.suggest(name))
	}
	return Tensor{}, notFound(fmt.Sprintf("%s: no tensor is named %q%s", f.path, name, f.suggest(name)))
}

// suggest lists a few tensors, preferring those whose names contain part.
func (f *File) suggest(part string) string {
	const most = 5
	near := slices.DeleteFunc(f.Tensors(), func(t Tensor) bool { return !strings.Contains(t.name, part) })
	if len(near) == 0 {
		near = f.tensors
	}
	if len(near) == 0 {
		return ""
	}
	var names []string
	for _, t := range near[:min(most, len(near))] {
		names = append(names, fmt.Sprintf("%q", t.name))
	}
	if len(near) > most {
		names = append(names, "...")
	}
	return "; it has " + strings.Join(names, ", ")
}

type notFound string

func (e notFound) Error() string { return string(e) }
func (notFound) Unwrap() error   { return fs.ErrNotExist }
