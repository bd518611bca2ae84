package ascend

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/parallel"
)

// A caseCheck judges the result in the file got.
type caseCheck func(ctx context.Context, dir, got string, opt golden.CheckOptions) (golden.CheckReport, error)

// readSuite returns the names and the checks of the cases in a folder that have a result.
func readSuite(dir string) (names []string, checks []caseCheck, err error) {
	if format, _ := manifest.Format(dir); format == tcvtFormat {
		m, err := ReadTCVTManifest(dir)
		for _, e := range m.Cases {
			names, checks = append(names, e.Name), append(checks, e.check)
		}
		return names, checks, err
	}
	m, err := ReadLtManifest(dir)
	for _, e := range m.Cases {
		if len(e.Files) > 0 {
			names, checks = append(names, e.Name), append(checks, ltChecker{e, m.Parameters}.check)
		}
	}
	return names, checks, err
}

// CheckCase is [golden.CheckCase] for the folder of one case that [WriteLtCases] or
// [WriteTCVTSuite] wrote. A conversion must be exact in its valid region, but for the bits of NaNs.
func CheckCase(ctx context.Context, dir, got string, opt golden.CheckOptions) (golden.CheckReport, error) {
	whole, err := filepath.Abs(dir)
	if err := cmp.Or(parallel.CheckContext(ctx), err); err != nil {
		return golden.CheckReport{}, err
	}
	names, checks, err := readSuite(filepath.Dir(whole))
	i := slices.Index(names, filepath.Base(whole))
	if err == nil && i < 0 {
		err = fmt.Errorf("%s: %w: the manifest above it lists no such case with a result", dir, fs.ErrNotExist)
	}
	if err != nil {
		return golden.CheckReport{}, err
	}
	return checks[i](ctx, dir, manifest.ResultFile(got), opt)
}

// CheckCases is [golden.CheckCases] for a folder that [WriteLtCases] or [WriteTCVTSuite] wrote.
func CheckCases(ctx context.Context, dir, got string, opt golden.CheckOptions) (golden.SuiteReport, error) {
	names, checks, err := readSuite(dir)
	if err := cmp.Or(parallel.CheckContext(ctx), err); err != nil {
		return golden.SuiteReport{}, err
	}
	var suite golden.SuiteReport
	err = manifest.EachResult(ctx, got, names, func(ctx context.Context, i int, result string) {
		r, err := checks[i](ctx, filepath.Join(dir, names[i]), manifest.ResultFile(result), opt)
		suite.Cases = append(suite.Cases, golden.CaseReport{Name: names[i], Report: r, Err: err})
	})
	if err != nil {
		return golden.SuiteReport{}, err
	}
	return suite, nil
}

// readPair reads a case's golden, which is the first of its files whose name starts so, and a result like it.
func readPair(ctx context.Context, files []golden.File, dir, path string) (got, want lowp.Matrix, err error) {
	i := slices.IndexFunc(files, func(f golden.File) bool { return strings.HasPrefix(f.Name, "golden") })
	if i < 0 {
		return got, want, manifest.Malformed(filepath.Dir(dir), fmt.Errorf("case %s has no golden", filepath.Base(dir)))
	}
	if got, err = files[i].ReadResultContext(ctx, path); err != nil {
		return got, want, fmt.Errorf("the result: %w", err)
	}
	want, err = files[i].ReadContext(ctx, dir)
	return got, want, err
}

// verdictOf returns the report of a comparison that demands equality.
func verdictOf(r golden.Report) golden.CheckReport {
	subject := fmt.Sprintf("%dx%d %v", r.Rows, r.Cols, r.GotType)
	if r.Pass {
		return golden.CheckReport{Pass: true, Verdict: golden.VerdictExact, Detail: subject + ": equal to the case's golden", Comparison: r}
	}
	return golden.CheckReport{Verdict: golden.VerdictWrong, Detail: subject + ": " + r.Reason, Failed: r.Outside, Failures: r.Failures, Causes: r.Causes, Comparison: r}
}

func (e TCVTEntry) check(ctx context.Context, dir, path string, opt golden.CheckOptions) (golden.CheckReport, error) {
	got, want, err := readPair(ctx, e.Files, dir, path)
	if err != nil {
		return golden.CheckReport{}, err
	}
	r, err := golden.CompareContext(ctx, e.Valid.of(got), e.Valid.of(want), golden.CompareOptions{Tolerance: golden.Bits{AnyNaN: true}, Worst: opt.Worst})
	if err != nil {
		return golden.CheckReport{}, err
	}
	return verdictOf(r), nil
}

type ltChecker struct {
	entry LtEntry
	opt   LtRunOptions
}

func (c ltChecker) check(ctx context.Context, dir, path string, opt golden.CheckOptions) (golden.CheckReport, error) {
	got, want, err := readPair(ctx, c.entry.Files, dir, path)
	if err != nil {
		return golden.CheckReport{}, err
	}
	same, err := golden.CompareContext(ctx, got, want, golden.CompareOptions{Tolerance: golden.ULP(0)})
	r := verdictOf(same)
	if err == nil && (!same.Pass || c.opt.Reference != Standard) { // upstream's golden is not the true result
		opt.Equal = opt.Equal || c.opt.isProbe()
		r, err = c.checkProduct(ctx, dir, got, opt)
	}
	if err != nil {
		return golden.CheckReport{}, err
	}
	if r.Probe = c.opt.isProbe(); r.Pass && c.opt.Fill == (golden.Fill{}) {
		r.Warnings = append(r.Warnings, "the vendor's inputs have few codes, and none that is negative or subnormal in MX; the fill probe has no such blind spot")
	}
	return r, nil
}

func (c ltChecker) checkProduct(ctx context.Context, dir string, got lowp.Matrix, opt golden.CheckOptions) (golden.CheckReport, error) {
	e, files := c.entry, map[string]lowp.Matrix{}
	if err := e.check(); err != nil {
		return golden.CheckReport{}, manifest.Malformed(filepath.Dir(dir), err)
	}
	for _, f := range e.Files {
		var err error
		if files[f.Name], err = f.ReadContext(ctx, dir); err != nil {
			return golden.CheckReport{}, err
		}
	}
	call := e.call()
	call.a, call.b = files["a.bin"].Sub(0, 0, call.a.Rows(), call.a.Cols()), files["b.bin"].Sub(0, 0, call.b.Rows(), call.b.Cols())
	call.d, call.C, call.ScalesA, call.ScalesB = got, lowp.Matrix{}, files["a_scales.bin"].Bytes(), files["b_scales.bin"].Bytes()
	if e.Beta != 0 {
		call.C = files["c.bin"].Sub(0, 0, e.M, e.N)
	}
	if err := call.checkMemory(); err != nil {
		return golden.CheckReport{}, err
	}
	a, b, product, err := call.product()
	if err != nil {
		return golden.CheckReport{}, err
	}
	return golden.Check(ctx, got, a, b, product, opt)
}
