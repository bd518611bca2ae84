package mx

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/operand"
	"github.com/lowp/lowp/internal/parallel"
)

// Loss is what quantisation did to a matrix. Its fields are sums, so the losses
// of a tensor's parts add up to the tensor's.
type Loss struct {
	Elements int64 `json:"elements"`
	// Clipped counts the values beyond the largest that their block can hold,
	// by more than float32's rounding.
	Clipped int64   `json:"clipped"`
	Signal  float64 `json:"signal"` // the sum of the squared values
	Noise   float64 `json:"noise"`  // the sum of the squared errors
}

// Add returns the loss of two parts together.
func (l Loss) Add(m Loss) Loss {
	return Loss{l.Elements + m.Elements, l.Clipped + m.Clipped, l.Signal + m.Signal, l.Noise + m.Noise}
}

// SQNR returns the ratio of signal to noise in decibels. It is +Inf if nothing
// was lost, and NaN if the values were not all finite.
func (l Loss) SQNR() float64 {
	if l.Noise == 0 {
		return math.Inf(1)
	}
	return 10 * math.Log10(l.Signal/l.Noise)
}

// ClippedShare returns the share of the elements that were clipped, from 0 to 1.
func (l Loss) ClippedShare() float64 { return float64(l.Clipped) / float64(max(l.Elements, 1)) }

// Measure compares q with the matrix that it was made from, both as float32. It
// runs on the calling goroutine.
func Measure(q Matrix, original lowp.Matrix) (Loss, error) {
	return MeasureContext(context.Background(), q, original)
}

// MeasureContext is [Measure], which stops with ctx's error once that has ended.
func MeasureContext(ctx context.Context, q Matrix, original lowp.Matrix) (Loss, error) {
	if err := cmp.Or(parallel.CheckContext(ctx), checkPair(&q, "q", &original, "original"), q.CheckHost(), original.CheckHost()); err != nil {
		return Loss{}, fmt.Errorf("mx: %w", err)
	}
	v, src := q.foldedView(), convert.GridOf(original)
	s := decodeSpaces.Get().(*decodeSpace)
	defer decodeSpaces.Put(s)

	_, greatest := v.ElementRange()
	if element := format.Of(q.codes.Type()); element.Integer() {
		greatest = float64(element.Max) * float64(v.Unit) // the negative end reaches further
	}
	var reach [piece]float32
	kernel.Spread(reach[:], []float32{float32(greatest * (1 + 0x1p-22))}, piece)

	var errs kernel.Errors
	err := eachPiece(ctx, &src, piece, func(p parallel.Rectangle) {
		want, got, limit := s.singles[0][:p.Cols], s.singles[1][:p.Cols], s.singles[2][:p.Cols]
		src.Float32s(want, p.Row, p.Col)
		operand.Row(&v, got, p.Row, p.Col, &s.Scratch)
		copy(limit, reach[:])
		operand.ApplyScales(&v, limit, p.Row, p.Col, &s.Scratch)
		errs.Add(want, got, limit)
	})
	if err != nil {
		return Loss{}, err
	}
	loss := Loss{Elements: int64(q.Rows()) * int64(q.Cols())}
	loss.Signal, loss.Noise, loss.Clipped = errs.Totals()
	return loss, nil
}
