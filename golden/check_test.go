package golden_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// computed returns a case's product under an accumulation.
func computed(t testing.TB, m golden.Matmul, accumulate gemm.Accumulation) (got lowp.Matrix, a, b lowp.Operand, opt gemm.Options) {
	a, b, opt, err := m.Inputs()
	got, opt.Accumulate = succeeded(lowp.NewMatrix(cmp.Or(m.OutType, lowp.F32), m.M, m.N)), accumulate
	if err := errors.Join(err, gemm.Mul(t.Context(), got, a, b, opt)); err != nil {
		t.Fatal(err)
	}
	return got, a, b, opt
}

func TestVerdictIsTheStrongestThatHolds(t *testing.T) {
	plain := func(typ lowp.Type, k int) golden.Matmul {
		return golden.Matmul{M: 20, N: 18, K: k, A: matmulOperand{Type: typ}, B: matmulOperand{Type: typ}}
	}
	shuffled := plain(lowp.F32, 170)
	shuffled.OutType, shuffled.Epilogue, shuffled.Beta, shuffled.Bias = lowp.F16, gemm.CShuffle, 1, true
	hopper, unsearched := gemm.Chip{Name: "h100"}, gemm.Chip{Name: "mi300-f32", SplitK: 17}
	unknown := gemm.Chip{Unit: gemm.Unit{Products: 24, AlignBits: 14, ResultBits: 14}}
	for _, c := range []struct {
		m     golden.Matmul
		under gemm.Accumulation
		opt   golden.CheckOptions
		want  golden.Verdict
		words string
	}{
		{plain(lowp.BF16, 256), gemm.Exact, golden.CheckOptions{}, golden.VerdictExact, "in every bit"},
		{plain(lowp.BF16, 256), hopper, golden.CheckOptions{}, golden.VerdictChip, "h100"},
		{plain(lowp.E4M3, 512), gemm.Chip{Name: "h100", Promote: 128}, golden.CheckOptions{}, golden.VerdictChip, "h100,promote=128"},
		{plain(lowp.BF16, 256), hopper, golden.CheckOptions{Equal: true}, golden.VerdictWrong, ""},
		{plain(lowp.F32, 170), unsearched, golden.CheckOptions{}, golden.VerdictBound, "inside the bound"},
		{plain(lowp.F32, 4096), unsearched, golden.CheckOptions{}, golden.VerdictBound, "--fill probe"},
		{plain(lowp.F16, 96), unknown, golden.CheckOptions{}, golden.VerdictWrong, "accumulator"},
		{plain(lowp.F16, 96), unknown, golden.CheckOptions{Accumulator: &gemm.Accumulator{Bits: 14, Truncates: true}}, golden.VerdictBound, "14-bit"},
		{probeOf(plain(lowp.E4M3, 256), 24), hopper, golden.CheckOptions{}, golden.VerdictWrong, "probe:14"},
		{probeOf(plain(lowp.E4M3, 256), 14), hopper, golden.CheckOptions{}, golden.VerdictExact, ""},
	} {
		got, _, _, _ := computed(t, c.m, c.under)
		r := succeeded(c.m.Check(t.Context(), got, c.opt))
		if r.Verdict != c.want || r.Pass != (c.want != golden.VerdictWrong) || !strings.Contains(r.String(), c.words) || r.Bound != nil && r.Pass && r.Bound.Loose != (c.m.K > 1000 || c.opt.Accumulator != nil) {
			t.Errorf("%v under %v: want %s with %q:\n%v", c.m.A.Type, c.under, c.want, c.words, r)
		}
	}
	shuffled.M, shuffled.N = 90, 90
	got, a, b, opt := computed(t, shuffled, unsearched)
	if r := succeeded(golden.Check(t.Context(), got, a, b, opt, golden.CheckOptions{})); r.Verdict != golden.VerdictBound {
		t.Errorf("with two roundings: %v", r)
	}
}

