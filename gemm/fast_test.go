package gemm_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

func multiply(t testing.TB, d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) {
	t.Helper()
	if err := gemm.Mul(t.Context(), d, a, b, opt); err != nil {
		t.Fatal(err)
	}
}

func newMatrix(t testing.TB, typ lowp.Type, rows, cols int) lowp.Matrix {
	t.Helper()
	m, err := lowp.NewMatrix(typ, rows, cols)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// wholeNumbers returns m×k and k×n operands, and their product by three loops.
func wholeNumbers(m, n, k int) (a, b []int8, sums []float32) {
	rng := rand.New(rand.NewPCG(1, 2))
	a, b, sums = make([]int8, m*k), make([]int8, k*n), make([]float32, m*n)
	for _, x := range [][]int8{a, b} {
		for i := range x {
			x[i] = int8(rng.IntN(15) - 7)
		}
	}
	for i, x := range a {
		for j, y := range b[i%k*n:][:n] {
			sums[i/k*n+j] += float32(x * y)
		}
	}
	return a, b, sums
}

func transposedCopy[T int8 | float32](x []T, rows, cols int) []T {
	out := make([]T, len(x))
	for i, v := range x {
		out[i%cols*rows+i/cols] = v
	}
	return out
}

// With no rounding in the sum, every bit of Fast follows from its float32 epilogue.
func TestFastEqualsOracleOnWholeNumbers(t *testing.T) {
	for _, epilogue := range []gemm.Epilogue{gemm.RoundOnce, gemm.CShuffle} {
		prop.Check(t, func(t *rapid.T) {
			p := drawProblem(t, small)
			middle := unchanged
			if p.opt.Epilogue = epilogue; epilogue == gemm.CShuffle {
				middle = through(p.d.Type(), p.opt.Mode)
			}
			for i := range p.lines[0] { // the sum starts from +0
				p.lines[0][i] = append(p.lines[0][i], oracle.Of(0))
			}
			for j := range p.lines[1] {
				p.lines[1][j] = append(p.lines[1][j], oracle.Of(0))
			}
			p.k++
			p.check(t, func(i, j int) oracle.Value {
				return p.result(p.scaledSum(i, j, false), i, j, false, through(lowp.F32, lowp.Mode{}), middle)
			})
		})
	}
}

func TestShapesAcrossTilesAndRuns(t *testing.T) {
	for _, shape := range [][3]int{{1031, 19, 5}, {7, 1049, 257}, {271, 275, 33}, {13, 17, 1300}} {
		m, n, k := shape[0], shape[1], shape[2]
		a, b, want := wholeNumbers(m, n, k)
		as := []lowp.Matrix{lowp.MatrixOf(m, k, a), lowp.MatrixOf(k, m, transposedCopy(a, m, k))}
		bs := []lowp.Matrix{lowp.MatrixOf(k, n, b), lowp.MatrixOf(n, k, transposedCopy(b, k, n))}
		kernel.Each(func(level *kernel.CPU) {
			for i := range 8 {
				opt := gemm.Options{TransA: i&1 != 0, TransB: i&2 != 0, Accumulate: []gemm.Method{gemm.Fast, gemm.Exact}[i/4]}
				got := make([]float32, m*n)
				if multiply(t, lowp.MatrixOf(m, n, got), as[i&1], bs[i>>1&1], opt); !slices.Equal(got, want) {
					t.Errorf("%v: %v with %+v is wrong", level, shape, opt)
				}
			}
		})
	}
}

func normals(seed uint64, rows, cols int) lowp.Matrix {
	rng, x := rand.New(rand.NewPCG(seed, 0)), make([]float32, rows*cols)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return lowp.MatrixOf(rows, cols, x)
}

func quantized(t testing.TB, m lowp.Matrix, f mx.Format, opt mx.Options) mx.Matrix {
	t.Helper()
	q, err := mx.Quantize(m, f, opt)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func TestFastDoesNotDependOnWorkers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(7))
	const m, n, k = 101, 150, 700
	a, b := normals(1, m, k), normals(2, k, n)
	want, got := newMatrix(t, lowp.F32, m, n), newMatrix(t, lowp.F32, m, n)
	multiply(t, want, a, b, gemm.Options{Workers: 1})
	for _, workers := range []int{2, 3, 7} {
		if multiply(t, got, a, b, gemm.Options{Workers: workers}); !slices.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("%d workers give other bits than one", workers)
		}
	}
}

// Products of MX elements are exact in float32, so fusing changes nothing, and
// the documented order can be followed to the bit at every level.
func TestFastSumsRunsOf256(t *testing.T) {
	const m, n, k = 19, 35, 1000
	for _, f := range []mx.Format{mx.FP8, mx.FP8E5M2, mx.FP6E2M3, mx.FP4, mx.INT8} {
		a, b := quantized(t, normals(1, m, k), f, mx.Options{}), quantized(t, normals(2, n, k), f, mx.Options{})
		x, y, want := values(t, a), values(t, b), make([]float32, m*n)
		for i := range want {
			for run := 0; run < k; run += 256 {
				var sum float32
				for at := run; at < min(run+256, k); at++ {
					sum += x[i/n*k+at] * y[i%n*k+at]
				}
				want[i] += sum
			}
		}
		kernel.Each(func(level *kernel.CPU) {
			got := make([]float32, m*n)
			if multiply(t, lowp.MatrixOf(m, n, got), a, b, gemm.Options{TransB: true}); !slices.Equal(got, want) {
				t.Errorf("%v on %v differs", f, level)
			}
		})
	}
}

