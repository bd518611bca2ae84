package golden

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/tensorio"
)

// File is a manifest's description of a raw little-endian file that holds a
// Rows × Cols matrix in a layout, with FP4 two to a byte.
type File struct {
	Name   string       `json:"name"`
	Type   lowp.Type    `json:"type"`
	Rows   int          `json:"rows"`
	Cols   int          `json:"cols"`
	Layout layout.Order `json:"layout"`

	// These are the layout's [layout.Options].
	C0      int `json:"c0,omitempty"`
	PadRows int `json:"pad_rows,omitempty"`
	PadCols int `json:"pad_cols,omitempty"`

	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// Read returns the matrix in the file, which lies in the case's folder dir. The
// matrix is row-major, without the padding, and FP4 is packed. If the file has
// changed since it was written, the error wraps [tensorio.ErrMalformed].
func (f File) Read(dir string) (lowp.Matrix, error) { return f.ReadContext(context.Background(), dir) }

// ReadContext is [File.Read], which returns ctx's error soon after it is cancelled.
func (f File) ReadContext(ctx context.Context, dir string) (lowp.Matrix, error) {
	if !filepath.IsLocal(f.Name) {
		return lowp.Matrix{}, fmt.Errorf("%s: %w: %q is not the name of a file in it", dir, tensorio.ErrMalformed, f.Name)
	}
	path := filepath.Join(dir, f.Name)
	m, err := f.ReadResultContext(ctx, path)
	if err != nil {
		return lowp.Matrix{}, err
	}
	_, sum, err := manifest.Checksum(ctx, path)
	if err != nil {
		return lowp.Matrix{}, err
	}
	if sum != f.SHA256 {
		return lowp.Matrix{}, fmt.Errorf("%s: %w: it has changed: its SHA-256 is %s, but the manifest says %.64q", path, tensorio.ErrMalformed, sum, f.SHA256)
	}
	return m, nil
}

// ReadResult is [File.Read] for another raw file of the same type, shape and
// layout, such as what a kernel wrote to match a golden. It checks only the size.
func (f File) ReadResult(path string) (lowp.Matrix, error) {
	return f.ReadResultContext(context.Background(), path)
}

// ReadResultContext is [File.ReadResult], which returns ctx's error soon after it is cancelled.
func (f File) ReadResultContext(ctx context.Context, path string) (lowp.Matrix, error) {
	l, err := f.layout()
	if err := cmp.Or(err, parallel.CheckContext(ctx)); err != nil {
		return lowp.Matrix{}, err
	}
	stored, rows, cols := l.ImageShape()
	image, err := tensorio.LoadRawContext(ctx, path, stored, rows, cols)
	if err != nil {
		return lowp.Matrix{}, fmt.Errorf("reading %v: %w", l, err)
	}
	return unpack(ctx, l, image)
}

func (f File) layout() (layout.Layout, error) {
	l, err := layout.New(f.Layout, f.Type.Packed(), f.Rows, f.Cols, layout.Options{C0: f.C0, PadRows: f.PadRows, PadCols: f.PadCols})
	if err != nil {
		return l, fmt.Errorf("%s: %w", f.Name, err)
	}
	return l, nil
}
