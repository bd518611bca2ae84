package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/files/manifest"
)

type checkFlags struct {
	opt         golden.CheckOptions
	accumulator gemm.Accumulator
}

func newCheckCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check CASE GOT",
		Short: "Judge a kernel's result on a case, with no tolerance, and name its bug",
		Long: `Judge GOT, a kernel's result on the inputs that 'lowp golden' wrote in the
folder CASE. GOT is raw, with the type and layout of the case's golden.

The verdict is the strongest that holds: exact, equal to a chip's order, inside
the error bound of the accumulator, or wrong. A case written with --fill probe
demands equality. For a wrong result it names a fault that reproduces the failures.

For a quantiser's case GOT is a folder with codes.bin and scales.bin, or the file
of codes alone, and the cause is the rule, profile or rounding that they follow.

CASE may also be a folder of cases. GOT is then a folder with NAME.bin or
NAME/got.bin for each, and may be CASE itself.

Exit status: 0 right, 1 wrong, 2 bad usage or input.`,
		Example: `  lowp check case got.bin
  lowp check case got.bin --acc-bits 14 --promote 128
  lowp check cases results --json`,
		Args: exactArgs("CASE", "GOT"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], args[1]) },
	}
	byDefault("24", countFlag(cmd, &f.accumulator.Bits, "acc-bits", "the significant bits of the kernel's sums; FP8 on Ada and Hopper has 14"))
	countFlag(cmd, &f.accumulator.Promote, "promote", "a float32 total takes the sums over every N products")
	cmd.Flags().BoolVar(&f.accumulator.Truncates, "truncates", true, "the sums may be cut, as on matrix units; false if they round to nearest")
	cmd.Flags().BoolVar(&f.accumulator.TF32, "tf32", false, "the kernel takes float32 operands as TF32")
	cmd.Flags().BoolVar(&f.opt.Equal, "equal", false, "demand the exact result, as a probe case does")
	byDefault("10", countFlag(cmd, &f.opt.Worst, "worst", "list up to N of the worst outputs"))
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command, dir, got string) error {
	ctx := cmd.Context()
	switch given := cmd.Flags().Changed; {
	case f.opt.Worst < 1 || f.accumulator.Bits < 1:
		return usageError(cmd, errors.New("--worst and --acc-bits must be at least 1"))
	case slices.ContainsFunc([]string{"acc-bits", "promote", "truncates", "tf32"}, given):
		f.opt.Accumulator = &f.accumulator
	}
	dir, err := caseFolder(dir)
	if err != nil {
		return err
	}
	check, checkAll := golden.CheckCase, golden.CheckCases
	switch format, err := manifest.Format(dir); {
	case isAscendSuite(dir):
		check, checkAll = nil, ascend.CheckCases
	case errors.Is(err, fs.ErrNotExist) && isAscendSuite(filepath.Join(dir, "..")):
		check = ascend.CheckCase
	case errors.Is(err, fs.ErrNotExist):
		check = nil
	case format == "lowp-golden-matmul" && !isRawFile(ctx, got):
		check = checkArgument
	}
	if check == nil {
		suite, err := checkAll(ctx, dir, got, f.opt)
		return reportSuite(cmd, suite, err)
	}
	r, err := check(ctx, dir, got, f.opt)
	if err != nil {
		return err
	}
	if err := report(cmd, r, func(w io.Writer) { fmt.Fprintln(w, r) }); err != nil || r.Pass {
		return err
	}
	return errMismatch
}

func isAscendSuite(dir string) bool {
	format, _ := manifest.Format(dir) // an error leaves it empty
	return format == "lowp-golden-ltmatmul" || format == "lowp-golden-tcvt"
}

// checkArgument is golden.CheckCase for a result that is a pipe, or a matrix in a file with a header.
func checkArgument(ctx context.Context, dir, arg string, opt golden.CheckOptions) (golden.CheckReport, error) {
	m, err := golden.ReadMatmulManifest(dir)
	if err != nil {
		return golden.CheckReport{}, err
	}
	got, err := readResult(ctx, m, arg)
	if err != nil {
		return golden.CheckReport{}, err
	}
	return m.Check(ctx, dir, got, opt)
}

func reportSuite(cmd *cobra.Command, suite golden.SuiteReport, err error) error {
	if err != nil {
		return err
	}
	err = report(cmd, suite, func(w io.Writer) {
		for line := range strings.Lines(suite.String()) { // it holds the names of folders
			fmt.Fprintln(w, termtext.Escape(strings.TrimSuffix(line, "\n")))
		}
	})
	switch _, _, unchecked := suite.Counts(); {
	case err != nil || suite.Pass():
		return err
	case unchecked > 0 || len(suite.Cases) == 0:
		return fmt.Errorf("%d of %d cases could not be checked", unchecked, len(suite.Cases))
	}
	return errMismatch
}

// caseFolder returns the folder that an argument names, itself or by its manifest.
func caseFolder(arg string) (string, error) {
	switch info, err := os.Stat(arg); {
	case err != nil || info.IsDir():
		return arg, err
	case filepath.Base(arg) == "manifest.json":
		return filepath.Dir(arg), nil
	}
	return "", fmt.Errorf("%w: %s is a file; the first argument is a case's folder, which 'lowp golden' writes", lowp.ErrOption, arg)
}