// An integer D makes an integer product under any accumulation, for a check as for gemm.Mul.
func TestCheckTakesTheOptionsThatMulDoes(t *testing.T) {
	m := golden.Matmul{M: 5, N: 6, K: 40, A: matmulOperand{Type: lowp.I8}, B: matmulOperand{Type: lowp.I8}, ColScale: true, OutType: lowp.I8}
	got, a, b, opt := computed(t, m, nil)
	for _, want := range []golden.Verdict{golden.VerdictExact, golden.VerdictWrong} {
		if r, err := golden.Check(t.Context(), got, a, b, opt, golden.CheckOptions{}); err != nil || r.Verdict != want {
			t.Errorf("got %v, %v; want %v", r, err, want)
		}
		got.Bytes()[7]++
	}
}

// A kernel has random bits of its own, so either neighbour is right, and only those.
func TestCheckAllowsEitherNeighbourUnderStochasticRounding(t *testing.T) {
	m := golden.Matmul{M: 9, N: 9, K: 16, A: matmulOperand{Type: lowp.BF16}, B: matmulOperand{Type: lowp.BF16}, OutType: lowp.BF16, Rounding: lowp.Stochastic}
	got, a, b, opt := computed(t, m, gemm.Exact)
	opt.Mode.Seed++
	for _, want := range []golden.Verdict{golden.VerdictBound, golden.VerdictWrong} {
		if r := succeeded(golden.Check(t.Context(), got, a, b, opt, golden.CheckOptions{})); r.Verdict != want {
			t.Errorf("want %v: %v", want, r)
		}
		got.Bytes()[20] ^= 4
	}
}

func TestAProbeRefusesAnAccumulatorTooNarrowForIt(t *testing.T) {
	m := probeOf(plainFP8, 24)
	got, _, _, _ := computed(t, m, gemm.Exact)
	if _, err := m.Check(t.Context(), got, golden.CheckOptions{Accumulator: &gemm.Accumulator{Bits: 14}}); !errors.Is(err, lowp.ErrOption) || !strings.Contains(err.Error(), "probe:14") {
		t.Errorf("got %v", err)
	}
}

// Without a manifest to say that the inputs are a probe, the check proves it for the outputs that differ.
func TestCheckFindsThatEveryOrderAgrees(t *testing.T) {
	got, a, b, opt := computed(t, probeOf(plainFP8, 24), gemm.Fast)
	values := succeeded(lowp.Elements[float32](got))
	values[5] = math.Nextafter32(values[5], 0)
	if r := succeeded(golden.Check(t.Context(), got, a, b, opt, golden.CheckOptions{})); r.Pass || r.Failures != (golden.Box{Col: 5, Rows: 1, Cols: 1}) {
		t.Errorf("one ULP off on a probe: %v", r)
	}
}

func TestGroupedChecksSkipIdleRowsAndNameTheExpert(t *testing.T) {
	for _, m := range []golden.Matmul{probeOf(experts, 24), {M: 24, N: 8, K: 64, A: matmulOperand{Type: lowp.F32}, B: matmulOperand{Type: lowp.F32}, Groups: &golden.Groups{Counts: []int{8, 0, 5}, Stride: 8}}} {
		a, b, groups, opt, err := m.GroupedInputs(t.Context())
		values := slices.Repeat([]float32{7}, m.M*m.N)
		got := lowp.MatrixOf(m.M, m.N, values)
		opt.Accumulate = gemm.Fast
		if err := errors.Join(err, gemm.MulGrouped(t.Context(), got, a, b, groups, opt)); err != nil {
			t.Fatal(err)
		}
		if r := succeeded(golden.CheckGrouped(t.Context(), got, a, b, groups, opt, golden.CheckOptions{})); !r.Pass || len(r.Groups) != len(b) {
			t.Errorf("a right result: %v", r)
		}
		clear(values[16*m.N:][:m.N])
		if r := succeeded(m.Check(t.Context(), got, golden.CheckOptions{})); r.Pass || r.Groups[2].Failed != r.Failed || !strings.Contains(r.String(), "expert 2") {
			t.Errorf("with a row of expert 2 cleared: %v", r)
		}
	}
}

func TestAReportWithANilPointerMarshals(t *testing.T) {
	if text, err := json.Marshal(golden.CheckReport{Accumulation: (*gemm.Chip)(nil)}); err != nil || !json.Valid(text) {
		t.Error(string(text), err)
	}
}

