package kernel

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/testing/prop"
)

// drawRows returns rows of noise, aligned to cache lines or not, with spare bytes after them.
func drawRows(t *rapid.T, rows, width int) Rows {
	skew := rapid.SampledFrom([]int{0, 0, 0, 1, 32})
	pitch := (width+63)&^63 + skew.Draw(t, "gap")
	data := make([]byte, rows*pitch+256)
	_, _ = rand.NewChaCha8([32]byte{rapid.Byte().Draw(t, "seed")}).Read(data)
	return Rows{data[int(-native.Address(data)%64)+skew.Draw(t, "offset"):], pitch}
}

func atEachLevel(t *testing.T, property func(*rapid.T)) {
	Each(func(*CPU) { prop.Check(t, property) })
}

func (r Rows) clone() Rows { return Rows{bytes.Clone(r.Data), r.Pitch} }

func TestMoveRows(t *testing.T) {
	atEachLevel(t, func(t *rapid.T) {
		rows, width := rapid.IntRange(1, 9).Draw(t, "rows"), rapid.SampledFrom([]int{1, 2, 3, 4, 8, 16, 32, 64, 192, 4096, 4160}).Draw(t, "width")
		dst, src := drawRows(t, rows, width), drawRows(t, rows, width)
		want := dst.clone()
		for i := range rows {
			copy(want.from(i, 0).Data[:width], src.from(i, 0).Data)
		}
		MoveRows(dst, src, rows, width, rapid.Bool().Draw(t, "stream"))
		MoveFence()
		if !bytes.Equal(dst.Data, want.Data) {
			t.Fatal("wrong bytes")
		}
	})
}

func TestMoveTransposed(t *testing.T) {
	atEachLevel(t, func(t *rapid.T) {
		rows, cols := rapid.IntRange(1, 70).Draw(t, "rows"), rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(127, 270)).Draw(t, "cols")
		size := rapid.SampledFrom([]int{32, 64, 32, 1, 2, 4, 6, 16}).Draw(t, "size")
		dst, src := drawRows(t, cols, rows*size), drawRows(t, rows, cols*size)
		want := dst.clone()
		for i := range rows {
			for j := range cols {
				copy(want.from(j, i*size).Data[:size], src.from(i, j*size).Data)
			}
		}
		MoveTransposed(dst, src, rows, cols, size, rapid.Bool().Draw(t, "stream"))
		MoveFence()
		if !bytes.Equal(dst.Data, want.Data) {
			t.Fatal("wrong bytes")
		}
	})
}

func TestMoveTile(t *testing.T) {
	atEachLevel(t, func(t *rapid.T) {
		bits := rapid.SampledFrom([]int{4, 8, 16, 32, 64}).Draw(t, "bits")
		side, squares := 256/bits, rapid.IntRange(1, 5)
		rows, cols := side*squares.Draw(t, "rows"), side*squares.Draw(t, "cols")
		dst, src := drawRows(t, cols, rows*bits/8), drawRows(t, rows, cols*bits/8)
		want := dst.clone()
		for i := range rows {
			for j := range cols {
				code := native.Load(bytes.Clone(src.from(i, j*bits/8).Data[:8]), bits, j%max(8/bits, 1))
				cell := want.from(j, i*bits/8).Data[:8]
				aligned := bytes.Clone(cell)
				native.Store(aligned, bits, i%max(8/bits, 1), code)
				copy(cell, aligned)
			}
		}
		MoveTile(dst, src, rows, cols, bits, drawRows(t, 3, 1))
		if !bytes.Equal(dst.Data, want.Data) {
			t.Fatal("wrong bytes")
		}
	})
}

func TestSwapNibblesTwin(t *testing.T) {
	a, b := make([]byte, 1<<16), make([]byte, 1<<16)
	for i := range a {
		a[i], b[i] = byte(i), byte(i>>8)
	}
	wantA, wantB := bytes.Clone(a), bytes.Clone(b)
	swapNibblesGo(wantA, wantB)
	if !Has(AVX2) {
		t.Skip("no vector kernel")
	}
	swapNibblesAVX2(&a[0], &b[0], len(a))
	if !bytes.Equal(a, wantA) || !bytes.Equal(b, wantB) {
		t.Fatal("the kernel and its twin differ")
	}
}
