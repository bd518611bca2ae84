package golden

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/tensorio"
)

const (
	goldenFile = "golden.bin"
	cFile      = "c.bin"
	biasFile   = "bias.bin"

	rowScaleFile, colScaleFile, zeroPointFile     = "row_scale.bin", "col_scale.bin", "zero_point.bin"
	groupEndsFile, groupCountsFile, rowGroupsFile = "group_ends.bin", "group_counts.bin", "row_groups.bin"
)

// A plannedFile is a file whose content is not yet known.
type plannedFile struct {
	File
	transposed bool // the case holds its matrix the other way round
	kDown      bool // K runs down the matrix in the file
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
	files := m.A.plan(sideA, m.M, m.K, m.PadK)
	for _, f := range m.B.plan(sideB, m.N, m.K, m.PadK) {
		if m.Groups != nil {
			f.Batch = m.matrices()
		}
		files = append(files, f)
	}
	output := func(name string) plannedFile {
		return plannedFile{File: File{Name: name, Type: m.OutType, Rows: m.M, Cols: m.N, Layout: m.OutLayout}}
	}
	if m.Beta != 0 {
		files = append(files, output(cFile))
	}
	vector := func(present bool, name string, t lowp.Type, rows, cols int) {
		if present {
			files = append(files, plannedFile{File: File{Name: name, Type: t, Rows: rows, Cols: cols}})
		}
	}
	vector(m.Bias, biasFile, m.biasType(), m.matrices(), m.N)
	vector(m.RowScale, rowScaleFile, lowp.F32, 1, m.M)
	vector(m.ColScale, colScaleFile, lowp.F32, m.matrices(), m.N)
	vector(m.ZeroPoint, zeroPointFile, lowp.I32, m.matrices(), m.N)
	vector(m.Groups != nil, groupEndsFile, lowp.I32, 1, m.matrices())
	vector(m.Groups != nil, groupCountsFile, lowp.I32, 1, m.matrices())
	vector(m.Groups != nil, rowGroupsFile, lowp.I32, 1, m.M)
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
//	row_scale.bin, col_scale.bin, zero_point.bin   likewise
//	group_ends.bin, group_counts.bin, row_groups.bin   the groups, in three usual forms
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
	if err := parallel.CheckContext(ctx); err != nil {
		return nil, err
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
	data, err := m.contents(ctx)
	if err != nil {
		return MatmulManifest{}, err
	}
	files, err := m.plan()
	if err := errors.Join(err, os.MkdirAll(folder, 0o777)); err != nil {
		return MatmulManifest{}, err
	}
	written := MatmulManifest{Format: matmulFormat, Version: m.version(), Parameters: m}
	for _, f := range files {
		path := filepath.Join(folder, f.Name)
		err := f.write(ctx, path, data[f.Name], m.Poison && f.Name != goldenFile)
		if err == nil && f.Name == goldenFile && written.Version > 1 {
			f.CRC32, err = manifest.CRC(ctx, path)
		}
		if err != nil {
			return MatmulManifest{}, err
		}
		written.Files = append(written.Files, f.File)
	}
	return written, manifest.Write(folder, written)
}

// contents returns the matrices of each of the case's files, row-major.
func (m Matmul) contents(ctx context.Context) (map[string][]lowp.Matrix, error) {
	p, golden, err := m.solve(ctx)
	if err != nil {
		return nil, err
	}
	data := map[string][]lowp.Matrix{goldenFile: {golden}}
	for name, matrix := range vectorFiles(&p.opt) {
		data[name] = []lowp.Matrix{*matrix}
	}
	if p.groups != nil {
		owners, err := host.Make[int32](m.M)
		if err != nil {
			return nil, err
		}
		for row := range owners {
			owners[row] = -1
			if group, ok := p.groups.of(row); ok {
				owners[row] = int32(group)
			}
		}
		row := func(values []int32) []lowp.Matrix { return []lowp.Matrix{lowp.MatrixOf(1, len(values), values)} }
		data[groupEndsFile] = row(each(p.groups, func(s span) int32 { return int32(s.end) }))
		data[groupCountsFile], data[rowGroupsFile] = row(each(p.groups, func(s span) int32 { return int32(s.len()) })), row(owners)
	}
	sideA.collect(data, p.a)
	for _, b := range p.b {
		sideB.collect(data, b)
	}
	return data, nil
}

// vectorFiles returns the matrices of a product's options by their files' names.
func vectorFiles(opt *gemm.Options) map[string]*lowp.Matrix {
	return map[string]*lowp.Matrix{cFile: &opt.C, biasFile: &opt.Bias, rowScaleFile: &opt.RowScale, colScaleFile: &opt.ColScale, zeroPointFile: &opt.ZeroPoint}
}

// write saves a stack of matrices in f's layout, and records the size and checksum of what reached the disk.
func (f *plannedFile) write(ctx context.Context, path string, stack []lowp.Matrix, poison bool) error {
	one := *f
	one.Batch = 0
	l, err := one.layout()
	if err != nil {
		return err
	}
	t, rows, cols := l.ImageShape()
	images, err := lowp.NewMatrix(t, len(stack)*rows, cols)
	for i := 0; i < len(stack) && err == nil; i++ {
		switch image := images.Sub(i*rows, 0, rows, cols); {
		case poison && one.isPadded():
			err = one.packPoisoned(ctx, image, stack[i])
		case f.transposed:
			err = l.Transposed().PackIntoContext(ctx, image, stack[i])
		default:
			err = l.PackIntoContext(ctx, image, stack[i])
		}
	}
	if err == nil {
		err = tensorio.SaveContext(ctx, path, "", images, nil)
	}
	if err == nil {
		f.Bytes, f.SHA256, err = manifest.Checksum(ctx, path)
	}
	return err
}
