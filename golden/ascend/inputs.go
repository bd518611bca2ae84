package ascend

import (
	"hash/crc32"
	"math"
	"math/rand/v2"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/round"
)

// inputs draws the source codes of one TCVT case. It uses exact arithmetic and
// a generator with a fixed definition, so every machine draws the same.
type inputs struct {
	suitePair
	random *rand.PCG
	listed []uint64      // the first elements of the valid region
	inside func() uint64 // the rest of them
}

func newInputs(pair suitePair, name string, seed uint64) *inputs {
	return &inputs{suitePair: pair, random: rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(name))))}
}

// ordinary sets in up for any case but the saturation ones.
func (in *inputs) ordinary(edges bool) *inputs {
	in.inside = in.mild
	if edges {
		in.listed, in.inside = append(in.specials(), in.boundaries()...), in.awkward
	}
	return in
}

// saturating sets in up for a saturation case.
func (in *inputs) saturating(values []float64, edges bool) *inputs {
	if f := format.Of(in.src); !f.Integer() {
		in.listed = []uint64{f.Inf | f.Sign, f.Inf, f.NaN}
	}
	for _, x := range values {
		in.listed = append(in.listed, in.nearest(x))
	}
	if edges {
		in.listed = append(in.listed, in.boundaries()...)
	}
	in.inside = func() uint64 { return 0 }
	return in
}

// fill puts mild data outside the valid region, where a kernel that converts
// too much will show itself.
func (in *inputs) fill(m lowp.Matrix, valid Region) {
	data, bits := m.Bytes(), m.Type().StorageBits()
	for row := range m.Rows() {
		for col := range m.Cols() {
			var code uint64
			switch {
			case row >= valid.Rows || col >= valid.Cols:
				code = in.mild()
			case len(in.listed) > 0:
				code, in.listed = in.listed[0], in.listed[1:]
			default:
				code = in.inside()
			}
			native.Store(data, bits, row*m.Stride()+col, code)
		}
	}
}

func (in *inputs) nearest(x float64) uint64 {
	return round.Float64(in.src, x, lowp.Mode{Saturate: true})
}

// below returns a whole number from 0 to n-1.
func (in *inputs) below(n int) int { return int(in.random.Uint64() >> 32 * uint64(n) >> 32) }

// mild draws from the range that the vendor's generator has for the pair.
func (in *inputs) mild() uint64 {
	f := format.Of(in.src)
	var limit float64
	switch {
	case f.Bits == 4 || f.Bits == 8 && f.Integer():
		return in.random.Uint64() & f.Mask()
	case f.Bits == 16 && f.Integer():
		limit = 1000
	case f.Integer():
		limit = 10000
	case in.dst.Bits() == 4:
		limit = 1.5 * largest(in.dst)
	default:
		limit = 100
	}
	x := float64(in.below(1<<30)-1<<29) / (1 << 29) * limit
	if !f.Signed {
		x = math.Abs(x)
	}
	return in.nearest(x)
}

func largest(t lowp.Type) float64 { return format.Of(t).Float64(format.Of(t).Max) }

// specials returns the codes at the ends of each of the source's ranges.
func (in *inputs) specials() []uint64 {
	f := format.Of(in.src)
	if f.Integer() {
		return []uint64{0, 1, f.Max - 1, f.Max, f.Sign, f.Sign + 1, f.Mask()}
	}
	normal := in.nearest(math.Ldexp(1, f.Emin))
	magnitudes := []uint64{0, 1, normal - 1, normal, f.Max}
	if f.Inf != 0 {
		magnitudes = append(magnitudes, f.Inf)
	}
	if f.NaN != 0 {
		magnitudes = append(magnitudes, f.NaN)
	}
	if f.HighNaNs > 1 {
		magnitudes = append(magnitudes, f.Inf+1, f.Sign-1) // the least and the greatest NaN
	}
	var codes []uint64
	for _, code := range magnitudes {
		codes = append(codes, code, code|f.Sign)
	}
	return codes
}

// grid returns the type among whose values the conversion chooses.
func (in *inputs) grid() lowp.Type {
	if in.src == in.dst {
		return lowp.I32 // float32 to float32 rounds to a whole number
	}
	return in.dst
}

// tie returns the midpoint of the step of the grid that holds x, which is not
// negative. For the largest value that is where overflow starts.
func (in *inputs) tie(x float64) float64 {
	t := in.grid()
	snap := func(x float64, r lowp.Rounding) float64 {
		return format.Of(t).Float64(round.Float64(t, x, lowp.Mode{Rounding: r, Saturate: true}))
	}
	lo := snap(x, lowp.Down)
	if hi := snap(math.Nextafter(lo, math.Inf(1)), lowp.Up); hi > lo {
		return (lo + hi) / 2
	}
	return lo + (lo-snap(math.Nextafter(lo, 0), lowp.Down))/2
}

// boundaries returns the codes at and beside the places where a rounding to the
// destination changes its behaviour, with both signs.
func (in *inputs) boundaries() []uint64 {
	f, top := format.Of(in.grid()), largest(in.grid())
	var values []float64
	switch {
	case in.src.Bits() <= 8: // exact in every destination
		return nil
	case f.Integer() && !in.src.IsFloat():
		values = []float64{top, top + 2, 2 * (top + 1), 4 * (top + 1)}
	case f.Integer():
		values = []float64{top + 0.5, top + 1.5, 2 * (top + 1), 0.5, 1.5, 2.5}
	case !in.src.IsFloat():
		// At 2^60, a conversion by way of float64 loses the neighbours of the tie.
		exact := math.Ldexp(2, f.Mant)
		values = []float64{exact + 1, exact + 3, in.tie(largest(in.src) / 8 * 1.25)}
	default:
		least := math.Ldexp(1, f.Least())
		values = []float64{
			top, in.tie(top), least / 2, 1.5 * least, in.tie(math.Nextafter(math.Ldexp(1, f.Emin), 0)),
			in.tie(1), in.tie(1 + math.Ldexp(1, -f.Mant)), in.tie(math.Nextafter(1, 0)),
		}
	}
	var codes []uint64
	for _, x := range values {
		for _, code := range []uint64{in.nearest(x), in.nearest(-x)} {
			codes = append(codes, code-1, code, code+1)
		}
	}
	return codes
}

// awkward draws a tie or one of its neighbours, or one time in four any bits at all.
func (in *inputs) awkward() uint64 {
	src, dst := format.Of(in.src), format.Of(in.grid())
	// Ties lie where both types have range and the source has the finer steps.
	lo, hi := max(src.Least(), dst.Least()), min(src.Emax, dst.Emax)
	switch {
	case src.Bits <= 8 || in.below(4) == 0:
		return in.random.Uint64() & src.Mask()
	case src.Integer() && dst.Integer():
		lo, hi = 0, src.Bits-2
	case src.Integer():
		lo, hi = min(dst.Mant+1, src.Bits-2), src.Bits-2
	case dst.Integer():
		lo, hi = -1, min(src.Mant-1, dst.Bits)
	}
	x := math.Ldexp(float64(1<<30+in.below(1<<30)), lo+in.below(hi-lo+1)-30)
	if x < largest(in.grid()) {
		x = in.tie(x)
	} else if dst.Integer() {
		x = math.Floor(x) + 0.5
	}
	if src.Sign != 0 && in.below(2) == 0 {
		x = -x
	}
	return in.nearest(x) + uint64(in.below(3)) - 1
}
