package main

import (
	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/mx"
)

func newDequantizeCommand() *cobra.Command {
	var f streamFlags
	var to checkpoint.Decoding
	var scaling matarg.Scaling
	cmd := &cobra.Command{
		Use:     "dequantize IN -o OUT",
		Aliases: []string{"dequantise"},
		Short:   "Decode a tensor, a file or a sharded checkpoint to plain floats",
		Long: `Apply scales and write the values, as float32 unless --to says otherwise.

IN is one tensor, a file of tensors, or a checkpoint's folder. In a file or a folder
every scaled tensor and every float of 8 bits or fewer is decoded, and the rest is
copied unchanged. The SQNR in the report is that of rounding to the type of --to.`,
		Example: `  lowp dequantize model.gguf:blk.0.ffn_up.weight -o w.npy
  lowp dequantize codes.bin:e2m1:512x4096 --scales scales.bin:e8m0:512x128 -o w.npy
  lowp dequantize model-fp8/ --to bf16 -o model-bf16/`,
		Args: exactArgs("IN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.stream(cmd, args[0], func(src *matarg.Source, opt checkpoint.Options) (checkpoint.Report, error) {
				if err := matarg.CheckOutputs(matarg.Paths(cmd.Context(), args[0], scaling.Scales), f.output); err != nil {
					return checkpoint.Report{}, err
				}
				if src.Whole() && !scaling.Given() {
					return checkpoint.Dequantize(cmd.Context(), src.File, f.output, to, opt)
				}
				t, err := src.Selected()
				if err == nil && scaling.Given() {
					var m lowp.Operand
					if m, err = scaling.Operand(cmd.Context(), src, false); err == nil {
						to.Scaled = new(m.(mx.Matrix))
					}
				}
				if err != nil {
					return checkpoint.Report{}, err
				}
				return checkpoint.DequantizeTensor(cmd.Context(), src.File, t, f.output, to, opt)
			})
		},
	}
	byDefault("f32", typeFlag(cmd, &to.Type, "to", "the type to write"))
	modeFlags(cmd, &to.Mode)
	scalingFlags(cmd, &scaling, "", "IN")
	f.register(cmd)
	return cmd
}
