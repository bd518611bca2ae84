package mx_test

import (
	"errors"
	"math"
	"math/bits"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

func TestQuantizeAsymmetricEqualsFormula(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		c := []struct {
			element     lowp.Type
			least, most float32
		}{{lowp.U8, 0, 255}, {lowp.I8, -128, 127}, {lowp.U4, 0, 15}, {lowp.I4, -8, 7}}[rng.IntN(4)]
		src, block := drawSource(rng, true), append(blocks, mx.Block{Rows: 3, Cols: 5})[rng.IntN(len(blocks)+1)]
		lows, highs, overflows := map[[2]int]float32{}, map[[2]int]float32{}, false
		for n := range src.Rows() * src.Cols() {
			i, j := n/src.Cols(), n%src.Cols()
			at := [2]int{i / block.Rows, j / block.Cols}
			lows[at], highs[at] = min(lows[at], single(src, i, j)), max(highs[at], single(src, i, j))
			overflows = overflows || highs[at]-lows[at] > math.MaxFloat32
		}
		f, _ := mx.FormatOf(c.element, lowp.F32)
		a, err := mx.QuantizeAsymmetric(t.Context(), src, f, mx.Options{Block: block})
		if overflows && errors.Is(err, lowp.ErrValue) {
			return
		}
		values, decodeErr := a.Dequantize(t.Context())
		if err = errors.Join(err, decodeErr); err != nil || overflows {
			t.Fatal(err)
		}
		rint := func(x float32) float32 { return float32(math.RoundToEven(float64(x))) }
		for n := range src.Rows() * src.Cols() {
			i, j := n/src.Cols(), n%src.Cols()
			at := [2]int{i / block.Rows, j / block.Cols}
			scale := float32(highs[at]-lows[at]) / (c.most - c.least)
			if scale == 0 {
				scale = 1
			}
			zero := min(max(rint(c.least-lows[at]/scale), c.least), c.most)
			code := min(max(rint(single(src, i, j)/scale)+zero, c.least), c.most)
			got := [4]float32{single(a.Scales, at[0], at[1]), single(a.ZeroPoints, at[0], at[1]), single(a.Codes, i, j), single(values, i, j)}
			if want := [4]float32{scale, zero, code, (code - zero) * scale}; got != want {
				t.Fatalf("%v to %v in blocks of %v: (%d, %d) has %v, want %v", src, f, block, i, j, got, want)
			}
		}
	})
}

func TestAsymmetricRefusals(t *testing.T) {
	for _, c := range []struct {
		src    lowp.Matrix
		format string
		opt    mx.Options
		want   error
	}{
		{block(float32(math.NaN()), 1), "scaled-u8", mx.Options{}, lowp.ErrValue},
		{block(1, float32(math.Inf(-1))), "scaled-u8", mx.Options{Recipe: mx.Ascend}, lowp.ErrValue},
		{block(1), "scaled-e4m3", mx.Options{}, lowp.ErrType},
		{block(1), "scaled-i8", mx.Options{Recipe: mx.Ascend}, lowp.ErrOption},
		{block(1), "scaled-u8", mx.Options{Search: true}, lowp.ErrOption},
	} {
		if _, err := mx.QuantizeAsymmetric(t.Context(), c.src, named(t, c.format), c.opt); !errors.Is(err, c.want) {
			t.Errorf("%s with %+v: got %v, want %v", c.format, c.opt, err, c.want)
		}
	}
	if _, err := mx.Quantize(block(-1), named(t, "scaled-u8"), mx.Options{}); !errors.Is(err, lowp.ErrType) {
		t.Errorf("unsigned codes with no zero points: %v", err)
	}
}

func TestHadamardEqualsItsMatrix(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	signs := [16]float64{1, 1, 1, -1, 1, -1, -1, -1, -1, -1, -1, 1, -1, 1, -1, -1}
	src, _ := oracle.Matrix(lowp.BF16, 2, 1040, 1, func(int, int) uint64 { return saturated(lowp.BF16, float32(rng.IntN(255)-127)) })
	got, err := mx.Hadamard(t.Context(), src)
	if err != nil {
		t.Fatal(err)
	}
	for n := range 2 * 1040 {
		row, j := n/1040, n%1040
		var sum float64
		for i, sign := range signs {
			sum += float64(single(src, row, j-j%16+i)) * sign * float64(1-2*(bits.OnesCount(uint(i&j%16))%2)) / 4
		}
		if want := saturated(lowp.BF16, float32(sum)); oracle.Code(got, row, j) != want {
			t.Fatalf("(%d, %d) is %#x, want %#x", row, j, oracle.Code(got, row, j), want)
		}
	}
}
