package gemm_test

import (
	"math"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// Exact skips work where it can prove that a float32 or float64 sum is good
// enough. These sums lie just past each proof's limit, where random ones seldom
// do, and rounding up shows the least that was lost.

func requireRoundedUp[T float32 | float64](t *testing.T, a, b lowp.Operand, want T) {
	t.Helper()
	got := make([]T, a.Rows()*b.Rows())
	multiply(t, lowp.MatrixOf(a.Rows(), b.Rows(), got), a, b, gemm.Options{TransB: true, Accumulate: gemm.Exact, Mode: lowp.Mode{Rounding: lowp.Up}})
	if slices.Min(got) != want || slices.Max(got) != want {
		t.Errorf("%v by %v: got %x, want %x", a, b, got[0], want)
	}
}

// The sum 2^e + 1.5² needs one bit more than float32 has at e = 22, and than float64 has at e = 51.
// With 1 in place of 1.5 the proofs would have a margin, as they may halve the last bit of a power of two.
func TestExactKeepsTheFirstBitThatASumCannot(t *testing.T) {
	const lines, k = 24, 64
	plain := func(exp int) lowp.Operand {
		return lowp.MatrixOf(lines, 2, slices.Repeat([]float32{float32(math.Ldexp(1, exp)), 1.5}, lines))
	}
	scaled := func(exp int) lowp.Operand { // for the integer kernels
		const one, oneAndHalf, bias = 0x2, 0x3, 127
		line := []byte{0: one, 16: oneAndHalf, 31: 0}
		codes := lowp.MatrixOfBytes(lowp.E2M1x2, lines, k, slices.Repeat(line, lines))
		scales := lowp.MatrixOfBytes(lowp.E8M0, lines, 2, slices.Repeat([]byte{byte(bias + exp), bias}, lines))
		return mx.Wrap(codes, scales, mx.FP4.Block())
	}
	for e := 20; e <= 60; e++ {
		ulp := math.Ldexp(1, e-52)
		want := math.Ldexp(1, e) + math.Ceil(2.25/ulp)*ulp
		requireRoundedUp(t, plain(e/2), plain(e-e/2), want)
		requireRoundedUp(t, scaled(e/2), scaled(e-e/2), want)
	}
}

// The first three products come to just under the float32 1 + 2^-23. Float64 then
// loses each of the others, which are half its last place and together pass that value.
func TestExactAllowsForEveryRoundingOfASum(t *testing.T) {
	for _, lost := range []int{5, 61, 253} {
		a := append([]float32{1, 0x1p-12, float32(-(lost / 2)) * 0x1p-26}, slices.Repeat([]float32{0x1p-27}, lost)...)
		b := append([]float32{1, 0x1p-11, 0x1p-26}, slices.Repeat([]float32{0x1p-26}, lost)...)
		requireRoundedUp(t, lowp.MatrixOf(1, len(a), a), lowp.MatrixOf(1, len(b), b), float32(1+0x1p-22))
	}
}
