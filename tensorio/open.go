package tensorio

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

// Open reads the headers of a .npy, .npz, safetensors or GGUF file, whose kind
// it tells from the content. It also takes a checkpoint in several files: its
// folder, its index, or any part of a split GGUF model.
func Open(path string) (*File, error) {
	f := newFile(path)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		f.dir = path
		return f.finish(f.addFolder(path))
	}
	f.dir = filepath.Dir(path)
	return f.finish(f.addFile(path))
}

// OpenReader is [Open] for size bytes that are in no named file. The name
// stands for the path in messages. No shard or configuration is looked for.
// The caller keeps r usable while it reads tensors, and closes it.
func OpenReader(name string, r io.ReaderAt, size int64) (*File, error) {
	return openReader(name, r, size, parseAny)
}

// OpenRaw opens a file that holds one tensor and no header. The elements are
// little-endian and row-major, and 4-bit ones are packed, low nibble first,
// with each row starting on a byte. The file's size must match exactly.
func OpenRaw(path string, t lowp.Type, shape ...int) (*File, error) {
	f := newFile(path)
	r, err := f.open(path)
	if err == nil {
		err = f.add(path, r, rawParser(t, shape))
	}
	return f.finish(err)
}

// OpenRawReader is to [OpenRaw] what [OpenReader] is to [Open].
func OpenRawReader(name string, r io.ReaderAt, size int64, t lowp.Type, shape ...int) (*File, error) {
	return openReader(name, r, size, rawParser(t, shape))
}

func openReader(name string, r io.ReaderAt, size int64, parse parser) (*File, error) {
	if r == nil || size < 0 {
		return nil, fmt.Errorf("%s: %w: the reader is nil or its size is negative", name, lowp.ErrOption)
	}
	f := newFile(name)
	err := f.add(name, io.NewSectionReader(r, 0, size), parse)
	if err == nil && f.headers[0].split().count > 1 {
		err = fmt.Errorf("%s: %w: it is one part of a split GGUF model, which must be opened by its path", name, lowp.ErrOption)
	}
	return f.finish(err)
}

// A header is what one file says of itself.
type header struct {
	path     string
	kind     container.Kind
	file     *io.SectionReader
	arrays   []*array
	metadata map[string]string
	record   string            // the value of lowp's own key, which is not left in metadata
	axes     map[string]string // what that key says of each tensor
	gguf     ggufKeys
}

// A parser reads the header of the file with the given path.
type parser func(path string, r *io.SectionReader) (*header, error)

var parsers = map[container.Kind]func(*io.SectionReader) (*header, error){
	container.NPY: parseNPY, container.NPZ: parseNPZ, container.Safetensors: parseSafetensors, container.GGUF: parseGGUF,
}

// parseAny goes by a file's content. Where that is of no kind that lowp reads it
// goes by the name, whose parser can best say what is wrong.
func parseAny(path string, r *io.SectionReader) (*header, error) {
	kind, foreign := container.Sniff(r, r.Size())
	if kind == container.Raw {
		kind = container.Of(path)
	}
	parse := parsers[kind]
	switch {
	case kind == container.Index:
		return nil, fmt.Errorf("%w: it is the index of a checkpoint, which must be opened by its path", lowp.ErrOption)
	case parse == nil && foreign.What == "":
		return nil, fmt.Errorf("%w: it is no .npy, .npz, safetensors or GGUF file, and %w", lowp.ErrType, container.ErrRaw)
	case parse == nil:
		return nil, foreignError(foreign, lowp.ErrType)
	}
	h, err := parse(r)
	if err != nil && foreign.What != "" {
		return nil, foreignError(foreign, ErrMalformed)
	}
	return h, err
}

func foreignError(f container.Foreign, cause error) error {
	return causedBy(fmt.Errorf("it is %s; %s", f.What, f.Advice), cause, lowp.ErrUnsupported)
}

func rawParser(t lowp.Type, shape []int) parser {
	return func(_ string, r *io.SectionReader) (*header, error) {
		t := t.Packed()
		size, err := storageSize(t, shape)
		if err != nil {
			return nil, err
		}
		if isLFSPointer(r) {
			return nil, errLFSPointer
		}
		if size != r.Size() {
			hint := ""
			if kind, foreign := container.Sniff(r, r.Size()); kind != container.Raw {
				hint = fmt.Sprintf("; it has a header (%v), so it needs no type or shape", kind)
			} else if foreign.What != "" {
				hint = fmt.Sprintf("; it seems to be %s; %s", foreign.What, foreign.Advice)
			}
			return nil, malformed("%w: the file's size is %d bytes, but %v %v takes %d%s", lowp.ErrShape, r.Size(), t.Unpacked(), shape, size, hint)
		}
		a := &array{dtype: t.Unpacked().String(), typ: t, shape: slices.Clone(shape), size: size}
		a.attach(r, 0)
		return &header{arrays: []*array{a}}, nil
	}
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

// addFile takes in a file of any kind, with the others that belong to it.
func (f *File) addFile(path string) error {
	r, err := f.open(path)
	if err != nil {
		return err
	}
	if kind, _ := container.Sniff(r, r.Size()); kind == container.Index || kind == container.Raw && container.Of(path) == container.Index {
		return f.addIndex(path)
	}
	h, err := parseFile(path, r, parseAny)
	if err != nil {
		return err
	}
	if h.split().count > 1 {
		return f.addSplit(h)
	}
	return f.take(h)
}

func (f *File) add(path string, r *io.SectionReader, parse parser) error {
	h, err := parseFile(path, r, parse)
	if err != nil {
		return err
	}
	return f.take(h)
}

// parseShard reads the header of one of a checkpoint's files, which must be of the given kind.
func (f *File) parseShard(path string, kind container.Kind) (*header, error) {
	r, err := f.open(path)
	if err != nil {
		return nil, err
	}
	h, err := parseFile(path, r, parseAny)
	if err == nil && h.kind != kind {
		return nil, malformed("%s: its content is %v, not %v", path, h.kind, kind)
	}
	return h, err
}

func parseFile(path string, r *io.SectionReader, parse parser) (*header, error) {
	h, err := parse(path, r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	h.path, h.file = path, r
	return h, nil
}

// take adds a file's arrays and metadata to f's.
func (f *File) take(h *header) error {
	if h.kind == container.Safetensors {
		if err := f.takeRecords(h); err != nil {
			return fmt.Errorf("%s: %w", h.path, err)
		}
	}
	if len(f.arrays)+len(h.arrays) > maxTensors {
		return malformed("%s: more than %d tensors, which is the limit", f.path, maxTensors)
	}
	for _, a := range h.arrays {
		if first := f.stored[a.name]; first != nil {
			return malformed("%s: duplicate tensor name %q, first seen in %s", h.path, a.name, filepath.Base(first.header.path))
		}
		a.header, f.stored[a.name] = h, a
	}
	f.headers, f.arrays = append(f.headers, h), append(f.arrays, h.arrays...)
	maps.Copy(f.metadata, h.metadata)
	return nil
}

// open opens a file that stays open until f is closed.
func (f *File) open(path string) (*io.SectionReader, error) {
	handle, r, err := openRegular(path)
	if err == nil {
		f.handles = append(f.handles, handle)
	}
	return r, err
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
