package mx

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
	"github.com/lowp/lowp/internal/parallel"
)

// Options holds the choices of [Quantize]. The zero value is OCP's.
type Options struct {
	// Rule chooses E8M0 scales. Other formats take none, except that [RCeil]
	// makes float32 scales powers of two under the recipes that have such a form.
	Rule Rule
	// Recipe follows a library's quantiser in every bit.
	Recipe Recipe
	// Block replaces the format's usual block, unless it is zero.
	Block Block

	// Amax, unless it is zero, stands for the largest magnitude of the whole
	// tensor: in NVFP4's global scale, and in a float32 scale whose block is
	// {Whole, Whole}. It lets a tensor be quantised in bands, or by a calibrated range,
	// and lets fused layers share a global scale. Larger values are clipped.
	// Other scales depend on their block alone, and ignore it.
	Amax float32
	// GlobalScale, unless it is zero, is that scale itself, and Amax is ignored.
	// [Recipe.GlobalDivides] says which way NVFP4's applies. Formats with no scale
	// for the whole tensor refuse it.
	GlobalScale float32

	// Search tries the scales next to each block's usual one, and keeps that with
	// the least squared error. No block gets worse, and the format is the same. A
	// scale that Amax or GlobalScale fixes stays. Elements must round to nearest.
	Search bool

	// Rounding rounds the scaled elements, and has no effect on the scales. The
	// default is the recipe's, which for most is the element type's own.
	Rounding lowp.Rounding
	// Seed and Offset are for stochastic rounding, as in [lowp.Mode].
	Seed, Offset uint64

	// Workers limits the number of goroutines. Zero is GOMAXPROCS.
	Workers int
}

// Quantize returns src in a block-scaled format. Elements are rounded to
// nearest even unless opt says otherwise, and saturate. The source may be of any
// type, but a float64 of 2^128 or more counts as infinite.
//
// The formats whose scales are not E8M0 are defined by float32 arithmetic, so a
// wider source is first rounded to float32. They have no way to hold NaN or
// infinity, for which they return [lowp.ErrValue]. Both also hold for MX under a
// vendor's recipe, except that [Ascend] defines what becomes of those values.
func Quantize(src lowp.Matrix, f Format, opt Options) (Matrix, error) {
	if err := src.CheckHost(); err != nil {
		return Matrix{}, fmt.Errorf("mx: src: %w", err)
	}
	dst, err := New(f, src.Rows(), src.Cols(), opt.Block)
	if err != nil {
		return Matrix{}, err
	}
	dst.blank = nil // there are no views to tell
	if err := QuantizeInto(&dst, src, opt); err != nil {
		return Matrix{}, err
	}
	return dst, nil
}

// QuantizeInto is [Quantize] into the codes and scales of dst, whose format and
// block it takes. It sets dst's global scale, which copies and views of dst that
// were made earlier do not see.
//
// If dst is a view from [Matrix.Sub] it must cover whole blocks, and opt's Amax or
// GlobalScale must give the global scale that its parent has. See [Matrix.SetRows].
func QuantizeInto(dst *Matrix, src lowp.Matrix, opt Options) error {
	return QuantizeIntoContext(context.Background(), dst, src, opt)
}

// QuantizeIntoContext is [QuantizeInto], which stops with ctx's error once that
// has ended. Part of dst may then have been written.
func QuantizeIntoContext(ctx context.Context, dst *Matrix, src lowp.Matrix, opt Options) error {
	q := quantizers.Get().(*quantizer)
	defer q.release()
	s := &q.scaler
	workers, err := s.prepare(dst, &src, &opt)
	if err == nil {
		err = cmp.Or(parallel.CheckContext(ctx), checkOnHost(&dst.codes), checkOnHost(&dst.scales), checkOnHost(&src))
	}
	if err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	amax := opt.Amax
	if s.method.specials == refuseSpecials {
		found, err := largest(ctx, src, workers)
		switch {
		case err != nil:
			return err
		case !ieee.Finite(found):
			return fmt.Errorf("mx: %w: src has a NaN or an infinity, which %v cannot hold under the recipe %v", lowp.ErrValue, dst.Format(), opt.Recipe)
		case !ieee.Finite(found / s.largest):
			return fmt.Errorf("mx: %w: src has a magnitude of %v, whose scale in %v would overflow", lowp.ErrValue, found, dst.Format())
		}
		amax = cmp.Or(amax, found)
	}
	s.setTensor(amax, opt.GlobalScale)
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := dst.setGlobal(s.global, s.method.globalDivides); err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	return q.run(ctx, workers, dst, &src, &opt)
}

// checkOnHost is CheckHost for a matrix that has passed Check.
func checkOnHost(m *lowp.Matrix) error {
	if handle, _ := m.Handle(); handle == nil {
		return nil
	}
	return m.CheckHost()
}

