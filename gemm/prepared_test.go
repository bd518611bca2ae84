package gemm_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

// weightForms has one of each way in which prepared weights are held, and two that panels cannot hold.
var weightForms = []form{
	mxfp4, nvfp4, mxint8, mxfp6, mxfp8, singles, {element: lowp.BF16}, {element: lowp.F16}, {element: lowp.E2M1}, {element: lowp.I8},
	{element: lowp.U8}, {element: lowp.I16}, {element: lowp.I4x2}, {lowp.E4M3, lowp.F32, 128, 8}, {lowp.E5M2, lowp.BF16, mx.Whole, 1},
	{lowp.I8, lowp.F32, mx.Whole, mx.Whole}, {lowp.HiF8, lowp.E8M0, 64, 1}, {lowp.E1M2x2, lowp.E8M0, 96, 4}, {lowp.E3M2, lowp.E8M0, 1024, 1},
	{lowp.E2M1x2, lowp.E8M0, 1, 32}, {lowp.E4M3, lowp.F16, 24, 1},
}

// layer is a product of rows and weights.
type layer struct {
	*testing.T
	rng     *rand.Rand
	m, n, k int
	form    form
	w       lowp.Operand
	packed  *gemm.Prepared
	opt     gemm.Options
}

func drawLayer(t *testing.T, r *rapid.T, mostRows int) *layer {
	l := &layer{T: t, rng: rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "seed"), 1))}
	l.form, l.opt.TransB = weightForms[l.rng.IntN(len(weightForms))], l.rng.IntN(3) > 0
	l.m, l.n, l.k = 1+l.rng.IntN(mostRows), 1+l.rng.IntN(100), 1+l.rng.IntN([]int{70, 300, 1100}[l.rng.IntN(3)])
	l.w = l.form.fine(l.rng, l.n, l.k, l.opt.TransB, 0)
	l.packed = noError(gemm.Pack(t.Context(), l.w, l.opt.TransB))
	return l
}

func (l *layer) product(a, b lowp.Operand, m, n int, opt gemm.Options) lowp.Matrix {
	d := newMatrix(l, lowp.F32, m, n)
	opt.Workers = 1 + l.rng.IntN(3)
	multiply(l, d, a, b, opt)
	return d
}

func sameBits(x, y lowp.Matrix) bool {
	for i := range x.Rows() {
		if !bytes.Equal(x.Sub(i, 0, 1, x.Cols()).Bytes(), y.Sub(i, 0, 1, y.Cols()).Bytes()) {
			return false
		}
	}
	return true
}

// spoil gives a few rows of a values or scales at the ends of their range, which change a whole product's route or its zeros.
func (l *layer) spoil(a lowp.Operand) {
	m, isPlain := a.(lowp.Matrix)
	if !isPlain {
		m = a.(mx.Matrix).Scales()
	}
	for range l.rng.IntN(4) {
		row, x := m.Sub(l.rng.IntN(m.Rows()), 0, 1, m.Cols()), []float64{0, 0x1p-149, -0x1p-149, 0x1p-127, 0x1p40, 0x1p110, math.NaN()}[l.rng.IntN(7)]
		code, size := oracle.Round(m.Type(), oracle.Of(x), lowp.Mode{}), m.Type().Bits()/8
		for i := range row.Cols() {
			native.Store(row.Bytes(), 8*size, i, code)
		}
	}
}

func TestARowsBitsDoNotDependOnItsBatch(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	rowForms := []form{singles, singles, {element: lowp.BF16}, mxint8, mxint8, mxfp4, nvfp4, mxfp8, {lowp.E4M3, lowp.F32, 128, 1}}
	prop.Check(t, func(r *rapid.T) {
		l := drawLayer(t, r, []int{9, 30, 110}[rapid.IntRange(0, 2).Draw(r, "size")])
		f := rowForms[l.rng.IntN(len(rowForms))]
		a := f.fine(l.rng, l.m, l.k, true, 0)
		if l.spoil(a); f.scale == 0 && l.rng.IntN(3) == 0 {
			l.opt.Accumulate = gemm.Int8Rows
		}
		kernel.Each(func(cpu *kernel.CPU) {
			all := l.product(a, l.packed, l.m, l.n, l.opt)
			for _, most := range []int{1, 1, 3, l.m} {
				first := l.rng.IntN(l.m)
				count := 1 + l.rng.IntN(min(most, l.m-first))
				if some := l.product(subOf(a, first, 0, count, l.k), l.packed, count, l.n, l.opt); !sameBits(some, all.Sub(first, 0, count, l.n)) {
					r.Fatalf("%v: %d rows from %d of %v differ, by %v", cpu, count, first, a, l.w)
				}
			}
		})
	})
}

