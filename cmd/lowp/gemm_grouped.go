package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
)

// A productCall is a product that has been read, whether it has groups or not.
type productCall struct {
	a      lowp.Operand
	b      []lowp.Operand
	groups *gemm.Groups // nil for a plain product
	depth  int          // of A and D, if they are stacks
	opt    gemm.Options
}

// groupReport is a group's rows.
type groupReport struct {
	Row  int `json:"row"`
	Rows int `json:"rows"`
}

// loadCall reads a grouped product if a flag asks for one, or if A and B are both stacks.
func (f *gemmFlags) loadCall(ctx context.Context, argA, argB string) (c productCall, err error) {
	depthA, errA := matarg.Depth(ctx, argA)
	depthB, errB := matarg.Depth(ctx, argB)
	if err := cmp.Or(errA, errB); err != nil {
		return c, err
	}
	if !f.groups.given() && min(depthA, depthB) < 2 {
		c.b = make([]lowp.Operand, 1)
		if c.a, c.b[0], c.opt, err = f.load(ctx, argA, argB); err != nil && depthB > 1 {
			err = fmt.Errorf("%w; or give --groups, for a B to each group of rows", err)
		}
		return c, err
	}
	groups, count, err := f.groups.load(ctx)
	if count = cmp.Or(count, depthB); err != nil {
		return c, err
	}
	if depthA > 1 && (f.transA || depthA != count || groups.Align != 0) {
		return c, fmt.Errorf("%w: A is a stack of %d matrices, which needs as many groups, not %d, and takes no --trans-a or --group-align", lowp.ErrShape, depthA, count)
	}
	if c.opt, err = f.options(ctx); err != nil {
		return c, err
	}
	if c.a, err = f.a.ReadFlat(ctx, argA, f.transA); err != nil {
		return c, err
	}
	if c.b, err = f.b.ReadStack(ctx, argB, !f.transB, count); err != nil {
		return c, err
	}
	if c.groups = &groups; depthA > 1 {
		c.depth, groups.Stride = depthA, cmp.Or(groups.Stride, c.a.Rows()/depthA)
	}
	return c, f.checkInner(c.a, c.b[0])
}

// multiply computes d on a back end.
func (c productCall) multiply(ctx context.Context, backend accel.Backend, d lowp.Matrix) error {
	if c.groups == nil {
		return backend.Mul(ctx, d, c.a, c.b[0], c.opt)
	}
	grouper, ok := backend.(accel.Grouper)
	if !ok {
		return fmt.Errorf("%w: back end %s has no grouped product", lowp.ErrUnsupported, backend.Name())
	}
	return grouper.MulGrouped(ctx, d, c.a, c.b, *c.groups, c.opt)
}

// groupReports returns nothing for a plain product.
func (c productCall) groupReports(rows int) (reports []groupReport, err error) {
	if c.groups == nil {
		return nil, nil
	}
	ranges, err := c.groups.Ranges(len(c.b), rows)
	for _, r := range ranges {
		reports = append(reports, groupReport{r[0], r[1] - r[0]})
	}
	return reports, err
}
