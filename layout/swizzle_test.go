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

func mustSwizzle(t testing.TB, text string) layout.Swizzle {
	t.Helper()
	s, err := layout.ParseSwizzle(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// swizzleByBits is the definition, a bit at a time.
func swizzleByBits(steps [][3]int, x int) int {
	for _, step := range steps {
		b, m, s := step[0], step[1], step[2]
		before := x
		for i := range b {
			from := m + max(s, 0) + i
			if before&(1<<from) != 0 {
				x ^= 1 << (from - s)
			}
		}
	}
	return x
}

// stridedTile returns a matrix of random bytes, perhaps with gaps between its rows, and those rows alone.
func stridedTile(t *rapid.T, typ lowp.Type, rows, cols int) (m lowp.Matrix, rowOrder func() []byte) {
	parent, err := lowp.NewMatrix(typ, rows, cols+2*rapid.IntRange(0, 2).Draw(t, "gap"))
	if err != nil {
		t.Fatal(err)
	}
	state := rapid.Uint32().Draw(t, "seed")
	for i := range parent.Bytes() {
		state = state*1664525 + 1013904223
		parent.Bytes()[i] = byte(state >> 24)
	}
	before := slices.Clone(parent.Bytes())
	width, pitch := typ.RowBytes(cols), typ.RowBytes(parent.Cols())
	return parent.Sub(0, 0, rows, cols), func() (flat []byte) {
		for r := range rows {
			row := parent.Bytes()[r*pitch:][:pitch]
			if !bytes.Equal(row[width:], before[r*pitch:][width:pitch]) {
				t.Fatalf("the gap after row %d was written", r)
			}
			flat = append(flat, row[:width]...)
		}
		return flat
	}
}

var byteMoveTypes = rapid.SampledFrom([]lowp.Type{lowp.E2M1x2, lowp.E4M3, lowp.BF16, lowp.F32, lowp.F64})

func TestSwizzleKnownOffsets(t *testing.T) {
	for _, c := range []struct {
		swizzle  string
		from, to int
	}{
		{"3,4,3", 128, 144}, {"3,4,3", 1008, 896}, {"3,4,3", 1024, 1024}, {"3,4", 1008, 896},
		{"<3,4,4>", 256, 272}, {"Swizzle<3, 4, 4>", 2032, 1920}, {"1,5,4", 512, 544}, {"2,0,-3", 3, 27},
		{"0,4,3", 1008, 1008}, {"none", 77, 77},
		{"<1,6,-2>+<1,6,2>", 64, 256}, {"<1,6,2> + <1,6,-2>", 64, 320},
	} {
		if got := mustSwizzle(t, c.swizzle).Offset(c.from); got != c.to {
			t.Errorf("%s moves %d to %d, want %d", c.swizzle, c.from, got, c.to)
		}
	}
}

func TestSwizzleMovesTilesByItsDefinition(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		typ := byteMoveTypes.Draw(t, "type")
		var s layout.Swizzle
		var steps [][3]int
		for range rapid.IntRange(0, 3).Draw(t, "steps") {
			b := rapid.IntRange(1, 3).Draw(t, "B")
			m := int(math.Log2(float64(typ.RowBytes(1)))) + rapid.IntRange(0, 2).Draw(t, "M")
			shift := (b + rapid.IntRange(0, 1).Draw(t, "S")) * rapid.SampledFrom([]int{1, -1}).Draw(t, "sign")
			step, err := layout.NewSwizzle(b, m, shift)
			if err != nil {
				t.Fatal(err)
			}
			s, steps = s.Then(step), append(steps, [3]int{b, m, shift})
		}
		if parsed, err := layout.ParseSwizzle(s.String()); err != nil || !slices.Equal(parsed.Steps(), steps) {
			t.Fatalf("%v parses as %v, %v", steps, parsed, err)
		}
		cols := 2 * rapid.IntRange(1, 32).Draw(t, "cols")
		rows := rapid.IntRange(1, 3).Draw(t, "rows")
		for rows*typ.RowBytes(cols)%s.Span() != 0 {
			rows *= 2
		}
		src, srcBytes := stridedTile(t, typ, rows, cols)
		want := make([]byte, len(srcBytes()))
		for i, b := range srcBytes() {
			want[swizzleByBits(steps, i)] = b
		}
		dst, dstBytes := stridedTile(t, typ, rows, cols)
		if err := s.PackInto(dst, src); err != nil || !bytes.Equal(dstBytes(), want) {
			t.Fatalf("PackInto is wrong: %v", err)
		}
		dense, err := s.Pack(src)
		if err != nil || !bytes.Equal(dense.Bytes(), want) {
			t.Fatalf("Pack is wrong: %v", err)
		}
		if back, err := s.Unpack(dense); err != nil || !bytes.Equal(back.Bytes(), srcBytes()) {
			t.Fatalf("Unpack is wrong: %v", err)
		}
		if err := s.UnpackInto(dst, dense); err != nil || !bytes.Equal(dstBytes(), srcBytes()) {
			t.Fatalf("UnpackInto is wrong: %v", err)
		}
	})
}

