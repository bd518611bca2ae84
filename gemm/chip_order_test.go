package gemm_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/mx"
)

// These settings are held to plain products on operands that the test prepares itself.

func TestWidenMultipliesTheRoundedOperands(t *testing.T) {
	const m, n, k = 5, 7, 200
	rng := rand.New(rand.NewPCG(1, 2))
	a, b := (form{lowp.HiF8, lowp.F32, 32, 2}).fine(rng, m, k, true, 0).(mx.Matrix), mxint8.fine(rng, n, k, true, 0).(mx.Matrix)
	decoded := func(q mx.Matrix) lowp.Matrix {
		singles := noError(mx.Dequantize(q, lowp.F32, mx.DequantizeOptions{}))
		out, _ := oracle.Matrix(lowp.BF16, q.Rows(), k, 0, func(i, j int) uint64 { return oracle.Round(lowp.BF16, oracle.At(singles, i, j), lowp.Mode{}) })
		return out
	}
	got := chipProduct(a, b, gemm.Options{Accumulate: noError(gemm.ParseChip("a100,widen=bf16,scales=decoded"))})
	if want := chipProduct(decoded(a), decoded(b), gemm.Options{Accumulate: gemm.Chip{Name: "a100"}}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestInterleaveDealsEachTwoStepsTheirProducts(t *testing.T) {
	const m, k, padded = 6, 210, 224
	rng := rand.New(rand.NewPCG(3, 4))
	draw := func() (codes, dealt lowp.Matrix) {
		codes, _ = oracle.Matrix(lowp.E5M2, m, k, 0, func(int, int) uint64 { return uint64(rng.IntN(0x7C) | rng.IntN(2)<<7) })
		dealt, _ = oracle.Matrix(lowp.F16, m, padded, 0, func(i, j int) uint64 {
			if from := j/32*32 + j%16/2*4 + j%32/16*2 + j%2; from < k {
				return oracle.Code(codes, i, from) << 8
			}
			return 0
		})
		return codes, dealt
	}
	a, dealtA := draw()
	b, dealtB := draw()
	want := chipProduct(dealtA, dealtB, gemm.Options{Accumulate: gemm.Chip{Name: "h100", Promote: 64}})
	for _, interleave := range []bool{true, false} {
		chip := gemm.Chip{Name: "h100", Promote: 64, Widen: lowp.F16, Interleave: interleave}
		if got := chipProduct(a, b, gemm.Options{Accumulate: chip}); slices.Equal(got, want) != interleave {
			t.Errorf("%v: got %v beside %v", chip, got, want)
		}
	}
}

func TestScalesComeInTheirOrder(t *testing.T) {
	const m, k = 6, 256
	rng, single := rand.New(rand.NewPCG(5, 6)), through(lowp.F32, lowp.Mode{})
	for _, block := range []int{128, k} {
		tiles := form{lowp.E4M3, lowp.F32, block, 1}
		a, b := tiles.fine(rng, m, k, true, 0).(mx.Matrix), tiles.fine(rng, m, k, true, 0).(mx.Matrix)
		for _, order := range []gemm.ScaleOrder{gemm.ScalesTogether, gemm.ScalesAFirst, gemm.ScalesBFirst} {
			want := slices.Repeat([]oracle.Value{oracle.Of(0)}, m*m)
			for run := range k / block {
				sums := chipProduct(a.Codes().Sub(0, run*block, m, block), b.Codes().Sub(0, run*block, m, block), gemm.Options{Accumulate: gemm.Chip{Name: "h100", Promote: 128}})
				for at, sum := range sums {
					sa, sb := oracle.At(a.Scales(), at/m, run), oracle.At(b.Scales(), at%m, run)
					factors := [...][2]oracle.Value{{oracle.Of(1), single(sa.Mul(sb))}, {sa, sb}, {sb, sa}}[order]
					want[at] = single(single(oracle.Of(float64(sum)).Mul(factors[0])).Mul(factors[1]).Add(want[at], false))
				}
			}
			for at, x := range chipProduct(a, b, gemm.Options{Accumulate: gemm.Chip{Name: "h100", Promote: 128, Scales: order}}) {
				if uint64(math.Float32bits(x)) != oracle.Round(lowp.F32, want[at], lowp.Mode{}) {
					t.Fatalf("blocks of %d, %v: output %d is %x", block, order, at, x)
				}
			}
		}
	}
}

func TestOrdersThatNoKernelHasAreRefused(t *testing.T) {
	for _, text := range []string{"h100,scales=decoded", "h100,widen=i8", "h100,widen=", "h100,scales=last", "h100,interleave=1", "pairwise,products=6"} {
		if _, err := gemm.ParseChip(text); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%s gave %v", text, err)
		}
	}
	q := quantized(t, normals(1, 2, 64), mx.FP8, mx.Options{})
	for _, text := range []string{"b200,scales=a-first", "h100-mma,promote=32,interleave", "h100,promote=16,widen=f16,interleave"} {
		chip := noError(gemm.ParseChip(text))
		if err := gemm.Mul(t.Context(), newMatrix(t, lowp.F32, 2, 2), q, q, gemm.Options{TransB: true, Accumulate: chip}); !errors.Is(err, lowp.ErrOption) || chip.String() != text {
			t.Errorf("%v gave %v", chip, err)
		}
	}
}

// BenchmarkChips times each kind of step on one core.
func BenchmarkChips(b *testing.B) {
	const side = 256
	for _, c := range []struct {
		chip string
		form form
	}{
		{"h100", form{element: lowp.E4M3}}, {"h100", form{element: lowp.BF16}}, {"b200", mxfp8}, {"b200", nvfp4},
		{"mi300", form{element: lowp.BF16}}, {"mi300", form{element: lowp.E4M3FNUZ}}, {"mi200", form{element: lowp.BF16}}, {"mi100", form{element: lowp.F16}}, {"mi100", singles},
	} {
		b.Run(c.chip+"-"+c.form.element.String(), func(b *testing.B) {
			x, d := c.form.fine(rand.New(rand.NewPCG(1, 2)), side, side, true, 0), newMatrix(b, lowp.F32, side, side)
			for b.Loop() {
				multiply(b, d, x, x, gemm.Options{TransB: true, Accumulate: gemm.Chip{Name: c.chip}, Workers: 1})
			}
			b.ReportMetric(2e-6*side*side*side*float64(b.N)/b.Elapsed().Seconds(), "MFLOP/s")
		})
	}
}
