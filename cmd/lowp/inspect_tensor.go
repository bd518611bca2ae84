package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	"github.com/lowp/lowp/tensorio"
)

type tensorReport struct {
	checkpoint.Summary
	Trials []checkpoint.Trial `json:"trials,omitempty"`
}

func (f *inspectFlags) inspectTensor(cmd *cobra.Command, t tensorio.Tensor) (err error) {
	var r tensorReport
	r.Summary, err = checkpoint.Summarize(cmd.Context(), t, checkpoint.Options{})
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
			printTrials(w, r.Trials)
		}
	})
}

func (f *inspectFlags) inspectModel(cmd *cobra.Command, src *tensorio.File) error {
	r, err := checkpoint.Try(cmd.Context(), src, f.ways, checkpoint.Options{})
	if err != nil {
		return err
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "tried %d of %d tensors; the sizes are of those alone\n", len(r.Tried), len(r.Tensors))
		printTrials(w, r.Trials)
	})
}

func printTrials(w io.Writer, trials []checkpoint.Trial) {
	fmt.Fprint(w, "\nformat\tblock\trule\tsize\tSQNR\tclipped\tnote\n")
	for _, t := range trials {
		rule, note := "-", t.Error
		switch {
		case t.Search:
			rule = "search"
		case t.Rule != nil:
			rule = t.Rule.String()
		case t.Recipe != nil:
			rule = t.Recipe.String()
		}
		if t.Worst != nil {
			note = fmt.Sprintf("worst %.2f dB in %s", t.Worst.SQNR, t.Worst.Name)
		}
		fmt.Fprintf(w, "%v\t%s\t%s\t%s\t%s\t%s\n", t.Format, t.Block, rule, bytesText(t.Bytes), qualityCells(t.Quality), termtext.Escape(note))
	}
}
