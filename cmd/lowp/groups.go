package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cmd/lowp/internal/matarg"
	"github.com/lowp/lowp/gemm"
)

// groupFlags cut the rows of a product into groups.
type groupFlags struct {
	ends, counts  string
	align, stride int
}

// registerLists adds the flags for groups that follow each other with no gaps.
func (f *groupFlags) registerLists(cmd *cobra.Command) {
	fileFlag(cmd, &f.ends, "groups", "ENDS", "each group's last row + 1, as in 3,3,10 or in a file of i32 or i64")
	fileFlag(cmd, &f.counts, "group-counts", "COUNTS", "or each group's number of rows")
}

func (f *groupFlags) register(cmd *cobra.Command) {
	f.registerLists(cmd)
	countFlag(cmd, &f.align, "group-align", "each group starts on a multiple of N rows")
	countFlag(cmd, &f.stride, "group-stride", "group g starts at row g·N, and the rest of its N rows are masked")
}

func (f *groupFlags) given() bool { return *f != groupFlags{} }

var listOfNumbers = regexp.MustCompile(`^[-+\d,\s[\]()]+$`)

// files returns those of the arguments that are not lists typed out.
func (f *groupFlags) files() (args []string) {
	for _, arg := range []string{f.ends, f.counts} {
		if !listOfNumbers.MatchString(arg) {
			args = append(args, arg)
		}
	}
	return args
}

// load returns the groups, and their number if a list gives it.
func (f *groupFlags) load(ctx context.Context) (g gemm.Groups, count int, err error) {
	g = gemm.Groups{Align: f.align, Stride: f.stride}
	if f.ends != "" && f.counts != "" {
		return g, 0, fmt.Errorf("%w: give --groups or --group-counts, not both", lowp.ErrOption)
	}
	list := &g.Ends
	if f.counts != "" {
		list = &g.Counts
	}
	if arg := cmp.Or(f.ends, f.counts); listOfNumbers.MatchString(arg) {
		*list, err = parseList(arg)
	} else if arg != "" {
		*list, err = matarg.ReadMatrix(ctx, arg)
	}
	return g, list.Rows() * list.Cols(), err
}

// parseList reads whole numbers between commas, with or without Python's brackets.
func parseList(text string) (lowp.Matrix, error) {
	var values []int64
	for field := range strings.SplitSeq(strings.TrimSuffix(strings.Trim(text, "[]() "), ","), ",") {
		n, err := strconv.ParseInt(strings.TrimSpace(field), 10, 64)
		if err != nil {
			return lowp.Matrix{}, fmt.Errorf("%w: %q in the list of groups is not a whole number; put commas between them", lowp.ErrOption, field)
		}
		values = append(values, n)
	}
	return lowp.MatrixOf(1, len(values), values), nil
}
