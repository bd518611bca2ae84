package ascend_test

import (
	"context"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/internal/testing/vectors"
)

// operand is lines × K elements and their scales, apart from any layout.
type operand struct {
	typ      lowp.Type
	lines, k int
	codes    []uint64
	scales   []byte // K/32 to a line, rounded up
}

func randomOperand(random *rand.Rand, typ lowp.Type, lines, k int) operand {
	o := operand{typ: typ, lines: lines, k: k}
	for len(o.codes) < lines*k {
		code := random.Uint64() & mask(typ)
		if x := math.Abs(value(typ, code)); x < 1e6 && (typ != lowp.F32 || x > 1e-6) {
			o.codes = append(o.codes, code)
		}
	}
	for range lines * ((k + 31) / 32) {
		o.scales = append(o.scales, byte(107+random.IntN(40)))
	}
	return o
}

func (o operand) scale(line, block int) byte { return o.scales[line*((o.k+31)/32)+block] }

func (o operand) at(line, k int) float64 {
	x := value(o.typ, o.codes[line*o.k+k])
	if o.typ == lowp.F32 {
		return x
	}
	return math.Ldexp(x, int(o.scale(line, k/32))-127)
}

// junk returns n elements of all ones, which is NaN in every type that has one.
func junk(typ lowp.Type, n int) []byte {
	data := must(lowp.NewMatrix(typ, 1, n)).Bytes()
	for i := range data {
		data[i] = 0xFF
	}
	return data
}

func flip(flipped bool, x, y int) (int, int) {
	if flipped {
		return y, x
	}
	return x, y
}

// image puts each stored element at its offset among junk.
func (o operand) image(kDown bool, size int, offset func(row, col int) int) []byte {
	data := junk(o.typ, size)
	for i, code := range o.codes {
		native.Store(data, o.typ.StorageBits(), offset(flip(kDown, i/o.k, i%o.k)), code)
	}
	return data
}

// rowMajor returns the stored matrix with gap elements after each row.
func (o operand) rowMajor(kDown bool, gap int) lowp.Matrix {
	rows, cols := flip(kDown, o.lines, o.k)
	pitch := o.typ.RowBytes(cols+gap) * 8 / o.typ.StorageBits()
	data := o.image(kDown, rows*pitch, func(row, col int) int { return row*pitch + col })
	return lowp.MatrixOfBytes(o.typ, rows, cols, data).WithStride(cols + gap)
}

func up(x, multiple int) int { return (x + multiple - 1) / multiple * multiple }

// scaleBytes returns the scales in the line, pair or fractal form.
func (o operand) scaleBytes(form string) []byte {
	count, lines := up(o.k, 64)/32, o.lines
	if form == "fractal" {
		lines = up(lines, 16)
	}
	data := junk(lowp.U8, lines*count)
	for x := range o.lines {
		for g := range (o.k + 31) / 32 {
			data[map[string]int{
				"line":    x*count + g,
				"pair":    g/2*2*lines + 2*x + g%2,
				"fractal": x/16*16*count + g/2*32 + x%16*2 + g%2,
			}[form]] = o.scale(x, g)
		}
	}
	return data
}

func plainForm(kDown bool) string {
	if kDown {
		return "pair"
	}
	return "line"
}

// exactDot returns alpha·(line i of a · line j of b) + addend, rounded once.
func exactDot(a, b operand, i, j int, alpha, addend float64) float32 {
	sum := new(big.Float).SetPrec(2000)
	for k := range a.k {
		sum.Add(sum, big.NewFloat(a.at(i, k)*b.at(j, k))) // 48 bits at most
	}
	x, _ := sum.Add(sum.Mul(sum, big.NewFloat(alpha)), big.NewFloat(addend)).Float32()
	return x
}

// upstreamDot is exactDot as the vendor's golden has it, for scales that keep
// every element within float32.
func upstreamDot(a, b operand, i, j int, alpha, addend float64) float32 {
	sum := 0.0
	for k := range a.k {
		if a.typ != lowp.E4M3 || max(a.codes[i*a.k+k]&0x7F, b.codes[j*b.k+k]&0x7F) < 0x78 {
			sum += a.at(i, k) * b.at(j, k)
		}
	}
	return float32(float64(alpha*sum) + addend)
}

func TestLtMatmulAgainstOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		typ := rapid.SampledFrom([]lowp.Type{lowp.F32, lowp.E4M3, lowp.E2M1x2}).Draw(t, "type")
		m, n, k, out := 1+random.IntN(9), 1+random.IntN(9), 32*(1+random.IntN(5)), []lowp.Type{lowp.F32, lowp.BF16}[random.IntN(2)]
		if typ == lowp.F32 {
			k, out = 1+random.IntN(40), lowp.F32
		}
		a, b, c := randomOperand(random, typ, m, k), randomOperand(random, typ, n, k), randomOperand(random, lowp.F32, m, n)
		opt := ascend.LtOptions{TransA: random.IntN(2) == 0, TransB: random.IntN(2) == 0, Alpha: new(random.Float32() - 0.5)}
		opt.ScalesA, opt.ScalesB = a.scaleBytes(plainForm(opt.TransA)), b.scaleBytes(plainForm(!opt.TransB))
		dot, narrowing := exactDot, lowp.NearestEven
		if rapid.Bool().Draw(t, "upstream") {
			opt.Reference, dot, narrowing = ascend.Upstream, upstreamDot, lowp.TowardZero
		}
		ldd := n + random.IntN(3)
		d := lowp.MatrixOfBytes(out, m, n, junk(out, m*ldd)).WithStride(ldd)
		switch random.IntN(3) {
		case 0:
			opt.Beta, opt.C = random.Float32(), c.rowMajor(false, random.IntN(3))
		case 1:
			opt.C = lowp.MatrixOfBytes(lowp.F32, m, n, junk(lowp.F32, m*n)) // NaNs that beta = 0 must not read
		}
		check(t, ascend.LtMatmul(t.Context(), d, a.rowMajor(opt.TransA, random.IntN(4)), b.rowMajor(!opt.TransB, random.IntN(4)), opt))
		for at := range (m-1)*ldd + n {
			i, j, want := at/ldd, at%ldd, mask(out)
			if j < n {
				x := dot(a, b, i, j, float64(*opt.Alpha), float64(opt.Beta)*c.at(i, j))
				if want = uint64(math.Float32bits(x)); out == lowp.BF16 {
					want = toNarrowFloat(out, float64(x), narrowing, false)
				}
			}
			if got := native.Load(d.Bytes(), out.Bits(), at); got != want && value(out, got) != value(out, want) {
				t.Fatalf("(%d, %d) is %#x, want %#x", i, j, got, want)
			}
		}
	})
}

func TestReferencesDiffer(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for name, c := range map[string]struct {
		a                  []byte // the first codes of a row; B is all ones
		scaleA, scaleB     byte
		out                lowp.Type
		standard, upstream float64
	}{
		"448":                   {[]byte{0x7E, 0x38}, 127, 127, lowp.F32, 449, 1},
		"-256":                  {[]byte{0xF8, 0x77}, 127, 127, lowp.F32, -16, 240},
		"NaN code":              {[]byte{0x7F, 0x38}, 127, 127, lowp.F32, nan, 1},
		"least scale":           {[]byte{0x38}, 0, 254, lowp.F32, 1, 0},
		"NaN scale":             {slices.Repeat([]byte{0x38}, 32), 255, 127, lowp.F32, nan, inf},
		"NaN scale and a zero":  {[]byte{0x38}, 255, 127, lowp.BF16, nan, nan},
		"scaled in float32":     {[]byte{0x40}, 254, 1, lowp.F32, 4, inf},
		"BF16 truncates":        {[]byte{0x70, 0x70, 0x40, 0x3C}, 127, 127, lowp.BF16, 260, 258},
		"BF16 truncates upward": {[]byte{0xF0, 0xF0, 0xC0, 0xBC}, 127, 127, lowp.BF16, -260, -258},
	} {
		a := lowp.MatrixOfBytes(lowp.E4M3, 1, 32, append(c.a, make([]byte, 32)...))
		b := lowp.MatrixOfBytes(lowp.E4M3, 32, 1, slices.Repeat([]byte{0x38}, 32))
		for reference, want := range []float64{ascend.Standard: c.standard, ascend.Upstream: c.upstream} {
			d := must(lowp.NewMatrix(c.out, 1, 1))
			check(t, ascend.LtMatmul(t.Context(), d, a, b, ascend.LtOptions{
				ScalesA: []byte{c.scaleA, 255}, ScalesB: []byte{c.scaleB, 255}, Reference: ascend.Reference(reference),
			}))
			if got := must(d.At(0, 0)); got != want && (!math.IsNaN(got) || !math.IsNaN(want)) {
				t.Errorf("%s, %v: %v, want %v", name, ascend.Reference(reference), got, want)
			}
		}
	}
}

