package golden

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/parallel"
)

// caseCheckers has the check of each kind of case, by its manifest's format.
var caseCheckers = map[string]func(ctx context.Context, dir, got string, opt CheckOptions) (CheckReport, error){
	matmulFormat:   checkMatmul,
	quantizeFormat: checkQuantize,
}

// CheckCase is [Check] for the case in a folder, and for a kernel's result in the
// raw file got, which has the type and the layout of the case's golden. If got is a
// folder, the result is got.bin in it. A probe case demands equality. The inputs are
// read only if the result differs from the golden.
//
// For the case of a [Quantize], got is a folder with the kernel's outputs under the
// names that [Quantize.Write] gives them, or the file of its codes alone. The case's own
// folder stands for its subfolder got. Of opt only Worst applies.
func CheckCase(ctx context.Context, dir, got string, opt CheckOptions) (CheckReport, error) {
	format, err := manifest.Format(dir)
	if err := cmp.Or(parallel.CheckContext(ctx), err); err != nil {
		return CheckReport{}, err
	}
	check, known := caseCheckers[format]
	if !known {
		return CheckReport{}, fmt.Errorf("%s: %w: its format is %.80q, not one of %q", dir, lowp.ErrUnsupported, format, slices.Sorted(maps.Keys(caseCheckers)))
	}
	return check(ctx, dir, got, opt)
}

func checkMatmul(ctx context.Context, dir, path string, opt CheckOptions) (CheckReport, error) {
	m, err := ReadMatmulManifest(dir)
	if err != nil {
		return CheckReport{}, err
	}
	f, _ := m.File(goldenFile) // every manifest that can be read has it
	image, got, err := f.read(ctx, manifest.ResultFile(path))
	if err != nil {
		return CheckReport{}, fmt.Errorf("the result: %w", err)
	}
	return m.checkResult(ctx, dir, image, got, opt)
}

// Check is [CheckCase] for the manifest's case in dir, and a result in memory, which is row-major.
func (m MatmulManifest) Check(ctx context.Context, dir string, got lowp.Matrix, opt CheckOptions) (CheckReport, error) {
	if err := cmp.Or(parallel.CheckContext(ctx), m.check(dir)); err != nil {
		return CheckReport{}, err
	}
	return m.checkResult(ctx, dir, lowp.Matrix{}, got, opt)
}

func (m MatmulManifest) checkResult(ctx context.Context, dir string, image, got lowp.Matrix, opt CheckOptions) (CheckReport, error) {
	f, _ := m.File(goldenFile)
	_, golden, err := f.readChecked(ctx, dir)
	if err != nil {
		return CheckReport{}, err
	}
	c := m.Parameters.checker(got, golden, opt)
	c.gotImage, c.load = image, func() (*product, error) { return m.load(ctx, dir) }
	r, err := c.run(ctx)
	if r.Pass {
		r.Warnings = append(r.Warnings, m.Parameters.Warnings()...)
	}
	return r, err
}

// GroupedInputs reads the inputs of the manifest's case from dir, and returns them as [Matmul.GroupedInputs] does.
func (m MatmulManifest) GroupedInputs(ctx context.Context, dir string) (a lowp.Operand, b []lowp.Operand, groups gemm.Groups, opt gemm.Options, err error) {
	if err := cmp.Or(parallel.CheckContext(ctx), m.check(dir)); err != nil {
		return nil, nil, groups, opt, err
	}
	p, err := m.load(ctx, dir)
	if err != nil {
		return nil, nil, groups, opt, err
	}
	return p.a, p.b, p.list, p.opt, nil
}

// load reads the inputs of a checked manifest, and keeps their images for a diagnosis.
func (m MatmulManifest) load(ctx context.Context, dir string) (*product, error) {
	parameters, _ := m.Parameters.resolved()
	planned, _ := parameters.plan()
	p, data := parameters.emptyProduct(), map[string][]lowp.Matrix{}
	p.images = map[string]storedImage{}
	for _, f := range planned {
		if f.File, _ = m.File(f.Name); f.Name == goldenFile {
			continue
		}
		image, stack, err := f.readChecked(ctx, dir)
		for i := 0; i < max(f.Batch, 1) && err == nil; i++ {
			matrix := stack.Sub(i*f.Rows, 0, f.Rows, f.Cols)
			if f.transposed {
				matrix, err = transposedMatrix(ctx, matrix)
			}
			data[f.Name] = append(data[f.Name], matrix)
		}
		if err != nil {
			return nil, err
		}
		if padded, err := f.paddedLayout(); err == nil && image.Type() == f.Type.Packed() {
			p.images[f.Name] = storedImage{image: newOperand(image), padded: padded, order: f.Layout, kDown: f.kDown}
		}
	}
	p.a = parameters.A.assemble(sideA, data, 0)
	for group := range p.b {
		p.b[group] = parameters.B.assemble(sideB, data, group)
	}
	for name, matrix := range vectorFiles(&p.opt) {
		if stack, present := data[name]; present {
			*matrix = stack[0]
		}
	}
	return p, nil
}
