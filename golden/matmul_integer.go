package golden

import (
	"cmp"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format"
)

// resolveInteger makes a case an integer product if its types say so, and fills in the defaults of one.
func (m *Matmul) resolveInteger() {
	isInteger := func(t lowp.Type) bool { return t.Valid() && !t.IsFloat() }
	scaled := isInteger(m.A.Type) && isInteger(m.B.Type) && (m.RowScale || m.ColScale)
	if scaled || isInteger(m.OutType) || isInteger(m.BiasType) {
		m.Accumulate = gemm.Int32
	}
	if m.Accumulate != gemm.Int32 {
		return
	}
	if m.Bias {
		m.BiasType = cmp.Or(m.BiasType, lowp.I32)
	}
	if m.A.Fill == (Fill{}) && m.B.Fill == (Fill{}) && m.CFill == (Fill{}) && m.A.Format == 0 && m.B.Format == 0 {
		m.A.Fill, m.B.Fill = Probe(0), Probe(0)
	}
}

// withIntegerFills replaces the probe of an integer product by what it stands for. Int32
// sums are exact in any order, so it is all the codes, unless K is so long that they could overflow.
func (m Matmul) withIntegerFills() Matmul {
	if !m.isProbe() {
		return m
	}
	operands := []*MatmulOperand{&m.A, &m.B}
	for _, o := range operands {
		f := format.Of(cmp.Or(o.Type, o.Format.Element()))
		o.Fill = Fill{fillInteger, [2]float64{f.Float64(f.Lowest()), f.Float64(f.Max)}}
	}
	for turn := 0; float64(m.K)*m.A.Fill.reach()*m.B.Fill.reach() > 1<<31-1<<25; turn++ {
		if f := &operands[turn%2].Fill; f.reach() > 1 {
			f.args = [2]float64{math.Trunc(f.args[0] / 2), math.Trunc(f.args[1] / 2)}
		}
	}
	for _, o := range operands {
		if o.Format != 0 { // its quantiser uses all the codes, and needs unlike lines to give unlike scales
			o.Fill = defaultFill(fillSpread)
		}
	}
	m.CFill = Fill{}
	return m
}

// reach returns the greatest magnitude of a fill between two ends.
func (f Fill) reach() float64 { return max(math.Abs(f.args[0]), math.Abs(f.args[1])) }

// vectorFills are the fills of a case's inputs other than A and B.
type vectorFills struct{ c, bias, rowScale, colScale, zeroPoint Fill }

// vectorFills sizes an integer bias like the sums, and the scales so that the results fill, and now and then overflow, an 8-bit D.
func (m Matmul) vectorFills() vectorFills {
	c := m.CFill.orSuited(lowp.F32, false)
	fills := vectorFills{c, c, Fill{fillUniform, [2]float64{0.5, 2}}, Fill{fillUniform, [2]float64{0.5, 2}}, Fill{fillInteger, [2]float64{-20, 20}}}
	if m.Accumulate != gemm.Int32 || m.A.Fill.kind != fillInteger || m.B.Fill.kind != fillInteger {
		return fills
	}
	a, b, k := m.A.Fill.args, m.B.Fill.args, float64(m.K)
	// Each product is wrapped, so that no machine fuses it with the sum.
	typical := float64(math.Sqrt(k)*m.A.Fill.reach()*m.B.Fill.reach()/3) + float64(k*math.Abs((a[0]+a[1])*(b[0]+b[1]))/4) + 1
	if !m.biasType().IsFloat() && m.CFill.kind != fillInteger {
		most := math.Floor(min(typical, 1<<24))
		fills.bias = Fill{fillInteger, [2]float64{-most, most}}
	}
	scale := &fills.rowScale
	if m.ColScale {
		scale = &fills.colScale
	}
	factor := power(4 - math.Ilogb(typical))
	scale.args = [2]float64{scale.args[0] * factor, scale.args[1] * factor}
	return fills
}
