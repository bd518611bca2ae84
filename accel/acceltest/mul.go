package acceltest

import (
	"cmp"
	"fmt"
	"math"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// kind is a plain type or a block-scaled format.
type kind struct {
	plain  lowp.Type
	scaled mx.Format
	block  mx.Block // unless it is zero, replaces the format's
}

func plainKind(t lowp.Type) kind { return kind{plain: t} }

func scaledKind(f mx.Format) kind { return kind{scaled: f} }

// FP8 with float32 scales, as models have it.
var (
	tileFP8   = kind{scaled: mx.ScaledE4M3, block: mx.Block{Rows: 128, Cols: 128}}
	runFP8    = kind{scaled: mx.ScaledE4M3, block: mx.Block{Rows: 1, Cols: 128}}
	rowFP8    = kind{scaled: mx.ScaledE4M3, block: mx.Block{Rows: 1, Cols: mx.Whole}}
	tensorFP8 = kind{scaled: mx.ScaledE4M3, block: mx.Block{Rows: mx.Whole, Cols: mx.Whole}}
)

// common are the pairs for which back ends have kernels of their own.
var common = [][2]kind{
	{scaledKind(mx.FP8), scaledKind(mx.FP8)},
	{scaledKind(mx.FP4), scaledKind(mx.FP4)},
	{scaledKind(mx.FP8), scaledKind(mx.FP4)},
	{scaledKind(mx.FP8E5M2), scaledKind(mx.FP8)},
	{plainKind(lowp.BF16), scaledKind(mx.FP8)},
	{plainKind(lowp.BF16), scaledKind(mx.FP4)},
	{plainKind(lowp.F16), scaledKind(mx.FP4)},
	{plainKind(lowp.F16), scaledKind(mx.FP8)},
	{plainKind(lowp.BF16), plainKind(lowp.BF16)},
	{plainKind(lowp.F16), plainKind(lowp.F16)},
	{plainKind(lowp.E4M3), plainKind(lowp.E4M3)},
	{plainKind(lowp.E4M3), plainKind(lowp.E5M2)},
	{plainKind(lowp.BF16), scaledKind(mx.NVFP4)},
	{plainKind(lowp.F16), scaledKind(mx.NVFP4)},
	{scaledKind(mx.NVFP4), scaledKind(mx.NVFP4)},
	{plainKind(lowp.BF16), tileFP8},
	{plainKind(lowp.F16), rowFP8},
	{runFP8, tileFP8},
	{runFP8, runFP8},
	{rowFP8, rowFP8},
	{tensorFP8, tensorFP8},
}

func (r source) kind() kind {
	if r.coin() {
		return scaledKind(pick(r, mx.Formats()...))
	}
	return plainKind(pick(r, lowp.F32, lowp.F16, lowp.BF16, lowp.E4M3, lowp.E5M2FNUZ, lowp.HiF8, lowp.E3M2, lowp.E2M1, lowp.E1M2x2, lowp.I8, lowp.I16))
}

type shape struct{ m, n, k int }

// data is a way of drawing operands.
type data int

const (
	whole   data = iota // so few bits that every order of summation is exact
	normal              // as quantised weights are
	spread              // scales further apart, and blocks of zeros
	extreme             // scales from end to end of their range, which cancel between A and B
	special             // NaN and infinity here and there
	dataKinds
)

type product struct {
	a, b lowp.Operand
	d    lowp.Type
	opt  gemm.Options
	shape
	data    data
	prepare bool // B goes through accel.Prepare
}

func (r source) product(a, b kind, size shape, d data, opt gemm.Options) product {
	reach := pick(r, 1, 4, 9, 30)
	shifts := make([]int, size.k/32+1) // of A's scales along K; B's are their negatives
	for i := range shifts {
		if d == extreme {
			shifts[i] = pick(r, -127, 127, -124, 119, 0, r.IntN(255)-127)
		}
	}
	exponent := func(sign int) func(k int) int {
		return func(k int) int {
			return [...]int{whole: r.IntN(2), spread: r.IntN(2*reach+1) - reach, extreme: sign * shifts[k/32], dataKinds: 0}[d]
		}
	}
	return product{r.operand(a, size.m, size.k, opt.TransA, d, exponent(1)), r.operand(b, size.n, size.k, !opt.TransB, d, exponent(-1)), lowp.F32, opt, size, d, r.coin()}
}

// operand draws a matrix whose rows, unless it is transposed, run along K. The
// scale of a block at k is its quantiser's, or 1, times 2^exponent(k).
func (r source) operand(of kind, rows, cols int, transposed bool, d data, exponent func(k int) int) lowp.Operand {
	block := cmp.Or(of.block, of.scaled.Block())
	if transposed {
		if rows, cols = cols, rows; r.IntN(4) > 0 {
			block.Rows, block.Cols = block.Cols, block.Rows
		}
	}
	rare := func() bool { return d == special && r.IntN(rows*cols+1) == 0 }
	element := func(row, col int) float64 {
		switch {
		case d == whole:
			return float64(r.IntN(3) - 1)
		case d == spread && (row+col/32)%7 == 0:
			return 0
		case rare():
			return pick(r, math.NaN(), math.Inf(1), math.Inf(-1))
		}
		return 2 * r.NormFloat64()
	}
	if of.scaled == 0 {
		return r.values(of.plain, rows, cols, element)
	}
	down, across := block.ScaleShape(rows, cols)
	m := mx.Wrap(r.values(of.scaled.Element(), rows, cols, element), r.values(of.scaled.Scale(), down, across, func(row, col int) float64 {
		k, factor := col*block.Cols, 1.0
		if transposed {
			k = row * block.Rows
		}
		switch scale := of.scaled.Scale(); {
		case d == special && r.IntN(2*down*across) == 0:
			return pick(r, math.NaN(), math.Inf(1))
		case scale != lowp.E8M0 && d < spread:
			return pick(r, 1.0, 2) + float64(d)*r.Float64()
		case scale == lowp.E4M3:
			return pick(r, 1.0, 1, 1, -1, 0) * math.Ldexp(1+0.75*r.Float64(), r.IntN(18)-9)
		case scale != lowp.E8M0:
			factor = pick(r, 1.0, 1, 1, -1, 0) * (1 + 0.9*r.Float64())
		case d == spread && block.Cols == 32 && (row+col)%7 == 0:
			return 0x1p-127 // what a quantiser gives zeros
		case d == normal:
			factor = pick(r, 0.125, 0.25, 0.25, 0.5, 1)
		}
		return math.Ldexp(factor, exponent(k))
	}), block)
	if of.scaled == mx.NVFP4 && d != whole {
		return pick(r, m.WithGlobal(0.3), m.WithGlobalDivisor(7))
	}
	return m
}

// checkMul checks one product against the bound, and against the exact one if it must be equal.
func (st *stage) checkMul(s suite, p product) {
	t, opt := st.t, p.opt
	t.Helper()
	want := must(lowp.NewMatrix(p.d, p.m, p.n))(t)
	a, b, d := st.putOperand(p.a), st.putWeights(p.b, p.prepare, opt), st.blank(want)
	opt.C, opt.Bias, opt.RowScale, opt.ColScale = st.put(opt.C), st.put(opt.Bias), st.put(opt.RowScale), st.put(opt.ColScale)
	inPlace := opt.C.Type() == p.d
	if inPlace {
		d = opt.C
	}
	what := fmt.Sprintf("%v = (%v)·(%v), data %d, prepared %v, %s, %+v", want, p.a, p.b, p.data, p.prepare, st.name, p.opt)
	if !s.served(t, what, mulRequest(d, a, b, opt), s.Mul(t.Context(), d, a, b, opt)) {
		return
	}
	got := st.get(d)
	if !inPlace {
		noError(t, s.Mul(t.Context(), d, a, b, opt))
		st.equal(what+", a second time", d, got)
	}
	st.checkResult(s, what, got, p)
}

// checkResult checks got, a host matrix, as the result of p.
func (st *stage) checkResult(s suite, what string, got lowp.Matrix, p product) {
	t, opt := st.t, p.opt
	t.Helper()
	want := must(lowp.NewMatrix(p.d, p.m, p.n))(t)
	if opt.Accumulate != nil && opt.Accumulate != gemm.Fast && opt.Accumulate != gemm.Fastest {
		noError(t, gemm.Mul(t.Context(), want, p.a, p.b, p.opt))
		st.equal(what, got, want)
		return
	}
	if opt.Epilogue == gemm.RoundOnce { // two roundings have no bound, and are tried on whole data
		st.checkBound(s, what, got, p)
	}
	if p.data == whole {
		p.opt.Accumulate = gemm.Exact
		noError(t, gemm.Mul(t.Context(), want, p.a, p.b, p.opt))
		for i := range p.m * p.n {
			g, w := must(got.At(i/p.n, i%p.n))(t), must(want.At(i/p.n, i%p.n))(t)
			if g != w && (!math.IsNaN(g) || !math.IsNaN(w)) { // a zero may have either sign
				t.Fatalf("%s: output (%d, %d) is %v, want exactly %v", what, i/p.n, i%p.n, g, w)
			}
		}
	}
}

// checkBound fails the test unless got, a host matrix, is inside the bound that the back end states for p.
func (st *stage) checkBound(s suite, what string, got lowp.Matrix, p product) {
	st.t.Helper()
	report := must(gemm.CompareBound(st.t.Context(), got, p.a, p.b, p.opt, s.Accumulator(p.opt.Accumulate)))(st.t)
	if report.Outside > 0 {
		st.t.Fatalf("%s: outside the bound: %+v", what, report)
	}
}

func (r source) shape(thorough bool) shape {
	if !thorough {
		return shape{pick(r, 1, 16, 21), pick(r, 1, 8, 67), pick(r, 32, 33, 96, 160)}
	}
	return shape{pick(r, 1, 16, 21, 64, 133, 300), pick(r, 1, 8, 67, 256, 523), pick(r, 32, 33, 96, 160, 256, 512, 1120, 2080)}
}

// mul tries the common pairs with rows along K, on every kind of data.
func (s suite) mul(t *testing.T) {
	r := newSource(t)
	for _, pair := range common {
		for d := range dataKinds {
			for i := range s.rounds(2, 12) {
				p := r.product(pair[0], pair[1], r.shape(s.Thorough), d, gemm.Options{TransB: true, Accumulate: gemm.Method(i % 2)})
				p.d = pick(r, lowp.F32, lowp.F32, lowp.BF16, lowp.F16)
				s.on(t, r.Int(), func(st *stage) { st.checkMul(s, p) })
			}
		}
	}
}

// mulOptions tries all operands, transposes, output types, epilogues and accumulations, and empty shapes.
func (s suite) mulOptions(t *testing.T) {
	r := newSource(t)
	for i := range s.rounds(150, 1500) {
		pair, size := pick(r, pick(r, common...), [2]kind{r.kind(), r.kind()}), r.shape(s.Thorough && i%4 == 0)
		if r.IntN(15) == 0 {
			*pick(r, &size.m, &size.n, &size.k) = 0
		}
		opt := gemm.Options{TransA: r.IntN(4) == 0, TransB: r.IntN(4) > 0, Accumulate: pick[gemm.Accumulation](r, nil, nil, gemm.Fast, gemm.Fastest, gemm.Exact)}
		p := r.product(pair[0], pair[1], size, pick(r, whole, data(r.IntN(int(dataKinds)))), opt)
		p.d = pick(r, lowp.F32, lowp.F32, lowp.BF16, lowp.BF16, lowp.F16, lowp.F64, lowp.E4M3, lowp.E2M1x2)
		r.epilogue(&p)
		s.on(t, r.Int(), func(st *stage) { st.checkMul(s, p) })
	}
}

// mulOperands tries the operands that package gemm takes besides its two kinds of matrix.
func (s suite) mulOperands(t *testing.T) {
	p := newSource(t).product(plainKind(lowp.BF16), scaledKind(mx.FP8), shape{3, 8, 64}, normal, gemm.Options{})
	prepared := must(gemm.Prepare(p.b, false))(t)
	for i := range placements {
		s.on(t, i, func(st *stage) {
			a, b := st.put(p.a.(lowp.Matrix)), st.putScaled(p.b.(mx.Matrix))
			for _, pair := range [][2]lowp.Operand{{&a, b}, {a, &b}, {a, prepared}} {
				d := st.blank(must(lowp.NewMatrix(p.d, p.m, p.n))(t))
				what := fmt.Sprintf("a %T times a %T, %s", pair[0], pair[1], st.name)
				if s.served(t, what, mulRequest(d, pair[0], pair[1], p.opt), s.Mul(t.Context(), d, pair[0], pair[1], p.opt)) {
					st.checkBound(s, what, st.get(d), p)
				}
			}
		})
	}
}

// epilogue adds the options that follow the sum. Their values are short, so that exact sums stay exact.
func (r source) epilogue(p *product) {
	sometimes := func(rows, cols int, t lowp.Type) lowp.Matrix {
		if r.IntN(4) > 0 {
			return lowp.Matrix{}
		}
		return r.values(t, rows, cols, func(int, int) float64 { return pick(r, -3, -0.5, 1, 1.5, 4) })
	}
	o := &p.opt
	o.Alpha = pick(r, nil, nil, new(float32(-1.5)), new(float32(0)))
	if o.C = sometimes(p.m, p.n, pick(r, p.d, lowp.F32, lowp.E5M2)); !o.C.IsZero() {
		o.Beta = pick[float32](r, 1, -0.5, 0)
	}
	o.Bias = pick(r, sometimes(1, p.n, lowp.F32), sometimes(1, p.n, lowp.BF16), sometimes(p.n, 1, lowp.F64))
	if r.IntN(4) == 0 {
		o.RowScale, o.ColScale = sometimes(p.m, 1, lowp.F32), pick(r, sometimes(1, p.n, lowp.F16), sometimes(1, 1, lowp.F32))
		o.Mode = lowp.Mode{Rounding: pick(r, lowp.NearestEven, lowp.TowardZero, lowp.Stochastic), Saturate: r.coin(), Seed: 5}
	}
	if p.data == whole && r.IntN(3) == 0 {
		o.Epilogue = gemm.CShuffle
	}
}
