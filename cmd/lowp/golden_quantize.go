package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/mx"
)

type goldenQuantizeFlags struct {
	q             golden.Quantize
	opt           mx.Options
	shape         size
	groups        groupFlags
	input, output string
}

func newGoldenQuantizeCommand() *cobra.Command {
	var f goldenQuantizeFlags
	cmd := &cobra.Command{
		Use:     "quantize --to FORMAT [--shape ROWSxCOLS | --input MATRIX] -o DIR",
		Aliases: []string{"quantise"},
		Short:   "Write the input and the result of a quantiser",
		Long: `Write an input as x.bin, and what a quantising kernel should make of it as
codes.bin and scales.bin, raw and little-endian, with a manifest.json. NVFP4 adds
global.bin and amax.bin, and an asymmetric format zero_points.bin.

The default input has blocks of ties, of zeros, of tiny and of huge values, blocks
on which the scale rules disagree, and NaN and infinity where the profile defines
a result for those. --input quantises a matrix of your own instead.

With --groups, blocks of 32x1 start afresh in each group, and the scales are stored
as Ascend's grouped quantiser stores them.

Give 'lowp check' the case and a folder with the kernel's files under the same
names. If they are wrong, it names the rule, profile or rounding that they follow.`,
		Example: `  lowp golden quantize --to mxfp4 --profile ascend --scale-layout scale-a-nd -o case
  lowp golden quantize --to nvfp4 --profile transformer-engine --transpose --hadamard -o te
  lowp golden quantize --to mxfp8 --shape 160x64 --groups 40,40,160 -o grouped
  lowp golden quantize --to scaled-u8 --input w.npy -o asymmetric`,
		Args:              exactArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	required(namedFlag(cmd, &f.q.Format, parseScaledFormat, "to", "FORMAT", "the format to quantise to, as mx-TYPE, scaled-TYPE or by name"))
	byDefault("64x256", sizeFlag(cmd, &f.shape, "shape", "the shape of the input"))
	byDefault("bf16", typeFlag(cmd, &f.q.InType, "in-type", "the type of the input: bf16, f16 or f32"))
	parsedFlag(cmd, &f.q.Fill, golden.ParseFill, "fill", "FILL", "draw the input as 'lowp golden matmul' does, in place of the hard blocks")
	flags.BoolVar(&f.q.Finite, "finite", false, "leave NaN and infinity out of the input")
	seedFlag(cmd, &f.q.Seed, "the input and of stochastic rounding")
	fileFlag(cmd, &f.input, "input", "MATRIX", "use this input, and draw none")
	parsedFlag(cmd, &f.q.Block, mx.ParseBlock, "block", "BLOCK", "the ROWSxCOLS that share a scale, such as 32x1 or 1x128, or tensor, row or column (default: the format's own)")
	quantizerFlags(cmd, &f.opt)
	flags.BoolVar(&f.q.Asymmetric, "asymmetric", false, "give each block of integers a zero point, as unsigned ones always have")
	flags.BoolVar(&f.q.Transpose, "transpose", false, "quantise the transpose of the input")
	flags.BoolVar(&f.q.Hadamard, "hadamard", false, "first rotate each 16 elements of a row as TransformerEngine does, and write them as rotated.bin")
	f.groups.registerLists(cmd)
	layoutFlag(cmd, &f.q.ScaleLayout, "scale-layout", "the layout of the scales (default: nd, or scale-b-nd with --groups)")
	required(outputFlag(cmd, &f.output, "output", "DIR", "the folder to write in"))
	return cmd
}

type goldenQuantizeReport struct {
	Output string `json:"output"`
	golden.QuantizeManifest
}

func (f *goldenQuantizeFlags) run(cmd *cobra.Command) (err error) {
	q := f.q
	q.Rows, q.Cols = f.shape.rows, f.shape.cols
	q.Rule, q.Recipe, q.Rounding, q.Amax, q.GlobalScale, q.Search = f.opt.Rule, f.opt.Recipe, f.opt.Rounding, f.opt.Amax, f.opt.GlobalScale, f.opt.Search
	if f.input != "" {
		if slices.ContainsFunc([]string{"shape", "in-type", "fill", "finite"}, cmd.Flags().Changed) {
			return usageError(cmd, errors.New("--input cannot go with --shape, --in-type, --fill or --finite"))
		}
		if err := matarg.CheckOutputFolder(cmd.Context(), f.output, f.input); err != nil {
			return err
		}
		if q.Input, err = matarg.ReadMatrix(cmd.Context(), f.input); err != nil {
			return err
		}
	}
	if q.Groups, _, err = f.groups.placed(cmd.Context(), -1); err != nil {
		return err
	}
	manifest, err := q.Write(cmd.Context(), f.output)
	if err != nil {
		return err
	}
	return report(cmd, goldenQuantizeReport{f.output, manifest}, func(w io.Writer) {
		for _, file := range manifest.Files {
			fmt.Fprintf(w, "%s\t%v\t%dx%d\t%v\t%d bytes\n", file.Name, file.Type, file.Rows, file.Cols, file.Layout, file.Bytes)
		}
	})
}
