package gemm_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

// anyFormats has floats that are defined at run time, of any widths, bias and special values.
var anyFormats = formats{oracle.Defined(), oracle.Defined()}

func TestExactTakesAnyFormat(t *testing.T) {
	for name, f := range map[string]formats{"defined": anyFormats, "float64": {[]lowp.Type{lowp.F64}, floatTypes}} {
		t.Run(name, func(t *testing.T) {
			prop.Check(t, func(t *rapid.T) {
				p := f.drawProblem(t, normal, wild, cancels, ties, zeros, special)
				p.opt.Accumulate = gemm.Exact
				down := p.opt.Mode.Rounding == lowp.Down
				p.check(t, func(i, j int) oracle.Value {
					return p.result(p.scaledSum(i, j, down), i, j, down, unchanged, unchanged)
				})
			})
		})
	}
}

// Each row of A has one element that is not zero, so each output is one product, and
// every route must give it however it decodes. The shapes are those of all three.
func TestFastTakesAnyFormat(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	const n, k = 4, 192
	for _, typ := range append(oracle.Defined(), operandTypes...) {
		codes, _ := oracle.Matrix(typ, n, k, 0, func(int, int) uint64 {
			for {
				if code := rng.Uint64() >> (64 - typ.Bits()); oracle.Decode(typ, code).Abs != nil {
					return code
				}
			}
		})
		operands := map[float64]lowp.Operand{1: codes}
		if scaled := mx.Wrap(codes, lowp.MatrixOfBytes(lowp.E8M0, n, 2, []byte{125, 125, 125, 125, 125, 125, 125, 125}), mx.Block{Rows: 1, Cols: 96}); scaled.Check() == nil && typ != lowp.I8 {
			operands[0.25] = scaled
		}
		for _, m := range []int{1, 3, 17} {
			at := rng.Perm(k)
			a, _ := oracle.Matrix(lowp.E2M1x2, m, k, 0, func(i, l int) uint64 { return map[bool]uint64{true: 2}[l == at[i]] })
			for scale, b := range operands {
				kernel.Each(func(cpu *kernel.CPU) {
					got := make([]float32, m*n)
					route := routesOf(t, lowp.MatrixOf(m, n, got), a, b, gemm.Options{TransB: true})
					for i, x := range got {
						want := oracle.Round(lowp.F32, oracle.At(codes, i%n, at[i/n]).Mul(oracle.Of(scale)), lowp.Mode{})
						if x != math.Float32frombits(uint32(want)) {
							t.Fatalf("%v on %v, route %s, scale %v: got %x, want %x", typ, cpu, route, scale, x, math.Float32frombits(uint32(want)))
						}
					}
				})
			}
		}
	}
}

// An E3M4 times a float32 scale has 29 significant bits, all of which count once the rest has cancelled.
func TestExactKeepsEveryBitOfAScaledElement(t *testing.T) {
	const element, scale = 1 + 15.0/16, 2 - 0x1p-23
	code := oracle.Round(lowp.E3M4, oracle.Of(element), lowp.Mode{})
	a := mx.Wrap(lowp.MatrixOfBytes(lowp.E3M4, 1, 3, []byte{byte(code), byte(code), byte(code)}), filled(1, 1, scale), mx.Block{Rows: 1, Cols: mx.Whole})
	got := make([]float64, 1)
	multiply(t, lowp.MatrixOf(1, 1, got), a, lowp.MatrixOf(3, 1, []float32{0x1p100, 1, -0x1p100}), gemm.Options{Accumulate: gemm.Exact})
	if got[0] != element*scale {
		t.Errorf("got %x, want %x", got[0], element*scale)
	}
}

func TestExactFloat64ProductsMayLeaveItsRange(t *testing.T) {
	const most, least = math.MaxFloat64, math.SmallestNonzeroFloat64
	for _, c := range []struct {
		a, b []float64
		want float64
	}{
		{[]float64{most, most, 3}, []float64{most, -most, least}, 3 * least},
		{[]float64{least, least}, []float64{0.5, least}, least},
		{[]float64{least, least}, []float64{0.5, -least}, 0},
		{[]float64{-least}, []float64{least}, math.Copysign(0, -1)},
		{[]float64{most, math.Inf(1)}, []float64{most, -least}, math.Inf(-1)},
		{[]float64{1 + 0x1p-52, -1}, []float64{1 - 0x1p-52, 1}, -0x1p-104},
	} {
		got := make([]float64, 1)
		multiply(t, lowp.MatrixOf(1, 1, got), lowp.MatrixOf(1, len(c.a), c.a), lowp.MatrixOf(len(c.b), 1, c.b), gemm.Options{Accumulate: gemm.Exact})
		if math.Float64bits(got[0]) != math.Float64bits(c.want) {
			t.Errorf("%v · %v is %v, want %v", c.a, c.b, got[0], c.want)
		}
	}
}
