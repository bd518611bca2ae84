package main

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/termtext"
)

func newGoldenTCVTCommand() *cobra.Command {
	var (
		dir string
		opt ascend.TCVTSuiteOptions
	)
	cmd := &cobra.Command{
		Use:   "tcvt -o DIR",
		Short: "Write the cases of Ascend's TCVT test",
		Long: `Tcvt writes the cases of the TCVT test in pto-isa under the names that its harness
reads: 41 pairs of types at seven shapes each, and six saturation cases. Each
folder has the source, x1_gm.bin, and golden.bin or golden_truncated.bin.

As in that harness, fp32_bf16, bf16_fp32 and bf16_int32 hold fp16 in spite of their
names. DIR/manifest.json has the true types. Nothing was checked on an Ascend device.`,
		Example: "  lowp golden tcvt -o tcvt\n  lowp golden tcvt --edges --seed 7 -o tcvt-edges",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			manifest, err := ascend.WriteTCVTSuite(cmd.Context(), dir, opt)
			if err != nil {
				return err
			}
			return report(cmd, manifest, func(w io.Writer) {
				fmt.Fprintf(w, "wrote %d cases to %s\n", len(manifest.Cases), termtext.Escape(dir))
			})
		},
	}
	outputFlag(cmd, &dir, "the `DIR` to write in")
	cmd.Flags().BoolVar(&opt.Edges, "edges", false, "use ties, overflows, subnormals, infinities and NaNs as inputs")
	cmd.Flags().Uint64Var(&opt.Seed, "seed", 0, "seed of the inputs")
	return cmd
}

func newGoldenLtMatmulCommand() *cobra.Command {
	var (
		dir       string
		reference ascend.Reference
	)
	cmd := &cobra.Command{
		Use:   "ltmatmul CASES.csv -o DIR",
		Short: "Write inputs and goldens for a case file of Ascend's LtMatmul test",
		Long: `Ltmatmul reads a case file of the aclblasLtMatmul test in ops-blas. For each row that
has a result it writes DIR/NAME with the inputs that the test generates (a.bin,
b.bin, a_scales.bin, b_scales.bin, c.bin) and the result (golden.bin, and for BF16
golden_f32.bin). DIR/manifest.json has every row's parameters, status and checksums.

The standard reference is the exact result, rounded to float32 and from there to
BF16. The upstream one is the test's own, which reads the FP8 values 256 to 448 as
zero and truncates BF16. Nothing was checked on an Ascend device.

The exit status is 1 if a row's status is not its expect_result.`,
		Example: "  lowp golden ltmatmul cases.csv -o cases\n  lowp golden ltmatmul cases.csv --reference upstream -o cases",
		Args:    exactArgs("CASES.csv"),
		RunE: func(cmd *cobra.Command, args []string) error {
			cases, err := readCaseFile(cmd, args[0])
			if err != nil {
				return err
			}
			manifest, err := ascend.WriteLtCases(cmd.Context(), dir, cases, ascend.LtRunOptions{Reference: reference})
			if err != nil {
				return err
			}
			return reportLtCases(cmd, dir, manifest)
		},
	}
	outputFlag(cmd, &dir, "the `DIR` to write in")
	parsedFlag(cmd, &reference, ascend.ParseReference, "reference", "NAME", "arithmetic of the goldens: standard (default) or upstream")
	return cmd
}

func readCaseFile(cmd *cobra.Command, path string) ([]ascend.LtCase, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	cases, unknown, err := ascend.ReadLtCases(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(unknown) > 0 {
		cmd.PrintErrf("%s: %s: ignoring the unknown columns %q\n", cmd.CommandPath(), termtext.Escape(path), unknown)
	}
	return cases, nil
}

func reportLtCases(cmd *cobra.Command, dir string, manifest ascend.LtManifest) error {
	var unexpected []ascend.LtEntry
	written := 0
	for _, e := range manifest.Cases {
		written += min(len(e.Files), 1)
		if e.Status != e.Expect {
			unexpected = append(unexpected, e)
		}
	}
	err := report(cmd, manifest, func(w io.Writer) {
		for _, e := range unexpected {
			fmt.Fprintf(w, "%s\texpects %v\tgets %s\n", termtext.Escape(e.Name), e.Expect, cmp.Or(e.Reason, e.Status.String()))
		}
		total := len(manifest.Cases)
		fmt.Fprintf(w, "%d of %d cases have the expected status; wrote the %d with a result to %s\n",
			total-len(unexpected), total, written, termtext.Escape(dir))
	})
	if err == nil && len(unexpected) > 0 {
		return errMismatch
	}
	return err
}
