package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp/internal/testing/prop"
)

// chipPanels fills panels with elements of 11 significant bits whose exponents lie from low to low+spread.
// Without signs, a narrow spread makes the sums overflow.
func chipPanels(r *rand.Rand, low, spread int, signs bool) (*ChipRowPanel, *ChipColPanel) {
	draw := func() (float32, int16) {
		switch n := r.IntN(4000); {
		case n == 0:
			return float32(math.Inf(1)), ChipNotFinite
		case n < 200:
			return 0, ChipZero
		}
		e, x := low+r.IntN(spread+1), float64(1024+r.IntN(1024))
		if signs && r.IntN(2) == 0 {
			x = -x
		}
		return float32(math.Ldexp(x, e-10)), int16(e + ChipBias)
	}
	a, b := new(ChipRowPanel), new(ChipColPanel)
	for k := range ChipKC {
		for i := range ChipRows {
			x, e := draw()
			a.Values[i][k], a.Exponents[i][k] = x, [2]int16{e, e}
		}
		for j := range ChipCols {
			b.Values[k][j], b.Exponents[k][j] = draw()
		}
	}
	return a, b
}

func TestChipStepsEqualsTwin(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		products, stride := 4<<r.IntN(6), ChipCols+r.IntN(5)
		step, _ := NewChipStep(products, []int{0, 13, 23, 25, 27}[r.IntN(5)], []int{0, 13, 23}[r.IntN(3)])
		low := []int{-3, 0, -56, -51, 56}[r.IntN(5)]
		a, b := chipPanels(r, low, []int{0, 3, 12}[r.IntN(3)], r.IntN(3) > 0)
		first := r.IntN(ChipKC / products)
		k0, k1 := first*products, (first+1+r.IntN(ChipKC/products-first))*products

		got := make([]float32, ChipRows*stride+1)
		for i := range got {
			got[i] = float32(math.Ldexp(r.NormFloat64(), 2*low+r.IntN(9)-4)) * float32(r.IntN(2))
		}
		want := slices.Clone(got)
		gotSkipped, wantSkipped := ChipSteps(got[1:], stride, a, b, k0, k1, &step), chipStepsGo(want[1:], stride, a, b, k0, k1, &step)
		if gotSkipped != wantSkipped {
			t.Fatalf("skipped %016x, twin %016x", gotSkipped, wantSkipped)
		}
		for i := range got {
			if math.Float32bits(got[i]) != math.Float32bits(want[i]) {
				t.Fatalf("element %d is %x, twin %x", i, got[i], want[i])
			}
		}
	})
}

// Skipping is always safe, so only this test notices if ordinary data falls off the fast path.
func TestChipStepsSkipsOnlyInfinities(t *testing.T) {
	a, b := chipPanels(rand.New(rand.NewPCG(1, 0)), -6, 8, true)
	clear(a.Values[1][:])
	for k := range ChipKC {
		a.Exponents[1][k] = [2]int16{ChipZero, ChipZero}
	}
	b.Values[5][3], b.Exponents[5][3] = float32(math.Inf(1)), ChipNotFinite
	var want uint64
	for lane := range ChipRows * ChipCols {
		for k := range ChipKC {
			if a.Exponents[lane/ChipCols][k][0] == ChipNotFinite || b.Exponents[k][lane%ChipCols] == ChipNotFinite {
				want |= 1 << lane
			}
		}
	}
	step, _ := NewChipStep(16, 25, 23)
	if got := ChipSteps(make([]float32, ChipRows*ChipCols), ChipCols, a, b, 0, ChipKC, &step); got != want {
		t.Errorf("skipped %016x, want %016x", got, want)
	}
}

func BenchmarkChipSteps(b *testing.B) {
	rows, cols := chipPanels(rand.New(rand.NewPCG(1, 0)), -3, 5, true)
	step, _ := NewChipStep(32, 13, 13)
	acc := make([]float32, ChipRows*ChipCols)
	for b.Loop() {
		ChipSteps(acc, ChipCols, rows, cols, 0, ChipKC, &step)
	}
	b.ReportMetric(2*ChipRows*ChipCols*ChipKC*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
}
