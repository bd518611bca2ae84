package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/internal/parallel"
)

// An invocation is what the root sets up for whichever command runs: the progress
// bar, inputs and outputs that are pipes, and the warnings so far.
type invocation struct {
	meter    *meter // nil unless standard error is a terminal
	warnings []string
	undo     []func()
}

type invocationKey struct{}

// invocationOf returns an empty invocation for a command that [execute] did not start.
func invocationOf(cmd *cobra.Command) *invocation {
	if in, ok := cmd.Context().Value(invocationKey{}).(*invocation); ok {
		return in
	}
	return &invocation{}
}

// begin runs after the flags are parsed and before the command.
func begin(cmd *cobra.Command, _ []string) error {
	if err := checkRequired(cmd); err != nil {
		return err
	}
	in, ctx := invocationOf(cmd), cmd.Context()
	if err := in.prepareOutputs(cmd); err != nil {
		return err
	}
	if stderr := cmd.ErrOrStderr(); isTerminal(stderr) {
		in.meter = startMeter(stderr, cmd.Name())
		in.undo = append(in.undo, in.meter.stop)
		cmd.SetOut(meteredWriter{cmd.OutOrStdout(), in.meter})
		cmd.SetErr(meteredWriter{stderr, in.meter})
		ctx = parallel.Watch(ctx, in.meter.watch)
	}
	inputs := &matarg.Session{Stdin: cmd.InOrStdin(), Warn: func(warnings ...string) { warn(cmd, warnings...) }}
	in.undo = append(in.undo, inputs.Close)
	cmd.SetContext(inputs.Context(ctx))
	return nil
}

func (in *invocation) end() {
	for _, undo := range in.undo {
		undo()
	}
}

func (in *invocation) context(parent context.Context) context.Context {
	return context.WithValue(parent, invocationKey{}, in)
}

// prepareOutputs warns of misleading names, and connects an output that is standard
// output. The report then goes to standard error.
func (in *invocation) prepareOutputs(cmd *cobra.Command) error {
	var piped []string
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		switch value, _ := flag.Value.(*parsedValue); {
		case value == nil || !value.isOutput:
		case isStandardOutput(value.text):
			piped = append(piped, value.text)
		case value.kind != "DIR" && slices.Contains(foreignExtensions, strings.ToLower(filepath.Ext(value.text))) && flag.Name != "png":
			warn(cmd, fmt.Sprintf("%s gets raw little-endian bytes, whatever its name says; for a file with a header, name it .npy or .safetensors", value.text))
		}
	})
	switch {
	case len(piped) == 0:
		return nil
	case len(piped) > 1:
		return usageError(cmd, errors.New("only one output can be standard output"))
	case isDash(piped[0]) && isTerminal(cmd.OutOrStdout()):
		return errors.New("the output is binary and standard output is a terminal; redirect it, or name a file")
	}
	for _, name := range append(piped, dashes...) { // the command may pick a format for a bare dash
		in.undo = append(in.undo, outfile.Redirect(name, cmd.OutOrStdout()))
	}
	cmd.SetOut(cmd.ErrOrStderr())
	return nil
}

// foreignExtensions promise text, or a container that lowp does not write.
var foreignExtensions = strings.Fields(`.csv .tsv .txt .hex .json .jsonl .yaml .md .xlsx .parquet .arrow
	.pt .pth .ckpt .pkl .pickle .h5 .hdf5 .mat .onnx .pb .ggml .sft .st .safetensor .np .numpy .png .gz .bz2 .xz .zst .zip .tar`)

// dashes are the names of standard output. An extension picks the format, as for a file.
var dashes = []string{"-", "-.npy", "-.safetensors", "-.gguf"}

func isDash(path string) bool { return slices.Contains(dashes, path) }

// isStandardOutput also knows the system's names for it. A device, such as /dev/null,
// can take both an output and the report.
func isStandardOutput(path string) bool {
	if isDash(path) || path == "/dev/stdout" || path == "/dev/fd/1" {
		return true
	}
	out, err := os.Stat(path)
	stdout, stdoutErr := os.Stdout.Stat()
	return err == nil && stdoutErr == nil && os.SameFile(out, stdout) && out.Mode()&os.ModeDevice == 0
}