func values(t *testing.T, q mx.Matrix) []float32 {
	x := make([]float32, q.Rows()*q.Cols())
	if err := mx.DequantizeInto(lowp.MatrixOf(q.Rows(), q.Cols(), x), q, mx.DequantizeOptions{}); err != nil {
		t.Fatal(err)
	}
	return x
}

// uniform returns MXFP8 whose rows all have the given codes and scales.
func uniform(rows int, codes []fp8.E4M3, scales ...fp8.E8M0) mx.Matrix {
	return mx.Wrap(lowp.MatrixOf(rows, len(codes), slices.Repeat(codes, rows)),
		lowp.MatrixOf(rows, len(scales), slices.Repeat(scales, rows)), mx.FP8.Block())
}

func TestKnownPitfalls(t *testing.T) {
	repeat := func(code fp8.E4M3, n int) []fp8.E4M3 { return slices.Repeat([]fp8.E4M3{code}, n) }
	long := func(code fp8.E5M2) lowp.Matrix { return lowp.MatrixOf(1, 8192, slices.Repeat([]fp8.E5M2{code}, 8192)) }
	const one, two = 0x38, 0x40
	lone, padded := uniform(1, append(repeat(1, 1), repeat(0, 31)...), 197), uniform(3, repeat(one, 96), 127, 127, 127, 0xFF)
	for name, c := range map[string]struct {
		a, b lowp.Operand
		want float32
	}{
		"scales cancel":          {uniform(1, repeat(two, 32), 254), uniform(1, repeat(one, 32), 0), 64},
		"scales cancel too":      {uniform(1, repeat(one, 32), 0), uniform(1, repeat(two, 32), 254), 64},
		"tiny row, huge weights": {uniform(1, repeat(1, 128), 0, 0, 0, 0), uniform(1, repeat(1, 128), 227, 227, 227, 227), 0x1p-38},
		"huge row, tiny weights": {lowp.MatrixOf(1, 128, slices.Repeat([]float32{0x1p127}, 128)), uniform(1, repeat(0x7E, 128), 0, 0, 0, 0), 448 * 128},
		"scales overflow":        {lone, lone, 0x1p122},
		"globals cancel":         {uniform(1, repeat(one, 32), 227).WithGlobal(0x1p-100), uniform(1, repeat(one, 32), 227).WithGlobalDivisor(0x1p100), 32},
		"global hides underflow": {uniform(1, repeat(one, 32), 27).WithGlobal(0x1p126), uniform(1, repeat(one, 32), 27), 0x1p-69},
		"global hides overflow":  {lowp.MatrixOf(1, 32, slices.Repeat([]float32{0x1p100}, 32)), uniform(1, repeat(one, 32), 187).WithGlobal(0x1p-100), 0x1p65},
		"long sum":               {long(0x28), long(0x42), 768},
		"scale padding":          {padded, padded, 96},
		"ragged, one row":        {uniform(1, repeat(one, 33), 127, 127), uniform(5, repeat(one, 33), 127, 127), 33},
		"ragged, 133 rows":       {uniform(133, repeat(one, 33), 127, 127), uniform(5, repeat(one, 33), 127, 127), 33},
	} {
		kernel.Each(func(level *kernel.CPU) {
			for _, method := range []gemm.Method{gemm.Fast, gemm.Fastest, gemm.Exact} {
				m, n := c.a.Rows(), c.b.Rows()
				got := make([]float32, m*n+1)
				multiply(t, lowp.MatrixOf(m, n, got), c.a, c.b, gemm.Options{TransB: true, Accumulate: method})
				if want := append(slices.Repeat([]float32{c.want}, m*n), 0); !slices.Equal(got, want) {
					t.Errorf("%s, %v on %v: got %v, want %v", name, method, level, got[0], c.want)
				}
			}
		})
	}
}

func TestCShuffleRoundsTwice(t *testing.T) {
	a, one := lowp.MatrixOf(1, 1, []float32{257}), lowp.MatrixOf(1, 1, []float32{1})
	for epilogue, want := range map[gemm.Epilogue]float32{gemm.RoundOnce: 258, gemm.CShuffle: 256} {
		got := make([]bf16.BF16, 1)
		multiply(t, lowp.MatrixOf(1, 1, got), a, one, gemm.Options{Bias: one, RowScale: one, ColScale: one, Epilogue: epilogue})
		if got[0].Float32() != want {
			t.Errorf("%v: got %v, want %v", epilogue, got[0], want)
		}
	}
}

