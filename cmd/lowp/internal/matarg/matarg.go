// Package matarg resolves the command line's names for matrices:
//
//	FILE.npy            FILE.npy:TYPE
//	FILE.safetensors:TENSOR[:TYPE], and likewise .gguf, .npz, an index or a folder
//	FILE:TYPE:ROWSxCOLS for a raw file
//
// each of which may end in an index, such as [3] or [3,0].
package matarg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/tensorio"
)

// A Source is an open argument. Close it when its tensors have been read.
type Source struct {
	*tensorio.File
	Path     string // the file or folder
	selector string // what follows the path, without its first colon
}

// Open opens the file that arg names. Paths and tensors' names may hold colons:
// the path is the longest start of arg that exists.
func Open(ctx context.Context, arg string) (*Source, error) {
	if arg == "" {
		return nil, fmt.Errorf("%w: a file's name is empty", lowp.ErrOption)
	}
	path := pathOf(arg)
	s := &Source{Path: path, selector: strings.TrimPrefix(arg[len(path):], ":")}
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() && container.Of(path) == container.Raw {
		err = s.openRaw()
	} else {
		s.File, err = tensorio.Open(path)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

var likelyPath = regexp.MustCompile(`(?i)^(.*?\.(?:npy|npz|safetensors|gguf|json))[:[]|^(.*):\w+:[\dx]+$`)

func pathOf(arg string) string {
	drive := min(len(filepath.VolumeName(arg)), 2) // the colon of C: ends no path
	for end := len(arg); end > drive; end = strings.LastIndexAny(arg[:end], ":[") {
		if _, err := os.Lstat(arg[:end]); err == nil {
			return arg[:end]
		}
	}
	if m := likelyPath.FindStringSubmatch(arg); m != nil { // for the error to name
		return m[1] + m[2]
	}
	return arg
}

func (s *Source) openRaw() error {
	spec, _, _ := strings.Cut(s.selector, "[")
	typeName, dims, ok := strings.Cut(spec, ":")
	if !ok {
		return fmt.Errorf("%s: %w: a raw file needs a type and a shape, as in %[1]s:f32:64x128", s.Path, lowp.ErrOption)
	}
	t, err := lowp.ParseType(typeName)
	if _, swapped := lowp.ParseType(dims); err != nil && swapped == nil {
		return fmt.Errorf("%s: %w: the type comes before the shape, as in %[1]s:%[3]s:%[4]s", s.Path, lowp.ErrOption, dims, typeName)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Path, err)
	}
	shape, err := ParseShape(dims)
	if err != nil {
		return fmt.Errorf("%s: %w", s.Path, err)
	}
	s.selector = s.selector[len(spec):]
	s.File, err = tensorio.OpenRaw(s.Path, t, shape...)
	return err
}

// Folder returns the folder of a checkpoint that was named by its folder or its
// index, and "" for a single file.
func (s *Source) Folder() string {
	if info, err := os.Stat(s.Path); err == nil && info.IsDir() {
		return s.Path
	}
	if container.Of(s.Path) == container.Index {
		return filepath.Dir(s.Path)
	}
	return ""
}

// Whole reports whether the argument is a file of named tensors and picks none of them.
func (s *Source) Whole() bool { return s.selector == "" && !s.unnamed() }

func (s *Source) unnamed() bool {
	c := container.Of(s.Paths()[0])
	return s.Paths()[0] == s.Path && (c == container.Raw || c == container.NPY)
}

// Selected returns the tensor that the argument picks, or the file's only one.
func (s *Source) Selected() (tensorio.Tensor, error) { return s.indexed(s.selector) }

var indexSuffix = regexp.MustCompile(`\[ *-?\d{1,9}(?: *, *-?\d{1,9})* *\]$`)

// indexed resolves a trailing [1], [1,2] or [1][2], unless it is part of a name.
func (s *Source) indexed(selector string) (tensorio.Tensor, error) {
	suffix := indexSuffix.FindString(selector)
	if _, err := s.Tensor(selector); err == nil || suffix == "" {
		return s.typed(selector)
	}
	t, err := s.indexed(strings.TrimSuffix(selector, suffix))
	if err != nil {
		return t, err
	}
	var index []int
	for field := range strings.SplitSeq(suffix, ",") {
		i, _ := strconv.Atoi(strings.Trim(field, "[] "))
		index = append(index, i)
	}
	return t.Index(index...)
}

// typed resolves TENSOR, TENSOR:TYPE or TYPE.
func (s *Source) typed(selector string) (tensorio.Tensor, error) {
	t, err := s.Tensor(selector)
	if !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	colon := strings.LastIndex(selector, ":")
	typ, typeErr := lowp.ParseType(selector[colon+1:])
	switch {
	case s.unnamed() && colon >= 0:
		return t, fmt.Errorf("%s: %w: only a type may follow a .npy file, not %q", s.Path, lowp.ErrOption, selector)
	case s.unnamed() && typeErr != nil:
		return t, fmt.Errorf("%s: %w", s.Path, typeErr)
	case typeErr != nil || colon < 0 && len(s.Tensors()) != 1:
		return t, err
	}
	if t, err = s.Tensor(selector[:max(colon, 0)]); err != nil {
		return t, err
	}
	return t.As(typ)
}

// ParseShape parses dimensions joined by x, such as 64x128.
func ParseShape(s string) ([]int, error) {
	var shape []int
	for field := range strings.SplitSeq(strings.NewReplacer("X", "x", "×", "x").Replace(s), "x") {
		n, err := strconv.ParseUint(strings.TrimSpace(field), 10, strconv.IntSize-1)
		if errors.Is(err, strconv.ErrRange) {
			return nil, fmt.Errorf("%w: %q overflows", lowp.ErrShape, s)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %q is not a shape such as 64x128", lowp.ErrShape, s)
		}
		shape = append(shape, int(n))
	}
	return shape, nil
}

// With opens arg, hands its tensor to read, and closes it again.
func With[T any](ctx context.Context, arg string, read func(tensorio.Tensor) (T, error)) (result T, err error) {
	s, err := Open(ctx, arg)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	t, err := s.Selected()
	if err != nil {
		return result, err
	}
	return read(t)
}
