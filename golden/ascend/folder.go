package ascend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/byteorder"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
)

// writeFolder puts n cases and then their manifest in dir, all or none.
func writeFolder[M TCVTManifest | LtManifest](ctx context.Context, dir string, m *M, n int, write func(ctx context.Context, out *outdir.Dir, i int) error) error {
	if err := parallel.CheckContext(ctx); err != nil {
		return err
	}
	out, err := outdir.Create(dir)
	if err != nil {
		return err
	}
	defer out.Discard()
	ctx, progress := parallel.Begin(ctx, int64(n))
	for i := range n {
		if err := write(ctx, out, i); err != nil {
			return err
		}
		progress.Add(1)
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
func writeCase(ctx context.Context, out *outdir.Dir, name string, matrices ...namedMatrix) ([]golden.File, error) {
	if err := os.Mkdir(out.Path(name), 0o777); err != nil {
		return nil, fmt.Errorf("case %s: %w", name, err)
	}
	var files []golden.File
	for _, m := range matrices {
		data, err := host.Make[byte](len(m.Bytes()))
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, fmt.Errorf("case %s: %w", name, err)
		}
		copy(data, m.Bytes())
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
			return manifest.Malformed(dir, err)
		}
	}
	return nil
}
