package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func newGoldenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "golden COMMAND",
		Short: "Write test inputs and the results that a kernel should give",
		Long: `Write a folder of inputs and expected results for a kernel's test. The
same command writes the same bytes on every machine. Check the kernel's output
with 'lowp check'.

The folder is made if need be. A second run replaces the files of the first, and
never changes any other file.`,
		Example: "  lowp golden matmul -m 100 -n 64 -k 96 --type mxfp8 -o case",
		Args:    onlyCommands,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usageError(cmd, errors.New("missing command tcvt, ltmatmul, matmul or quantize"))
		},
	}
	cmd.AddCommand(
		newGoldenTCVTCommand(),
		newGoldenLtMatmulCommand(),
		newGoldenMatmulCommand(),
		newGoldenQuantizeCommand(),
	)
	return cmd
}
