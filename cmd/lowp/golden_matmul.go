package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

type goldenMatmulFlags struct {
	m      golden.Matmul
	both   golden.MatmulOperand // what A and B have unless their own flags say otherwise
	chip   chipFlags
	preset func(fp8 lowp.Type) ([]golden.Matmul, error)
	cases  []string
	fnuz   bool
	list   bool
	output string
}

// presetFlags are the flags that can go with --preset. The first three need it.
var presetFlags = []string{"case", "fnuz", "list", "preset", "seed", "accumulate", "promote", "split-k", "split-align", "c-after", "output", "json"}

func newGoldenMatmulCommand() *cobra.Command {
	var f goldenMatmulFlags
	cmd := &cobra.Command{
		Use:   "matmul {-m M -n N -k K --type TYPE | --preset pingpong} -o DIR",
		Short: "Write the inputs and the result of a matrix product",
		Long: `Matmul draws the inputs of D = alpha*A*B + beta*C + bias from a seed, and writes
them to a folder as raw little-endian files, with D as golden.bin and a
manifest.json that has the parameters and checksums. A is MxK and B is KxN.

An operand's type is plain (bf16, e4m3, ...) or block-scaled (mxfp8, mxfp4,
nvfp4, ...). A layout applies to the matrix as stored; see 'lowp layout --help'.

Fills, with their default numbers:
  uniform:-1:1  normal:0:1  integer:-2:2  constant:1  identity
  spread:-4:4   uniform times a power of two that differs from block to block
  codes         every finite code, equally likely`,
		Example: `  lowp golden matmul -m 100 -n 64 -k 160 --type mxfp8 --trans-b -o case
  lowp golden matmul -m 48 -n 80 -k 96 --type mxfp4 --pad-k 64 --a-layout nz --b-layout zn \
      --a-scale-layout scale-zz --b-scale-layout scale-nn --out-layout nz-acc -o ascend
  lowp golden matmul --preset pingpong --fnuz --case fp8_300x4096x4096 -o amd`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.output, "output", "o", "", "the `DIR` to write in")
	flags.IntVarP(&f.m.M, "m", "m", 0, "rows of A and D")
	flags.IntVarP(&f.m.N, "n", "n", 0, "columns of B and D")
	flags.IntVarP(&f.m.K, "k", "k", 0, "columns of A and rows of B")
	operandTypeFlag(cmd, &f.both, "type", "the type of A and B, plain or block-scaled")
	parsedFlag(cmd, &f.both.Fill, golden.ParseFill, "fill", "FILL", "the values of A and B (default: spread if block-scaled, codes for FP4 and FP6, integer for integers, else uniform)")
	flags.Uint64Var(&f.m.Seed, "seed", 0, "the seed of the fills")
	parsedFlag(cmd, &f.both.Rule, mx.ParseRule, "rule", "RULE", "MX scales: floor (default), ceil, rceil or even")
	parsedFlag(cmd, &f.both.Recipe, mx.ParseRecipe, "recipe", "RECIPE", "NVFP4: modelopt (default), torchao, compressed-tensors or single")
	matmulOperandFlags(cmd, &f.m.A, "A", "M", "KxM")
	matmulOperandFlags(cmd, &f.m.B, "B", "N", "NxK")
	flags.IntVar(&f.m.PadK, "pad-k", 0, "pad K with zeros to a multiple of this in the files of A, B and their scales")
	parsedFlag(cmd, &f.m.Alpha, parseFloat32, "alpha", "X", "the factor of A*B (default 1)")
	flags.Float32Var(&f.m.Beta, "beta", 0, "the factor of C; unless it is 0, write c.bin")
	flags.BoolVar(&f.m.Bias, "bias", false, "add a float32 bias to each column, and write bias.bin")
	parsedFlag(cmd, &f.m.CFill, golden.ParseFill, "c-fill", "FILL", "the values of C and the bias (default: A's fill if that is integer, else uniform)")
	typeFlag(cmd, &f.m.OutType, "out-type", "the type of C and D (default f32)")
	parsedFlag(cmd, &f.m.OutLayout, layout.ParseOrder, "out-layout", "LAYOUT", "the layout of C and D (default nd)")
	roundingFlag(cmd, &f.m.Rounding)
	flags.BoolVar(&f.m.Saturate, "saturate", false, "clamp D to the finite range of its type")
	parsedFlag(cmd, &f.m.Accumulate, gemm.ParseAccumulation, "accumulate", "NAME", "exact (default), or a chip such as h100")
	f.chip.register(cmd)
	epilogueFlag(cmd, &f.m.Epilogue)
	parsedFlag(cmd, &f.preset, parseMatmulPreset, "preset", "NAME", "write a suite, one folder a case: pingpong")
	flags.StringSliceVar(&f.cases, "case", nil, "write only the preset's cases with these `NAMES`")
	flags.BoolVar(&f.fnuz, "fnuz", false, "give the preset's FP8 cases e4m3fnuz inputs, for gfx942")
	flags.BoolVar(&f.list, "list", false, "print the preset's cases and write nothing")
	return cmd
}

