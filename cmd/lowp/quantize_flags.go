package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// quantizerFlags adds the choices of a quantiser, but for its block.
func quantizerFlags(cmd *cobra.Command, opt *mx.Options) {
	ruleFlag(cmd, &opt.Rule)
	profileFlag(cmd, &opt.Recipe)
	cmd.Flags().BoolVar(&opt.Search, "search", false, "choose each block's scale by least squared error; the format stays the same")
	namedFlag(cmd, &opt.Rounding, lowp.ParseRounding, "round", "ROUNDING", "how the scaled elements are rounded, in place of the profile's way")
	parsedFlag(cmd, &opt.GlobalScale, parsePositiveFloat32, "global-scale", "X",
		"the scale of the whole tensor, for NVFP4 or --block tensor; it divides in NVFP4 under compressed-tensors, transformer-engine and flashinfer")
	parsedFlag(cmd, &opt.Amax, parsePositiveFloat32, "amax", "X", "work that scale out from this largest magnitude, and not from the tensor's own")
	cmd.MarkFlagsMutuallyExclusive("global-scale", "amax")
}

func profileFlag(cmd *cobra.Command, dst *mx.Recipe) *pflag.Flag {
	return namedFlag(cmd, dst, mx.ParseRecipe, "profile", "RECIPE", "the library whose quantiser to match in every bit")
}

// recipeFlag adds the first release's name for --profile, to the commands that had it.
func recipeFlag(cmd *cobra.Command, dst *mx.Recipe) *pflag.Flag {
	flag := parsedFlag(cmd, dst, mx.ParseRecipe, "recipe", "RECIPE", "the same as --profile")
	cmd.MarkFlagsMutuallyExclusive("profile", "recipe")
	return flag
}

// parsePositiveFloat32 refuses zero, which in the options stands for no value.
func parsePositiveFloat32(text string) (float32, error) {
	x, err := parseFloat32(text)
	if err != nil {
		return 0, err
	}
	if !(*x > 0) {
		return 0, fmt.Errorf("%w: %s is not a positive float32", lowp.ErrOption, text)
	}
	return *x, nil
}
