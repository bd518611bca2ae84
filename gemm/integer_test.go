package gemm_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

var smallIntegers = []lowp.Type{lowp.I8, lowp.U8, lowp.I8, lowp.U8, lowp.I4, lowp.U4, lowp.I4x2, lowp.U4x2}

// integerLines returns an operand of any codes, or of the extreme ones, and its values line by line.
func integerLines(rng *rand.Rand, t lowp.Type, lines, k int, linesAreRows bool) (lowp.Matrix, []int64) {
	values, bits, extreme := make([]int64, lines*k), t.Bits(), rng.IntN(4) == 0
	signed := slices.Contains([]lowp.Type{lowp.I8, lowp.I4, lowp.I4x2}, t)
	rows, cols := k, lines
	if linesAreRows {
		rows, cols = lines, k
	}
	m, _ := oracle.Matrix(t, rows, cols, rng.IntN(3), func(line, at int) uint64 {
		if !linesAreRows {
			line, at = at, line
		}
		x := rng.Int64N(1 << bits)
		if extreme {
			x = 1<<bits - 1
		}
		if signed {
			x = 1<<(bits-1) - 1 - x
		}
		values[line*k+at] = x
		return uint64(x) & (1<<bits - 1)
	})
	return m, values
}

func TestIntegerSumsAreExact(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	shapes := [][3]int{{1, 1, 0}, {6, 16, 4}, {12, 32, 1025}, {7, 256, 35}, {17, 273, 515}, {1030, 3, 9}, {2, 1040, 9}, {1, 2, 140_000}}
	for i := range 12 * len(shapes) {
		if i >= 4*len(shapes) && shapes[i%len(shapes)][2] > 1<<15 { // the later types are too small to overflow
			continue
		}
		m, n, k := shapes[i%len(shapes)][0], shapes[i%len(shapes)][1], shapes[i%len(shapes)][2]
		opt := gemm.Options{TransA: rng.IntN(2) == 0, TransB: rng.IntN(2) == 0, Accumulate: []gemm.Accumulation{nil, gemm.Exact, gemm.Chip{Name: "h100"}}[i%3]}
		a, x := integerLines(rng, smallIntegers[i/len(shapes)%len(smallIntegers)], m, k, !opt.TransA)
		b, y := integerLines(rng, smallIntegers[rng.IntN(len(smallIntegers))], n, k, opt.TransB)
		bias, want := make([]int32, n), make([]int64, m*n)
		for j := range bias {
			bias[j] = int32(rng.Uint32()) >> (i % 5 * 7)
		}
		for at := range want {
			want[at] = int64(bias[at%n])
			for l := range k {
				want[at] += x[at/n*k+l] * y[at%n*k+l]
			}
		}
		opt.Bias = int32s(bias...)
		kernel.Each(func(cpu *kernel.CPU) {
			wide, low := make([]int64, m*n), make([]int32, m*n)
			multiply(t, lowp.MatrixOf(m, n, wide), a, b, opt)
			if route := routesOf(t, lowp.MatrixOf(m, n, low), a, b, opt); route != "int32" || !slices.Equal(wide, want) ||
				!slices.EqualFunc(low, want, func(got int32, want int64) bool { return got == int32(want) }) {
				t.Errorf("%v: %v times %v with %+v is wrong on route %s", cpu, a, b, opt, route)
			}
		})
	}
}

func TestIntegerEpilogueEqualsOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		d := drawer{t, rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), rapid.SampledFrom([]flavour{normal, ties}).Draw(t, "flavour"), false, formats{}}
		m, n, k := 1+d.rng.IntN(3), 1+d.rng.IntN(11), d.rng.IntN(3)*d.rng.IntN(900)
		a, x := integerLines(d.rng, lowp.I8, m, k, true)
		b, y := integerLines(d.rng, smallIntegers[d.rng.IntN(len(smallIntegers))], n, k, true)
		out := rapid.SampledFrom([]lowp.Type{lowp.I8, lowp.U8, lowp.I16, lowp.I4x2, lowp.I32, lowp.F32, lowp.F16}).Draw(t, "out")
		rows, cols := d.matrix(lowp.F32, m, 1), d.matrix(lowp.F32, n, 1)
		opt := gemm.Options{
			TransB: true, Accumulate: gemm.Int32, Bias: d.matrix(lowp.I32, 1, n), RowScale: rows, ColScale: cols, Alpha: new(float32(0x1p-6)),
			Epilogue: []gemm.Epilogue{gemm.RoundOnce, gemm.ColumnFirst}[d.rng.IntN(2)], Mode: lowp.Mode{Rounding: lowp.Rounding(d.rng.IntN(6))},
		}
		var left, right lowp.Operand = a, b
		if k > 0 && b.Type() == lowp.I8 && rapid.Bool().Draw(t, "the operands' own scales") {
			left, right = mx.Wrap(a, rows, mx.Block{Rows: 1, Cols: mx.Whole}), mx.Wrap(b, cols, mx.Block{Rows: 1, Cols: mx.Whole})
			opt.RowScale, opt.ColScale = lowp.Matrix{}, lowp.Matrix{}
		}
		if !out.IsFloat() && out != lowp.I32 && rapid.Bool().Draw(t, "zero point") {
			opt.ZeroPoint = d.matrix(lowp.I8, 1, []int{1, n}[d.rng.IntN(2)])
		}
		got, memory := oracle.Matrix(out, m, n, 1, func(int, int) uint64 { return 0 })
		want := oracle.Image(got, func(i, j int) uint64 {
			sum := int64(0)
			for l := range k {
				sum += x[i*k+l] * y[j*k+l]
			}
			single, factors := through(lowp.F32, lowp.Mode{}), []oracle.Value{oracle.Of(0x1p-6), entry(rows, i), entry(cols, j)}
			if opt.Epilogue == gemm.ColumnFirst {
				slices.Reverse(factors[1:])
			}
			v := single(oracle.Of(float64(sum)).Add(entry(opt.Bias, j), false))
			for _, f := range factors {
				v = single(v.Mul(f))
			}
			if !opt.ZeroPoint.IsZero() {
				v = through(lowp.I64, opt.Mode)(v).Add(entry(opt.ZeroPoint, j), false)
			}
			return oracle.Round(out, v, lowp.Mode{Rounding: opt.Mode.Rounding, Saturate: !out.IsFloat()})
		})
		if err := gemm.Mul(t.Context(), got, left, right, opt); err != nil || !bytes.Equal(memory, want) {
			t.Fatalf("%+v into %v: %v\n got %x\nwant %x", opt, got, err, memory, want)
		}
	})
}

func TestAscendsIntegerProducts(t *testing.T) {
	read := func(name string, typ lowp.Type, rows, cols int) lowp.Matrix {
		return noError(tensorio.LoadRaw(vectors.Path(t, "quantisers/cann_qbmm_int8/"+name+".bin"), typ, rows, cols))
	}
	const m, n, k = 64, 96, 256
	rows, cols := read("row_scale", lowp.F32, m, 1), read("col_scale", lowp.F32, 1, n)
	for name, c := range map[string]struct {
		out lowp.Type
		opt gemm.Options
	}{
		"i32":              {lowp.I32, gemm.Options{}},
		"pertoken_f32":     {lowp.F32, gemm.Options{RowScale: rows, ColScale: cols, Epilogue: gemm.ColumnFirst}},
		"pertoken_f16":     {lowp.F16, gemm.Options{RowScale: rows, ColScale: cols, Epilogue: gemm.ColumnFirst}},
		"perchannel19_f16": {lowp.F16, gemm.Options{ColScale: cols, Epilogue: gemm.PackedScale}},
		"requant_i8":       {lowp.I8, gemm.Options{ColScale: cols, Epilogue: gemm.PackedScale, ZeroPoint: read("offset", lowp.F32, 1, n)}},
	} {
		got := newMatrix(t, c.out, m, n)
		c.opt.Bias = read("bias_i32", lowp.I32, 1, n)
		if multiply(t, got, read("a", lowp.I8, m, k), read("b", lowp.I8, k, n), c.opt); !bytes.Equal(got.Bytes(), read("out_"+name, c.out, m, n).Bytes()) {
			t.Errorf("%s differs", name)
		}
	}
}

