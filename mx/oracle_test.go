package mx_test

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

var blocks = []mx.Block{
	{Rows: 1, Cols: 32}, {Rows: 32, Cols: 1}, {Rows: 1, Cols: 16}, {Rows: 2, Cols: 6},
	{Rows: 128, Cols: 128}, {Rows: 1, Cols: mx.Whole}, {Rows: mx.Whole, Cols: mx.Whole},
}

func drawShape(rng *rand.Rand) (rows, cols int) {
	switch rng.IntN(12) {
	case 0:
		return 1 + rng.IntN(2), 1000 + rng.IntN(100) // more than is worked on at a time
	case 1, 2:
		return 30 + rng.IntN(10), rng.IntN(5)
	}
	return rng.IntN(4), rng.IntN(100)
}

// drawSource returns values around one size, which may be extreme.
func drawSource(rng *rand.Rand, finite bool) lowp.Matrix {
	t := []lowp.Type{lowp.F32, lowp.F32, lowp.BF16, lowp.F16, lowp.F64}[rng.IntN(5)]
	exp := []int{0, 0, rng.IntN(200) - 100, 126, -130, -108 - rng.IntN(42)}[rng.IntN(6)]
	rows, cols := drawShape(rng)
	m, _ := oracle.Matrix(t, rows, cols, rng.IntN(2), func(int, int) uint64 {
		x := rng.NormFloat64()
		if rng.IntN(2) == 0 {
			x = math.Round(x*16) / 16 // often a tie
		}
		if x = math.Ldexp(min(max(x, -3.9), 3.9), exp); !finite && rng.IntN(200) == 0 {
			x = []float64{math.NaN(), math.Inf(-1)}[rng.IntN(2)]
		}
		return oracle.Round(t, oracle.Of(x), lowp.Mode{Saturate: finite})
	})
	return m
}

// blockMaxima returns each block's largest magnitude, or NaN.
func blockMaxima(src lowp.Matrix, b mx.Block) map[[2]int]float64 {
	maxima := map[[2]int]float64{}
	for n := range src.Rows() * src.Cols() {
		i, j := n/src.Cols(), n%src.Cols()
		x, _ := src.At(i, j)
		at := [2]int{i / b.Rows, j / b.Cols}
		maxima[at] = max(maxima[at], math.Abs(x))
	}
	return maxima
}

func largestOf(t lowp.Type) float32 {
	x, _ := oracle.Decode(t, oracle.Round(t, oracle.Of(math.Inf(1)), lowp.Mode{Saturate: true})).Abs.Float32()
	return x
}

// smallTypes can all be a block's element under float scales: the named types, and random definitions.
var smallTypes = slices.DeleteFunc(append(lowp.Types(), oracle.Defined()...), func(t lowp.Type) bool { return t.Bits() > 8 || t == lowp.E8M0 })

// drawElement returns an element that can be quantised to with a type of scale. Half are those of the usual formats.
func drawElement(rng *rand.Rand, scale lowp.Type) lowp.Type {
	for {
		t := smallTypes[rng.IntN(len(smallTypes))]
		if rng.IntN(2) == 0 {
			t = mx.Formats()[rng.IntN(6)].Element()
		}
		if t.IsFloat() || t == lowp.I8 || scale != lowp.E8M0 && t.Unpacked() == lowp.I4 {
			return t
		}
	}
}

func drawRounding(rng *rand.Rand) lowp.Rounding {
	return oracle.Roundings[rng.IntN(2)*rng.IntN(len(oracle.Roundings))]
}

// ruleScale follows each rule's definition, in float64.
func ruleScale(amax float64, element lowp.Type, rule mx.Rule) uint64 {
	largest, precision := 127.0/64, 6.0
	if element != lowp.I8 {
		spec, _ := element.Spec()
		if largest, precision = float64(largestOf(element)), float64(spec.FractionBits); element == lowp.HiF8 {
			precision = 3
		}
	}
	if amax == 0 {
		return 0
	}
	exp, subnormal := math.Logb(amax), amax < 0x1p-126
	if subnormal && rule != mx.RCeil { // the rules read float32's fields, in which it has no leading 1
		exp, precision = -127, precision-1
	}
	switch fraction := amax / math.Exp2(exp); {
	case rule == mx.Ceil && (fraction > 1 || subnormal), rule == mx.Even && fraction >= 2-math.Exp2(-precision-1):
		exp++
	case rule == mx.RCeil && fraction > largest/math.Exp2(math.Logb(largest)):
		exp++
	}
	if math.IsNaN(amax) || math.IsInf(amax, 0) || rule == mx.Even && exp == 128 {
		return 0xFF
	}
	return uint64(min(max(exp-math.Logb(largest)+127, 0), 254))
}

