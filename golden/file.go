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
	Batch   int `json:"batch,omitempty"` // matrices that follow each other; read, they lie one above the other

	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
	// CRC32, in hex, is given for some goldens, so that a check that passes need not wait for SHA-256.
	CRC32 string `json:"crc32,omitempty"`
}

// Read returns the matrix in the file, which lies in the case's folder dir. The
// matrix is row-major, without the padding, and FP4 is packed. If the file has
// changed since it was written, the error wraps [tensorio.ErrMalformed].
func (f File) Read(dir string) (lowp.Matrix, error) { return f.ReadContext(context.Background(), dir) }

// ReadContext is [File.Read], which returns ctx's error soon after it is cancelled.
func (f File) ReadContext(ctx context.Context, dir string) (lowp.Matrix, error) {
	f.CRC32 = "" // the stronger sum
	_, m, err := f.readChecked(ctx, dir)
	return m, err
}

// readChecked returns the file's image and the matrix in it.
func (f File) readChecked(ctx context.Context, dir string) (image, m lowp.Matrix, err error) {
	if !filepath.IsLocal(f.Name) {
		return image, m, fmt.Errorf("%s: %w: %q is not the name of a file in it", dir, tensorio.ErrMalformed, f.Name)
	}
	path := filepath.Join(dir, f.Name)
	if image, m, err = f.read(ctx, path); err != nil {
		return image, m, err
	}
	kind, listed, sum := "CRC-32", f.CRC32, ""
	if f.CRC32 != "" {
		sum, err = manifest.CRC(ctx, path)
	} else {
		kind, listed = "SHA-256", f.SHA256
		_, sum, err = manifest.Checksum(ctx, path)
	}
	if err == nil && sum != listed {
		err = fmt.Errorf("%s: %w: it has changed: its %s is %s, but the manifest says %.64q", path, tensorio.ErrMalformed, kind, sum, listed)
	}
	if err != nil {
		return lowp.Matrix{}, lowp.Matrix{}, err
	}
	return image, m, nil
}

// ReadResult is [File.Read] for another raw file of the same type, shape and
// layout, such as what a kernel wrote to match a golden. It checks only the size.
func (f File) ReadResult(path string) (lowp.Matrix, error) {
	return f.ReadResultContext(context.Background(), path)
}

// ReadResultContext is [File.ReadResult], which returns ctx's error soon after it is cancelled.
func (f File) ReadResultContext(ctx context.Context, path string) (lowp.Matrix, error) {
	_, m, err := f.read(ctx, path)
	return m, err
}

func (f File) read(ctx context.Context, path string) (image, m lowp.Matrix, err error) {
	l, err := f.layout()
	if err := cmp.Or(err, parallel.CheckContext(ctx)); err != nil {
		return image, m, err
	}
	stored, rows, cols := l.ImageShape()
	if image, err = tensorio.LoadRawContext(ctx, path, stored, rows, cols); err != nil {
		return image, m, fmt.Errorf("reading %v: %w", l, err)
	}
	if f.Layout == layout.ND && rows == l.Batch()*f.Rows && cols == f.Cols && image.Type() == l.Type() {
		return image, image, nil
	}
	m, err = unpack(ctx, l, image)
	return image, m, err
}

func (f File) layout() (layout.Layout, error) {
	l, err := layout.New(f.Layout, f.Type.Packed(), f.Rows, f.Cols, layout.Options{C0: f.C0, PadRows: f.PadRows, PadCols: f.PadCols, Batch: f.Batch})
	if err != nil {
		return l, fmt.Errorf("%s: %w", f.Name, err)
	}
	return l, nil
}
