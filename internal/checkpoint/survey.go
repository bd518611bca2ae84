package checkpoint

import (
	"context"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Summary describes a tensor's values. All but the counts cover the finite
// ones, and are NaN if there are none.
type Summary struct {
	Min, Max, Mean, RMS float64
	Zeros, NaNs, Infs   int64
}

// Summarize reads a tensor through.
func Summarize(ctx context.Context, t tensorio.Tensor) (Summary, error) {
	s := Summary{Min: math.Inf(1), Max: math.Inf(-1)}
	var finite moments
	// One worker visits the bands in order, so the sums are the same every time.
	_, err := bandsOf(t, anyRows).sum(ctx, &pool{workers: 1}, func(buf *scratch, _ int, band tensorio.Tensor) (mx.Loss, error) {
		m, err := buf.source.decode(band, lowp.F64, lowp.Mode{})
		for _, x := range native.Slice[float64](m.Bytes()) {
			switch {
			case math.IsNaN(x):
				s.NaNs++
			case math.IsInf(x, 0):
				s.Infs++
			default:
				if x == 0 {
					s.Zeros++
				}
				s.Min, s.Max = min(s.Min, x), max(s.Max, x)
				finite.add(x)
			}
		}
		return mx.Loss{}, err
	})
	if s.Mean, s.RMS = finite.mean(), finite.rms(); finite.n == 0 {
		s.Min, s.Max = math.NaN(), math.NaN()
	}
	return s, err
}

// moments sums values and their squares in a unit that follows the largest so far,
// so that those of float64 neither overflow nor vanish.
type moments struct {
	n, sum, squares float64
	exponent        int // the unit is 2 to this power
	unit, inverse   float64
}

func (m *moments) add(x float64) {
	if math.Abs(x) > m.unit {
		const limit = 1000 // keeps the unit and its inverse normal
		_, exponent := math.Frexp(x)
		exponent = min(max(exponent, -limit), limit)
		m.sum, m.squares = math.Ldexp(m.sum, m.exponent-exponent), math.Ldexp(m.squares, 2*(m.exponent-exponent))
		m.exponent, m.unit, m.inverse = exponent, math.Ldexp(1, exponent), math.Ldexp(1, -exponent)
	}
	x = float64(x * m.inverse)
	m.n, m.sum, m.squares = m.n+1, m.sum+x, m.squares+float64(x*x)
}

func (m *moments) mean() float64 { return m.sum / m.n * m.unit }
func (m *moments) rms() float64  { return math.Sqrt(m.squares/m.n) * m.unit }