// CheckQuantize returns the error that [QuantizeInto] would before it reads any
// element, but accepts a back end's memory. It is for the authors of back ends,
// which must themselves refuse any option that they do not follow.
func CheckQuantize(dst *Matrix, src lowp.Matrix, opt Options) error {
	if _, err := new(scaler).prepare(dst, &src, &opt); err != nil {
		return fmt.Errorf("mx: %w", err)
	}
	return nil
}

// prepare checks the arguments of a call, and sets s for them but for the tensor's own scale.
func (s *scaler) prepare(dst *Matrix, src *lowp.Matrix, opt *Options) (workers int, err error) {
	if dst == nil {
		return 0, fmt.Errorf("%w: dst is nil", lowp.ErrShape)
	}
	if err := checkPair(dst, "dst", src, "src"); err != nil {
		return 0, err
	}
	if err := checkDestination(dst, opt.Block); err != nil {
		return 0, err
	}
	m, err := findMethod(opt.Recipe, dst.codes.Type(), dst.scales.Type())
	if err != nil {
		return 0, err
	}
	if err := checkOptions(dst, m, opt); err != nil {
		return 0, err
	}
	*s = newScaler(m, dst.codes.Type(), src.Type(), opt.Rule)
	workers, err = parallel.Workers(opt.Workers)
	return workers, cmp.Or(err, checkView(dst, s, opt))
}

func checkDestination(dst *Matrix, block Block) error {
	element, scale, width := format.Of(dst.codes.Type()), dst.scales.Type(), dst.block.Cols
	switch {
	case scale == lowp.BF16 || scale == lowp.F16:
		return fmt.Errorf("%w: no format quantises to %v", lowp.ErrType, *dst)
	case element.Integer() && element.Sign == 0:
		return fmt.Errorf("%w: %v elements need zero points, which mx.QuantizeAsymmetric and lowp golden quantize give", lowp.ErrType, dst.codes.Type())
	case dst.codes.Overlaps(dst.scales):
		return fmt.Errorf("%w: dst's codes share memory with its scales", lowp.ErrOverlap)
	case block != Block{} && block != dst.block:
		return fmt.Errorf("%w: Block is %v, but dst's is %v", lowp.ErrOption, block, dst.block)
	case element.Packed && width%2 == 1 && width > 1 && width < dst.Cols():
		return fmt.Errorf("%w: blocks of %v would split bytes of packed %v", lowp.ErrShape, dst.block, dst.codes.Type().Unpacked())
	}
	return nil
}

func checkOptions(dst *Matrix, m *method, opt *Options) error {
	rounding := cmp.Or(opt.Rounding, m.rounding)
	switch {
	case opt.Rule != Floor && !slices.Contains(m.rules, opt.Rule):
		return fmt.Errorf("%w: %v has no rule %v under the recipe %v", lowp.ErrOption, dst.Format(), opt.Rule, m.recipe)
	case opt.Amax < 0 || !ieee.Finite(opt.Amax):
		return fmt.Errorf("%w: Amax is %v", lowp.ErrOption, opt.Amax)
	case opt.GlobalScale != 0 && (opt.GlobalScale < 0 || !ieee.Finite(opt.GlobalScale) || m.global != nil && !m.divides && !ieee.Finite(1/opt.GlobalScale)):
		return fmt.Errorf("%w: the global scale is %v", lowp.ErrOption, opt.GlobalScale)
	case opt.GlobalScale != 0 && m.global == nil && !dst.perTensor():
		return fmt.Errorf("%w: %v in blocks of %v has no global scale under the recipe %v", lowp.ErrOption, dst.Format(), dst.block, m.recipe)
	case opt.Search && rounding > lowp.NearestAway:
		return fmt.Errorf("%w: a search needs rounding to nearest, not %v", lowp.ErrOption, rounding)
	}
	return lowp.Mode{Rounding: rounding}.Check()
}

// checkView returns an error if quantising into a view would change its parent
// elsewhere. A scale for the whole tensor has to be given, since one that came
// from the view's own values would not be the parent's.
func checkView(dst *Matrix, s *scaler, opt *Options) error {
	if !dst.isView {
		return nil
	}
	given := opt.Amax != 0 || opt.GlobalScale != 0
	s.setTensor(opt.Amax, opt.GlobalScale)
	if err := dst.checkBlocks(); err != nil {
		if !dst.perTensor() || dst.CheckHost() != nil {
			return err
		}
		if !given {
			return fmt.Errorf("%w; give that scale as Amax or GlobalScale", err)
		}
		if scale, _ := s.tensorScale(); dst.tensorScale() != scale && dst.tensorScale() != 0 {
			return fmt.Errorf("%w, from %v to %v", err, dst.tensorScale(), scale)
		}
	}
	if s.method.global != nil && !given {
		return fmt.Errorf("%w: a view of %v shares its parent's global scale; give it as Amax or GlobalScale, or use SetRows on a table that has one",
			lowp.ErrOption, dst.Format())
	}
	return dst.checkGlobal(s.global, s.method.globalDivides)
}
