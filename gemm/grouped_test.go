package gemm_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

func int32s(values ...int32) lowp.Matrix { return lowp.MatrixOf(1, len(values), values) }

// drawGroups returns groups in any of their forms, the rows of each, and the rows in all.
func drawGroups(rng *rand.Rand, count, most int) (g gemm.Groups, ranges [][2]int, rows int) {
	kind := rng.IntN(4)
	switch kind {
	case 1:
		g.Align = 2 + rng.IntN(4)
	case 2, 3:
		g.Stride = 1 + rng.IntN(most)
	}
	var ends, counts []int64
	for i := range count {
		start, size := rows, rng.IntN(most+1)*min(rng.IntN(4), 1)
		for start%max(g.Align, 1) != 0 {
			start++
		}
		if kind >= 2 {
			start, size = i*g.Stride, max(size%(g.Stride+1), (kind-2)*g.Stride)
		}
		rows = start + size
		ranges, ends, counts = append(ranges, [2]int{start, rows}), append(ends, int64(rows)), append(counts, int64(size))
	}
	switch {
	case kind == 3:
		return gemm.Groups{}, ranges, rows
	case rng.IntN(2) == 0:
		g.Ends = lowp.MatrixOf(count, 1, ends)
	default:
		g.Counts = lowp.MatrixOf(1, count, counts)
	}
	return g, ranges, max(rows, count*g.Stride) + rng.IntN(2)
}

// Groups start anywhere: inside A's blocks, and on an odd nibble of a transposed A.
func TestGroupedEqualsOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		d := drawer{t, rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), rapid.SampledFrom([]flavour{normal, wild, special}).Draw(t, "flavour"), rapid.Bool().Draw(t, "integers"), formats{}}
		count := 1 + d.rng.IntN(4)
		groups, ranges, m := drawGroups(d.rng, count, 3)
		p := &problem{m: m, n: d.rng.IntN(4), k: d.rng.IntN(40)}
		p.opt = gemm.Options{TransA: d.rng.IntN(2) == 0, TransB: d.rng.IntN(2) == 0, Accumulate: gemm.Exact, RowScale: d.matrix(lowp.F32, m, 1)}
		p.a, p.lines[0] = d.operand(m, p.k, !p.opt.TransA, false)
		out := rapid.SampledFrom([]lowp.Type{lowp.F32, lowp.BF16, lowp.E2M1x2}).Draw(t, "out")
		p.d, p.memory = oracle.Matrix(out, m, p.n, d.rng.IntN(3), func(int, int) uint64 { return d.code(out) })
		p.c, p.opt.Beta = lowp.MatrixOfBytes(out, m, p.n, bytes.Clone(p.memory)).WithStride(p.d.Stride()), 2
		p.opt.C = p.d
		biases, b, want := d.matrix(lowp.BF16, count, p.n), make([]lowp.Operand, count), map[[2]int]uint64{}
		for g, r := range ranges {
			b[g], p.lines[1] = d.operand(p.n, p.k, p.opt.TransB, false)
			p.opt.Bias = biases.Sub(g, 0, 1, p.n)
			for i := r[0]; i < r[1]; i++ {
				for j := range p.n {
					want[[2]int{i, j}] = oracle.Round(out, p.result(p.scaledSum(i, j, false), i, j, false, unchanged, unchanged), lowp.Mode{})
				}
			}
		}
		p.opt.Bias = biases
		if err := gemm.MulGrouped(t.Context(), p.d, p.a, b, groups, p.opt); err != nil {
			t.Fatal(err)
		}
		for at := range m * p.n {
			i, j := at/p.n, at%p.n
			code, inGroup := want[[2]int{i, j}]
			if !inGroup {
				code = oracle.Code(p.c, i, j)
			}
			if got := oracle.Code(p.d, i, j); got != code {
				t.Fatalf("(%d, %d) of groups %v is %#x, want %#x", i, j, ranges, got, code)
			}
		}
	})
}

