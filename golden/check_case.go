package golden

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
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

// SuiteReport is the outcome of checking a folder of cases.
type SuiteReport struct{ Cases []CaseReport }

// CaseReport is the outcome of one case of a folder.
type CaseReport struct {
	Name   string
	Report CheckReport
	Err    error // why it could not be checked, as when its result is missing
}

// Counts returns how many cases passed, were wrong, and could not be checked.
func (r SuiteReport) Counts() (right, wrong, errs int) {
	for _, c := range r.Cases {
		switch {
		case c.Err != nil:
			errs++
		case c.Report.Pass:
			right++
		default:
			wrong++
		}
	}
	return right, wrong, errs
}

// Pass reports whether there were cases, and all passed.
func (r SuiteReport) Pass() bool {
	right, _, _ := r.Counts()
	return right > 0 && right == len(r.Cases)
}

// String returns each case's report under its name, and then the counts.
func (r SuiteReport) String() string {
	var text strings.Builder
	for _, c := range r.Cases {
		outcome := fmt.Sprint("ERROR: ", c.Err)
		if brief := c.Report; c.Err == nil {
			brief.Comparison.Worst = nil
			outcome = brief.String()
		}
		fmt.Fprintf(&text, "%s: %s\n", c.Name, strings.ReplaceAll(outcome, "\n", "\n  "))
	}
	right, wrong, errs := r.Counts()
	fmt.Fprintf(&text, "%d of %d cases pass", right, len(r.Cases))
	if wrong+errs > 0 {
		fmt.Fprintf(&text, "; %d wrong, %d not checked", wrong, errs)
	}
	return text.String()
}

// CheckCases is [CheckCase] for each folder of dir that has a manifest, as [WriteMatmuls]
// makes them. The result of the case NAME is NAME.bin or NAME/got.bin in the folder got, which may be dir.
// A case that cannot be checked does not stop the others.
func CheckCases(ctx context.Context, dir, got string, opt CheckOptions) (SuiteReport, error) {
	entries, err := os.ReadDir(dir)
	if err := cmp.Or(parallel.CheckContext(ctx), err); err != nil {
		return SuiteReport{}, err
	}
	var names []string
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(dir, entry.Name(), outdir.Manifest)); err == nil || errors.Is(err, fs.ErrPermission) {
			names = append(names, entry.Name())
		}
	}
	if names == nil {
		return SuiteReport{}, fmt.Errorf("%s is no case and holds none: %w: neither it nor a folder in it has a %s", dir, fs.ErrNotExist, outdir.Manifest)
	}
	var suite SuiteReport
	err = manifest.EachResult(ctx, got, names, func(ctx context.Context, i int, result string) {
		r, err := CheckCase(ctx, filepath.Join(dir, names[i]), result, opt)
		suite.Cases = append(suite.Cases, CaseReport{names[i], r, err})
	})
	if err != nil {
		return SuiteReport{}, err
	}
	return suite, nil
}
