// Package anyformat takes random definitions of floats through products, files and
// comparison. Conversion has its own such tests. Each -rapid.seed gives other definitions.
package anyformat

import (
	"bytes"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// types draws a defined type, or now and then a named one that has no Go type.
func types() *rapid.Generator[lowp.Type] {
	named := rapid.SampledFrom(oracle.Types(func(t lowp.Type) bool { return t > lowp.U64 }))
	return rapid.OneOf(oracle.Floats(), oracle.Floats(), oracle.Floats(), named)
}

func newRand(t *rapid.T) *rand.Rand { return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)) }

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// randomMatrix has noise in its unused bits, and finite values unless special is set.
func randomMatrix(rng *rand.Rand, typ lowp.Type, rows, cols int, special bool) lowp.Matrix {
	m, _ := oracle.Matrix(typ, rows, cols, rng.IntN(3), func(int, int) uint64 {
		for {
			if code := rng.Uint64() >> (64 - typ.StorageBits()); special || oracle.Decode(typ, code).Abs != nil {
				return code
			}
		}
	})
	return m
}

// An operand is rows × K, with the exact value of each element.
type operand struct {
	lowp.Operand
	at func(row, col int) oracle.Value
}

func randomOperand(rng *rand.Rand, typ lowp.Type, rows, k int) operand {
	codes := randomMatrix(rng, typ, rows, k, rng.IntN(8) == 0)
	scale := []lowp.Type{0, lowp.F32, lowp.E8M0, lowp.E4M3}[rng.IntN(4)]
	if scale == 0 || typ.Bits() > 8 || scale == lowp.E8M0 && !typ.IsFloat() {
		return operand{codes, func(row, col int) oracle.Value { return oracle.At(codes, row, col) }}
	}
	block := []int{16, 32}[rng.IntN(2)]
	scales, _ := oracle.Matrix(scale, rows, (k+block-1)/block, 0, func(int, int) uint64 {
		return oracle.Round(scale, oracle.Of(math.Ldexp(1+rng.Float64(), rng.IntN(9)-4)), lowp.Mode{})
	})
	return operand{mx.Wrap(codes, scales, mx.Block{Rows: 1, Cols: block}), func(row, col int) oracle.Value {
		return oracle.At(codes, row, col).Mul(oracle.At(scales, row, col/block))
	}}
}

func TestExactEqualsOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := newRand(t)
		m, n, k := 1+rng.IntN(3), 1+rng.IntN(3), []int{1, 2, 33, 64}[rng.IntN(4)]
		a, b := randomOperand(rng, types().Draw(t, "a"), m, k), randomOperand(rng, types().Draw(t, "b"), n, k)
		to, mode := []lowp.Type{lowp.F32, lowp.F64, oracle.Floats().Draw(t, "d")}[rng.IntN(3)], oracle.Modes().Draw(t, "mode")
		d, _ := oracle.Matrix(to, m, n, 0, func(int, int) uint64 { return 1 })
		check(t, gemm.Mul(t.Context(), d, a.Operand, b.Operand, gemm.Options{TransB: true, Accumulate: gemm.Exact, Mode: mode}))
		for i := range m * n {
			sum := a.at(i/n, 0).Mul(b.at(i%n, 0))
			for j := 1; j < k; j++ {
				sum = sum.Add(a.at(i/n, j).Mul(b.at(i%n, j)), mode.Rounding == lowp.Down)
			}
			got, want := oracle.Code(d, i/n, i%n), oracle.Round(to, sum, mode)
			if bothZero := sum.IsZero() && oracle.Decode(to, got).IsZero(); got != want && !bothZero {
				t.Fatalf("%v times %v: output %d of %v is %#x, want %#x", a.Operand, b.Operand, i, d, got, want)
			}
		}
	})
}

// The shapes reach the routes for few rows, for small integers and for the rest.
func TestFastStaysInsideItsBound(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := newRand(t)
		m, n, k := []int{1, 3, 17}[rng.IntN(3)], []int{5, 33}[rng.IntN(2)], []int{64, 96, 131}[rng.IntN(3)]
		typeB := types().Draw(t, "b")
		a, b := randomOperand(rng, []lowp.Type{typeB, lowp.E4M3, lowp.E2M1x2}[rng.IntN(3)], m, k), randomOperand(rng, typeB, n, k)
		d, err := lowp.NewMatrix(lowp.F32, m, n)
		check(t, err)
		kernel.Each(func(cpu *kernel.CPU) {
			opt := gemm.Options{TransB: true}
			check(t, gemm.Mul(t.Context(), d, a.Operand, b.Operand, opt))
			report, err := gemm.CompareBound(t.Context(), d, a.Operand, b.Operand, opt, gemm.Accumulator{})
			if check(t, err); report.Outside != 0 {
				t.Fatalf("%v: %v times %v: %+v", cpu, a.Operand, b.Operand, report)
			}
		})
	})
}

