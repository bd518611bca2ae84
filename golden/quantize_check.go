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
	"github.com/lowp/lowp/tensorio"
)

// outputs are a quantiser's results as its vendor stores them, by the names of their files.
type outputs map[string]lowp.Matrix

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
	d := c.compare(ctx, c.want, c.got, false)
	report := CheckReport{Pass: d.count == 0, Verdict: VerdictWrong, Failed: d.count, Failures: d.box, Detail: c.describeOutcome(d)}
	switch {
	case !report.Pass:
		report.Causes = c.diagnose(ctx, d)
	case d.redrawn > 0:
		report.Verdict = VerdictBound
	default:
		report.Verdict = VerdictExact
	}
	if len(c.got) == 1 {
		report.Warnings = append(report.Warnings, "only the codes were checked; to check the scales too, give a folder with codes.bin and scales.bin")
	}
	if f, _ := c.manifest.File(scalesFile); report.Pass && !c.got[scalesFile].IsZero() {
		if _, sum, err := manifest.Checksum(ctx, c.scalesPath); err == nil && sum != f.SHA256 {
			report.Warnings = append(report.Warnings, "the padding of the scales differs from the golden's, which matters to a kernel that reads it")
		}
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

// A quantizeCase is a case that was written, and what a kernel made of it.
type quantizeCase struct {
	Quantize
	manifest   QuantizeManifest
	values     lowp.Matrix // what is quantised
	classes    []CauseKind // of each block: what is unusual about its values, if anything
	want       expectation
	got        outputs
	scalesPath string // the kernel's
}

func readQuantizeCase(ctx context.Context, dir string) (*quantizeCase, error) {
	m, err := ReadQuantizeManifest(dir)
	if err != nil {
		return nil, err
	}
	c, files := &quantizeCase{manifest: m}, outputs{}
	for _, f := range m.Files {
		if files[f.Name], err = f.Read(dir); err != nil {
			return nil, err
		}
	}
	if c.Quantize, err = m.Parameters.resolved(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w: %w", dir, tensorio.ErrMalformed, err)
	}
	x := files[inputFile]
	delete(files, inputFile)
	delete(files, rotatedFile)
	if x.Rows() != c.Rows || x.Cols() != c.Cols || x.Type() != c.InType {
		return nil, fmt.Errorf("%s: %w: its input is %v, not %dx%d %v", dir, tensorio.ErrMalformed, x, c.Rows, c.Cols, c.InType)
	}
	if c.values, err = c.prepare(ctx, x); err != nil {
		return nil, err
	}
	if c.want, err = c.expect(ctx, c.Quantize, c.values); err != nil {
		return nil, err
	}
	if !maps.EqualFunc(files, c.want.outputs, sameBits) {
		return nil, fmt.Errorf("%s: %w: its files are not what its parameters give", dir, tensorio.ErrMalformed)
	}
	c.classes = c.classify(ctx)
	return c, ctx.Err()
}

// readKernel reads each of the case's outputs that the kernel wrote.
func (c *quantizeCase) readKernel(got string) error {
	info, err := os.Stat(got)
	if err != nil {
		return err
	}
	c.got, c.scalesPath = outputs{}, filepath.Join(got, scalesFile)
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
			c.got[f.Name] = m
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
