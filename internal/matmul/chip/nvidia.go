package chip

import (
	"math"

	"github.com/lowp/lowp/internal/format/ieee"
)

// Every product, scaled or not, is exact in float64 and far from its limits. So an ordinary float64 sum of a step's
// terms is an infinity or a NaN exactly when IEEE rules make the step one, and then it is the step's result.

func (u Unit) aligned(c float32, a, b *Line, k0 int) float32 {
	x, y := a.Values[k0:k0+u.Products], b.Values[k0:k0+u.Products]
	sa, ea := a.scale(k0)
	sb, eb := b.scale(k0)
	top, plain := u.start(c), 0.0
	for k := range x {
		if p := float64(x[k]) * float64(y[k]); p != 0 {
			plain += p
			top = max(top, exponent(float64(x[k]), a.Least.Element)+exponent(float64(y[k]), b.Least.Element)+ea+eb)
		}
	}
	if plain = plain*sa*sb + float64(c); !ieee.Finite(plain) {
		return float32(plain)
	}
	perUnit := pow2(u.AlignBits - top)
	sum, scale := int64(float64(c)*perUnit), sa*sb*perUnit
	for k := range x {
		sum += int64(float64(x[k]) * float64(y[k]) * scale)
	}
	return u.result(sum, top)
}

func (u Unit) grouped(c float32, a, b *Line, k0 int) float32 {
	var terms [MaxProducts / Group]float64
	top, plain := u.start(c), float64(c)
	for g := range u.Products / Group {
		k, sum, used := k0+g*Group, 0.0, false
		for i, x := range a.Values[k : k+Group] {
			p := float64(x) * float64(b.Values[k+i])
			sum += p
			used = used || p != 0
		}
		sa, ea := a.scale(k)
		sb, eb := b.scale(k)
		terms[g] = sum * sa * sb
		plain += terms[g]
		if used && sa*sb != 0 {
			top = max(top, ea+eb) // even if the products cancel
		}
	}
	if !ieee.Finite(plain) {
		return float32(plain)
	}
	perUnit := pow2(u.AlignBits - top)
	sum := int64(float64(c) * perUnit)
	for _, t := range terms {
		sum += int64(t * perUnit)
	}
	return u.result(sum, top)
}

// start returns a step's largest exponent before any product is seen.
func (u Unit) start(c float32) int {
	if c == 0 {
		return u.MinExponent
	}
	return max(u.MinExponent, exponent(float64(c), float32Least))
}

// result cuts a sum, counted in the alignment unit under top, to the result's width.
func (u Unit) result(sum int64, top int) float32 {
	s := float64(sum) * pow2(top-u.AlignBits)
	e := exponent(s, float32Least)
	if e > 127 {
		return float32(math.Inf(int(sum>>63) | 1))
	}
	// By way of an integer, a negative sum that underflows becomes +0, as it does on Hopper.
	return float32(float64(int32(s*pow2(u.ResultBits-e))) * pow2(e-u.ResultBits))
}