func TestGroupsHaveTheBitsOfSeparateCalls(t *testing.T) {
	const n, k = 37, 300
	rng := rand.New(rand.NewPCG(3, 4))
	for i, c := range []struct {
		form  form
		acc   gemm.Accumulation
		count int
	}{
		{mxfp4, gemm.Fast, 5}, {mxfp8, nil, 5}, {singles, gemm.Fastest, 5}, {mxfp8, gemm.Exact, 5}, {form{element: lowp.I8}, gemm.Int32, 5},
		{form{lowp.E4M3, lowp.F32, 128, 1}, gemm.Chip{Name: "h100", Promote: 128}, 5}, {nvfp4, gemm.Chip{Name: "b200", SplitK: 2}, 5}, {mxfp4, gemm.Fast, 300},
	} {
		groups, ranges, m := drawGroups(rng, c.count, 200/c.count+1)
		a, b := c.form.fine(rng, m, k, true, 0), make([]lowp.Operand, c.count)
		for g := range b {
			if b[g] = b[max(g-3, 0)]; g < 3 {
				b[g] = c.form.fine(rng, n, k, true, 0)
			}
		}
		b[1] = noError(gemm.Pack(t.Context(), b[1], true))
		opt := gemm.Options{TransB: true, Accumulate: c.acc, Mode: lowp.Mode{Rounding: lowp.Rounding(i%2) * lowp.Stochastic}}
		got, want := newMatrix(t, lowp.F32, m, n), newMatrix(t, lowp.F32, m, n)
		if i%2 == 1 {
			got, want = newMatrix(t, lowp.BF16, m, n), newMatrix(t, lowp.BF16, m, n)
		}
		if err := gemm.MulGrouped(t.Context(), got, a, b, groups, opt); err != nil {
			t.Fatal(err)
		}
		for g, r := range ranges {
			opt.Mode.Offset = uint64(r[0] * n)
			multiply(t, want.Sub(r[0], 0, r[1]-r[0], n), rowsOf(a, r), b[g], opt)
		}
		if !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("%+v differs from separate calls on %v", c, ranges)
		}
	}
}

func rowsOf(a lowp.Operand, r [2]int) lowp.Operand {
	if m, ok := a.(mx.Matrix); ok {
		return m.Sub(r[0], 0, r[1]-r[0], m.Cols())
	}
	return a.(lowp.Matrix).Sub(r[0], 0, r[1]-r[0], a.Cols())
}

func TestAnEmptyPaddedGroupMayEndEitherWay(t *testing.T) {
	for _, ends := range []lowp.Matrix{int32s(3, 3, 3, 6, 6), int32s(3, 4, 4, 6, 8), int32s(3, 3, 4, 6, 6)} {
		if got, err := (gemm.Groups{Ends: ends, Align: 4}).Ranges(5, 8); fmt.Sprint(got, err) != "[[0 3] [4 4] [4 4] [4 6] [8 8]] <nil>" {
			t.Error(got, err)
		}
	}
}

func TestGroupsPastTheLimitsAreRefused(t *testing.T) {
	if got, err := (gemm.Groups{}).Ranges(1<<20, 1<<21); err != nil || got[len(got)-1] != [2]int{1<<21 - 2, 1 << 21} {
		t.Error("the most groups:", err)
	}
	cases := [][2]int{{1<<20 + 1, 0}, {math.MaxInt, 0}}
	if strconv.IntSize == 64 {
		cases = append(cases, [2]int{1, math.MaxInt})
	}
	for _, c := range cases {
		if _, err := (gemm.Groups{}).Ranges(c[0], c[1]); !errors.Is(err, lowp.ErrShape) {
			t.Errorf("%d groups of %d rows: got %v", c[0], c[1], err)
		}
	}
}

