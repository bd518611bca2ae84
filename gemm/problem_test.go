package gemm_test

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/mx"
)

// problem is a drawn product, with the true values of its operands.
type problem struct {
	m, n, k int
	a, b    lowp.Operand
	lines   [2][][]oracle.Value // the rows of op(A) and the columns of op(B)
	opt     gemm.Options
	d       lowp.Matrix
	memory  []byte // all of D's
	c       lowp.Matrix
}

// flavour is a kind of data.
type flavour string

const (
	small   flavour = "small"   // whole numbers, so that no order of summing rounds
	normal  flavour = "normal"  // what real operands look like
	wild    flavour = "wild"    // any finite code and any scale
	cancels flavour = "cancels" // wild, but all products except the last few cancel
	ties    flavour = "ties"    // sparse powers of two, whose sums land on ties
	zeros   flavour = "zeros"   // zeros of both signs, and a few ones
	special flavour = "special" // with infinities and NaN
)

var (
	floatTypes   = oracle.Types(lowp.Type.IsFloat)
	operandTypes = oracle.Types(func(t lowp.Type) bool { return t == lowp.F32 || t.Bits() <= 16 })
	integerTypes = []lowp.Type{lowp.E2M1x2, lowp.E2M1, lowp.E1M2x2, lowp.E2M3, lowp.I8}
	elementTypes = oracle.Types(func(t lowp.Type) bool { return t.IsFloat() && t.Bits() <= 8 && t != lowp.E8M0 || t == lowp.I8 })
)

// formats are the types of a problem's operands and of its D, beside the usual ones.
type formats struct{ operands, results []lowp.Type }

type drawer struct {
	*rapid.T
	rng      *rand.Rand
	flavour  flavour
	integers bool // whether to draw only types that the integer kernels take
	formats
}

// code draws an input. Any code will do for that, so it takes the library's rounding, which is far quicker than the oracle's.
func (d drawer) code(t lowp.Type) uint64 {
	x, sign := d.rng.NormFloat64(), float64(d.rng.IntN(2)*2-1)
	switch d.flavour {
	case small:
		x = float64(d.rng.IntN(3)) * sign
	case ties:
		x = math.Ldexp(sign*float64(d.rng.IntN(2)), -d.rng.IntN(4)*d.rng.IntN(9))
	case zeros:
		x = sign * float64(d.rng.IntN(8)/7)
	case special:
		x = []float64{x, x, x, x, x, x, x, 0, 0, sign * math.Inf(1), sign * math.Inf(1), math.NaN()}[d.rng.IntN(12)]
		return round.Float64(t, x, lowp.Mode{})
	case wild, cancels:
		for {
			if code := d.rng.Uint64() >> (64 - t.Bits()); oracle.Decode(t, code).Abs != nil {
				return code
			}
		}
	}
	if t == lowp.E8M0 {
		x = max(math.Abs(x), 1)
	}
	return round.Float64(t, x, lowp.Mode{Saturate: true})
}

func (d drawer) matrix(t lowp.Type, rows, cols int) lowp.Matrix {
	m, _ := oracle.Matrix(t, rows, cols, d.rng.IntN(3), func(int, int) uint64 { return d.code(t) })
	return m
}

// operand draws count lines of k elements. Under cancels, the lines repeat after
// 64 elements, negated if flip is set, up to element 128.
func (d drawer) operand(count, k int, linesAreRows, flip bool) (lowp.Operand, [][]oracle.Value) {
	orient := func(line, at int) (row, col int) {
		if linesAreRows {
			return line, at
		}
		return at, line
	}
	scaled, types := rapid.Bool().Draw(d.T, "scaled"), operandTypes
	if scaled {
		types = elementTypes
	}
	if d.integers {
		types = integerTypes
	}
	t := rapid.SampledFrom(types).Draw(d.T, "type")
	if len(d.operands) > 0 && d.rng.IntN(4) > 0 {
		t = d.operands[d.rng.IntN(len(d.operands))]
		scaled = scaled && mx.Wrap(d.matrix(t, 1, 1), d.matrix(lowp.E8M0, 1, 1), mx.FP8.Block()).Check() == nil
	}
	rows, cols := orient(count, k)
	codes := d.repeated(d.matrix(t, rows, cols), linesAreRows, 64, flip)
	var op lowp.Operand = codes
	value := func(row, col int) oracle.Value { return oracle.At(codes, row, col) }
	if scaled {
		op, value = d.scale(codes, linesAreRows)
	}
	lines := make([][]oracle.Value, count)
	for line := range lines {
		for at := range k {
			lines[line] = append(lines[line], value(orient(line, at)))
		}
	}
	return op, lines
}

