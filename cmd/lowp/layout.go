package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/layout"
)

type layoutFlags struct {
	to, from  layout.Order
	opt       layout.Options
	shape     []int
	transpose bool
	output    string
}

// layoutReport describes the output.
type layoutReport struct {
	Output     string       `json:"output"`
	From       layout.Order `json:"from"`
	To         layout.Order `json:"to"`
	Type       lowp.Type    `json:"type"`
	Batch      int          `json:"batch"`
	Rows       int          `json:"rows"`
	Cols       int          `json:"cols"`
	PaddedRows int          `json:"padded_rows"`
	PaddedCols int          `json:"padded_cols"`
	Bytes      int          `json:"bytes"`
}

func newLayoutCommand() *cobra.Command {
	var f layoutFlags
	cmd := &cobra.Command{
		Use:   "layout IN [--from LAYOUT] [--to LAYOUT] -o OUT",
		Short: "Put a matrix into a tiled layout, or take it out of one",
		Long: `Move elements into the order that a kernel reads, and pad with zero bits
(aiter's scales with 127). No value changes. Leading dimensions of IN are a batch.

Data:     nd dn nz nz-acc zn zz nn packed-fp6
Weights:  aiter-16 aiter-32 aiter-gate-up flashinfer-16 flashinfer-32
Scales:   scale-zz scale-nn scale-a-nd scale-a-dn scale-b-nd scale-b-dn
          128x4 scale-aiter scale-aiter-gfx1250 scale-deepgemm
Others:   permute:ROWS,COLS:AXES[:fill=N] is reshape(ROWS, COLS).permute(AXES):
          tiles of 16x8 are permute:-1x16,-1x8:0,2,1,3

With --from, the shape in a raw IN is that of the matrix, without padding; for
other files --shape gives it. The options for padding and line length describe
the layout of --to, or that of --from if --to is nd or left out. --stride goes to
the other side if only that is nd or dn.`,
		Example: `  lowp layout a.bin:e4m3:40x70 --to nz -o a.nz.bin
  lowp layout a.nz.bin:e4m3:40x70 --from nz -o a.npy
  lowp layout bt.bin:e2m1:32x128 --transpose --to zn --pad-rows 64 -o b.zn.bin`,
		Args: exactArgs("IN"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	byDefault("nd", layoutFlag(cmd, &f.from, "from", "the layout of IN"))
	byDefault("nd", layoutFlag(cmd, &f.to, "to", "the layout of OUT"))
	parsedFlag(cmd, &f.shape, matarg.ParseShape, "shape", "ROWSxCOLS", "with --from, the shape of the matrix in IN, without padding")
	cmd.Flags().BoolVar(&f.transpose, "transpose", false, "IN holds the transpose of the matrix in OUT")
	paddingFlags(cmd, &f.opt)
	countFlag(cmd, &f.opt.Stride, "stride", "the leading dimension of nd or dn, in elements")
	cmd.Flags().BoolVar(&f.opt.RepeatFirst, "repeat-first", false, "pad scale-zz or scale-nn with copies of the first line, as ND2ScaleZZ does")
	required(outputFlag(cmd, &f.output, "output", "FILE", "the file to write"))
	return cmd
}

func (f *layoutFlags) run(cmd *cobra.Command, arg string) error {
	hasFrom, hasTo := cmd.Flags().Changed("from"), cmd.Flags().Changed("to")
	switch {
	case !hasFrom && !hasTo && !f.transpose:
		return usageError(cmd, errors.New("give --to, --from or both"))
	case !hasFrom && f.shape != nil:
		return usageError(cmd, errors.New("--shape needs --from"))
	}
	fromOpt, toOpt := f.options(hasFrom)
	if err := matarg.CheckOutputFile(cmd.Context(), f.output, arg); err != nil {
		return err
	}
	in, err := f.read(cmd, arg, hasFrom || fromOpt.Stride != 0, fromOpt)
	if err != nil {
		return err
	}
	if f.transpose {
		in.Layout = in.Layout.Transposed()
	}
	out, to, err := in.Convert(cmd.Context(), f.to, toOpt)
	if err != nil {
		return err
	}
	if err := out.Save(cmd.Context(), f.output); err != nil {
		return err
	}
	r := layoutReport{Output: f.output, From: f.from, To: f.to, Type: to.Type().Unpacked(), Batch: to.Batch(), Rows: to.Rows(), Cols: to.Cols(), Bytes: to.Size()}
	r.PaddedRows, r.PaddedCols = to.Padded()
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "%v, padded to %dx%d: %d bytes\n", to, r.PaddedRows, r.PaddedCols, r.Bytes)
	})
}

// options shares the options out between the two layouts.
func (f *layoutFlags) options(hasFrom bool) (from, to layout.Options) {
	if hasFrom && f.to == layout.ND {
		from = f.opt
	} else {
		to = f.opt
	}
	strided := func(o layout.Order) bool { return o == layout.ND || o == layout.DN }
	switch {
	case strided(f.from) && !strided(f.to):
		from.Stride, to.Stride = f.opt.Stride, 0
	case strided(f.to) && !strided(f.from):
		from.Stride, to.Stride = 0, f.opt.Stride
	}
	return from, to
}

func (f *layoutFlags) read(cmd *cobra.Command, arg string, laidOut bool, opt layout.Options) (matarg.Image, error) {
	if laidOut {
		return matarg.ReadImage(cmd.Context(), arg, f.from, f.shape, opt)
	}
	return matarg.ReadPlainImage(cmd.Context(), arg)
}
