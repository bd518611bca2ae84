package layout

import (
	"context"
	"encoding/binary"

	"github.com/lowp/lowp"
)

// Moves copy whole bytes. An image whose codes straddle bytes, or part from their
// neighbours in a byte, is made by way of one that has a byte for each code.

// bytewise returns the same layout for a byte to each code.
func (l Layout) bytewise() Layout {
	l.typ, l.denseBits = lowp.U8, 0
	return l
}

// asBytes views one-byte codes as U8.
func asBytes(m lowp.Matrix) lowp.Matrix {
	return lowp.MatrixOfBytes(lowp.U8, m.Rows(), m.Cols(), m.Bytes()).WithStride(m.Stride())
}

func (l Layout) packDense(ctx context.Context, dst, src lowp.Matrix) error {
	src, err := asType(ctx, l.typ.Unpacked(), src)
	if err != nil {
		return err
	}
	wide, err := filled(lowp.U8, 1, l.Len(), func(m lowp.Matrix) error { return l.bytewise().PackIntoContext(ctx, m, asBytes(src)) })
	if err != nil {
		return err
	}
	return eachEight(ctx, dst.Bytes(), wide.Bytes(), l.denseBits, toStore)
}

func (l Layout) unpackDense(ctx context.Context, dst, src lowp.Matrix) error {
	wide, err := filled(lowp.U8, 1, l.Len(), func(m lowp.Matrix) error { return eachEight(ctx, src.Bytes(), m.Bytes(), l.denseBits, fromStore) })
	if err != nil {
		return err
	}
	return writeAs(ctx, l.typ.Unpacked(), dst, func(m lowp.Matrix) error { return l.bytewise().UnpackIntoContext(ctx, asBytes(m), wide) })
}

// eachEight moves codes between wide, which has one to a byte, and dense, a
// little-endian stream of so many bits for each. Eight codes are whole bytes in both.
func eachEight(ctx context.Context, dense, wide []byte, bits int, dir direction) error {
	for b := range begin(ctx, len(wide)).boxes([2]int{1, len(wide)}) {
		for at := b.start[colAxis]; at < b.end[colAxis]; at += 8 {
			if group := dense[at/8*bits:]; dir == toStore {
				storeLow(group, closeGaps(loadLow(wide[at:]), bits))
			} else {
				storeLow(wide[at:], openGaps(loadLow(group), bits))
			}
		}
	}
	return ctx.Err()
}

// loadLow reads a little-endian word, or as much of one as b has.
func loadLow(b []byte) uint64 {
	if len(b) < 8 {
		var word [8]byte
		copy(word[:], b)
		b = word[:]
	}
	return binary.LittleEndian.Uint64(b)
}

// storeLow is the inverse of loadLow.
func storeLow(b []byte, x uint64) {
	if len(b) >= 8 {
		binary.LittleEndian.PutUint64(b, x)
		return
	}
	for i := range b {
		b[i] = byte(x >> (8 * i))
	}
}

// closeGaps joins the low bits of eight bytes: in pairs, then in fours, then all.
func closeGaps(x uint64, bits int) uint64 {
	one, two, four := gapMasks(bits)
	x = x&one | x>>8&one<<bits
	x = x&two | x>>16&two<<(2*bits)
	return x&four | x>>32&four<<(4*bits)
}

// openGaps is the inverse of closeGaps. It ignores the bits past the eighth code.
func openGaps(x uint64, bits int) uint64 {
	one, two, four := gapMasks(bits)
	x = x&four | x>>(4*bits)&four<<32
	x = x&two | x>>(2*bits)&two<<16
	return x&one | x>>bits&one<<8
}

// gapMasks returns masks of one code in each 16 bits, two in each 32, and four in all.
func gapMasks(bits int) (one, two, four uint64) {
	return (1<<bits - 1) * 0x0001000100010001, (1<<(2*bits) - 1) * 0x0000000100000001, 1<<(4*bits) - 1
}
