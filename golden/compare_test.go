package golden

import (
	"errors"
	"image/color"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/fp4"
	"github.com/lowp/lowp/fp6"
	"github.com/lowp/lowp/fp8"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
)

// scattered returns n distinct-looking values of magnitude 1 to 3.
func scattered(n int) []float32 {
	random := rand.New(rand.NewPCG(5, 6))
	values := make([]float32, n)
	for i := range values {
		values[i] = (1 + 2*random.Float32()) * float32(1-2*random.IntN(2))
	}
	return values
}

func TestReport(t *testing.T) {
	want := lowp.MatrixOf(2, 4, []float32{1, 1, 1, 1, 0, 2, 3, 4})
	got := lowp.MatrixOf(2, 4, []float32{1, 1 + 0x1p-23, 1 + 0x5p-23, 1.5, 0x2p-149, float32(math.Inf(1)), 3, 4})
	r, err := Compare(got, want, CompareOptions{Tolerance: ULP(1), Worst: 3})
	const text = `FAIL: 2x4 f32, within 1 ULP: 4 of 8 elements fail
5 different, 4 outside, 1 with NaN or Inf; largest error 0.5 absolute, 0.5 relative, 4194304 ULP
the failures lie in rows 0 to 1, columns 0 to 3

row  col  got                    want           ULP
1    1    0x7f800000  +Inf       0x40000000  2  -
0    3    0x3fc00000  1.5        0x3f800000  1  4194304
0    2    0x3f800005  1.0000006  0x3f800000  1  5

ULP              elements
0                3  ###############
1                1  #####
2-3              1  #####
4-7              1  #####
4194304-8388607  1  #####
NaN or Inf       1  #####`
	if err != nil || r.String() != text {
		t.Errorf("%v\n%v", err, r)
	}
	if text := (Report{Worst: make([]Difference, 1), NonFinite: 1}).String(); !strings.HasPrefix(text, "FAIL") {
		t.Errorf("a report of nothing reads %q", text)
	}
}

// The distance between two finite codes is the number of distinct values in (low, high].
func TestULPCountsValues(t *testing.T) {
	for _, typ := range lowp.Types() {
		if typ.StorageBits() != 8 {
			continue
		}
		codes := make([]byte, 1<<typ.Bits())
		for i := range codes {
			codes[i] = byte(i)
		}
		all := lowp.MatrixOfBytes(typ, 1, len(codes), codes)
		var values []float64
		for i := range codes {
			if v, _ := all.At(0, i); math.Abs(v) <= math.MaxFloat64 {
				values = append(values, v)
			}
		}
		slices.Sort(values)
		values = slices.Compact(values)
		ones := lowp.MatrixOfBytes(typ, 1, len(codes), slices.Repeat([]byte{1}, len(codes)))
		r, err := Compare(all, ones, CompareOptions{Worst: 256})
		if err != nil || len(r.Worst) != len(codes)-1 {
			t.Fatalf("%v: %v, %v", typ, r, err)
		}
		for _, d := range r.Worst {
			if i, j := slices.Index(values, d.Got), slices.Index(values, d.Want); i >= 0 && d.ULP != uint64(max(i-j, j-i)) {
				t.Errorf("%v: %+v, want %d ULP", typ, d, max(i-j, j-i))
			}
		}
	}
}

func TestWideIntegersAreExact(t *testing.T) {
	const large = 1 << 60
	for _, tolerance := range []Tolerance{nil, ULP(0), Close{Atol: 0.5}, Verifier{Mode: VerifyInteger}, Verifier{Mode: VerifyExact}} {
		if r := mustCompare(t, rowOf[int64](-large-1), rowOf[int64](-large), tolerance); r.Pass || r.MaxAbs != 1 || !strings.Contains(r.String(), "-1152921504606846977") {
			t.Error(r)
		}
	}
	if r := mustCompare(t, rowOf[uint64](large+1, large), rowOf[float32](large, large), Close{}); r.Different != 1 {
		t.Error(r)
	}
	if r := mustCompare(t, rowOf[int64](math.MinInt64), rowOf[int64](math.MaxInt64), nil); r.MaxULP != math.MaxUint64 {
		t.Error(r)
	}
}

func TestOnlyElementsAreCompared(t *testing.T) {
	for name, c := range map[string][2]lowp.Matrix{
		"gaps":         {lowp.MatrixOf(2, 1, []float32{1, 9, 2}).WithStride(2), lowp.MatrixOf(2, 1, []float32{1, 2})},
		"spare nibble": {lowp.MatrixOf(1, 3, []fp4.E2M1x2{0x21, 0xF3}), lowp.MatrixOf(1, 3, []fp4.E2M1x2{0x21, 0x03})},
		"packing":      {lowp.MatrixOf(1, 3, []fp4.E2M1x2{0x21, 0xF3}), rowOf[fp4.E2M1](1, 2, 3)},
		"unused bits":  {rowOf[fp6.E2M3](0xC1), rowOf[fp6.E2M3](0x01)},
		"empty":        {lowp.MatrixOf[float32](math.MaxInt, 0, nil), lowp.MatrixOf[float32](math.MaxInt, 0, nil)},
	} {
		if r := mustCompare(t, c[0], c[1], nil); !r.Pass || r.Different != 0 {
			t.Errorf("%s: %v", name, r)
		}
	}
}

func TestTwoTypes(t *testing.T) {
	got, want := rowOf(fp8.E4M3One, fp8.E4M3One, fp8.E4M3NaN), rowOf(1, 1.27, math.NaN())
	if r := mustCompare(t, got, want, Close{Rtol: 0.25}); !r.Pass || r.Different != 1 || r.MaxULP != 2 {
		t.Error(r)
	}
}

