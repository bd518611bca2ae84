package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// parsedValue is a flag whose text goes through a function.
type parsedValue struct {
	set        func(string) error
	kind, text string
	isOutput   bool
}

func (v *parsedValue) Type() string   { return v.kind }
func (v *parsedValue) String() string { return v.text }

func (v *parsedValue) Set(text string) error {
	v.text = strings.TrimPrefix(text, shield)
	return v.set(v.text)
}

// parsedFlag adds a flag that parse reads into dst. kind is the placeholder in the
// help, and picks the words of completion from [choices]. A name of one letter is
// also the short form.
func parsedFlag[T any](cmd *cobra.Command, dst *T, parse func(string) (T, error), name, kind, usage string) *pflag.Flag {
	short := ""
	if len(name) == 1 || name == "output" {
		short = name[:1]
	}
	return cmd.Flags().VarPF(&parsedValue{kind: kind, set: func(text string) (err error) {
		*dst, err = parse(text)
		return err
	}}, name, short, usage)
}

// byDefault gives a flag its value and the help its default, so that the two agree.
func byDefault(text string, flag *pflag.Flag) {
	cobra.CheckErr(flag.Value.Set(text))
	flag.DefValue = text
}

// required makes it an error to leave a flag out.
func required(flag *pflag.Flag) {
	flag.Annotations = map[string][]string{cobra.BashCompOneRequiredFlag: {"true"}}
}

func isRequired(flag *pflag.Flag) bool { return flag.Annotations[cobra.BashCompOneRequiredFlag] != nil }

// listFlag adds a flag that takes items between commas, and may be repeated.
func listFlag[T any](cmd *cobra.Command, dst *[]T, parse func(string) (T, error), name, kind, usage string) {
	parsedFlag(cmd, dst, func(list string) ([]T, error) {
		items := *dst
		for text := range strings.SplitSeq(list, ",") {
			item, err := parse(text)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}, name, kind+listSuffix, usage)
}

const listSuffix = ",..."

// namedFlag is [parsedFlag] with the names of kind at the end of its help.
func namedFlag[T any](cmd *cobra.Command, dst *T, parse func(string) (T, error), name, kind, usage string) *pflag.Flag {
	return parsedFlag(cmd, dst, parse, name, kind, fmt.Sprintf("%s: %s", usage, strings.Join(choices(kind), ", ")))
}

// typeFlag adds a flag that names an element type.
func typeFlag(cmd *cobra.Command, dst *lowp.Type, name, usage string) *pflag.Flag {
	return parsedFlag(cmd, dst, parseElementType, name, "TYPE", usage)
}

// layoutFlag adds a flag that names a layout.
func layoutFlag(cmd *cobra.Command, dst *layout.Order, name, usage string) *pflag.Flag {
	return parsedFlag(cmd, dst, layout.ParseOrder, name, "LAYOUT", usage)
}

// countFlag adds a flag whose value is a whole number that is not negative.
func countFlag(cmd *cobra.Command, dst *int, name, usage string) *pflag.Flag {
	return parsedFlag(cmd, dst, parseCount, name, "N", usage)
}

// sizeFlag adds a ROWSxCOLS flag.
func sizeFlag(cmd *cobra.Command, dst *size, name, usage string) *pflag.Flag {
	return parsedFlag(cmd, dst, parseSize, name, "ROWSxCOLS", usage)
}

// fileFlag adds a flag that names a FILE, a DIR, a PATH to either, or a MATRIX.
func fileFlag(cmd *cobra.Command, dst *string, name, kind, usage string) *pflag.Flag {
	return parsedFlag(cmd, dst, parseName, name, kind, usage)
}

// outputFlag adds a flag that names something to write.
func outputFlag(cmd *cobra.Command, dst *string, name, kind, usage string) *pflag.Flag {
	flag := parsedFlag(cmd, dst, parseOutput, name, kind, usage)
	flag.Value.(*parsedValue).isOutput = true
	return flag
}

// roundingFlags adds --round and --saturate.
func roundingFlags(cmd *cobra.Command, rounding *lowp.Rounding, saturate *bool) {
	namedFlag(cmd, rounding, lowp.ParseRounding, "round", "ROUNDING", "in place of the type's own rounding")
	cmd.Flags().BoolVar(saturate, "saturate", false, "clamp what is out of range, infinities included")
}

// seedFlag adds --seed.
func seedFlag(cmd *cobra.Command, dst *uint64, of string) {
	byDefault("0", parsedFlag(cmd, dst, parseUint64, "seed", "N", "the seed of "+of))
}

// modeFlags adds --round, --saturate and --seed.
func modeFlags(cmd *cobra.Command, dst *lowp.Mode) {
	roundingFlags(cmd, &dst.Rounding, &dst.Saturate)
	seedFlag(cmd, &dst.Seed, "stochastic rounding")
}

// workersFlag adds --workers.
func workersFlag(cmd *cobra.Command, dst *int) {
	countFlag(cmd, dst, "workers", "the most goroutines to use (default: enough for every core)")
}

// ruleFlag adds --rule.
func ruleFlag(cmd *cobra.Command, dst *mx.Rule) {
	byDefault("floor", namedFlag(cmd, dst, mx.ParseRule, "rule", "RULE", "how an MX scale is chosen"))
}

// epilogueFlag adds --epilogue.
func epilogueFlag(cmd *cobra.Command, dst *gemm.Epilogue) {
	byDefault("once", parsedFlag(cmd, dst, gemm.ParseEpilogue, "epilogue", "EPILOGUE", "once; cshuffle to round before C and the bias and again after; col-first for the column scale before the row's; or Ascend's packed-scale"))
}

// paddingFlags adds the flags that vary a tiled layout.
func paddingFlags(cmd *cobra.Command, dst *layout.Options) {
	countFlag(cmd, &dst.C0, "c0", "elements in a line of nz, zn, zz or nn (default: 32 bytes' worth)")
	countFlag(cmd, &dst.PadRows, "pad-rows", "the rows are first padded to a multiple of N, such as 64 for K")
	countFlag(cmd, &dst.PadCols, "pad-cols", "the columns are first padded to a multiple of N")
}

// scalingFlags adds the flags that give the codes in an argument their scales.
func scalingFlags(cmd *cobra.Command, dst *matarg.Scaling, prefix, arg string) {
	dst.Prefix = prefix
	fileFlag(cmd, &dst.Scales, prefix+"scales", "MATRIX", "the scales, if "+arg+" holds only codes")
	parsedFlag(cmd, &dst.Block, mx.ParseBlock, prefix+"block", "BLOCK", "the ROWSxCOLS of "+arg+" that share a scale (default: from the scales' shape)")
	parsedFlag(cmd, &dst.Global, parseFloat32, prefix+"global-scale", "X", "NVFP4's multiplier for all of "+arg)
	parsedFlag(cmd, &dst.Divisor, parseFloat32, prefix+"global-divisor", "X", "NVFP4's divisor for all of "+arg)
}
