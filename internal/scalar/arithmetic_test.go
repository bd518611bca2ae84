package scalar_test

import (
	"iter"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/internal/testing/prop"
)

func TestArithmetic(t *testing.T) { forEachType(t, checks.arithmetic) }
func TestFMA(t *testing.T)        { forEachType(t, checks.fma) }

// pairs yields all pairs of codes, or for BF16 as many random ones, of which
// half are close in size.
func (s suite[T]) pairs() iter.Seq2[T, T] {
	return func(yield func(T, T) bool) {
		n, random := len(s.values), rand.New(rand.NewPCG(1, 2))
		for i := range min(n, 256) * min(n, 256) {
			x, y := i/n, i%n
			if n > 256 {
				x = random.IntN(n)
				y = x ^ random.IntN(n)&[]int{0xFFFF, 0x87FF}[i%2]
			}
			if !yield(T(x), T(y)) {
				return
			}
		}
	}
}

// wide has room for any exact sum or product of the value types.
func wide() *big.Float { return new(big.Float).SetPrec(640) }

// expect returns the right result of an operation. Where float64 arithmetic
// gives NaN, which big.Float lacks, there is nothing to round.
func (o *oracle) expect(inFloat64 float64, exact func() *big.Float) float64 {
	if math.IsNaN(inFloat64) {
		return o.fit(nan)
	}
	v, _ := o.round(exact())
	return v
}

func (s suite[T]) arithmetic(t *testing.T) {
	for x, y := range s.pairs() {
		a, b := s.values[x], s.values[y]
		for _, op := range []struct {
			name      string
			got       T
			inFloat64 float64
			exact     func(z, x, y *big.Float) *big.Float
		}{
			{"+", x.Add(y), a + b, (*big.Float).Add},
			{"-", x.Sub(y), a - b, (*big.Float).Sub},
			{"*", x.Mul(y), a * b, (*big.Float).Mul},
			{"/", x.Div(y), a / b, (*big.Float).Quo},
		} {
			want := s.expect(op.inFloat64, func() *big.Float { return op.exact(wide(), big.NewFloat(a), big.NewFloat(b)) })
			if !s.is(op.got, want) {
				t.Fatalf("%v %s %v = %#x, want %v", a, op.name, b, op.got, want)
			}
		}
	}
	for code, v := range s.values {
		want := s.expect(math.Sqrt(v), func() *big.Float { return new(big.Float).SetPrec(100).Sqrt(big.NewFloat(v)) })
		if got := T(code).Sqrt(); !s.is(got, want) {
			t.Fatalf("sqrt %v = %#x, want %v", v, got, want)
		}
	}
}

func (s suite[T]) checkFMA(t *testing.T, x, y, z T) {
	a, b, c := s.values[x], s.values[y], s.values[z]
	want := s.expect(a*b+c, func() *big.Float {
		return wide().Add(wide().Mul(big.NewFloat(a), big.NewFloat(b)), big.NewFloat(c))
	})
	if got := x.FMA(y, z); !s.is(got, want) {
		t.Fatalf("%v * %v + %v = %#x, want %v", a, b, c, got, want)
	}
}

// fma tries, for each product, an addend that only breaks a tie, one that cancels, and any.
func (s suite[T]) fma(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for x, y := range s.pairs() {
		anyCode := T(random.IntN(len(s.values)))
		for _, z := range []T{s.limits[3].CopySign(anyCode), x.Mul(y).Neg(), anyCode} {
			s.checkFMA(t, x, y, z)
		}
	}
}

func TestEveryFMA(t *testing.T) {
	prop.Long(t)
	forEachType(t, checks.everyFMA)
}

func (s suite[T]) everyFMA(t *testing.T) {
	for x, y := range s.pairs() {
		for z := 0; z < len(s.values); z += max(len(s.values)/256-1, 1) {
			s.checkFMA(t, x, y, T(z))
		}
	}
}

func TestArithmeticAllocatesNothing(t *testing.T) {
	x := fp8.E4M3One
	if n := testing.AllocsPerRun(10, func() { x = x.FMA(x, x).Sqrt().Div(x).NextUp() }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkFMA(b *testing.B) {
	for x := fp8.E4M3(0); b.Loop(); x++ {
		x.FMA(fp8.E4M3One, x)
	}
}
