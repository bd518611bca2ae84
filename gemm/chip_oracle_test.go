package gemm_test

import (
	"math"
	"math/big"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
)

// This file restates the chips' steps in rational arithmetic, sharing nothing with the code under test.

var storedLeast = map[lowp.Type]int{
	lowp.F32: -126, lowp.BF16: -126, lowp.F16: -14, lowp.E5M2: -14, lowp.E4M3: -6, lowp.E5M2FNUZ: -15, lowp.E4M3FNUZ: -7,
	lowp.E3M2: -2, lowp.E2M3: 0, lowp.E2M1: 0, lowp.E8M0: -127,
}

// factor is an element with its block's scale, which is 1 if there is none.
type factor struct {
	value, scale        float64
	typ, typeOfItsScale lowp.Type
}

// addend is a non-zero term of a step, or a group that counts as one.
type addend struct {
	value    *big.Rat
	exponent int
}

func ratOf(x float64) *big.Rat { return new(big.Rat).SetFloat64(x) }

func ratShift(x *big.Rat, n int) *big.Rat { return new(big.Rat).Mul(x, ratOf(math.Ldexp(1, n))) }

// ratExponent is the larger of floor(log2 |x|) and least.
func ratExponent(x *big.Rat, least int) int {
	if x.Sign() == 0 {
		return least
	}
	return max(x.Num().BitLen()-x.Denom().BitLen(), least) // the denominator is a power of two
}

func ratCut(x *big.Rat, q int) *big.Rat {
	y := ratShift(x, -q)
	return ratShift(new(big.Rat).SetInt(new(big.Int).Quo(y.Num(), y.Denom())), q)
}

func ratDown(x *big.Rat, q int) *big.Rat {
	y := ratShift(x, -q)
	return ratShift(new(big.Rat).SetInt(new(big.Int).Div(y.Num(), y.Denom())), q)
}

func (f factor) exponent() int { return ratExponent(ratOf(f.value), storedLeast[f.typ]) }
func (f factor) scaleExponent() int {
	return ratExponent(ratOf(f.scale), storedLeast[f.typeOfItsScale])
}

func ratProduct(a, b factor) *big.Rat {
	p := ratOf(a.value)
	return p.Mul(p, ratOf(b.value)).Mul(p, ratOf(a.scale)).Mul(p, ratOf(b.scale))
}

// products returns the non-zero products with k mod n in the given set.
func oracleProducts(a, b []factor, n int, set ...int) (terms []addend) {
	for k := range a {
		if p := ratProduct(a[k], b[k]); p.Sign() != 0 && slices.Contains(set, k%n) {
			terms = append(terms, addend{p, a[k].exponent() + b[k].exponent() + a[k].scaleExponent() + b[k].scaleExponent()})
		}
	}
	return terms
}

// alignedSum cuts terms at bits below their largest exponent, or below floor, and adds them.
func alignedSum(terms []addend, bits, floor int) (sum *big.Rat, top int) {
	sum, top = new(big.Rat), floor
	for _, t := range terms {
		top = max(top, t.exponent)
	}
	for _, t := range terms {
		sum.Add(sum, ratCut(t.value, top-bits))
	}
	return sum, top
}

// oracleSpecial returns the result of a step that has a NaN or an infinity. Products from overflow up are infinite.
func oracleSpecial(a, b []factor, c float32, overflow float64) (float32, bool) {
	nan, up, down := c != c, math.IsInf(float64(c), 1), math.IsInf(float64(c), -1)
	for k := range a {
		p := a[k].value * b[k].value
		nan = nan || math.IsNaN(p) || math.IsNaN(a[k].scale) || math.IsNaN(b[k].scale)
		up, down = up || p >= overflow, down || p <= -overflow
	}
	switch {
	case nan || up && down:
		return math.Float32frombits(0x7FFFFFFF), true
	case up:
		return float32(math.Inf(1)), true
	}
	return float32(math.Inf(-1)), down
}

func oracleNVIDIA(u gemm.Unit, terms []addend, c float32) float32 {
	if c != 0 {
		terms = append(terms, addend{ratOf(float64(c)), ratExponent(ratOf(float64(c)), -126)})
	}
	floor := u.MinExponent
	if floor == 0 {
		floor = -900
	}
	sum, _ := alignedSum(terms, u.AlignBits, floor)
	e := ratExponent(sum, -126)
	if e >= 128 {
		return float32(math.Inf(sum.Sign()))
	}
	d, _ := ratCut(sum, e-u.ResultBits).Float32()
	return d
}

