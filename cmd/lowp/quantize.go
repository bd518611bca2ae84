package main

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func newQuantizeCommand() *cobra.Command {
	var f streamFlags
	var to checkpoint.Target
	cmd := &cobra.Command{
		Use:     "quantize IN --to FORMAT -o OUT",
		Aliases: []string{"quantise"},
		Short:   "Quantise a tensor, a file or a sharded checkpoint to a scaled format",
		Long: `Quantise to a block-scaled format, and report each tensor's size, signal-to-noise
ratio and share of clipped elements.

IN is one tensor, a file of tensors, or a checkpoint's folder. In a file or a folder
every float tensor of two dimensions or more is quantised, but for biases and
scales, and the rest is copied unchanged. Tensors that are already quantised are
quantised anew from their values. Data streams through in little memory.

With a --convention, or from GGUF to GGUF, the result is for other programs to load.
Only the layers that they take are quantised, the configuration says what was
written, and a model that they could not load is refused.

A .safetensors output records its format, so other commands read it with no flags.
A raw or .npy output holds the codes only, and needs --scales.`,
		Example: `  lowp quantize w.npy --to mxfp4 -o w.safetensors
  lowp quantize w.bin:bf16:512x4096 --to mxfp8 --rule rceil -o codes.bin --scales scales.bin
  lowp quantize model/ --to nvfp4 --search --convention compressed-tensors -o model-nvfp4/`,
		Args: exactArgs("IN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if to.Format == mx.NVFP4 && to.Convention == tensorio.CompressedTensors && (cmd.Flags().Changed("recipe") || cmd.Flags().Changed("profile")) && !to.Recipe.GlobalDivides() {
				return usageError(cmd, errors.New("NVFP4's global scale divides in compressed-tensors, so the recipe must match the convention"))
			}
			if isStandardOutput(f.output) && filepath.Ext(f.output) == "" && to.ScalesPath == "" {
				f.output = "-.safetensors" // raw bytes have no room for the scales
			}
			return f.stream(cmd, args[0], func(src *matarg.Source, opt checkpoint.Options) (checkpoint.Report, error) {
				if err := cmp.Or(matarg.CheckOutputs(matarg.Paths(cmd.Context(), args[0]), f.output, to.ScalesPath), src.CheckTyped()); err != nil {
					return checkpoint.Report{}, err
				}
				if src.Whole() {
					return checkpoint.Quantize(cmd.Context(), src.File, f.output, to, opt)
				}
				t, err := src.Selected()
				if err != nil {
					return checkpoint.Report{}, err
				}
				return checkpoint.QuantizeTensor(cmd.Context(), src.File, t, f.output, to, opt)
			})
		},
	}
	required(namedFlag(cmd, &to.Format, parseScaledFormat, "to", "FORMAT", "the format to quantise to"))
	quantizerFlags(cmd, &to.Options)
	recipeFlag(cmd, &to.Recipe)
	cmd.Flag("profile").Usage += " (default for NVFP4: the convention's, else modelopt)"
	seedFlag(cmd, &to.Seed, "stochastic rounding")
	parsedFlag(cmd, &to.Block, mx.ParseBlock, "block", "BLOCK", "the ROWSxCOLS that share a scale, such as 32x1 or 1x128, or tensor, row or column (default: the format's own)")
	byDefault("native", namedFlag(cmd, &to.Convention, tensorio.ParseConvention, "convention", "CONVENTION", "how safetensors names the parts"))
	listFlag(cmd, &to.Overrides, parseOverride, "override", "PATTERN=FORMAT", "another format for the tensors that match, as in '*.self_attn.*=scaled-e4m3/row'")
	cmd.Flags().BoolVar(&to.DynamicActivations, "dynamic-activations", false, "tell engines to quantise the inputs of FP8 layers to FP8 as they run")
	outputFlag(cmd, &to.ScalesPath, "scales", "FILE", "write the scales to a file of their own")
	f.register(cmd)
	return cmd
}

// parseOverride reads PATTERN=FORMAT or PATTERN=FORMAT/BLOCK.
func parseOverride(text string) (o checkpoint.Override, err error) {
	pattern, format, ok := strings.Cut(text, "=")
	if !ok || pattern == "" {
		return o, errors.New("it must be PATTERN=FORMAT or PATTERN=FORMAT/BLOCK")
	}
	format, block, hasBlock := strings.Cut(format, "/")
	o.Pattern = pattern
	if o.Format, err = parseScaledFormat(format); err == nil && hasBlock {
		o.Block, err = mx.ParseBlock(block)
	}
	return o, err
}
