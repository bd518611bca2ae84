package mx_test

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/mx"
)

func quantized(t *testing.T, src lowp.Matrix, f mx.Format, opt mx.Options) mx.Matrix {
	t.Helper()
	q, err := mx.Quantize(src, f, opt)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func dequantized(t *testing.T, q mx.Matrix) []float32 {
	t.Helper()
	m, err := mx.Dequantize(q, lowp.F32, mx.DequantizeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	x, _ := lowp.Elements[float32](m)
	return x
}

func block(first ...float32) lowp.Matrix {
	return lowp.MatrixOf(1, 32, append(first, make([]float32, 32)...))
}

func gaussian(rows, cols int) lowp.Matrix {
	rng, x := rand.New(rand.NewPCG(5, 6)), make([]float32, rows*cols)
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return lowp.MatrixOf(rows, cols, x)
}

func TestKnownPitfalls(t *testing.T) {
	kernel.Each(func(level *kernel.CPU) {
		for _, c := range []struct {
			src   lowp.Matrix
			rule  mx.Rule
			scale byte
			codes []byte
		}{
			{block(math.Float32frombits(0x437FFFFF)), mx.Floor, 126, []byte{0x7E}},
			{block(500), mx.Floor, 127, []byte{0x7E}},
			{block(0x1p-120, 0x1p-130), mx.Floor, 0, []byte{0x70, 0x20, 0}},
			{block(math.Float32frombits(8<<23 | 0x600001)), mx.RCeil, 0, []byte{0x7E}}, // the quotient rounds down to 2^-127
		} {
			q := quantized(t, c.src, mx.FP8, mx.Options{Rule: c.rule})
			if q.Scales().Bytes()[0] != c.scale || !bytes.HasPrefix(q.Codes().Bytes(), c.codes) {
				t.Errorf("%v: got %x at scale %d, want %x at %d", level, q.Codes().Bytes(), q.Scales().Bytes(), c.codes, c.scale)
			}
		}
		if x := dequantized(t, quantized(t, block(0x1p-120, 0x1p-130), mx.FP8, mx.Options{})); x[0] != 0x1p-120 || x[1] != 0x1p-130 {
			t.Errorf("%v: the least scale decodes to %x", level, x[:2])
		}
		for at := range 32 {
			x := make([]float32, 32)
			x[(at+1)%32], x[at] = 1, float32(math.NaN())
			q := quantized(t, block(x...), mx.FP8, mx.Options{})
			if q.Scales().Bytes()[0] != 255 || slices.ContainsFunc(dequantized(t, q), func(x float32) bool { return !math.IsNaN(float64(x)) }) {
				t.Errorf("%v: a NaN at %d is lost", level, at)
			}
		}
	})
}

func TestNVFP4ZerosAndTinyValues(t *testing.T) {
	for recipe := range mx.SingleLevel + 1 {
		for _, first := range []float32{0, 3, 0x1p-149, 0x1p-130, 0x1p-116, 0x1p-113} {
			q := quantized(t, block(first), mx.NVFP4, mx.Options{Recipe: recipe})
			x := dequantized(t, q)
			if slices.Max(q.Scales().Bytes()) > 0x7E || slices.Max(q.Codes().Bytes()[1:]) != 0 || slices.Max(x[1:]) != 0 || !(x[0] <= 1.1*first) {
				t.Errorf("%v, %x: codes %x and scales %x decode to %v", recipe, first, q.Codes().Bytes(), q.Scales().Bytes(), x)
			}
		}
	}
}

func TestBandsAndWorkersChangeNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	src := gaussian(300, 1100)
	amax, err := mx.Amax(src)
	if err != nil {
		t.Fatal(err)
	}
	for f, b := range map[mx.Format]mx.Block{
		mx.FP4: {Rows: 32, Cols: 1}, mx.FP8: {Rows: 1, Cols: 20}, mx.NVFP4: {}, mx.ScaledE5M2: {}, mx.ScaledE4M3: {Rows: mx.Whole, Cols: mx.Whole},
	} {
		all := quantized(t, src, f, mx.Options{Block: b})
		for row := 0; row < 300; row += 128 {
			rows := min(128, 300-row)
			band := quantized(t, src.Sub(row, 0, rows, 1100), f, mx.Options{Block: b, Amax: amax, Workers: 1})
			if !slices.Equal(dequantized(t, band), dequantized(t, all.Sub(row, 0, rows, 1100))) {
				t.Errorf("%v: the band at row %d differs", f, row)
			}
		}
	}
}

func TestMeasure(t *testing.T) {
	src := lowp.MatrixOf(1, 7, []float32{7, -6.5, 6, 2.5, 1, 0.1, 0})
	kernel.Each(func(level *kernel.CPU) {
		loss, err := mx.Measure(quantized(t, src, mx.FP4, mx.Options{}), src)
		const signal, noise = 49 + 42.25 + 36 + 6.25 + 1 + 0.01, 1 + 0.25 + 0.25 + 0.01
		if err != nil || loss.Clipped != 2 || loss.Add(loss).ClippedShare() != 2.0/7 || math.Abs(loss.SQNR()-10*math.Log10(signal/noise)) > 1e-6 {
			t.Errorf("%v: got %+v, %v", level, loss, err)
		}
	})
	src = gaussian(40, 300)
	for f, opt := range map[mx.Format]mx.Options{mx.INT8: {Rule: mx.RCeil}, mx.FP8: {Rule: mx.Ceil}, mx.ScaledE4M3: {Block: mx.Block{Rows: 1, Cols: 4}}} {
		if loss, err := mx.Measure(quantized(t, src, f, opt), src); err != nil || loss.Clipped != 0 {
			t.Errorf("%v clips %d: %v", f, loss.Clipped, err)
		}
	}
}

func TestToFNUZKeepsValues(t *testing.T) {
	for _, element := range []lowp.Type{lowp.E4M3, lowp.E5M2} {
		codes, _ := oracle.Matrix(element, 2, 128, 0, func(i, j int) uint64 { return uint64(128*i + j) })
		for _, scales := range []lowp.Matrix{lowp.MatrixOfBytes(lowp.E8M0, 2, 1, []byte{0, 130}), lowp.MatrixOf(2, 1, []float32{0.3, 0x1p-140})} {
			src := mx.Wrap(codes, scales, mx.Block{Rows: 1, Cols: mx.Whole})
			dst, err := mx.ToFNUZ(src)
			if err != nil {
				t.Fatal(err)
			}
			got := dequantized(t, dst)
			for i, want := range dequantized(t, src) {
				if lost := math.IsNaN(float64(want - want)); got[i] != want && (!lost || dst.Codes().Bytes()[i] != 0x80) {
					t.Errorf("%v %#x is %v, want %v", element, i, got[i], want)
				}
			}
		}
	}
}

func TestBadArguments(t *testing.T) {
	src := gaussian(4, 64)
	q := quantized(t, src, mx.FP8, mx.Options{})
	failure := func(_ mx.Matrix, err error) error { return err }
	quantize := func(f mx.Format, opt mx.Options) error { return failure(mx.Quantize(src, f, opt)) }
	aliased := mx.Wrap(lowp.MatrixOfBytes(lowp.E4M3, 4, 64, src.Bytes()), q.Scales(), q.Block())
	for want, errs := range map[error][]error{
		lowp.ErrShape: {
			mx.Wrap(q.Codes(), q.Scales(), mx.Block{Rows: 1, Cols: 16}).Check(), mx.Wrap(q.Codes(), q.Scales(), mx.Block{}).Check(),
			q.Sub(0, 16, 1, 32).Check(), q.Sub(0, 0, 5, 1).Check(), quantize(mx.FP4, mx.Options{Block: mx.Block{Rows: 1, Cols: 3}}),
			mx.QuantizeInto(nil, src, mx.Options{}), mx.DequantizeInto(gaussian(4, 63), q, mx.DequantizeOptions{}),
		},
		lowp.ErrType: {
			mx.Matrix{}.Check(), mx.Wrap(src, q.Scales(), q.Block()).Check(), failure(mx.ToFNUZ(quantized(t, src, mx.FP4, mx.Options{}))),
		},
		lowp.ErrOption: {
			quantize(0, mx.Options{}), quantize(mx.FP8, mx.Options{Rule: 4}), quantize(mx.NVFP4, mx.Options{Rule: mx.Ceil}),
			quantize(mx.FP4, mx.Options{Recipe: mx.TorchAO}), quantize(mx.NVFP4, mx.Options{Amax: -1}),
		},
		lowp.ErrValue: {
			failure(mx.Quantize(block(float32(math.Inf(1))), mx.NVFP4, mx.Options{})), q.WithGlobalDivisor(0).Check(),
			failure(mx.Quantize(block(float32(math.NaN())), mx.ScaledE4M3, mx.Options{})),
			failure(mx.ToFNUZ(mx.Wrap(q.Codes(), lowp.MatrixOfBytes(lowp.E8M0, 1, 1, []byte{254}), mx.Block{Rows: 4, Cols: 64}))),
		},
		lowp.ErrOverlap: {mx.QuantizeInto(&aliased, src, mx.Options{})},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("case %d: got %v, want %v", i, err, want)
			}
		}
	}
}