// checkQuantize compares all the memory of the codes and scales with the wanted ones.
func checkQuantize(t *rapid.T, src lowp.Matrix, element, scaleType lowp.Type, opt mx.Options, scale, code func(i, j int) uint64) (q mx.Matrix) {
	rows, cols := opt.Block.ScaleShape(src.Rows(), src.Cols())
	gap, one := rapid.IntRange(0, 1).Draw(t, "gap"), func(int, int) uint64 { return 1 }
	var wantCodes, wantScales []byte
	kernel.Each(func(level *kernel.CPU) {
		codes, codeMemory := oracle.Matrix(element, src.Rows(), src.Cols(), gap, one)
		scales, scaleMemory := oracle.Matrix(scaleType, rows, cols, gap, one)
		if wantCodes == nil {
			wantCodes, wantScales = oracle.Image(codes, code), oracle.Image(scales, scale)
		}
		q = mx.Wrap(codes, scales, opt.Block)
		if err := mx.QuantizeInto(&q, src, opt); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(scaleMemory, wantScales) || !bytes.Equal(codeMemory, wantCodes) {
			t.Fatalf("%v: %v to %v with %+v:\n got %x %x\nwant %x %x", level, src, q, opt, scaleMemory, codeMemory, wantScales, wantCodes)
		}
	})
	return q
}

func TestQuantizeMXEqualsOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		src, element := drawSource(rng, false), drawElement(rng, lowp.E8M0)
		opt := mx.Options{Rule: mx.Rule(rng.IntN(4)), Rounding: drawRounding(rng), Block: rapid.SampledFrom(blocks).Draw(t, "block")}
		scales := map[[2]int]uint64{}
		for at, amax := range blockMaxima(src, opt.Block) {
			scales[at] = ruleScale(amax, element, opt.Rule)
		}
		checkQuantize(t, src, element, lowp.E8M0, opt, func(i, j int) uint64 { return scales[[2]int{i, j}] }, func(i, j int) uint64 {
			scale := int(scales[[2]int{i / opt.Block.Rows, j / opt.Block.Cols}])
			if scale == 0xFF {
				return 0
			}
			if element == lowp.I8 {
				scale -= 6
			}
			return oracle.Round(element, oracle.At(src, i, j).Mul(oracle.OfRat(oracle.Pow2(127-scale))), lowp.Mode{Rounding: opt.Rounding, Saturate: true})
		})
	})
}

func saturated(t lowp.Type, x float32) uint64 {
	return oracle.Round(t, oracle.Of(float64(x)), lowp.Mode{Saturate: true})
}

func single(m lowp.Matrix, i, j int) float32 {
	x, _ := m.At(i, j)
	return float32(x)
}

func TestQuantizeFloatScalesEqualsFormula(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		src, element := drawSource(rng, true), drawElement(rng, lowp.F32)
		opt := mx.Options{Rounding: drawRounding(rng), Block: rapid.SampledFrom(blocks).Draw(t, "block")}
		maxima, largest := blockMaxima(src, opt.Block), largestOf(element)
		if amax, _ := mx.Amax(src); amax/largest > math.MaxFloat32 {
			t.Skip("the scale would overflow")
		}
		scale := func(i, j int) float32 {
			if s := float32(maxima[[2]int{i, j}]) / largest; s != 0 {
				return s
			}
			return 1
		}
		checkQuantize(t, src, element, lowp.F32, opt, func(i, j int) uint64 { return uint64(math.Float32bits(scale(i, j))) },
			func(i, j int) uint64 {
				x := single(src, i, j) / scale(i/opt.Block.Rows, j/opt.Block.Cols)
				return oracle.Round(element, oracle.Of(float64(x)), lowp.Mode{Rounding: opt.Rounding, Saturate: true})
			})
	})
}

