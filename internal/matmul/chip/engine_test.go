package chip

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/testing/prop"
)

// Chain itself is checked in package gemm, against hardware and exact arithmetic.

// lines draws elements of 4 significant bits around 2^centre, with zeros and a few that are not finite.
func lines(r *rand.Rand, n, depth, centre int, scaled bool) []Line {
	ls := make([]Line, n)
	for i := range ls {
		l := &ls[i]
		l.Least = Exponents{Element: -126, Scale: -127}
		shift := centre
		if scaled {
			l.Least.Element, shift = -6, 0
			for range parallel.RoundUp(depth, 32) / 32 {
				s := float32(math.Ldexp(1, min(max(centre+r.IntN(9)-4, -127), 127)))
				l.Scales = append(l.Scales, s, s)
			}
		}
		for range depth {
			x := math.Ldexp(float64(r.IntN(31)-15), shift+r.IntN(12)-9)
			if r.IntN(1500) == 0 {
				x = []float64{math.Inf(1), math.Inf(-1), math.NaN()}[r.IntN(3)]
			}
			l.Values = append(l.Values, float32(x))
		}
	}
	return ls
}

func TestAdvanceEqualsChain(t *testing.T) {
	units := []Unit{
		{Aligned, 4, 23, 23, NoFloor},
		{Aligned, 16, 25, 23, -133},
		{Aligned, 32, 13, 13, -133},
		{Aligned, 32, 25, 23, -133},
		{Aligned, 8, 20, 10, -20},
		{ViaHalf, 32, 25, 23, -133},
	}
	centres := []int{0, 0, 0, -50, -66, 58, 63, -126, 120}
	prop.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		u := units[r.IntN(len(units))]
		e, scaled := new(Engine), u == units[3]
		e.Use(u)
		for range 3 { // later calls find the panels dirty
			depth, ca, cb := u.Products*(1+r.IntN(MaxProducts/u.Products)), centres[r.IntN(len(centres))], centres[r.IntN(len(centres))]
			a, b := lines(r, 1+r.IntN(9), depth, ca, scaled), lines(r, 1+r.IntN(35), depth, cb, scaled)
			rows, stride := Padded(len(a), len(b))
			c := make([]float32, rows*stride)
			for i := range c {
				c[i] = float32(math.Ldexp(r.NormFloat64(), min(ca+cb+r.IntN(40)-20, 120))) * float32(r.IntN(2))
			}
			acc := append([]float32(nil), c...)
			if err := e.Advance(t.Context(), acc, a, b); err != nil {
				t.Fatal(err)
			}
			for i := range a {
				for j := range b {
					if got, want := acc[i*stride+j], u.Chain(c[i*stride+j], &a[i], &b[j]); math.Float32bits(got) != math.Float32bits(want) {
						t.Fatalf("%+v: output (%d, %d) is %x, want %x", u, i, j, got, want)
					}
				}
			}
		}
	})
}

func TestFMARoundsOnce(t *testing.T) {
	for _, c := range [][4]float32{{4097, 4097, 0x1p-30, 16785410}, {4097, -4097, -0x1p-30, -16785410}, {4097, 4097, -0x1p-30, 16785408}} {
		if got := fma(c[0], c[1], c[2]); got != c[3] {
			t.Errorf("fma(%v, %v, %v) = %v, want %v", c[0], c[1], c[2], got, c[3])
		}
	}
}
