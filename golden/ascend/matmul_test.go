package ascend_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/layout"
)

// stored lays o out in one of the ways that Matmul takes, by formulas of its own.
func (o operand) stored(t *rapid.T, isB bool) ascend.MatmulOperand {
	out := ascend.MatmulOperand{Transpose: rapid.Bool().Draw(t, "transposed")}
	kDown := out.Transpose != isB
	if rapid.Bool().Draw(t, "NZ") {
		out.Layout, out.PadK = layout.NZ, rapid.SampledFrom([]int{0, 64, 128}).Draw(t, "pad K")
		k, c0 := o.k, 256/o.typ.Bits()
		if out.PadK != 0 {
			k = up(k, out.PadK)
		}
		rows, cols := flip(kDown, o.lines, k)
		rows, cols = up(rows, 16), up(cols, c0)
		image := o.image(kDown, rows*cols, func(r, c int) int { return c/c0*rows*c0 + r*c0 + c%c0 })
		out.Codes = lowp.MatrixOfBytes(o.typ, 1, rows*cols, image)
	} else {
		_, cols := flip(kDown, o.lines, o.k)
		out.Codes = o.rowMajor(kDown, cols%2)
	}
	forms := map[layout.Order]string{
		layout.ND: plainForm(kDown), layout.ScaleAND: "line", layout.ScaleBDN: "line", layout.ScaleADN: "pair", layout.ScaleBND: "pair",
		layout.NZ: "fractal", layout.ScaleZZ: "fractal", layout.ScaleNN: "fractal",
	}
	out.ScaleLayout = rapid.SampledFrom(layout.Orders()).Filter(func(o layout.Order) bool { return forms[o] != "" }).Draw(t, "scale order")
	out.Scales = o.scaleBytes(forms[out.ScaleLayout])
	return out
}

func TestMatmulAgainstOracle(t *testing.T) {
	types := rapid.SampledFrom([]lowp.Type{lowp.E4M3, lowp.E5M2, lowp.E2M1x2, lowp.E1M2x2})
	prop.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		opt := ascend.MatmulOptions{M: 1 + random.IntN(20), N: 1 + random.IntN(20), K: 1 + random.IntN(170)}
		a, b := randomOperand(random, types.Draw(t, "A"), opt.M, opt.K), randomOperand(random, types.Draw(t, "B"), opt.N, opt.K)
		bias := operand{typ: lowp.F32, k: opt.N, codes: make([]uint64, opt.N)}
		if random.IntN(2) == 0 {
			bias = randomOperand(random, lowp.F32, 1, opt.N)
			opt.Bias = bias.rowMajor(false, 0)
		}
		opt.OutLayout = rapid.SampledFrom([]layout.Order{layout.ND, layout.NZAcc, layout.NZ}).Draw(t, "order")
		rows, c0 := opt.M, opt.N
		if opt.OutLayout != layout.ND {
			rows, c0 = up(opt.M, 16), map[layout.Order]int{layout.NZAcc: 16, layout.NZ: 8}[opt.OutLayout]
		}
		want := make([]float32, rows*up(opt.N, c0))
		for at := range opt.M * opt.N {
			i, j := at/opt.N, at%opt.N
			want[j/c0*rows*c0+i*c0+j%c0] = exactDot(a, b, i, j, 1, bias.at(0, j))
		}

		storedA, storedB := a.stored(t, false), b.stored(t, true)
		d, err := ascend.Matmul(t.Context(), storedA, storedB, opt)
		check(t, err)
		got := must(lowp.Elements[float32](d))
		if !slices.Equal(got, want) {
			t.Fatalf("got %v\nwant %v", got, want)
		}
		into := lowp.MatrixOfBytes(lowp.F32, d.Rows(), d.Cols(), junk(lowp.F32, len(want)))
		check(t, ascend.MatmulInto(t.Context(), into, storedA, storedB, opt))
		if !bytes.Equal(into.Bytes(), d.Bytes()) {
			t.Fatal("MatmulInto differs from Matmul")
		}
	})
}

func TestMatmulRefuses(t *testing.T) {
	type call struct {
		d    lowp.Matrix
		a, b ascend.MatmulOperand
		ascend.MatmulOptions
	}
	for name, c := range map[string]struct {
		change func(*call)
		want   error
	}{
		"no shape":           {func(c *call) { c.MatmulOptions = ascend.MatmulOptions{} }, lowp.ErrShape},
		"negative K":         {func(c *call) { c.K = -1 }, lowp.ErrShape},
		"no operand":         {func(c *call) { c.a = ascend.MatmulOperand{} }, lowp.ErrType},
		"not transposed":     {func(c *call) { c.b.Transpose = false }, lowp.ErrShape},
		"unpadded NZ":        {func(c *call) { c.a.Layout = layout.NZ }, lowp.ErrShape},
		"PadK with ND":       {func(c *call) { c.a.PadK = 64 }, lowp.ErrOption},
		"ZZ codes":           {func(c *call) { c.a.Layout = layout.ZZ }, lowp.ErrOption},
		"unpadded scales":    {func(c *call) { c.a.Scales = c.a.Scales[:2] }, lowp.ErrShape},
		"line for fractal":   {func(c *call) { c.b.ScaleLayout = layout.NZ }, lowp.ErrShape},
		"NVIDIA's scales":    {func(c *call) { c.b.ScaleLayout = layout.Scale128x4 }, lowp.ErrOption},
		"ZN result":          {func(c *call) { c.OutLayout = layout.ZN }, lowp.ErrOption},
		"unpadded NZ result": {func(c *call) { c.OutLayout = layout.NZAcc }, lowp.ErrShape},
		"long bias":          {func(c *call) { c.Bias = lowp.MatrixOf(1, 3, make([]float32, 3)) }, lowp.ErrShape},
		"BF16 result":        {func(c *call) { c.d = must(lowp.NewMatrix(lowp.BF16, 2, 2)) }, lowp.ErrType},
		"result over scales": {func(c *call) { c.a.Scales = c.d.Bytes()[:4] }, lowp.ErrOverlap},
	} {
		out := junk(lowp.F32, 4)
		o := ascend.MatmulOperand{Codes: must(lowp.NewMatrix(lowp.E4M3, 2, 32)), Scales: make([]byte, 4)}
		args := call{lowp.MatrixOfBytes(lowp.F32, 2, 2, out), o, o, ascend.MatmulOptions{M: 2, N: 2, K: 32}}
		args.b.Transpose = true
		c.change(&args)
		if err := ascend.MatmulInto(t.Context(), args.d, args.a, args.b, args.MatmulOptions); !errors.Is(err, c.want) || !bytes.Equal(out, junk(lowp.F32, 4)) {
			t.Errorf("%s: %v, want %v with dst untouched", name, err, c.want)
		}
	}
}