func TestASumThatUnderflowsHasOneSignInAnyBatch(t *testing.T) {
	l := layer{T: t, rng: rand.New(rand.NewPCG(1, 1))}
	a := lowp.MatrixOf(30, 32, slices.Repeat([]float32{-0x1p-149}, 30*32))
	w := noError(gemm.Pack(t.Context(), lowp.MatrixOf(32, 32, slices.Repeat([]float32{0.25}, 32*32)), false))
	if !sameBits(l.product(a.Sub(0, 0, 1, 32), w, 1, 32, gemm.Options{}), l.product(a, w, 30, 32, gemm.Options{})) {
		t.Error("the zeros differ")
	}
}

func subOf(x lowp.Operand, row, col, rows, cols int) lowp.Operand {
	if m, isPlain := x.(lowp.Matrix); isPlain {
		return m.Sub(row, col, rows, cols)
	}
	return x.(mx.Matrix).Sub(row, col, rows, cols)
}

// These shapes have several bands of rows, several parts along K, and several tiles for each of eight workers.
func TestLargePreparedProductsAreRight(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	rng := rand.New(rand.NewPCG(3, 4))
	for _, c := range []struct {
		a, b    form
		m, n, k int
	}{{mxint8, mxfp4, 130, 70, 9000}, {singles, nvfp4, 12, 40, 20001}, {singles, mxfp8, 768, 270, 260}, {mxint8, mxint8, 1, 2100, 600}} {
		a, x := c.a.coarse(rng, c.m, c.k, true)
		b, y := c.b.coarse(rng, c.n, c.k, true)
		got := make([]float32, c.m*c.n)
		if multiply(t, lowp.MatrixOf(c.m, c.n, got), a, noError(gemm.Pack(t.Context(), b, true)), gemm.Options{TransB: true}); !slices.Equal(got, plainProduct(x, y, c.k)) {
			t.Errorf("%v times %v is wrong", a, b)
		}
	}
}

// Exact products show that every code and scale is kept, in the uses that weights are not packed for too.
func TestPreparedWeightsServeAsTheOriginalDoes(t *testing.T) {
	prop.Check(t, func(r *rapid.T) {
		l := drawLayer(t, r, 3)
		packed, exact := l.packed, gemm.Options{TransB: l.opt.TransB, Accumulate: gemm.Exact}
		if l.rng.IntN(3) == 0 { // once more, for the other orientation
			packed = noError(gemm.Pack(t.Context(), packed, !exact.TransB))
		}
		x, y := normals(1, l.m, l.k), normals(2, l.m, l.n)
		for name, use := range map[string]func(w lowp.Operand) lowp.Matrix{
			"B": func(w lowp.Operand) lowp.Matrix { return l.product(x, w, l.m, l.n, exact) },
			"the transpose of B": func(w lowp.Operand) lowp.Matrix {
				return l.product(y, w, l.m, l.k, gemm.Options{TransB: !exact.TransB, Accumulate: gemm.Exact})
			},
			"A": func(w lowp.Operand) lowp.Matrix {
				return l.product(w, x, l.n, l.m, gemm.Options{TransA: !exact.TransB, TransB: true, Accumulate: gemm.Exact})
			},
		} {
			if !sameBits(use(packed), use(l.w)) {
				r.Fatalf("%v differs as %s", l.w, name)
			}
		}
	})
}

