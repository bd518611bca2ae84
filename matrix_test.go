package lowp_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
)

func TestCheckNamesTheFault(t *testing.T) {
	type foreign uint8
	x, pairs := make([]float32, 12), make([]fp4.E2M1x2, 6)
	m := lowp.MatrixOf(3, 4, x)
	for want, matrices := range map[error][]lowp.Matrix{
		nil: {m, m.Sub(3, 4, 0, 0), lowp.MatrixOf(2, 5, x).WithStride(7), lowp.MatrixOf(3, 3, pairs), lowp.MatrixOf[int](math.MaxInt, 0, nil)},
		lowp.ErrShape: {
			lowp.MatrixOf(3, 5, x), lowp.MatrixOf(-1, 4, x), m.WithStride(3), m.WithStride(5), lowp.MatrixOf(math.MaxInt, math.MaxInt, x),
			m.WithStride(math.MaxInt), m.Sub(1, 0, 3, 1), m.Sub(0, 1, 1, math.MaxInt), m.Sub(0, -1, 1, 1).Sub(0, 0, 1, 1),
			lowp.MatrixOf(2, 3, pairs).WithStride(3), lowp.MatrixOf(2, 4, pairs).Sub(0, 1, 1, 1), lowp.MatrixOfBytes(lowp.F32, 1, 1, m.Bytes()[1:]),
		},
		lowp.ErrType: {{}, lowp.MatrixOf(1, 1, []foreign{0}), lowp.MatrixOfBytes(200, 1, 1, m.Bytes())},
	} {
		for i, m := range matrices {
			if err := m.Check(); !errors.Is(err, want) {
				t.Errorf("matrix %d: got %v, want %v", i, err, want)
			}
		}
	}
	if _, err := lowp.NewMatrix(lowp.F64, 1<<20, 1<<20); !errors.Is(err, lowp.ErrShape) {
		t.Errorf("allocating 8 TiB gives %v", err)
	}
	if _, err := lowp.Elements[fp8.E4M3](m); !errors.Is(err, lowp.ErrType) {
		t.Errorf("float32 read as E4M3 gives %v", err)
	}
}

func TestSubAndAt(t *testing.T) {
	for _, typ := range lowp.Types() {
		m, _ := oracle.Matrix(typ, 16, 16, 1, func(i, j int) uint64 { return uint64(16*i+j) * 0x0101010101010101 })
		sub := m.Sub(1, 2, 15, 14)
		for n := range 15 * 14 {
			got, err := sub.At(n/14, n%14)
			want := oracle.At(m, 1+n/14, 2+n%14)
			if err != nil || oracle.Round(lowp.F64, oracle.Of(got), lowp.Mode{}) != oracle.Round(lowp.F64, want, lowp.Mode{}) {
				t.Fatalf("%v: element %d is %v (%v), want %+v", typ, n, got, err, want)
			}
		}
		if _, err := sub.At(0, 14); !errors.Is(err, lowp.ErrShape) {
			t.Errorf("%v: reading past a row gives %v", typ, err)
		}
	}
}

func TestOverlapsEqualsMarkingBytes(t *testing.T) {
	memory := make([]byte, 200)
	prop.Check(t, func(t *rapid.T) {
		marks := make([]int, len(memory))
		view := func(mark int) lowp.Matrix {
			small := rapid.IntRange(0, 7)
			start, rows, cols, gap := 2*small.Draw(t, "start"), small.Draw(t, "rows"), small.Draw(t, "cols"), small.Draw(t, "gap")
			for n := range rows * cols {
				marks[start+n/cols*(cols+gap)+n%cols] |= mark
			}
			return lowp.MatrixOf(rows, cols, memory[start:]).WithStride(cols + gap)
		}
		a, b := view(1), view(2)
		if want := slices.Contains(marks, 3); a.Overlaps(b) != want || b.Overlaps(a) != want {
			t.Fatalf("got %v and %v, want %v", a.Overlaps(b), b.Overlaps(a), want)
		}
	})
}

type buffer struct{ size int }

func (b *buffer) Size() int { return b.size }

func TestMatrixOnABackEnd(t *testing.T) {
	h := &buffer{48}
	m := lowp.MatrixOn(h, lowp.F32, 3, 4)
	sub := m.Sub(1, 2, 2, 2)
	if got, offset := sub.Handle(); got != h || offset != 24 || sub.Check() != nil || sub.Bytes() != nil {
		t.Errorf("the view is at %d: %v", offset, sub.Check())
	}
	if !errors.Is(m.CheckHost(), lowp.ErrUnsupported) || !errors.Is(m.WithStride(5).Check(), lowp.ErrShape) {
		t.Errorf("got %v and %v", m.CheckHost(), m.WithStride(5).Check())
	}
	if !m.Overlaps(sub) || m.Overlaps(lowp.MatrixOn(&buffer{48}, lowp.F32, 3, 4)) {
		t.Error("overlap does not follow the handle")
	}
}

func TestNames(t *testing.T) {
	names := map[string]lowp.Type{
		"torch.float8_e4m3fn": lowp.E4M3, "F8_E5M2FNUZ": lowp.E5M2FNUZ, "ACL_FLOAT4_E2M1": lowp.E2M1, "ACL_FLOAT": lowp.F32,
		"float4_e2m1fn_x2": lowp.E2M1x2, "HiFloat8": lowp.HiF8, " BFloat16 ": lowp.BF16, "float8_e8m0fnu": lowp.E8M0, "": 0, "fp8": 0,
	}
	for _, typ := range lowp.Types() {
		names[typ.String()] = typ
	}
	for name, want := range names {
		var got lowp.Type
		if err := got.UnmarshalText([]byte(name)); got != want || errors.Is(err, lowp.ErrType) != (want == 0) {
			t.Errorf("%q is %v (%v), want %v", name, got, err, want)
		}
	}
	for want := range lowp.Stochastic + 1 {
		if got, err := lowp.ParseRounding(strings.ToUpper(want.String())); got != want || err != nil {
			t.Errorf("%v parses as %v: %v", want, got, err)
		}
	}
}

type incomparable []byte

func (b incomparable) Size() int { return len(b) }

func TestAHandleMustBeComparable(t *testing.T) {
	m := lowp.MatrixOn(make(incomparable, 16), lowp.F32, 2, 2)
	if m.Overlaps(m) || !errors.Is(m.Check(), lowp.ErrType) {
		t.Errorf("got %v and %v", m.Overlaps(m), m.Check())
	}
}
