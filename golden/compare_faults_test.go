package golden

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/testing/prop"
)

// A spoiled rectangle is reported as what it is, and is an edge tile only if it runs from a tile's start to the matrix's end.
func TestSpoiledRectanglesGetTheirBoxAndNoFalseCause(t *testing.T) {
	check := func(t rapid.TB, rows, cols int, box Box) {
		want := scattered(rows * cols)
		got := slices.Clone(want)
		for i := range box.Rows * box.Cols {
			got[(box.Row+i/box.Cols)*cols+box.Col+i%box.Cols] += 10
		}
		r, err := Compare(lowp.MatrixOf(rows, cols, got), lowp.MatrixOf(rows, cols, want), CompareOptions{})
		if err != nil || r.Failures != box {
			t.Fatalf("spoiled %v: %v: %v", box, err, r)
		}
		for _, c := range r.Causes {
			atEdge := box.Row%8 == 0 && box.Row+box.Rows == rows || box.Col%8 == 0 && box.Col+box.Cols == cols
			if holds := c.Kind == CauseEdge && atEdge || c.Kind == CauseLine && min(box.Rows, box.Cols) == 1; !holds {
				t.Fatalf("spoiled %v: %v", box, r)
			}
		}
	}
	check(t, 128, 128, Box{64, 0, 2, 128})
	check(t, 128, 128, Box{64, 0, 64, 3})
	prop.Check(t, func(t *rapid.T) {
		rows, cols := rapid.IntRange(1, 80).Draw(t, "rows"), rapid.IntRange(1, 80).Draw(t, "cols")
		row, col := rapid.IntRange(0, rows-1).Draw(t, "row"), rapid.IntRange(0, cols-1).Draw(t, "col")
		check(t, rows, cols, Box{row, col, rapid.IntRange(1, rows-row).Draw(t, "height"), rapid.IntRange(1, cols-col).Draw(t, "width")})
	})
}

// The loop over runs finds what the definition does, element by element.
func TestRunsAgreeWithElements(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const rows, cols = 3, 1100 // more than a run, and no multiple of a vector or a word
	draw := func(typ lowp.Type, code func(i int) uint64) lowp.Matrix {
		m, _ := lowp.NewMatrix(typ, rows, cols)
		for i := range rows * cols {
			native.Store(m.Bytes(), typ.StorageBits(), i, code(i)&(1<<typ.Bits()-1))
		}
		return m.Sub(0, 0, rows, cols-3)
	}
	types := []lowp.Type{lowp.F32, lowp.I32, lowp.U32, lowp.BF16, lowp.F16, lowp.E5M2, lowp.E4M3FNUZ, lowp.HiF8, lowp.E2M3, lowp.E2M1x2, lowp.I8}
	for _, name := range []string{"e6m9_ieee", "ue4m3_finite"} {
		defined, err := lowp.ParseType(name)
		if err != nil {
			t.Fatal(err)
		}
		types = append(types, defined)
	}
	for _, typ := range types {
		codes := make([]uint64, rows*cols)
		for i := range codes {
			codes[i] = random.Uint64() >> []int{0, 0, 0, 0, 0, 0, 60, 64}[random.IntN(8)]
		}
		want := draw(typ, func(i int) uint64 { return codes[i] })
		got := draw(typ, func(i int) uint64 {
			return codes[i] ^ []uint64{0, 1, 6, 1 << (typ.Bits() - 1), random.Uint64()}[random.IntN(5)]
		})
		for _, tolerance := range []Tolerance{Bits{AnyNaN: true}, ULP(2), Close{0.1, 1}, MERE{Threshold: 0.1}, Verifier{Lenient: true}} {
			checkRuns(t, got, want, tolerance)
		}
		other := append(types, lowp.F64)[random.IntN(len(types)+1)]
		checkRuns(t, got, draw(other, func(int) uint64 { return random.Uint64() }), Close{0.5, 1})
		wide, _ := lowp.NewMatrix(lowp.F64, want.Rows(), want.Cols())
		if err := cvt.Matrix(wide, want, lowp.Mode{}, cvt.Options{}); err != nil {
			t.Fatal(err)
		}
		for i := range len(wide.Bytes()) / 8 {
			native.Slice[float64](wide.Bytes())[i] *= 1 + float64(random.IntN(3))*0x1p-5
		}
		checkRuns(t, got, wide, Relative{Rtol: 0.01})
	}
	// Any bits make MERE NaN or infinite, so its sum needs plain numbers.
	values := scattered(2 * rows * cols)
	checkRuns(t, lowp.MatrixOf(rows, cols, values), lowp.MatrixOf(rows, cols, values[rows*cols:]), MERE{})
}

