package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// quantizerFlags adds the choices of a quantiser, but for its block.
func quantizerFlags(cmd *cobra.Command, opt *mx.Options) {
	ruleFlag(cmd, &opt.Rule)
	namedFlag(cmd, &opt.Recipe, mx.ParseRecipe, "profile", "RECIPE", "the library whose quantiser to match in every bit")
	parsedFlag(cmd, &opt.Recipe, mx.ParseRecipe, "recipe", "RECIPE", "the same as --profile")
	cmd.MarkFlagsMutuallyExclusive("profile", "recipe")
	cmd.Flags().BoolVar(&opt.Search, "search", false, "choose each block's scale by least squared error; the format stays the same")
	namedFlag(cmd, &opt.Rounding, lowp.ParseRounding, "round", "ROUNDING", "how the scaled elements are rounded, in place of the profile's way")
	parsedFlag(cmd, &opt.GlobalScale, parsePositiveFloat32, "global-scale", "X",
		"the scale of the whole tensor, for NVFP4 or --block tensor; it divides in NVFP4 under compressed-tensors, transformer-engine and flashinfer")
	parsedFlag(cmd, &opt.Amax, parsePositiveFloat32, "amax", "X", "work that scale out from this largest magnitude, and not from the tensor's own")
	cmd.MarkFlagsMutuallyExclusive("global-scale", "amax")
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