func TestPreparedIntegersGiveTheSameSums(t *testing.T) {
	prop.Check(t, func(r *rapid.T) {
		l := layer{T: t, rng: rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "seed"), 1))}
		forms := []form{{element: lowp.I8}, {lowp.I8, lowp.F32, mx.Whole, 1}, {element: lowp.U8}, {element: lowp.I4x2}}
		m, n, k, skip := 1+l.rng.IntN(20), 1+l.rng.IntN(100), 1+l.rng.IntN([]int{200, 5000}[l.rng.IntN(8)/7]), l.rng.IntN(5)*8
		a, w := forms[l.rng.IntN(4)].fine(l.rng, m, k, true, 0), forms[l.rng.IntN(6)%4].fine(l.rng, skip+n, k, true, 0)
		packed, opt := noError(gemm.Pack(t.Context(), w, true)).Sub(skip, 0, n, k), gemm.Options{TransB: true, Accumulate: gemm.Int32}
		kernel.Each(func(cpu *kernel.CPU) {
			if !sameBits(l.product(a, packed, m, n, opt), l.product(a, subOf(w, skip, 0, n, k), m, n, opt)) {
				r.Fatalf("%v: %v by %v from line %d differs", cpu, a, w, skip)
			}
		})
	})
}

func TestAViewOfPreparedWeightsGivesItsColumns(t *testing.T) {
	prop.Check(t, func(r *rapid.T) {
		l := drawLayer(t, r, 30)
		view, first, count := l.packed, 0, l.n
		for range 2 {
			skip := l.rng.IntN(count)
			skip -= skip % max(l.form.across, 1)
			first, count = first+skip, 1+l.rng.IntN(count-skip)
			if l.opt.TransB {
				view = view.Sub(skip, 0, count, l.k)
			} else {
				view = view.Sub(0, skip, l.k, count)
			}
		}
		a := normals(1, l.m, l.k)
		for _, l.opt.Accumulate = range []gemm.Accumulation{gemm.Fast, gemm.Int8Rows, gemm.Exact} {
			if !sameBits(l.product(a, view, l.m, count, l.opt), l.product(a, l.packed, l.m, l.n, l.opt).Sub(0, first, l.m, count)) {
				r.Fatalf("%d lines from %d of %v differ under %v", count, first, l.w, l.opt.Accumulate)
			}
		}
	})
}

