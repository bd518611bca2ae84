package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	"github.com/lowp/lowp/internal/checkpoint"
	"github.com/lowp/lowp/internal/matarg"
	"github.com/lowp/lowp/mx"
)

// streamFlags are the flags that quantize and dequantize share.
type streamFlags struct {
	output string
	opt    checkpoint.Options
}

func (f *streamFlags) register(cmd *cobra.Command) {
	required(outputFlag(cmd, &f.output, "output", "PATH", "the file to write, or an empty folder for a sharded checkpoint"))
	listFlag(cmd, &f.opt.Include, parseName, "include", "PATTERN", "convert only the tensors that match, such as '*.mlp.*'")
	listFlag(cmd, &f.opt.Exclude, parseName, "exclude", "PATTERN", "copy the tensors that match unchanged")
	listFlag(cmd, &f.opt.Drop, parseName, "drop", "PATTERN", "leave out the tensors that match")
	workersFlag(cmd, &f.opt.Workers)
}

// stream opens arg, runs a conversion under a progress bar, and prints its table.
func (f *streamFlags) stream(cmd *cobra.Command, arg string, convert func(*matarg.Source, checkpoint.Options) (checkpoint.Report, error)) error {
	src, err := matarg.Open(arg)
	if err != nil {
		return err
	}
	bar, opt := newProgress(cmd), f.opt
	opt.Progress = bar.update
	r, err := convert(src, opt)
	bar.close()
	if err := errors.Join(err, src.Close()); err != nil {
		return err
	}
	return printCheckpoint(cmd, f.output, r)
}

type lossReport struct {
	SQNR         jsonFloat `json:"sqnr_db"`
	Clipped      int64     `json:"clipped"`
	ClippedShare float64   `json:"clipped_share"`
}

func describeLoss(l mx.Loss) *lossReport {
	return &lossReport{jsonFloat(l.SQNR()), l.Clipped, l.ClippedShare()}
}

// cells returns the columns SQNR and CLIPPED.
func (l *lossReport) cells() string {
	if l == nil {
		return "-\t-"
	}
	return fmt.Sprintf("%.2f dB\t%.3g%%", l.SQNR, 100*l.ClippedShare)
}

type resultReport struct {
	Name     string            `json:"name"`
	Shape    []int             `json:"shape"`
	Action   checkpoint.Action `json:"action"`
	From     string            `json:"from"`
	To       string            `json:"to,omitempty"`
	BytesIn  int64             `json:"bytes_in"`
	BytesOut int64             `json:"bytes_out"`
	*lossReport
	GlobalScale   float32 `json:"global_scale,omitempty"`
	GlobalDivisor float32 `json:"global_divisor,omitempty"`
	Note          string  `json:"note,omitempty"`
}

func (r resultReport) note() string {
	switch {
	case r.GlobalScale != 0:
		return fmt.Sprint("global scale ", r.GlobalScale)
	case r.GlobalDivisor != 0:
		return fmt.Sprint("global divisor ", r.GlobalDivisor)
	case r.lossReport != nil:
		return r.Note
	}
	return strings.TrimSuffix(string(r.Action)+": "+r.Note, ": ")
}

type checkpointReport struct {
	Output   string         `json:"output"`
	Tensors  []resultReport `json:"tensors"`
	BytesIn  int64          `json:"bytes_in"`
	BytesOut int64          `json:"bytes_out"`
	*lossReport
	Warnings []string `json:"warnings"`
}

func printCheckpoint(cmd *cobra.Command, output string, done checkpoint.Report) error {
	r := checkpointReport{Output: output, Tensors: []resultReport{}, Warnings: warn(cmd, done.Warnings...)}
	var total mx.Loss
	for _, t := range done.Tensors {
		line := resultReport{t.Name, array(t.Shape), t.Action, t.From, t.To, t.BytesIn, t.BytesOut, nil, t.GlobalScale, t.GlobalDivisor, t.Note}
		if t.Action == checkpoint.Quantized || t.Action == checkpoint.Dequantized {
			total = total.Add(t.Loss)
			line.lossReport, r.lossReport = describeLoss(t.Loss), describeLoss(total)
		}
		r.Tensors, r.BytesIn, r.BytesOut = append(r.Tensors, line), r.BytesIn+t.BytesIn, r.BytesOut+t.BytesOut
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprint(w, "tensor\tshape\tfrom\tto\tsize in\tsize out\tSQNR\tclipped\tnote\n")
		for _, t := range r.Tensors {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", termtext.Escape(cmp.Or(t.Name, "-")), shapeText(t.Shape), t.From, cmp.Or(t.To, "-"),
				bytesText(t.BytesIn), bytesText(t.BytesOut), t.cells(), termtext.Escape(t.note()))
		}
		if len(r.Tensors) > 1 {
			fmt.Fprintf(w, "total\t\t\t\t%s\t%s\t%s\t\n", bytesText(r.BytesIn), bytesText(r.BytesOut), r.cells())
		}
	})
}