func matmulOperandFlags(cmd *cobra.Command, o *golden.MatmulOperand, name, extent, transposed string) {
	letter := strings.ToLower(name)
	operandTypeFlag(cmd, o, letter+"-type", "--type for "+name+" alone")
	parsedFlag(cmd, &o.Fill, golden.ParseFill, letter+"-fill", "FILL", "--fill for "+name+" alone")
	parsedFlag(cmd, &o.Block, mx.ParseBlock, letter+"-block", extent+"xK", "the elements of "+name+" that share a scale (default: the format's own)")
	cmd.Flags().BoolVar(&o.Transpose, "trans-"+letter, false, "store "+name+" as "+transposed)
	parsedFlag(cmd, &o.Layout, layout.ParseOrder, letter+"-layout", "LAYOUT", "the layout of "+name+" (default nd)")
	cmd.Flags().IntVar(&o.C0, letter+"-c0", 0, "elements in a line of that layout (default: 32 bytes' worth)")
	parsedFlag(cmd, &o.ScaleLayout, layout.ParseOrder, letter+"-scale-layout", "LAYOUT", "the layout of "+name+"'s scales (default nd)")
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
			return 0, fmt.Errorf("%w, nor of the block-scaled %v", typeErr, mx.Formats())
		}
		return 0, nil
	}, name, "TYPE", usage)
}

func parseMatmulPreset(name string) (func(lowp.Type) ([]golden.Matmul, error), error) {
	if !strings.EqualFold(strings.ReplaceAll(name, "-", ""), "pingpong") {
		return nil, fmt.Errorf("%w: the only preset is pingpong", lowp.ErrOption)
	}
	return golden.PingPongCases, nil
}

func (f *goldenMatmulFlags) run(cmd *cobra.Command) error {
	if err := f.checkCombination(cmd.Flags()); err != nil {
		return usageError(cmd, err)
	}
	if err := f.chip.apply(cmd, &f.m.Accumulate); err != nil {
		return err
	}
	if f.preset != nil {
		return f.runPreset(cmd)
	}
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
		if o.Format == mx.NVFP4 || other.Format != mx.NVFP4 {
			o.Recipe = f.both.Recipe
		}
	}
	manifest, err := f.m.Write(cmd.Context(), f.output)
	if err != nil {
		return err
	}
	return report(cmd, manifest, func(w io.Writer) {
		for _, file := range manifest.Files {
			fmt.Fprintf(w, "%s\t%v\t%dx%d\t%v\t%d bytes\n", file.Name, file.Type, file.Rows, file.Cols, file.Layout, file.Bytes)
		}
	})
}

func (f *goldenMatmulFlags) checkCombination(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		switch i := slices.Index(presetFlags, flag.Name); {
		case f.preset != nil && i < 0:
			err = fmt.Errorf("--%s cannot go with --preset", flag.Name)
		case f.preset == nil && i >= 0 && i < 3:
			err = fmt.Errorf("--%s needs --preset", flag.Name)
		}
	})
	switch {
	case err != nil:
		return err
	case f.output == "" && !f.list:
		return errors.New("give the folder to write with -o")
	case f.preset != nil:
		return nil
	case !flags.Changed("m") || !flags.Changed("n") || !flags.Changed("k"):
		return errors.New("give -m, -n and -k, or --preset")
	case flags.Changed("c-fill") && !flags.Changed("beta") && !flags.Changed("bias"):
		return errors.New("--c-fill needs --beta or --bias")
	case !flags.Changed("type") && (!flags.Changed("a-type") || !flags.Changed("b-type")):
		return errors.New("give --type, or --a-type and --b-type")
	}
	return nil
}

func (f *goldenMatmulFlags) runPreset(cmd *cobra.Command) error {
	fp8 := lowp.E4M3
	if f.fnuz {
		fp8 = lowp.E4M3FNUZ
	}
	cases, err := f.preset(fp8)
	if err != nil {
		return err
	}
	for _, name := range f.cases {
		if !slices.ContainsFunc(cases, func(m golden.Matmul) bool { return m.Name == name }) {
			return fmt.Errorf("%w: the preset has no case %q; --list names them", lowp.ErrOption, name)
		}
	}
	cases = slices.DeleteFunc(cases, func(m golden.Matmul) bool { return cmd.Flags().Changed("case") && !slices.Contains(f.cases, m.Name) })
	if len(cases) == 0 {
		return usageError(cmd, errors.New("--case is empty"))
	}
	for i := range cases {
		cases[i].Seed, cases[i].Accumulate = f.m.Seed, f.m.Accumulate
	}
	text := func(w io.Writer) {
		for _, m := range cases {
			fmt.Fprintf(w, "%s\t%v\tM=%d\tN=%d\tK=%d\n", m.Name, m.A.Type, m.M, m.N, m.K)
		}
	}
	if f.list {
		return report(cmd, cases, text)
	}
	manifests, err := golden.WriteMatmuls(cmd.Context(), f.output, cases)
	if err != nil {
		return err
	}
	return report(cmd, manifests, text)
}
