package gemm_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
)

func TestExactEqualsOracle(t *testing.T) {
	for _, f := range []flavour{small, normal, wild, cancels, ties, zeros, special} {
		t.Run(string(f), func(t *testing.T) {
			prop.Check(t, func(t *rapid.T) {
				p := drawProblem(t, f)
				p.opt.Accumulate = gemm.Exact
				down := p.opt.Mode.Rounding == lowp.Down
				p.check(t, func(i, j int) oracle.Value {
					return p.result(p.scaledSum(i, j, down), i, j, down, unchanged, unchanged)
				})
			})
		})
	}
}

func TestExactCShuffleEqualsOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		p := drawProblem(t, normal, ties, special, zeros)
		p.opt.Accumulate, p.opt.Epilogue = gemm.Exact, gemm.CShuffle
		p.check(t, func(i, j int) oracle.Value {
			return p.result(p.scaledSum(i, j, false), i, j, false, through(lowp.F32, lowp.Mode{}), through(p.d.Type(), p.opt.Mode))
		})
	})
}

// The products are 1, half an ulp of it, and a third too small for float64 to keep.
func TestExactBreaksTiesThatFloat64Loses(t *testing.T) {
	for _, c := range []struct{ nudge, want float32 }{{0x1p-100, 1 + 0x1p-23}, {-0x1p-100, 1}, {0, 1}} {
		got := make([]float32, 1)
		a, b := []float32{1, 0x1p-24, c.nudge}, []float32{1, 1, 0x1p-100}
		multiply(t, lowp.MatrixOf(1, 1, got), lowp.MatrixOf(1, 3, a), lowp.MatrixOf(3, 1, b), gemm.Options{Accumulate: gemm.Exact})
		if got[0] != c.want {
			t.Errorf("nudged by %x: got %x, want %x", c.nudge, got[0], c.want)
		}
	}
}

// hostile returns m×k and n×k operands whose every sum is tiny beside its
// products, so that float64 proves nothing: each large product comes back negated.
func hostile(m, n, k int) (a, b []float32) {
	rng := rand.New(rand.NewPCG(3, 4))
	fill := func(lines int, sign float32) []float32 {
		x := make([]float32, lines*k)
		for line := range slices.Chunk(x, k) {
			for i := range k/2 - 1 {
				line[i] = float32(math.Ldexp(rng.NormFloat64(), rng.IntN(200)-100))
				line[k/2+i] = sign * line[i]
			}
			line[k/2-1], line[k-1] = float32(rng.NormFloat64()), float32(rng.NormFloat64())
		}
		return x
	}
	return fill(m, 1), fill(n, -1)
}

func TestExactSettlesWholeTiles(t *testing.T) {
	const m, n, k = 37, 1043, 600
	a, b := hostile(m, n, k)
	got := make([]float64, m*n)
	multiply(t, lowp.MatrixOf(m, n, got), lowp.MatrixOf(m, k, a), lowp.MatrixOf(n, k, b), gemm.Options{TransB: true, Accumulate: gemm.Exact})
	for i, x := range got {
		left, right := a[i/n*k:], b[i%n*k:]
		term := func(at int) *big.Rat { return new(big.Rat).SetFloat64(float64(left[at]) * float64(right[at])) }
		if want, _ := new(big.Rat).Add(term(k/2-1), term(k-1)).Float64(); x != want {
			t.Fatalf("(%d, %d) is %x, want %x", i/n, i%n, x, want)
		}
	}
}

// Small whole numbers sum exactly in float64, so rounding that sum is an oracle.
func TestStochasticOutputIsIndexedByPosition(t *testing.T) {
	const m, n, k = 20, 1100, 40
	a, b, sums := wholeNumbers(m, n, k)
	mode := lowp.Mode{Rounding: lowp.Stochastic, Seed: 7, Offset: 11}
	want, got := newMatrix(t, lowp.E5M2, m, n), newMatrix(t, lowp.E5M2, m, n)
	if err := cvt.Matrix(want, lowp.MatrixOf(m, n, sums), mode, cvt.Options{}); err != nil {
		t.Fatal(err)
	}
	for _, method := range []gemm.Method{gemm.Fast, gemm.Exact} {
		multiply(t, got, lowp.MatrixOf(m, k, a), lowp.MatrixOf(k, n, b), gemm.Options{Accumulate: method, Mode: mode})
		if !slices.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("%v differs from converting the sums", method)
		}
	}
}

// Zeros times negative weights: the sign of each sum depends on all its products.
func TestExactSignsManyZeroSums(t *testing.T) {
	const m, n, k = 40, 50, 200
	a := lowp.MatrixOfBytes(lowp.E2M1, m, k, make([]byte, m*k))
	codes := slices.Repeat([]byte{0xA}, k*n)
	codes[k*n-1] = 0x2 // the last column ends in a positive weight
	b := lowp.MatrixOfBytes(lowp.E2M1, k, n, codes)
	for _, rounding := range []lowp.Rounding{lowp.NearestEven, lowp.Down} {
		got := make([]float32, m*n)
		multiply(t, lowp.MatrixOf(m, n, got), a, b, gemm.Options{Accumulate: gemm.Exact, Mode: lowp.Mode{Rounding: rounding}})
		for i, x := range got {
			if negative := i%n < n-1 || rounding == lowp.Down; x != 0 || math.Signbit(float64(x)) != negative {
				t.Fatalf("%v: (%d, %d) is %v", rounding, i/n, i%n, x)
			}
		}
	}
}
