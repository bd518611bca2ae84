package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cmd/lowp/internal/bench"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/mx"
)

type benchFlags struct {
	suite   bench.Suite
	cases   []string
	formats []mx.Format
	product productFlags
	backend string
}

func newBenchCommand() *cobra.Command {
	f := benchFlags{suite: bench.Standard()}
	cmd := &cobra.Command{
		Use:   "bench [A B]",
		Short: "Quantise and multiply two matrices, and print the error and the speed",
		Long: `Quantise A and B, multiply them, and print the speed of each step and the error
against the exact product of the originals. With no files, A and B are seeded normal
values and the product is A·Bᵀ.

--case times the standard cases instead. Every time is the best of several runs.

--backend amx times the standard products that it can speed up, unless --case picks others.
--backend cuda has cases of its own, whose times are medians. --case layer,moe picks
the layers of language models; without --case, all the others run. --shape times one layer.`,
		Example: `  lowp bench
  lowp bench x.npy model.safetensors:lm_head.weight --trans-b --to mxfp4,nvfp4
  lowp bench --case encode,gemm-mxfp8
  lowp bench --backend cuda`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return exactArgs("A", "B")(cmd, args)
		},
		RunE: f.run,
	}
	listFlag(cmd, &f.formats, parseScaledFormat, "to", "FORMAT", "the formats to try (default: mxfp8 and mxfp4)")
	listFlag(cmd, &f.cases, parseName, "case", "BENCHMARK", "time the standard cases whose names start so, or all")
	cmd.Flags().BoolVar(&f.product.transA, "trans-a", false, "the file A is stored KxM")
	cmd.Flags().BoolVar(&f.product.transB, "trans-b", false, "the file B is stored NxK, as weights are")
	byDefault("2048x2048x2048", parsedFlag(cmd, &f.suite, f.parseShape, "shape", "MxNxK", "the size of a product of seeded values"))
	workersFlag(cmd, &f.suite.Workers)
	backendFlag(cmd, &f.backend)
	cmd.MarkFlagsMutuallyExclusive("to", "case")
	return cmd
}

func (f *benchFlags) parseShape(text string) (bench.Suite, error) {
	shape, err := matarg.ParseShape(text)
	if err != nil || len(shape) != 3 || min(shape[0], shape[1], shape[2]) < 1 {
		return bench.Suite{}, fmt.Errorf("%w: %q is not three positive sizes, MxNxK", lowp.ErrShape, text)
	}
	s := f.suite
	s.M, s.N, s.K = shape[0], shape[1], shape[2]
	return s, nil
}

func (f *benchFlags) run(cmd *cobra.Command, args []string) error {
	switch files := len(args) > 0; {
	case f.backend == amxBackend && (files || cmd.Flags().Changed("to")):
		return usageError(cmd, errors.New("--backend amx times the standard cases, and takes neither files nor --to"))
	case f.backend != cpuBackend && f.backend != amxBackend:
		return benchDevice(cmd, f, files)
	case files && (f.cases != nil || cmd.Flags().Changed("shape")):
		return usageError(cmd, errors.New("--case and --shape use seeded values, and take no files"))
	case !files && f.product.transA:
		return usageError(cmd, errors.New("--trans-a needs files"))
	case f.cases == nil && f.backend == amxBackend:
		f.cases = []string{"gemm-bf16", "gemm-e4m3", "gemm-mxfp8", "gemm-mxfp4", "gemm-nvfp4"}
	case f.cases == nil:
		return f.try(cmd, args)
	}
	return withBackend(f.backend, func(b accel.Backend) error { return f.timeCases(cmd, b) })
}

// timeCases runs the standard cases on a back end whose memory is the host's.
func (f *benchFlags) timeCases(cmd *cobra.Command, b accel.Backend) error {
	f.suite.Mul = b.Mul
	results, err := f.suite.Run(cmd.Context(), f.cases)
	if err != nil {
		return err
	}
	r := benchCasesReport{b.Name(), kernel.Current().String(), results}
	return report(cmd, r, func(w io.Writer) {
		if r.Backend != cpuBackend {
			fmt.Fprintf(w, "back end: %s\n", r.Backend)
		}
		fmt.Fprintf(w, "kernels: %s\ncase\tworkers\tseconds\trate\n", r.Kernels)
		for _, c := range results {
			fmt.Fprintf(w, "%s\t%d\t%.6f\t%.3f %s\n", c.Case, c.Workers, c.Seconds, c.Rate, c.Unit)
		}
	})
}

type benchCasesReport struct {
	Backend string         `json:"backend"`
	Kernels string         `json:"kernels"`
	Cases   []bench.Result `json:"cases"`
}

type benchReport struct {
	Backend string        `json:"backend"`
	Kernels string        `json:"kernels"`
	M       int           `json:"m"`
	N       int           `json:"n"`
	K       int           `json:"k"`
	Formats []benchFormat `json:"formats"`
}

type benchFormat struct {
	Format        mx.Format `json:"format"`
	RelativeError jsonFloat `json:"relative_error"`
	SQNRA         jsonFloat `json:"a_sqnr_db"`
	SQNRB         jsonFloat `json:"b_sqnr_db"`
	Quantize      float64   `json:"quantize_gelem_per_s"`
	Multiply      float64   `json:"multiply_gflop_per_s"`
}

// operands reads A and B, or draws them.
func (f *benchFlags) operands(cmd *cobra.Command, args []string) (a, b lowp.Matrix, err error) {
	var errB error
	if len(args) == 0 {
		f.product.transB = true
		a, err = bench.Normal(1, f.suite.M, f.suite.K)
		b, errB = bench.Normal(2, f.suite.N, f.suite.K)
	} else {
		a, err = matarg.ReadMatrix(cmd.Context(), args[0])
		b, errB = matarg.ReadMatrix(cmd.Context(), args[1])
	}
	return a, b, cmp.Or(err, errB, f.product.checkInner(a, b))
}

func (f *benchFlags) try(cmd *cobra.Command, args []string) error {
	if f.formats == nil {
		f.formats = []mx.Format{mx.FP8, mx.FP4}
	}
	a, b, err := f.operands(cmd, args)
	if err != nil {
		return err
	}
	opt := gemm.Options{TransA: f.product.transA, TransB: f.product.transB, Workers: f.suite.Workers}
	r := benchReport{Backend: cpuBackend, Kernels: kernel.Current().String()}
	r.M, r.K = sides(a, opt.TransA)
	_, r.N = sides(b, opt.TransB)
	trials, err := bench.Try(cmd.Context(), r.M, r.N, a, b, opt, f.formats)
	if err != nil {
		return err
	}
	for _, t := range trials {
		r.Formats = append(r.Formats, benchFormat{t.Format, jsonFloat(t.Error), jsonFloat(t.SQNRA), jsonFloat(t.SQNRB), t.QuantizeRate, t.MultiplyRate})
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "%dx%d times %dx%d, kernels: %s\n", r.M, r.K, r.K, r.N, r.Kernels)
		fmt.Fprintln(w, "format\tSQNR of A, B\terror of product\tquantise\tmultiply")
		for _, t := range trials {
			fmt.Fprintf(w, "%v\t%.1f, %.1f dB\t%.3g%%\t%.2f Gelem/s\t%.1f GFLOP/s\n", t.Format, t.SQNRA, t.SQNRB, 100*t.Error, t.QuantizeRate, t.MultiplyRate)
		}
	})
}
