package matmul

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/testing/fence"
	"github.com/lowp/lowp/internal/testing/prop"
)

// drawIntegers returns an operand that ends at an unreadable page, and its values line by line.
func drawIntegers(t *testing.T, rng *rand.Rand, lines, k int) (operand.Operand, []int16) {
	typ := []lowp.Type{lowp.I8, lowp.U8, lowp.I8, lowp.U8, lowp.I4, lowp.U4, lowp.I4x2, lowp.U4x2}[rng.IntN(8)]
	o := operand.Operand{KMajor: rng.IntN(2) == 0, Lines: lines, K: k, First: 2 * rng.IntN(2), Global: 1, Divisor: 1}
	end := o.Stored(span(lines, 0), span(k, 0))
	o.View = operand.Plain(lowp.MatrixOfBytes(typ, end.Row, end.Col, fence.Slice[byte](t, end.Row*typ.RowBytes(end.Col), true)))
	values, bits := make([]int16, lines*k), typ.Bits()
	for i := range values {
		if values[i] = int16(rng.IntN(1 << bits)); format.Of(typ).Signed {
			values[i] -= 1 << (bits - 1)
		}
		at := o.Stored(span(i/k, 0), span(i%k, 0))
		o.Codes.SetCode(at.Row, at.Col, uint64(values[i])&(1<<bits-1))
	}
	return o, values
}

// Every shape of kernel runs here on any machine, in plans that are cut for up to 16 workers.
func TestInt32PlansAreExact(outer *testing.T) {
	prop.Check(outer, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		most := [][3]int{{70, 140, 140}, {600, 140, 400}, {9, 1300, 600}, {140, 40, 9000}, {9000, 40, 20}}[rng.IntN(5)]
		m, n, k := 1+rng.IntN(most[0]), 1+rng.IntN(most[1]), rng.IntN(most[2])
		if rng.IntN(2) == 0 {
			n, k = n|31+1, k&^31
		}
		p := Problem{M: m, N: n, K: k, Alpha: 1, RawSum: true, Workers: 2, Share: 1 + rng.IntN(16)}
		var x, y []int16
		p.A, x = drawIntegers(outer, rng, m, k)
		p.B, y = drawIntegers(outer, rng, n, k)
		bias, want := make([]int32, n), make([]int32, m*n)
		if shift := rng.IntN(3) * 16; shift < 32 {
			for j := range bias {
				bias[j] = int32(rng.Uint32()) >> shift
			}
			p.SumBias = Term{Grid: convert.GridOf(lowp.MatrixOf(1, n, bias))}
		}
		for i := range want {
			sum, line := bias[i%n], y[i%n*k:][:k]
			for l, a := range x[i/n*k:][:k] {
				sum += int32(a) * int32(line[l])
			}
			want[i] = sum
		}
		got := fence.Slice[int32](outer, m*n, true)
		p.D = convert.GridOf(lowp.MatrixOf(m, n, got))
		check := func(name string, kernels []kernel.Int32Kernel) {
			for i := range got {
				got[i] = ^want[i]
			}
			p.Routes = []Route{{Plan: func(_ context.Context, p *Problem) Plan { return newInt32Plan(p, kernels) }}}
			if err := Run(outer.Context(), &p); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%s: %d×%d×%d of %v by %v is wrong: %v", name, m, n, k, p.A.Codes.Type, p.B.Codes.Type, err)
			}
		}
		kernel.Each(func(cpu *kernel.CPU) { check(cpu.Name, cpu.Int32) })
		check("the tiles' twins", kernel.Int32TileTwins())
		if tiles := kernel.Int32Tiles(); tiles != nil {
			check("the tiles", tiles)
		}
	})
}