func TestZeroAlphaKeepsNaNAndZeroBetaIgnoresC(t *testing.T) {
	nan := float32(math.NaN())
	for _, method := range []gemm.Method{gemm.Fast, gemm.Exact} {
		d := []float32{nan, nan}
		multiply(t, lowp.MatrixOf(2, 1, d), lowp.MatrixOf(2, 1, []float32{3, -nan}), lowp.MatrixOf(1, 1, []float32{1}),
			gemm.Options{Alpha: new(float32(0)), C: lowp.MatrixOf(2, 1, d), Accumulate: method})
		if got := [2]uint32{math.Float32bits(d[0]), math.Float32bits(d[1])}; got != [2]uint32{0, 0x7FC00000} {
			t.Errorf("%v: got %x, want 0 and the positive NaN", method, got)
		}
	}
}

// countdown is a context that is cancelled once it has been asked so many times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellationStopsInsideATile(t *testing.T) {
	a, b := hostile(4, 4, 1<<14)
	// The tile takes 64 runs. Exact, given 100 chances, is stopped while it settles.
	for method, chances := range map[gemm.Method]int{gemm.Fast: 5, gemm.Exact: 100} {
		ctx, d := &countdown{t.Context(), chances}, make([]float32, 16)
		err := gemm.Mul(ctx, lowp.MatrixOf(4, 4, d), lowp.MatrixOf(4, 1<<14, a), lowp.MatrixOf(4, 1<<14, b),
			gemm.Options{TransB: true, Accumulate: method, Workers: 1})
		if !errors.Is(err, context.Canceled) || ctx.left < -2 {
			t.Errorf("%v: got %v after %d more checks", method, err, -ctx.left)
		}
	}
}

func TestBadArgumentsWriteNothing(t *testing.T) {
	memory := make([]float32, 40)
	d, a := lowp.MatrixOf(2, 3, memory), normals(1, 2, 4)
	b := normals(2, 4, 3)
	type call struct {
		d    lowp.Matrix
		a, b lowp.Operand
		opt  gemm.Options
	}
	with := func(opt gemm.Options) call { return call{d, a, b, opt} }
	for want, calls := range map[error][]call{
		lowp.ErrShape: {
			with(gemm.Options{TransA: true}), with(gemm.Options{Beta: 1}), with(gemm.Options{Beta: 1, C: a}),
			with(gemm.Options{Bias: normals(3, 1, 2)}), with(gemm.Options{RowScale: normals(3, 1, 3)}),
			{d: d, a: a.WithStride(3), b: b}, {d: lowp.MatrixOf(2, 3, memory[:5]), a: a, b: b},
		},
		lowp.ErrType: {
			{d: d, b: b}, {d: d, a: (*mx.Matrix)(nil), b: b}, {d: d, a: mx.Matrix{}, b: b}, {a: a, b: b},
			{d: d, a: newMatrix(t, lowp.F64, 2, 4), b: b}, {d: newMatrix(t, lowp.I32, 2, 3), a: a, b: b},
			with(gemm.Options{ColScale: newMatrix(t, lowp.F64, 1, 3)}),
		},
		lowp.ErrOverlap: {
			{d: d, a: lowp.MatrixOf(2, 4, memory[5:]), b: b}, with(gemm.Options{Beta: 1, C: lowp.MatrixOf(2, 3, memory[1:])}),
			with(gemm.Options{Bias: lowp.MatrixOf(1, 3, memory)}),
		},
		lowp.ErrOption: {
			with(gemm.Options{Workers: -1}), with(gemm.Options{Epilogue: 9}), with(gemm.Options{Accumulate: gemm.Method(9)}),
			with(gemm.Options{Mode: lowp.Mode{Rounding: 99}}), with(gemm.Options{Accumulate: (*gemm.Chip)(nil)}),
			with(gemm.Options{Accumulate: new(gemm.Exact)}), with(gemm.Options{Accumulate: gemm.Chip{Name: "h1000"}}),
		},
	} {
		for i, c := range calls {
			if err := gemm.Mul(t.Context(), c.d, c.a, c.b, c.opt); !errors.Is(err, want) || slices.Max(memory) != 0 {
				t.Errorf("call %d: got %v, want %v and nothing written", i, err, want)
			}
			if err := gemm.CheckMul(c.d, c.a, c.b, c.opt); !errors.Is(err, want) {
				t.Errorf("call %d: CheckMul gives %v, want %v", i, err, want)
			}
		}
	}
}

func TestWorkingMemoryIsBounded(t *testing.T) {
	prop.Long(t)
	const n = 8192
	q, d := quantized(t, normals(1, n, n), mx.FP8, mx.Options{}), newMatrix(t, lowp.BF16, n, n)
	for _, method := range []gemm.Method{gemm.Fast, gemm.Exact} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		multiply(t, d, q, q, gemm.Options{TransB: true, Accumulate: method})
		runtime.ReadMemStats(&after)
		used := float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20)
		if t.Logf("%v allocated %.1f MiB", method, used); used > 64 {
			t.Fail()
		}
	}
}