func TestCompareRefuses(t *testing.T) {
	m := rowOf[float32](1, 2)
	nz, _ := layout.New(layout.NZ, lowp.F32, 1, 2, layout.Options{})
	for i, c := range []struct {
		got  lowp.Matrix
		opt  CompareOptions
		want error
	}{
		{lowp.Matrix{}, CompareOptions{}, lowp.ErrType},
		{lowp.MatrixOf(2, 1, []float32{1, 2}), CompareOptions{}, lowp.ErrShape},
		{lowp.MatrixOf(1, 2, []float32{1}), CompareOptions{}, lowp.ErrShape},
		{rowOf(1.0, 2), CompareOptions{}, lowp.ErrType},
		{rowOf(1.0, 2), CompareOptions{Tolerance: ULP(1)}, lowp.ErrType},
		{m, CompareOptions{Worst: -1}, lowp.ErrOption},
		{m, CompareOptions{WantLayout: nz}, lowp.ErrShape},
	} {
		_, err := Compare(c.got, m, c.opt)
		if _, mapErr := ErrorMap(c.got, m, c.opt); !errors.Is(err, c.want) || !errors.Is(mapErr, c.want) {
			t.Errorf("case %d gives %v and %v, want %v", i, err, mapErr, c.want)
		}
	}
}

func TestPaddingIsSkipped(t *testing.T) {
	want := lowp.MatrixOf(17, 9, scattered(17*9))
	nz, _ := layout.New(layout.NZ, lowp.F32, 17, 9, layout.Options{})
	image := slices.Repeat([]float32{float32(math.NaN())}, 32*16)
	place := func(row, col int) *float32 { return &image[col/8*32*8+row*8+col%8] }
	for i, v := range scattered(17 * 9) {
		*place(i/9, i%9) = v
	}
	if r, err := Compare(rowOf(image...), want, CompareOptions{GotLayout: nz}); err != nil || !r.Pass {
		t.Error(r, err)
	}
	*place(16, 8) = 100
	r, err := Compare(want, rowOf(image...), CompareOptions{WantLayout: nz})
	if err != nil || r.Outside != 1 || r.Worst[0].Row != 16 || r.Worst[0].Col != 8 {
		t.Error(r, err)
	}
}

// Any two matrices of any types give a report that adds up.
func TestReportIsConsistent(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rows, cols := rapid.IntRange(0, 20).Draw(t, "rows"), rapid.IntRange(0, 20).Draw(t, "cols")
		draw := func() lowp.Matrix {
			m, _ := lowp.NewMatrix(rapid.SampledFrom(lowp.Types()).Draw(t, "type"), rows, cols)
			copy(m.Bytes(), rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
			return m
		}
		got, want := draw(), draw()
		r, err := Compare(got, want, CompareOptions{Tolerance: Close{Rtol: 0.1, Atol: 1}})
		if err != nil {
			t.Fatal(err)
		}
		outside, binned := 0, r.NonFinite
		for i := range rows * cols {
			g, _ := got.At(i/cols, i%cols)
			w, _ := want.At(i/cols, i%cols)
			near := math.Abs(g-w) <= 1+float64(0.1*math.Abs(w)) && !math.IsInf(w, 0)
			if !near && g != w && (!math.IsNaN(g) || !math.IsNaN(w)) {
				outside++
			}
		}
		for _, bin := range r.Histogram {
			binned += bin.Count
		}
		if r.Outside != outside || r.Pass != (outside == 0) || binned != rows*cols || len(r.Worst) != min(outside, 10) {
			t.Fatalf("want %d outside: %v", outside, r)
		}
	})
}

func TestErrorMap(t *testing.T) {
	picture, err := ErrorMap(rowOf(1, 1.001, 1.02, 2, math.NaN()), rowOf(1.0, 1, 1, 1, 1), CompareOptions{Tolerance: MERE{Threshold: 0.01}})
	if err != nil || picture.Bounds().Dx() != 5*16 || picture.Bounds().Dy() != 16 {
		t.Fatal(picture.Bounds(), err)
	}
	for col, want := range mapPalette {
		if got := picture.At(16*col+15, 15); got != want {
			t.Errorf("element %d is %v, want %v", col, got, want)
		}
	}

	// One fault among ten elements of a pixel still shows.
	got, want := make([]uint8, 2*10_000), make([]uint8, 2*10_000)
	got[10_000+4321] = 1
	picture, err = ErrorMap(lowp.MatrixOf(2, 10_000, got), lowp.MatrixOf(2, 10_000, want), CompareOptions{})
	if err != nil || picture.Bounds().Dx() != 1000 {
		t.Fatal(picture.Bounds(), err)
	}
	shades := []color.Color{picture.At(432, 7), picture.At(431, 8), picture.At(432, 8)}
	if !slices.Equal(shades, []color.Color{mapPalette[shadeIdentical], mapPalette[shadeIdentical], mapPalette[shadeWrong]}) {
		t.Errorf("the shades around the fault are %v", shades)
	}
}

func BenchmarkCompare(b *testing.B) {
	const n = 1024
	want, near := scattered(n*n), scattered(n*n)
	for i := range near {
		near[i] *= 1.00001
	}
	for name, got := range map[string][]float32{"identical": scattered(n * n), "near": near, "wrong": make([]float32, n*n)} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(2 * 4 * n * n)
			for b.Loop() {
				if _, err := Compare(lowp.MatrixOf(n, n, got), lowp.MatrixOf(n, n, want), CompareOptions{Tolerance: Close{Rtol: 1e-3}}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
