package golden

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/tensorio"
)

const (
	goldenFile = "golden.bin"
	cFile      = "c.bin"
	biasFile   = "bias.bin"
)

// A plannedFile is a file whose content is not yet known.
type plannedFile struct {
	File
	transposed bool // the case holds its matrix the other way round
}

func (f plannedFile) check() error {
	l, err := f.layout()
	if err == nil && l.Len() > maxElements {
		return fmt.Errorf("%s: %w: %v needs %d bytes for %d elements, over the limit of %d elements", f.Name, lowp.ErrShape, l, l.Size(), l.Len(), maxElements)
	}
	return err
}

// plan lists a resolved case's files, and checks their layouts and sizes.
func (m Matmul) plan() ([]plannedFile, error) {
	files := append(m.A.plan(sideA, m.M, m.K, m.PadK), m.B.plan(sideB, m.N, m.K, m.PadK)...)
	output := func(name string) plannedFile {
		return plannedFile{File: File{Name: name, Type: m.OutType, Rows: m.M, Cols: m.N, Layout: m.OutLayout}}
	}
	if m.Beta != 0 {
		files = append(files, output(cFile))
	}
	if m.Bias {
		files = append(files, plannedFile{File: File{Name: biasFile, Type: lowp.F32, Rows: 1, Cols: m.N}})
	}
	files = append(files, output(goldenFile))
	for _, f := range files {
		if err := f.check(); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// Write puts the case's inputs, golden and manifest in dir, all or none, and
// makes dir if need be. It replaces a case that it wrote there before and leaves
// other files alone. If one of those is in the way, the error wraps [fs.ErrExist].
// Beside manifest.json, which describes each as a [File], it writes:
//
//	a.bin, b.bin                the operands' elements
//	a_scales.bin, b_scales.bin  their scales, if they are block-scaled
//	a_global.bin, b_global.bin  their global scales, if they are NVFP4
//	c.bin                       C, unless Beta is zero
//	bias.bin                    the bias, if there is one
//	golden.bin                  D
func (m Matmul) Write(ctx context.Context, dir string) (MatmulManifest, error) {
	m, err := m.resolved()
	if err != nil {
		return MatmulManifest{}, err
	}
	manifests, err := writeCases(ctx, dir, []Matmul{m}, false)
	if err != nil {
		return MatmulManifest{}, err
	}
	return manifests[0], nil
}

// WriteMatmuls is [Matmul.Write] for several cases, each in the folder of dir
// that has its name. It refuses a name that some system would, such as one with
// a slash or a colon, and two that differ only in letter case.
func WriteMatmuls(ctx context.Context, dir string, cases []Matmul) ([]MatmulManifest, error) {
	resolved, seen := make([]Matmul, len(cases)), map[string]bool{}
	for i, m := range cases {
		if fault := manifest.NameFault(m.Name); fault != "" {
			return nil, fmt.Errorf("%w: case %d: %.80q cannot name a folder: %s", lowp.ErrOption, i, m.Name, fault)
		}
		if seen[strings.ToLower(m.Name)] {
			return nil, fmt.Errorf("%w: two cases are called %q, apart from letter case", lowp.ErrOption, m.Name)
		}
		seen[strings.ToLower(m.Name)] = true
		var err error
		if resolved[i], err = m.resolved(); err != nil {
			return nil, fmt.Errorf("%s: %w", m.Name, err)
		}
	}
	return writeCases(ctx, dir, resolved, true)
}

func writeCases(ctx context.Context, dir string, cases []Matmul, nested bool) ([]MatmulManifest, error) {
	if ctx == nil {
		return nil, fmt.Errorf("%w: the context is nil", lowp.ErrOption)
	}
	out, err := outdir.Create(dir)
	if err != nil {
		return nil, err
	}
	defer out.Discard()
	manifests := make([]MatmulManifest, len(cases))
	for i, m := range cases {
		folder := out.Path("")
		if nested {
			folder = out.Path(m.Name)
		}
		if manifests[i], err = m.writeFiles(ctx, folder); err != nil {
			if nested {
				err = fmt.Errorf("%s: %w", m.Name, err)
			}
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := out.Commit(); err != nil {
		return nil, err
	}
	return manifests, nil
}

func (m Matmul) writeFiles(ctx context.Context, folder string) (MatmulManifest, error) {
	data, err := m.matrices(ctx)
	if err != nil {
		return MatmulManifest{}, err
	}
	files, err := m.plan()
	if err := errors.Join(err, os.MkdirAll(folder, 0o777)); err != nil {
		return MatmulManifest{}, err
	}
	written := MatmulManifest{Format: matmulFormat, Version: matmulVersion, Parameters: m}
	for _, f := range files {
		if err := f.write(ctx, filepath.Join(folder, f.Name), data[f.Name]); err != nil {
			return MatmulManifest{}, err
		}
		written.Files = append(written.Files, f.File)
	}
	return written, manifest.Write(folder, written)
}

// write saves m in f's layout, and records the size and checksum of what reached the disk.
func (f *plannedFile) write(ctx context.Context, path string, m lowp.Matrix) error {
	l, err := f.layout()
	if err != nil {
		return err
	}
	if f.transposed {
		l = l.Transposed()
	}
	image, err := l.Pack(m)
	if err != nil {
		return err
	}
	if err := tensorio.SaveContext(ctx, path, "", image, nil); err != nil {
		return err
	}
	f.Bytes, f.SHA256, err = manifest.Checksum(ctx, path)
	return err
}
