package golden_test

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

func probeOf(m golden.Matmul, bits int) golden.Matmul {
	m.A.Fill, m.B.Fill = golden.Probe(bits), golden.Probe(bits)
	return m
}

// probeOperands has every named type and format that a product takes, and some other blocks.
func probeOperands() (operands []matmulOperand) {
	for _, t := range lowp.Types() {
		if (t.Bits() <= 16 || t == lowp.F32) && !t.IsPacked() && t != lowp.E8M0 {
			operands = append(operands, matmulOperand{Type: t})
		}
	}
	for _, f := range mx.Formats() {
		operands = append(operands, matmulOperand{Format: f})
	}
	for _, block := range []mx.Block{{Rows: 1, Cols: 128}, {Rows: 1, Cols: mx.Whole}, {Rows: mx.Whole, Cols: mx.Whole}, {Rows: 4, Cols: 1}, {Rows: 1, Cols: 24}} {
		operands = append(operands, matmulOperand{Format: mx.ScaledE4M3, Block: block})
	}
	return append(operands, matmulOperand{Format: mx.NVFP4, Recipe: mx.CompressedTensors}, matmulOperand{Format: mx.NVFP4, Recipe: mx.SingleLevel},
		matmulOperand{Type: succeeded(lowp.ParseType("e6m9_ieee"))}, matmulOperand{Type: succeeded(lowp.ParseType("e3m0_finite"))})
}

func valuesOf(o lowp.Operand) lowp.Matrix {
	if q, scaled := o.(mx.Matrix); scaled {
		return succeeded(mx.Dequantize(q, lowp.F64, mx.DequantizeOptions{}))
	}
	return o.(lowp.Matrix)
}

// A probe's terms, added in a random order with each sum cut to the accumulator's width, lose nothing. And its golden is exact's.
func TestProbesAreExactInAnyOrder(t *testing.T) {
	operands := probeOperands()
	prop.Check(t, func(t *rapid.T) {
		bits := rapid.SampledFrom([]int{24, 24, 14, 11}).Draw(t, "bits")
		m := probeOf(golden.Matmul{
			M: rapid.IntRange(0, 9).Draw(t, "m"), N: rapid.IntRange(0, 9).Draw(t, "n"), K: rapid.SampledFrom([]int{64, 0, 1, 7, 33, 300, 1500}).Draw(t, "k"),
			A: rapid.SampledFrom(operands).Draw(t, "a"), B: rapid.SampledFrom(operands).Draw(t, "b"), Seed: rapid.Uint64().Draw(t, "seed"),
			Alpha: new(rapid.SampledFrom([]float32{1, -0.75, 8}).Draw(t, "alpha")), Beta: rapid.SampledFrom([]float32{0, 1, 2.5}).Draw(t, "beta"),
			Bias: rapid.Bool().Draw(t, "bias"), OutType: rapid.SampledFrom([]lowp.Type{lowp.F32, lowp.BF16, lowp.F16, lowp.E4M3}).Draw(t, "out"),
		}, bits)
		a, b, opt, err := m.Inputs()
		if err != nil {
			t.Fatal(err)
		}
		exact := succeeded(lowp.NewMatrix(m.OutType, m.M, m.N))
		if err := gemm.Mul(t.Context(), exact, a, b, opt); err != nil || !slices.Equal(exact.Bytes(), succeeded(m.Golden(t.Context())).Bytes()) {
			t.Fatalf("the golden is not exact's: %v", err)
		}
		x, y, random := valuesOf(a), valuesOf(b), rand.New(rand.NewPCG(m.Seed, 1))
		for i := 0; i < 4 && m.M*m.N > 0; i++ {
			row, col := random.IntN(m.M), random.IntN(m.N)
			c, _ := opt.C.At(row, col)
			bias, _ := opt.Bias.At(0, col)
			terms := []float64{float64(m.Beta) * c, bias}
			for k := range m.K {
				terms = append(terms, float64(*m.Alpha)*succeeded(x.At(row, k))*succeeded(y.At(k, col)))
			}
			// The worst order adds all of one sign first.
			if random.Shuffle(len(terms), func(i, j int) { terms[i], terms[j] = terms[j], terms[i] }); i%2 == 0 {
				slices.Sort(terms)
			}
			sum := new(big.Float).SetPrec(uint(bits))
			for _, term := range terms {
				if sum.Add(sum, big.NewFloat(term)); sum.Acc() != big.Exact {
					t.Fatalf("output (%d, %d) rounds in %d bits", row, col, bits)
				}
			}
		}
	})
}

