package round

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
)

// exponent rounds anything but NaN to a format of powers of two with no sign and no zero, such as E8M0.
func (r *Rounder) exponent(x format.Number, noise Noise) (uint64, Flags) {
	f := r.to
	magnitude := r.mode.Quirks&lowp.E8M0Magnitude != 0
	var flags Flags
	switch {
	case x.Class == format.Zero:
		flags = Underflow | Inexact
	case x.Neg && magnitude:
		x.Neg = false
		code, more := r.exponent(x, noise)
		return code, more | Inexact
	case x.Neg:
		flags = Overflow | Inexact
	case x.Class == format.Inf:
		return r.infinity(false)
	case int(x.Exp) < f.Emin:
		return 0, Underflow | Inexact
	default:
		return r.power(x, noise)
	}
	if r.mode.Saturate || magnitude {
		return 0, flags
	}
	return f.NaN, flags
}

// power rounds a value that is at least the format's least.
func (r *Rounder) power(x format.Number, noise Noise) (uint64, Flags) {
	f, exp := r.to, int(x.Exp)
	code, flags := r.quantize(x, exp, uint64(exp+f.Bias-1), noise)
	if exp == f.Emin && flags != 0 && r.mode.Quirks&lowp.E8M0SubnormalUp != 0 {
		code = 1
	}
	if code > f.Max {
		return r.overflow(false)
	}
	return code, flags
}
