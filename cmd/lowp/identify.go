package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
	wire "github.com/lowp/lowp/internal/files/report"
)

func newIdentifyCommand() *cobra.Command {
	var product productFlags
	var given gemm.Options
	var search gemm.IdentifyOptions
	cmd := &cobra.Command{
		Use:   "identify {A B | CASE} D",
		Short: "Find the matrix unit and the order along K that gave a device's product",
		Long: `Recompute a sample of D with each known matrix unit, promotion interval
and split of K, and report those that give every sampled output. What it prints
can be passed to 'lowp gemm --accumulate'.

If none does, it checks all of D against the error bounds of float32 and of
truncating units, says where D is worst, and exits with status 1.`,
		Example: `  lowp identify x.bin:e4m3:8x256 w.bin:e4m3:8x256 y.bin:f32:8x8 --trans-b`,
		Args:    caseOr("A", "B", "D"),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, a, b, opt, err := readIdentified(cmd, args, &product, given)
			if err != nil {
				return err
			}
			found, err := gemm.Identify(cmd.Context(), d, a, b, opt, search)
			if err != nil {
				return err
			}
			r := wire.NewIdentification(found)
			if err := report(cmd, r, r.Print); err != nil || len(r.Matches) > 0 {
				return err
			}
			return errMismatch
		},
	}
	product.register(cmd)
	modeFlags(cmd, &given.Mode)
	epilogueFlag(cmd, &given.Epilogue)
	workersFlag(cmd, &given.Workers)
	byDefault("4096", countFlag(cmd, &search.Samples, "samples", "compare about N outputs"))
	return cmd
}

// readIdentified reads a result and the product that it is of: a case, or two operands and the flags.
func readIdentified(cmd *cobra.Command, args []string, product *productFlags, given gemm.Options) (d lowp.Matrix, a, b lowp.Operand, opt gemm.Options, err error) {
	if len(args) == 2 {
		c, err := loadCase(cmd, args[0], func(flag string) bool { return flag == "samples" })
		if err == nil && c.groups != nil {
			err = fmt.Errorf("%w: the case has groups; 'lowp check' finds the chip of a grouped product", lowp.ErrUnsupported)
		}
		if err != nil {
			return d, nil, nil, opt, err
		}
		c.opt.Workers = given.Workers
		d, err = readResult(cmd.Context(), c.manifest, args[1])
		return d, c.a, c.b[0], c.opt, err
	}
	if a, b, opt, err = product.load(cmd.Context(), args[0], args[1]); err == nil {
		d, err = matarg.ReadFloats(cmd.Context(), args[2])
	}
	opt.Mode, opt.Epilogue, opt.Workers = given.Mode, given.Epilogue, given.Workers
	return d, a, b, opt, err
}
