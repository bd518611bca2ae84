package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
)

type tcvtReport struct {
	Output string `json:"output"`
	ascend.TCVTManifest
}

func newGoldenTCVTCommand() *cobra.Command {
	var (
		dir string
		opt ascend.TCVTSuiteOptions
	)
	cmd := &cobra.Command{
		Use:   "tcvt -o DIR",
		Short: "Write the cases of Ascend's TCVT test",
		Long: `Write the cases of the TCVT test in pto-isa under the names that its harness
reads: 41 pairs of types at seven shapes each, and six saturation cases. Each
folder has the source, x1_gm.bin, and golden.bin or golden_truncated.bin.

As in that harness, fp32_bf16, bf16_fp32 and bf16_int32 hold fp16 in spite of their
names. DIR/manifest.json has the true types. Nothing was checked on an Ascend device.`,
		Example:           "  lowp golden tcvt -o tcvt\n  lowp golden tcvt --edges --seed 7 -o tcvt-edges",
		Args:              exactArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			manifest, err := ascend.WriteTCVTSuite(cmd.Context(), dir, opt)
			if err != nil {
				return err
			}
			return report(cmd, tcvtReport{dir, manifest}, func(w io.Writer) {
				fmt.Fprintf(w, "wrote %d cases to %s\n", len(manifest.Cases), termtext.Escape(dir))
			})
		},
	}
	required(outputFlag(cmd, &dir, "output", "DIR", "the folder to write in"))
	cmd.Flags().BoolVar(&opt.Edges, "edges", false, "use ties, overflows, subnormals, infinities and NaNs as inputs")
	seedFlag(cmd, &opt.Seed, "the inputs")
	return cmd
}

type ltMatmulReport struct {
	Output string `json:"output"`
	ascend.LtManifest
	Warnings []string `json:"warnings"`
}

func newGoldenLtMatmulCommand() *cobra.Command {
	var (
		dir string
		opt ascend.LtRunOptions
	)
	cmd := &cobra.Command{
		Use:   "ltmatmul CASES.csv -o DIR",
		Short: "Write inputs and goldens for a case file of Ascend's LtMatmul test",
		Long: `Read a case file of the aclblasLtMatmul test in ops-blas. For each row that
has a result it writes DIR/NAME with the inputs that the test generates (a.bin,
b.bin, a_scales.bin, b_scales.bin, c.bin) and the result (golden.bin, and for BF16
golden_f32.bin). DIR/manifest.json has every row's parameters, status and checksums.

The standard reference is the exact result, rounded to float32 and from there to
BF16. The upstream one is the test's own, which reads the FP8 values 256 to 448 as
zero and truncates BF16. Nothing was checked on an Ascend device.

A CASES.csv of - is standard input. The exit status is 1 if a row's status is not
its expect_result.`,
		Example: "  lowp golden ltmatmul cases.csv -o cases\n  lowp golden ltmatmul cases.csv --reference upstream -o cases",
		Args:    exactArgs("CASES.csv"),
		RunE: func(cmd *cobra.Command, args []string) error {
			r := ltMatmulReport{Output: dir, Warnings: []string{}}
			var unknown []string
			cases, err := readText(cmd, args[0], func(in io.Reader) (cases []ascend.LtCase, err error) {
				cases, unknown, err = ascend.ReadLtCases(in)
				return cases, err
			})
			if err != nil {
				return err
			}
			if len(unknown) > 0 {
				r.Warnings = warn(cmd, fmt.Sprintf("%s: ignoring the unknown columns %q", args[0], unknown))
			}
			if r.LtManifest, err = ascend.WriteLtCases(cmd.Context(), dir, cases, opt); err != nil {
				return err
			}
			return reportLtCases(cmd, r)
		},
	}
	required(outputFlag(cmd, &dir, "output", "DIR", "the folder to write in"))
	byDefault("standard", namedFlag(cmd, &opt.Reference, ascend.ParseReference, "reference", "REFERENCE", "the arithmetic of the goldens"))
	parsedFlag(cmd, &opt.Fill, golden.ParseFill, "fill", "FILL", "draw the inputs as 'lowp golden matmul' does, in place of the test's; probe lets a device be compared with ==")
	cmd.Flags().BoolVar(&opt.Poison, "poison", false, "fill the gaps up to lda, ldb and ldc, and the scales' padding, with NaNs and large values")
	workersFlag(cmd, &opt.Workers)
	return cmd
}

func reportLtCases(cmd *cobra.Command, r ltMatmulReport) error {
	var unexpected []ascend.LtEntry
	written := 0
	for _, e := range r.Cases {
		written += min(len(e.Files), 1)
		if e.Status != e.Expect {
			unexpected = append(unexpected, e)
		}
	}
	err := report(cmd, r, func(w io.Writer) {
		for _, e := range unexpected {
			fmt.Fprintf(w, "%s\texpects %v\tgets %s\n", termtext.Escape(e.Name), e.Expect, cmp.Or(e.Reason, e.Status.String()))
		}
		total := len(r.Cases)
		fmt.Fprintf(w, "%d of %d cases have the expected status; wrote the %d with a result to %s\n",
			total-len(unexpected), total, written, termtext.Escape(r.Output))
	})
	if err == nil && len(unexpected) > 0 {
		return errMismatch
	}
	return err
}