func TestBadSwizzles(t *testing.T) {
	for _, bms := range [][3]int{{-1, 0, 3}, {1, -1, 3}, {3, 4, 2}, {3, 4, -2}, {3, 25, 3}, {0, 0, math.MinInt}, {1, math.MaxInt, 1}, {math.MaxInt, 2, math.MaxInt}} {
		if _, err := layout.NewSwizzle(bms[0], bms[1], bms[2]); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%v: got %v", bms, err)
		}
	}
	for _, text := range []string{"", "3", "<3,4,3", "3,4,3,1", "3,4,3+", "a,b,c", "3,4,2", "1,1,99999999999999999999"} {
		if _, err := layout.ParseSwizzle(text); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestSwizzleRefusesBadTiles(t *testing.T) {
	f32 := func(rows, cols int) lowp.Matrix { return lowp.MatrixOf(rows, cols, make([]float32, 256)) }
	packed := func() lowp.Matrix { return lowp.MatrixOfBytes(lowp.E2M1x2, 8, 31, make([]byte, 128)) }
	same := f32(8, 32)
	for name, c := range map[string]struct {
		swizzle  string
		dst, src lowp.Matrix
		want     error
	}{
		"no src":          {"3,4,3", f32(8, 32), lowp.Matrix{}, lowp.ErrType},
		"no dst":          {"3,4,3", lowp.Matrix{}, f32(8, 32), lowp.ErrType},
		"other type":      {"3,4,3", lowp.MatrixOf(8, 32, make([]int32, 256)), f32(8, 32), lowp.ErrType},
		"other shape":     {"3,4,3", f32(32, 8), f32(8, 32), lowp.ErrShape},
		"in place":        {"3,4,3", same, same, lowp.ErrOverlap},
		"part of a block": {"3,4,3", f32(3, 8), f32(3, 8), lowp.ErrShape},
		"splits elements": {"1,1,3", f32(8, 32), f32(8, 32), lowp.ErrOption},
		"half a byte":     {"3,4,3", packed(), packed(), lowp.ErrShape},
		"empty":           {"3,4,3", f32(0, 32), f32(0, 32), nil},
	} {
		if err := mustSwizzle(t, c.swizzle).PackInto(c.dst, c.src); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func BenchmarkSwizzle(b *testing.B) {
	s := mustSwizzle(b, "3,4,3")
	src, dst := lowp.MatrixOf(256, 64, make([]uint16, 256*64)), lowp.MatrixOf(256, 64, make([]uint16, 256*64))
	b.SetBytes(int64(len(src.Bytes())))
	for b.Loop() {
		if err := s.PackInto(dst, src); err != nil {
			b.Fatal(err)
		}
	}
}

func ExampleSwizzle() {
	tile := lowp.MatrixOf(4, 4, []int32{0, 1, 2, 3, 10, 11, 12, 13, 20, 21, 22, 23, 30, 31, 32, 33})
	s, _ := layout.NewSwizzle(2, 2, 2) // XOR the column of each 4-byte element with its row
	stored, _ := s.Pack(tile)
	back, _ := s.Unpack(stored)
	fmt.Println(lowp.Elements[int32](stored))
	fmt.Println(lowp.Elements[int32](back))
	// Output:
	// [0 1 2 3 11 10 13 12 22 23 20 21 33 32 31 30] <nil>
	// [0 1 2 3 10 11 12 13 20 21 22 23 30 31 32 33] <nil>
}
