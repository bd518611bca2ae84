// Package inplace has the one rule on overlap for operations that may write over their input.
package inplace

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

// Clash reports whether two valid matrices overlap without being the same
// elements of the same memory, read as types of the same size.
func Clash(dst, src lowp.Matrix) bool { return dst.Overlaps(src) && placeOf(dst) != placeOf(src) }

// place is where a matrix lies. Two that overlap have the same handle, if any.
type place struct {
	address                          uintptr
	offset, rows, cols, stride, bits int
}

func placeOf(m lowp.Matrix) place {
	_, offset := m.Handle()
	p := place{native.Address(m.Bytes()), offset, m.Rows(), m.Cols(), m.Stride(), m.Type().StorageBits()}
	if p.rows == 1 {
		p.stride = 0
	}
	return p
}
