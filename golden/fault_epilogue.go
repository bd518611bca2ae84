package golden

import (
	"fmt"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format/ieee"
)

// faultList collects faults.
type faultList []fault

func (l *faultList) finishing(kind CauseKind, finish func(e *epilogue, s *sample), text string, args ...any) {
	*l = append(*l, fault{kind: kind, text: fmt.Sprintf(text, args...), finish: finish})
}

// misapplied adds the ways to get a factor wrong.
func (l *faultList) misapplied(kind CauseKind, name string, factors func(e *epilogue) []*float64) {
	for _, way := range factorFaults {
		l.finishing(kind, func(e *epilogue, _ *sample) {
			for _, factor := range factors(e) {
				*factor = way.change(*factor)
			}
		}, "%s %s", name, way.text)
	}
}

var factorFaults = []struct {
	text   string
	change func(float64) float64
}{
	{"is ignored", func(float64) float64 { return 1 }},
	{"is applied twice", func(x float64) float64 { return x * x }},
	{"divides where it should multiply, or the reverse", func(x float64) float64 { return 1 / x }},
}

// An indexMap is a way to take one row, column or block for another.
type indexMap struct {
	text  string
	other func(index, extent int) int // may lie outside the extent
}

// lineMaps returns the usual ways to take one of so many lines for another.
func lineMaps(noun string, extent int) (maps []indexMap) {
	add := func(other func(i, n int) int, text string, args ...any) {
		maps = append(maps, indexMap{fmt.Sprintf(noun+" i takes that of "+noun+" "+text, args...), other})
	}
	add(func(int, int) int { return 0 }, "0")
	add(func(_, n int) int { return n - 1 }, "%d, the last", extent-1)
	add(func(i, n int) int { return n - 1 - i }, "%d - i", extent-1)
	for step := 1; step < min(extent, maxTile+1); step *= 2 {
		for _, shift := range []int{step, -step} {
			add(func(i, _ int) int { return i + shift }, "i%+d", shift)
			add(func(i, n int) int { return (i + shift + n) % n }, "i%+d, wrapping round", shift)
			add(func(i, n int) int { return min(max(i+shift, 0), n-1) }, "i%+d, or of the nearest", shift)
		}
		add(func(i, _ int) int { return i ^ step }, "i XOR %d", step)
		if step > 1 {
			add(func(i, _ int) int { return i % step }, "i mod %d", step)
			add(func(i, _ int) int { return i - i%step }, "i rounded down to a multiple of %d", step)
			add(func(i, _ int) int { return i ^ (2*step - 1) }, "i XOR %d", 2*step-1)
			add(func(i, _ int) int { return i / step }, "i/%d", step)
		}
	}
	return maps
}

// misindexed adds the ways to read a vector at the wrong place. It runs along the columns, or else the rows.
func (d *diagnosis) misindexed(l *faultList, kind CauseKind, name string, v lowp.Matrix, byColumn bool, field func(e *epilogue) *float64) {
	noun, other, extent := "row", "column", d.m
	if byColumn {
		noun, other, extent = other, noun, d.n
	}
	read := func(index func(own, other int) int) func(e *epilogue, s *sample) {
		return func(e *epilogue, s *sample) {
			i, own := index(s.row, s.col), v
			if byColumn {
				i, own = index(s.col, s.row), d.vectorOf(v, s.group)
			}
			*field(e), d.unknown = valueOf(own, i, 0), i < 0 || i >= extent
		}
	}
	l.finishing(kind, read(func(_, other int) int { return other }), "%s is indexed by the %s, not the %s", name, other, noun)
	l.finishing(kind, read(func(_, other int) int { return other % extent }), "%s is indexed by the %s, not the %s", name, other, noun)
	for _, m := range lineMaps(noun, extent) {
		l.finishing(kind, read(func(own, _ int) int { return m.other(own, extent) }), "%s is misplaced: %s", name, m.text)
	}
}

