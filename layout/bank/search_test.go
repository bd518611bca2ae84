package bank_test

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/layout/bank"
)

func TestSearchFindsTheTextbookFixes(t *testing.T) {
	rows, column := write(4, 32, func(l int) int { return 4 * l }), read(4, 32, func(l int) int { return 128 * l })
	p := bank.Pattern{Accesses: []bank.Access{rows, column}, RowBytes: 128}
	fix := must(bank.NVIDIA.Search(p))
	if fix.Swizzle.String() != "<5,2,5>" || fix.Padding != (layout.Padding{Bytes: 4, Rows: 1}) {
		t.Errorf("a transpose: got %+v", fix)
	}
	if !p.Accesses[0].Write {
		t.Error("Search reordered the caller's accesses")
	}
	p.RowBytes = 0
	if fix := must(bank.NVIDIA.Search(p)); fix.Swizzle.String() != "<5,2,5>" || !fix.Padding.IsZero() {
		t.Errorf("with no row length: got %+v", fix)
	}
}

func TestEveryFixWorks(t *testing.T) {
	found := 0
	prop.Check(t, func(t *rapid.T) {
		target := rapid.SampledFrom([]bank.Target{bank.GFX942, bank.GFX950, bank.NVIDIA}).Draw(t, "target")
		bytes, rows := 1<<rapid.IntRange(0, 4).Draw(t, "width"), 1<<rapid.IntRange(1, 5).Draw(t, "rows")
		pitch := bytes * (target.Lanes()/rows + 8*rapid.IntRange(0, 8).Draw(t, "pitch"))
		p := bank.Pattern{RowBytes: pitch, Accesses: []bank.Access{read(bytes, target.Lanes(), func(l int) int { return l%rows*pitch + l/rows*bytes })}}
		fix := must(target.Search(p))
		if plain := must(target.Count(p.Accesses...)); fix.Needed != (plain.Conflicts > 0) {
			t.Fatalf("%+v for %+v", fix, plain)
		}
		for _, placement := range []bank.Placement{{Swizzle: fix.Swizzle}, {Padding: fix.Padding}} {
			if placement.String() == "plain" {
				continue
			}
			found++
			if cost := must(target.Count(must(p.Place(placement))...)); cost.Conflicts+cost.Split != 0 {
				t.Fatalf("%v leaves %+v", placement, cost)
			}
		}
	})
	if found < 20 {
		t.Errorf("only %d fixes were tried", found)
	}
}

func TestPlace(t *testing.T) {
	p := bank.Pattern{RowBytes: 128, Accesses: []bank.Access{{Bytes: 16, Addresses: []int{0, bank.Inactive, 128, 272}}}}
	placed := must(p.Place(bank.Placement{Swizzle: swizzle("3,4,3"), Padding: layout.Padding{Bytes: 32, Rows: 2}}))
	if got, want := placed[0].Addresses, []int{0, bank.Inactive, 144, 336}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	placed = must(p.Place(bank.Placement{Swizzle: swizzle("1,7,-5")}))
	if got := placed[0].Addresses[2]; got != 4224 {
		t.Errorf("past the last address: got %d, want 4224", got)
	}
}

func TestBadPatterns(t *testing.T) {
	one := []bank.Access{{Bytes: 4, Addresses: []int{256}}}
	for i, c := range []struct {
		pattern bank.Pattern
		want    error
	}{
		{bank.Pattern{Accesses: one}, lowp.ErrOption},
		{bank.Pattern{Accesses: one, Rows: 4}, lowp.ErrShape},
		{bank.Pattern{Accesses: one, Rows: 2, RowBytes: 128}, lowp.ErrShape},
		{bank.Pattern{Accesses: one, RowBytes: -1}, lowp.ErrShape},
		{bank.Pattern{Accesses: one, Rows: math.MaxInt, RowBytes: math.MaxInt}, lowp.ErrShape},
		{bank.Pattern{Accesses: one, RowBytes: 258}, lowp.ErrOption}, // the gap falls inside the word
		{bank.Pattern{Accesses: []bank.Access{{Bytes: 4, Addresses: []int{-2}}}}, lowp.ErrValue},
		{bank.Pattern{Accesses: []bank.Access{{Bytes: math.MaxInt, Addresses: []int{4}}}}, lowp.ErrValue},
	} {
		if _, err := c.pattern.Place(bank.Placement{Padding: layout.Padding{Bytes: 4}}); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
}

func TestFixesTravelAsJSON(t *testing.T) {
	type saved struct {
		Target bank.Target
		bank.Placement
	}
	const text = `{"Target":"gfx942","Swizzle":"\u003c1,6,-2\u003e+\u003c1,6,2\u003e","Padding":"32/4"}`
	var s saved
	if err := json.Unmarshal([]byte(text), &s); err != nil || s.Target != bank.GFX942 || s.Swizzle.Offset(64) != 256 || s.Padding.Rows != 4 {
		t.Errorf("read %+v, %v", s, err)
	}
	if again := string(must(json.Marshal(s))); again != text {
		t.Errorf("wrote %s", again)
	}
	for _, bad := range []saved{{}, {bank.NVIDIA, bank.Placement{Padding: layout.Padding{Bytes: -4}}}} {
		if _, err := json.Marshal(bad); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%+v: %v", bad, err)
		}
	}
}
