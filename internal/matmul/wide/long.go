package wide

import (
	"encoding/binary"
	"math"
	"math/bits"
)

const (
	leastExponent = -1074                     // of a float64's last bit
	longWords     = (2*(1024+1074)+64)/64 + 1 // hold 2^63 products of any two float64
)

// A longSum is a fixed-point accumulator for products of any finite float64, after Kulisch.
type longSum struct {
	totals [2][longWords]uint64 // of the positive and of the negative products, least word first
	used   bool
	part   Number
}

// unpack returns a finite x's magnitude as mant × 2^(shift+leastExponent).
func unpack(x float64) (mant uint64, shift uint) {
	raw := math.Float64bits(x) &^ (1 << 63)
	field := max(raw>>52, 1)
	return raw - (field-1)<<52, uint(field - 1)
}

func (s *longSum) add(x, y float64) {
	mantX, shiftX := unpack(x)
	mantY, shiftY := unpack(y)
	hi, lo := bits.Mul64(mantX, mantY)
	shift := (shiftX + shiftY) % 64
	total := s.totals[(math.Float64bits(x)^math.Float64bits(y))>>63][(shiftX+shiftY)/64:]
	var carry uint64
	total[0], carry = bits.Add64(total[0], lo<<shift, 0)
	total[1], carry = bits.Add64(total[1], hi<<shift|lo>>(64-shift), carry)
	total[2], carry = bits.Add64(total[2], hi>>(64-shift), carry)
	for i := 3; carry != 0; i++ {
		total[i], carry = bits.Add64(total[i], 0, carry)
	}
	s.used = true
}

// moveTo adds the sum to z, and sets it to zero.
func (s *longSum) moveTo(z *Number) {
	for negative, total := range &s.totals {
		var magnitude [8 * longWords]byte
		for i, word := range total {
			binary.BigEndian.PutUint64(magnitude[8*(longWords-1-i):], word)
		}
		if s.part.mant.SetBytes(magnitude[:]); negative == 1 {
			s.part.mant.Neg(&s.part.mant)
		}
		s.part.exp = 2 * leastExponent
		z.Add(&s.part)
	}
	s.totals, s.used = [2][longWords]uint64{}, false
}