func TestCheckCases(t *testing.T) {
	dir, cases := t.TempDir(), slices.Repeat([]golden.Matmul{probeOf(plainFNUZ, 24)}, 3)
	cases[0].Name, cases[1].Name, cases[2].Name = "right", "wrong", "zmissing"
	succeeded(golden.WriteMatmuls(t.Context(), dir, cases))
	want := succeeded(os.ReadFile(filepath.Join(dir, "right", "golden.bin")))
	overwrite(t, filepath.Join(dir, "right.bin"), want)
	overwrite(t, filepath.Join(dir, "wrong", "got.bin"), make([]byte, len(want)))
	suite := succeeded(golden.CheckCases(t.Context(), dir, dir, golden.CheckOptions{}))
	if right, wrong, errs := suite.Counts(); suite.Pass() || [3]int{right, wrong, errs} != [3]int{1, 1, 1} || !errors.Is(suite.Cases[2].Err, fs.ErrNotExist) {
		t.Errorf("%v", suite)
	}
	if text := string(succeeded(json.Marshal(suite))); !strings.Contains(text, `"causes":[{"kind":"constant"`) {
		t.Error(text)
	}

	// A kernel that writes over the golden must not pass against it.
	path := filepath.Join(dir, "wrong", "golden.bin")
	overwrite(t, path, make([]byte, len(want)))
	if _, err := golden.CheckCase(t.Context(), filepath.Dir(path), path, golden.CheckOptions{}); !errors.Is(err, tensorio.ErrMalformed) {
		t.Errorf("a changed golden: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := golden.CheckCases(parallel.Watch(ctx, func(_, _ int64) { cancel() }), dir, dir, golden.CheckOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled after one case: %v", err)
	}
}

// BenchmarkCheck times checks of a 4096³ MXFP8 probe, beside a plain comparison of the same files and an exact product of ordinary data.
func BenchmarkCheck(b *testing.B) {
	n := 4096
	if testing.Short() {
		n = 1024
	}
	o := matmulOperand{Format: mx.FP8}
	ordinary, dir := golden.Matmul{M: n, N: n, K: n, A: o, B: matmulOperand{Format: mx.FP8, Transpose: true}}, b.TempDir()
	manifest := succeeded(probeOf(ordinary, 24).Write(b.Context(), dir))
	x, ys, _, opt, err := manifest.GroupedInputs(b.Context(), dir)
	if err != nil {
		b.Fatal(err)
	}
	qx, qy, d := x.(mx.Matrix), ys[0].(mx.Matrix), succeeded(lowp.NewMatrix(lowp.F32, n, n))
	result := func(name string, x, y lowp.Operand, alpha float32) string {
		path := filepath.Join(dir, name)
		opt.Accumulate, opt.Alpha = gemm.Fast, &alpha
		if err := errors.Join(gemm.Mul(b.Context(), d, x, y, opt), tensorio.Save(path, "", d, nil)); err != nil {
			b.Fatal(err)
		}
		return path
	}
	right := result("right.bin", x, qy, 1)
	b.Run("compare", func(b *testing.B) {
		for b.Loop() {
			got, want := succeeded(tensorio.LoadRaw(right, lowp.F32, n, n)), succeeded(tensorio.LoadRaw(filepath.Join(dir, "golden.bin"), lowp.F32, n, n))
			if !succeeded(golden.Compare(got, want, golden.CompareOptions{})).Pass {
				b.Fatal("it fails")
			}
		}
	})
	for _, c := range []struct {
		name, got string
		causes    int
	}{
		{"pass", right, 0},
		{"dropped-tail", result("dropped.bin", qx.Sub(0, 0, n, n-32), qy.Sub(0, 0, n, n-32), 1), 1},
		{"no-cause", result("unknown.bin", x, qy, 1.37), 0}, // the worst case, in which every fault is tried
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if r := succeeded(golden.CheckCase(b.Context(), dir, c.got, golden.CheckOptions{})); r.Pass != (c.got == right) || len(r.Causes) != c.causes {
					b.Fatal(r)
				}
			}
		})
	}
	b.Run("exact", func(b *testing.B) {
		_, x, y, opt := computed(b, ordinary, gemm.Fast)
		for opt.Accumulate = gemm.Exact; b.Loop(); {
			if err := gemm.Mul(b.Context(), d, x, y, opt); err != nil {
				b.Fatal(err)
			}
		}
	})
}
