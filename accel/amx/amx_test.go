//go:build cgo && linux && amd64 && !purego

package amx

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/accel/acceltest"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/matmul"
	"github.com/lowp/lowp/internal/testing/prop"
)

// eachUnit runs a test on the model, and on the tiles if there are any. Products of every size go to the unit.
func eachUnit(t *testing.T, test func(*testing.T, *backend)) {
	t.Run("model", func(t *testing.T) { test(t, &backend{Backend: accel.CPU(), unit: model}) })
	t.Run("tiles", func(t *testing.T) {
		if _, err := Open(Options{}); errors.Is(err, accel.ErrUnavailable) {
			t.Skip(err)
		}
		test(t, &backend{Backend: accel.CPU(), unit: tiles})
	})
}

func TestConformance(t *testing.T) {
	eachUnit(t, func(t *testing.T, b *backend) {
		acceltest.Run(t, b, acceltest.Options{})
	})
}

func TestThoroughConformance(t *testing.T) {
	prop.Long(t)
	eachUnit(t, func(t *testing.T, b *backend) { acceltest.Run(t, b, acceltest.Options{Thorough: true}) })
}

func multiply(t *testing.T, on *backend, m, n int, a, b lowp.Matrix, opt gemm.Options) (d []float32, taken bool) {
	t.Helper()
	d, ctx := make([]float32, m*n), matmul.Trace(t.Context(), func(route string) { taken = route == "amx" })
	if err := on.Mul(ctx, lowp.MatrixOf(m, n, d), a, b, opt); err != nil {
		t.Fatal(err)
	}
	return d, taken
}

// draw returns a matrix of lines along K, and a function that reads it.
func draw(lines, k int, linesAreRows bool, value func() float32) (lowp.Matrix, func(line, k int) float32) {
	x := make([]float32, lines*k)
	for i := range x {
		x[i] = value()
	}
	if linesAreRows {
		return lowp.MatrixOf(lines, k, x), func(line, at int) float32 { return x[line*k+at] }
	}
	return lowp.MatrixOf(k, lines, x), func(line, at int) float32 { return x[at*lines+line] }
}

// The shapes cross every edge: of a panel, a step, a run, a band and a goroutine's tile.
func TestIntegerProductsAreExact(t *testing.T) {
	eachUnit(t, func(t *testing.T, on *backend) {
		rng := rand.New(rand.NewPCG(1, 2))
		small := func() float32 { return float32(rng.IntN(31) - 15) }
		for _, size := range [][3]int{{1, 1, 1}, {17, 33, 31}, {40, 35, 2150}, {530, 20, 70}, {20, 530, 70}} {
			for i := range 4 {
				m, n, k, opt := size[0], size[1], size[2], gemm.Options{TransA: i&1 != 0, TransB: i&2 != 0}
				a, atA := draw(m, k, !opt.TransA, small)
				b, atB := draw(n, k, opt.TransB, small)
				want := make([]float32, m*n)
				for j := range want {
					for at := range k {
						want[j] += atA(j/n, at) * atB(j%n, at)
					}
				}
				if got, taken := multiply(t, on, m, n, a, b, opt); !taken || !slices.Equal(got, want) {
					t.Errorf("%v, %+v: taken %v, equal %v", size, opt, taken, slices.Equal(got, want))
				}
			}
		}
	})
}

func TestNothingIsFlushedOrCut(t *testing.T) {
	const ulp = 0x1p-7
	inf := float32(math.Inf(1))
	eachUnit(t, func(t *testing.T, on *backend) {
		for _, c := range []struct {
			name  string
			a, b  [2]float32
			want  float32
			taken bool
		}{
			{"a subnormal factor", [2]float32{0x1p-127}, [2]float32{0x1p100}, 0x1p-27, false},
			{"a subnormal beside infinity", [2]float32{inf}, [2]float32{0x1p-130}, inf, false},
			{"the least normal factor", [2]float32{0x1p-126}, [2]float32{0x1p100}, 0x1p-26, true},
			{"a subnormal product", [2]float32{0x1p-70}, [2]float32{0x1p-70}, 0x1p-140, false},
			{"cancelling to a subnormal", [2]float32{(1 + ulp) * 0x1p-56, -0x1p-56}, [2]float32{(1 + ulp) * 0x1p-57, (1 + 2*ulp) * 0x1p-57}, 0x1p-127, false},
			{"cancelling to the least normal", [2]float32{(1 + ulp) * 0x1p-56, -0x1p-56}, [2]float32{(1 + ulp) * 0x1p-56, (1 + 2*ulp) * 0x1p-56}, 0x1p-126, true},
			{"nine bits", [2]float32{1, 1}, [2]float32{1, 1 + ulp/2}, 2 + ulp/2, false},
			{"zeros", [2]float32{}, [2]float32{0x1p-126}, 0, true},
			{"infinity", [2]float32{inf, 1}, [2]float32{-1, 1}, -inf, true},
		} {
			got, taken := multiply(t, on, 1, 1, lowp.MatrixOf(1, 2, c.a[:]), lowp.MatrixOf(2, 1, c.b[:]), gemm.Options{})
			if got[0] != c.want || taken != c.taken {
				t.Errorf("%s: got %x and taken %v, want %x and %v", c.name, got[0], taken, c.want, c.taken)
			}
		}
	})
}

func TestWorkersChangeNoBit(t *testing.T) {
	eachUnit(t, func(t *testing.T, on *backend) {
		m, n, k := 130, 140, 1100
		if on.unit == tiles {
			m, n = 1030, 1100
		}
		rng := rand.New(rand.NewPCG(3, 4))
		value := func() float32 { return math.Float32frombits(math.Float32bits(float32(rng.NormFloat64())) &^ 0xFFFF) }
		a, _ := draw(m, k, true, value)
		b, _ := draw(n, k, false, value)
		one, taken := multiply(t, on, m, n, a, b, gemm.Options{Workers: 1})
		if all, _ := multiply(t, on, m, n, a, b, gemm.Options{}); !taken || !slices.Equal(one, all) {
			t.Errorf("taken %v, equal %v", taken, slices.Equal(one, all))
		}
		report, err := gemm.CompareBound(t.Context(), lowp.MatrixOf(m, n, one), a, b, gemm.Options{}, on.Accumulator(gemm.Fast))
		if err != nil || report.Outside > 0 {
			t.Errorf("%+v, %v", report, err)
		}
	})
}

// The stated accumulator rounds. One that cut would lose these three quarters of a last place.
func TestSumsRoundToNearest(t *testing.T) {
	eachUnit(t, func(t *testing.T, on *backend) {
		for _, at := range []int{1, 2, 31, stepDepth, runSteps * stepDepth} {
			for _, sign := range []float32{1, -1} {
				x, ones := make([]float32, at+1), slices.Repeat([]float32{1}, at+1)
				x[0], x[at] = sign, sign*0x3p-25
				got, taken := multiply(t, on, 1, 1, lowp.MatrixOf(1, at+1, x), lowp.MatrixOf(at+1, 1, ones), gemm.Options{})
				if want := sign * (1 + 0x1p-23); got[0] != want || !taken {
					t.Errorf("at %d: got %x, want %x; taken %v", at, got[0], want, taken)
				}
			}
		}
	})
}