// Blocks of an odd width make the work start in the middle of a source's byte.
func TestPackedSourceWithOddBlocks(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	packed, _ := oracle.Matrix(lowp.E2M1x2, 3, 2100, 0, func(int, int) uint64 { return rng.Uint64() })
	loose, _ := oracle.Matrix(lowp.E2M1, 3, 2100, 0, func(i, j int) uint64 { return oracle.Code(packed, i, j) })
	for _, b := range []mx.Block{{Rows: 1, Cols: 3}, {Rows: 2, Cols: 33}, {Rows: 1, Cols: 1025}} {
		got, want := quantized(t, packed, mx.FP8, mx.Options{Block: b}), quantized(t, loose, mx.FP8, mx.Options{Block: b})
		if !bytes.Equal(got.Codes().Bytes(), want.Codes().Bytes()) || !bytes.Equal(got.Scales().Bytes(), want.Scales().Bytes()) {
			t.Errorf("in blocks of %v, packing the source changes the result", b)
		}
	}
}

func TestDividedValuesAreRoundedInTheMode(t *testing.T) {
	const below, above = 0x1.5555555555555p-2, 0x1.5555555555556p-2 // a third lies between
	thirds := quantized(t, block(1, -1), mx.FP8, mx.Options{}).WithGlobalDivisor(3).Sub(0, 0, 1, 3)
	for rounding, want := range map[lowp.Rounding][]float64{
		lowp.NearestEven: {below, -below, 0}, lowp.Up: {above, -below, 0}, lowp.Down: {below, -above, 0},
	} {
		got := make([]float64, 3)
		err := mx.DequantizeInto(lowp.MatrixOf(1, 3, got), thirds, mx.DequantizeOptions{Mode: lowp.Mode{Rounding: rounding}})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%v: got %x, want %x: %v", rounding, got, want, err)
		}
	}
}

func TestNames(t *testing.T) {
	names := map[string]mx.Format{"MXFP8_E4M3FN": mx.FP8, "MXFP4_E2M1": mx.FP4, "mxfp5": 0}
	for _, f := range mx.Formats() {
		names[f.String()] = f
	}
	for name, want := range names {
		var got mx.Format
		if err := got.UnmarshalText([]byte(name)); got != want || errors.Is(err, lowp.ErrOption) != (want == 0) {
			t.Errorf("%q is %v (%v), want %v", name, got, err, want)
		}
	}
}
