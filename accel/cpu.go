package accel

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// CPU returns the back end made of packages cvt, mx and gemm. It supports every
// request, and its memory is the host's. It holds nothing, so Release and Close do nothing.
// It is a [Grouper].
func CPU() Backend { return cpu{} }

type cpu struct{}

func (cpu) Name() string { return "cpu" }

func (cpu) Device() string {
	return fmt.Sprintf("%s, %d threads", runtime.GOARCH, runtime.GOMAXPROCS(0))
}

func (cpu) Supports(Request) error { return nil }

func (cpu) Accumulator(gemm.Accumulation) gemm.Accumulator { return gemm.Accumulator{} }

func (cpu) Alloc(t lowp.Type, rows, cols int) (lowp.Matrix, error) {
	return lowp.NewMatrix(t, rows, cols)
}

func (cpu) Release(m lowp.Matrix) error {
	if h, _ := m.Handle(); h != nil {
		return fmt.Errorf("cpu: %v: %w", m, ErrReleased)
	}
	return nil
}

func (cpu) Copy(ctx context.Context, dst, src lowp.Matrix) error {
	if err := cmp.Or(CheckCopy(dst, src), dst.CheckHost(), src.CheckHost(), parallel.CheckContext(ctx)); err != nil {
		return err
	}
	to, from := convert.GridOf(dst), convert.GridOf(src)
	const piece = 1 << 20 // elements between looks at the context
	return parallel.Rectangles(ctx, 1, src.Rows(), src.Cols(), 1, piece, func(_ int, r parallel.Rectangle) {
		for row, last := r.Row, r.Col+r.Cols-1; row < r.Row+r.Rows; row++ {
			copy(to.From(row, r.Col), from.From(row, r.Col)[:src.Type().RowBytes(r.Cols&^1)])
			to.SetCode(row, last, from.Code(row, last)) // the other half of a packed byte stays
		}
	})
}

func (cpu) Convert(ctx context.Context, dst, src lowp.Matrix, mode lowp.Mode, opt cvt.Options) error {
	return cvt.MatrixContext(ctx, dst, src, mode, opt)
}

func (cpu) Quantize(ctx context.Context, dst *mx.Matrix, src lowp.Matrix, opt mx.Options) error {
	return mx.QuantizeIntoContext(ctx, dst, src, opt)
}

func (cpu) Dequantize(ctx context.Context, dst lowp.Matrix, src mx.Matrix, opt mx.DequantizeOptions) error {
	return mx.DequantizeIntoContext(ctx, dst, src, opt)
}

func (cpu) Mul(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error {
	return gemm.Mul(ctx, d, a, b, opt)
}

func (cpu) MulGrouped(ctx context.Context, d lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups gemm.Groups, opt gemm.Options) error {
	return gemm.MulGrouped(ctx, d, a, b, groups, opt)
}

func (cpu) Close() error { return nil }
