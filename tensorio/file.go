package tensorio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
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
	path     string
	sharded  bool // path is a folder or an index
	records  map[string]record
	handles  []*os.File
	arrays   []*array
	stored   map[string]*array
	metadata map[string]string
	tensors  []Tensor
	byName   map[string]int
}

// Open reads the headers of a .npy, .npz, .safetensors or .gguf file, or of the
// shards of a checkpoint given as its folder or its index.
func Open(path string) (*File, error) {
	f := newFile(path)
	var err error
	if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		err = f.addFolder(path)
	} else if c := container.Of(path); c == container.Index {
		err = f.addIndex(path)
	} else {
		err = f.add(path, c, parserOf(c))
	}
	return f.finish(err)
}

// OpenRaw opens a file that holds one tensor and no header. The elements are
// little-endian and row-major, and 4-bit ones are packed, low nibble first,
// with each row starting on a byte. The file's size must match exactly.
func OpenRaw(path string, t lowp.Type, shape ...int) (*File, error) {
	f := newFile(path)
	return f.finish(f.add(path, container.Raw, func(r *io.SectionReader) ([]*array, map[string]string, error) {
		t = t.Packed()
		size, err := storageSize(t, shape)
		if err != nil {
			return nil, nil, err
		}
		if size != r.Size() {
			return nil, nil, malformed("%w: the file's size is %d bytes, but %v %v takes %d", lowp.ErrShape, r.Size(), t.Unpacked(), shape, size)
		}
		a := &array{dtype: t.Unpacked().String(), typ: t, shape: slices.Clone(shape), size: size}
		a.attach(r, 0)
		return []*array{a}, nil, nil
	}))
}

// storageSize returns the bytes that a tensor takes when its rows start on bytes.
func storageSize(t lowp.Type, shape []int) (int64, error) {
	if !t.Valid() {
		return 0, fmt.Errorf("%w: %v", lowp.ErrType, t)
	}
	if _, err := countElements(shape); err != nil {
		return 0, err
	}
	rows, cols := flatten(shape)
	return int64(rows) * int64(t.RowBytes(cols)), nil
}

// A parser reads a header and returns the arrays and the metadata.
type parser func(*io.SectionReader) ([]*array, map[string]string, error)

func parserOf(c container.Kind) parser {
	return func(r *io.SectionReader) ([]*array, map[string]string, error) {
		switch c {
		case container.NPY:
			a, err := parseNPY(r)
			return []*array{a}, nil, err
		case container.NPZ:
			arrays, err := parseNPZ(r)
			return arrays, nil, err
		case container.Safetensors:
			return parseSafetensors(r)
		case container.GGUF:
			return parseGGUF(r)
		}
		return nil, nil, fmt.Errorf("%w: the name ends in none of %s, and a raw file needs a type and a shape", lowp.ErrType, container.Extensions())
	}
}

func newFile(path string) *File {
	return &File{path: path, records: map[string]record{}, stored: map[string]*array{}, metadata: map[string]string{}, byName: map[string]int{}}
}

// add opens one file and takes in its arrays.
func (f *File) add(path string, c container.Kind, parse parser) error {
	handle, r, err := openRegular(path)
	if err != nil {
		return err
	}
	f.handles = append(f.handles, handle)
	return f.addParsed(path, c, r, parse)
}

func (f *File) addParsed(path string, c container.Kind, r *io.SectionReader, parse parser) error {
	if isLFSPointer(r) {
		return fmt.Errorf("%s: %w", path, errLFSPointer)
	}
	arrays, metadata, err := parse(r)
	if err == nil && c == container.Safetensors {
		err = f.takeRecords(metadata)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(f.arrays)+len(arrays) > maxTensors {
		return malformed("%s: more than %d tensors, which is the limit", f.path, maxTensors)
	}
	for _, a := range arrays {
		if first := f.stored[a.name]; first != nil {
			return malformed("%s: duplicate tensor name %q, first seen in %s", path, a.name, filepath.Base(first.path))
		}
		a.path, a.container, f.stored[a.name] = path, c, a
	}
	f.arrays = append(f.arrays, arrays...)
	maps.Copy(f.metadata, metadata)
	return nil
}

// openRegular opens a file that can be read at any offset. It looks before it
// opens, because opening a pipe would block.
func openRegular(path string) (*os.File, *io.SectionReader, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%w: not a regular file", lowp.ErrOption)
	}
	var handle *os.File
	if err == nil {
		handle, err = os.Open(path)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return handle, io.NewSectionReader(handle, 0, info.Size()), nil
}

var errLFSPointer = malformed("a Git LFS pointer, not the data; fetch the file with `git lfs pull`")

func isLFSPointer(r *io.SectionReader) bool {
	const mark, longest = "version https://git-lfs", 1024
	start, err := readRange(r, 0, int64(len(mark)), "")
	return err == nil && r.Size() <= longest && string(start) == mark
}

// finish joins the arrays into tensors, or closes f if opening it failed.
func (f *File) finish(err error) (*File, error) {
	if err == nil {
		err = f.join()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// dir returns the folder in which the file's companions lie.
func (f *File) dir() string {
	if info, err := os.Stat(f.path); err == nil && info.IsDir() {
		return f.path
	}
	return filepath.Dir(f.path)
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
	paths := make([]string, len(f.handles))
	for i, h := range f.handles {
		paths[i] = h.Name()
	}
	return paths
}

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