func TestQuantizeNVFP4EqualsFormula(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		src, opt := drawSource(rng, true), mx.Options{Recipe: mx.Recipe(rng.IntN(4)), Block: blocks[1+rng.IntN(2)]}
		maxima, amax := blockMaxima(src, opt.Block), float32(0)
		for _, a := range maxima {
			amax = max(amax, float32(a))
		}
		g := map[mx.Recipe]float32{mx.ModelOpt: amax / 2688, mx.TorchAO: amax / 2688, mx.CompressedTensors: 1 / amax * 2688, mx.SingleLevel: 1}[opt.Recipe]
		if g == 0 || g > math.MaxFloat32 || opt.Recipe == mx.TorchAO && 1/g > math.MaxFloat32 {
			g = 1
		}
		scale := func(i, j int) uint64 {
			switch a := float32(maxima[[2]int{i, j}]); {
			case opt.Recipe == mx.ModelOpt && a/(6*g) == 0:
				return saturated(lowp.E4M3, 1)
			case opt.Recipe == mx.ModelOpt:
				return max(saturated(lowp.E4M3, a/(6*g)), 1)
			case opt.Recipe != mx.CompressedTensors:
				return max(saturated(lowp.E4M3, a/6/g), 8)
			case saturated(lowp.E4M3, g*(a/6)) != 0:
				return saturated(lowp.E4M3, g*(a/6))
			}
			return saturated(lowp.E4M3, 0.125)
		}
		q := checkQuantize(t, src, lowp.E2M1x2, lowp.E4M3, opt, scale, func(i, j int) uint64 {
			s, _ := oracle.Decode(lowp.E4M3, scale(i/opt.Block.Rows, j/opt.Block.Cols)).Abs.Float32()
			switch x := single(src, i, j); opt.Recipe {
			case mx.ModelOpt:
				return saturated(lowp.E2M1, x/(s*g)+0)
			case mx.CompressedTensors:
				return saturated(lowp.E2M1, x/(s/g)+0)
			default:
				return saturated(lowp.E2M1, x*(1/g/s))
			}
		})
		if global, divides := q.Global(); global != g || divides != (opt.Recipe == mx.CompressedTensors) {
			t.Fatalf("the global scale is %v, %v; want %v", global, divides, g)
		}
	})
}

func TestDequantizeEqualsOracle(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		scaleType := []lowp.Type{lowp.E8M0, lowp.E8M0, lowp.E4M3, lowp.F32}[rng.IntN(4)]
		element, block := drawElement(rng, scaleType), rapid.SampledFrom(blocks).Draw(t, "block")
		rows, cols := drawShape(rng)
		codes, _ := oracle.Matrix(element, rows, cols, rng.IntN(2), func(int, int) uint64 { return rng.Uint64() })
		rows, cols = block.ScaleShape(rows, cols)
		mild := rng.IntN(2) == 0
		scales, _ := oracle.Matrix(scaleType, rows, cols, rng.IntN(2), func(int, int) uint64 {
			if mild {
				return saturated(scaleType, rng.Float32())
			}
			return rng.Uint64()
		})
		q, global := mx.Wrap(codes, scales, block), oracle.Of(1)
		switch g := 0.1 + rng.Float32(); rng.IntN(5) {
		case 0:
			q, global = q.WithGlobal(g), oracle.Of(float64(g))
		case 1:
			q, global = q.WithGlobalDivisor(g), oracle.OfRat(new(big.Rat).Inv(oracle.Of(float64(g)).Abs))
		}
		to, opt := rapid.SampledFrom(lowp.Types()).Draw(t, "to"), mx.DequantizeOptions{}
		if rng.IntN(2) == 0 {
			opt.Mode = oracle.Modes().Draw(t, "mode")
		}
		var want []byte
		kernel.Each(func(level *kernel.CPU) {
			dst, memory := oracle.Matrix(to, q.Rows(), q.Cols(), 1, func(int, int) uint64 { return 1 })
			if want == nil {
				want = oracle.Image(dst, func(i, j int) uint64 {
					scale := oracle.At(scales, i/block.Rows, j/block.Cols).Mul(global)
					if to != lowp.F64 {
						scale = oracle.Decode(lowp.F32, oracle.Round(lowp.F32, scale, lowp.Mode{}))
					}
					if element == lowp.I8 && scaleType == lowp.E8M0 {
						scale = scale.Mul(oracle.Of(1.0 / 64))
					}
					return oracle.Round(to, oracle.At(codes, i, j).Mul(scale), opt.Mode)
				})
			}
			if err := mx.DequantizeInto(dst, q, opt); err != nil || !bytes.Equal(memory, want) {
				t.Fatalf("%v: %v to %v with %+v: %v\n got %x\nwant %x", level, q, to, opt, err, memory, want)
			}
		})
	})
}