func TestPackedScaleCutsTheScaleAndHoldsNineBits(t *testing.T) {
	a, b := lowp.MatrixOf(1, 1, []int8{100}), lowp.MatrixOf(1, 2, []int8{1, 4})
	opt := gemm.Options{ColScale: lowp.MatrixOf(1, 2, []float32{1.0058, 1}), ZeroPoint: int32s(0, -200)} // 1.0058 is cut to 1 + 5/1024
	for epilogue, want := range map[gemm.Epilogue][]int8{gemm.ColumnFirst: {101, 127}, gemm.PackedScale: {100, 55}} {
		got := make([]int8, 2)
		opt.Epilogue = epilogue
		if multiply(t, lowp.MatrixOf(1, 2, got), a, b, opt); !slices.Equal(got, want) {
			t.Errorf("%v: got %v, want %v", epilogue, got, want)
		}
	}
}

func TestIntegerProductsRefuseWhatTheyDoNotDefine(t *testing.T) {
	ints, floats, one := newMatrix(t, lowp.I8, 64, 64), normals(1, 64, 64), filled(1, 1, 1)
	for i, c := range []struct {
		out  lowp.Type
		a    lowp.Operand
		opt  gemm.Options
		want error
	}{
		{lowp.I32, floats, gemm.Options{}, lowp.ErrType},
		{lowp.I32, newMatrix(t, lowp.I16, 64, 64), gemm.Options{}, lowp.ErrType},
		{lowp.F32, floats, gemm.Options{Bias: newMatrix(t, lowp.I32, 1, 64)}, lowp.ErrType},
		{lowp.F32, quantized(t, floats, mx.INT8, mx.Options{}), gemm.Options{Accumulate: gemm.Int32}, lowp.ErrType},
		{lowp.I32, ints, gemm.Options{Bias: newMatrix(t, lowp.I64, 1, 64)}, lowp.ErrType},
		{lowp.F32, ints, gemm.Options{ZeroPoint: one}, lowp.ErrType},
		{lowp.I8, ints, gemm.Options{ZeroPoint: filled(1, 1, 0.5)}, lowp.ErrValue},
		{lowp.I8, ints, gemm.Options{ZeroPoint: filled(1, 1, float32(math.NaN()))}, lowp.ErrValue},
		{lowp.I8, ints, gemm.Options{ColScale: one, Accumulate: gemm.Exact}, lowp.ErrOption},
		{lowp.I32, ints, gemm.Options{Epilogue: gemm.CShuffle}, lowp.ErrOption},
		{lowp.F32, floats, gemm.Options{Epilogue: gemm.PackedScale}, lowp.ErrOption},
	} {
		if err := gemm.Mul(t.Context(), newMatrix(t, c.out, 64, 64), c.a, ints, c.opt); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
	if _, err := gemm.CompareBound(t.Context(), newMatrix(t, lowp.I32, 64, 64), ints, ints, gemm.Options{}, gemm.Accumulator{}); !errors.Is(err, lowp.ErrType) {
		t.Errorf("a bound on integers gave %v", err)
	}
}

func TestAGroupOfATransposedAMayStartInsideAByte(t *testing.T) {
	const m, n, k = 140, 3, 70
	rng := rand.New(rand.NewPCG(7, 8))
	for _, typ := range []lowp.Type{lowp.I4x2, lowp.U4x2} {
		a, _ := integerLines(rng, typ, m, k, false)
		b, _ := integerLines(rng, lowp.I8, n, k, false)
		got, want, opt := make([]int32, m*n), make([]int32, m*n), gemm.Options{TransA: true}
		multiply(t, lowp.MatrixOf(m, n, want), a, b, opt)
		err := gemm.MulGrouped(t.Context(), lowp.MatrixOf(m, n, got), a, []lowp.Operand{b, b, b, b}, gemm.Groups{Ends: int32s(1, 2, 5, m)}, opt)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%v differs: %v", typ, err)
		}
	}
}