func TestBadGroupsWriteNothing(t *testing.T) {
	memory := make([]float32, 12)
	d, a, w := lowp.MatrixOf(6, 2, memory), normals(1, 6, 4), normals(2, 4, 2)
	two := []lowp.Operand{w, w}
	for i, c := range []struct {
		b      []lowp.Operand
		groups gemm.Groups
		want   error
	}{
		{nil, gemm.Groups{}, lowp.ErrShape},
		{[]lowp.Operand{w, w, w, w}, gemm.Groups{}, lowp.ErrShape},
		{[]lowp.Operand{w, normals(3, 4, 3)}, gemm.Groups{}, lowp.ErrShape},
		{[]lowp.Operand{w, nil}, gemm.Groups{Ends: int32s(6, 6)}, lowp.ErrType},
		{two, gemm.Groups{Ends: int32s(4, 3)}, lowp.ErrShape},
		{two, gemm.Groups{Ends: int32s(4, 7)}, lowp.ErrShape},
		{two, gemm.Groups{Ends: int32s(1, 2, 6)}, lowp.ErrShape},
		{two, gemm.Groups{Ends: int32s(1, 3), Align: 4}, lowp.ErrShape},
		{two, gemm.Groups{Counts: int32s(2, -1)}, lowp.ErrShape},
		{two, gemm.Groups{Counts: int32s(1, 3), Align: 4}, lowp.ErrShape},
		{two, gemm.Groups{Counts: int32s(4, 1), Stride: 3}, lowp.ErrShape},
		{two, gemm.Groups{Stride: 4}, lowp.ErrShape},
		{two, gemm.Groups{Counts: lowp.MatrixOf(1, 2, []float32{3, 3})}, lowp.ErrType},
		{two, gemm.Groups{Counts: int32s(3, 3), Ends: int32s(3, 6)}, lowp.ErrOption},
		{two, gemm.Groups{Align: 2}, lowp.ErrOption},
	} {
		err := gemm.MulGrouped(t.Context(), d, a, c.b, c.groups, gemm.Options{})
		if !errors.Is(err, c.want) || !errors.Is(gemm.CheckMulGrouped(d, a, c.b, c.groups, gemm.Options{}), c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
	err := gemm.MulGrouped(t.Context(), d, a, []lowp.Operand{w, newMatrix(t, lowp.HiF8, 4, 2)}, gemm.Groups{}, gemm.Options{Accumulate: gemm.Chip{Name: "h100"}})
	if !errors.Is(err, lowp.ErrUnsupported) || slices.ContainsFunc(memory, func(x float32) bool { return x != 0 }) {
		t.Errorf("got %v, and D is %v", err, memory)
	}
}

// BenchmarkExperts times a layer of 32 experts with 1 to 16 rows each, and one
// dense product over the same weights with the mean of those rows, rounded each way.
func BenchmarkExperts(b *testing.B) {
	const experts, side = 32, 2880
	stack := noError(mx.New(mx.FP4, experts*side, side, mx.Block{}))
	var weights []lowp.Operand
	var counts []int32
	for e := range experts {
		w := stack.Sub(e*side, 0, side, side)
		noError(0, mx.QuantizeInto(&w, normals(uint64(e), side, side), mx.Options{}))
		weights, counts = append(weights, w), append(counts, int32(1+e*7%16))
	}
	const rows = experts * 17 / 2
	x, opt := normals(99, rows, side), gemm.Options{TransB: true}
	b.Run("grouped", func(b *testing.B) {
		d := newMatrix(b, lowp.F32, rows, side)
		for b.Loop() {
			noError(0, gemm.MulGrouped(b.Context(), d, x, weights, gemm.Groups{Counts: int32s(counts...)}, opt))
		}
	})
	for _, m := range []int{8, 9} {
		b.Run(fmt.Sprint("dense-", m), func(b *testing.B) {
			d := newMatrix(b, lowp.F32, m, experts*side)
			for b.Loop() {
				multiply(b, d, x.Sub(0, 0, m, side), stack, opt)
			}
		})
	}
}
