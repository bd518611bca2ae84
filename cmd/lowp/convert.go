package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/convert/job"
	"github.com/lowp/lowp/internal/round"
)

type convertFlags struct {
	output  string
	to      lowp.Type
	mode    lowp.Mode
	profile cvt.Profile
	valid   size
	counts  bool
	workers int
}

type convertReport struct {
	Output   string        `json:"output"`
	Shape    []int         `json:"shape"`
	From     lowp.Type     `json:"from"`
	To       lowp.Type     `json:"to"`
	Rounding lowp.Rounding `json:"rounding"`
	Saturate bool          `json:"saturate"`
	Counts   *cvt.Counts   `json:"counts,omitempty"`
	Warnings []string      `json:"warnings"`
}

func newConvertCommand() *cobra.Command {
	var f convertFlags
	cmd := &cobra.Command{
		Use:   "convert IN --to TYPE -o OUT",
		Short: "Convert a tensor to another element type, with one rounding",
		Long: `Convert each element from its exact value, rounding once. The shape is kept.

A profile gives another implementation's NaN results, and its rounding and
saturation where those flags are left out; --saturate=false turns saturation off.

With --valid only the top left part is converted and the rest is zero bits. Under
the ascend profile an odd number of valid columns of FP4 loses the last one, as it
does on the device.`,
		Example: `  lowp convert x.npy --to e4m3 --saturate -o x.bin
  lowp convert tile.bin:bf16:4x128 --to e1m2 --profile ascend --valid 4x65 -o golden.bin`,
		Args: exactArgs("IN"),
		RunE: f.run,
	}
	required(typeFlag(cmd, &f.to, "to", "the type to convert to"))
	modeFlags(cmd, &f.mode)
	namedFlag(cmd, &f.profile, cvt.ParseProfile, "profile", "PROFILE", "the implementation to match")
	sizeFlag(cmd, &f.valid, "valid", "convert only so many rows and columns")
	cmd.Flags().BoolVar(&f.counts, "counts", false, "count inexact, overflowed, underflowed and NaN elements, which is slower")
	workersFlag(cmd, &f.workers)
	required(outputFlag(cmd, &f.output, "output", "FILE", "the file to write"))
	return cmd
}

func (f *convertFlags) run(cmd *cobra.Command, args []string) error {
	if err := matarg.CheckOutputFile(cmd.Context(), f.output, args[0]); err != nil {
		return err
	}
	src, err := matarg.Read(cmd.Context(), args[0])
	if err != nil {
		return err
	}
	conversion := job.Conversion{Mode: f.mode, SaturateGiven: cmd.Flags().Changed("saturate"), Profile: f.profile, Options: cvt.Options{Workers: f.workers}}
	mode, err := conversion.ModeOf(f.to, src.Type())
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("valid") {
		if err := src.CheckValid(f.valid.rows, f.valid.cols); err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		conversion.Valid = &ascend.Region{Rows: f.valid.rows, Cols: f.valid.cols}
	}
	if f.counts {
		conversion.Options.Counts = &cvt.Counts{}
	}
	r := convertReport{f.output, array(src.Shape), src.Type().Unpacked(), f.to, round.Resolve(f.to, src.Type(), mode.Rounding), mode.Saturate, conversion.Options.Counts, []string{}}
	dst, err := lowp.NewMatrix(f.to.Packed(), src.Rows(), src.Cols())
	if err != nil {
		return fmt.Errorf("the result: %w", err)
	}
	if err := conversion.Run(cmd.Context(), accel.CPU(), dst, src.Matrix); err != nil {
		return err
	}
	if err := (matarg.Array{Matrix: dst, Name: src.Name, Shape: src.Shape}).Save(cmd.Context(), f.output); err != nil {
		return err
	}
	if matarg.MayBeCodes(cmd.Context(), args[0]) {
		r.Warnings = warn(cmd, "IN was taken as integers; if it holds codes, add :TYPE to the argument")
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "%s %v to %v, rounding %v, saturate %v\n", shapeText(r.Shape), r.From, r.To, r.Rounding, r.Saturate)
		if c := r.Counts; c != nil {
			fmt.Fprintf(w, "inexact %d, overflow %d, underflow %d, NaN %d\n", c.Inexact, c.Overflow, c.Underflow, c.NaN)
		}
	})
}
