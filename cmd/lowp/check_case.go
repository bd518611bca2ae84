package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
)

// This file lets commands take a case of lowp golden matmul in place of their operands.

// isMatmulCase reports whether an argument is a folder with a manifest, which a checkpoint's is not.
func isMatmulCase(arg string) bool {
	dir, err := caseFolder(arg)
	if err == nil {
		_, err = os.Stat(filepath.Join(dir, "manifest.json"))
	}
	return err == nil
}

// caseOr accepts a case followed by the arguments of others, or else all the arguments that are named.
func caseOr(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && isMatmulCase(args[0]) {
			return exactArgs(append([]string{"CASE"}, names[2:]...)...)(cmd, args)
		}
		if len(args) == len(names)-1 {
			if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
				return usageError(cmd, fmt.Errorf("missing argument %s, since the folder %s is no case of 'lowp golden matmul'", names[len(args)], args[0]))
			}
		}
		return exactArgs(names...)(cmd, args)
	}
}

// A caseCall is the product of a case.
type caseCall struct {
	productCall
	manifest golden.MatmulManifest
	files    []string
}

// loadCase reads a case. Only the given flags can go with it, since it settles what the others would say.
func loadCase(cmd *cobra.Command, arg string, allowed func(flag string) bool) (c caseCall, err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "json" && flag.Name != "workers" && !allowed(flag.Name) {
			err = usageError(cmd, fmt.Errorf("--%s cannot go with a case, whose manifest describes the product", flag.Name))
		}
	})
	dir, _ := caseFolder(arg)
	if err == nil {
		c.manifest, err = golden.ReadMatmulManifest(dir)
	}
	if err != nil {
		return c, err
	}
	var groups gemm.Groups
	if c.a, c.b, groups, c.opt, err = c.manifest.GroupedInputs(cmd.Context(), dir); c.manifest.Parameters.Groups != nil {
		c.groups = &groups
	}
	c.files = []string{filepath.Join(dir, "manifest.json")}
	for _, f := range c.manifest.Files {
		c.files = append(c.files, filepath.Join(dir, f.Name))
	}
	return c, err
}

// loadCase is loadCall for a case. It sets the flags that the case stands for.
func (f *gemmFlags) loadCase(cmd *cobra.Command, arg string) (productCall, error) {
	var order chipFlags
	orderFlags := &cobra.Command{}
	order.register(orderFlags)
	c, err := loadCase(cmd, arg, func(flag string) bool {
		return slices.Contains([]string{"accumulate", "backend", "output"}, flag) || orderFlags.Flags().Lookup(flag) != nil
	})
	if err != nil {
		return c.productCall, err
	}
	m := c.manifest.Parameters
	f.transA, f.transB, f.outType, f.mode, f.epilogue = c.opt.TransA, c.opt.TransB, m.OutType.Packed(), c.opt.Mode, c.opt.Epilogue
	if m.Accumulate == gemm.Int32 {
		f.accumulate = gemm.Int32
	}
	if container.Of(f.output) == container.Raw {
		f.outLayout = m.OutLayout
	}
	return c.productCall, matarg.CheckOutputs(c.files, f.output)
}

// inLayout returns the image of a result.
func inLayout(d lowp.Matrix, order layout.Order) (lowp.Matrix, error) {
	if order == layout.ND {
		return d, nil
	}
	l, err := layout.New(order, d.Type(), d.Rows(), d.Cols(), layout.Options{})
	if err != nil {
		return lowp.Matrix{}, err
	}
	return l.Pack(d)
}

// isRawFile reports whether an argument is a folder, or a file that by its name and content has no header.
func isRawFile(ctx context.Context, arg string) bool {
	info, err := os.Stat(arg)
	return err == nil && (info.IsDir() || info.Mode().IsRegular() && container.Of(arg) == container.Raw && !matarg.HasHeader(ctx, arg))
}

// readResult reads a kernel's result on a case. Raw bytes, in a file or a pipe, are laid out as the golden is, and any other matrix is row-major.
func readResult(ctx context.Context, m golden.MatmulManifest, arg string) (lowp.Matrix, error) {
	f, err := m.File("golden.bin")
	if err != nil {
		return lowp.Matrix{}, err
	}
	switch _, missing := os.Stat(arg); {
	case (arg == "-" || missing == nil && container.Of(arg) == container.Raw) && !matarg.HasHeader(ctx, arg):
	case missing != nil && !matarg.IsStandardInput(arg) && !strings.Contains(filepath.Base(arg), ":"):
		return lowp.Matrix{}, fmt.Errorf("the result: %w", missing)
	default:
		a, err := matarg.Read(ctx, arg)
		return a.Matrix, err
	}
	image, err := matarg.ReadImage(ctx, fmt.Sprintf("%s:%v:%dx%d", arg, f.Type, f.Rows, f.Cols), f.Layout, nil, layout.Options{})
	if err != nil {
		return lowp.Matrix{}, err
	}
	return image.Layout.Unpack(image.Matrix)
}

// maxGroups bounds the lists that a few digits on a command line can ask for.
const maxGroups = 1 << 20

// placed returns the groups that the flags describe in a matrix of so many rows, or nil if none was given.
// If rows is negative they take as many as they need, and their number is returned too.
func (f *groupFlags) placed(ctx context.Context, rows int) (*golden.Groups, int, error) {
	if !f.given() {
		return nil, rows, nil
	}
	groups, count, err := f.load(ctx)
	if count == 0 && f.stride != 0 && rows >= 0 {
		count = rows / f.stride
	}
	if err == nil && (count == 0 || count > maxGroups) {
		err = fmt.Errorf("%w: there are %d groups; give from 1 to %d with --groups or --group-counts", lowp.ErrOption, count, maxGroups)
	}
	if err != nil {
		return nil, 0, err
	}
	limit := rows
	if rows < 0 {
		limit = 1 << 30
	}
	ranges, err := groups.Ranges(count, limit)
	if err != nil {
		return nil, 0, err
	}
	placed := &golden.Groups{Align: f.align, Stride: f.stride}
	for _, r := range ranges {
		placed.Counts = append(placed.Counts, r[1]-r[0])
	}
	if rows < 0 {
		rows = max(parallel.RoundUp(ranges[count-1][1], max(f.align, 1)), count*f.stride)
	}
	return placed, rows, nil
}
