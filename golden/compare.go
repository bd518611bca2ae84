package golden

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/layout"
)

// CompareOptions are the options of [Compare] and [ErrorMap].
type CompareOptions struct {
	// Tolerance says what passes. Nil is [Bits].
	Tolerance Tolerance

	// GotLayout and WantLayout, unless zero, say that a matrix is an image in
	// that layout. Its padding is skipped, and coordinates are those of the
	// matrix that it holds. The two need not be the same.
	GotLayout, WantLayout layout.Layout

	// Worst is the most elements that a report lists, up to 10,000. Zero is 10.
	Worst int

	// Groups, unless nil, cuts the rows into the groups of a grouped product.
	// Rows in no group are skipped, and the report counts each group's failures.
	Groups *Groups
}

const defaultWorst, maxWorst = 10, 10_000

// Compare checks got against want, which must have the same shape. Their types
// may differ unless the tolerance is [Bits] or [ULP]; packed and unpacked FP4
// count as one type. Gaps between rows, spare nibbles and the unused bits of a
// byte are skipped.
//
// A mismatch is not an error: see [Report.Pass].
func Compare(got, want lowp.Matrix, opt CompareOptions) (Report, error) {
	return CompareContext(context.Background(), got, want, opt)
}

// CompareContext is [Compare], which returns ctx's error soon after it is cancelled.
func CompareContext(ctx context.Context, got, want lowp.Matrix, opt CompareOptions) (Report, error) {
	c, err := newComparison(ctx, got, want, opt)
	if err != nil {
		return Report{}, err
	}
	r, failed, err := c.measure(ctx, cmp.Or(opt.Worst, defaultWorst))
	if err == nil && !r.Pass {
		r.Causes = newPatterns(ctx, c, r, failed).causes()
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return Report{}, err
	}
	return r, nil
}

// workers is the number of goroutines that this package's own loops use.
func workers() int { return runtime.GOMAXPROCS(0) }

// comparison is two checked matrices and the rule between them.
type comparison struct {
	got, want  operand
	stored     [2]operand // got and want as they were given, before any layout was undone
	rows, cols int
	sameType   bool
	tolerance  Tolerance
	rule       rule
	groups     rowGroups
}

func newComparison(ctx context.Context, got, want lowp.Matrix, opt CompareOptions) (c *comparison, err error) {
	if err := parallel.CheckContext(ctx); err != nil {
		return nil, err
	}
	if opt.Worst < 0 || opt.Worst > maxWorst {
		return nil, fmt.Errorf("%w: Worst is %d, outside 0 to %d", lowp.ErrOption, opt.Worst, maxWorst)
	}
	stored := [2]lowp.Matrix{got, want}
	if got, err = rowMajor(ctx, got, opt.GotLayout); err != nil {
		return nil, fmt.Errorf("got: %w", err)
	}
	if want, err = rowMajor(ctx, want, opt.WantLayout); err != nil {
		return nil, fmt.Errorf("want: %w", err)
	}
	if got.Rows() != want.Rows() || got.Cols() != want.Cols() {
		hint := ""
		if got.Rows() == want.Cols() && got.Cols() == want.Rows() {
			hint = ", the shape of its transpose"
		}
		return nil, fmt.Errorf("%w: got is %v but want is %v%s", lowp.ErrShape, got, want, hint)
	}
	c = &comparison{got: newOperand(got), want: newOperand(want), rows: got.Rows(), cols: got.Cols(), tolerance: opt.Tolerance}
	c.stored = [2]operand{newOperand(stored[0]), newOperand(stored[1])}
	c.sameType = c.got.typ == c.want.typ
	if c.groups, err = opt.Groups.rows(c.rows); err != nil {
		return nil, err
	}
	switch t := c.tolerance.(type) {
	case nil:
		c.tolerance = Bits{}
	case MERE: // so that the report states the threshold
		c.tolerance = MERE{t.threshold(c.got.typ), t.Multiplier}
	case Bits, ULP, Close, Relative, Verifier:
	default: // a pointer to one of those has its methods too, and may be nil
		return nil, fmt.Errorf("%w: the tolerance is a %T; give one of package golden's, by value", lowp.ErrOption, t)
	}
	c.rule, err = c.tolerance.rule(c.got.typ, c.want.typ)
	return c, err
}

// rowMajor returns the checked matrix that m holds in the layout l, if there is one.
func rowMajor(ctx context.Context, m lowp.Matrix, l layout.Layout) (lowp.Matrix, error) {
	if !l.Type().Valid() {
		return m, m.CheckHost()
	}
	return unpack(ctx, l, m)
}

// unpack is l.Unpack under a context.
func unpack(ctx context.Context, l layout.Layout, image lowp.Matrix) (lowp.Matrix, error) {
	if image.CheckHost() != nil || len(image.Bytes()) != l.Size() {
		return l.Unpack(image) // which says what is wrong, before it allocates
	}
	m, err := lowp.NewMatrix(l.Type(), l.Batch()*l.Rows(), l.Cols())
	if err == nil {
		err = l.UnpackIntoContext(ctx, m, image)
	}
	if err != nil {
		return lowp.Matrix{}, err
	}
	return m, nil
}

// elements returns the number of elements that are compared.
func (c *comparison) elements() int { return c.groups.count(c.rows) * c.cols }
