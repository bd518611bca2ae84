package convert

import (
	"math"
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

// FitsFloat32 reports whether every value of a type is a float32.
func FitsFloat32(t lowp.Type) bool { return t == lowp.F32 || t.Bits() <= 16 }

var wideners [format.Count]struct {
	once sync.Once
	kernel.Widener
}

// Widener returns the decoder of a type of at most 8 bits.
func Widener(t lowp.Type) *kernel.Widener {
	w := &wideners[t]
	w.once.Do(func() {
		r := round.New(lowp.F32, t, lowp.Mode{})
		w.Set(func(code byte) float32 {
			bits, _ := r.Round(format.Of(t).Decode(uint64(code)), 0)
			return math.Float32frombits(uint32(bits))
		})
	})
	return &w.Widener
}

// widen fills dst exactly, from a type that fits float32.
func widen(dst []float32, from lowp.Type, src []byte) {
	switch from {
	case lowp.F32:
		copy(dst, native.Slice[float32](src))
	case lowp.BF16:
		kernel.WidenBF16(dst, native.Slice[uint16](src))
	case lowp.F16:
		kernel.WidenF16(dst, native.Slice[uint16](src))
	case lowp.I16:
		kernel.WidenIntegers(dst, native.Slice[int16](src))
	case lowp.U16:
		kernel.WidenIntegers(dst, native.Slice[uint16](src))
	case lowp.E2M1x2, lowp.E1M2x2:
		Widener(from).Nibbles(dst, src)
	default:
		Widener(from).Bytes(dst, src)
	}
}

// roundToOdd fills dst with float32 values that round as those of src do, to
// any format with at least two bits less everywhere in its range.
func roundToOdd(dst []float32, src []float64) {
	for i, x := range src[:len(dst)] {
		bits := math.Float32bits(float32(x))
		switch nearest := float64(float32(x)); {
		case math.IsNaN(x):
			bits = uint32(math.Float64bits(x)>>32) | quietNaN32
		case nearest != x:
			if math.Abs(nearest) > math.Abs(x) {
				bits--
			}
			bits |= 1
		}
		dst[i] = math.Float32frombits(bits)
	}
}

const quietNaN32 = 0x7FC00000
