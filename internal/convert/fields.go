package convert

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/round"
)

// A fieldCoder finds the codes of float32 values that already lie on the grid of a
// signed IEEE-like format of 9 to 16 bits. A normal number's are its own fields, moved,
// and a subnormal's count the format's least value.
type fieldCoder struct {
	to   lowp.Type
	mode lowp.Mode // to nearest, for the other values
}

func (c *fieldCoder) narrow(dst []uint16, src []float32) {
	const fractionBits, bias = 23, 127
	f, nearest := format.Of(c.to), round.New(c.to, lowp.F32, c.mode)
	shift, signShift := (fractionBits-f.Mant)&31, (f.Bits-1)&31
	least := uint32(f.Emin+bias) << fractionBits
	first, normals := uint32(1)<<f.Mant, uint32(max(int(f.Max)+1-1<<f.Mant, 0))
	perLeast, lastSubnormal := math.Ldexp(1, -f.Least()), float64(min(uint64(first-1), f.Max))
	for i, x := range src {
		bits := math.Float32bits(x)
		if step := (bits&math.MaxInt32 - least) >> shift; step < normals {
			dst[i] = uint16(first + step | bits>>31<<signShift)
		} else if steps := math.Abs(float64(x)) * perLeast; steps <= lastSubnormal && (steps > 0 || bits == 0 || f.HasNegZero) {
			dst[i] = uint16(uint32(steps) | bits>>31<<signShift)
		} else {
			code, _ := nearest.Round(format.Of(lowp.F32).Decode(uint64(bits)), 0)
			dst[i] = uint16(code)
		}
	}
}
