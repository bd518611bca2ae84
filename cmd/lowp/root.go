package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
)

// commands returns every command of lowp.
func commands() []*cobra.Command {
	return []*cobra.Command{
		newCheckCommand(),
		newCompareCommand(),
		newConvertCommand(),
		newQuantizeCommand(),
		newDequantizeCommand(),
		newGemmCommand(),
		newIdentifyCommand(),
		newInspectCommand(),
		newBenchCommand(),
		newGoldenCommand(),
		newLayoutCommand(),
		newBanksCommand(),
		newCompletionCommand(),
	}
}

// The exit statuses.
const (
	exitOK       = 0
	exitMismatch = 1 // a comparison failed
	exitError    = 2 // bad usage or input, an unavailable back end, or an interruption
)

// errMismatch ends a command with exitMismatch and no further message. A
// command returns it after its report has said what differs.
var errMismatch = errors.New("the comparison failed")

var errInterrupted = errors.New("interrupted")

func newRootCommand() *cobra.Command {
	var version bool
	root := &cobra.Command{
		Use:   "lowp",
		Short: "Bit-exact low-precision conversion, quantisation and matrix products",
		Long: `lowp converts, quantises and multiplies matrices of FP8, FP6, FP4, BF16 and
block-scaled formats, with every bit defined.

A matrix argument is one of:
  FILE.npy                  FILE.npy:TYPE names the type of untyped codes
  FILE.safetensors:TENSOR   likewise .gguf, .npz, or a sharded checkpoint's folder
  FILE:TYPE:ROWSxCOLS       a raw little-endian file
Add [I] or [I,J] to pick one matrix of a stack, and [0:16] for a range of rows.
FILE may be a pipe, or - for standard input.

An output's extension picks its format: .npy, .safetensors, or raw for any other.
With -o -, -o -.npy or -o -.safetensors it goes to standard output, and the report
to standard error.

Types: f64 f32 f16 bf16 e4m3 e5m2 e4m3fnuz e5m2fnuz hif8 e2m3 e3m2 e2m1 e1m2 e8m0
e3m4 e4m3b11fnuz float8_e4m3 i4 u4 i8 u8 i16 u16 i32 u32 i64 u64, or their PyTorch,
safetensors and CANN names; or any small float by its fields, such as e6m9,
e3m0_finite or binary8p4se.

Exit status: 0 success, 1 a comparison failed, 2 bad usage or input, an
unavailable back end, or an interruption.`,
		Example: `  lowp convert x.npy --to e4m3 --saturate -o x.bin
  lowp quantize w.npy --to mxfp4 -o w.safetensors
  lowp gemm x.npy w.safetensors --trans-b -o y.npy
  lowp --version`,
		Args:              onlyCommands,
		PersistentPreRunE: begin,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if version {
				return printVersion(cmd)
			}
			return cmd.Help()
		},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().BoolVar(&version, "version", false, "print the version")
	root.PersistentFlags().Bool("json", false, "print the report as JSON")
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(commands()...)
	root.SetHelpCommand(newHelpCommand())
	root.InitDefaultHelpCmd()
	for _, cmd := range tree(root) {
		cmd.Flags().SortFlags = false
		completeFlags(cmd)
	}
	return root
}

// tree returns cmd and every command below it.
func tree(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, tree(sub)...)
	}
	return all
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetOut(stdout)
	root.SetErr(stderr)
	var in invocation
	cmd, err := dispatch(in.context(ctx), root, args)
	in.end()
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errMismatch):
		return exitMismatch
	case ctx.Err() != nil: // whatever else went wrong may only follow from that
		err = errInterrupted
	case errors.Is(err, errReaderGone):
		return exitError
	}
	message := strings.TrimPrefix(err.Error(), cmd.Name()+": ") // a package may have the command's name
	fmt.Fprintf(stderr, "%s: %s\n", cmd.CommandPath(), termtext.Escape(message))
	return exitError
}

// dispatch sees to what the flag parser would misread, and runs the command that args name.
func dispatch(ctx context.Context, root *cobra.Command, args []string) (*cobra.Command, error) {
	args = append([]string{}, args...) // never nil, which cobra takes for os.Args
	cmd, rest, _ := root.Find(args)
	if len(rest) == 0 || rest[0] != cobra.ShellCompRequestCmd {
		if err := checkDashes(cmd, args); err != nil {
			return cmd, err
		}
		shieldStandardInput(cmd, args)
	}
	if cmd.Name() == "inspect" {
		shieldNegatives(args)
	}
	root.SetArgs(args)
	return root.ExecuteContextC(ctx)
}
