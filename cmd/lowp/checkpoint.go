package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
)

// streamFlags are the flags that quantize and dequantize share.
type streamFlags struct {
	output string
	opt    checkpoint.Options
}

func (f *streamFlags) register(cmd *cobra.Command) {
	output := outputFlag(cmd, &f.output, "output", "PATH", "the file to write, or an empty folder for a sharded checkpoint")
	required(output)
	cmd.Flags().BoolVar(&f.opt.DryRun, "dry-run", false, "list what would be done and the size that would result, and write nothing; -o may be left out")
	// This runs once the flags are parsed, and before the required ones are looked for.
	cmd.Args = cobra.MatchAll(func(*cobra.Command, []string) error {
		if f.opt.DryRun {
			delete(output.Annotations, cobra.BashCompOneRequiredFlag)
		}
		return nil
	}, cmd.Args)
	listFlag(cmd, &f.opt.Include, parseName, "include", "PATTERN", "convert only the tensors that match, such as '*.mlp.*'")
	listFlag(cmd, &f.opt.Exclude, parseName, "exclude", "PATTERN", "copy the tensors that match unchanged")
	listFlag(cmd, &f.opt.Drop, parseName, "drop", "PATTERN", "leave out the tensors that match")
	workersFlag(cmd, &f.opt.Workers)
}

// stream opens arg, runs a conversion, and prints its table.
func (f *streamFlags) stream(cmd *cobra.Command, arg string, convert func(*matarg.Source, checkpoint.Options) (checkpoint.Report, error)) error {
	src, err := matarg.Open(cmd.Context(), arg)
	if err != nil {
		return err
	}
	r, err := convert(src, f.opt)
	if err := errors.Join(err, src.Close()); err != nil {
		return err
	}
	return printCheckpoint(cmd, r)
}

// qualityCells returns the columns SQNR and CLIPPED.
func qualityCells(q *checkpoint.Quality) string {
	if q == nil {
		return "-\t-"
	}
	return fmt.Sprintf("%.2f dB\t%.3g%%", q.SQNR, 100*q.ClippedShare)
}

func noteOf(r checkpoint.Result) string {
	switch {
	case r.Note == "" && r.GlobalScale != 0:
		return fmt.Sprint("global scale ", r.GlobalScale)
	case r.Note == "" && r.GlobalDivisor != 0:
		return fmt.Sprint("global divisor ", r.GlobalDivisor)
	case r.Action == checkpoint.Quantized || r.Action == checkpoint.Dequantized:
		return r.Note
	}
	return strings.TrimSuffix(string(r.Action)+": "+r.Note, ": ")
}

func printCheckpoint(cmd *cobra.Command, r checkpoint.Report) error {
	warn(cmd, r.Warnings...)
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprint(w, "tensor\tshape\tfrom\tto\tsize in\tsize out\tSQNR\tclipped\tnote\n")
		for _, t := range r.Tensors {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", termtext.Escape(cmp.Or(t.Name, "-")), shapeText(t.Shape), termtext.Escape(t.From), termtext.Escape(cmp.Or(t.To, "-")),
				bytesText(t.BytesIn), bytesText(t.BytesOut), qualityCells(t.Quality), termtext.Escape(noteOf(t)))
		}
		if len(r.Tensors) > 1 {
			fmt.Fprintf(w, "total\t\t\t\t%s\t%s\t%s\t\n", bytesText(r.BytesIn), bytesText(r.BytesOut), qualityCells(r.Quality))
		}
		if r.DryRun {
			fmt.Fprintf(w, "\nnothing was written; the output would hold %s, headers aside\n", bytesText(r.BytesOut+r.BytesOther))
		}
	})
}
