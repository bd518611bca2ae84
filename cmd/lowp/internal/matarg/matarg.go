// Package matarg resolves the command line's names for matrices:
//
//	FILE.npy            FILE.npy:TYPE
//	FILE.safetensors:TENSOR[:TYPE], and likewise .gguf, .npz, an index or a folder
//	FILE:TYPE:ROWSxCOLS for a raw file
//
// each of which may end in an index or a range of rows, such as [3], [0:16] or
// [3,0:16]. FILE may be a pipe, or - for standard input.
package matarg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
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
	path, selector := split(arg)
	raw, rawErr := parseRaw(path, selector)
	openRaw := func() (*Source, error) {
		f, err := raw.open(ctx, raw.shape...)
		if err != nil {
			return nil, err
		}
		return &Source{f, path, raw.indices}, nil
	}
	if rawErr == nil && mayBeRaw(path) {
		return openRaw()
	}
	f, err := openWithHeader(ctx, path)
	switch {
	case err == nil:
		warn(ctx, f.Warnings()...)
		return &Source{f, path, selector}, nil
	case errors.Is(err, fs.ErrNotExist):
	case rawErr == nil: // it may be raw in spite of its extension
		if s, rawErr := openRaw(); rawErr == nil {
			return s, nil
		}
	case errors.Is(err, container.ErrRaw), errors.Is(err, lowp.ErrType) && strings.Contains(selector, ":") && mayBeRaw(path):
		err = rawErr
	}
	return nil, err
}

func openWithHeader(ctx context.Context, path string) (*tensorio.File, error) {
	if !isStream(path) {
		return tensorio.Open(path)
	}
	st, err := headedStream(ctx, path)
	if err != nil {
		return nil, err
	}
	return tensorio.OpenReader(path, st.content, st.size)
}

// mayBeRaw reports whether path is no folder, and has no extension that lowp knows.
func mayBeRaw(path string) bool {
	info, err := os.Stat(path)
	return container.Of(path) == container.Raw && (path == "-" || err != nil || !info.IsDir())
}

// HasHeader reports whether a file or a pipe is of a kind that lowp reads with no type or shape.
func HasHeader(ctx context.Context, path string) bool {
	f, err := openWithHeader(ctx, path)
	return err == nil && f.Close() == nil
}

// IsStandardInput reports whether an argument's file is "-".
func IsStandardInput(arg string) bool {
	return arg == "-" || strings.HasPrefix(arg, "-:") || strings.HasPrefix(arg, "-[")
}

// split returns an argument's path, and what follows without its first colon.
func split(arg string) (path, selector string) {
	path = pathOf(arg)
	return path, strings.TrimPrefix(arg[len(path):], ":")
}

var likelyPath = regexp.MustCompile(`(?i)^(.*?\.(?:npy|npz|safetensors|gguf|json))[:[]|^(.*):[\w-]+:[\dx]+(?:\[.*)?$`)

func pathOf(arg string) string {
	if IsStandardInput(arg) {
		return "-"
	}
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

// Whole reports whether the argument is a file of named tensors and picks none of them.
func (s *Source) Whole() bool { return s.selector == "" && !s.unnamed() }

func (s *Source) unnamed() bool { return s.Container() == "raw" || s.Container() == "npy" }

// with opens arg, hands it and its tensor to read, and closes it again.
func with[T any](ctx context.Context, arg string, read func(*Source, selection) (T, error)) (result T, err error) {
	s, err := Open(ctx, arg)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	picked, err := s.indexed(s.selector)
	if err != nil {
		return result, err
	}
	return read(s, picked)
}

// With opens arg, hands its tensor to read, and closes it again.
func With[T any](ctx context.Context, arg string, read func(tensorio.Tensor) (T, error)) (T, error) {
	return with(ctx, arg, func(_ *Source, picked selection) (T, error) { return read(picked.Tensor) })
}
