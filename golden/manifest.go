package golden

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/mx"
)

// MatmulManifest is the manifest.json that [Matmul.Write] writes.
type MatmulManifest struct {
	Format  string `json:"format"`  // "lowp-golden-matmul"
	Version int    `json:"version"` // 1, or 2 for a probe, poison, groups or an integer product

	// Parameters has its defaults filled in. Written again, it gives the same files.
	Parameters Matmul `json:"parameters"`
	Files      []File `json:"files"`
}

const matmulFormat, matmulVersion = "lowp-golden-matmul", 2

// version returns the least version whose readers know all that a resolved case uses.
func (m Matmul) version() int {
	if m.isProbe() || m.Poison || m.Groups != nil || m.BiasType != 0 || m.RowScale || m.ColScale || m.ZeroPoint || m.Accumulate == gemm.Int32 {
		return 2
	}
	return 1
}

// ReadMatmulManifest returns the manifest of the case that this or an earlier
// release of lowp wrote in dir. The error wraps [lowp.ErrUnsupported] for a newer
// version, and [tensorio.ErrMalformed] for a damaged manifest or another format.
func ReadMatmulManifest(dir string) (MatmulManifest, error) {
	m, err := manifest.Read[MatmulManifest](dir, matmulFormat, matmulVersion)
	if err != nil {
		return MatmulManifest{}, err
	}
	if err := m.check(dir); err != nil {
		return MatmulManifest{}, err
	}
	return m, nil
}

func (m MatmulManifest) check(dir string) error {
	if err := m.checkFiles(); err != nil {
		return manifest.Malformed(dir, err)
	}
	return nil
}

// checkFiles holds the parameters against the files, so that neither can have lost an optional field.
func (m MatmulManifest) checkFiles() error {
	p := m.Parameters
	if p.Accumulate == nil || p.OutType == 0 || p.A.Format != 0 && p.A.Block == (mx.Block{}) || p.B.Format != 0 && p.B.Block == (mx.Block{}) {
		return errors.New("its parameters lack one of accumulate, out_type and an operand's block")
	}
	p, err := p.resolved()
	if err != nil {
		return err
	}
	planned, err := p.plan()
	if err != nil {
		return err
	}
	if len(planned) != len(m.Files) {
		return fmt.Errorf("it lists %d files, and its parameters call for %d", len(m.Files), len(planned))
	}
	for _, want := range planned {
		f, err := m.File(want.Name)
		if want.Bytes, want.SHA256, want.CRC32 = f.Bytes, f.SHA256, f.CRC32; err != nil || f != want.File {
			return fmt.Errorf("its files do not describe %s as its parameters do: %dx%d %v in %v", want.Name, want.Rows, want.Cols, want.Type, want.Layout)
		}
	}
	return nil
}

// File returns the one of Files with the given name; [Matmul.Write] lists them.
// If the case has no such file, the error wraps [fs.ErrNotExist].
func (m MatmulManifest) File(name string) (File, error) {
	var names []string
	for _, f := range m.Files {
		if f.Name == name {
			return f, nil
		}
		names = append(names, f.Name)
	}
	return File{}, fmt.Errorf("%w: the case has %q, and no %q", fs.ErrNotExist, names, name)
}
