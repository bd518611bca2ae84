package round

import "github.com/lowp/lowp"

// overflow returns the result of a finite value beyond a float format's range.
func (r *Rounder) overflow(neg bool) (uint64, Flags) {
	code, _ := r.infinity(neg)
	switch rounding := r.mode.Rounding; {
	case rounding == lowp.TowardZero, rounding == lowp.Up && neg, rounding == lowp.Down && !neg,
		rounding == lowp.ToOdd && r.mode.Quirks&lowp.OddStopsAtMax != 0:
		code = r.end(neg)
	}
	return code, Overflow | Inexact
}

// infinity returns the result of an infinity in a float format.
func (r *Rounder) infinity(neg bool) (uint64, Flags) {
	switch f := r.to; {
	case r.mode.Saturate:
	case f.HasInf && (f.Signed || !neg):
		return r.signed(f.Inf, neg), 0
	case f.NaN != 0:
		return r.signed(f.NaN, neg), Overflow | Inexact
	}
	return r.end(neg), Overflow | Inexact
}

// end returns one end of the finite range.
func (r *Rounder) end(neg bool) uint64 {
	if neg {
		return r.to.Lowest()
	}
	return r.to.Max
}

// nan returns the result of a NaN.
func (r *Rounder) nan(neg bool) uint64 {
	f, policy := r.to, r.mode.NaN
	switch {
	case f.Integer() && r.mode.Quirks&lowp.NaNTopBit != 0:
		return 1 << (f.Bits - 1)
	case f.Integer() || policy == lowp.NaNToZero:
		return 0
	case f.NaN != 0 && f.HighNaNs == 0: // the one NaN is in place of -0
		return f.NaN
	case policy == lowp.NaNAllOnes || policy == lowp.NaNSignedAllOnes:
		ones := f.Mask() &^ f.Sign
		if f.NaN == 0 {
			ones = f.Max
		}
		return r.signed(ones, neg && policy == lowp.NaNSignedAllOnes)
	case f.NaN != 0:
		return r.signed(f.NaN, neg)
	case policy == lowp.NaNOppositeZero:
		return r.signed(0, !neg)
	}
	return 0
}
