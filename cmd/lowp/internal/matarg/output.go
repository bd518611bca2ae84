package matarg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/tensorio"
)

// DefaultName is the name in safetensors of a tensor that came without one.
const DefaultName = "tensor"

// Save writes a, whole or not at all, in the format that the extension of path
// picks, unless ctx has ended.
func (a Array) Save(ctx context.Context, path string) error {
	return tensorio.SaveContext(ctx, path, cmp.Or(a.Name, DefaultName), a.Matrix, a.Shape)
}

// CheckOutputs refuses to overwrite an input, since what replaces it is rounded
// and may be only a part of it. It also refuses an output that is spelt as an
// argument, which would be a raw file with colons in its name.
func CheckOutputs(inputs []string, outputs ...string) error {
	for _, out := range outputs {
		if out != "" && slices.ContainsFunc(inputs, func(in string) bool { return outfile.Same(in, out) }) {
			return fmt.Errorf("%s: %w: the output is the same file as an input; write it elsewhere", out, lowp.ErrOption)
		}
		if _, name := filepath.Split(out); hasSelector(name) {
			return fmt.Errorf("%s: %w: an output is a file's name alone, with no tensor, type, shape or range", out, lowp.ErrOption)
		}
	}
	return nil
}

func hasSelector(name string) bool {
	if stem := indexSuffix.ReplaceAllString(name, ""); stem != name && (container.Of(stem) != container.Raw || strings.Contains(name[len(stem):], ":")) {
		return true
	}
	fields := strings.Split(name, ":")
	if len(fields) == 1 || container.Of(name) != container.Raw {
		return false
	}
	_, err := lowp.ParseType(fields[1])
	return err == nil || container.Of(fields[0]) != container.Raw
}

// CheckOutputFile is [CheckOutputs] for one file and the arguments that it is
// made from. It also finds out, before any long work, whether the file can be written.
func CheckOutputFile(ctx context.Context, path string, args ...string) error {
	if err := CheckOutputs(Paths(ctx, args...), path); err != nil {
		return err
	}
	if kind := container.Of(path); kind != container.Raw && kind != container.NPY && kind != container.Safetensors {
		return fmt.Errorf("%s: %w: this command writes raw, .npy and .safetensors files; only lowp quantize writes GGUF, from a GGUF model", path, lowp.ErrUnsupported)
	}
	f, err := outfile.Create(path)
	if err == nil {
		f.Discard()
	}
	return err
}

// CheckOutputFolder refuses an argument that is a file of an earlier run in the folder.
func CheckOutputFolder(ctx context.Context, dir string, args ...string) error {
	return CheckOutputs(Paths(ctx, args...), outdir.Listed(dir)...)
}

// Paths returns the files that the arguments read, with a checkpoint's shards, index
// and configuration. It passes over what cannot be opened, and reads no pipe.
func Paths(ctx context.Context, args ...string) []string {
	var paths []string
	for _, arg := range args {
		if IsStandardInput(arg) {
			paths = append(paths, "/dev/stdin") // which may be a file
		}
		if s, err := openFile(ctx, arg); err == nil {
			paths = append(append(paths, s.Path), s.Inputs()...)
			_ = s.Close() // nothing was read
		}
	}
	return paths
}

// openFile opens an argument unless it is a stream, which would have to be read.
func openFile(ctx context.Context, arg string) (*Source, error) {
	if isStream(pathOf(arg)) {
		return nil, errors.ErrUnsupported
	}
	return Open(ctx, arg)
}

// IsWholeFile reports whether arg names all that its file holds.
func IsWholeFile(ctx context.Context, arg string) bool {
	s, err := openFile(ctx, arg)
	if err != nil {
		return false
	}
	t, err := s.Selected()
	return errors.Join(err, s.Close()) == nil && len(s.Tensors()) == 1 && t.Size() == s.Tensors()[0].Size()
}