// The sum 2^60 + 1 - 2^60 tells exact arithmetic from float64 in the order of K.
func TestLtMatmulInPlace(t *testing.T) {
	a, b := lowp.MatrixOf(1, 3, []float32{0x1p60, 1, -0x1p60}), lowp.MatrixOf(3, 1, []float32{1, 1, 1})
	for reference, want := range []float32{ascend.Standard: 11, ascend.Upstream: 10} {
		out := []float32{5}
		d := lowp.MatrixOf(1, 1, out)
		check(t, ascend.LtMatmul(t.Context(), d, a, b, ascend.LtOptions{Beta: 2, C: d, Reference: ascend.Reference(reference)}))
		if out[0] != want {
			t.Errorf("%v: %v, want %v", ascend.Reference(reference), out[0], want)
		}
	}
}

func TestLtMatmulStatuses(t *testing.T) {
	type call struct {
		d, a, b lowp.Matrix
		ascend.LtOptions
	}
	matrix := func(t lowp.Type, rows, cols int) lowp.Matrix { return must(lowp.NewMatrix(t, rows, cols)) }
	const invalid, unsupported = ascend.StatusInvalidValue, ascend.StatusNotSupported
	var null lowp.Matrix
	for name, c := range map[string]struct {
		change func(*call)
		status ascend.Status
		cause  error
	}{
		"empty beats null A":    {func(c *call) { c.d, c.a = matrix(lowp.F32, 0, 3), null }, ascend.StatusSuccess, nil},
		"null D":                {func(c *call) { c.d = null }, invalid, lowp.ErrShape},
		"negative beats empty":  {func(c *call) { c.d, c.b = matrix(lowp.F32, 0, 3), c.b.WithStride(-1) }, invalid, lowp.ErrShape},
		"null B beats types":    {func(c *call) { c.b = null }, invalid, lowp.ErrShape},
		"K of 0":                {func(c *call) { c.a, c.b = c.a.Sub(0, 0, 2, 0), c.b.Sub(0, 0, 0, 3) }, invalid, lowp.ErrShape},
		"K beats types":         {func(c *call) { c.a, c.b = c.a.Sub(0, 0, 2, 31), matrix(lowp.F32, 31, 3) }, invalid, lowp.ErrShape},
		"types beat scales":     {func(c *call) { c.b, c.ScalesA = matrix(lowp.E2M1x2, 32, 3), nil }, unsupported, lowp.ErrType},
		"BF16 operands":         {func(c *call) { c.a, c.b = matrix(lowp.BF16, 2, 32), matrix(lowp.BF16, 32, 3) }, unsupported, lowp.ErrType},
		"scales beat D's type":  {func(c *call) { c.d, c.ScalesB = matrix(lowp.F16, 2, 3), nil }, invalid, lowp.ErrOption},
		"beta with null C":      {func(c *call) { c.Beta = 1 }, invalid, lowp.ErrOption},
		"E5M2":                  {func(c *call) { c.b = matrix(lowp.E5M2, 32, 3) }, unsupported, lowp.ErrType},
		"half D":                {func(c *call) { c.d = matrix(lowp.F16, 2, 3) }, unsupported, lowp.ErrType},
		"BF16 C":                {func(c *call) { c.C = matrix(lowp.BF16, 2, 3) }, unsupported, lowp.ErrType},
		"BF16 D from float32":   {func(c *call) { c.d, c.a, c.b = matrix(lowp.BF16, 2, 3), matrix(lowp.F32, 2, 1), matrix(lowp.F32, 1, 3) }, unsupported, lowp.ErrType},
		"B not transposed":      {func(c *call) { c.TransB = true }, invalid, lowp.ErrShape},
		"small ld":              {func(c *call) { c.a = c.a.WithStride(31) }, invalid, lowp.ErrShape},
		"short buffer":          {func(c *call) { c.a = c.a.WithStride(33) }, invalid, lowp.ErrShape},
		"short scales":          {func(c *call) { c.ScalesB = c.ScalesB[:5] }, invalid, lowp.ErrShape},
		"scales inside D":       {func(c *call) { c.ScalesA = c.d.Bytes() }, invalid, lowp.ErrOverlap},
		"C partly D":            {func(c *call) { w := matrix(lowp.F32, 3, 3); c.d, c.C = w.Sub(0, 0, 2, 3), w.Sub(1, 0, 2, 3) }, invalid, lowp.ErrOverlap},
		"unknown reference":     {func(c *call) { c.Reference = 2 }, invalid, lowp.ErrOption},
		"negative worker count": {func(c *call) { c.Workers = -1 }, invalid, lowp.ErrOption},
	} {
		out := junk(lowp.F32, 6)
		args := call{
			lowp.MatrixOfBytes(lowp.F32, 2, 3, out), matrix(lowp.E4M3, 2, 32), matrix(lowp.E4M3, 32, 3),
			ascend.LtOptions{ScalesA: make([]byte, 4), ScalesB: make([]byte, 6)},
		}
		c.change(&args)
		err := ascend.LtMatmul(t.Context(), args.d, args.a, args.b, args.LtOptions)
		if ascend.StatusOf(err) != c.status || !errors.Is(err, c.cause) || !slices.Equal(out, junk(lowp.F32, 6)) {
			t.Errorf("%s: %v, want %v and %v with D untouched", name, err, c.status, c.cause)
		}
	}
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, reference := range []ascend.Reference{ascend.Standard, ascend.Upstream} {
		_, err := ascend.LtCase{M: 2, N: 2, K: 2}.Run(ctx, ascend.LtRunOptions{Reference: reference})
		if !errors.Is(err, context.Canceled) || ascend.StatusOf(err) != ascend.StatusExecutionFailed {
			t.Errorf("%v: %v", reference, err)
		}
	}
}

