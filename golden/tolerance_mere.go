package golden

import (
	"cmp"
	"fmt"

	"github.com/lowp/lowp"
)

// MERE is the test of CANN's ops-blas on the mean and the maximum relative
// error, [Report.MERE] and [Report.MARE]. It passes when MERE is below
// Threshold and MARE is below Multiplier × Threshold. An element counts as
// outside from the lower of the two on.
type MERE struct {
	// Threshold is 2^-7 for ops-blas's MX matmul and 2^-13 for its float32 one.
	// Zero is its choice for got's type: 2^-13 for F32, 2^-10 for F16, 2^-7 for
	// BF16, 2^-3 for E4M3 and 2^-2 for E5M2.
	Threshold float64
	// Multiplier is 10 if zero.
	Multiplier float64
}

var mereThresholds = map[lowp.Type]float64{lowp.F32: 0x1p-13, lowp.F16: 0x1p-10, lowp.BF16: 0x1p-7, lowp.E4M3: 0x1p-3, lowp.E5M2: 0x1p-2}

func (t MERE) threshold(got lowp.Type) float64 { return cmp.Or(t.Threshold, mereThresholds[got]) }

func (t MERE) multiplier() float64 { return cmp.Or(t.Multiplier, 10) }

// String states the tolerance for a report.
func (t MERE) String() string {
	if t.Threshold == 0 {
		return fmt.Sprintf("MERE < the type's threshold, MARE < %g times it", t.multiplier())
	}
	return fmt.Sprintf("MERE < %g, MARE < %g", t.Threshold, t.Threshold*t.multiplier())
}

func (t MERE) rule(got, _ lowp.Type) (rule, error) {
	threshold := t.threshold(got)
	if threshold == 0 {
		return rule{}, fmt.Errorf("%w: MERE has no default threshold for %v", lowp.ErrOption, got)
	}
	return rule{
		judge: byValue(func(p *pair) (verdict, float64) {
			relative := p.guardedError()
			switch {
			case relative >= t.multiplier()*threshold:
				return wrong, relative
			case relative >= threshold:
				return loose, relative
			}
			return inside, relative
		}),
		whole: func(sum tally) string {
			if sum.mere() < threshold {
				return ""
			}
			return fmt.Sprintf("MERE %.4g is not below %.4g", sum.mere(), threshold)
		},
	}, checkBounds(t, t.Threshold, t.Multiplier)
}
