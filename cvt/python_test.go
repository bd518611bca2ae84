package cvt_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/testing/oracle"
)

// A reference is a line from testdata/reference.py. Its numbers are float64 bits.
type reference struct {
	Type                     string
	X, Values, Codes, Limits []uint64
	Rounding                 lowp.Rounding
	Saturate                 bool
}

// TestEqualsMLDtypesAndGfloat defines most of P3109's formats, so it runs in a process of its own.
func TestEqualsMLDtypesAndGfloat(t *testing.T) {
	python := os.Getenv("LOWP_PYTHON")
	if python == "" {
		t.Skip("set LOWP_PYTHON to an interpreter with ml_dtypes and gfloat")
	}
	if alone := "-test.run=^" + t.Name() + "$"; !slices.Contains(os.Args, alone) {
		out, err := exec.CommandContext(t.Context(), os.Args[0], alone, "-test.v").CombinedOutput()
		if t.Logf("%s", out); err != nil {
			t.Fatal(err)
		}
		return
	}
	script := exec.CommandContext(t.Context(), python, "testdata/reference.py")
	script.Stderr = os.Stderr
	out, err := script.Output()
	if err != nil {
		t.Fatal(err)
	}
	types, results := map[lowp.Type]bool{}, 0
	for line := range bytes.Lines(out) {
		var r reference
		if err := json.Unmarshal(line, &r); err != nil {
			t.Fatal(err)
		}
		typ, err := lowp.ParseType(r.Type)
		if err != nil {
			t.Fatal(err)
		}
		r.check(t, typ)
		types[typ], results = true, results+len(r.Values)+len(r.Codes)
	}
	if t.Logf("%d results in %d types", results, len(types)); len(types) < 120 {
		t.Error("the script gave too few types")
	}
}

func (r reference) check(t *testing.T, typ lowp.Type) {
	same := func(got float64, want uint64) bool {
		return math.Float64bits(got) == want || math.IsNaN(got) && math.IsNaN(math.Float64frombits(want))
	}
	l := typ.Limits()
	limits := []float64{l.Min, l.Max, l.SmallestNormal, l.SmallestNonzero, l.Epsilon, float64(l.MinExp), float64(l.MaxExp)}
	if r.Limits != nil && !slices.EqualFunc(limits, r.Limits, same) {
		t.Errorf("%s has the limits %v, want those with the bits %x", r.Type, limits, r.Limits)
	}
	if r.X == nil {
		eachPath(func(path string, run converter) {
			codes := make([]uint64, 256)
			for i := range codes {
				codes[i] = uint64(i % max(len(r.Values), 1))
			}
			got := converted(t, lowp.F64, typ, codes, usual, run)
			for code, want := range r.Values {
				if !same(math.Float64frombits(got[code]), want) {
					t.Fatalf("%s: %s's code %#x is %v, want %v", path, r.Type, code, math.Float64frombits(got[code]), math.Float64frombits(want))
				}
			}
		})
		return
	}
	mode, singles := lowp.Mode{Rounding: r.Rounding, Saturate: r.Saturate}, make([]uint64, len(r.X))
	if r.Codes != nil {
		mode, _ = cvt.MLDtypes.Mode(typ, lowp.F32)
	}
	for i, x := range r.X {
		singles[i] = oracle.Round(lowp.F32, oracle.Of(math.Float64frombits(x)), usual)
	}
	eachPath(func(path string, run converter) {
		for i, code := range converted(t, typ.Packed(), lowp.F32, singles, mode, run) {
			if r.Codes != nil && !same(float64(code), r.Codes[i]) || r.Values != nil && !same(format.Of(typ).Float64(code), r.Values[i]) {
				t.Fatalf("%s: %v to %s with %+v gives %#x, which differs", path, math.Float64frombits(r.X[i]), r.Type, mode, code)
			}
		}
	})
}
