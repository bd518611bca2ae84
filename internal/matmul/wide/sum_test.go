package wide

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

// A line is reused, so a value must never come from the one before.
func TestALineKeepsEveryFiniteValue(t *testing.T) {
	var line Line
	values := []float64{0, 1, -3, 0x1p-176, -0x1.ffffffep147, 0x1.0000001p0, 0x1p-178, 0x1p200, 5e-324, math.Inf(1), math.NaN()}
	for range values {
		values = append(values[1:], values[0])
		line.Set(values)
		for i, want := range values {
			if math.IsNaN(want) || math.IsInf(want, 0) {
				want = 0
			}
			if got := line.value(uint8(i)); got != want {
				t.Errorf("value %d of %x is %x", i, values, got)
			}
		}
	}
}

// addNow fills the batch with other sums if n is odd, so that a vector kernel takes it.
func addNow(s *Sum, a, b *Line, n int) {
	var batch Batch
	batch.AddProducts(s, a, b, n)
	for range n % 2 * len(batch.dots) {
		batch.AddProducts(new(Sum), b, b, n)
	}
	batch.Flush()
}

func checkSum(t *testing.T, s *Sum, want *big.Float) {
	t.Helper()
	var z Number
	s.Take(&z)
	if got := new(big.Float).SetInt(&z.mant); got.SetMantExp(got, z.exp).Cmp(want) != 0 {
		t.Errorf("the sum is %x, not %x", got, want)
	}
}

func TestSumsAreExactAcrossFullTotals(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var s Sum
	var a, b Line
	for trial := range 40 {
		want := new(big.Float).SetPrec(4096)
		for range 4 {
			x, y := make([]float64, 1+rng.IntN(LineLength)), make([]float64, LineLength)
			for i := range x {
				x[i] = math.Ldexp(float64(rng.IntN(1<<29)-1<<28), rng.IntN(340)-210)
				y[i] = math.Ldexp(float64(rng.IntN(1<<29)-1<<28), rng.IntN(340)-210)
				want.Add(want, new(big.Float).SetPrec(128).Mul(big.NewFloat(x[i]), big.NewFloat(y[i])))
			}
			a.Set(x)
			b.Set(y[:len(x)])
			if addNow(&s, &a, &b, len(x)); trial%2 == 0 {
				s.terms = mostTerms
			}
		}
		checkSum(t, &s, want)
	}
}

// The totals are scaled up to what mostTerms products would leave, for the largest values and the largest low parts.
func TestFullTotalsDoNotOverflow(t *testing.T) {
	const largest = 0x1.ffffffep146
	for _, pair := range [][2]float64{{largest, largest}, {largest, -largest}, {0x1.000001p146, 0x1.000001p146}, {0x1.002p146, -0x1.002p145}} {
		var s Sum
		var a, b Line
		a.Set(pair[:1])
		b.Set(pair[1:])
		addNow(&s, &a, &b, 1)
		for i := range s.totals {
			s.totals[i].Low *= mostTerms
			s.totals[i].High *= mostTerms
		}
		if len(a.others)+len(b.others) > 0 {
			t.Fatalf("%x are not short", pair)
		}
		checkSum(t, &s, new(big.Float).SetPrec(128).Mul(big.NewFloat(pair[0]*mostTerms), big.NewFloat(pair[1])))
	}
}
