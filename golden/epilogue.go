package golden

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/round"
)

// An epilogue is the steps from one output's sum to its value, as numbers that a fault can change.
type epilogue struct {
	sum                float64
	globals            [2]float64
	alpha              float64 // with the operands' units
	rowScale, colScale float64
	beta, c            float64
	bias               float64
	integerBias        float64 // joins the sum
	zeroPoint          float64

	order   gemm.Epilogue
	mode    lowp.Mode
	index   uint64 // for stochastic rounding
	out     *operand
	integer bool      // each step is one of float32
	through lowp.Type // if not 0, the result is first rounded to this
	flushes bool
}

func (d *diagnosis) epilogueAt(row, col, group int) epilogue {
	e := epilogue{
		globals: [2]float64{d.a.global, d.b[group].global}, alpha: d.alpha(), beta: float64(d.opt.Beta),
		rowScale: valueOf(d.opt.RowScale, row, 1), colScale: valueOf(d.vectorOf(d.opt.ColScale, group), col, 1),
		zeroPoint: valueOf(d.vectorOf(d.opt.ZeroPoint, group), col, 0),
		order:     d.opt.Epilogue, mode: d.opt.Mode, index: uint64(row)*uint64(d.n) + uint64(col), out: d.got, integer: d.integer,
	}
	e.alpha *= d.a.unit * d.b[group].unit
	*d.biasOf(&e) = valueOf(d.vectorOf(d.opt.Bias, group), col, 0)
	if e.beta != 0 {
		e.c, _ = d.opt.C.At(row, col)
	}
	if plainSum := d.got.typ.Bits() >= 32 && e.factor() == 1 && d.opt.RowScale.IsZero() && d.opt.ColScale.IsZero(); !d.got.typ.IsFloat() {
		e.integer, e.mode.Saturate = !plainSum, e.mode.Saturate || !plainSum
	}
	return e
}

// biasOf returns the field of e that the product's bias goes to.
func (d *diagnosis) biasOf(e *epilogue) *float64 {
	if d.opt.Bias.IsZero() || d.opt.Bias.Type().IsFloat() {
		return &e.bias
	}
	return &e.integerBias
}

func (e *epilogue) factor() float64 {
	return e.alpha * e.globals[0] * e.globals[1] * e.rowScale * e.colScale
}

// magnitude returns the sum of the magnitudes of all that is added, given that of the products.
func (e *epilogue) magnitude(products float64) float64 {
	return (products+math.Abs(e.integerBias))*math.Abs(e.factor()) + math.Abs(e.beta*e.c) + math.Abs(e.bias)
}

// value returns the output before its last rounding.
func (e *epilogue) value() float64 {
	if e.integer {
		return e.requantized()
	}
	x := (e.sum + e.integerBias) * e.factor()
	if e.order == gemm.CShuffle {
		x = e.round(x)
	}
	return x + e.beta*e.c + e.bias
}

// requantized is value for an integer product, in which every step rounds to float32.
func (e *epilogue) requantized() float64 {
	first, second := float32(e.rowScale), float32(e.colScale)
	if e.order == gemm.PackedScale {
		second = math.Float32frombits(math.Float32bits(second) &^ (1<<13 - 1))
	}
	if e.order == gemm.ColumnFirst || e.order == gemm.PackedScale {
		first, second = second, first
	}
	x := float32(float32(float32(float32(e.sum+e.integerBias)*float32(e.alpha))*first) * second)
	if e.order == gemm.CShuffle {
		x = float32(e.round(float64(x)))
	}
	x = x + float32(float32(e.beta)*float32(e.c)) + float32(e.bias)
	if e.zeroPoint == 0 {
		return float64(x)
	}
	whole := roundTo(lowp.I32, float64(x), lowp.Mode{Rounding: e.mode.Rounding, Saturate: true})
	return whole + e.zeroPoint
}

func roundTo(t lowp.Type, x float64, mode lowp.Mode) float64 {
	return format.Of(t).Float64(round.Float64(t, x, mode))
}

// round returns x in the result's type.
func (e *epilogue) round(x float64) float64 {
	if e.through != 0 {
		x = roundTo(e.through, x, lowp.Mode{})
	}
	rounder := round.New(e.out.typ, 0, e.mode)
	code, _ := rounder.Round(format.FromFloat64(x), e.index)
	if x = e.out.value(code); e.flushes && e.out.isSubnormal(x) {
		return 0
	}
	return x
}
