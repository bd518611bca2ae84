package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/matarg"
	"github.com/lowp/lowp/mx"
)

// parsedValue is a flag whose text goes through a Parse function.
type parsedValue[T any] struct {
	dst   *T
	parse func(string) (T, error)
	kind  string
	text  string
}

func (v *parsedValue[T]) Type() string   { return v.kind }
func (v *parsedValue[T]) String() string { return v.text }

func (v *parsedValue[T]) Set(text string) error {
	value, err := v.parse(text)
	if err == nil {
		*v.dst, v.text = value, text
	}
	return err
}

// parsedFlag adds a flag that parse reads into dst. What dst holds is the
// default, which usage should state; kind is the placeholder in the help.
func parsedFlag[T any](cmd *cobra.Command, dst *T, parse func(string) (T, error), name, kind, usage string) {
	cmd.Flags().Var(&parsedValue[T]{dst: dst, parse: parse, kind: kind}, name, usage)
}

// typeFlag adds a flag that names an element type.
func typeFlag(cmd *cobra.Command, dst *lowp.Type, name, usage string) {
	parsedFlag(cmd, dst, lowp.ParseType, name, "TYPE", usage)
}

// roundingFlag adds --round.
func roundingFlag(cmd *cobra.Command, dst *lowp.Rounding) {
	parsedFlag(cmd, dst, lowp.ParseRounding, "round", "MODE",
		"rounding: rne, rna, rtz, rup, rdn, odd, hybrid or stochastic (default: the type's own)")
}

// size is the value of a ROWSxCOLS flag.
type size struct{ rows, cols int }

func parseSize(text string) (size, error) {
	shape, err := matarg.ParseShape(text)
	if err != nil {
		return size{}, err
	}
	if len(shape) != 2 {
		return size{}, fmt.Errorf("%w: %q is not ROWSxCOLS", lowp.ErrShape, text)
	}
	return size{shape[0], shape[1]}, nil
}

// sizeFlag adds a ROWSxCOLS flag.
func sizeFlag(cmd *cobra.Command, dst *size, name, usage string) {
	parsedFlag(cmd, dst, parseSize, name, "ROWSxCOLS", usage)
}

// outputFlag adds the required -o.
func outputFlag(cmd *cobra.Command, dst *string, usage string) {
	cmd.Flags().StringVarP(dst, "output", "o", "", usage)
	requireFlags(cmd, "output")
}

// requireFlags makes it an error to leave out flags that cmd already has.
func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// modeFlags adds --round, --saturate and --seed.
func modeFlags(cmd *cobra.Command, dst *lowp.Mode) {
	roundingFlag(cmd, &dst.Rounding)
	cmd.Flags().BoolVar(&dst.Saturate, "saturate", false, "clamp what is out of range, infinities included")
	cmd.Flags().Uint64Var(&dst.Seed, "seed", 0, "the seed of stochastic rounding")
}

// workersFlag adds --workers.
func workersFlag(cmd *cobra.Command, dst *int) {
	cmd.Flags().IntVar(dst, "workers", 0, "the most goroutines to use (default: enough for every core)")
}

// scalingFlags adds the flags that give the codes in an argument their scales.
func scalingFlags(cmd *cobra.Command, dst *matarg.Scaling, prefix, arg string) {
	cmd.Flags().StringVar(&dst.Scales, prefix+"scales", "", "the `MATRIX` of scales, if "+arg+" holds only codes")
	parsedFlag(cmd, &dst.Block, mx.ParseBlock, prefix+"block", "ROWSxCOLS", "the elements of "+arg+" that share a scale (default: from the scales' shape)")
	parsedFlag(cmd, &dst.Global, parseFloat32, prefix+"global-scale", "X", "NVFP4's multiplier for all of "+arg)
	parsedFlag(cmd, &dst.Divisor, parseFloat32, prefix+"global-divisor", "X", "NVFP4's divisor for all of "+arg)
}

// parseFloat32 returns a pointer, so that a flag that is left out stays nil.
func parseFloat32(text string) (*float32, error) {
	x, err := strconv.ParseFloat(text, 32)
	if err != nil {
		return nil, fmt.Errorf("%w: %q is not a float32", lowp.ErrValue, text)
	}
	return new(float32(x)), nil
}
