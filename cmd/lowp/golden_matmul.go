package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/mx"
)

type goldenMatmulFlags struct {
	m      golden.Matmul
	both   golden.MatmulOperand // what A and B have unless their own flags say otherwise
	chip   chipFlags
	groups groupFlags
	batch  int
	beta   *float32
	preset string
	cases  []string
	fnuz   bool
	list   bool
	output string
}

// presetFlags are the flags that can go with --preset. The first three need it.
var presetFlags = []string{"case", "fnuz", "list", "preset", "fill", "seed", "accumulate", "promote", "split-k", "split-align", "c-after", "output", "json"}

func newGoldenMatmulCommand() *cobra.Command {
	var f goldenMatmulFlags
	cmd := &cobra.Command{
		Use:   "matmul {-m M -n N -k K --type TYPE | --preset pingpong} -o DIR",
		Short: "Write the inputs and the result of a matrix product",
		Long: `Draw the inputs of D = alpha·A·B + beta·C + bias from a seed, and write
them to a folder as raw little-endian files, with D as golden.bin and a
manifest.json that has the parameters and checksums. A is MxK and B is KxN.

An operand's type is plain (bf16, e4m3, ...) or block-scaled (mxfp8, mxfp4,
nvfp4, ...). A layout applies to the matrix as stored; see 'lowp layout --help'.

Fills, with their default numbers:
  uniform:-1:1  normal:0:1  integer:-2:2  constant:1  identity
  spread:-4:4   uniform times a power of two that differs from block to block
  codes         every finite code, equally likely
  probe:24      nearly every code, yet every order of summation on an accumulator of
                so many bits gives the golden; FP8 on Ada and Hopper needs probe:14

With --groups, B, the bias and the column scales are stacks, and -m may be left out.
Integer operands with an integer D or bias, or with row or column scales, make an
integer product, whose sums are exact.`,
		Example: `  lowp golden matmul -m 100 -n 64 -k 160 --type mxfp8 --fill probe -o probe
  lowp golden matmul --groups 5,5,24 -n 64 -k 128 --type mxfp4 --trans-b --fill probe -o moe
  lowp golden matmul -m 32 -n 32 -k 256 --type i8 --bias --col-scale --out-type i8 -o int8
  lowp golden matmul -m 100 -n 64 -k 160 --type mxfp8 --trans-b -o case
  lowp golden matmul -m 48 -n 80 -k 96 --type mxfp4 --pad-k 64 --a-layout nz --b-layout zn \
      --a-scale-layout scale-zz --b-scale-layout scale-nn --out-layout nz-acc -o ascend
  lowp golden matmul --preset pingpong --fnuz --case fp8_128x4096x4096 -o amd
  lowp golden matmul --preset pingpong --list`,
		Args:              exactArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	countFlag(cmd, &f.m.M, "m", "rows of A and D")
	countFlag(cmd, &f.m.N, "n", "columns of B and D")
	countFlag(cmd, &f.m.K, "k", "columns of A and rows of B")
	operandTypeFlag(cmd, &f.both, "type", "the type of A and B, plain or block-scaled")
	parsedFlag(cmd, &f.both.Fill, golden.ParseFill, "fill", "FILL", "the values of A and B (default: spread if block-scaled, codes for FP4 and FP6, integer for integers, else uniform)")
	seedFlag(cmd, &f.m.Seed, "the fills")
	ruleFlag(cmd, &f.both.Rule)
	profileFlag(cmd, &f.both.Recipe)
	byDefault("modelopt", recipeFlag(cmd, &f.both.Recipe))
	matmulOperandFlags(cmd, &f.m.A, "A", "M", "KxM")
	matmulOperandFlags(cmd, &f.m.B, "B", "N", "NxK")
	countFlag(cmd, &f.m.PadK, "pad-k", "pad K with zeros to a multiple of N in the files of A, B and their scales")
	flags.BoolVar(&f.m.Poison, "poison", false, "fill the inputs' padding with NaNs and large values, so that a kernel that uses it fails")
	f.groups.register(cmd)
	countFlag(cmd, &f.batch, "batch", "N products of this shape, whose As and Ds lie one above the other")
	byDefault("1", parsedFlag(cmd, &f.m.Alpha, parseFloat32, "alpha", "X", "the factor of the product"))
	byDefault("0", parsedFlag(cmd, &f.beta, parseFloat32, "beta", "X", "the factor of C; unless it is 0, write c.bin"))
	flags.BoolVar(&f.m.Bias, "bias", false, "add a bias to each column, and write bias.bin")
	typeFlag(cmd, &f.m.BiasType, "bias-type", "the type of the bias (default: f32, or i32 in an integer product)")
	flags.BoolVar(&f.m.RowScale, "row-scale", false, "scale each row of the product, and write row_scale.bin")
	flags.BoolVar(&f.m.ColScale, "col-scale", false, "scale each column, and write col_scale.bin")
	flags.BoolVar(&f.m.ZeroPoint, "zero-point", false, "add a whole number to each column of an integer D, and write zero_point.bin")
	parsedFlag(cmd, &f.m.CFill, golden.ParseFill, "c-fill", "FILL", "the values of C and the bias (default: A's fill if that is integer, else uniform)")
	byDefault("f32", typeFlag(cmd, &f.m.OutType, "out-type", "the type of C and D"))
	byDefault("nd", layoutFlag(cmd, &f.m.OutLayout, "out-layout", "the layout of C and D"))
	roundingFlags(cmd, &f.m.Rounding, &f.m.Saturate)
	byDefault("exact", parsedFlag(cmd, &f.m.Accumulate, gemm.ParseAccumulation, "accumulate", "exact|CHIP", "how products are summed: exact, int32, or a chip such as h100"))
	f.chip.register(cmd)
	epilogueFlag(cmd, &f.m.Epilogue)
	parsedFlag(cmd, &f.preset, parseMatmulPreset, "preset", "pingpong", "write a suite, one folder a case")
	listFlag(cmd, &f.cases, parseName, "case", "CASE", "write only these cases of the preset")
	flags.BoolVar(&f.fnuz, "fnuz", false, "give the preset's FP8 cases e4m3fnuz inputs, for gfx942")
	flags.BoolVar(&f.list, "list", false, "print the preset's cases and write nothing")
	outputFlag(cmd, &f.output, "output", "DIR", "the folder to write in")
	return cmd
}

func matmulOperandFlags(cmd *cobra.Command, o *golden.MatmulOperand, name, extent, transposed string) {
	letter := strings.ToLower(name)
	operandTypeFlag(cmd, o, letter+"-type", "--type for "+name+" alone")
	parsedFlag(cmd, &o.Fill, golden.ParseFill, letter+"-fill", "FILL", "--fill for "+name+" alone")
	parsedFlag(cmd, &o.Block, mx.ParseBlock, letter+"-block", "BLOCK", "the "+extent+"xK elements of "+name+" that share a scale (default: the format's own)")
	cmd.Flags().BoolVar(&o.Transpose, "trans-"+letter, false, "store "+name+" as "+transposed)
	byDefault("nd", layoutFlag(cmd, &o.Layout, letter+"-layout", "the layout of "+name))
	countFlag(cmd, &o.C0, letter+"-c0", "elements in a line of that layout (default: 32 bytes' worth)")
	byDefault("nd", layoutFlag(cmd, &o.ScaleLayout, letter+"-scale-layout", "the layout of "+name+"'s scales"))
}

// operandTypeFlag adds a flag that sets either the Type or the Format of o.
func operandTypeFlag(cmd *cobra.Command, o *golden.MatmulOperand, name, usage string) {
	parsedFlag(cmd, &o.Type, func(text string) (lowp.Type, error) {
		t, typeErr := lowp.ParseType(text)
		if o.Format = 0; typeErr == nil {
			return t, nil
		}
		var formatErr error
		if o.Format, formatErr = mx.ParseFormat(text); formatErr != nil {
			return 0, fmt.Errorf("%w, nor of the block-scaled %s", typeErr, strings.Join(choices("FORMAT"), ", "))
		}
		return 0, nil
	}, name, "TYPE|FORMAT", usage)
}

type matmulReport struct {
	Output string `json:"output"`
	golden.MatmulManifest
}

func (f *goldenMatmulFlags) run(cmd *cobra.Command) error {
	if err := f.checkCombination(cmd.Flags()); err != nil {
		return usageError(cmd, err)
	}
	if err := f.chip.apply(cmd, &f.m.Accumulate); err != nil {
		return err
	}
	if f.preset != "" {
		return f.runPreset(cmd)
	}
	if err := f.placeGroups(cmd); err != nil {
		return err
	}
	f.m.Beta = *f.beta
	operands := []*golden.MatmulOperand{&f.m.A, &f.m.B}
	for _, o := range operands {
		if o.Type == 0 && o.Format == 0 {
			o.Type, o.Format = f.both.Type, f.both.Format
		}
		o.Fill = cmp.Or(o.Fill, f.both.Fill)
	}
	// A rule or a recipe goes to the operands that take one. If neither does, both get it, to refuse it.
	for i, o := range operands {
		other := operands[1-i]
		if o.Format.Scale() == lowp.E8M0 || other.Format.Scale() != lowp.E8M0 {
			o.Rule = f.both.Rule
		}
		if o.Format == mx.NVFP4 || other.Format != mx.NVFP4 && (o.Format != 0 || other.Format == 0) {
			o.Recipe = f.both.Recipe
		}
	}
	manifest, err := f.m.Write(cmd.Context(), f.output)
	if err != nil {
		return err
	}
	warn(cmd, f.m.Warnings()...)
	return report(cmd, matmulReport{f.output, manifest}, func(w io.Writer) {
		for _, file := range manifest.Files {
			shape := []int{file.Batch, file.Rows, file.Cols}
			fmt.Fprintf(w, "%s\t%v\t%s\t%v\t%d bytes\n", file.Name, file.Type, shapeText(shape[1-min(file.Batch, 1):]), file.Layout, file.Bytes)
		}
	})
}

// placeGroups gives the case its groups, and its M if they imply that.
func (f *goldenMatmulFlags) placeGroups(cmd *cobra.Command) (err error) {
	switch given := cmd.Flags().Changed; {
	case given("batch") && (f.groups.given() || f.batch < 1 || f.batch > maxGroups || f.m.M > math.MaxInt32/f.batch):
		return usageError(cmd, fmt.Errorf("--batch takes no other groups, and is from 1 to %d with fewer than 2^31 rows in all", maxGroups))
	case given("batch"):
		f.m.Groups, f.m.M = &golden.Groups{Counts: slices.Repeat([]int{f.m.M}, f.batch)}, f.batch*f.m.M
		return nil
	case !given("m"):
		f.m.M = -1
	}
	f.m.Groups, f.m.M, err = f.groups.placed(cmd.Context(), f.m.M)
	return err
}

func (f *goldenMatmulFlags) checkCombination(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		switch i := slices.Index(presetFlags, flag.Name); {
		case f.preset != "" && i < 0:
			err = fmt.Errorf("--%s cannot go with --preset", flag.Name)
		case f.preset == "" && i >= 0 && i < 3:
			err = fmt.Errorf("--%s needs --preset", flag.Name)
		}
	})
	switch {
	case err != nil:
		return err
	case f.output == "" && !f.list:
		return errors.New("missing --output DIR")
	case f.preset != "":
		return nil
	case !flags.Changed("m") && !f.groups.given() || !flags.Changed("n") || !flags.Changed("k"):
		return errors.New("give -m, -n and -k, or --preset")
	case flags.Changed("c-fill") && !flags.Changed("beta") && !flags.Changed("bias"):
		return errors.New("--c-fill needs --beta or --bias")
	case !flags.Changed("type") && (!flags.Changed("a-type") || !flags.Changed("b-type")):
		return errors.New("give --type, or --a-type and --b-type")
	}
	return nil
}
