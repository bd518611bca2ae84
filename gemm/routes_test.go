package gemm_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/mx"
)

// form is how an operand's lines are stored. Its block is along K, then across it.
type form struct {
	element, scale lowp.Type
	along, across  int
}

// coarse returns an operand whose values have so few bits that no order of
// summing rounds, and those values, line by line.
func (f form) coarse(rng *rand.Rand, lines, k int, linesAreRows bool) (lowp.Operand, []float64) {
	draw := func(t lowp.Type, lines, k int, choices ...float64) (lowp.Matrix, []float64) {
		codes, values := make([]uint64, len(choices)), make([]float64, lines*k)
		for i, x := range choices {
			codes[i] = oracle.Round(t, oracle.Of(x), lowp.Mode{})
		}
		rows, cols := k, lines
		if linesAreRows {
			rows, cols = lines, k
		}
		m, _ := oracle.Matrix(t, rows, cols, 2, func(line, at int) uint64 {
			if !linesAreRows {
				line, at = at, line
			}
			choice := rng.IntN(len(choices))
			values[line*k+at] = choices[choice]
			return codes[choice]
		})
		return m, values
	}
	choices, unit := []float64{0, 0.5, -0.5, 1, -1, 1.5, -1.5}, 1.0
	if !f.element.IsFloat() {
		choices, unit = []float64{0, 32, -32, 64, 96, -128}, 1.0/64
	}
	codes, values := draw(f.element, lines, k, choices...)
	if f.scale == 0 {
		return codes, values
	}
	block := mx.Block{Rows: f.across, Cols: f.along}
	across, along := block.ScaleShape(lines, k)
	scales, factors := draw(f.scale, across, along, 0.5, 1, 2, 4)
	for i := range values {
		values[i] *= unit * factors[i/k/f.across*along+i%k/f.along]
	}
	if !linesAreRows {
		block = mx.Block{Rows: f.along, Cols: f.across}
	}
	return mx.Wrap(codes, scales, block), values
}

var (
	mxfp4, nvfp4, mxint8  = form{lowp.E2M1x2, lowp.E8M0, 32, 1}, form{lowp.E2M1x2, lowp.E4M3, 16, 1}, form{lowp.I8, lowp.E8M0, 32, 1}
	mxfp6, mxfp8, singles = form{lowp.E2M3, lowp.E8M0, 32, 1}, form{lowp.E4M3, lowp.E8M0, 32, 1}, form{element: lowp.F32}
)

// TestEveryRoute takes the integer and few-rows kernels across all their edges.
func TestEveryRoute(t *testing.T) {
	pairs := [][2]form{
		{mxfp4, mxfp4}, {nvfp4, nvfp4}, {mxint8, mxfp4}, {nvfp4, mxint8}, {mxfp6, mxfp6}, {mxint8, mxint8},
		{{element: lowp.E1M2}, {lowp.E1M2x2, lowp.E8M0, 96, 5}}, {mxfp4, {lowp.E2M1x2, lowp.E8M0, 1, 32}},
		{singles, mxfp8}, {mxfp8, {element: lowp.E5M2}}, {singles, {lowp.E4M3, lowp.F32, 128, 128}}, {singles, {lowp.E5M2, lowp.BF16, mx.Whole, 1}},
		{singles, {lowp.HiF8, lowp.E8M0, 64, 1}}, {singles, {element: lowp.I16}},
		{singles, {element: lowp.BF16}}, {singles, singles}, {singles, {element: lowp.F16}}, {singles, {element: lowp.E2M1x2}},
	}
	rng := rand.New(rand.NewPCG(7, 8))
	for _, pair := range pairs {
		for i, shape := range [][3]int{{1, 35, 4299}, {2, 33, 2100}, {3, 17, 1100}, {16, 300, 130}, {19, 277, 33}, {25, 81, 1077}} {
			m, n, k := shape[0], shape[1], shape[2]
			opt := gemm.Options{TransA: rng.IntN(2) == 0, TransB: i < 4 || rng.IntN(2) == 0}
			a, x := pair[0].coarse(rng, m, k, !opt.TransA)
			b, y := pair[1].coarse(rng, n, k, opt.TransB)
			want := plainProduct(x, y, k)
			prepared, err := gemm.Prepare(b, opt.TransB)
			if err != nil {
				t.Fatal(err)
			}
			packed := noError(gemm.Pack(t.Context(), b, opt.TransB))
			kernel.Each(func(level *kernel.CPU) {
				for _, c := range []struct {
					b   lowp.Operand
					opt gemm.Options
				}{
					{b, opt}, {packed, opt}, {prepared, gemm.Options{TransA: opt.TransA}},
					{b, gemm.Options{TransA: opt.TransA, TransB: opt.TransB, Accumulate: gemm.Exact}},
				} {
					got := make([]float32, m*n)
					if multiply(t, lowp.MatrixOf(m, n, got), a, c.b, c.opt); !slices.Equal(got, want) {
						t.Errorf("%v: %v times %T %v with %+v is wrong", level, a, c.b, b, c.opt)
					}
				}
			})
		}
	}
}

