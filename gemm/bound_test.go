package gemm_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

// requireInside draws the rest of a product, computes it and checks it against the bound.
func requireInside(t *rapid.T, r *rand.Rand, m, n int, a, b lowp.Operand, opt gemm.Options, acc gemm.Accumulator) {
	alpha := oneOf[float32](r, 1, 1, -0.3, 0, 0x1p-40, 0x1.8p40)
	opt.Alpha, opt.Beta = &alpha, oneOf[float32](r, 0, 1, -0.7)
	opt.C = drawn(lowp.F32, m, n, awkwardValues(r, lowp.F32))
	if r.IntN(2) == 0 {
		opt.Bias = drawn(lowp.F32, 1, n, awkwardValues(r, lowp.F32))
	}
	if r.IntN(3) == 0 {
		opt.RowScale, opt.ColScale = drawn(lowp.F32, m, 1, awkwardValues(r, lowp.F32)), drawn(lowp.F32, 1, n, awkwardValues(r, lowp.F32))
	}
	opt.Mode = lowp.Mode{Rounding: oneOf(r, lowp.DefaultRounding, lowp.TowardZero, lowp.Up, lowp.ToOdd, lowp.Stochastic), Saturate: r.IntN(3) == 0}
	d := noError(lowp.NewMatrix(oneOf(r, lowp.F32, lowp.F32, lowp.F32, lowp.F64, lowp.BF16, lowp.F16, lowp.E4M3, lowp.E2M1), m, n))
	if err := gemm.Mul(t.Context(), d, a, b, opt); err != nil {
		t.Fatal(err)
	}
	if report := noError(gemm.CompareBound(t.Context(), d, a, b, opt, acc)); report.Outside != 0 || report.Outputs != m*n {
		t.Fatalf("%v, alpha %v, beta %v, %v to %v: %+v", opt.Accumulate, alpha, opt.Beta, opt.Mode, d.Type(), report)
	}
}

func TestFastStaysInsideBound(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		m, n, k := 1+r.IntN(8), 1+r.IntN(20), 1+r.IntN(oneOf(r, 4, 70, 600))
		opt := gemm.Options{TransA: r.IntN(2) == 0, TransB: r.IntN(2) == 0}
		draw := func(lines int, down bool) lowp.Operand {
			types := oneOf(r, [2]lowp.Type{lowp.F32}, [2]lowp.Type{lowp.BF16}, [2]lowp.Type{lowp.F16}, [2]lowp.Type{lowp.E5M2},
				[2]lowp.Type{lowp.E4M3, lowp.E8M0}, [2]lowp.Type{lowp.E4M3, lowp.F32}, [2]lowp.Type{lowp.E2M1, lowp.E4M3})
			block := oneOf(r, mx.Block{Rows: 1, Cols: 32}, mx.Block{Rows: 32, Cols: 1})
			if types[1] == lowp.E4M3 {
				block = mx.Block{Rows: 1, Cols: 16}
			}
			return drawChipOperand(r, types[0], types[1], block, lines, k, down).Operand
		}
		requireInside(t, r, m, n, draw(m, opt.TransA), draw(n, !opt.TransB), opt, gemm.Accumulator{Promote: oneOf(r, 0, 256)})
	})
}

func TestChipsStayInsideBound(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		model := oneOf(r, gemm.ChipModels()...)
		typ, scaleType := oneOf(r, model.Types...), lowp.Type(0)
		if model.Unit.Step == gemm.StepScaled || model.Unit.Step == gemm.StepGrouped {
			scaleType = lowp.E8M0
		}
		chip := gemm.Chip{Name: model.Name, Promote: oneOf(r, 0, 64)}
		acc := gemm.Accumulator{Truncates: true, Promote: chip.Promote, TF32: typ == lowp.F32}
		if model.Unit.ResultBits == 13 {
			acc.Bits = 14
		}
		m, n, k := 1+r.IntN(8), 1+r.IntN(8), 1+r.IntN(oneOf(r, 3, 40, 300))
		draw := func(lines int) lowp.Operand {
			return drawChipOperand(r, typ, scaleType, mx.Block{Rows: 1, Cols: 32}, lines, k, false).Operand
		}
		requireInside(t, r, m, n, draw(m), draw(n), gemm.Options{TransB: true, Accumulate: chip}, acc)
	})
}

// After a 1, each further 2^-24 is lost if it is added alone, and none is if they are added first.
// The bound must hold both orders, and has no room for much more.
func TestBoundIsNearlyReached(t *testing.T) {
	const k = 1001
	x, ones := slices.Repeat([]float32{0x1p-24}, k), slices.Repeat([]float32{1}, k)
	x[0] = 1
	lo, hi, err := gemm.Bound(t.Context(), lowp.MatrixOf(1, k, x), lowp.MatrixOf(k, 1, ones), gemm.Options{}, gemm.Accumulator{})
	if err != nil {
		t.Fatal(err)
	}
	const lost = (k - 1) * 0x1p-24
	if l, h := noError(lo.At(0, 0)), noError(hi.At(0, 0)); l > 1 || l < 1-0.02*lost || h < 1+lost || h > 1+2.02*lost {
		t.Errorf("the interval is %v to %v", l, h)
	}
}

