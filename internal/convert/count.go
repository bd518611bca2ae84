package convert

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

// Counter finds by vector kernels the tally that [Plan.RunScalar] keeps. It is
// not changed by use.
type Counter struct {
	from       lowp.Type
	prerounder prerounder
	counter    kernel.FlagCounter
}

// NewCounter takes the length of a row. It returns nil where the scalar routine
// alone can count, or does it sooner.
func NewCounter(n int, to, from lowp.Type, mode lowp.Mode) *Counter {
	f := format.Of(to)
	mode.Rounding = round.Resolve(to, from, mode.Rounding)
	if n < shortest || !FitsFloat32(from) || mode.Quirks&lowp.Integral != 0 || !kernel.Counts(f) || !kernel.Prerounds(f, mode.Rounding) {
		return nil
	}
	r := round.New(to, from, mode)
	_, flags := r.Round(format.Number{Class: format.Inf}, 0)
	return &Counter{from, newPrerounder(to, from, mode), kernel.NewFlagCounter(f, flags&round.Overflow != 0)}
}

// Count adds n elements to a tally. The first has the given index for stochastic rounding.
func (c *Counter) Count(tally *Tally, src []byte, n int, index uint64) {
	var room, rounded [piece]float32
	for at := 0; at < n; at += piece {
		values := asFloat32(room[:min(piece, n-at)], c.from, src[c.from.RowBytes(at):])
		c.prerounder.run(rounded[:], values, index+uint64(at))
		counts := c.counter.Count(values, rounded[:])
		inexact, over, under, nan := counts[kernel.CountInexact], counts[kernel.CountOverflow], counts[kernel.CountUnderflow], counts[kernel.CountNaN]
		tally[0] += int64(len(values)) - int64(inexact+nan)
		tally[round.Inexact] += int64(inexact - over - under)
		tally[round.Inexact|round.Overflow] += int64(over)
		tally[round.Inexact|round.Underflow] += int64(under)
		tally[round.NaN] += int64(nan)
	}
}
