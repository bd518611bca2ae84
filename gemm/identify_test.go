package gemm_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

func identified(t *testing.T, d []float32, a, b lowp.Operand, opt gemm.Options) gemm.Identification {
	opt.TransB = true
	return noError(gemm.Identify(t.Context(), lowp.MatrixOf(a.Rows(), b.Rows(), d), a, b, opt, gemm.IdentifyOptions{Samples: 300}))
}

// requireIdentified wants the right answer first, and no other unit or promotion. A zero C cannot show where it was
// added, and short FP8 sums are often added exactly, which hides a split.
func requireIdentified(t *testing.T, found gemm.Identification, want gemm.Accumulation) {
	t.Helper()
	if len(found.Matches) == 0 || found.Matches[0].Accumulation != want || found.Bounds != nil {
		t.Fatalf("want %v first, got %+v", want, found)
	}
	chip, _ := want.(gemm.Chip)
	for _, match := range found.Matches[1:] {
		if other, ok := match.Accumulation.(gemm.Chip); !ok || other.Name != chip.Name || other.Promote != chip.Promote {
			t.Errorf("%v matches as well as %v", match.Accumulation, want)
		}
	}
}

func TestIdentifyFindsTheOrder(t *testing.T) {
	const m, n, k = 21, 37, 384
	for _, c := range []struct {
		accumulate string
		typ        lowp.Type
		format     mx.Format
	}{
		{"exact", lowp.F16, 0},
		{"fast", lowp.F16, 0},
		{"ada,promote=64", lowp.E4M3, 0},
		{"h100,c-after", lowp.E5M2, 0},
		{"a100,split-k=4", lowp.BF16, 0},
		{"h100,promote=128", lowp.F32, mx.ScaledE4M3},
	} {
		opt := gemm.Options{C: gaussian(3, lowp.F32, m, n), Beta: 1, Accumulate: noError(gemm.ParseAccumulation(c.accumulate))}
		var a, b lowp.Operand = gaussian(1, c.typ, m, k), gaussian(2, c.typ, n, k)
		if c.format != 0 {
			a = noError(mx.Quantize(a.(lowp.Matrix), c.format, mx.Options{Block: mx.Block{Rows: 1, Cols: 128}}))
			b = noError(mx.Quantize(b.(lowp.Matrix), c.format, mx.Options{Block: mx.Block{Rows: 128, Cols: 128}}))
		}
		found := identified(t, chipProduct(a, b, opt), a, b, opt)
		requireIdentified(t, found, opt.Accumulate)
	}
}

func TestIdentifyCutsEveryInputToItsTiles(t *testing.T) {
	const m, n, k = 13, 35, 128
	a := noError(mx.Quantize(gaussian(1, lowp.F32, k, m), mx.NVFP4, mx.Options{Block: mx.Block{Rows: 16, Cols: 1}})).WithGlobalDivisor(3)
	b := noError(mx.Quantize(gaussian(2, lowp.F32, k, n), mx.NVFP4, mx.Options{Block: mx.Block{Rows: 16, Cols: 1}}))
	opt := gemm.Options{
		TransA: true, Accumulate: gemm.Chip{Name: "b200"}, Mode: lowp.Mode{Rounding: lowp.TowardZero},
		RowScale: gaussian(3, lowp.F32, m, 1), ColScale: gaussian(4, lowp.F32, 1, 1), Bias: gaussian(5, lowp.E2M1x2, 1, n),
	}
	d := noError(lowp.NewMatrix(lowp.F16, m, n))
	if err := gemm.Mul(t.Context(), d, a, b, opt); err != nil {
		t.Fatal(err)
	}
	if r := noError(gemm.CompareBound(t.Context(), d, a, b, opt, gemm.Accumulator{Truncates: true})); r.Outside != 0 {
		t.Errorf("the global scales went astray: %+v", r)
	}
	found := noError(gemm.Identify(t.Context(), d, a, b, opt, gemm.IdentifyOptions{}))
	if found.Sampled != m*n || !slices.ContainsFunc(found.Matches, func(c gemm.Candidate) bool { return c.Accumulation == opt.Accumulate }) {
		t.Errorf("got %+v", found)
	}
}

func TestIdentifySaysWhenTheDataCannotTell(t *testing.T) {
	ones := drawn(lowp.E4M3, 4, 64, func(_, _ int) float64 { return 1 })
	if found := identified(t, chipProduct(ones, ones, gemm.Options{}), ones, ones, gemm.Options{}); len(found.Matches) != found.Tried || found.Tried < 8 {
		t.Errorf("got %+v", found)
	}
}

func TestIdentifyFallsBackOnTheBound(t *testing.T) {
	a, b := gaussian(1, lowp.BF16, 8, 64), gaussian(2, lowp.BF16, 16, 64)
	d := chipProduct(a, b, gemm.Options{Accumulate: gemm.Chip{Unit: gemm.Unit{Products: 2, AlignBits: 26, ResultBits: 23}}})
	if found := identified(t, d, a, b, gemm.Options{}); len(found.Matches) != 0 || len(found.Bounds) != 1 || found.Bounds[0].Outside != 0 {
		t.Errorf("an unknown unit: got %+v", found)
	}

	h100 := gemm.Chip{Name: "h100"}
	d = chipProduct(a, b, gemm.Options{Accumulate: h100})
	d[5*16+9]++
	found := identified(t, d, a, b, gemm.Options{})
	if len(found.Matches) != 0 || found.Nearest[0].Accumulation != h100 || found.Nearest[0].Matched != 127 {
		t.Fatalf("one wrong output: got %+v", found)
	}
	if last := found.Bounds[len(found.Bounds)-1]; last.Outside != 1 || last.Worst.Row != 5 || last.Worst.Col != 9 {
		t.Errorf("one wrong output: got %+v", last)
	}
}

func TestIdentifyRefusals(t *testing.T) {
	a := gaussian(1, lowp.F16, 2, 2)
	for i, c := range []struct {
		d, a    lowp.Matrix
		opt     gemm.Options
		samples int
		want    error
	}{
		{gaussian(1, lowp.F32, 2, 3), a, gemm.Options{}, 0, lowp.ErrShape},
		{lowp.MatrixOf(0, 2, []float32{}), a.Sub(0, 0, 0, 2), gemm.Options{}, 0, lowp.ErrShape},
		{gaussian(1, lowp.F32, 2, 2), a, gemm.Options{}, -1, lowp.ErrOption},
	} {
		if _, err := gemm.Identify(t.Context(), c.d, c.a, a, c.opt, gemm.IdentifyOptions{Samples: c.samples}); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
}