func (d drawer) repeated(m lowp.Matrix, linesAreRows bool, period int, flip bool) lowp.Matrix {
	if d.flavour != cancels || period == 0 {
		return m
	}
	out, _ := oracle.Matrix(m.Type(), m.Rows(), m.Cols(), 1, func(row, col int) uint64 {
		at := &row
		if linesAreRows {
			at = &col
		}
		if *at/period != 1 {
			return oracle.Code(m, row, col)
		}
		*at -= period
		v := oracle.At(m, row, col)
		v.Neg = v.Neg != flip
		return oracle.Round(m.Type(), v, lowp.Mode{Saturate: true})
	})
	return out
}

func (d drawer) scale(codes lowp.Matrix, linesAreRows bool) (mx.Matrix, func(row, col int) oracle.Value) {
	t, unit := lowp.E8M0, oracle.Of(1.0/64)
	if codes.Type() != lowp.I8 {
		t, unit = rapid.SampledFrom([]lowp.Type{lowp.E8M0, lowp.E8M0, lowp.E4M3, lowp.BF16, lowp.F32}).Draw(d.T, "scale type"), oracle.Of(1)
	}
	block := rapid.SampledFrom([]mx.Block{
		{Rows: 1, Cols: 32}, {Rows: 32, Cols: 1}, {Rows: 1, Cols: 16}, {Rows: 3, Cols: 5}, {Rows: 128, Cols: 128}, {Rows: 1, Cols: mx.Whole},
	}).Draw(d.T, "block")
	rows, cols := block.ScaleShape(codes.Rows(), codes.Cols())
	alongK := block.Rows
	if linesAreRows {
		alongK = block.Cols
	}
	scales := d.repeated(d.matrix(t, rows, cols), linesAreRows, 64/alongK, false)
	m := mx.Wrap(codes, scales, block)
	if global := float32(1 + d.rng.IntN(40)); d.flavour != small {
		switch global /= 8; rapid.IntRange(0, 3).Draw(d.T, "global") {
		case 1:
			m, unit = m.WithGlobal(global), unit.Mul(oracle.Of(float64(global)))
		case 2:
			m, unit = m.WithGlobalDivisor(global), unit.Mul(oracle.OfRat(new(big.Rat).Inv(oracle.Of(float64(global)).Abs)))
		}
	}
	return m, func(row, col int) oracle.Value {
		return oracle.At(codes, row, col).Mul(oracle.At(scales, row/block.Rows, col/block.Cols)).Mul(unit)
	}
}

func (d drawer) scalar() float32 { return math.Float32frombits(uint32(d.code(lowp.F32))) }

// vector draws n values as a row or a column, or nothing.
func (d drawer) vector(name string, n int, types []lowp.Type) lowp.Matrix {
	t := types[d.rng.IntN(len(types))]
	switch rapid.IntRange(0, 4).Draw(d.T, name) {
	case 3:
		return d.matrix(t, 1, n)
	case 4:
		return d.matrix(t, n, 1)
	}
	return lowp.Matrix{}
}

func drawProblem(t *rapid.T, flavours ...flavour) *problem {
	return formats{}.drawProblem(t, flavours...)
}