func TestLtMatmulVectors(t *testing.T) {
	cases := vectorCases(t, "cases.tsv", 12) // which has the columns of a case file
	for i, row := range vectors.Table(t, "ltmatmul/cases.tsv") {
		c, prefix := cases[i], "ltmatmul/"+row["name"]
		stored := func(suffix string, typ lowp.Type, flipped bool, rows, cols, ld int) lowp.Matrix {
			rows, cols = flip(flipped, rows, cols)
			return vectorMatrix(t, prefix+suffix, typ, rows, cols).WithStride(ld)
		}
		opt := ascend.LtOptions{TransA: c.TransA, TransB: c.TransB, Alpha: c.Alpha, Beta: c.Beta}
		if c.TypeA.Packed() != lowp.F32 {
			opt.ScalesA, opt.ScalesB = vectors.Bytes(t, prefix+".sa.bin"), vectors.Bytes(t, prefix+".sb.bin")
		}
		if !c.NullC {
			opt.C = stored(".c.bin", lowp.F32, false, c.M, c.N, c.LDC)
		}
		for reference, suffix := range []string{ascend.Standard: ".d_std.bin", ascend.Upstream: ".d.bin"} {
			opt.Reference = ascend.Reference(reference)
			d := must(lowp.NewMatrix(c.TypeD, c.M, c.LDD)).Sub(0, 0, c.M, c.N)
			check(t, ascend.LtMatmul(t.Context(), d, stored(".a.bin", c.TypeA.Packed(), c.TransA, c.M, c.K, c.LDA), stored(".b.bin", c.TypeB.Packed(), c.TransB, c.K, c.N, c.LDB), opt))
			golden := stored(suffix, c.TypeD, false, c.M, c.N, c.N)
			for at := range c.M * c.N {
				got, want := codeAt(d, at/c.N, at%c.N), codeAt(golden, at/c.N, at%c.N)
				if got != want && (!math.IsNaN(value(c.TypeD, got)) || !math.IsNaN(value(c.TypeD, want))) {
					t.Errorf("%s%s: element %d is %#x, want %#x", prefix, suffix, at, got, want)
					break
				}
			}
		}
	}
}
