package chip

import (
	"math"
	"math/big"

	"github.com/lowp/lowp/internal/format/ieee"
)

// The steps here round to nearest, as IEEE operations do.

// fused adds the products and c exactly, and rounds once.
func (u Unit) fused(c float32, a, b *Line, k0 int) float32 {
	x, y := a.Values[k0:k0+u.Products], b.Values[k0:k0+u.Products]
	sum, exact := float64(float64(x[0])*float64(y[0])), true
	for k := 1; k < len(x); k++ {
		p := float64(float64(x[k]) * float64(y[k]))
		next := sum + p
		sum, exact = next, exact && next-p == sum && next-sum == p
	}
	if exact || !ieee.Finite(sum+float64(c)) {
		return float32(ieee.SumToOdd(sum, float64(c)))
	}
	// Each addition errs by at most 2^-53 of the magnitudes. That seldom leaves the rounding in doubt.
	near, magnitude := sum+float64(c), math.Abs(float64(c))
	for k := range x {
		magnitude += math.Abs(float64(x[k]) * float64(y[k]))
	}
	slack := magnitude * float64(len(x)+1) * 0x1p-52
	if low := float32(near - slack); math.Float32bits(low) == math.Float32bits(float32(near+slack)) {
		return low
	}
	const everyBit = 2*(128+149) + 8 // of a sum of products of float32
	total := new(big.Float).SetPrec(everyBit).SetFloat64(float64(c))
	for k := range x {
		total.Add(total, big.NewFloat(float64(x[k])*float64(y[k])))
	}
	result, _ := total.Float32()
	return result
}

// pairwise adds the products as a binary tree in float32, and then c. A subnormal
// input counts as +0, and a subnormal product or sum as a zero of its sign.
func (u Unit) pairwise(c float32, a, b *Line, k0 int) float32 {
	input := func(x float32, least int) float32 {
		if math.Abs(float64(x)) < pow2(least) {
			return 0
		}
		return x
	}
	result := func(x float32) float32 {
		if math.Abs(float64(x)) < pow2(float32Least) {
			return x * 0
		}
		return x
	}
	var terms [MostPairwise]float32
	for k := range u.Products {
		terms[k] = result(float32(input(a.Values[k0+k], a.Least.Element) * input(b.Values[k0+k], b.Least.Element)))
	}
	for n := u.Products / 2; n > 0; n /= 2 {
		for k := range n {
			terms[k] = result(terms[2*k] + terms[2*k+1])
		}
	}
	return result(input(c, float32Least) + terms[0])
}