// epilogueFaults are those of the steps after the sum.
func (d *diagnosis) epilogueFaults() []fault {
	var l faultList
	d.roundingFaults(&l)
	if alpha := d.alpha(); alpha != 1 {
		for _, way := range factorFaults {
			l.finishing(CauseAlpha, func(e *epilogue, _ *sample) { e.alpha *= way.change(alpha) / alpha }, "alpha %s", way.text)
		}
		l.finishing(CauseAlpha, func(e *epilogue, _ *sample) { e.c *= alpha }, "alpha is applied to beta·C too")
		l.finishing(CauseAlpha, func(e *epilogue, _ *sample) { e.bias *= alpha }, "alpha is applied to the bias too")
		l.finishing(CauseAlpha, func(e *epilogue, _ *sample) { e.c, e.bias = e.c*alpha, e.bias*alpha }, "alpha is applied to beta·C and the bias too")
	}
	if d.opt.Beta != 0 {
		d.addendFaults(&l)
	}
	if !d.opt.Bias.IsZero() {
		d.biasFaults(&l)
	}
	d.vectorFaults(&l)
	if d.a.global != 1 || d.b[0].global != 1 {
		l.misapplied(CauseGlobalScale, "the global scale of A", func(e *epilogue) []*float64 { return []*float64{&e.globals[0]} })
		l.misapplied(CauseGlobalScale, "the global scale of B", func(e *epilogue) []*float64 { return []*float64{&e.globals[1]} })
		l.misapplied(CauseGlobalScale, "each global scale", func(e *epilogue) []*float64 { return []*float64{&e.globals[0], &e.globals[1]} })
		l.finishing(CauseGlobalScale, func(e *epilogue, _ *sample) { e.globals[1] = e.globals[0] }, "A's global scale stands in for B's")
		l.finishing(CauseGlobalScale, func(e *epilogue, _ *sample) { e.globals[0] = e.globals[1] }, "B's global scale stands in for A's")
		l.finishing(CauseGlobalScale, func(e *epilogue, _ *sample) { e.bias *= e.globals[0] * e.globals[1] }, "the global scales are applied to the bias too")
	}
	return l
}

func (d *diagnosis) roundingFaults(l *faultList) {
	first := len(*l)
	for _, r := range []struct {
		rounding lowp.Rounding
		text     string
	}{
		{lowp.TowardZero, "truncated"}, {lowp.NearestEven, "rounded to nearest even"}, {lowp.NearestAway, "rounded with ties away from zero"},
		{lowp.Down, "rounded down"}, {lowp.Up, "rounded up"}, {lowp.ToOdd, "rounded to odd"},
	} {
		l.finishing(CauseRounding, func(e *epilogue, _ *sample) { e.mode.Rounding = r.rounding }, "the result is %s to %v, in place of the case's rounding", r.text, d.got.typ)
	}
	for _, order := range []gemm.Epilogue{gemm.RoundOnce, gemm.CShuffle, gemm.ColumnFirst, gemm.PackedScale} {
		set := func(e *epilogue, _ *sample) { e.order = order }
		switch {
		case order == d.opt.Epilogue:
		case order == gemm.CShuffle:
			l.finishing(CauseRounding, set, "the result is rounded to %v before C and the bias are added, and again after, as under the epilogue cshuffle", d.got.typ)
		case d.opt.Epilogue == gemm.CShuffle:
			l.finishing(CauseRounding, set, "the result is rounded once, where the case rounds before C and the bias too")
		case d.integer:
			l.finishing(CauseScaleOrder, set, "the row and column scales are applied as under the epilogue %v, not %v", order, d.opt.Epilogue)
		}
	}
	if d.integer {
		l.finishing(CauseScaleOrder, func(e *epilogue, _ *sample) { e.rowScale, e.colScale = e.rowScale*e.colScale, 1 }, "the row and column scales are multiplied together before they meet the sum")
	}
	l.finishing(CauseSaturation, func(e *epilogue, _ *sample) { e.mode.Saturate = true }, "the result saturates, where the case overflows")
	l.finishing(CauseSaturation, func(e *epilogue, _ *sample) { e.mode.Saturate = false }, "the result overflows or wraps round, where the case saturates")
	l.finishing(CauseFlush, func(e *epilogue, _ *sample) { e.flushes = true }, "subnormal results are flushed to zero")
	for i := first; i < len(*l); i++ {
		(*l)[i].subtle = true
	}
	for _, t := range []lowp.Type{lowp.BF16, lowp.F16} {
		l.finishing(CauseAccumulator, func(e *epilogue, _ *sample) { e.through = t }, "the result passes through %v, a narrower accumulator or buffer than its type", t)
	}
}

// repeats are the numbers of parts into which kernels split K. Each part may add an addend.
var repeats = []float64{2, 3, 4, 5, 6, 7, 8, 12, 16, 32}

func (d *diagnosis) addendFaults(l *faultList) {
	l.finishing(CauseBeta, func(e *epilogue, _ *sample) { e.beta = 0 }, "beta·C is left out")
	l.misapplied(CauseBeta, "beta, the factor of C,", func(e *epilogue) []*float64 { return []*float64{&e.beta} })
	l.finishing(CauseBeta, func(e *epilogue, _ *sample) { e.beta = -e.beta }, "beta·C is subtracted")
	l.finishing(CauseBeta, func(e *epilogue, _ *sample) { e.alpha, e.beta = e.alpha/d.alpha()*e.beta, d.alpha() }, "alpha and beta, the factor of C, are swapped")
	l.finishing(CauseBeta, func(e *epilogue, _ *sample) { e.beta = d.alpha() }, "alpha stands in for beta, the factor of C")
	l.finishing(CauseConstant, func(e *epilogue, _ *sample) { e.sum, e.beta, e.bias = 0, 1, 0 }, "the result still holds C, as if never written")
	for _, n := range repeats {
		l.finishing(CauseBeta, func(e *epilogue, _ *sample) { e.beta *= n }, "beta·C is added %v times, as by each part of a split K", n)
	}
	at := func(place func(s *sample) (row, col int)) func(e *epilogue, s *sample) {
		return func(e *epilogue, s *sample) {
			var err error
			e.c, err = d.opt.C.At(place(s))
			d.unknown = err != nil
		}
	}
	l.finishing(CauseBeta, at(func(s *sample) (int, int) { return (s.col*d.m + s.row) / d.n, (s.col*d.m + s.row) % d.n }), "C is read as its transpose")
	l.finishing(CauseBeta, at(func(s *sample) (int, int) { return s.col, s.row }), "C is read as its transpose")
	for _, m := range lineMaps("row", d.m) {
		l.finishing(CauseBeta, at(func(s *sample) (int, int) { return m.other(s.row, d.m), s.col }), "C is misplaced: %s", m.text)
	}
	for _, m := range lineMaps("column", d.n) {
		l.finishing(CauseBeta, at(func(s *sample) (int, int) { return s.row, m.other(s.col, d.n) }), "C is misplaced: %s", m.text)
	}
}

