package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	"github.com/lowp/lowp/tensorio"
)

func (f *inspectFlags) inspectTensor(cmd *cobra.Command, t tensorio.Tensor) error {
	r, err := checkpoint.Summarize(cmd.Context(), t, checkpoint.Options{})
	if err == nil && f.compare {
		r.Trials, err = checkpoint.TryTensor(cmd.Context(), t, f.ways, checkpoint.Options{})
	}
	if err != nil {
		return err
	}
	return report(cmd, r, func(w io.Writer) {
		printTensors(w, []tensorio.Tensor{t}, []checkpoint.TensorInfo{r.TensorInfo})
		if s := r.Stats; s != nil {
			fmt.Fprintf(w, "\nmin %.7g, max %.7g, mean %.7g, rms %.7g; zeros %d, NaN %d, infinite %d\n", s.Min, s.Max, s.Mean, s.RMS, s.Zeros, s.NaNs, s.Infs)
		}
		if f.compare {
			fmt.Fprint(w, "\nformat\tblock\trule\tsize\tSQNR\tclipped\tnote\n")
		}
		for _, line := range r.Trials {
			fmt.Fprintf(w, "%v\t%s\t%s\t%s\t%s\t%s\n", line.Format, line.Block, cmp.Or(line.Rule, line.Recipe, "-"),
				bytesText(line.Bytes), qualityCells(line.Quality), termtext.Escape(line.Error))
		}
	})
}
