package layout_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
)

func TestPaddingLeavesGapsAndIsUndone(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		typ := byteMoveTypes.Draw(t, "type")
		rows, cols := rapid.IntRange(1, 20).Draw(t, "rows"), 2*rapid.IntRange(1, 9).Draw(t, "cols")
		p := layout.Padding{Bytes: typ.RowBytes(1) * rapid.IntRange(0, 5).Draw(t, "gap"), Rows: rapid.IntRange(0, 5).Draw(t, "period")}
		src, srcBytes := stridedTile(t, typ, rows, cols)
		groups := slices.Collect(slices.Chunk(srcBytes(), max(p.Rows, 1)*typ.RowBytes(cols)))
		want := bytes.Join(groups, make([]byte, p.Bytes))

		padded, err := p.Pack(src)
		if err != nil || !bytes.Equal(padded.Bytes(), want) {
			t.Fatalf("Pack is wrong: %v", err)
		}
		for i := range padded.Bytes() {
			padded.Bytes()[i] = 0xff
		}
		if err := p.PackInto(padded, src); err != nil || !bytes.Equal(padded.Bytes(), want) {
			t.Fatalf("PackInto is wrong: %v", err)
		}
		if back, err := p.Unpack(padded, rows, cols); err != nil || !bytes.Equal(back.Bytes(), srcBytes()) {
			t.Fatalf("Unpack is wrong: %v", err)
		}
		dst, dstBytes := stridedTile(t, typ, rows, cols)
		if err := p.UnpackInto(dst, padded); err != nil || !bytes.Equal(dstBytes(), srcBytes()) {
			t.Fatalf("UnpackInto is wrong: %v", err)
		}
	})
}

func TestPaddingIntoLongerRows(t *testing.T) {
	out := []uint8{9, 9, 9, 9, 9, 9}
	err := layout.Padding{Bytes: 1}.PackInto(lowp.MatrixOf(2, 3, out), lowp.MatrixOf(2, 2, []uint8{1, 2, 3, 4}))
	if want := []uint8{1, 2, 0, 3, 4, 0}; err != nil || !bytes.Equal(out, want) {
		t.Errorf("got %v, %v; want %v", out, err, want)
	}
}

func TestParsePadding(t *testing.T) {
	for text, want := range map[string]string{"16/4": "16/4", " 8 ": "8/1", "4 / 2": "4/2", "None": "none", "0": "none"} {
		if p, err := layout.ParsePadding(text); err != nil || p.String() != want {
			t.Errorf("%q: got %v, %v; want %s", text, p, err, want)
		}
	}
	for _, text := range []string{"", "/", "16/", "16/0", "-4", "4/2/1", "x"} {
		if _, err := layout.ParsePadding(text); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestPaddingRefusesBadTiles(t *testing.T) {
	f32 := func(rows, cols int) lowp.Matrix { return lowp.MatrixOf(rows, cols, make([]float32, 64)) }
	word, memory := layout.Padding{Bytes: 4}, make([]float32, 64)
	for name, c := range map[string]struct {
		padding      layout.Padding
		padded, tile lowp.Matrix
		want         error
	}{
		"no tile":         {word, f32(1, 5), lowp.Matrix{}, lowp.ErrType},
		"no memory":       {word, lowp.Matrix{}, f32(2, 2), lowp.ErrType},
		"other type":      {word, lowp.MatrixOf(1, 5, make([]uint8, 5)), f32(2, 2), lowp.ErrType},
		"too short":       {word, f32(1, 4), f32(2, 2), lowp.ErrShape},
		"too long":        {word, f32(1, 7), f32(2, 2), lowp.ErrShape},
		"strided":         {word, f32(2, 2).WithStride(3), f32(2, 2), lowp.ErrShape},
		"overlap":         {word, lowp.MatrixOf(1, 5, memory), lowp.MatrixOf(2, 2, memory), lowp.ErrOverlap},
		"splits elements": {layout.Padding{Bytes: 2}, f32(1, 5), f32(2, 2), lowp.ErrOption},
		"negative bytes":  {layout.Padding{Bytes: -4}, f32(1, 3), f32(2, 2), lowp.ErrOption},
		"negative rows":   {layout.Padding{Bytes: 4, Rows: -1}, f32(1, 5), f32(2, 2), lowp.ErrOption},
		"huge":            {layout.Padding{Bytes: math.MaxInt - 3}, f32(1, 5), f32(3, 2), lowp.ErrShape},
		"empty":           {word, f32(1, 0), f32(3, 0), nil},
	} {
		if err := c.padding.PackInto(c.padded, c.tile); !errors.Is(err, c.want) {
			t.Errorf("%s: PackInto: got %v, want %v", name, err, c.want)
		}
		if err := c.padding.UnpackInto(c.tile, c.padded); !errors.Is(err, c.want) {
			t.Errorf("%s: UnpackInto: got %v, want %v", name, err, c.want)
		}
	}
	for _, shape := range [][2]int{{-1, 2}, {2, -1}, {1 << 19, 1 << 19}} {
		if _, err := word.Unpack(f32(1, 5), shape[0], shape[1]); !errors.Is(err, lowp.ErrShape) {
			t.Errorf("Unpack to %v: got %v", shape, err)
		}
	}
}

func ExamplePadding() {
	tile := lowp.MatrixOf(4, 2, []int32{1, 2, 3, 4, 5, 6, 7, 8})
	p := layout.Padding{Bytes: 4, Rows: 2}
	stored, _ := p.Pack(tile)
	back, _ := p.Unpack(stored, 4, 2)
	fmt.Println(lowp.Elements[int32](stored))
	fmt.Println(lowp.Elements[int32](back))
	// Output:
	// [1 2 3 4 0 5 6 7 8] <nil>
	// [1 2 3 4 5 6 7 8] <nil>
}