func (d *diagnosis) biasFaults(l *faultList) {
	times := func(factor float64) func(e *epilogue, s *sample) {
		return func(e *epilogue, _ *sample) { *d.biasOf(e) *= factor }
	}
	l.finishing(CauseBias, times(0), "the bias is left out")
	l.finishing(CauseBias, times(-1), "the bias is subtracted")
	for _, n := range repeats {
		l.finishing(CauseBias, times(n), "the bias is added %v times, as by each part of a split K", n)
	}
	l.finishing(CauseBias, times(float64(d.opt.Beta)), "the bias is multiplied by beta")
	if d.integer {
		l.finishing(CauseBias, func(e *epilogue, _ *sample) { e.bias, e.integerBias = e.integerBias, e.bias }, "the bias is added on the wrong side of the scales: an integer one joins the sum, and a float one follows them")
	}
	d.misindexed(l, CauseBias, "the bias", d.opt.Bias, true, d.biasOf)
}

func (d *diagnosis) vectorFaults(l *faultList) {
	if !d.opt.RowScale.IsZero() {
		l.misapplied(CauseScaleValue, "the row scale", func(e *epilogue) []*float64 { return []*float64{&e.rowScale} })
		d.misindexed(l, CauseScaleShifted, "the row scale", d.opt.RowScale, false, func(e *epilogue) *float64 { return &e.rowScale })
	}
	if !d.opt.ColScale.IsZero() {
		l.misapplied(CauseScaleValue, "the column scale", func(e *epilogue) []*float64 { return []*float64{&e.colScale} })
		d.misindexed(l, CauseScaleShifted, "the column scale", d.opt.ColScale, true, func(e *epilogue) *float64 { return &e.colScale })
		l.finishing(CauseScaleSwapped, func(e *epilogue, s *sample) {
			e.rowScale, e.colScale = valueOf(d.vectorOf(d.opt.ColScale, s.group), s.row, 1), valueOf(d.opt.RowScale, s.col, 1)
			d.unknown = s.row >= d.n || s.col >= d.m
		}, "the row and column scales are swapped")
	}
	if !d.opt.ZeroPoint.IsZero() {
		l.finishing(CauseZeroPoint, func(e *epilogue, _ *sample) { e.zeroPoint = 0 }, "the zero point is left out")
		l.finishing(CauseZeroPoint, func(e *epilogue, _ *sample) { e.zeroPoint = -e.zeroPoint }, "the zero point is subtracted")
		d.misindexed(l, CauseZeroPoint, "the zero point", d.opt.ZeroPoint, true, func(e *epilogue) *float64 { return &e.zeroPoint })
	}
}

// factorFaults has the power of two by which the most telling failure's product is off. Many faults give one, so it says only that.
func (d *diagnosis) factorFaults() []fault {
	var l faultList
	s := d.failures[0]
	e := &s.epilogue
	ratio := (s.got - e.beta*e.c - e.bias - e.zeroPoint) / ((s.sum + e.integerBias) * e.factor())
	if ratio == 0 || !ieee.Finite(ratio) {
		return nil
	}
	f := signedPower{ratio < 0, int32(math.Round(math.Log2(math.Abs(ratio))))}
	hint := "as from a wrong alpha"
	if d.a.scaled || d.b[0].scaled {
		hint += ", or a scale's exponent bias"
	}
	if fp8 := func(in *input) bool { return in.codes.typ.Bits() == 8 && in.codes.typ.IsFloat() }; !f.negative && max(f.exp, -f.exp) <= 2 && slices.ContainsFunc([]*input{d.a, d.b[0]}, fp8) {
		hint += ", or FNUZ and OCP FP8 mixed up"
	}
	if f != (signedPower{}) {
		l.finishing(CauseFactor, func(e *epilogue, _ *sample) { e.alpha *= math.Copysign(math.Ldexp(1, int(f.exp)), ratio) }, "the product is %v times what it should be, %s", f, hint)
	}
	return l
}
