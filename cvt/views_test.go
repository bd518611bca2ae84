package cvt_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/testing/oracle"
)

// Each parent has 71 columns, so a view that reaches the last owns a spare nibble.
func TestOddViewKeepsItsNeighbour(t *testing.T) {
	const rows, cols = 3, 71
	modes := []lowp.Mode{{}, {Rounding: lowp.Up}, {Rounding: lowp.Stochastic}, {Saturate: true}}
	for _, to := range oracle.Types(lowp.Type.IsPacked) {
		for _, width := range []int{1, 3, 33, 67, cols - 2} {
			for i, from := range []lowp.Type{lowp.F32, lowp.F64, lowp.I32, lowp.E2M1x2} {
				src, _ := oracle.Matrix(from, rows-1, width, 0, func(int, int) uint64 { return oracle.Round(from, oracle.Of(1), usual) })
				kernel.Each(func(level *kernel.CPU) {
					parent, memory := oracle.Matrix(to, rows, cols, 0, func(int, int) uint64 { return 7 })
					want := slices.Clone(memory)
					for row := 1; row < rows; row++ {
						for col := range width {
							native.Store(want, 4, row*parent.Stride()+2+col, oracle.Round(to, oracle.Of(1), usual))
						}
						if 2+width == cols {
							native.Store(want, 4, row*parent.Stride()+cols, 0)
						}
					}
					view := parent.Sub(0, 2, rows, width).Sub(1, 0, rows-1, width)
					if err := cvt.Matrix(view, src, modes[(i+width/2)%len(modes)], cvt.Options{}); err != nil || !bytes.Equal(memory, want) {
						t.Fatalf("%v: %v into %v: %v\n got %x\nwant %x", level, src, view, err, memory, want)
					}
				})
			}
		}
	}
}

func TestSliceZeroesItsSpareNibble(t *testing.T) {
	dst := []fp4.E2M1x2{0x77, 0x77}
	if err := cvt.Slice(dst, []float32{1, 1, 1}, usual); err != nil || !slices.Equal(dst, []fp4.E2M1x2{0x22, 0x02}) {
		t.Errorf("got %x, %v", dst, err)
	}
}

func TestCancelling(t *testing.T) {
	const n = 1 << 20
	dst, src := make([]int8, n), slices.Repeat([]int8{1}, n)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx = parallel.Watch(ctx, func(_, _ int64) { cancel() })
	err := cvt.MatrixContext(ctx, lowp.MatrixOf(1, n, dst), lowp.MatrixOf(1, n, src), usual, cvt.Options{Workers: 1})
	if !errors.Is(err, context.Canceled) || dst[0] != 1 || dst[n-1] != 0 {
		t.Errorf("Matrix gave %v, with %d first and %d last", err, dst[0], dst[n-1])
	}
	if err := cvt.SliceContext(ctx, dst, src, usual); !errors.Is(err, context.Canceled) || dst[n-1] != 0 {
		t.Errorf("Slice gave %v, with %d last", err, dst[n-1])
	}
}
