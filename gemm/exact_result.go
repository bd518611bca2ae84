package gemm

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
// s.total, and the float64 gives only its sign.
func (s *settler) result(e *exactPlan, sum float64, row, col int) format.Number {
	factors := [5]float64{float64(e.alpha), float64(e.a.global), float64(e.b.global), 1, 1}
	if e.rowScale.present() {
		factors[3] = e.rowScale.element(row)
	}
	if e.colScale.present() {
		factors[4] = e.colScale.element(col)
	}
	addends := make([][2]float64, 0, 2)
	if e.c.present() {
		addends = append(addends, [2]float64{float64(e.beta), valueAt(&e.c.Grid, row, col)})
	}
	if e.bias.present() {
		addends = append(addends, [2]float64{1, e.bias.element(col)})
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

	divisor := float64(e.a.divisor) * float64(e.b.divisor) // 48 bits, so exact
	for _, factor := range factors {
		s.total.Mul(factor)
	}
	anyTerm := s.total.Sign() != 0
	for _, addend := range addends {
		s.term.Set(addend[0])
		s.term.Mul(addend[1])
		s.term.Mul(divisor)
		s.total.Add(&s.term)
		anyTerm = anyTerm || s.term.Sign() != 0
	}
	switch {
	case s.total.Sign() != 0:
		return s.total.Over(divisor)
	case anyTerm:
		return format.FromFloat64(e.cancelled())
	}
	return format.FromFloat64(sketch)
}
