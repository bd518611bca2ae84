package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/files/describe"
	"github.com/lowp/lowp/layout"
)

type gemmReport struct {
	Output     string        `json:"output"`
	OutType    lowp.Type     `json:"out_type"`
	M          int           `json:"m"`
	N          int           `json:"n"`
	K          int           `json:"k"`
	A          string        `json:"a"`
	B          string        `json:"b"`
	Accumulate string        `json:"accumulate"`
	Backend    string        `json:"backend"`
	Seconds    float64       `json:"seconds"`
	Groups     []groupReport `json:"groups,omitempty"`
}

type gemmFlags struct {
	productFlags
	groups     groupFlags
	zeroPoint  string
	output     string
	outType    lowp.Type
	outLayout  layout.Order // of a case
	accumulate gemm.Accumulation
	chip       chipFlags
	mode       lowp.Mode
	epilogue   gemm.Epilogue
	workers    int
	backend    string
}

func newGemmCommand() *cobra.Command {
	var f gemmFlags
	cmd := &cobra.Command{
		Use:   "gemm {A B | CASE} -o OUT",
		Short: "Multiply two matrices, plain or block-scaled",
		Long: `Compute D = alpha·op(A)·op(B) + beta·C + bias.

A quantised tensor in safetensors or GGUF brings its scales along. Other codes take
theirs from --a-scales and --b-scales, which lie as their operand is stored; the
block is the usual one that fits their shape, along K where both ways fit.

A CASE of 'lowp golden matmul' brings the whole product, and a raw OUT is then laid
out as its golden is.

With --groups, B is a stack with a matrix for each group of A's rows, and rows in no
group are zero. Two stacks make a batch. Operands of i8, u8, i4 or u4 are summed
exactly if D or the bias is of integers, or under --accumulate int32.`,
		Example: `  lowp gemm x.npy model.safetensors:lm_head.weight --trans-b -o y.npy
  lowp gemm a.bin:e4m3:64x256 b.bin:e2m1:256x32 --a-scales sa.bin:e8m0:64x8 \
      --b-scales sb.bin:e8m0:8x32 --accumulate exact --out-type bf16 -o d.bin`,
		Args: caseOr("A", "B"),
		RunE: f.run,
	}
	f.register(cmd)
	f.groups.register(cmd)
	fileFlag(cmd, &f.zeroPoint, "zero-point", "VECTOR", "add these N whole numbers, or one, to an integer D once it is rounded")
	byDefault("fast", parsedFlag(cmd, &f.accumulate, gemm.ParseAccumulation, "accumulate", "METHOD|CHIP", "how products are summed: fast, fastest, exact, int32, int8-rows, or a chip such as h100"))
	f.chip.register(cmd)
	epilogueFlag(cmd, &f.epilogue)
	byDefault("f32", typeFlag(cmd, &f.outType, "out-type", "the type of D"))
	modeFlags(cmd, &f.mode)
	workersFlag(cmd, &f.workers)
	backendFlag(cmd, &f.backend)
	required(outputFlag(cmd, &f.output, "output", "FILE", "the file for D"))
	return cmd
}

// read returns the product of a case, or of two operands and the flags.
func (f *gemmFlags) read(cmd *cobra.Command, args []string) (productCall, error) {
	if len(args) == 1 {
		return f.loadCase(cmd, args[0])
	}
	ctx := cmd.Context()
	if err := matarg.CheckOutputFile(ctx, f.output, slices.Concat(f.inputs(ctx, args[0], args[1]), f.groups.files(), []string{f.zeroPoint})...); err != nil {
		return productCall{}, err
	}
	f.a.Numbers = f.accumulate == gemm.Int32 || !f.outType.IsFloat()
	f.b.Numbers = f.a.Numbers
	call, err := f.loadCall(ctx, args[0], args[1])
	if err == nil && f.zeroPoint != "" {
		call.opt.ZeroPoint, err = matarg.ReadMatrix(ctx, f.zeroPoint)
	}
	return call, err
}

func (f *gemmFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.chip.apply(cmd, &f.accumulate); err != nil {
		return err
	}
	ctx := cmd.Context()
	call, err := f.read(cmd, args)
	if err != nil {
		return err
	}
	call.opt.Accumulate, call.opt.Mode, call.opt.Epilogue, call.opt.Workers = f.accumulate, f.mode, f.epilogue, f.workers
	r := gemmReport{Output: f.output, OutType: f.outType, A: describe.Operand(call.a), B: describe.Operand(call.b[0]), Accumulate: fmt.Sprint(f.accumulate)}
	r.M, r.K = sides(call.a, f.transA)
	_, r.N = sides(call.b[0], f.transB)
	if r.Groups, err = call.groupReports(r.M); err != nil {
		return err
	}
	d, err := lowp.NewMatrix(r.OutType, r.M, r.N)
	if err != nil {
		return fmt.Errorf("the result: %w", err)
	}
	err = withBackend(f.backend, func(backend accel.Backend) error {
		start := time.Now()
		err := call.multiply(ctx, backend, d)
		r.Backend, r.Seconds = backend.Name(), time.Since(start).Seconds()
		return err
	})
	if err != nil {
		return err
	}
	var result matarg.Array
	if result.Matrix, err = inLayout(d, f.outLayout); err != nil {
		return err
	}
	if call.depth > 0 {
		result.Shape = []int{call.depth, r.M / call.depth, r.N}
	}
	if err := result.Save(ctx, f.output); err != nil {
		return err
	}
	return report(cmd, r, func(w io.Writer) {
		fmt.Fprintf(w, "%dx%d %s times %dx%d %s, %s: %v in %.3g s\n", r.M, r.K, r.A, r.K, r.N, r.B, r.Accumulate, d, r.Seconds)
		for g, group := range r.Groups {
			fmt.Fprintf(w, "  group %d:\t%d rows\tfrom row %d\n", g, group.Rows, group.Row)
		}
	})
}
