package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	"github.com/lowp/lowp/internal/checkpoint"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

type statsReport struct {
	Min   jsonFloat `json:"min"`
	Max   jsonFloat `json:"max"`
	Mean  jsonFloat `json:"mean"`
	RMS   jsonFloat `json:"rms"`
	Zeros int64     `json:"zero"`
	NaNs  int64     `json:"nan"`
	Infs  int64     `json:"infinite"`
}

type trialReport struct {
	Format mx.Format `json:"format"`
	Block  string    `json:"block"`
	Rule   string    `json:"rule,omitempty"`
	Recipe string    `json:"recipe,omitempty"`
	Bytes  int64     `json:"bytes"`
	*lossReport
	Error string `json:"error,omitempty"`
}

// surveyReport is a tensor with what reading it showed.
type surveyReport struct {
	tensorReport
	Stats  *statsReport  `json:"stats,omitempty"`
	Trials []trialReport `json:"trials,omitempty"`
}

func describeTrial(t tensorio.Tensor, trial checkpoint.Trial) trialReport {
	line := trialReport{Format: trial.Format, Block: trial.Block.String(), Bytes: trial.Bytes}
	if trial.Format == mx.NVFP4 {
		line.Recipe = trial.Recipe.String()
	} else if trial.Format.Scale() == lowp.E8M0 {
		line.Rule = trial.Rule.String()
	}
	if trial.Err != nil {
		line.Error = strings.TrimPrefix(trial.Err.Error(), t.String()+": ")
	} else {
		line.lossReport = describeLoss(trial.Loss)
	}
	return line
}

func (f *inspectFlags) inspectTensor(cmd *cobra.Command, t tensorio.Tensor) error {
	r := surveyReport{tensorReport: describeTensor(t)}
	if err := t.Err(); f.compare && err != nil || errors.Is(err, tensorio.ErrMalformed) {
		return err
	}
	if t.Err() == nil {
		s, err := checkpoint.Summarize(cmd.Context(), t)
		if err != nil {
			return err
		}
		r.Stats = &statsReport{jsonFloat(s.Min), jsonFloat(s.Max), jsonFloat(s.Mean), jsonFloat(s.RMS), s.Zeros, s.NaNs, s.Infs}
	}
	if f.compare {
		bar := newProgress(cmd)
		trials, err := checkpoint.Compare(cmd.Context(), t, f.formats, f.block, bar.update)
		if bar.close(); err != nil {
			return err
		}
		for _, trial := range trials {
			r.Trials = append(r.Trials, describeTrial(t, trial))
		}
	}
	return report(cmd, r, func(w io.Writer) {
		printTensors(w, r.tensorReport)
		if s := r.Stats; s != nil {
			fmt.Fprintf(w, "\nmin %.7g, max %.7g, mean %.7g, rms %.7g; zeros %d, NaN %d, infinite %d\n", s.Min, s.Max, s.Mean, s.RMS, s.Zeros, s.NaNs, s.Infs)
		}
		if f.compare {
			fmt.Fprint(w, "\nformat\tblock\trule\tsize\tSQNR\tclipped\tnote\n")
		}
		for _, line := range r.Trials {
			fmt.Fprintf(w, "%v\t%s\t%s\t%s\t%s\t%s\n", line.Format, line.Block, cmp.Or(line.Rule, line.Recipe, "-"),
				bytesText(line.Bytes), line.cells(), termtext.Escape(line.Error))
		}
	})
}
