package gemm_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

func TestChipWorkedExamples(t *testing.T) {
	type v = []float64
	const nan = 0x7FFFFFFF
	for i, c := range []struct {
		chip   string
		typ    lowp.Type
		scales v // of a and of b, in E8M0
		a, b   v
		c      float32
		want   uint32
	}{
		{"h100", lowp.E4M3, nil, v{0}, v{0}, 1 + 0x1p-13 + 0x1p-14, 0x3F800400},
		{"h100", lowp.E4M3, nil, v{1.5, 0x1p-6, 0x1p-6}, v{1.5, 0x1p-7, 0x1p-7}, 0, 0x40100400},
		{"h100", lowp.F16, nil, slices.Repeat(v{0x1p-12}, 4), slices.Repeat(v{0x1p-13}, 4), 1, 0x3F800001},
		{"a100", lowp.F16, nil, slices.Repeat(v{0x1p-12}, 4), slices.Repeat(v{0x1p-13}, 4), 1, 0x3F800000},
		{"h100-mma", lowp.E5M2, nil, v{0x1p-12, 0x1p-12}, v{0x1p-12, 0x1p-13}, 1, 0x3F800001},
		{"b200", lowp.E5M2, nil, v{0x1p-12, 0x1p-12}, v{0x1p-12, 0x1p-13}, 1, 0x3F800000},
		{"b200", lowp.E4M3, v{0x1p10, 1}, v{1, 1}, v{1, -1}, 1 + 0x1p-15 + 0x1p-16, 0x3F800100},
		{"b200", lowp.E2M1, v{0x1p10, 0x1p10}, v{1, 1}, v{1, -1}, 1 + 0x1p-15 + 0x1p-16, 0x3F800100},
		{"b200", lowp.E2M1, v{0x1p10, 0x1p10}, v{0}, v{0}, 1 + 0x1p-15 + 0x1p-16, 0x3F800180},
		{"h100", lowp.BF16, nil, v{0x1p127}, v{2}, 0, 0x7F800000},
		{"h100", lowp.BF16, nil, v{0x1p127, 0x1p127}, v{2, -2}, 1, 0},
		{"mi300", lowp.BF16, nil, v{0x1p127, 0x1p127}, v{2, -2}, 1, nan},
		{"mi300", lowp.F16, nil, v{1}, v{1}, -0x1p-30, 0x3F7FFFFF},
		{"mi300", lowp.F16, nil, v{-1}, v{1}, 0x1p-30, 0xBF800000},
		{"mi300", lowp.E4M3FNUZ, nil, v{1}, v{1}, -0x1p-30, 0x3F800000},
		{"mi300", lowp.E5M2FNUZ, nil, v{1, -0x1p-15}, v{1, 0x1p-15}, 0, 0x3F7FFFFF},
		{"mi300", lowp.E5M2FNUZ, nil, v{1, 0, -0x1p-15}, v{1, 0, 0x1p-15}, 0, 0x3F800000},
	} {
		operands := []lowp.Operand{narrowed(c.typ, c.a), narrowed(c.typ, c.b)}
		for j, s := range c.scales {
			operands[j] = mx.Wrap(operands[j].(lowp.Matrix), narrowed(lowp.E8M0, v{s}), mx.Block{Rows: 1, Cols: 32})
		}
		if got := chipDot(t, gemm.Chip{Name: c.chip}, operands[0], operands[1], c.c); got != c.want {
			t.Errorf("example %d (%s, %v): got %08X, want %08X", i, c.chip, c.typ, got, c.want)
		}
	}
}