func TestCompareBoundFindsWrongOutputs(t *testing.T) {
	const m, n, k = 100, 200, 20
	a, b := gaussian(1, lowp.BF16, m, k), gaussian(2, lowp.BF16, n, k)
	d := chipProduct(a, b, gemm.Options{})
	d[3*n+4] += 0.001
	d[98*n+195] -= 0.1
	check := func() gemm.BoundReport {
		return noError(gemm.CompareBound(t.Context(), lowp.MatrixOf(m, n, d), a, b, gemm.Options{TransB: true}, gemm.Accumulator{}))
	}
	if r := check(); r.Outside != 2 || r.Worst.Row != 98 || r.Worst.Col != 195 || r.Worst.Ratio < 100 || r.Worst.Got >= r.Worst.Lo {
		t.Errorf("%+v", r)
	}
	d[7] = float32(math.NaN())
	if r := check(); r.Outside != 3 || r.Worst.Col != 7 {
		t.Errorf("with a NaN: %+v", r)
	}
}

func TestBoundOfSpecialValues(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	same := func(x, y float64) bool { return x == y || x != x && y != y || math.Abs(x/y-1) < 1e-5 }
	for _, c := range []struct {
		a      []float64
		lo, hi float64
	}{
		{[]float64{0, 0, 0}, 0, 0},
		{[]float64{inf, 1, 0}, inf, inf},
		{[]float64{inf, -inf, 0}, nan, nan},
		{[]float64{0x1p126, 0x1p126, -0x1p125}, 0x1.8p127, inf},
		{[]float64{0x1p127, -0x1p127, 0}, -inf, inf},
	} {
		lo, hi, err := gemm.Bound(t.Context(), narrowed(lowp.F32, c.a), lowp.MatrixOf(3, 1, []float32{2, 2, 2}), gemm.Options{}, gemm.Accumulator{})
		if l, h := noError(lo.At(0, 0)), noError(hi.At(0, 0)); err != nil || !same(l, c.lo) || !same(h, c.hi) {
			t.Errorf("%v: got %v to %v, %v; want %v to %v", c.a, l, h, err, c.lo, c.hi)
		}
	}
}

// The sum overflows downward before a scale would have brought it back, and then meets an infinite C.
func TestBoundAdmitsNaNFromAnEarlierOverflow(t *testing.T) {
	one := func(x float64) lowp.Matrix { return narrowed(lowp.F32, []float64{x}) }
	opt := gemm.Options{RowScale: one(0x1p-100), C: one(math.Inf(1)), Beta: 1}
	if r := noError(gemm.CompareBound(t.Context(), one(math.NaN()), one(-0x1p100), one(0x1p100), opt, gemm.Accumulator{})); r.Outside != 0 {
		t.Errorf("%+v", r)
	}
}

func TestBoundRefusals(t *testing.T) {
	a := gaussian(1, lowp.F32, 2, 2)
	f64 := func(cols int) lowp.Matrix { return gaussian(1, lowp.F64, 2, cols) }
	both := f64(2)
	for i, c := range []struct {
		lo, hi lowp.Matrix
		acc    gemm.Accumulator
		want   error
	}{
		{f64(2), f64(3), gemm.Accumulator{}, lowp.ErrShape},
		{f64(2), gaussian(1, lowp.F32, 2, 2), gemm.Accumulator{}, lowp.ErrType},
		{both, both, gemm.Accumulator{}, lowp.ErrOverlap},
		{f64(2), f64(2), gemm.Accumulator{Bits: 25}, lowp.ErrOption},
		{f64(2), f64(2), gemm.Accumulator{Promote: -1}, lowp.ErrOption},
	} {
		if err := gemm.BoundInto(t.Context(), c.lo, c.hi, a, a, gemm.Options{}, c.acc); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
	if _, _, err := gemm.Bound(t.Context(), nil, a, gemm.Options{}, gemm.Accumulator{}); err == nil {
		t.Error("a nil operand is accepted")
	}
}

func TestAnOverwrittenCIsRefused(t *testing.T) {
	a, d := normals(1, 2, 2), normals(2, 2, 2)
	opt := gemm.Options{C: d, Beta: 1}
	multiply(t, d, a, a, opt)
	_, boundErr := gemm.CompareBound(t.Context(), d, a, a, opt, gemm.Accumulator{})
	_, identifyErr := gemm.Identify(t.Context(), d, a, a, opt, gemm.IdentifyOptions{})
	if !errors.Is(boundErr, lowp.ErrOverlap) || !errors.Is(identifyErr, lowp.ErrOverlap) {
		t.Errorf("CompareBound gives %v and Identify %v", boundErr, identifyErr)
	}
}
