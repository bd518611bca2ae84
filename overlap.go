package lowp

import "github.com/lowp/lowp/internal/format/native"

// extent is where the rows of a valid matrix lie, in bytes.
type extent struct{ start, end, pitch, width uint64 }

func (m Matrix) extent() extent {
	size, err := m.span()
	if err != nil {
		return extent{}
	}
	start := uint64(native.Address(m.data)) + uint64(m.offset)
	return extent{start, start + uint64(size), uint64(m.typ.RowBytes(m.stride)), uint64(m.typ.RowBytes(m.cols))}
}

// touches reports whether a row of e has a byte in [lo, hi).
func (e extent) touches(lo, hi uint64) bool {
	first := e.start // of the first row that ends after lo
	if lo >= e.start+e.width {
		first += ((lo-e.start-e.width)/e.pitch + 1) * e.pitch
	}
	return first < min(hi, e.end)
}

// Overlaps reports whether a byte holds an element of both m and n. Views that
// only interleave, such as the two halves of a matrix, do not overlap.
func (m Matrix) Overlaps(n Matrix) bool {
	if m.handle != n.handle || m.handle == nil && !native.Overlap(m.data, n.data) {
		return false
	}
	a, b := m.extent(), n.extent()
	if max(a.start, b.start) >= min(a.end, b.end) {
		return false
	}
	for row := a.start; row < a.end; row += a.pitch {
		if b.touches(row, row+a.width) {
			return true
		}
	}
	return false
}
