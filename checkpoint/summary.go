package checkpoint

import (
	"context"
	"errors"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Summary is a tensor with what reading it showed.
type Summary struct {
	TensorInfo
	Stats *Stats `json:"stats,omitempty"` // nil if lowp cannot decode the tensor
}

// Stats describe a tensor's values. All but the counts cover the finite ones,
// and are NaN if there are none.
type Stats struct {
	Min   Float `json:"min"`
	Max   Float `json:"max"`
	Mean  Float `json:"mean"`
	RMS   Float `json:"rms"`
	Zeros int64 `json:"zero"`
	NaNs  int64 `json:"nan"`
	Infs  int64 `json:"infinite"`
}

// Summarize reads a tensor through. A damaged one is an error, and one that lowp
// does not decode is only described. Of opt, only Progress applies.
func Summarize(ctx context.Context, t tensorio.Tensor, opt Options) (Summary, error) {
	if err := t.Err(); errors.Is(err, tensorio.ErrMalformed) || errors.Is(err, lowp.ErrOption) {
		return Summary{}, err
	} else if err != nil {
		return Summary{TensorInfo: infoOf(t)}, nil
	}
	opt.Workers = 1 // the bands are visited in order, so the sums are the same every time
	ctx, p, err := newPool(ctx, t.Size(), opt)
	if err != nil {
		return Summary{}, err
	}
	var s Stats
	least, most := math.Inf(1), math.Inf(-1)
	var finite moments
	_, err = p.sum(ctx, input{Tensor: t}, anyBlock, func(buf *scratch, b band) (mx.Loss, error) {
		m, err := b.decode(&buf.source, lowp.F64)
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
				least, most = min(least, x), max(most, x)
				finite.add(x)
			}
		}
		return mx.Loss{}, err
	})
	if err != nil {
		return Summary{}, err
	}
	if finite.n == 0 {
		least, most = math.NaN(), math.NaN()
	}
	s.Min, s.Max, s.Mean, s.RMS = Float(least), Float(most), Float(finite.mean()), Float(finite.rms())
	return Summary{TensorInfo: infoOf(t), Stats: &s}, nil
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
