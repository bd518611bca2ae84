// Package manifest reads and writes the manifest.json of a folder of goldens,
// whatever its format.
package manifest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/tensorio"
)

// Write puts m, as JSON, in the manifest of dir.
func Write[M any](dir string, m M) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return outfile.WriteFile(filepath.Join(dir, outdir.Manifest), append(text, '\n'))
}

// Read returns the manifest of dir, provided that it has the given format and a
// version from 1 to newest. It skips fields that M lacks. No field of M may be
// null, or be missing unless its tag says omitempty or omitzero.
func Read[M any](dir, format string, newest int) (M, error) {
	var m, none M
	path := filepath.Join(dir, outdir.Manifest)
	text, err := os.ReadFile(path)
	if err != nil {
		return none, err
	}
	if err := decode(&m, bytes.TrimPrefix(text, []byte("\uFEFF")), format, newest); err != nil {
		return none, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// decode looks at the format and the version first, since they say what the rest means.
func decode[M any](m *M, text []byte, format string, newest int) error {
	var head struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	err := json.Unmarshal(text, &head)
	switch {
	case err != nil:
	case head.Format != format:
		err = fmt.Errorf("its format is %.80q, not %q", head.Format, format)
	case head.Version > newest:
		return fmt.Errorf("%w: it has version %d, and this lowp reads up to version %d", lowp.ErrUnsupported, head.Version, newest)
	case head.Version < 1:
		err = errors.New("it has no version")
	default:
		err = cmp.Or(json.Unmarshal(text, m), checkComplete(reflect.TypeFor[M](), text, ""))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", tensorio.ErrMalformed, err)
	}
	return nil
}

// Checksum returns a file's size and its SHA-256, as a manifest lists them.
func Checksum(ctx context.Context, path string) (size int64, sum string, err error) {
	return digest(ctx, path, sha256.New())
}

// CRC returns a file's CRC-32, as zlib computes it: a check that costs little more than reading.
func CRC(ctx context.Context, path string) (string, error) {
	_, sum, err := digest(ctx, path, crc32.NewIEEE())
	return sum, err
}

func digest(ctx context.Context, path string, h hash.Hash) (size int64, sum string, err error) {
	const step = 4 << 20
	file, err := os.Open(path)
	if err != nil {
		return 0, "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return 0, "", err
	}
	_, progress := parallel.Begin(ctx, info.Size())
	for n := int64(step); n == step; size += n {
		if n, err = io.Copy(h, io.LimitReader(file, step)); err != nil || ctx.Err() != nil {
			return 0, "", cmp.Or(err, ctx.Err())
		}
		progress.Add(n)
	}
	return size, hex.EncodeToString(h.Sum(nil)), nil
}

// Format returns the format of the manifest of dir, so that a caller can choose how to [Read] it.
func Format(dir string) (string, error) {
	path := filepath.Join(dir, outdir.Manifest)
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var head struct {
		Format string `json:"format"`
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &head); err != nil {
		return "", Malformed(dir, err)
	}
	return head.Format, nil
}

// Malformed returns the error for a fault in the manifest of dir.
func Malformed(dir string, fault error) error {
	return fmt.Errorf("%s: %w: %w", filepath.Join(dir, outdir.Manifest), tensorio.ErrMalformed, fault)
}
