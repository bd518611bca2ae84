package golden

import (
	"math"
	"math/big"

	"github.com/x448/float16"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

// operand reads the elements of a checked host matrix.
type operand struct {
	lowp.Matrix
	typ     lowp.Type // unpacked
	format  *format.Format
	data    []byte
	width   int // bits of storage
	mask    uint64
	rounder round.Rounder // to the nearest finite value of the type
	grid    convert.Grid
	narrow  *kernel.Widener // for a type of at most 8 bits
}

func newOperand(m lowp.Matrix) operand {
	t := m.Type().Unpacked()
	f := format.Of(t)
	o := operand{m, t, f, m.Bytes(), m.Type().StorageBits(), f.Mask(), round.New(t, 0, lowp.Mode{Saturate: true}), convert.GridOf(m), nil}
	if t.Valid() && f.Bits <= 8 {
		o.narrow = convert.Widener(t)
	}
	return o
}

func (o *operand) code(row, col int) uint64 {
	return native.Load(o.data, o.width, row*o.Stride()+col) & o.mask
}

// nth returns the code of the element with a row-major index.
func (o *operand) nth(i int) uint64 { return o.code(i/o.Cols(), i%o.Cols()) }

// bytes returns the memory of n elements from (row, col) on. Of a packed type it may hold a neighbour too.
func (o *operand) bytes(row, col, n int) []byte {
	first := row*o.Stride() + col
	if o.width == 4 {
		return o.data[first/2 : (first+n+1)/2]
	}
	return o.data[first*(o.width/8):][:n*(o.width/8)]
}

// value is Format.Float64, with short cuts for the usual types of a result.
func (o *operand) value(code uint64) float64 {
	if o.narrow != nil {
		return float64(o.narrow.Value(byte(code)))
	}
	switch o.typ {
	case lowp.F64:
		return math.Float64frombits(code)
	case lowp.F32:
		return float64(math.Float32frombits(uint32(code)))
	case lowp.I32:
		return float64(int32(code))
	case lowp.BF16:
		return float64(math.Float32frombits(uint32(code) << 16))
	case lowp.F16:
		return float64(float16.Frombits(uint16(code)).Float32())
	}
	return o.format.Float64(code)
}

// exact is value for the 64-bit integers that float64 cannot hold.
func (o *operand) exact(code uint64) *big.Float {
	switch o.typ {
	case lowp.I64:
		return new(big.Float).SetInt64(int64(code))
	case lowp.U64:
		return new(big.Float).SetUint64(code)
	}
	return big.NewFloat(o.value(code))
}

// pair is an element of got beside that of want.
type pair struct {
	Difference
	diff      float64 // |Got - Want|, or 0 if they are equal
	equal     bool    // the same number, or both NaN
	nonFinite bool    // not equal, with a NaN or an infinity on either side
}

// differ reports whether two codes are not identical, and if so describes them in p.
func (c *comparison) differ(p *pair, got, want uint64) bool {
	if c.sameType && got == want {
		return false
	}
	g, w := c.got.value(got), c.want.value(want)
	p.GotBits, p.WantBits, p.Got, p.Want, p.ULP = got, want, g, w, 0
	p.diff = math.Abs(g - w)
	size := max(math.Abs(g), math.Abs(w))
	finite := size <= math.MaxFloat64
	if finite && size >= 1<<53 && (c.got.format.Integer() || c.want.format.Integer()) {
		diff, _ := new(big.Float).Sub(c.got.exact(got), c.want.exact(want)).Float64()
		p.diff = math.Abs(diff)
	}
	p.equal = p.diff == 0 || !finite && (g == w || math.IsNaN(g) && math.IsNaN(w))
	p.nonFinite = !finite && !p.equal
	switch {
	case p.equal:
		p.diff = 0
		return c.sameType
	case p.nonFinite:
		return true
	case !c.sameType:
		want, _ = c.got.rounder.Round(c.want.format.Decode(want), 0)
	}
	a, b := c.got.format.Rank(got), c.got.format.Rank(want)
	p.ULP = max(a, b) - min(a, b)
	return true
}

// diff32 is the difference as ops-blas's verifier takes it, in float32.
func (p *pair) diff32() float64 { return float64(float32(p.diff)) }

// guardedError is the relative error that MERE averages.
func (p *pair) guardedError() float64 { return p.diff32() / (math.Abs(p.Want) + 0x1p-14) }