func TestFilesGiveBackEveryCode(t *testing.T) {
	dir := t.TempDir()
	prop.Check(t, func(t *rapid.T) {
		rng, typ := newRand(t), types().Draw(t, "type")
		m := randomMatrix(rng, typ, 1+rng.IntN(3), 1+rng.IntN(9), true)
		extension := []string{".safetensors", ".npy", ".bin"}[rng.IntN(3)]
		path := filepath.Join(dir, "x"+extension)
		check(t, tensorio.Save(path, "x", m, nil))
		file, err := tensorio.OpenRaw(path, typ, m.Rows(), m.Cols())
		if extension != ".bin" {
			if err == nil {
				check(t, file.Close())
			}
			file, err = tensorio.Open(path)
		}
		check(t, err)
		defer func() { check(t, file.Close()) }()
		tensor := file.Tensors()[0]
		if extension == ".npy" { // only safetensors has a place for the definition
			tensor, err = tensor.As(typ.Unpacked())
			check(t, err)
		}
		back, err := tensor.Read()
		if check(t, err); back.Type().Unpacked() != typ.Unpacked() || back.Rows() != m.Rows() || back.Cols() != m.Cols() {
			t.Fatalf("%v comes back from %s as %v", m, extension, back)
		}
		for i := range m.Rows() * m.Cols() {
			got, want := oracle.Code(back, i/m.Cols(), i%m.Cols()), oracle.Code(m, i/m.Cols(), i%m.Cols())&(1<<typ.Bits()-1)
			if got != want {
				t.Fatalf("element %d of %v comes back from %s as %#x, want %#x", i, m, extension, got, want)
			}
		}
	})
}

func TestScaledFilesKeepTheirElementType(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.safetensors")
	prop.Check(t, func(t *rapid.T) {
		rng, typ := newRand(t), types().Filter(func(t lowp.Type) bool { return t.Bits() <= 8 && t.IsFloat() }).Draw(t, "type")
		format, err := mx.FormatOf(typ, []lowp.Type{lowp.E8M0, lowp.F32, lowp.E4M3}[rng.IntN(3)])
		check(t, err)
		want, err := mx.Quantize(randomMatrix(rng, typ, 2, 1+rng.IntN(70), false), format, mx.Options{})
		check(t, err)
		check(t, tensorio.Save(path, "x", want, nil))
		got, err := tensorio.LoadScaled(path, "x")
		check(t, err)
		gotGlobal, _ := got.Global()
		wantGlobal, _ := want.Global()
		if got.Format() != format || gotGlobal != wantGlobal ||
			!bytes.Equal(got.Codes().Bytes(), want.Codes().Bytes()) || !bytes.Equal(got.Scales().Bytes(), want.Scales().Bytes()) {
			t.Fatalf("%v comes back as %v", want, got)
		}
	})
}

// A result that is one value off is one unit in the last place off, in any format.
func TestCompareCountsSteps(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng, typ := newRand(t), types().Draw(t, "type")
		want, moved := randomMatrix(rng, typ, 3, 40, false), 0
		got, _ := oracle.Matrix(typ, 3, 40, 0, func(row, col int) uint64 {
			x, _ := want.At(row, col)
			if above, ok := typ.NextUp(x); ok && !math.IsInf(above, 0) && rng.IntN(4) == 0 {
				moved++
				return oracle.Round(typ, oracle.Of(above), lowp.Mode{})
			}
			return oracle.Code(want, row, col)
		})
		for tolerance, outside := range map[golden.Tolerance]int{golden.Bits{}: moved, golden.ULP(0): moved, golden.ULP(1): 0} {
			report, err := golden.Compare(got, want, golden.CompareOptions{Tolerance: tolerance})
			if check(t, err); report.Outside != outside {
				t.Fatalf("%v under %v: %d outside, want %d", typ, tolerance, report.Outside, outside)
			}
		}
	})
}
