package golden

import (
	"fmt"
	"math"
)

// drawCounts tallies how often stochastic rounding went up, away from zero, and to the farther neighbour.
type drawCounts struct {
	n, variance    float64
	seen, expected [3]float64
}

func (t *drawCounts) add(x, low, high float64, wentUp bool) {
	p := (x - low) / (high - low)
	if !(p > 0 && p < 1) {
		return
	}
	t.n, t.variance = t.n+1, t.variance+float64(p*(1-p))
	for i, upCounts := range [3]bool{true, x > 0, p < 0.5} {
		chance := p
		if !upCounts {
			chance = 1 - p
		}
		t.seen[i], t.expected[i] = t.seen[i]+float64(btoi(wentUp == upCounts)), t.expected[i]+chance
	}
}

// bias describes a count that is over six standard deviations from its mean, and
// further than a kernel with only seven random bits would be.
func (t *drawCounts) bias() string {
	for i, way := range [3]string{"up", "away from zero", "to the farther neighbour"} {
		if math.Abs(t.seen[i]-t.expected[i]) > 6*math.Sqrt(t.variance)+t.n/128+3 {
			return fmt.Sprintf("%.0f of %.0f went %s, where stochastic rounding would send about %.0f", t.seen[i], t.n, way, t.expected[i])
		}
	}
	return ""
}
