package golden

import (
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/testing/vectors"
)

func rowOf[T lowp.Element](values ...T) lowp.Matrix { return lowp.MatrixOf(1, len(values), values) }

func mustCompare(t *testing.T, got, want lowp.Matrix, tolerance Tolerance) Report {
	t.Helper()
	r, err := Compare(got, want, CompareOptions{Tolerance: tolerance})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestVerifierVerdicts(t *testing.T) {
	floats := func(cell string) lowp.Matrix {
		var values []float32
		for word := range strings.SplitSeq(cell, ",") {
			values = append(values, math.Float32frombits(uint32(vectors.Row{"": word}.Hex(t, ""))))
		}
		return rowOf(values...)
	}
	rows := vectors.Table(t, "ltmatmul/verify.tsv")
	if len(rows) != 30 {
		t.Fatalf("%d verdicts, want 30", len(rows))
	}
	for _, row := range rows {
		t.Run(row["name"], func(t *testing.T) {
			got, want := floats(row["output"]), floats(row["golden"])
			tolerance, err := ParseTolerance(row["mode"])
			if err != nil {
				t.Fatal(err)
			}
			if v, ok := tolerance.(Verifier); ok {
				if r := mustCompare(t, got, want, v); r.Pass != (row["pass"] == "1" && r.NonFinite == 0) {
					t.Errorf("strictly: %v", r)
				}
				v.Lenient = true
				tolerance = v
			} else {
				tolerance = MERE{Threshold: math.Ldexp(1, row.Int(t, "threshold_log2"))}
			}
			r := mustCompare(t, got, want, tolerance)
			if r.Pass != (row["pass"] == "1") {
				t.Error(r)
			}
			c, _ := newComparison(t.Context(), got, want, CompareOptions{})
			var sum tally
			unequal := 0
			for p := range c.differences(parallel.Rectangle{Rows: c.rows, Cols: c.cols}) {
				if sum.add(p, inside); !p.equal {
					unequal++
				}
			}
			for column, statistic := range map[string]float64{
				"mere": r.MERE, "mare": r.MARE, "counted": float64(sum.counted), "mismatches": float64(unequal - sum.counted),
			} {
				if want, err := strconv.ParseFloat(row[column], 64); err == nil && statistic != want && !(math.IsNaN(statistic) && math.IsNaN(want)) {
					t.Errorf("%s is %v, want %v", column, statistic, want)
				}
			}
		})
	}
}

func TestBoundsOfEachTolerance(t *testing.T) {
	pingPongFP8, _ := ParseTolerance(" PingPong-FP8")
	pingPongBF16, _ := ParseTolerance("pingpong-bf16")
	for _, c := range []struct {
		tolerance        Tolerance
		want, pass, fail float32
	}{
		{Bits{}, 0, 0, float32(math.Copysign(0, -1))},
		{Bits{AnyNaN: true}, 0, 0, float32(math.Copysign(0, -1))},
		{Bits{}, math.Float32frombits(0x7FC00000), math.Float32frombits(0x7FC00000), math.Float32frombits(0xFFC00000)},
		{Bits{AnyNaN: true}, math.Float32frombits(0x7FC00000), math.Float32frombits(0xFFC00001), 1},
		{ULP(0), 0, float32(math.Copysign(0, -1)), 0x1p-149},
		{ULP(2), -0x1p-149, 0x1p-149, 0x1p-148},
		{ULP(2), 1, 1 - 0x2p-24, 1 - 0x3p-24},
		{Close{Rtol: 0.25, Atol: 1}, -8, -11, -11.000001},
		{Close{}, 1, 1, 1.0000001},
		{Relative{Rtol: 0.5}, 0, 0, 0x1p-149},
		{pingPongFP8, 100, 105, 105.00001},
		{pingPongBF16, 1e-6, 3.99e-6, 4.01e-6},
		{MERE{Threshold: 0x1p-7}, 0, 0x0.FFFFFFp-21, 0x1p-21},
		{MERE{}, 1, 1 + 0x1p-13, 1 + 0x1.01p-13},
		{MERE{Threshold: 1, Multiplier: 0.5}, 0, 0x0.FFFFFFp-15, 0x1p-15},
		{Verifier{Mode: VerifyAbs, Atol: 1}, -0x1p-30, 1, 1.0000001}, // the difference is rounded to float32
		{Verifier{Mode: VerifyRel}, 1000, 1000.009, 1000.011},
		{Verifier{Mode: VerifyCombined}, 1000, 1000.009, 1000.011},
		{Verifier{Mode: VerifyCombined}, 0, 0.9e-4, 1.1e-4},
		{Verifier{Mode: VerifyExact}, 1, 1, 1.0000001},
		{Verifier{Mode: VerifyInteger}, 0.9, -0.9, 1},
		{Verifier{Mode: VerifyMixed}, 1, 1 + 0x1p-10 + 0x1p-16, 1 + 0x1p-10 + 0x1p-15},
		{Verifier{Mode: VerifyMixed}, 0x1p20, 0x1p20 + 4, 0x1p20 + 4.125}, // 32 ULP
	} {
		if r := mustCompare(t, rowOf(c.pass), rowOf(c.want), c.tolerance); !r.Pass {
			t.Error(r)
		}
		if r := mustCompare(t, rowOf(c.fail), rowOf(c.want), c.tolerance); r.Pass || r.Outside != 1 {
			t.Errorf("%v against %v: %v", c.fail, c.want, r)
		}
	}
}

func TestNonFiniteAgainstAnythingElseFails(t *testing.T) {
	values := []float64{math.MaxFloat64, math.Inf(1), math.Inf(-1), math.NaN()}
	tolerances := []Tolerance{Bits{AnyNaN: true}, ULP(math.MaxUint64), Close{1e300, 1e300}, Relative{1e300, 1}, MERE{Threshold: 1e300}}
	for mode := range VerifyMixed + 1 {
		tolerances = append(tolerances, Verifier{Mode: mode})
	}
	for _, tolerance := range tolerances {
		for i, got := range values {
			for j, want := range values {
				if r := mustCompare(t, rowOf(got), rowOf(want), tolerance); r.Pass != (i == j) || r.Pass == (r.NonFinite == 1) {
					t.Errorf("%v against %v: %v", got, want, r)
				}
			}
		}
	}
}

func TestLenientVerifier(t *testing.T) {
	for mode, want := range map[VerifierMode][3]bool{
		VerifyAbs: {true, false, false}, VerifyRel: {true, true, false}, VerifyCombined: {true, true, false},
		VerifyExact: {}, VerifyInteger: {}, VerifyMixed: {},
	} {
		for i, c := range [][2]float64{{math.NaN(), 1}, {1, math.Inf(1)}, {math.Inf(1), 1}} {
			if r := mustCompare(t, rowOf(c[0]), rowOf(c[1]), Verifier{Mode: mode, Lenient: true}); r.Pass != want[i] {
				t.Errorf("%v against %v: %v", c[0], c[1], r)
			}
		}
	}
}

func TestTolerancesOfTheWholeMatrix(t *testing.T) {
	got, want := make([]bf16.BF16, 200), make([]float32, 200)
	mixed := func() Report { return mustCompare(t, rowOf(got...), rowOf(want...), Verifier{Mode: VerifyMixed}) }
	want[0], want[1], want[3] = 0.5, 0.5, 0.01 // BF16 allows the last, and float32 would not
	if r := mixed(); !r.Pass || r.Outside != 2 {
		t.Errorf("1%% outside: %v", r)
	}
	want[2] = 0.5
	if r := mixed(); r.Pass {
		t.Errorf("1.5%% outside: %v", r)
	}

	// Equal elements do not dilute the mean, and nearly equal ones do.
	if r := mustCompare(t, rowOf(1.01, 1, 1), rowOf(1.0, 1, 1), MERE{Threshold: 0x1p-7}); r.Pass || len(r.Worst) != 1 {
		t.Error(r)
	}
	if r := mustCompare(t, rowOf(1.01, 1.0001, 1), rowOf(1.0, 1, 1), MERE{Threshold: 0x1p-7}); !r.Pass {
		t.Error(r)
	}
}

func TestBadTolerances(t *testing.T) {
	for _, tolerance := range []Tolerance{
		Close{Rtol: -1}, Close{Atol: math.NaN()}, Relative{Floor: math.Inf(1)}, MERE{Threshold: -1}, MERE{},
		Verifier{Mode: 9}, Verifier{Rtol: 1}, Verifier{Mode: VerifyMixed, Atol: 1}, Verifier{Atol: -1},
	} {
		if _, err := Compare(rowOf(1.0), rowOf(1.0), CompareOptions{Tolerance: tolerance}); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%#v gives %v", tolerance, err)
		}
	}
	if _, err := ParseTolerance("close"); !errors.Is(err, lowp.ErrOption) {
		t.Errorf("an unknown name gives %v", err)
	}
	if _, err := PingPongTolerance(lowp.F32); !errors.Is(err, lowp.ErrType) {
		t.Errorf("ping-pong of f32 gives %v", err)
	}
}

func TestVerifierSurvivesJSON(t *testing.T) {
	text, err := json.Marshal(Verifier{Mode: VerifyMixed})
	var back Verifier
	if err = errors.Join(err, json.Unmarshal(text, &back)); err != nil || back.Mode != VerifyMixed || !strings.Contains(string(text), `"mixed"`) {
		t.Errorf("%s reads back as %v, with error %v", text, back, err)
	}
}

func TestPointersToTolerancesAreRefused(t *testing.T) {
	m := lowp.MatrixOf(1, 1, []float32{1})
	for _, tolerance := range []Tolerance{(*Close)(nil), &MERE{}} {
		if _, err := Compare(m, m, CompareOptions{Tolerance: tolerance}); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%T: %v", tolerance, err)
		}
	}
}
