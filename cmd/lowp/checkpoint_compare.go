package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/cmd/lowp/internal/termtext"
	"github.com/lowp/lowp/golden"
)

// compareModels is lowp compare for two files of named tensors, of which at least
// one has several. It reports whether the arguments are such.
func compareModels(cmd *cobra.Command, gotArg, wantArg string, tolerance golden.Tolerance) (bool, error) {
	var sides []*matarg.Source
	for _, arg := range []string{gotArg, wantArg} {
		src, err := matarg.Open(cmd.Context(), arg)
		if err != nil {
			return false, nil //nolint:nilerr // it may be a matrix with a layout's padding
		}
		defer func() { _ = src.Close() }() // it was only read
		if sides = append(sides, src); !src.Whole() {
			return false, nil
		}
	}
	if len(sides[0].Tensors()) == 1 && len(sides[1].Tensors()) == 1 {
		return false, nil
	}
	for name := range strings.FieldsSeq("layout want-layout shape c0 pad-rows pad-cols valid groups group-counts group-align group-stride worst png") {
		if cmd.Flags().Changed(name) {
			return true, usageError(cmd, fmt.Errorf("--%s needs one tensor, as in %s:TENSOR, and not a whole model", name, gotArg))
		}
	}
	r, err := checkpoint.Compare(cmd.Context(), sides[0].File, sides[1].File, tolerance, checkpoint.Options{})
	if err != nil {
		return true, err
	}
	if err = report(cmd, r, func(w io.Writer) { printComparison(w, r) }); err == nil && !r.Pass {
		err = errMismatch
	}
	return true, err
}

// printComparison lists the tensors that are not equal, and sums up.
func printComparison(w io.Writer, r checkpoint.Comparison) {
	var unequal, failed int
	for _, t := range r.Tensors {
		if t.Pass && t.Different == 0 {
			continue
		}
		if unequal++; unequal == 1 {
			fmt.Fprint(w, "tensor\tshape\tgot\twant\tdifferent\tmax error\tSQNR\tverdict\n")
		}
		verdict, figures := "pass", fmt.Sprintf("%d\t%.4g\t%.2f dB", t.Different, t.MaxAbs, t.SQNR)
		if !t.Pass {
			verdict, failed = "fail", failed+1
		}
		if t.Error != "" {
			verdict, figures = "fail: "+t.Error, "-\t-\t-"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", termtext.Escape(t.Name), shapeText(t.Shape),
			termtext.Escape(cmp.Or(t.Got, "-")), termtext.Escape(cmp.Or(t.Want, "-")), figures, termtext.Escape(verdict))
	}
	verdict := map[bool]string{true: "PASS", false: "FAIL"}[r.Pass]
	if unequal == 0 {
		fmt.Fprintf(w, "%s: all %d tensors are equal\n", verdict, len(r.Tensors))
		return
	}
	fmt.Fprintf(w, "\n%s: %d of %d tensors fail; %d are not equal, with an SQNR of %.2f dB\n", verdict, failed, len(r.Tensors), unequal, r.SQNR)
}
