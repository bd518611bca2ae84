package convert

import (
	"sync"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
)

// FitsFloat32 reports whether every value of a type is a float32. Package format
// promises that of the narrow ones.
func FitsFloat32(t lowp.Type) bool { return t == lowp.F32 || t.Bits() <= 16 }

// decoders has what each type is widened by, made when it is first needed.
var decoders [format.Capacity]struct {
	once    sync.Once
	widener *kernel.Widener   // for at most 8 bits
	values  *[1 << 16]float32 // for more
}

// Widener returns the decoder of a type of at most 8 bits.
func Widener(t lowp.Type) *kernel.Widener {
	d := &decoders[t]
	d.once.Do(func() {
		d.widener = new(kernel.Widener)
		d.widener.Set(func(code byte) float32 { return round.Float32(t, uint64(code)) })
	})
	return d.widener
}

// valuesOf returns the value of every code of a type of 9 to 16 bits.
func valuesOf(t lowp.Type) *[1 << 16]float32 {
	d := &decoders[t]
	d.once.Do(func() {
		d.values = new([1 << 16]float32)
		for code := range d.values {
			d.values[code] = round.Float32(t, uint64(code))
		}
	})
	return d.values
}

// Widen fills dst exactly, from a type that fits float32.
func Widen(dst []float32, from lowp.Type, src []byte) {
	switch f := format.Of(from); {
	case f.Packed:
		Widener(from).Nibbles(dst, src)
	case f.Bits <= 8:
		Widener(from).Bytes(dst, src)
	case from == lowp.F32:
		copy(dst, native.Slice[float32](src))
	case from == lowp.BF16:
		kernel.WidenBF16(dst, native.Slice[uint16](src))
	case from == lowp.F16:
		kernel.WidenF16(dst, native.Slice[uint16](src))
	case from == lowp.I16:
		kernel.WidenIntegers(dst, native.Slice[int16](src))
	case from == lowp.U16:
		kernel.WidenIntegers(dst, native.Slice[uint16](src))
	default:
		values := valuesOf(from)
		for i, code := range native.Slice[uint16](src)[:len(dst)] {
			dst[i] = values[code]
		}
	}
}

// WidenIntegers fills dst from integers of 32 or 64 bits, and reports whether that is surely exact.
func WidenIntegers(dst []float64, from lowp.Type, src []byte) (exact bool) {
	switch from {
	case lowp.I32:
		return toDoubles(dst, native.Slice[int32](src))
	case lowp.U32:
		return toDoubles(dst, native.Slice[uint32](src))
	case lowp.I64:
		return toDoubles(dst, native.Slice[int64](src))
	}
	return toDoubles(dst, native.Slice[uint64](src))
}

func toDoubles[T int32 | uint32 | int64 | uint64](dst []float64, src []T) (exact bool) {
	var magnitudes T
	for i, x := range src[:len(dst)] {
		dst[i] = float64(x)
		if x < 0 {
			x = ^x // one less than its magnitude, which cannot overflow
		}
		magnitudes |= x
	}
	return uint64(magnitudes) < 1<<53
}