func (f formats) drawProblem(t *rapid.T, flavours ...flavour) *problem {
	d := drawer{t, rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), rapid.SampledFrom(flavours).Draw(t, "flavour"), rapid.Bool().Draw(t, "integers"), f}
	p := &problem{m: d.rng.IntN(8), n: d.rng.IntN(19), k: d.rng.IntN(5)}
	switch {
	case d.flavour == cancels:
		p.m, p.n, p.k = 1+p.m%2, 1+p.n%3, 128+p.k%3
	case d.flavour != special && d.flavour != zeros && d.rng.IntN(2) == 0:
		p.m, p.n, p.k = p.m%3+1, p.n%3+1, d.rng.IntN(300)
	}
	p.opt = gemm.Options{TransA: d.rng.IntN(2) == 0, TransB: d.rng.IntN(2) == 0, Mode: oracle.Modes().Draw(t, "mode")}
	p.a, p.lines[0] = d.operand(p.m, p.k, !p.opt.TransA, false)
	p.b, p.lines[1] = d.operand(p.n, p.k, p.opt.TransB, true)
	out := rapid.SampledFrom(append([]lowp.Type{lowp.F32, lowp.F32, lowp.BF16}, floatTypes...)).Draw(t, "out")
	if len(f.results) > 0 && d.rng.IntN(3) == 0 {
		out = f.results[d.rng.IntN(len(f.results))]
	}
	p.d, p.memory = oracle.Matrix(out, p.m, p.n, d.rng.IntN(3), func(int, int) uint64 { return d.code(out) })
	if rapid.Bool().Draw(t, "bare") {
		return p
	}
	if rapid.Bool().Draw(t, "alpha") {
		p.opt.Alpha = new(d.scalar())
	}
	switch rapid.IntRange(0, 2).Draw(t, "c") {
	case 1:
		p.opt.Beta, p.opt.C = d.scalar(), d.matrix(floatTypes[d.rng.IntN(len(floatTypes))], p.m, p.n)
		p.c = p.opt.C
	case 2:
		p.opt.Beta, p.opt.C = d.scalar(), p.d
		p.c = lowp.MatrixOfBytes(out, p.m, p.n, bytes.Clone(p.memory)).WithStride(p.d.Stride())
	}
	p.opt.Bias = d.vector("bias", p.n, floatTypes)
	p.opt.RowScale = d.vector("row scale", p.m, floatTypes[1:])
	p.opt.ColScale = d.vector("col scale", p.n, floatTypes[1:])
	return p
}

// entry returns value i of a vector, or 1 if there is none.
func entry(v lowp.Matrix, i int) oracle.Value {
	if v.IsZero() {
		return oracle.Of(1)
	}
	return oracle.At(v, min(i, v.Rows()-1), min(i, v.Cols()-1))
}

// scaledSum returns alpha times the true sum of an output.
func (p *problem) scaledSum(i, j int, down bool) oracle.Value {
	sum := oracle.Of(0)
	for at := range p.k {
		if term := p.lines[0][i][at].Mul(p.lines[1][j][at]); at == 0 {
			sum = term
		} else {
			sum = sum.Add(term, down)
		}
	}
	if p.opt.Alpha == nil {
		return sum
	}
	return sum.Mul(oracle.Of(float64(*p.opt.Alpha)))
}

// result applies the steps after the sum, passing each result through step and
// the scaled product through middle as well.
func (p *problem) result(x oracle.Value, i, j int, down bool, step, middle func(oracle.Value) oracle.Value) oracle.Value {
	x = step(step(step(x).Mul(entry(p.opt.RowScale, i))).Mul(entry(p.opt.ColScale, j)))
	if p.opt.Beta != 0 || !p.opt.Bias.IsZero() {
		x = middle(x)
	}
	if p.opt.Beta != 0 {
		x = step(x.Add(step(oracle.Of(float64(p.opt.Beta)).Mul(step(oracle.At(p.c, i, j)))), down))
	}
	if !p.opt.Bias.IsZero() {
		x = step(x.Add(step(entry(p.opt.Bias, j)), down))
	}
	return x
}

func unchanged(v oracle.Value) oracle.Value { return v }

// through returns the function that rounds to a type and widens again.
func through(t lowp.Type, mode lowp.Mode) func(oracle.Value) oracle.Value {
	return func(v oracle.Value) oracle.Value { return oracle.Decode(t, oracle.Round(t, v, mode)) }
}

// check multiplies, and compares all of D's memory with the wanted values, rounded.
func (p *problem) check(t *rapid.T, want func(i, j int) oracle.Value) {
	image := oracle.Image(p.d, func(i, j int) uint64 { return oracle.Round(p.d.Type(), want(i, j), p.opt.Mode) })
	before := bytes.Clone(p.memory)
	kernel.Each(func(level *kernel.CPU) {
		copy(p.memory, before)
		if err := gemm.Mul(t.Context(), p.d, p.a, p.b, p.opt); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(p.memory, image) {
			t.Fatalf("%v: %v times %v with %+v into %v:\n got %x\nwant %x", level, p.a, p.b, p.opt, p.d, p.memory, image)
		}
	})
}
