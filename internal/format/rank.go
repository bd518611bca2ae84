package format

const zeroRank = 1 << 63 // of a float with a sign

// Rank numbers the values of a format in ascending order, so that neighbours
// differ by one. Both zeros have the same rank, and that of a NaN means nothing.
func (f *Format) Rank(code uint64) uint64 {
	code &= f.Mask()
	mag := code &^ f.Sign
	switch {
	case !f.Signed || f.Integer():
		return code ^ f.Sign
	case f.Coding == Tapered:
		mag = uint64(taperedRanks[mag])
	}
	if code&f.Sign != 0 {
		return zeroRank - mag
	}
	return zeroRank + mag
}

// Ranks returns the ranks of the least and the greatest value, infinities included.
func (f *Format) Ranks() (first, last uint64) {
	last = f.Rank(max(f.Max, f.Inf))
	if !f.Signed || f.Integer() {
		return 0, last
	}
	return zeroRank - (last - zeroRank), last
}

// AtRank is the inverse of Rank. Of two zeros it gives +0.
func (f *Format) AtRank(rank uint64) uint64 {
	if !f.Signed || f.Integer() {
		return rank ^ f.Sign
	}
	sign, mag := uint64(0), rank-zeroRank
	if rank < zeroRank {
		sign, mag = f.Sign, -mag
	}
	if f.Coding == Tapered {
		mag = uint64(taperedCodes[mag])
	}
	return sign | mag
}

// Next returns the code of the next value above or below, as IEEE 754's nextUp and
// nextDown do. If there is none it returns the code itself and false.
func (f *Format) Next(code uint64, up bool) (uint64, bool) {
	first, last := f.Ranks()
	switch rank := f.Rank(code); {
	case f.Decode(code).Class == NaN, up && rank == last, !up && rank == first:
		return code, false
	case !up:
		return f.AtRank(rank - 1), true
	case f.HasNegZero && rank+1 == zeroRank:
		return f.Sign, true
	default:
		return f.AtRank(rank + 1), true
	}
}
