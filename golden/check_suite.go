package golden

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/internal/files/outdir"
	"github.com/lowp/lowp/internal/parallel"
)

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
