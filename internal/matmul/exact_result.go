package matmul

import (
	"math"

	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/ieee"
)

// cancelled returns x - x.
func (e *exactPlan) cancelled() float64 {
	if e.down {
		return math.Copysign(0, -1)
	}
	return 0
}

// unit keeps only what decides whether arithmetic gives NaN, infinity or a
// signed zero, so that it cannot overflow or underflow.
func unit(x float64) float64 {
	if x != 0 && ieee.Finite(x) {
		return math.Copysign(1, x)
	}
	return x
}

// result returns the true value of an output. If its sum is finite that is in
// r.total, and the float64 gives only its sign.
func (r *resummer) result(e *exactPlan, sum float64, row, col int) format.Number {
	factors := [5]float64{float64(e.Alpha), float64(e.A.Global), float64(e.B.Global), e.RowScale.element(row, 1), e.ColScale.element(col, 1)}
	addends := make([][2]float64, 0, 2)
	if e.C.Present() {
		addends = append(addends, [2]float64{float64(e.Beta), ValueAt(&e.C.Grid, row, col)})
	}
	if e.Bias.Present() {
		addends = append(addends, [2]float64{1, e.Bias.element(col, 0)})
	}

	sketch := unit(sum)
	for _, factor := range factors {
		sketch *= unit(factor)
	}
	for _, addend := range addends {
		if term := unit(addend[0]) * unit(addend[1]); e.down {
			sketch = -(-sketch - term)
		} else {
			sketch += term
		}
	}
	if math.IsNaN(sketch) {
		return format.Number{Class: format.NaN}
	}
	if math.IsInf(sketch, 0) {
		return format.FromFloat64(sketch)
	}

	divisor := float64(e.A.Divisor) * float64(e.B.Divisor) // 48 bits, so exact
	for _, factor := range factors {
		r.total.Mul(factor)
	}
	anyTerm := r.total.Sign() != 0
	for _, addend := range addends {
		r.term.Set(addend[0])
		r.term.Mul(addend[1])
		r.term.Mul(divisor)
		r.total.Add(&r.term)
		anyTerm = anyTerm || r.term.Sign() != 0
	}
	switch {
	case r.total.Sign() != 0:
		return r.total.Over(divisor)
	case anyTerm:
		return format.FromFloat64(e.cancelled())
	}
	return format.FromFloat64(sketch)
}
