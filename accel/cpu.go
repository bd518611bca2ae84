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
	"github.com/lowp/lowp/mx"
)

// CPU returns the back end made of packages cvt, mx and gemm. It supports every
// request, and its memory is the host's. It holds nothing, so Release and Close do nothing.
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
	if err := cmp.Or(CheckCopy(dst, src), dst.CheckHost(), src.CheckHost(), ended(ctx)); err != nil || src.Cols() == 0 {
		return err
	}
	to, from, last := convert.GridOf(dst), convert.GridOf(src), src.Cols()-1
	for row := range src.Rows() {
		copy(to.From(row, 0), from.From(row, 0)[:src.Type().RowBytes(src.Cols()&^1)])
		to.SetCode(row, last, from.Code(row, last)) // the other half of a packed byte stays
	}
	return nil
}

func (cpu) Convert(ctx context.Context, dst, src lowp.Matrix, mode lowp.Mode, opt cvt.Options) error {
	if err := ended(ctx); err != nil {
		return err
	}
	return cvt.Matrix(dst, src, mode, opt)
}

func (cpu) Quantize(ctx context.Context, dst *mx.Matrix, src lowp.Matrix, opt mx.Options) error {
	if err := ended(ctx); err != nil {
		return err
	}
	return mx.QuantizeInto(dst, src, opt)
}

func (cpu) Dequantize(ctx context.Context, dst lowp.Matrix, src mx.Matrix, opt mx.DequantizeOptions) error {
	if err := ended(ctx); err != nil {
		return err
	}
	return mx.DequantizeInto(dst, src, opt)
}

func (cpu) Mul(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error {
	return gemm.Mul(ctx, d, a, b, opt)
}

func (cpu) Close() error { return nil }

// ended returns the error of a context that is over, or nil.
func ended(ctx context.Context) error {
	if ctx == nil {
		return fmt.Errorf("cpu: %w: the context is nil", lowp.ErrOption)
	}
	return ctx.Err()
}