// Every chip that takes the operands gives a probe's golden in every bit, in each order, if it is as wide as the probe.
func TestProbesRaiseNoFalseAlarm(t *testing.T) {
	var names []string
	for _, model := range gemm.ChipModels() {
		names = append(names, model.Name)
	}
	tried := 0
	for _, o := range probeOperands() {
		for _, bits := range []int{24, 14} {
			m := probeOf(golden.Matmul{M: 8, N: 8, K: 416, A: o, B: o, Beta: 1}, bits)
			a, b, opt, err := m.Inputs()
			if err != nil {
				t.Fatalf("%+v: %v", o, err)
			}
			want, accumulations := succeeded(m.Golden(t.Context())), []gemm.Accumulation{gemm.Fast}
			for _, name := range slices.Compact(names) {
				flushes := strings.HasPrefix(name, "mi200") && cmp.Or(o.Type, o.Format.Element()).Bits() == 16 // and has probes of its own
				if narrow := cmp.Or(o.Type, o.Format.Element()).Bits() == 8 && (name == "h100" || name == "ada"); name != "" && !flushes && (!narrow || bits == 14) {
					accumulations = append(accumulations, gemm.Chip{Name: name}, gemm.Chip{Name: name, Promote: 32}, gemm.Chip{Name: name, SplitK: 3})
				}
			}
			for _, opt.Accumulate = range accumulations {
				got := succeeded(lowp.NewMatrix(lowp.F32, m.M, m.N))
				if gemm.Mul(t.Context(), got, a, b, opt) != nil {
					continue // the chip does not take these operands in this order
				}
				if tried++; !slices.Equal(got.Bytes(), want.Bytes()) {
					t.Errorf("%v%v in blocks of %v, probe:%d, %v: %v", o.Type, o.Format, o.Block, bits, opt.Accumulate, succeeded(golden.Compare(got, want, golden.CompareOptions{Worst: 1})))
				}
			}
		}
	}
	if tried < 500 {
		t.Errorf("only %d products were tried", tried)
	}
}

func TestProbesForAChipThatFlushes(t *testing.T) {
	for _, typ := range []lowp.Type{lowp.F16, lowp.BF16} {
		m := probeOf(golden.Matmul{M: 8, N: 8, K: 416, A: matmulOperand{Type: typ}, B: matmulOperand{Type: typ}, Accumulate: gemm.Chip{Name: "mi200"}}, 24)
		got, _, _, _ := computed(t, m, gemm.Chip{Name: "mi200", SplitK: 3})
		if r := succeeded(m.Check(t.Context(), got, golden.CheckOptions{})); r.Verdict != golden.VerdictExact {
			t.Errorf("%v: %v", typ, r)
		}
	}
}

func TestProbesUseNearlyEveryCode(t *testing.T) {
	for _, o := range probeOperands() {
		f := format.Of(cmp.Or(o.Type, o.Format.Element()))
		if f.Bits > 8 || f.Integer() {
			continue
		}
		for _, bits := range []int{24, 14} {
			a, _, _, _ := probeOf(golden.Matmul{M: 48, N: 2, K: 384, A: o, B: o}, bits).Inputs()
			codes, _ := a.(lowp.Matrix)
			if q, scaled := a.(mx.Matrix); scaled {
				codes = q.Codes()
				checkNeighboursDiffer(t, q.Scales())
			}
			used, finite := map[uint64]bool{}, 0
			for i := range 48 * 384 {
				used[succeeded(codes.Code(i/384, i%384))] = true
			}
			for code := range f.Mask() + 1 {
				if math.Abs(f.Float64(code)) <= math.MaxFloat32 {
					finite++
				}
			}
			if 100*len(used) < 97*finite || !used[1] || !used[f.Max] {
				t.Errorf("%v%v in blocks of %v, probe:%d: %d of %d finite codes", o.Type, o.Format, o.Block, bits, len(used), finite)
			}
		}
	}
}

