package mx

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/parallel"
)

// Options holds the choices of [Quantize]. The zero value is OCP's.
type Options struct {
	// Rule chooses E8M0 scales. Other formats take none.
	Rule Rule
	// Recipe applies to NVFP4 alone.
	Recipe Recipe
	// Block replaces the format's usual block, unless it is zero.
	Block Block
	// Amax, unless it is zero, stands for the largest magnitude of the whole
	// tensor: in NVFP4's global scale, and in a float32 scale whose block is
	// {Whole, Whole}. It lets a tensor be quantised in bands, or by a calibrated range.
	// Other scales depend on their block alone, and ignore it.
	Amax float32
	// Workers limits the number of goroutines. Zero is GOMAXPROCS.
	Workers int
}

// Quantize returns src in a block-scaled format. Elements are rounded to
// nearest even, saturating. The source may be of any type, but a float64 of
// 2^128 or more counts as infinite.
//
// The formats whose scales are not E8M0 are defined by float32 arithmetic, so a
// wider source is first rounded to float32. They have no way to hold NaN or
// infinity, for which they return [lowp.ErrValue].
func Quantize(src lowp.Matrix, f Format, opt Options) (Matrix, error) {
	if err := src.CheckHost(); err != nil {
		return Matrix{}, fmt.Errorf("mx: src: %w", err)
	}
	dst, err := New(f, src.Rows(), src.Cols(), opt.Block)
	if err != nil {
		return Matrix{}, err
	}
	if err := QuantizeInto(&dst, src, opt); err != nil {
		return Matrix{}, err
	}
	return dst, nil
}

// QuantizeInto is [Quantize] into the codes and scales of dst, whose format and
// block it takes. It sets dst's global scale.
func QuantizeInto(dst *Matrix, src lowp.Matrix, opt Options) error {
	return QuantizeIntoContext(context.Background(), dst, src, opt)
}

// QuantizeIntoContext is [QuantizeInto], which stops with ctx's error once that
// has ended. Part of dst may then have been written.
func QuantizeIntoContext(ctx context.Context, dst *Matrix, src lowp.Matrix, opt Options) error {
	workers, err := checkQuantize(dst, src, opt)
	if err == nil {
		err = cmp.Or(checkContext(ctx), dst.CheckHost(), src.CheckHost())
	}
	if err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	f, amax := dst.Format(), opt.Amax
	if f.Scale() != lowp.E8M0 {
		found, err := largest(ctx, src, workers)
		if err != nil {
			return err
		}
		if !ieee.Finite(found) {
			return fmt.Errorf("mx: %w: src has a NaN or an infinity, which %v cannot hold", lowp.ErrValue, f)
		}
		amax = cmp.Or(amax, found)
	}
	q := newQuantizer(*dst, src, opt, amax)
	if err := q.run(ctx, workers); err != nil {
		return err
	}
	dst.global, dst.hasGlobal, dst.divides = q.nv.global, f == NVFP4, opt.Recipe == CompressedTensors
	return nil
}

// CheckQuantize returns the error that [QuantizeInto] would before it reads any
// element, but accepts a back end's memory. It is for the authors of back ends.
func CheckQuantize(dst *Matrix, src lowp.Matrix, opt Options) error {
	if _, err := checkQuantize(dst, src, opt); err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	return nil
}

func checkQuantize(dst *Matrix, src lowp.Matrix, opt Options) (workers int, err error) {
	if dst == nil {
		return 0, fmt.Errorf("%w: dst is nil", lowp.ErrShape)
	}
	if err := checkPair(*dst, "dst", src, "src"); err != nil {
		return 0, err
	}
	f, width := dst.Format(), dst.block.Cols
	switch {
	case f == 0 || dst.scales.Type() != f.Scale():
		return 0, fmt.Errorf("%w: no format quantises to %v", lowp.ErrType, *dst)
	case dst.codes.Overlaps(dst.scales):
		return 0, fmt.Errorf("%w: dst's codes share memory with its scales", lowp.ErrOverlap)
	case opt.Block != Block{} && opt.Block != dst.block:
		return 0, fmt.Errorf("%w: Block is %v, but dst's is %v", lowp.ErrOption, opt.Block, dst.block)
	case dst.codes.Type().IsPacked() && width%2 == 1 && width > 1 && width < dst.Cols():
		return 0, fmt.Errorf("%w: blocks of %v would split bytes of packed FP4", lowp.ErrShape, dst.block)
	case !rules.Has(opt.Rule) || opt.Rule != Floor && f.Scale() != lowp.E8M0:
		return 0, fmt.Errorf("%w: %v has no rule %v", lowp.ErrOption, f, opt.Rule)
	case !recipes.Has(opt.Recipe) || opt.Recipe != ModelOpt && f != NVFP4:
		return 0, fmt.Errorf("%w: %v has no recipe %v", lowp.ErrOption, f, opt.Recipe)
	case opt.Amax < 0 || !ieee.Finite(opt.Amax):
		return 0, fmt.Errorf("%w: Amax is %v", lowp.ErrOption, opt.Amax)
	}
	return parallel.Workers(opt.Workers)
}