func TestBadViewsOfPreparedWeightsAreRefused(t *testing.T) {
	w := noError(gemm.Pack(t.Context(), form{lowp.E4M3, lowp.F32, 16, 8}.fine(rand.New(rand.NewPCG(1, 1)), 40, 64, true, 0), true))
	for cause, view := range map[string]*gemm.Prepared{
		"cover their K": w.Sub(0, 0, 8, 32), "inside the 40x64": w.Sub(32, 0, 9, 64), "-8x64": w.Sub(8, 0, -8, 64).Sub(0, 0, 0, 64),
		"inside a block": w.Sub(4, 0, 5, 64),
	} {
		if err := view.Check(); !errors.Is(err, lowp.ErrShape) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	multiply(t, newMatrix(t, lowp.F32, 1, 0), normals(1, 1, 64), w.Sub(40, 0, 0, 64), gemm.Options{TransB: true})
}

// Panels leave out of their kernels the NaNs of E4M3 and E8M0, so weights that have one are held another way.
func TestPreparedWeightsDecodeEveryCode(t *testing.T) {
	diagonal := func(typ lowp.Type, codes, width int) lowp.Matrix {
		m, _ := oracle.Matrix(typ, codes, width, 0, func(code, at int) uint64 {
			if at == code%width {
				return uint64(code)
			}
			return 0
		})
		return m
	}
	var weights []lowp.Operand
	for _, codes := range []int{127, 256} {
		for _, typ := range []lowp.Type{lowp.E4M3, lowp.E5M2, lowp.E5M2FNUZ, lowp.HiF8, lowp.E2M3, lowp.I8, lowp.U8} {
			weights = append(weights, diagonal(typ, codes, 64))
		}
		weights = append(weights, mx.Wrap(diagonal(lowp.E2M1, codes, 64), diagonal(lowp.E4M3, codes, 1), mx.Block{Rows: 1, Cols: 64}))
	}
	scales := diagonal(lowp.E8M0, 256, 1)
	for _, some := range []lowp.Matrix{scales.Sub(0, 0, 160, 1), scales.Sub(255, 0, 1, 1), scales} {
		weights = append(weights, mx.Wrap(diagonal(lowp.E2M1, some.Rows(), 64), some, mx.Block{Rows: 1, Cols: 64}))
	}
	for _, w := range weights {
		for _, rows := range []int{1, 2, 25} {
			l, ones := layer{T: t, rng: rand.New(rand.NewPCG(1, 1))}, lowp.MatrixOf(rows, 64, slices.Repeat([]float32{1}, rows*64))
			opt := gemm.Options{TransB: true, Accumulate: gemm.Exact, Bias: newMatrix(t, lowp.F32, 1, w.Rows())} // which makes zeros positive
			want, packed := l.product(ones, w, rows, w.Rows(), opt), noError(gemm.Pack(t.Context(), w, true))
			for _, opt.Accumulate = range []gemm.Accumulation{gemm.Fast, gemm.Int8Rows} {
				if !sameBits(l.product(ones, packed, rows, w.Rows(), opt), want) {
					t.Errorf("%d rows by %v differ under %v", rows, w, opt.Accumulate)
				}
			}
		}
	}
}

func TestPreparedWeightsTakeTheirOwnRoutes(t *testing.T) {
	if !kernel.Has(kernel.AVX2) {
		t.Skip("this processor may lack the kernels")
	}
	w := noError(gemm.Pack(t.Context(), quantized(t, normals(1, 40, 256), mx.FP4, mx.Options{}), true))
	for _, c := range []struct {
		rows   int
		method gemm.Method
		route  string
	}{{1, gemm.Fast, "panel-float"}, {40, gemm.Fast, "panel-float"}, {1, gemm.Int8Rows, "panel-int"}, {40, gemm.Int8Rows, "panel-int"}} {
		if got := routesOf(t, newMatrix(t, lowp.F32, c.rows, 40), normals(2, c.rows, 256), w, gemm.Options{TransB: true, Accumulate: c.method}); got != c.route {
			t.Errorf("%+v took %s", c, got)
		}
	}
}

func TestPreparedIsACopy(t *testing.T) {
	for _, f := range weightForms {
		l := layer{T: t, rng: rand.New(rand.NewPCG(1, 1))}
		w, x := f.fine(l.rng, 5, 70, true, 0), normals(1, 2, 70)
		prepared := noError(gemm.Prepare(w, true))
		before := l.product(x, prepared, 2, 5, gemm.Options{Accumulate: gemm.Exact})
		if m, isPlain := w.(lowp.Matrix); isPlain {
			clear(m.Bytes())
		} else {
			clear(w.(mx.Matrix).Codes().Bytes())
			clear(w.(mx.Matrix).Scales().Bytes())
		}
		if !sameBits(l.product(x, noError(gemm.Prepare(prepared, false)), 2, 5, gemm.Options{Accumulate: gemm.Exact}), before) {
			t.Errorf("%v has changed with its original", w)
		}
	}
	if _, err := gemm.Prepare((*gemm.Prepared)(nil), false); err == nil {
		t.Error("a nil operand was prepared")
	}
}

func TestInt8RowsIsQuantisingFirst(t *testing.T) {
	prop.Check(t, func(r *rapid.T) {
		l := drawLayer(t, r, 20)
		l.opt.TransA = l.rng.IntN(3) == 0
		x, block := form{element: []lowp.Type{lowp.F32, lowp.BF16}[l.rng.IntN(2)]}.fine(l.rng, l.m, l.k, !l.opt.TransA, 0).(lowp.Matrix), mx.INT8.Block()
		if l.spoil(x); l.opt.TransA {
			block = mx.Block{Rows: block.Cols, Cols: 1}
		}
		w := []lowp.Operand{l.w, l.packed}[l.rng.IntN(2)]
		want, grouped := l.product(quantized(t, x, mx.INT8, mx.Options{Block: block}), w, l.m, l.n, l.opt), newMatrix(t, lowp.F32, l.m, l.n)
		l.opt.Accumulate = gemm.Int8Rows
		if err := gemm.MulGrouped(t.Context(), grouped, x, []lowp.Operand{w}, gemm.Groups{}, l.opt); err != nil {
			r.Fatal(err)
		}
		if !sameBits(l.product(x, w, l.m, l.n, l.opt), want) || !sameBits(grouped, want) {
			r.Fatalf("%v by %v differs", x, l.w)
		}
	})
}

func TestInt8RowsRefusesRowsThatAreNotPlainFloats(t *testing.T) {
	x := normals(1, 32, 32)
	q := quantized(t, x, mx.INT8, mx.Options{})
	for _, a := range []lowp.Operand{q, q.Codes(), noError(gemm.Pack(t.Context(), x, true))} {
		if err := gemm.Mul(t.Context(), newMatrix(t, lowp.F32, 32, 32), a, x, gemm.Options{Accumulate: gemm.Int8Rows}); !errors.Is(err, lowp.ErrType) {
			t.Errorf("%T gave %v", a, err)
		}
	}
}

// farApart returns three equal rows, but for the second's scale, which float32 sums cannot take.
func farApart() mx.Matrix {
	return mx.Wrap(lowp.MatrixOf(3, 64, slices.Repeat([]int8{1}, 3*64)), lowp.MatrixOf(3, 1, []float32{0.3, 0x1p-140, 0.3}), mx.Block{Rows: 1, Cols: 64})
}

func TestTheBatchRuleHoldsForPreparedRowsToo(t *testing.T) {
	l := layer{T: t, rng: rand.New(rand.NewPCG(1, 1))}
	a, w := noError(gemm.Pack(t.Context(), farApart(), true)), noError(gemm.Pack(t.Context(), normals(1, 64, 40), false))
	if !sameBits(l.product(a.Sub(0, 0, 1, 64), w, 1, 40, l.opt), l.product(a, w, 3, 40, l.opt).Sub(0, 0, 1, 40)) {
		t.Error("the first row differs")
	}
}

// Identify samples two rows and then the others, here a single one.
func TestIdentifyFindsFastWhenRowsTakeDifferentRoutes(t *testing.T) {
	l := layer{T: t, rng: rand.New(rand.NewPCG(1, 1))}
	a, w := farApart(), noError(gemm.Pack(t.Context(), normals(1, 64, 40), false))
	found := noError(gemm.Identify(t.Context(), l.product(a, w, 3, 40, l.opt), a, w, l.opt, gemm.IdentifyOptions{}))
	if !slices.ContainsFunc(found.Matches, func(c gemm.Candidate) bool { return c.Accumulation == gemm.Fast }) {
		t.Errorf("got %+v", found)
	}
}

// The integer kernels scale a block's sum by the weights' scale first. Here that alone would overflow.
func TestHugePreparedWeightsMeetTinyRows(t *testing.T) {
	huge, tiny := noError(lowp.DefineFloat(lowp.FloatSpec{ExponentBits: 2, FractionBits: 3, Bias: -18})), noError(lowp.DefineFloat(lowp.FloatSpec{ExponentBits: 2, FractionBits: 3, Bias: 16}))
	greatest := bytes.Repeat([]byte{0x1F}, 32)
	w := mx.Wrap(lowp.MatrixOfBytes(huge, 1, 32, greatest), lowp.MatrixOfBytes(lowp.E8M0, 1, 1, []byte{127 + 100}), mx.Block{Rows: 1, Cols: 32})
	l, a := layer{T: t, rng: rand.New(rand.NewPCG(1, 1))}, lowp.MatrixOfBytes(tiny, 1, 32, greatest)
	got := l.product(a, noError(gemm.Pack(t.Context(), w, true)), 1, 1, gemm.Options{TransB: true})
	if want := l.product(a, w, 1, 1, gemm.Options{TransB: true, Accumulate: gemm.Exact}); !sameBits(got, want) {
		t.Errorf("got %v, want %v", noError(got.At(0, 0)), noError(want.At(0, 0)))
	}
}

func TestAShapeErrorSaysWhenTransBWouldFit(t *testing.T) {
	for _, c := range []struct {
		rows, cols int
		transB     bool
		end        string
	}{{4, 8, false, "; B would fit with TransB"}, {8, 4, true, "; B would fit without TransB"}, {4, 9, false, "D is 1x4"}} {
		err := gemm.CheckMul(newMatrix(t, lowp.F32, 1, 4), normals(1, 1, 8), normals(1, c.rows, c.cols), gemm.Options{TransB: c.transB})
		if !errors.Is(err, lowp.ErrShape) || !strings.HasSuffix(err.Error(), c.end) {
			t.Errorf("got %v, want it to end in %q", err, c.end)
		}
	}
}

func TestThinWeightsAreNotPaddedToManyTimesTheirSize(t *testing.T) {
	w := newMatrix(t, lowp.BF16, 1, 1<<20)
	for _, transB := range []bool{false, true} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		noError(gemm.Pack(t.Context(), w, transB))
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
			t.Errorf("2 MiB of weights took %d bytes", after.TotalAlloc-before.TotalAlloc)
		}
	}
}
