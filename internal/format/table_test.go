package format

import (
	"strings"
	"sync"
	"testing"
)

// forget empties the table after a test. Nothing outside this package could
// survive that, since others keep tables by ID.
func forget(t testing.TB) {
	t.Cleanup(func() {
		clear(table[FirstDefined:])
		defined = 0
	})
}

func TestReleasedIDsNeverMove(t *testing.T) {
	const released = "f64 f32 f16 bf16 e4m3 e5m2 e4m3fnuz e5m2fnuz hif8 e2m3 e3m2 e2m1 e1m2 e2m1x2 e1m2x2 e8m0 i8 u8 i16 u16 i32 u32 i64 u64"
	for i, name := range strings.Fields(released) {
		if got := Of(ID(i + 1)).Name; got != name {
			t.Errorf("type %d is %s, want %s", i+1, got, name)
		}
	}
}

func TestConcurrentDefinitionsFillTheTable(t *testing.T) {
	forget(t)
	const room = Capacity - int(FirstDefined)
	var ids [4][room - 1]ID
	var group sync.WaitGroup
	for g := range ids {
		group.Go(func() {
			for i := range ids[g] {
				facts := fn(3, 6, i-100)
				id, err := Define(facts)
				if ids[g][i] = id; err != nil || Of(id).Facts != facts {
					t.Errorf("definition %d gives %+v, %v", i, Of(id), err)
				}
			}
		})
	}
	group.Wait()
	if ids[0] != ids[1] || ids[0] != ids[2] || ids[0] != ids[3] {
		t.Error("one definition gave two types")
	}
	for _, c := range []struct {
		text string
		fits bool
	}{{"e3m0_finite", false}, {"e6m9_ieee", true}, {"e5m9_ieee", false}, {"e6m9_ieee", true}, {"e4m3_ieee", true}} {
		if _, err := Parse(c.text); (err == nil) != c.fits || err != nil && !strings.Contains(err.Error(), "224 types") {
			t.Errorf("%s gives %v", c.text, err)
		}
	}
}

// Every valid definition of up to 8 bits, at a few biases, has a text of its own.
func TestTextIsTheWholeDefinition(t *testing.T) {
	for i := range 7 * 9 * 16 * 5 * 4 {
		pick := func(n int) (choice int) { choice, i = i%n, i/n; return choice }
		f := Facts{Coding: Fields, Bits: 2 + pick(7), Mant: pick(9), Signed: pick(2) == 0, HasInf: pick(2) == 0}
		f.HasNegZero, f.Coding = pick(2) == 0 && f.Signed, f.Coding+Coding(pick(2))
		f.HighNaNs = []uint64{0, 1, 2, 3, 1<<f.Mant - 1}[pick(5)]
		if f.Bias = halfRange(max(f.ExponentBits(), 0)) + 1 - pick(4); f.check() != nil {
			continue
		}
		if back, err := parseFacts(f.text()); back != f || err != nil {
			t.Fatalf("%+v is written %s, and read as %+v (%v)", f, f.text(), back, err)
		}
		if id := named(f.text()); id != 0 && Of(id).Facts != f {
			t.Fatalf("%+v is written %s, which is another type's name", f, f.text())
		}
	}
}

func TestWithin(t *testing.T) {
	forget(t)
	types := []ID{E4M3, E5M2, E4M3FNUZ, E3M4, E4M3IEEE, E2M1, E1M2, E2M3, E3M2, I4, U4, I8, HiF8, E8M0}
	for _, text := range []string{"binary8p4ue", "binary8p8sf", "e3m0_finite"} {
		id, _ := Parse(text)
		types = append(types, id)
	}
	for _, outer := range types {
		g, has := Of(outer), map[float64]bool{}
		for code := range g.Mask() + 1 {
			has[g.Float64(code)] = true
		}
		for _, inner := range types {
			f, want := Of(inner), g.IEEELike()
			for code := range f.Mask() + 1 {
				want = want && (f.Decode(code).Class != Nonzero || has[f.Float64(code)])
			}
			if f.Within(g) != want {
				t.Errorf("%s within %s is %v", f.Name, g.Name, !want)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"e6m9_ieee", "ue5m3b-4_inf_nan1", "binary4p2sex2", "e99999999m1", "e1m9999999_ieee"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		forget(t)
		if id, err := Parse(text); err == nil {
			if back, err := Parse(Of(id).Name); back != id {
				t.Fatalf("%q is %s, which is parsed as %d (%v)", text, Of(id).Name, back, err)
			}
		}
	})
}
