package convert

import (
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/round"
)

// Tally counts elements by their flags.
type Tally [2 * round.NaN]int64

// Count returns how many elements had a flag.
func (t *Tally) Count(flag round.Flags) (n int64) {
	for flags, count := range t {
		if round.Flags(flags)&flag != 0 {
			n += count
		}
	}
	return n
}

// Noise is a caller's random numbers, one for each index.
type Noise struct {
	Bits  []uint32
	Width uint8
	Cut   round.Cut
}

// RunScalar is Run by way of package round alone. Either pointer may be nil.
func (p *Plan) RunScalar(dst, src []byte, n int, index uint64, noise *Noise, tally *Tally) {
	from, fromBits, toBits := format.Of(p.from), p.from.StorageBits(), p.to.StorageBits()
	for i := range n {
		x, at := from.Decode(native.Load(src, fromBits, i)), index+uint64(i)
		var code uint64
		var flags round.Flags
		if noise == nil {
			code, flags = p.rounder.Round(x, at)
		} else {
			code, flags = p.rounder.RoundWith(x, round.Noise{Bits: noise.Bits[at], Width: noise.Width, Cut: noise.Cut})
		}
		native.Store(dst, toBits, i, code)
		if tally != nil {
			tally[flags]++
		}
	}
}