func plainProduct(x, y []float64, k int) (sums []float32) {
	for row := range slices.Chunk(x, k) {
		for col := range slices.Chunk(y, k) {
			sum := 0.0
			for i := range row {
				sum += row[i] * col[i]
			}
			sums = append(sums, float32(sum))
		}
	}
	return sums
}

// Every code, NaN and infinity among them, alone in a line of weights.
func TestFewRowsDecodesEveryCode(t *testing.T) {
	ones := lowp.MatrixOf(1, 128, slices.Repeat([]float32{1}, 128))
	for _, typ := range []lowp.Type{lowp.E4M3, lowp.E5M2, lowp.E5M2FNUZ, lowp.HiF8, lowp.E2M3, lowp.I8, lowp.U8} {
		w, _ := oracle.Matrix(typ, 256, 128, 0, func(code, at int) uint64 {
			if at == code%128 {
				return uint64(code)
			}
			return 0
		})
		got := make([]float32, 256)
		multiply(t, lowp.MatrixOf(1, 256, got), ones, w, gemm.Options{TransB: true})
		for code, x := range got {
			if want := oracle.Decode(typ, uint64(code)).Add(oracle.Of(0), false); uint64(math.Float32bits(x)) != oracle.Round(lowp.F32, want, lowp.Mode{}) {
				t.Errorf("%v %#x gives %v", typ, code, x)
			}
		}
	}
}

// A float32 D of whole micro-tiles is written by the micro-kernel, and the rest of it by the epilogue.
func TestSumsInDHaveOneNaNAndStayInside(t *testing.T) {
	const m, n, k = 14, 32, 200
	x, y := slices.Repeat([]float32{1}, m*k), slices.Repeat([]float32{1}, k*n)
	for i := range m {
		x[i*k], x[i*k+k-1] = float32(math.Inf(1)), float32(math.Inf(-1))
	}
	kernel.Each(func(cpu *kernel.CPU) {
		d := make([]float32, (m+6)*(n+3))
		multiply(t, lowp.MatrixOf(m+6, n+3, d).Sub(0, 1, m, n), lowp.MatrixOf(m, k, x), lowp.MatrixOf(k, n, y), gemm.Options{})
		for i, got := range d {
			want := uint32(0)
			if col := i%(n+3) - 1; i/(n+3) < m && col >= 0 && col < n {
				want = 0x7FC00000
			}
			if math.Float32bits(got) != want {
				t.Fatalf("%v: element %d is %#x", cpu, i, math.Float32bits(got))
			}
		}
	})
}

func TestWarmProductsAllocateNothing(t *testing.T) {
	if raceDetector {
		t.Skip("the race detector empties pools at random")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would empty them too
	for _, shape := range [][3]int{{16, 16, 16}, {128, 128, 128}, {4, 128, 128}, {1, 1536, 576}, {768, 256, 288}} {
		m, n, k := shape[0], shape[1], shape[2]
		x, y, d := normals(1, m, k), normals(2, n, k), newMatrix(t, lowp.BF16, m, n)
		a, b := quantized(t, x, mx.FP4, mx.Options{}), quantized(t, y, mx.FP4, mx.Options{})
		opt, packed := gemm.Options{TransB: true, Bias: normals(3, 1, n)}, noError(gemm.Pack(t.Context(), b, true))
		ctx, rounding := t.Context(), opt
		rounding.Accumulate = gemm.Int8Rows
		allocations := uint64(1)
		// The runtime reuses goroutines only once each processor has 64 spare, so warming up can take hundreds of calls.
		for try := 0; try < 2000 && allocations > 0; try++ { // not testing.AllocsPerRun, which would leave only one worker
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			errs := [...]error{
				gemm.Mul(ctx, d, a, b, opt), gemm.Mul(ctx, d, x, b, opt), gemm.Mul(ctx, d, x, y, opt),
				gemm.Mul(ctx, d, x, packed, opt), gemm.Mul(ctx, d, x, packed, rounding),
			}
			runtime.ReadMemStats(&after)
			if allocations = after.Mallocs - before.Mallocs; errs != [len(errs)]error{} {
				t.Fatal(errs)
			}
		}
		if allocations != 0 {
			t.Errorf("%v: %d allocations", shape, allocations)
		}
	}
}
