// Package manifest reads and writes the manifest.json of a folder of goldens,
// whatever its format.
package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/internal/files/outfile"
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
// version from 1 to newest. It skips fields that M lacks.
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
		err = json.Unmarshal(text, m)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", tensorio.ErrMalformed, err)
	}
	return nil
}

// Checksum returns a file's size and its SHA-256, as a manifest lists them.
func Checksum(path string) (size int64, sum string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, "", err
	}
	hash := sha256.New()
	size, err = io.Copy(hash, file)
	return size, hex.EncodeToString(hash.Sum(nil)), errors.Join(err, file.Close())
}
