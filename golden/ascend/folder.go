package ascend

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/byteorder"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/tensorio"
)

// writeFolder puts n cases and then their manifest in dir, all or none.
func writeFolder[M TCVTManifest | LtManifest](ctx context.Context, dir string, m *M, n int, write func(out *outdir.Dir, i int) error) error {
	if ctx == nil {
		return fmt.Errorf("%w: the context is nil", lowp.ErrOption)
	}
	out, err := outdir.Create(dir)
	if err != nil {
		return err
	}
	defer out.Discard()
	for i := range n {
		if err := write(out, i); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if err := manifest.Write(out.Path(""), m); err != nil {
		return err
	}
	return out.Commit()
}

// writeCase makes the folder of one case, with a raw file for each of the matrices,
// which have no gaps. A suite has hundreds, too many to wait for the disk after each.
func writeCase(out *outdir.Dir, name string, matrices ...namedMatrix) ([]golden.File, error) {
	if err := os.Mkdir(out.Path(name), 0o777); err != nil {
		return nil, fmt.Errorf("case %s: %w", name, err)
	}
	var files []golden.File
	for _, m := range matrices {
		data := slices.Clone(m.Bytes())
		byteorder.Swap(data, m.Type().RowBytes(1), false)
		if err := os.WriteFile(out.Path(filepath.Join(name, m.name)), data, 0o666); err != nil {
			return nil, fmt.Errorf("case %s: %w", name, err)
		}
		sum := sha256.Sum256(data)
		files = append(files, golden.File{
			Name: m.name, Type: m.Type().Unpacked(), Rows: m.Rows(), Cols: m.Cols(), Bytes: int64(len(data)), SHA256: hex.EncodeToString(sum[:]),
		})
	}
	return files, nil
}

// checkCaseNames refuses a manifest whose cases could not be folders of dir.
func checkCaseNames[E any](dir string, cases []E, name func(E) string) error {
	names := caseNames{}
	for i, c := range cases {
		if err := names.add(name(c), fmt.Sprintf("case %d", i+1)); err != nil {
			return fmt.Errorf("%s: %w: %w", filepath.Join(dir, outdir.Manifest), tensorio.ErrMalformed, err)
		}
	}
	return nil
}
