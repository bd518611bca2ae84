package chip

import (
	"math"

	"github.com/lowp/lowp/internal/format/ieee"
)

// The widths of a CDNA3 step, in bits below an exponent.
const (
	cdnaTermBits   = 24 // products under theirs, and c under the step's
	cdnaSumBits    = 32 // the products' sum under the step's
	cdnaResultBits = 31 // the total under its own, before it is rounded
	cdnaReach      = 25 // FP8 only: a c further below the step's exponent is dropped
)

func (u Unit) cdna(c float32, a, b *Line, k0 int) float32 {
	x, y := a.Values[k0:k0+u.Products], b.Values[k0:k0+u.Products]
	lane := 0 // k&lane picks the adder of product k
	if u.Kind == CDNASplit {
		lane = 1
	}
	tops, plain := [2]int{NoFloor, NoFloor}, float64(c)
	for k := range x {
		if p := float64(x[k]) * float64(y[k]); p != 0 {
			if math.Abs(p) >= 0x1p128 {
				p *= math.Inf(1)
			}
			plain += p
			tops[k&lane] = max(tops[k&lane], exponent(float64(x[k]), a.Least.Element)+exponent(float64(y[k]), b.Least.Element))
		}
	}
	if !ieee.Finite(plain) {
		return float32(plain)
	}
	var sums [2]int64
	perUnit := [2]float64{pow2(cdnaTermBits - tops[0]), pow2(cdnaTermBits - tops[1])}
	for k := range x {
		sums[k&lane] += int64(float64(x[k]) * float64(y[k]) * perUnit[k&lane])
	}
	// An arithmetic shift rounds toward −∞, as the unit does.
	productTop := max(tops[0], tops[1])
	sum := sums[0]>>(productTop-tops[0]) + sums[1]>>(productTop-tops[1])

	ec := exponent(float64(c), float32Least)
	top := max(productTop, ec)
	if u.Kind == CDNASplit && ec < top-cdnaReach {
		c = 0
	}
	const extra = cdnaSumBits - cdnaTermBits
	total := sum<<extra>>(top-productTop) + int64(math.Floor(float64(c)*pow2(cdnaTermBits-top)))<<extra
	t := float64(total) * pow2(top-cdnaSumBits)
	e := exponent(t, float32Least)
	return float32(math.Floor(t*pow2(cdnaResultBits-e)) * pow2(e-cdnaResultBits))
}
