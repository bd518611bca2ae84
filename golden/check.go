package golden

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
)

// CheckOptions are the options of [Check]. The zero value suits a kernel with float32 accumulators.
type CheckOptions struct {
	// Accumulator says what is known of the kernel's sums, for the error bound. Nil
	// is float32 in any order, rounded or truncated, which covers every matrix unit
	// but that for FP8 on Ada and Hopper, and TF32.
	Accumulator *gemm.Accumulator
	// Equal demands the exact result, as a probe case does by itself.
	Equal bool
	// Worst is as in [CompareOptions].
	Worst int
}

// Check judges got, which a kernel gave for [gemm.Mul] of a and b under opt, with no
// tolerance to choose. Its verdict is the strongest that holds: got equals the exact
// result; or that of a known chip in some order; or it is inside the error bound of the
// accumulator; or it is wrong. An output that every order of summation gives alike, as in a
// probe or an integer product, must be exact. Zeros of either sign are equal, and so are any NaNs.
//
// For a wrong result, Check recomputes some of the failures under each fault that it
// knows, and names one only if it reproduces them all.
//
// Each operand is a [lowp.Matrix] or an mx.Matrix in host memory. Of opt.Accumulate
// only [gemm.Int32] counts. If the product was made in place, opt.C must be a copy of what D held before.
// A wrong result is not an error: see [CheckReport.Pass].
func Check(ctx context.Context, got lowp.Matrix, a, b lowp.Operand, opt gemm.Options, check CheckOptions) (CheckReport, error) {
	p, err := newProduct(got, a, []lowp.Operand{b}, nil, opt)
	if err != nil {
		return CheckReport{}, err
	}
	return p.check(ctx, got, check)
}

// CheckGrouped is [Check] for [gemm.MulGrouped]. It skips the rows in no group, and reports by group.
func CheckGrouped(ctx context.Context, got lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups gemm.Groups, opt gemm.Options, check CheckOptions) (CheckReport, error) {
	p, err := newProduct(got, a, b, &groups, opt)
	if err != nil {
		return CheckReport{}, err
	}
	return p.check(ctx, got, check)
}

// Check is [Check] for a kernel's result on the case's inputs. It is row-major, whatever OutLayout says.
func (m Matmul) Check(ctx context.Context, got lowp.Matrix, opt CheckOptions) (CheckReport, error) {
	m, err := m.resolved()
	if err := cmp.Or(err, parallel.CheckContext(ctx)); err != nil {
		return CheckReport{}, err
	}
	p, golden, err := m.solve(ctx)
	if err != nil {
		return CheckReport{}, err
	}
	c := m.checker(got, golden, opt)
	c.load = func() (*product, error) { return p, nil }
	return c.run(ctx)
}

// newProduct checks the arguments of a product whose result is got.
func newProduct(got lowp.Matrix, a lowp.Operand, b []lowp.Operand, groups *gemm.Groups, opt gemm.Options) (p *product, err error) {
	p = &product{m: got.Rows(), n: got.Cols(), b: slices.Clone(b), opt: opt}
	if p.isInteger(got.Type()) {
		p.opt.Accumulate = gemm.Int32
	}
	p.a, err = operandByValue("A", a)
	for i := 0; i < len(b) && err == nil; i++ {
		p.b[i], err = operandByValue("B", b[i])
	}
	switch err = cmp.Or(err, got.CheckHost()); {
	case err != nil:
	case opt.Beta != 0 && got.Overlaps(opt.C):
		err = fmt.Errorf("%w: C is the result, which the kernel has overwritten; pass a copy of C from before", lowp.ErrOverlap)
	case groups == nil:
		err = gemm.CheckMul(got, p.a, p.b[0], p.under(gemm.Exact))
	default:
		var ranges [][2]int
		ranges, err = groups.Ranges(len(b), p.m)
		p.list, p.groups = *groups, each(ranges, func(r [2]int) span { return span{r[0], r[1]} })
		err = cmp.Or(err, gemm.CheckMulGrouped(got, p.a, p.b, p.list, p.under(gemm.Exact)))
	}
	if err != nil {
		return nil, err
	}
	if p.k = p.a.Cols(); opt.TransA {
		p.k = p.a.Rows()
	}
	return p, nil
}

func (p *product) check(ctx context.Context, got lowp.Matrix, opt CheckOptions) (CheckReport, error) {
	if err := parallel.CheckContext(ctx); err != nil {
		return CheckReport{}, err
	}
	want, err := p.result(ctx, got.Type(), gemm.Exact)
	if err != nil {
		return CheckReport{}, err
	}
	c := checker{CheckOptions: opt, got: got, want: want, groups: p.groups, integer: p.opt.Accumulate == gemm.Int32}
	c.load = func() (*product, error) { return p, nil }
	return c.run(ctx)
}