// An H100 result reported to the authors of arXiv:2512.07004, which only a floor of −133 explains.
func TestChipExponentFloor(t *testing.T) {
	a := lowp.MatrixOf(1, 16, []bf16.BF16{
		0x9B94, 0x19F3, 0x9A2E, 0x1A67, 0x9A25, 0x9B4E, 0x9B29, 0x9A33, 0x99E0, 0x1A14, 0x9914, 0x99D1, 0x9AE9, 0x1B1A, 0x9A9C, 0x1B3A})
	b := lowp.MatrixOf(1, 16, []bf16.BF16{
		0x9AAF, 0x99F3, 0x9ACC, 0x1B7C, 0x19ED, 0x1B25, 0x9A1B, 0x9A20, 0x9AF7, 0x9A48, 0x1AE1, 0x1B32, 0x1B12, 0x1B0E, 0x9A68, 0x1735})
	for name, want := range map[string]uint32{
		"h100": 0xB,
		"aligned,products=16,align-bits=25,result-bits=23,min-exponent=-132": 0xA,
		"aligned,products=16,align-bits=25,result-bits=23,min-exponent=-134": 0xA,
	} {
		if got := chipDot(t, noError(gemm.ParseAccumulation(name)).(gemm.Chip), a, b, 0); got != want {
			t.Errorf("%s: got %X, want %X", name, got, want)
		}
	}
}

// drawn makes a matrix of the given type whose element (i, j) is value(i, j), rounded.
func drawn(typ lowp.Type, rows, cols int, value func(i, j int) float64) lowp.Matrix {
	x := make([]float64, rows*cols)
	for i := range x {
		x[i] = value(i/cols, i%cols)
	}
	m := noError(lowp.NewMatrix(typ, rows, cols))
	return noError(m, cvt.Matrix(m, lowp.MatrixOf(rows, cols, x), lowp.Mode{}, cvt.Options{}))
}

