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
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/mx"
)

// outputs are a quantiser's results as its vendor stores them, by the names of their files.
type outputs map[string]lowp.Matrix

// Check judges got, which a kernel made of the case's input, as [CheckCase] judges files. It has
// one scale for each block, whatever ScaleLayout says. To judge a result on a matrix of your own,
// give that as Input. Zero points and groups have no place in got, and give [lowp.ErrUnsupported].
func (q Quantize) Check(ctx context.Context, got mx.Matrix, opt CheckOptions) (CheckReport, error) {
	q, err := q.resolved(ctx)
	if err := cmp.Or(err, got.CheckHost()); err != nil {
		return CheckReport{}, err
	}
	if err := q.checkResultFits(got); err != nil {
		return CheckReport{}, err
	}
	x, err := q.input(ctx)
	if err != nil {
		return CheckReport{}, err
	}
	c, err := newQuantizeCase(ctx, q, x)
	if err != nil {
		return CheckReport{}, err
	}
	codes, codesErr := denseMatrix(ctx, got.Codes())
	scales, scalesErr := denseMatrix(ctx, got.Scales())
	if err := cmp.Or(codesErr, scalesErr); err != nil {
		return CheckReport{}, err
	}
	global, divides := got.Global()
	if divides != q.Recipe.GlobalDivides() {
		global = 1 / global
	}
	if c.got, err = q.results(ctx, c.values, quantized{codes: codes, scales: scales, global: global}); err != nil {
		return CheckReport{}, err
	}
	return c.judge(ctx, opt)
}

func (q Quantize) checkResultFits(got mx.Matrix) error {
	rows, cols := q.shape()
	inside := func(b mx.Block) mx.Block { return mx.Block{Rows: min(b.Rows, rows), Cols: min(b.Cols, cols)} }
	switch global, _ := got.Global(); {
	case q.Asymmetric || q.Groups != nil:
		return fmt.Errorf("%w: a case with zero points or groups is checked from its files, by CheckCase", lowp.ErrUnsupported)
	case got.Codes().Type().Packed() != q.Format.Element() || got.Scales().Type() != q.Format.Scale():
		return fmt.Errorf("%w: the result is %v, but the case's format is %v", lowp.ErrType, got, q.Format)
	case got.Rows() != rows || got.Cols() != cols || inside(got.Block()) != inside(q.Block):
		return fmt.Errorf("%w: the result is %v, but the case's is %dx%d in blocks of %v", lowp.ErrShape, got, rows, cols, q.Block)
	case global != 1 && q.Format.Scale() != lowp.E4M3:
		return fmt.Errorf("%w: the result has a global scale, and %v has none", lowp.ErrValue, q.Format)
	}
	return nil
}

// checkQuantize is [CheckCase] for a quantising kernel.
func checkQuantize(ctx context.Context, dir, got string, opt CheckOptions) (CheckReport, error) {
	c, err := readQuantizeCase(ctx, dir)
	if err != nil {
		return CheckReport{}, err
	}
	if sameFolder(dir, got) { // there the golden itself would pass for the result
		got = filepath.Join(dir, "got")
	}
	if err := c.readKernel(got); err != nil {
		return CheckReport{}, fmt.Errorf("the result: %w", err)
	}
	report, err := c.judge(ctx, opt)
	if err != nil {
		return CheckReport{}, err
	}
	if len(c.got) == 1 {
		report.Warnings = append(report.Warnings, "only the codes were checked; to check the scales too, give a folder with codes.bin and scales.bin")
	}
	if f, _ := c.manifest.File(scalesFile); report.Pass && c.scalesPath != "" {
		if _, sum, err := manifest.Checksum(ctx, c.scalesPath); err == nil && sum != f.SHA256 {
			report.Warnings = append(report.Warnings, "the padding of the scales differs from the golden's, which matters to a kernel that reads it")
		}
	}
	return report, nil
}

