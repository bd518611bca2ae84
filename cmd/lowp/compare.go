package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image/png"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/outfile"
	"github.com/lowp/lowp/layout"
)

type compareFlags struct {
	tolerance toleranceFlags
	inputs    matarg.Comparison
	wantOrder layout.Order
	valid     size
	groups    groupFlags
	worst     int
	png       string
}

func newCompareCommand() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare GOT WANT",
		Short: "Check a result against its golden, and say why it differs",
		Long: `Check GOT against WANT: every bit, unless a tolerance is given. A NaN or
an infinity against anything else fails. A failure shows the worst elements, a
histogram of distances, and any likely cause that the data proves.

With --layout, padding is skipped and the shape in a raw argument is that of the
matrix, without padding. Leading dimensions count as rows. A quantised tensor
stands for its values in float32. Two whole models are compared tensor by tensor.

Exit status: 0 pass, 1 fail, 2 bad usage or input.`,
		Example: `  lowp compare got.bin:f32:40x70 want.npy
  lowp compare got.npy want.npy --mere 2^-7 --png errors.png
  lowp compare got.nz.bin:f32:40x70 want.npy --layout nz-acc --want-layout nd --ulp 2`,
		Args: exactArgs("GOT", "WANT"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], args[1]) },
	}
	f.tolerance.register(cmd)
	byDefault("nd", layoutFlag(cmd, &f.inputs.Order, "layout", "the layout of both files, as in 'lowp layout'"))
	layoutFlag(cmd, &f.wantOrder, "want-layout", "the layout of WANT, if it is not that of GOT")
	parsedFlag(cmd, &f.inputs.Shape, matarg.ParseShape, "shape", "ROWSxCOLS", "with a layout, the shape of the matrix without padding")
	paddingFlags(cmd, &f.inputs.Options)
	sizeFlag(cmd, &f.valid, "valid", "compare only so many rows and columns")
	f.groups.register(cmd)
	byDefault("10", countFlag(cmd, &f.worst, "worst", "list up to N of the worst elements"))
	outputFlag(cmd, &f.png, "png", "FILE", "draw a map of the errors")
	return cmd
}

func (f *compareFlags) run(cmd *cobra.Command, gotArg, wantArg string) error {
	tolerance, err := f.tolerance.choose(cmd)
	if err := cmp.Or(err, f.check(cmd)); err != nil {
		return usageError(cmd, err)
	}
	if models, err := compareModels(cmd, gotArg, wantArg, tolerance); models {
		return err
	}
	if f.png != "" {
		if err := matarg.CheckOutputFile(cmd.Context(), f.png, gotArg, wantArg); err != nil {
			return err
		}
	}
	got, want, err := f.read(cmd, gotArg, wantArg, tolerance)
	if err != nil {
		return err
	}
	opt := golden.CompareOptions{Tolerance: tolerance, GotLayout: got.Layout, WantLayout: want.Layout, Worst: f.worst}
	rows := got.Rows()
	if got.Layout.Type().Valid() {
		rows = got.Layout.Batch() * got.Layout.Rows()
	}
	if opt.Groups, _, err = f.groups.placed(cmd.Context(), rows); err != nil {
		return err
	}
	r, err := golden.CompareContext(cmd.Context(), got.Matrix, want.Matrix, opt)
	if err != nil {
		return err
	}
	if f.png != "" {
		if err := writeErrorMap(cmd.Context(), f.png, got.Matrix, want.Matrix, opt); err != nil {
			return err
		}
	}
	err = report(cmd, r, func(w io.Writer) { fmt.Fprintln(w, r) })
	if err == nil && !r.Pass {
		return errMismatch
	}
	return err
}

func (f *compareFlags) read(cmd *cobra.Command, gotArg, wantArg string, tolerance golden.Tolerance) (got, want matarg.Compared, err error) {
	if cmd.Flags().Changed("want-layout") {
		f.inputs.WantOrder = &f.wantOrder
	}
	if cmd.Flags().Changed("valid") {
		f.inputs.Valid = &[2]int{f.valid.rows, f.valid.cols}
	}
	got, want, err = f.inputs.Read(cmd.Context(), gotArg, wantArg)
	if _, bits := tolerance.(golden.Bits); err == nil && bits && got.Decoded && want.Decoded {
		err = fmt.Errorf("%w: two quantised tensors are compared by value, not by their stored bits; give a tolerance, such as --ulp 0", lowp.ErrOption)
	}
	return got, want, err
}

// check refuses flags that would otherwise be ignored.
func (f *compareFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	laidOut := given("layout") || given("want-layout")
	switch {
	case laidOut && given("valid"):
		return errors.New("--valid does not go with a layout, whose valid part is its --shape")
	case !laidOut && slices.ContainsFunc([]string{"shape", "c0", "pad-rows", "pad-cols"}, given):
		return errors.New("--shape, --c0, --pad-rows and --pad-cols need --layout")
	case f.worst < 1:
		return fmt.Errorf("--worst is %d, and must be at least 1", f.worst)
	}
	return nil
}

func writeErrorMap(ctx context.Context, path string, got, want lowp.Matrix, opt golden.CompareOptions) error {
	picture, err := golden.ErrorMapContext(ctx, got, want, opt)
	if err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return err
	}
	return outfile.WriteFile(path, encoded.Bytes())
}
