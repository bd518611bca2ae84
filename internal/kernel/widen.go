package kernel

import (
	"math"

	"github.com/x448/float16"
)

// Widener decodes codes of at most 8 bits whose values BF16 can hold.
type Widener struct {
	// planes has the low and the high byte of each BF16 value, 16 codes to a
	// segment, twice over. A segment is XORed with the one before it, but for
	// the first of each half.
	planes   [16][2][32]byte
	values   [256]float32
	shortcut widenShortcut
}

// Set tabulates a function from codes to values.
func (w *Widener) Set(value func(code byte) float32) {
	for code := range w.values {
		w.values[code] = value(byte(code))
		bits := math.Float32bits(w.values[code])
		if code%128 >= 16 {
			bits ^= math.Float32bits(w.values[code-16])
		}
		for i := range 2 {
			plane := &w.planes[code/16][i]
			plane[code%16] = byte(bits >> (16 + 8*i))
			plane[code%16+16] = plane[code%16]
		}
	}
	w.findShortcut()
}

// Value returns the value of one code.
func (w *Widener) Value(code byte) float32 { return w.values[code] }

// Values returns the value of every code.
func (w *Widener) Values() [256]float32 { return w.values }

// Bytes fills dst from codes that lie one to a byte.
func (w *Widener) Bytes(dst []float32, src []byte) {
	done := vectorLen(len(dst), 32)
	if done > 0 {
		w.bytesVector(dst, src[:done])
	}
	for i, code := range src[done:len(dst)] {
		dst[done+i] = w.values[code]
	}
}

// Nibbles fills dst from codes that lie two to a byte.
func (w *Widener) Nibbles(dst []float32, src []byte) {
	done := vectorLen(len(dst), 32)
	if done > 0 {
		widen4Vector(dst, src[:done/2], &w.planes)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = w.values[src[i/2]>>(i%2*4)&0xF]
	}
}

// WidenBF16 fills dst from BF16 codes. A NaN keeps only its sign.
func WidenBF16(dst []float32, src []uint16) {
	done := vectorLen(len(dst), 32)
	if done > 0 {
		widenBF16Vector(dst, src[:done])
	}
	for i, code := range src[done:len(dst)] {
		dst[done+i] = quiet(uint32(code) << 16)
	}
}

// WidenF16 fills dst from half codes. A NaN keeps only its sign.
func WidenF16(dst []float32, src []uint16) {
	done := vectorLen(len(dst), 32)
	if done > 0 {
		widenF16Vector(dst, src[:done])
	}
	for i, code := range src[done:len(dst)] {
		dst[done+i] = quiet(math.Float32bits(float16.Frombits(code).Float32()))
	}
}

func quiet(bits uint32) float32 {
	if bits&magnitudeMask > infinity {
		bits = bits&^magnitudeMask | quietNaN
	}
	return math.Float32frombits(bits)
}

// WidenF32 fills dst from src. What becomes of a NaN's bits is up to the machine.
func WidenF32(dst []float64, src []float32) {
	done := vectorLen(len(dst), 16)
	if done > 0 {
		widenF32Vector(dst, src[:done])
	}
	for i, x := range src[done:len(dst)] {
		dst[done+i] = float64(x)
	}
}
