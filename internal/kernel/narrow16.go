package kernel

import (
	"math"

	"github.com/x448/float16"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
)

const everyHalf = 0x00010001

// Narrower16 rounds float32 to BF16 or half.
type Narrower16 struct {
	words [7]uint32
	half  bool
}

// The words of a Narrower16. The first three have their code twice.
const (
	limit16 = iota // the largest magnitude code of a number
	nanPositive16
	nanNegative16
	addPositive // what rounding adds to the dropped bits of a positive value
	addNegative
	addLast   // 1 if it adds the last kept bit as well
	keepStick // that bit, if it is to be set by any dropped one
)

// addends16 has each rounding's words from addPositive on.
var addends16 = [...][4]uint32{
	lowp.NearestEven: {0x7FFF, 0x7FFF, 1, 0},
	lowp.NearestAway: {0x8000, 0x8000, 0, 0},
	lowp.TowardZero:  {0, 0, 0, 0},
	lowp.Up:          {0xFFFF, 0, 0, 0},
	lowp.Down:        {0, 0xFFFF, 0, 0},
	lowp.ToOdd:       {0, 0, 0, 1 << 16},
}

// NewNarrower16 takes the codes that a positive and a negative NaN become. It reports
// false for any other type, and for a rounding that it lacks. ToOdd stops at the largest value.
func NewNarrower16(to lowp.Type, rounding lowp.Rounding, saturate bool, nan [2]uint64) (Narrower16, bool) {
	served := to == lowp.F16 && rounding == lowp.NearestEven || to == lowp.BF16 && rounding >= lowp.NearestEven && rounding <= lowp.ToOdd
	if !served {
		return Narrower16{}, false
	}
	n := Narrower16{half: to == lowp.F16}
	w, f := &n.words, format.Of(to)
	w[limit16] = uint32(f.Inf) * everyHalf
	if saturate {
		w[limit16] = uint32(f.Max) * everyHalf
	}
	w[nanPositive16], w[nanNegative16] = uint32(nan[0])*everyHalf, uint32(nan[1])*everyHalf
	copy(w[addPositive:], addends16[rounding][:])
	return n, true
}

// Narrow writes the code of each element of src.
func (n *Narrower16) Narrow(dst []uint16, src []float32) {
	done := vectorLen(len(src), 16)
	if done > 0 && n.half {
		narrowF16Vector(dst[:done], src, &n.words)
	} else if done > 0 {
		narrowBF16Vector(dst[:done], src, &n.words)
	}
	for i := done; i < len(src); i++ {
		dst[i] = n.code(src[i])
	}
}

func (n *Narrower16) code(x float32) uint16 {
	w, bits := &n.words, math.Float32bits(x)
	a, sign := bits&magnitudeMask, bits>>31
	var code uint16
	switch {
	case a > infinity:
		return uint16(w[nanPositive16+sign])
	case n.half:
		code = float16.Fromfloat32(math.Float32frombits(a)).Bits()
	default:
		code = uint16((a + w[addPositive+sign] + a>>16&w[addLast] | (a&0xFFFF+0xFFFF)&w[keepStick]) >> 16)
	}
	return min(code, uint16(w[limit16])) | uint16(sign)<<15
}