// A checker finds the verdict on one result.
type checker struct {
	CheckOptions
	got, want lowp.Matrix
	gotImage  lowp.Matrix       // got in the layout that it came in, if it had one
	chip      gemm.Accumulation // that gave want, or nil if want is exact
	groups    rowGroups
	probeBits int  // of a probe case, or 0
	integer   bool // it is an integer product
	poisoned  bool

	load func() (*product, error) // is not called for a result that equals want
}

func (m Matmul) checker(got, golden lowp.Matrix, opt CheckOptions) *checker {
	c := &checker{CheckOptions: opt, got: got, want: golden, groups: m.emptyProduct().groups, integer: m.Accumulate == gemm.Int32, poisoned: m.Poison}
	if m.isProbe() {
		c.probeBits = m.A.Fill.probeBits()
	} else if _, isChip := m.Accumulate.(gemm.Chip); isChip {
		c.chip = m.Accumulate
	}
	return c
}

func (c *checker) accumulator() gemm.Accumulator {
	if c.Accumulator == nil {
		return gemm.Accumulator{Truncates: true}
	}
	return *c.Accumulator
}

// bits returns the width of the kernel's accumulator, as far as it is known.
func (c *checker) bits() int { return cmp.Or(c.accumulator().Bits, c.probeBits, 24) }

// A mismatch is a comparison and its outcome.
type mismatch struct {
	*comparison
	report Report
	failed *elementSet
}

func (c *checker) compare(ctx context.Context, want lowp.Matrix, tolerance Tolerance) (mismatch, error) {
	comparison, err := newComparison(ctx, c.got, want, CompareOptions{Tolerance: tolerance, Worst: c.Worst})
	if err != nil {
		return mismatch{}, err
	}
	if comparison.groups = c.groups; !c.gotImage.IsZero() {
		comparison.stored[0] = newOperand(c.gotImage)
	}
	report, failed, err := comparison.measure(ctx, cmp.Or(c.Worst, defaultWorst))
	return mismatch{comparison, report, failed}, err
}

func (c *checker) run(ctx context.Context) (CheckReport, error) {
	r, err := c.judge(ctx)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return CheckReport{}, err
	}
	r.Pass = r.Verdict != VerdictWrong
	if r.Groups == nil {
		r.Groups = c.groups.reports(nil)
	}
	return r, nil
}

func (c *checker) judge(ctx context.Context) (CheckReport, error) {
	switch bits := c.accumulator().Bits; {
	case c.got.Type().Unpacked() != c.want.Type().Unpacked():
		return CheckReport{}, fmt.Errorf("%w: the result is %v, but the case's is %v", lowp.ErrType, c.got, c.want)
	case bits < 0 || bits == 1 || bits > 24 || c.accumulator().Promote < 0:
		return CheckReport{}, fmt.Errorf("%w: an accumulator has 2 to 24 bits and a promotion interval of 0 or more, not %d and %d", lowp.ErrOption, bits, c.accumulator().Promote)
	case bits != 0 && bits < c.probeBits && !c.integer:
		return CheckReport{}, fmt.Errorf("%w: this probe needs an accumulator of %d bits; for one of %d, write the case with the fill probe:%[3]d", lowp.ErrOption, c.probeBits, bits)
	}
	m, err := c.compare(ctx, c.want, ULP(0))
	if err != nil {
		return CheckReport{}, err
	}
	r := CheckReport{Probe: c.probeBits != 0 || c.integer, Comparison: m.report}
	if m.report.Pass {
		return c.equal(r, c.chip), nil
	}
	p, err := c.load()
	if err != nil {
		return r, err
	}
	if c.chip != nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%d outputs differ from the case's golden, which is that of %v", m.report.Outside, c.chip))
		if c.want, err = p.result(ctx, c.want.Type(), gemm.Exact); err == nil {
			m, err = c.compare(ctx, c.want, ULP(0))
		}
		if r.Comparison = m.report; err != nil || m.report.Pass {
			return c.equal(r, nil), err
		}
	}
	if r.Probe || c.Equal {
		return c.wrong(ctx, r, p, m, "differ from the exact result")
	}
	return c.judgeInexact(ctx, r, p, m)
}

