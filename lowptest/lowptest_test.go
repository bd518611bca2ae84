package lowptest_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/lowptest"
	"github.com/lowp/lowp/mx"
)

// recorder keeps what an assertion says.
type recorder struct{ strings.Builder }

func (*recorder) Helper()                             {}
func (r *recorder) Errorf(format string, args ...any) { fmt.Fprintf(r, format, args...) }

func TestAssertions(t *testing.T) {
	for want, assert := range map[string]func(lowptest.TB) bool{
		"": func(t lowptest.TB) bool {
			return lowptest.WithinSlices(t, []float32{1}, []float64{1.1}, golden.Close{Rtol: 0.1})
		},
		"cannot compare": func(t lowptest.TB) bool { return lowptest.EqualSlices(t, []float32{1}, nil) },
		"signs of zeros": func(t lowptest.TB) bool { return lowptest.EqualSlices(t, []fp8.E4M3{0x80}, []fp8.E4M3{0}) },
		"1 of 4 elements": func(t lowptest.TB) bool {
			return lowptest.EqualSlices(t, []fp4.E2M1x2{0, 0x30}, []fp4.E2M1x2{0, 0})
		},
	} {
		var r recorder
		if ok := assert(&r); ok != (want == "") || ok != (r.Len() == 0) || !strings.Contains(r.String(), want) {
			t.Errorf("returned %v and said %q, want %q", ok, r.String(), want)
		}
	}
}

func TestEquate(t *testing.T) {
	type layer struct {
		Weights, Bias lowp.Matrix
		Scale         fp8.HiF8
		Loss          float64
	}
	of := func(weight, scale fp8.HiF8) layer {
		return layer{Weights: lowp.MatrixOf(1, 2, []fp8.HiF8{0, weight}), Scale: scale, Loss: math.NaN()}
	}
	one, oneULP := fp8.HiF8One, lowptest.Equate(golden.ULP(1))
	if diff := cmp.Diff(of(one, one), of(one.NextDown(), one.NextDown()), oneULP); diff != "" {
		t.Error(diff)
	}
	if cmp.Equal(of(one, one), of(one, one+2), oneULP) || cmp.Equal(of(one, one), of(one, one+1), lowptest.Equate(nil)) {
		t.Error("different scales are equal")
	}
	if diff := cmp.Diff(of(one, one), of(one+2, one), oneULP); !strings.Contains(diff, "(0, 1) 0xa 1.25") {
		t.Errorf("the diff is %q", diff)
	}
	short, good := lowp.MatrixOf(2, 2, []float32{1}), of(one, one).Weights
	if cmp.Equal(short, short, oneULP) || cmp.Equal(good, good, lowptest.Equate(golden.Close{Rtol: -1})) {
		t.Error("a comparison that cannot be made passes")
	}
	if half := lowptest.Equate(golden.Close{Rtol: 0.5}); cmp.Equal(1.0, 2.0, half) || cmp.Equal(2.0, 1.0, half) {
		t.Error("a tolerance that holds one way only passes")
	}
}

func TestEquateBlockScaled(t *testing.T) {
	scaledBy := func(scale fp8.E8M0) mx.Matrix {
		return mx.Wrap(lowp.MatrixOf(1, 1, []fp8.E4M3{1}), lowp.MatrixOf(1, 1, []fp8.E8M0{scale}), mx.Block{Rows: 1, Cols: 32})
	}
	m, exact := scaledBy(3), lowptest.Equate(nil)
	if !cmp.Equal(m, scaledBy(3), exact) || cmp.Equal(m, scaledBy(4), exact) || cmp.Equal(m, m.WithGlobal(2), exact) {
		t.Error("scales are not compared")
	}
}

// examples returns the distinct values among the first 20,000 of a generator.
func examples[T comparable](g *rapid.Generator[T]) map[T]bool {
	seen := map[T]bool{}
	for _, v := range rapid.SliceOfN(g, 20_000, 20_000).Example(1) {
		seen[v] = true
	}
	return seen
}

func TestGeneratorsReachEveryValue(t *testing.T) {
	if n := len(examples(lowptest.Any[fp8.E5M2]())); n != 256 {
		t.Errorf("Any gives %d codes", n)
	}
	if n := len(examples(lowptest.Finite[fp8.E5M2]())); n != 248 {
		t.Errorf("Finite gives %d codes", n)
	}
	if pairs := examples(lowptest.Any[fp4.E2M1x2]()); len(pairs) != 256 {
		t.Errorf("Any gives %d pairs", len(pairs))
	}
	floats := examples(lowptest.Any[float32]())
	for _, v := range []float32{-math.MaxFloat32, 0x1p-149, 0x1p-126, 1, float32(math.Inf(-1))} {
		if !floats[v] {
			t.Errorf("Any never gives %v", v)
		}
	}
}

func TestBoundaries(t *testing.T) {
	seen := examples(lowptest.Boundaries[float32](lowp.E2M1))
	for _, v := range []float32{0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 5, 6, 7} {
		for _, x := range []float32{v, math.Nextafter32(v, 8), math.Nextafter32(v, -8)} {
			if !seen[x] || !seen[-x] {
				t.Errorf("±%v never comes", x)
			}
		}
	}
	if len(seen) != 3*31 {
		t.Errorf("%d inputs, want %d", len(seen), 3*31)
	}
	tapered := examples(lowptest.Boundaries[float64](lowp.HiF8))
	for _, tie := range []float64{0x1p-23, 0x1.8p-16, 1.0625, 15.5, 18, 40960} {
		if !tapered[tie] && !tapered[-tie] {
			t.Errorf("HiF8's tie %v never comes", tie)
		}
	}
}

func TestMatrix(t *testing.T) {
	strided := false
	prop.Check(t, func(t *rapid.T) {
		typ := rapid.SampledFrom(lowp.Types()).Draw(t, "type")
		rows, cols := rapid.IntRange(0, 5).Draw(t, "rows"), rapid.IntRange(0, 5).Draw(t, "cols")
		m := lowptest.Matrix(typ, rows, cols).Draw(t, "matrix")
		if m.Type() != typ || m.Rows() != rows || m.Cols() != cols || !lowptest.Equal(t, m, m) {
			t.Fatalf("got %v", m)
		}
		strided = strided || m.Stride() > cols+1
		for i := range rows * cols {
			if v, err := m.At(i/cols, i%cols); err != nil || math.IsNaN(v) || math.IsInf(v, 0) {
				t.Fatalf("element %d is %v, %v", i, v, err)
			}
		}
	})
	if !strided {
		t.Error("no matrix had gaps")
	}
}
