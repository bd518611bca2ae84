package mx

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
)

// DequantizeOptions holds the choices of [Dequantize].
type DequantizeOptions struct {
	// Mode rounds the values to the destination's type.
	Mode lowp.Mode
	// Workers limits the number of goroutines. Zero is GOMAXPROCS.
	Workers int
}

// Dequantize returns the values of src in a plain type: each element times its
// scale, rounded once. Every NaN is the positive one.
//
// A global scale is first folded into the block's scale in float32, as the
// libraries that write NVFP4 do. Only a float64 destination skips that
// rounding, and gets the values that package gemm multiplies.
func Dequantize(src Matrix, t lowp.Type, opt DequantizeOptions) (lowp.Matrix, error) {
	if err := src.CheckHost(); err != nil {
		return lowp.Matrix{}, fmt.Errorf("mx: src: %w", err)
	}
	dst, err := lowp.NewMatrix(t, src.Rows(), src.Cols())
	if err != nil {
		return lowp.Matrix{}, fmt.Errorf("mx: %w", err)
	}
	if err := DequantizeInto(dst, src, opt); err != nil {
		return lowp.Matrix{}, err
	}
	return dst, nil
}

// DequantizeInto is [Dequantize] into dst, which has src's shape.
func DequantizeInto(dst lowp.Matrix, src Matrix, opt DequantizeOptions) error {
	return DequantizeIntoContext(context.Background(), dst, src, opt)
}

// DequantizeIntoContext is [DequantizeInto], which stops with ctx's error once
// that has ended. Part of dst may then have been written.
func DequantizeIntoContext(ctx context.Context, dst lowp.Matrix, src Matrix, opt DequantizeOptions) error {
	workers, err := checkDequantize(dst, src, opt)
	if err = cmp.Or(parallel.CheckContext(ctx), err, src.CheckHost(), dst.CheckHost()); err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	d := decoder{src: src.foldedView(), dst: convert.GridOf(dst), factor: 1, divisor: 1}
	if global, divides := src.Global(); dst.Type() == lowp.F64 {
		if d.src.Fold, d.factor = nil, float64(global); divides {
			d.factor, d.divisor = 1, d.factor
		}
	}
	task, through := d.viaFloat64, lowp.F64
	if d.direct = dst.Type() == lowp.F32 && opt.Mode == (lowp.Mode{}); d.direct || src.exactInFloat32() {
		task, through = d.viaFloat32, lowp.F32
	} else if d.toOdd = roundsFromOdd(dst.Type(), opt.Mode) && src.productsFitFloat32(); d.toOdd {
		task, through = d.viaFloat32, lowp.F32
	}
	if d.divisor != 1 && opt.Mode != (lowp.Mode{}) {
		task, d.rounder = d.viaQuotients, round.New(lowp.F64, 0, opt.Mode)
	}
	if opt.Mode.Rounding == lowp.Hybrid {
		opt.Mode.Rounding = lowp.NearestAway // these values were never stored as float32
	}
	d.plan = convert.NewPlan(dst.Type(), through, opt.Mode)
	return parallel.Rectangles(ctx, workers, dst.Rows(), dst.Cols(), 1, taskElements, task)
}

// CheckDequantize is to [DequantizeInto] what [CheckQuantize] is to [QuantizeInto].
func CheckDequantize(dst lowp.Matrix, src Matrix, opt DequantizeOptions) error {
	if _, err := checkDequantize(dst, src, opt); err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	return nil
}

func checkDequantize(dst lowp.Matrix, src Matrix, opt DequantizeOptions) (workers int, err error) {
	workers, err = parallel.Workers(opt.Workers)
	return workers, cmp.Or(checkPair(&src, "src", &dst, "dst"), opt.Mode.Check(), err)
}

// foldedView returns the view whose scales include the global one.
func (m Matrix) foldedView() operand.View {
	v := m.view()
	if global, divides := m.Global(); global != 1 {
		v.Fold = func(scales []float32) { fold(scales, global, divides) }
	}
	return v
}

// fold applies a global scale to those of blocks, in float32.
func fold(scales []float32, global float32, divides bool) {
	if !divides {
		kernel.Scale(scales, global)
		return
	}
	for i := range scales {
		scales[i] /= global
	}
}

// roundsFromOdd reports whether a value rounds to a type as it does after it is rounded to odd in float32.
func roundsFromOdd(t lowp.Type, mode lowp.Mode) bool {
	return t.IsFloat() && t.Bits() <= 16 && mode.Rounding != lowp.Stochastic && mode.Quirks&lowp.Integral == 0
}

// productsFitFloat32 reports whether [kernel.MulToOdd] takes every element by its folded scale.
func (m Matrix) productsFitFloat32() bool {
	v := m.view()
	global, divides := m.Global()
	extent, factor := v.Extent(), float64(global)
	if divides {
		factor = 1 / factor
	}
	return extent.Least*factor >= 2*kernel.LeastOddProduct && extent.Greatest*factor <= math.MaxFloat32/2
}

func (m Matrix) exactInFloat32() bool {
	if global, _ := m.Global(); global != 1 || m.scales.Type() != lowp.E8M0 {
		return false
	}
	v := m.view()
	return v.Extent().FitsFloat32()
}