func checkRuns(t *testing.T, got, want lowp.Matrix, tolerance Tolerance) {
	c, err := newComparison(t.Context(), got, want, CompareOptions{Tolerance: tolerance})
	if err != nil {
		t.Fatal(err)
	}
	slow := statistics{sum: tally{elements: c.elements()}, worst: ranking{limit: 7}}
	failed, _ := newElementSet(c.rows, c.cols)
	for p := range c.differences(parallel.Rectangle{Rows: c.rows, Cols: c.cols}) {
		if v, size := slow.add(p, &c.rule); v != inside {
			failed.add(p.Row*c.cols + p.Col)
			slow.worst.entries = append(slow.worst.entries, ranked{size, p.Row*c.cols + p.Col})
		}
	}
	zeroULP := slow.bins[0] + c.elements() - slow.different
	defined := c.report(&slow, failed)
	kernel.Each(func(cpu *kernel.CPU) {
		fast, marked, _ := c.measure(t.Context(), 7)
		if fmt.Sprint(fast.wire()) != fmt.Sprint(defined.wire()) || !reflect.DeepEqual(marked, failed) || slow.bins[0] != zeroULP {
			t.Fatalf("%v: %v against %v under %v:\n%+v\nwant\n%+v", cpu, got, want, tolerance, fast.wire(), defined.wire())
		}
	})
}

func TestCompareStopsWhenCancelled(t *testing.T) {
	got, want := lowp.MatrixOf(512, 1024, make([]uint8, 1<<19)), lowp.MatrixOf(512, 1024, make([]uint8, 1<<19))
	for name, call := range map[string]func(context.Context) error{
		"Compare": func(ctx context.Context) error {
			_, err := CompareContext(ctx, got, want, CompareOptions{})
			return err
		},
		"ErrorMap": func(ctx context.Context) error {
			_, err := ErrorMapContext(ctx, got, want, CompareOptions{})
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		if err := call(parallel.Watch(ctx, func(_, _ int64) { cancel() })); !errors.Is(err, context.Canceled) {
			t.Errorf("%s, cancelled at its first report of progress: %v", name, err)
		}
	}
}

func TestCompareByGroup(t *testing.T) {
	got, want := lowp.MatrixOf(8, 1, []int32{0, 9, 1, 1, 0, 9, 9, 9}), lowp.MatrixOf(8, 1, make([]int32, 8))
	r, err := Compare(got, want, CompareOptions{Groups: &Groups{Counts: []int{1, 0, 3}, Align: 2}})
	if wanted := []GroupReport{{0, 0, 1, 0}, {1, 2, 0, 0}, {2, 2, 3, 2}}; err != nil || r.Outside != 2 || !slices.Equal(r.Groups, wanted) {
		t.Errorf("%v: %+v", err, r.Groups)
	}
	if _, err := Compare(got, want, CompareOptions{Groups: &Groups{Counts: []int{5, 4}}}); !errors.Is(err, lowp.ErrShape) {
		t.Errorf("groups beyond the matrix: %v", err)
	}
}

// BenchmarkFailingCompare times a passing comparison, and failing ones on the data that costs most.
func BenchmarkFailingCompare(b *testing.B) {
	const n = 2048
	values := scattered(n * n)
	cases := []struct {
		name      string
		got, want func(i int) float32
	}{
		{"pass", func(i int) float32 { return values[i] }, nil},
		{"zeros-last-wrong", func(i int) float32 { return float32(i / (n*n - 1)) }, func(int) float32 { return 0 }},
		{"all-wrong", func(i int) float32 { return values[n*n-1-i] }, nil},
		{"nan", func(int) float32 { return float32(math.NaN()) }, nil},
		{"transposed", func(i int) float32 { return values[i%n*n+i/n] }, nil},
		{"doubled", func(i int) float32 { return 2 * values[i] }, nil},
		{"growing", func(i int) float32 { return float32(i) / n / 16 }, func(int) float32 { return 0 }},
	}
	for _, typ := range []lowp.Type{lowp.F32, lowp.BF16, lowp.E4M3} {
		matrix := func(at func(int) float32) lowp.Matrix {
			wide := slices.Clone(values)
			for i := 0; at != nil && i < len(wide); i++ {
				wide[i] = at(i)
			}
			m, err := lowp.NewMatrix(typ, n, n)
			if err != nil || cvt.Matrix(m, lowp.MatrixOf(n, n, wide), lowp.Mode{}, cvt.Options{}) != nil {
				b.Fatal(err)
			}
			return m
		}
		for _, c := range cases {
			b.Run(typ.String()+"/"+c.name, func(b *testing.B) {
				got, want := matrix(c.got), matrix(c.want)
				for b.Loop() {
					if r, err := Compare(got, want, CompareOptions{}); err != nil || r.Pass != (c.name == "pass") {
						b.Fatal(r, err)
					}
				}
			})
		}
	}
}