// Under E4M3 scales only the largest value changes with the element.
func TestQuantizeAnyElementUnderAGlobalScale(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		src, element := drawSource(rng, true), drawElement(rng, lowp.E4M3)
		opt := mx.Options{GlobalScale: 0.1 + rng.Float32(), Rounding: drawRounding(rng), Block: blocks[rng.IntN(4)]}
		maxima, largest := blockMaxima(src, opt.Block), largestOf(element)
		if amax, _ := mx.Amax(src); amax/largest > math.MaxFloat32 {
			t.Skip("the scale would overflow")
		}
		scale := func(i, j int) uint64 {
			return max(saturated(lowp.E4M3, cmp.Or(float32(maxima[[2]int{i, j}])/float32(largest*opt.GlobalScale), 1)), 1)
		}
		checkQuantize(t, src, element, lowp.E4M3, opt, scale, func(i, j int) uint64 {
			s, _ := oracle.Decode(lowp.E4M3, scale(i/opt.Block.Rows, j/opt.Block.Cols)).Abs.Float32()
			x := single(src, i, j)/float32(s*opt.GlobalScale) + 0
			return oracle.Round(element, oracle.Of(float64(x)), lowp.Mode{Rounding: opt.Rounding, Saturate: true})
		})
	})
}

// An element's random bits are those that a plain conversion would give it.
func TestStochasticRoundingEqualsConversion(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		src, element := drawSource(rng, true), drawElement(rng, lowp.E8M0)
		opt := mx.Options{Rounding: lowp.Stochastic, Seed: rng.Uint64(), Offset: rng.Uint64(), Block: blocks[rng.IntN(len(blocks))]}
		maxima := blockMaxima(src, opt.Block)
		scale := func(i, j int) uint64 { return ruleScale(maxima[[2]int{i, j}], element, mx.Floor) }
		scaled, _ := oracle.Matrix(lowp.F64, src.Rows(), src.Cols(), 0, func(i, j int) uint64 {
			x, _ := src.At(i, j)
			if element == lowp.I8 {
				x *= 64
			}
			return math.Float64bits(math.Ldexp(x, 127-int(scale(i/opt.Block.Rows, j/opt.Block.Cols))))
		})
		want, _ := lowp.NewMatrix(element, src.Rows(), src.Cols())
		if err := cvt.Matrix(want, scaled, lowp.Mode{Rounding: lowp.Stochastic, Saturate: true, Seed: opt.Seed, Offset: opt.Offset}, cvt.Options{}); err != nil {
			t.Fatal(err)
		}
		checkQuantize(t, src, element, lowp.E8M0, opt, scale, func(i, j int) uint64 { return oracle.Code(want, i, j) })
	})
}

// The reciprocal of the global is finite here, though 64 times it is not.
func TestTorchAOKeepsATinyTensor(t *testing.T) {
	const x = 2688 * 0x1p-125
	q, err := mx.Quantize(lowp.MatrixOf(1, 2, []float32{x, -x / 2}), mx.NVFP4, mx.Options{Recipe: mx.TorchAO})
	if err != nil {
		t.Fatal(err)
	}
	if global, _ := q.Global(); global != 0x1p-125 || q.Scales().Bytes()[0] != 0x7E || q.Codes().Bytes()[0] != 0xD7 {
		t.Errorf("got global %x, scale %x and codes %x; want 2^-125, 448, and 6 and -3", global, q.Scales().Bytes(), q.Codes().Bytes())
	}
}

// Only MXINT8 has a largest exponent low enough for a subnormal's scale not to be the least.
func TestRulesOnASubnormalBlock(t *testing.T) {
	for bits, want := range map[uint32][4]byte{ // under floor, ceil, rceil and even
		0x00000001: {0, 1, 0, 0}, 0x00400000: {0, 1, 0, 0}, 0x007EFFFF: {0, 1, 0, 0}, 0x007F0000: {0, 1, 0, 1}, 0x007FFFFF: {0, 1, 1, 1},
	} {
		for rule, scale := range want {
			q, err := mx.Quantize(lowp.MatrixOf(1, 1, []float32{math.Float32frombits(bits)}), mx.INT8, mx.Options{Rule: mx.Rule(rule)})
			if err != nil || q.Scales().Bytes()[0] != scale {
				t.Errorf("%#x under %v: got scale %v (%v), want %d", bits, mx.Rule(rule), q.Scales().Bytes(), err, scale)
			}
		}
	}
}
