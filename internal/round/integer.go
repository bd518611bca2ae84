package round

import (
	"math"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
)

// integer rounds anything but NaN to an integer type.
func (r *Rounder) integer(x format.Number, noise Noise) (uint64, Flags) {
	f := r.to
	// The magnitude at x's end of the range is also the code of that end.
	limit := f.Max
	if x.Neg {
		limit = f.Sign
	}
	switch x.Class {
	case format.Zero:
		return 0, 0
	case format.Inf:
		if r.mode.Quirks&lowp.InfLowBits != 0 && !r.mode.Saturate && f.Bits <= 16 {
			if limit = f.Mask(); x.Neg {
				limit = 0
			}
		}
		return limit, Overflow | Inexact
	}
	n, flags := r.quantize(x, 0, 0, noise)
	carriedOut := x.Exp == 63 && x.Hi == math.MaxUint64 && n == 0
	if x.Exp > 63 || carriedOut || n > limit {
		if flags = Overflow | Inexact; r.mode.Saturate {
			return limit, flags
		}
	}
	if x.Neg {
		n = -n
	}
	return n & f.Mask(), flags
}