func oracleCDNA(a, b []factor, c float32, split bool) float32 {
	const none = -900
	sum, productTop := alignedSum(oracleProducts(a, b, 1, 0), 24, none)
	if split {
		even, _ := alignedSum(oracleProducts(a, b, 2, 0), 24, none)
		odd, _ := alignedSum(oracleProducts(a, b, 2, 1), 24, none)
		sum.Add(ratDown(even, productTop-24), ratDown(odd, productTop-24))
	}
	acc := ratOf(float64(c))
	top := max(productTop, ratExponent(acc, -126))
	if split && ratExponent(acc, -126) < top-25 {
		acc = new(big.Rat)
	}
	total := sum.Add(ratDown(sum, top-32), ratDown(acc, top-24))
	d, _ := ratDown(total, ratExponent(total, -126)-31).Float32()
	return d
}

// oraclePairwise works in float64, which rounds a product or a sum of two float32 to float32 rightly.
func oraclePairwise(u gemm.Unit, a, b []factor, c float32) float32 {
	input := func(x float64, t lowp.Type) float64 {
		if math.Abs(x) < math.Ldexp(1, storedLeast[t]) {
			return 0
		}
		return x
	}
	rounded := func(x float64) float64 { return math.Copysign(input(float64(float32(x)), lowp.F32), x) }
	var tree func(k, n int) float64
	tree = func(k, n int) float64 {
		switch {
		case k >= len(a):
			return 0
		case n == 1:
			return rounded(input(a[k].value, a[k].typ) * input(b[k].value, b[k].typ))
		}
		return rounded(tree(k, n/2) + tree(k+n/2, n/2))
	}
	if d := rounded(input(float64(c), lowp.F32) + tree(0, u.Products)); d == d {
		return float32(d)
	}
	return math.Float32frombits(0x7FFFFFFF)
}

func oracleStep(u gemm.Unit, a, b []factor, c float32) float32 {
	if u.Step == gemm.StepPairwise {
		return oraclePairwise(u, a, b, c)
	}
	overflow := math.Inf(1)
	if u.Step == gemm.StepCDNA || u.Step == gemm.StepCDNASplit {
		overflow = 0x1p128
	}
	if d, ok := oracleSpecial(a, b, c, overflow); ok {
		return d
	}
	switch u.Step {
	case gemm.StepFused:
		sum, allNegative := ratOf(float64(c)), math.Signbit(float64(c)) && len(a) == u.Products
		for k := range a {
			sum.Add(sum, ratProduct(a[k], b[k]))
			allNegative = allNegative && math.Signbit(a[k].value*b[k].value)
		}
		d, _ := sum.Float32()
		if sum.Sign() == 0 && allNegative {
			return -d
		}
		return d
	case gemm.StepViaHalf:
		a, b = slices.Clone(a), slices.Clone(b)
		for k := range a {
			a[k].typ, b[k].typ = lowp.F16, lowp.F16
		}
		t := oracleNVIDIA(u, oracleProducts(a, b, 4, 0, 1), 0)
		return oracleNVIDIA(u, oracleProducts(a, b, 4, 2, 3), t) + c
	case gemm.StepGrouped:
		var groups []addend
		for k := 0; k < len(a); k += 16 {
			if terms := oracleProducts(a[k:min(k+16, len(a))], b[k:], 1, 0); terms != nil {
				sum := new(big.Rat)
				for _, t := range terms {
					sum.Add(sum, t.value)
				}
				groups = append(groups, addend{sum, a[k].scaleExponent() + b[k].scaleExponent()})
			}
		}
		return oracleNVIDIA(u, groups, c)
	case gemm.StepCDNA, gemm.StepCDNASplit:
		return oracleCDNA(a, b, c, u.Step == gemm.StepCDNASplit)
	}
	return oracleNVIDIA(u, oracleProducts(a, b, 1, 0), c)
}

func oracleChain(u gemm.Unit, a, b []factor, c float32) float32 {
	tf32 := func(line []factor) []factor {
		line = slices.Clone(line)
		for k, f := range line {
			if f.typ == lowp.F32 && u.Step != gemm.StepFused {
				line[k].value = float64(math.Float32frombits(math.Float32bits(float32(f.value)) >> 13 << 13))
			}
		}
		return line
	}
	a, b = tf32(a), tf32(b)
	for k := 0; k < len(a); k += u.Products {
		c = oracleStep(u, a[k:min(k+u.Products, len(a))], b[k:], c)
	}
	return c
}