func (c *quantizeCase) judge(ctx context.Context, opt CheckOptions) (report CheckReport, err error) {
	d := c.compare(ctx, c.want, c.got, false)
	report = CheckReport{Pass: d.count == 0, Verdict: VerdictWrong, Failed: d.count, Failures: d.box, Detail: c.describeOutcome(d)}
	switch {
	case !report.Pass:
		report.Causes = c.diagnose(ctx, d)
	case d.redrawn > 0:
		report.Verdict = VerdictBound
	default:
		report.Verdict = VerdictExact
	}
	report.Comparison, err = CompareContext(ctx, c.got[codesFile], c.want.outputs[codesFile], CompareOptions{Worst: opt.Worst})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return CheckReport{}, err
	}
	return report, nil
}

func sameFolder(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// A quantizeCase is a resolved case, and what a kernel made of it.
type quantizeCase struct {
	Quantize
	values  lowp.Matrix // what is quantised
	classes []CauseKind // of each block: what is unusual about its values, if anything
	want    expectation
	got     outputs

	manifest   QuantizeManifest // if the case was read from a folder
	scalesPath string           // of the kernel's scales, if they were read from a file
}

func newQuantizeCase(ctx context.Context, q Quantize, x lowp.Matrix) (c *quantizeCase, err error) {
	c = &quantizeCase{Quantize: q}
	if c.values, err = q.prepare(ctx, x); err != nil {
		return nil, err
	}
	if c.want, err = c.expect(ctx, q, c.values); err != nil {
		return nil, err
	}
	c.classes = c.classify(ctx)
	return c, ctx.Err()
}

func readQuantizeCase(ctx context.Context, dir string) (*quantizeCase, error) {
	m, err := ReadQuantizeManifest(dir)
	if err != nil {
		return nil, err
	}
	files := outputs{}
	for _, f := range m.Files {
		if files[f.Name], err = f.ReadContext(ctx, dir); err != nil {
			return nil, err
		}
	}
	q, err := m.Parameters.resolved(ctx)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), manifest.Malformed(dir, err))
	}
	x := files[inputFile]
	delete(files, inputFile)
	delete(files, rotatedFile)
	if x.Rows() != q.Rows || x.Cols() != q.Cols || x.Type() != q.InType {
		return nil, manifest.Malformed(dir, fmt.Errorf("its input is %v, not %dx%d %v", x, q.Rows, q.Cols, q.InType))
	}
	c, err := newQuantizeCase(ctx, q, x)
	if err != nil {
		return nil, err
	}
	if !maps.EqualFunc(files, c.want.outputs, sameBits) {
		return nil, manifest.Malformed(dir, errors.New("its files are not what its parameters give"))
	}
	c.manifest = m
	return c, nil
}

// readKernel reads each of the case's outputs that the kernel wrote.
func (c *quantizeCase) readKernel(got string) error {
	info, err := os.Stat(got)
	if err != nil {
		return err
	}
	c.got = outputs{}
	for _, f := range c.manifest.Files {
		path := filepath.Join(got, f.Name)
		switch _, isOutput := c.want.outputs[f.Name]; {
		case !isOutput, !info.IsDir() && f.Name != codesFile:
			continue
		case !info.IsDir():
			path = got
		}
		// A kernel that takes a scale, such as the global one, need not write it.
		_, takesScales := c.want.outputs[inverseScalesFile]
		needed := f.Name == codesFile || !takesScales && (f.Name == scalesFile || f.Name == zeroPointsFile)
		m, err := f.ReadResult(path)
		if err == nil {
			if c.got[f.Name] = m; f.Name == scalesFile {
				c.scalesPath = path
			}
		} else if needed || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (c *quantizeCase) describeOutcome(d differences) string {
	names := strings.Join(slices.Sorted(maps.Keys(c.got)), ", ")
	switch {
	case d.bias != "":
		return "each code is a neighbour of its value, but " + d.bias
	case d.count > 0:
		return fmt.Sprintf("%d codes and %d scales differ from the golden's", d.count-d.scales, d.scales)
	case d.redrawn > 0:
		return "the scales are right, and each code is a neighbour of its value, as often as stochastic rounding would choose it"
	}
	return "equal to the golden in every bit that has a meaning: " + names
}
