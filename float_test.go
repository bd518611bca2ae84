package lowp_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/testing/oracle"
)

func everyType() []lowp.Type { return append(lowp.Types(), oracle.Defined()...) }

// Files store these texts, so their meanings can never change.
func TestDefinitionTexts(t *testing.T) {
	for _, c := range []struct {
		texts string // the first is what String gives
		spec  lowp.FloatSpec
	}{
		{"e6m9_ieee E6M9b31_ieee e6m9_inf_nan511", lowp.FloatSpec{ExponentBits: 6, FractionBits: 9, Bias: 31, Inf: true, NaNs: 511}},
		{"e3m0_finite e3m0b3_nan0", lowp.FloatSpec{ExponentBits: 3, Bias: 3}},
		{"e4m3b-2fn e4m3b-2_nan", lowp.FloatSpec{ExponentBits: 4, FractionBits: 3, Bias: -2, NaNs: 1}},
		{"e4m3b9_ieee", lowp.FloatSpec{ExponentBits: 4, FractionBits: 3, Bias: 9, Inf: true, NaNs: 7}},
		{"e3m4b3fnuz e3m4_uz", lowp.FloatSpec{ExponentBits: 3, FractionBits: 4, Bias: 3, NoNegativeZero: true}},
		{"e5m3b12_inf_nan1_uz", lowp.FloatSpec{ExponentBits: 5, FractionBits: 3, Bias: 12, Inf: true, NaNs: 1, NoNegativeZero: true}},
		{"ue5m3_nan1 ue5m3fn", lowp.FloatSpec{ExponentBits: 5, FractionBits: 3, Bias: 15, Unsigned: true, NaNs: 1}},
		{"binary8p4se Binary8p4se p3109_k8p4se e4m3b8_inf_uz", lowp.FloatSpec{ExponentBits: 4, FractionBits: 3, Bias: 8, Inf: true, NoNegativeZero: true}},
		{"binary8p5sf e3m4fnuz", lowp.FloatSpec{ExponentBits: 3, FractionBits: 4, Bias: 4, NoNegativeZero: true}},
		{"binary6p3ue", lowp.FloatSpec{ExponentBits: 4, FractionBits: 2, Bias: 8, Unsigned: true, Inf: true, NaNs: 1}},
		{"e4m3fnuz binary8p4sf e4m3b8fnuz", lowp.FloatSpec{ExponentBits: 4, FractionBits: 3, Bias: 8, NoNegativeZero: true}},
		{"e4m3 e4m3b7fn", lowp.FloatSpec{ExponentBits: 4, FractionBits: 3, Bias: 7, NaNs: 1}},
		{"float8_e4m3 e4m3_ieee", lowp.FloatSpec{ExponentBits: 4, FractionBits: 3, Bias: 7, Inf: true, NaNs: 7}},
		{"e2m1 e2m1fn e2m1_finite", lowp.FloatSpec{ExponentBits: 2, FractionBits: 1, Bias: 1}},
		{"e8m0 ue8m0_nan1_nozero", lowp.FloatSpec{ExponentBits: 8, Bias: 127, Unsigned: true, NaNs: 1, NoZero: true}},
		{"f32 e8m23_ieee", lowp.FloatSpec{ExponentBits: 8, FractionBits: 23, Bias: 127, Inf: true, NaNs: 1<<23 - 1}},
		{"f64 e11m52_ieee", lowp.FloatSpec{ExponentBits: 11, FractionBits: 52, Bias: 1023, Inf: true, NaNs: 1<<52 - 1}},
	} {
		texts := strings.Fields(c.texts)
		want, err := lowp.DefineFloat(c.spec)
		if spec, _ := want.Spec(); err != nil || want.String() != texts[0] || spec != c.spec {
			t.Errorf("%+v is %v with %+v (%v), want %s", c.spec, want, spec, err, texts[0])
		}
		for _, text := range texts {
			if got, err := lowp.ParseType(text); got != want {
				t.Errorf("%s is %v (%v), want %v", text, got, err, want)
			}
		}
	}
}

func TestEveryTypeComesBackFromItsTextAndSpec(t *testing.T) {
	for _, want := range everyType() {
		if got, err := lowp.ParseType(want.String()); got != want {
			t.Errorf("%v is parsed as %v (%v)", want, got, err)
		}
		if spec, ok := want.Spec(); ok {
			if got, err := lowp.DefineFloat(spec); got != want.Unpacked() {
				t.Errorf("%v is defined as %v (%v)", want, got, err)
			}
		}
		if packed := want.Packed(); packed.IsPacked() != (want.Bits() == 4) || packed.Unpacked() != want.Unpacked() {
			t.Errorf("%v is packed as %v", want, packed)
		}
	}
}

func TestBadDefinitionsNameTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"e4m3b8": "e3m0_finite", "e3m0": "e3m0_finite", "e2m2": "e3m0_finite", "e2m2fn": "_nan1", "ue4m3": "e3m0_finite",
		"e8m10_ieee": "2 to 16 bits", "e0m0_finite": "2 to 16 bits", "e9m6_ieee": "f32's", "e4m3b135fn": "bf16's", "e8m7fn": "to 128",
		"e4m3b99999fn": "bias", "e2m1_nan7": "no room", "e1m0_inf": "no room", "e2m1_nan99": "no room",
		"e4m3_nozero": "unsigned", "e4m3_nan_inf": `"_inf"`, "e6m9_ieeex2": "4 bits", "e2m1x2x2": "4 bits", "ue4m3fnuz": `"uz"`,
		"binary8p9se": "P3109", "binary8p4": "P3109", "binary16p3se": "f32", "fp8": "none of", "": "none of", "x2": "none of",
	} {
		if got, err := lowp.ParseType(text); got != 0 || !errors.Is(err, lowp.ErrType) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %v, %v; want %q in the error", text, got, err, cause)
		}
	}
	for _, spec := range []lowp.FloatSpec{{}, {ExponentBits: -1, FractionBits: 9}, {ExponentBits: math.MaxInt, FractionBits: 2}, {ExponentBits: 4, NaNs: -1}, {ExponentBits: 4, Bias: math.MinInt}} {
		if _, err := lowp.DefineFloat(spec); !errors.Is(err, lowp.ErrType) {
			t.Errorf("%+v gives %v", spec, err)
		}
	}
}

// valuesOf returns a narrow type's values in order, by the oracle.
func valuesOf(t lowp.Type) (values []float64) {
	for code := range uint64(1) << t.Bits() {
		if v := oracle.Decode(t, code); !v.NaN {
			values = append(values, math.Float64frombits(oracle.Round(lowp.F64, v, lowp.Mode{})))
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func TestLimitsAndNeighbours(t *testing.T) {
	for _, typ := range everyType() {
		if typ.Bits() > 9 {
			continue
		}
		values, f := valuesOf(typ), format.Of(typ)
		for code := range uint64(1) << typ.Bits() {
			x := f.Float64(code)
			i, found := slices.BinarySearch(values, x)
			for step, next := range map[int]func(float64) (float64, bool){1: typ.NextUp, -1: typ.NextDown} {
				exists := found && i+step >= 0 && i+step < len(values)
				got, ok := next(x)
				gotCode, codeOK := f.Next(code, step > 0)
				if ok != exists || codeOK != exists || ok && (got != values[i+step] || math.Float64bits(f.Float64(gotCode)) != math.Float64bits(got)) {
					t.Fatalf("%v: the step %d from %v gives %v, %v and code %#x, %v", typ, step, x, got, ok, gotCode, codeOK)
				}
				if back, _ := next(math.Nextafter(x, math.Inf(-step))); found && !math.IsInf(x, 0) && back != x {
					t.Fatalf("%v: the step %d from just beside %v gives %v", typ, step, x, back)
				}
			}
		}
		finite := slices.DeleteFunc(values, func(x float64) bool { return math.IsInf(x, 0) })
		least := finite[slices.IndexFunc(finite, func(x float64) bool { return x > 0 })]
		if l := typ.Limits(); l.Min != finite[0] || l.Max != finite[len(finite)-1] || l.SmallestNonzero != least || l.MaxExp != math.Ilogb(l.Max)+1 {
			t.Errorf("%v has %+v", typ, l)
		}
	}
}

func TestLimitsOfWideTypes(t *testing.T) {
	for typ, want := range map[lowp.Type]lowp.Limits{
		lowp.F64: {-math.MaxFloat64, math.MaxFloat64, 0x1p-1022, 0x1p-1074, 0x1p-52, -1022, 1024},
		lowp.F16: {-65504, 65504, 0x1p-14, 0x1p-24, 0x1p-10, -14, 16},
		lowp.I64: {-0x1p63, 0x1p63, 1, 1, 1, 0, 63},
		0:        {},
	} {
		if got := typ.Limits(); got != want {
			t.Errorf("%v has %+v, want %+v", typ, got, want)
		}
	}
	for _, x := range []float64{math.Inf(-1), -1, 0, 0.1, math.MaxFloat64} {
		if got, _ := lowp.F64.NextUp(x); got != math.Nextafter(x, math.Inf(1)) {
			t.Errorf("above %v is %v", x, got)
		}
	}
	if got, ok := lowp.U64.NextDown(2.5); got != 2 || !ok {
		t.Errorf("below 2.5 is %v, %v", got, ok)
	}
}