// judgeInexact tries the weaker verdicts.
func (c *checker) judgeInexact(ctx context.Context, r CheckReport, p *product, m mismatch) (CheckReport, error) {
	d, err := newDiagnosis(ctx, c, p, m)
	if err != nil {
		return r, err
	}
	// An accumulator that the caller states outranks a chip with a narrower one.
	settled := d.settledFailures()
	if c.Accumulator == nil || len(settled) == 0 {
		if chip, err := d.findChip(); chip != nil || err != nil {
			return c.equal(r, chip), err
		}
	}
	if len(settled) == len(d.failures) {
		return c.wrong(ctx, r, p, m, fmt.Sprintf("differ from the exact result, where every order of %d-bit sums gives it", c.bits()))
	}
	outside, bound, err := c.outsideBound(ctx, p)
	if err != nil {
		return r, err
	}
	for _, s := range settled {
		outside.add(s.row*p.n + s.col)
	}
	if r.Bound = &bound.BoundSummary; outside.count() > 0 {
		return c.wrongBeyond(ctx, r, p, m, outside, bound)
	}
	r.Verdict = VerdictBound
	r.Detail = fmt.Sprintf("%s: inside the bound for %v, which allows %.2g%% of an output's size", c.subject(), bound.Accumulator, 100*bound.Slack)
	if bound.Loose {
		r.Warnings = append(r.Warnings, "this bound is too loose to mean much, and would hide a lost product; test on a probe case (--fill probe), which demands equality")
	}
	return r, nil
}

func (c *checker) subject() string {
	return fmt.Sprintf("%dx%d %v", c.got.Rows(), c.got.Cols(), c.got.Type().Unpacked())
}

// equal completes the report of a result that equals the exact one, or a chip's.
func (c *checker) equal(r CheckReport, chip gemm.Accumulation) CheckReport {
	r.Verdict, r.Detail = VerdictExact, c.subject()+": equal to exact"
	if chip != nil {
		r.Verdict, r.Accumulation, r.Detail = VerdictChip, chip, fmt.Sprintf("%s: equal to the order of %v", c.subject(), chip)
	}
	switch n := r.Comparison.Different; {
	case r.Comparison.Pass && n > 0:
		r.Detail += fmt.Sprintf(", but for the sign of a zero or the bits of a NaN in %d outputs", n)
	case r.Comparison.Pass:
		r.Detail += " in every bit"
	}
	return r
}

// wrong completes the report of a result whose failures are those of m.
func (c *checker) wrong(ctx context.Context, r CheckReport, p *product, m mismatch, how string) (CheckReport, error) {
	r = c.failing(r, m.failed, how)
	if r.Causes = firstCause(newPatterns(ctx, m.comparison, m.report, m.failed).rearrangements()...); r.Causes != nil {
		return r, nil
	}
	d, err := newDiagnosis(ctx, c, p, m)
	if err == nil {
		r.Causes = d.causes()
	}
	return r, err
}

// wrongBeyond is wrong for the outputs outside a bound, among others that merely round differently.
func (c *checker) wrongBeyond(ctx context.Context, r CheckReport, p *product, m mismatch, outside *elementSet, bound boundOutcome) (CheckReport, error) {
	r = c.failing(r, outside, fmt.Sprintf("are outside the bound for %v", bound.Accumulator))
	rough, err := c.compare(ctx, c.want, Close{Rtol: power(1 - m.got.format.Precision()), Atol: bound.widest})
	if err == nil && !rough.report.Pass {
		r.Comparison.Worst = rough.report.Worst
		r.Causes = firstCause(newPatterns(ctx, rough.comparison, rough.report, rough.failed).rearrangements()...)
	}
	if err != nil || r.Causes != nil {
		return r, err
	}
	m.failed = outside
	d, err := newDiagnosis(ctx, c, p, m)
	if err == nil {
		r.Causes = d.causes()
	}
	if len(r.Causes) == 0 && c.Accumulator == nil && d != nil && d.errorsAreSmall() {
		r.Warnings = append(r.Warnings, "the errors are small; if the kernel's sums keep fewer than 24 bits, or it takes float32 as TF32, state its accumulator")
	}
	return r, err
}

func (c *checker) failing(r CheckReport, failed *elementSet, how string) CheckReport {
	r.Verdict, r.Failed, r.Failures, r.Groups = VerdictWrong, failed.count(), failed.box(span{0, failed.rows}), c.groups.reports(failed)
	r.Detail = fmt.Sprintf("%s: %d of %d outputs %s", c.subject(), r.Failed, c.groups.count(failed.rows)*failed.cols, how)
	return r
}
