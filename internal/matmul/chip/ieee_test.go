package chip

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp/internal/testing/prop"
)

// Few magnitudes, far apart, make the ties and the cancellations that a sum in float64 gets wrong.
func TestFusedRoundsOnce(t *testing.T) {
	exponents := []int{0, 0, -23, -24, -53, -54, -80, 40}
	prop.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		draw := func() float32 {
			return float32(math.Ldexp([]float64{1, -1, 3, 0}[r.IntN(4)], exponents[r.IntN(len(exponents))]))
		}
		for range 200 {
			u, scale := Unit{Kind: Fused, Products: 2 << r.IntN(3)}, float32(math.Ldexp(1, []int{0, -126, -149, 87}[r.IntN(4)]))
			var a, b Line
			c := draw() * scale
			if math.IsInf(float64(c), 0) {
				continue
			}
			exact := new(big.Rat).SetFloat64(float64(c))
			for k := range u.Products {
				a.Values, b.Values = append(a.Values, draw()), append(b.Values, scale)
				exact.Add(exact, new(big.Rat).SetFloat64(float64(a.Values[k])*float64(scale)))
			}
			want, _ := exact.Float32()
			if got := u.Chain(c, &a, &b); got != want || exact.Sign() != 0 && math.Signbit(float64(got)) != (exact.Sign() < 0) {
				t.Fatalf("%x + %x times %x is %x, and should be %x", c, a.Values, scale, got, want)
			}
		}
	})
}

func TestFusedSeldomAllocates(t *testing.T) {
	u, line := Unit{Kind: Fused, Products: 2}, Line{Values: []float32{3, 0x1p-50}}
	if n := testing.AllocsPerRun(10, func() { u.Chain(1, &line, &line) }); n != 0 {
		t.Errorf("a sum far from a tie made %v allocations", n)
	}
}