func checkNeighboursDiffer(t *testing.T, scales lowp.Matrix) {
	for i := range scales.Rows() * scales.Cols() {
		row, col := i/scales.Cols(), i%scales.Cols()
		left, _ := scales.At(row, col-1)
		above, _ := scales.At(row-1, col)
		if x := succeeded(scales.At(row, col)); x == left || x == above {
			t.Errorf("scale (%d, %d) of %v equals a neighbour", row, col, scales)
			return
		}
	}
}

func TestProbesRefuseWhatWouldRound(t *testing.T) {
	o := matmulOperand{Type: lowp.E4M3}
	base := probeOf(golden.Matmul{M: 8, N: 8, K: 256, A: o, B: o}, 24)
	for words, change := range map[string]func(m *golden.Matmul){
		"significant bits": func(m *golden.Matmul) { m.Alpha = new(float32(0.3)) },
		"together":         func(m *golden.Matmul) { m.B.Fill = golden.Fill{} },
		"probe:14":         func(m *golden.Matmul) { m.Accumulate = gemm.Chip{Name: "h100"} },
		"8 to 24":          func(m *golden.Matmul) { *m = probeOf(*m, 30) },
		"1xwhole":          func(m *golden.Matmul) { m.RowScale = true },
	} {
		m := base
		change(&m)
		if _, err := m.Golden(t.Context()); !errors.Is(err, lowp.ErrOption) || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q: %v", words, err)
		}
	}
}

func TestPoisonChangesOnlyThePadding(t *testing.T) {
	for _, m := range []golden.Matmul{ascendFP8, cublasNVFP4, {M: 3, N: 5, K: 7, Beta: 1, OutLayout: layout.NZAcc, A: matmulOperand{Type: lowp.E2M1}, B: matmulOperand{Type: lowp.F16, Layout: layout.ZN}}} {
		var dirs [2]string
		var manifests [2]golden.MatmulManifest
		for i := range dirs {
			m.Poison, dirs[i] = i == 1, t.TempDir()
			manifests[i] = succeeded(m.Write(t.Context(), dirs[i]))
		}
		for i, f := range manifests[1].Files {
			clean := manifests[0].Files[i]
			padded := int(f.Bytes) > (f.Rows*f.Cols*f.Type.Packed().StorageBits()+7)/8 && f.Name != "golden.bin"
			if (f.SHA256 != clean.SHA256) != padded || !slices.Equal(succeeded(f.Read(dirs[1])).Bytes(), succeeded(clean.Read(dirs[0])).Bytes()) {
				t.Errorf("%s of %dx%d, padded: %v", f.Name, f.Rows, f.Cols, padded)
			}
		}
		if manifests[0].Version != 1 || manifests[1].Version != 2 {
			t.Errorf("the versions are %d and %d", manifests[0].Version, manifests[1].Version)
		}
	}
}

// The same parameters must give the same files for good, and on every machine.
func TestProbesNeverChange(t *testing.T) {
	for i, c := range []struct {
		m   golden.Matmul
		sum string
	}{
		{plainBF16, "4085c94250c45333"}, {withAll, "e77f272642b9cecc"}, {ascendFP8, "3ca2140e9bbfd6ab"}, {cublasNVFP4, "e2075013d52a0132"},
		{tiledFP8, "36baf12b63d88ad4"}, {experts, "5221938f6bf9bc1a"}, {requantized, "25eb206d0c976d26"},
	} {
		dir := t.TempDir()
		succeeded(probeOf(c.m, cmp.Or(map[int]int{4: 14}[i], 24)).Write(t.Context(), dir))
		if sum := fmt.Sprintf("%.8x", sha256.Sum256(succeeded(os.ReadFile(filepath.Join(dir, "manifest.json"))))); sum != c.sum {
			t.Errorf("case %d has the manifest %s, not %s", i, sum, c.sum)
		}
	}
}