func gaussian(seed uint64, typ lowp.Type, rows, cols int) lowp.Matrix {
	r := rand.New(rand.NewPCG(seed, 0))
	return drawn(typ, rows, cols, func(_, _ int) float64 { return r.NormFloat64() })
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// awkwardValues returns a source of values for one matrix: ordinary, widely spread, subnormal or huge, few or many of
// them zero, and now and then with infinities and NaN.
func awkwardValues(r *rand.Rand, typ lowp.Type) func(i, j int) float64 {
	least := storedLeast[typ]
	centre, spread := oneOf(r, 0, 0, 0, least, least/2-3, -least/2), oneOf(r, 1, 1, 6, min(2-least, 30))
	zeros, specials := oneOf(r, 0, 0.1, 0.9), oneOf(r, 0, 0, 0, 0.01)
	return func(_, _ int) float64 {
		switch x := r.Float64(); {
		case x < specials:
			return oneOf(r, math.Inf(1), math.Inf(-1), math.NaN())
		case x < zeros:
			return oneOf(r, 0, math.Copysign(0, -1))
		}
		return math.Ldexp(r.NormFloat64(), centre-r.IntN(spread))
	}
}

// chipOperand is a drawn operand, and its lines along K as the oracle takes them.
type chipOperand struct {
	lowp.Operand
	lines [][]factor
}

// drawChipOperand draws lines × k elements, stored with K along the rows or, if down is set, down the columns.
// Without a scale type there are no blocks.
func drawChipOperand(r *rand.Rand, typ, scaleType lowp.Type, block mx.Block, lines, k int, down bool) chipOperand {
	stored := func(typ lowp.Type, rows, cols int, value func(i, j int) float64) (lowp.Matrix, func(i, j int) float64) {
		if down {
			m := drawn(typ, cols, rows, value)
			return m, func(i, j int) float64 { return noError(m.At(j, i)) }
		}
		m := drawn(typ, rows, cols, value)
		return m, func(i, j int) float64 { return noError(m.At(i, j)) }
	}
	codes, code := stored(oneOf(r, typ, typ.Packed()), lines, k, awkwardValues(r, typ))
	op, scale := chipOperand{Operand: codes}, func(_, _ int) float64 { return 1 }
	if scaleType != 0 {
		across, along := block.Rows, block.Cols
		if along == mx.Whole {
			along = k
		}
		centre := map[lowp.Type]int{lowp.E8M0: oneOf(r, 0, 0, -120, -60, 60, 120), lowp.E4M3: oneOf(r, 0, -7)}[scaleType]
		scales, at := stored(scaleType, (lines-1)/across+1, (k-1)/along+1, func(_, _ int) float64 { return math.Ldexp(r.Float64(), centre+r.IntN(8)) })
		scale = func(i, j int) float64 { return at(i/across, j/along) }
		if down {
			block = mx.Block{Rows: block.Cols, Cols: block.Rows}
		}
		op.Operand = mx.Wrap(codes, scales, block)
	}
	op.lines = make([][]factor, lines)
	for i := range lines {
		for j := range k {
			op.lines[i] = append(op.lines[i], factor{code(i, j), scale(i, j), typ, scaleType})
		}
	}
	return op
}

// fusedInRationals is a float32 fused multiply-add.
func fusedInRationals(x, y, z float32) float32 {
	if rough := float64(x)*float64(y) + float64(z); rough == 0 || rough-rough != 0 {
		return float32(rough)
	}
	sum := new(big.Rat).Mul(ratOf(float64(x)), ratOf(float64(y)))
	d, _ := sum.Add(sum, ratOf(float64(z))).Float32()
	return d
}

// oracleOrder walks K as a Chip's fields say. Scales that the unit does not take are applied to each run.
func oracleOrder(c gemm.Chip, u gemm.Unit, a, b []factor) (sum float32) {
	inStep := u.Step == gemm.StepScaled || u.Step == gemm.StepGrouped
	part := len(a)
	if c.SplitK > 1 {
		for part = c.SplitAlign; part*c.SplitK < len(a); {
			part += c.SplitAlign
		}
	}
	for p := 0; p < len(a); p += part {
		end, run, total := min(p+part, len(a)), part, float32(0)
		if c.Promote != 0 {
			run = c.Promote
		}
		for k := p; k < end; k += run {
			x, y, s := slices.Clone(a[k:min(k+run, end)]), slices.Clone(b[k:min(k+run, end)]), float32(1)
			if !inStep {
				s = float32(x[0].scale) * float32(y[0].scale)
				for i := range x {
					x[i].scale, y[i].scale, x[i].typeOfItsScale, y[i].typeOfItsScale = 1, 1, 0, 0
				}
			}
			total = fusedInRationals(s, oracleChain(u, x, y, 0), total)
		}
		sum += total
	}
	return sum
}

// checkAgainstOracle draws a product for one row of the table, or for a caller's own unit.
func checkAgainstOracle(t *rapid.T, r *rand.Rand, chip gemm.Chip, model gemm.ChipModel) {
	u := model.Unit
	ta, tb := oneOf(r, model.Types...), oneOf(r, model.Types...)
	if max(ta.Bits(), tb.Bits()) > 8 {
		tb = ta
	}
	if u.Step == gemm.StepScaled && ta == lowp.E2M1 && tb == ta && chip.Name != "" && !strings.HasSuffix(chip.Name, "-mxf8f6f4") {
		chip.Name += "-mxf8f6f4"
	}
	chip.Promote, chip.CAfter = u.Products*oneOf(r, 0, 0, 0, 1, 4), r.IntN(4) == 0
	if r.IntN(4) == 0 {
		chip.SplitK, chip.SplitAlign = 2+r.IntN(3), max(chip.Promote, u.Products)*(1+r.IntN(2))
	}
	scaleType, block := lowp.Type(0), mx.Block{Rows: 1, Cols: 32}
	switch {
	case u.Step == gemm.StepGrouped && r.IntN(2) == 0:
		scaleType, block.Cols = lowp.E4M3, 16
	case u.Step == gemm.StepGrouped || u.Step == gemm.StepScaled:
		scaleType = lowp.E8M0
	case chip.Promote > 1 && slices.Contains([]lowp.Type{lowp.E4M3, lowp.E5M2}, ta) && tb.Bits() == 8 && r.IntN(2) == 0:
		scaleType, block, tb = lowp.F32, mx.Block{Rows: 1 + r.IntN(2), Cols: chip.Promote * (1 + r.IntN(2))}, ta
	}
	m, n, k := 1+r.IntN(2), 1+r.IntN(2), 1+r.IntN(oneOf(r, 2*u.Products, 2*u.Products, 270))
	if scaleType == lowp.F32 {
		k += block.Cols // with a single block the scales would wait for the end
	}
	opt := gemm.Options{TransA: r.IntN(2) == 0, TransB: r.IntN(2) == 0, Beta: 1, Accumulate: chip}
	a, b := drawChipOperand(r, ta, scaleType, block, m, k, opt.TransA), drawChipOperand(r, tb, scaleType, block, n, k, !opt.TransB)
	opt.C = drawn(lowp.F32, m, n, awkwardValues(r, lowp.F32))
	got := make([]float32, m*n)
	if err := gemm.Mul(t.Context(), lowp.MatrixOf(m, n, got), a.Operand, b.Operand, opt); err != nil {
		t.Fatal(err)
	}
	for i, c := range noError(lowp.Elements[float32](opt.C)) {
		x, y := a.lines[i/n], b.lines[i%n]
		if chip.Promote == 0 && chip.SplitK == 0 && !chip.CAfter {
			if want := oracleChain(u, x, y, c); math.Float32bits(got[i]) != math.Float32bits(want) {
				t.Fatalf("%v, %v by %v, K = %d: output %d is %x, want %x", chip, ta, tb, k, i, got[i], want)
			}
		} else if want := oracleOrder(chip, u, x, y) + c; got[i] != want && (want == want || math.Float32bits(got[i]) != 0x7FFFFFFF) {
			t.Fatalf("%v, %v by %v, K = %d: output %d is %x, want %x", chip, ta, tb, k, i, got[i], want)
		}
	}
}

func TestChipsEqualOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range 4 {
			model := oneOf(r, gemm.ChipModels()...)
			checkAgainstOracle(t, r, gemm.Chip{Name: model.Name}, model)
		}
	})
}

func TestOwnUnitsEqualOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		model := oneOf(r, gemm.ChipModels()...)
		u := &model.Unit
		switch u.Step {
		case gemm.StepScaled, gemm.StepGrouped:
			u.Products = oneOf(r, 16, u.Products)
		case gemm.StepViaHalf:
			u.Products = oneOf(r, 4, 12, 16, 128)
		case gemm.StepPairwise:
			u.Products = oneOf(r, 2, 4)
		default:
			u.Products = oneOf(r, 1, 3, 4, 24, 64, 128)
		}
		if u.AlignBits != 0 {
			u.AlignBits, u.ResultBits, u.MinExponent = 1+r.IntN(40), 1+r.IntN(23), oneOf(r, 0, -5, -110, -300)
		}
		checkAgainstOracle(t, r, gemm.Chip{Unit: *u}, model)
	})
}

// The unit under each name, restated so that a slip in the table fails a test.
func TestChipTable(t *testing.T) {
	want := map[string]string{
		"v100": "4/23/23/0", "turing": "8/24/23/0?", "a100": "8/24/23/-132 4/24/23/-132",
		"ada":      "8/24/23/-132 4/24/23/-132 16/13/13/-132",
		"h100":     "16/25/23/-133 8/25/23/-133? 32/13/13/-133",
		"h100-mma": "16/25/23/-133 8/25/23/-133 32/25/23/-133", "b200-mma": "16/25/23/-133 8/25/23/-133 32/25/23/-133",
		"b200":          "16/25/23/-133? 8/25/23/-133? 64/35/23/-139? 32/25/23/-133? 32/25/23/-133?",
		"b200-mxf8f6f4": "32/25/23/-133?", "mi300": "8/0/0/0? 4/0/0/0? 16/0/0/0?", "mi300-k4": "4/0/0/0?",
		"mi300-f32": "1/0/0/0?", "mi100": "4/0/0/0? 2/0/0/0? 1/0/0/0?", "mi200": "4/0/0/0? 1/0/0/0?", "mi200-pairs": "2/0/0/0?",
	}
	want["rtx-blackwell"], want["rtx-blackwell-mxf8f6f4"] = want["b200"], want["b200-mxf8f6f4"]
	got := map[string]string{}
	for _, m := range gemm.ChipModels() {
		row := fmt.Sprintf("%d/%d/%d/%d", m.Unit.Products, m.Unit.AlignBits, m.Unit.ResultBits, m.Unit.MinExponent)
		if !m.Confirmed {
			row += "?"
		}
		got[m.Name] = strings.TrimSpace(got[m.Name] + " " + row)
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func chipProduct(a, b lowp.Operand, opt gemm.Options) []float32 {
	d := make([]float32, a.Rows()*b.Rows())
	opt.TransB = true
	return noError(d, gemm.Mul(context.Background(), lowp.MatrixOf(a.Rows(), b.Rows(), d), a, b, opt))
}

func TestChipTilesAgreeWithSingleOutputs(t *testing.T) {
	const m, n, k = 533, 541, 40
	a, b, c := gaussian(1, lowp.E4M3, m, k), gaussian(2, lowp.E5M2, n, k), gaussian(3, lowp.F32, m, n)
	chip := gemm.Chip{Name: "h100"}
	d := chipProduct(a, b, gemm.Options{C: c, Beta: 1, Accumulate: chip})
	for at := len(d) - 1; at >= 0; at -= 997 {
		i, j := at/n, at%n
		if want := chipDot(t, chip, a.Sub(i, 0, 1, k), b.Sub(j, 0, 1, k), float32(noError(c.At(i, j)))); math.Float32bits(d[at]) != want {
			t.Fatalf("output (%d, %d) is %08X, and alone %08X", i, j, math.Float32bits(d[at]), want)
		}
	}
}

func TestChipAppliesTheRestInFloat32(t *testing.T) {
	const m, n, k = 3, 5, 70
	a, b, chip := gaussian(1, lowp.E4M3, m, k), gaussian(2, lowp.E4M3, n, k), gemm.Chip{Name: "h100"}
	sums, alpha := chipProduct(a, b, gemm.Options{Accumulate: chip}), float32(0.3)
	sa, sb, c, bias := []float32{0.7, 1.1, 3.3}, []float32{0.9}, gaussian(3, lowp.F32, m, n), gaussian(4, lowp.F32, 1, n)
	byRow := mx.Wrap(a, lowp.MatrixOf(m, 1, sa), mx.Block{Rows: 1, Cols: mx.Whole})
	whole := mx.Wrap(b, lowp.MatrixOf(1, 1, sb), mx.Block{Rows: mx.Whole, Cols: mx.Whole})
	for _, opt := range []gemm.Options{{Beta: 1}, {Alpha: &alpha, Beta: -1.7}} {
		opt.C, opt.Bias, opt.Accumulate = c, bias, chip
		for i, got := range chipProduct(byRow, whole, opt) {
			want := float32(sums[i] * float32(sa[i/n]*sb[0]))
			if opt.Alpha != nil {
				want = float32(want * alpha)
			}
			want = want + float32(opt.Beta*float32(noError(c.At(i/n, i%n)))) + float32(noError(bias.At(0, i%n)))
			if got != want {
				t.Fatalf("beta %v: output %d is %x, want %x", opt.Beta, i, got, want)
			}
		}
	}
}

func TestChipTakesTF32BitsAsTheyAre(t *testing.T) {
	lowNaN := lowp.MatrixOf(1, 1, []uint32{0x7F800001})
	a := lowp.MatrixOfBytes(lowp.F32, 1, 1, lowNaN.Bytes())
	if got := chipDot(t, gemm.Chip{Name: "a100"}, a, narrowed(lowp.F32, []float32{1}), 0); got != 0x7F800000 {
		t.Errorf("a NaN with only low bits gives %08X, want infinity", got)
	}
}

func TestChipWithNoProducts(t *testing.T) {
	empty := lowp.MatrixOf(1, 0, []bf16.BF16{})
	for _, chip := range []gemm.Chip{{Name: "h100"}, {Name: "h100", Promote: 16, SplitK: 3}} {
		if got := chipDot(t, chip, empty, empty, 2); got != math.Float32bits(2) {
			t.Errorf("%v gives %08X, want C", chip, got)
		}
	}
}

func TestChipRefusals(t *testing.T) {
	plain := func(typ lowp.Type) lowp.Matrix { return gaussian(1, typ, 64, 64) }
	fp8, h100 := plain(lowp.E4M3), gemm.Chip{Name: "h100"}
	along := noError(mx.Quantize(plain(lowp.F32), mx.FP8, mx.Options{}))
	across := noError(mx.Quantize(plain(lowp.F32), mx.FP8, mx.Options{Block: mx.Block{Rows: 32, Cols: 1}}))
	for _, c := range []struct {
		chip gemm.Chip
		a, b lowp.Operand
		err  error
		text string
	}{
		{gemm.Chip{Name: "a100"}, fp8, fp8, lowp.ErrUnsupported, "a100 cannot multiply e4m3 by e4m3: it takes f32, f16, bf16"},
		{gemm.Chip{Name: "v100"}, plain(lowp.BF16), plain(lowp.BF16), lowp.ErrUnsupported, "it takes f16"},
		{gemm.Chip{Name: "mi300"}, fp8, fp8, lowp.ErrUnsupported, "e4m3fnuz"},
		{h100, plain(lowp.F16), plain(lowp.BF16), lowp.ErrUnsupported, "f16 by bf16"},
		{h100, along, along, lowp.ErrUnsupported, "no instruction for A's e8m0 scales on blocks of 32"},
		{gemm.Chip{Name: "h100", Promote: 128}, fp8, along, lowp.ErrUnsupported, "divides 32"},
		{gemm.Chip{Name: "b200"}, along, across, lowp.ErrUnsupported, "blocks of B run across K"},
		{gemm.Chip{Name: "h100", Promote: 48}, fp8, fp8, lowp.ErrOption, "48, not a multiple of the 32"},
		{gemm.Chip{Name: "h100", Promote: -32}, fp8, fp8, lowp.ErrOption, "-32"},
		{gemm.Chip{Name: "h100", SplitK: 2, SplitAlign: 16}, fp8, fp8, lowp.ErrOption, "SplitAlign is 16"},
		{gemm.Chip{Name: "h100", SplitAlign: 64}, fp8, fp8, lowp.ErrOption, "no SplitK"},
		{gemm.Chip{Name: "gfx950"}, fp8, fp8, lowp.ErrOption, "unknown chip"},
		{gemm.Chip{}, fp8, fp8, lowp.ErrOption, "needs a Name"},
		{gemm.Chip{Name: "h100", Unit: gemm.Unit{Products: 4}}, fp8, fp8, lowp.ErrOption, "its own unit"},
		{gemm.Chip{Unit: gemm.Unit{Products: 4}}, fp8, fp8, lowp.ErrOption, "AlignBits is 0"},
		{gemm.Chip{Unit: gemm.Unit{Step: 99}}, fp8, fp8, lowp.ErrOption, "step 99"},
	} {
		d := slices.Repeat([]float32{7}, 64*64)
		err := gemm.Mul(t.Context(), lowp.MatrixOf(64, 64, d), c.a, c.b, gemm.Options{TransB: true, Accumulate: c.chip})
		if !errors.Is(err, c.err) || !strings.Contains(err.Error(), c.text) || slices.Max(d) != 7 || slices.Min(d) != 7 {
			t.Errorf("%v: got %v, want %v with %q and D untouched", c.chip, err, c.err, c.text)
		}
	}
}

func TestChipText(t *testing.T) {
	for text, want := range map[string]gemm.Chip{
		"H200": {Name: "h200"},
		"h100-mma, Promote = 64,split-k=3,split-align=128,c-after": {Name: "h100-mma", Promote: 64, SplitK: 3, SplitAlign: 128, CAfter: true},
		"cdna,products=2": {Unit: gemm.Unit{Step: gemm.StepCDNA, Products: 2}},
	} {
		for _, text := range []string{text, want.String()} {
			if got, err := gemm.ParseAccumulation(text); err != nil || got != want {
				t.Errorf("%q: got %v, %v", text, got, err)
			}
		}
	}
	for _, text := range []string{"h101", "h100,", "h100,promote", "h100,promote=x", "h100,promote=32,promote=64", "h100,c-after=0", "h100,products=8", "aligned"} {
		if _, err := gemm.ParseAccumulation(text); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestChipsBoundAndIdentifyStopWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	a, d := gaussian(1, lowp.BF16, 8, 8), gaussian(2, lowp.F32, 8, 8)
	_, boundErr := gemm.CompareBound(ctx, d, a, a, gemm.Options{}, gemm.Accumulator{})
	_, identifyErr := gemm.Identify(ctx, d, a, a, gemm.Options{}, gemm.IdentifyOptions{})
	for i, err := range []error{boundErr, identifyErr, gemm.Mul(ctx, d, a, a, gemm.Options{Accumulate: gemm.Chip{Name: "mi300"}})} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("call %d: got %v", i, err)
		}
	}
}

func BenchmarkChip(b *testing.B) {
	for _, c := range []struct {
		chip string
		typ  lowp.Type
		n    int
	}{
		{"h100", lowp.E4M3, 2048}, {"h100,promote=128", lowp.E4M3, 2048}, {"h100", lowp.BF16, 2048}, {"a100", lowp.F16, 1024},
		{"h100-mma", lowp.E4M3, 1024}, {"mi300", lowp.BF16, 512},
	} {
		b.Run(fmt.Sprintf("%s/%v/%d", c.chip, c.typ, c.n), func(b *testing.B) {
			x, y, d := gaussian(1, c.typ, c.n, c.n), gaussian(2, c.typ, c.n, c.n), noError(lowp.NewMatrix(lowp.F32, c.n, c.n))
			opt := gemm.Options{TransB: true, Accumulate: noError(gemm.ParseAccumulation(c.chip))}
			b.ReportAllocs()
			for b.Loop() {
				if err := gemm.Mul(b.Context(), d, x, y, opt); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(2*math.Pow(float64(c.n), 3)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}

// Blackwell's instructions take UE4M3 scales, and so ignore a scale's top bit.
func TestInstructionsReadE4M3ScalesAsUnsigned(t *testing.T) {
	const one, minusTwo = 0x22, 0xC0 // two E2M1 ones, and an E4M3
	operand := func(scale byte) mx.Matrix {
		return mx.Wrap(lowp.MatrixOfBytes(lowp.E2M1x2, 1, 16, slices.Repeat([]byte{one}, 8)), lowp.MatrixOfBytes(lowp.E4M3, 1, 1, []byte{scale}), mx.NVFP4.Block())
	}
	for acc, want := range map[gemm.Accumulation]float32{gemm.Chip{Name: "b200"}: 64, gemm.Exact: -64} {
		if got := chipProduct(operand(minusTwo), operand(minusTwo&^0x80), gemm.Options{Accumulate: acc}); got[0] != want {
			t.Errorf("%v gives %v, want %v", acc, got[0], want)
		}
	}
}
