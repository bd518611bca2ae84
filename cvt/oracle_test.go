package cvt_test

import (
	"bytes"
	"math"
	"math/big"
	"math/rand/v2"
	"runtime"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/convert"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
)

// converter is a way to convert a matrix.
type converter func(dst, src lowp.Matrix, mode lowp.Mode) error

func with(opt cvt.Options) converter {
	return func(dst, src lowp.Matrix, mode lowp.Mode) error { return cvt.Matrix(dst, src, mode, opt) }
}

func byScalarRoutine(dst, src lowp.Matrix, mode lowp.Mode) error {
	plan, to, from := convert.NewPlan(dst.Type(), src.Type(), mode), convert.GridOf(dst), convert.GridOf(src)
	for i := 0; i < from.Rows && from.Cols > 0; i++ {
		plan.RunScalar(to.From(i, 0), from.From(i, 0), from.Cols, uint64(i*from.Cols), nil, nil)
		to.ClearSpare(i, to.Cols)
	}
	return nil
}

// eachPath calls f with the scalar routine, and then with Matrix at each level of kernels.
func eachPath(f func(path string, run converter)) {
	f("scalar", byScalarRoutine)
	kernel.Each(func(level *kernel.CPU) { f(level.String(), with(cvt.Options{})) })
}

func row(t lowp.Type, codes []uint64) lowp.Matrix {
	m, _ := oracle.Matrix(t, 1, len(codes), 0, func(_, i int) uint64 { return codes[i] })
	return m
}

// converted returns the codes that a row of codes becomes.
func converted(t rapid.TB, to, from lowp.Type, codes []uint64, mode lowp.Mode, run converter) []uint64 {
	t.Helper()
	dst, out := row(to, make([]uint64, len(codes))), make([]uint64, len(codes))
	if err := run(dst, row(from, codes), mode); err != nil {
		t.Fatal(err)
	}
	memory := dst.Bytes()
	for i := range out {
		out[i] = native.Load(memory, to.StorageBits(), i)
	}
	return out
}

func TestEveryPairEqualsOracle(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, from := range lowp.Types() {
		for _, to := range lowp.Types() {
			src, _ := oracle.Matrix(from, 1, 35, 0, func(int, int) uint64 { return oracle.Hard(rng.Uint64, from, to) })
			for _, rounding := range []lowp.Rounding{lowp.DefaultRounding, oracle.Roundings[1+rng.IntN(6)]} {
				checkAgainstOracle(t, to, src, 0, lowp.Mode{Rounding: rounding, Saturate: rng.IntN(2) == 0})
			}
		}
	}
}

func TestStridedMatricesEqualOracle(t *testing.T) {
	sources := append(lowp.Types(), lowp.F32, lowp.F32, lowp.F64, lowp.F64)
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		from, to := sources[rng.IntN(len(sources))], rapid.SampledFrom(lowp.Types()).Draw(t, "to")
		src, _ := oracle.Matrix(from, rng.IntN(4), rng.IntN(80), rng.IntN(3), func(int, int) uint64 { return oracle.Hard(rng.Uint64, from, to) })
		checkAgainstOracle(t, to, src, rng.IntN(3), oracle.Modes().Draw(t, "mode"))
	})
}

func checkAgainstOracle(t rapid.TB, to lowp.Type, src lowp.Matrix, gap int, mode lowp.Mode) {
	t.Helper()
	var want []byte
	eachPath(func(path string, run converter) {
		dst, memory := oracle.Matrix(to, src.Rows(), src.Cols(), gap, func(int, int) uint64 { return 5 })
		if want == nil {
			want = oracle.Image(dst, func(i, j int) uint64 { return oracle.Round(to, oracle.At(src, i, j), mode) })
		}
		if err := run(dst, src, mode); err != nil || !bytes.Equal(memory, want) {
			t.Fatalf("%s: %v to %v with %+v: %v\nfrom %x\n got %x\nwant %x", path, src, to, mode, err, src.Bytes(), memory, want)
		}
	})
}

// The scalar path is the definition; here every route meets it in every mode
// that the oracle does not know, on all of a narrow source's codes.
func TestKernelsEqualScalarPath(t *testing.T) {
	var sticky []uint64
	for i := range uint64(1 << 14) {
		sticky = append(sticky, i<<18|[]uint64{0, 1, 0x8000, 0x18000, 0x1000, 0x3FFFF}[i*i/3%6], i<<18)
	}
	every := make([]uint64, 1<<16)
	for i := range every {
		every[i] = uint64(i)
	}
	sources := map[lowp.Type][]uint64{lowp.F32: sticky, lowp.F16: every, lowp.BF16: every, lowp.E8M0: every[:256], lowp.E3M2: every[:256]}
	prop.Check(t, func(t *rapid.T) {
		from := rapid.SampledFrom([]lowp.Type{lowp.F32, lowp.F32, lowp.F16, lowp.BF16, lowp.E8M0, lowp.E3M2}).Draw(t, "from")
		to, mode := rapid.SampledFrom(lowp.Types()).Draw(t, "to"), oracle.Modes().Draw(t, "mode")
		mode.Rounding = rapid.SampledFrom([]lowp.Rounding{mode.Rounding, lowp.Stochastic, mode.Rounding, lowp.Hybrid}).Draw(t, "any rounding")
		if mode.Rounding == lowp.Hybrid && to.Bits() > 8 {
			to = lowp.HiF8 // the one type for which it is not NearestAway
		}
		mode.Seed, mode.Offset = rapid.Uint64().Draw(t, "seed"), 1<<32-rapid.Uint64Range(0, 1<<16).Draw(t, "before 2^32")
		mode.NaN = lowp.NaNPolicy(rapid.IntRange(0, int(lowp.NaNOppositeZero)).Draw(t, "nan"))
		mode.Quirks = lowp.Quirks(rapid.IntRange(0, 63).Draw(t, "quirks"))
		var want []uint64
		eachPath(func(path string, run converter) {
			got := converted(t, to, from, sources[from], mode, run)
			if want == nil {
				want = got
			}
			for i := range got {
				if got[i] != want[i] {
					t.Fatalf("%s: %v %#x to %v with %+v is %#x, want %#x", path, from, sources[from][i], to, mode, got[i], want[i])
				}
			}
		})
	})
}

// HiFloat8's and E8M0's own rounding has kernels of its own. Each float32 here
// stands for all that round as it does, or lies just below such a group.
func TestTiesAwayKernelsEqualScalarPath(t *testing.T) {
	var inputs []uint64
	for i := range uint64(1 << 14) {
		inputs = append(inputs, i<<18, i<<18+1, i<<18+1<<18-1)
	}
	for _, to := range []lowp.Type{lowp.HiF8, lowp.E8M0} {
		for _, mode := range []lowp.Mode{{}, {Saturate: true}, {NaN: lowp.NaNToZero}} {
			want := make([]uint64, len(inputs))
			for i, bits := range inputs {
				want[i] = round.Float64(to, float64(math.Float32frombits(uint32(bits))), mode)
			}
			expect(t, "ties away", to, lowp.F32, mode, inputs, want)
		}
	}
}

// These follow from what rounding means, whatever the oracle's own rounding says.
func TestRoundingProperties(t *testing.T) {
	signed := oracle.Types(func(t lowp.Type) bool { return t.IsFloat() && t.Bits() <= 32 && t != lowp.E8M0 })
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		to := rapid.SampledFrom(signed).Draw(t, "to")
		rounded := func(x float64, r lowp.Rounding) float64 {
			code := converted(t, to, lowp.F64, []uint64{math.Float64bits(x)}, lowp.Mode{Rounding: r, Saturate: true}, with(cvt.Options{}))
			value, _ := row(to, code).At(0, 0)
			return value
		}
		distance := func(x, y float64) *big.Rat { return oracle.Of(x).Add(oracle.Of(-y), false).Abs }
		for range 10 {
			x, y := math.Float64frombits(oracle.Hard(rng.Uint64, lowp.F64, to)), math.Float64frombits(oracle.Hard(rng.Uint64, lowp.F64, to))
			if top := rounded(math.Inf(1), lowp.Up); !(math.Abs(x) <= top) || math.IsNaN(y) {
				continue
			}
			down, up := rounded(x, lowp.Down), rounded(x, lowp.Up)
			if down > x || up < x || up != -rounded(-x, lowp.Down) || down != up && rounded(math.Nextafter(down, up), lowp.Up) != up {
				t.Fatalf("%x is not bracketed by the neighbours %x and %x", x, down, up)
			}
			for _, r := range oracle.Roundings {
				got := rounded(x, r)
				switch {
				case got != down && got != up:
					t.Fatalf("%v takes %x to %x, which is no neighbour", r, x, got)
				case rounded(got, r) != got:
					t.Fatalf("%v moves %x a second time", r, x)
				case x <= y && got > rounded(y, r), x >= y && got < rounded(y, r):
					t.Fatalf("%v is not monotone at %x and %x", r, x, y)
				case r != lowp.Up && r != lowp.Down && rounded(-x, r) != -got:
					t.Fatalf("%v is not symmetric at %x", r, x)
				case r <= lowp.NearestAway && (distance(x, got).Cmp(distance(x, up)) > 0 || distance(x, got).Cmp(distance(x, down)) > 0):
					t.Fatalf("%v takes %x to %x, which is not the nearest", r, x, got)
				}
			}
		}
	})
}

// TestEveryFloat32 compares each level's kernels with the scalar routine on all 2^32 inputs.
func TestEveryFloat32(t *testing.T) {
	prop.Long(t)
	for _, to := range []lowp.Type{
		lowp.E4M3, lowp.E5M2, lowp.E4M3FNUZ, lowp.E5M2FNUZ, lowp.HiF8, lowp.E8M0,
		lowp.E2M1x2, lowp.E1M2x2, lowp.BF16, lowp.F16, lowp.E2M3, lowp.E3M2,
		lowp.I8, lowp.I16, lowp.U32,
	} {
		t.Run(to.String(), func(t *testing.T) { sweep(t, to, lowp.Mode{}) })
	}
	for _, to := range []lowp.Type{lowp.E4M3, lowp.E5M2, lowp.U8, lowp.I16, lowp.I32} {
		t.Run(to.String()+"-saturating", func(t *testing.T) { sweep(t, to, lowp.Mode{Saturate: true}) })
	}
}

func sweep(t *testing.T, to lowp.Type, mode lowp.Mode) {
	const piece, pieces = 1 << 14, 1 << 8
	src, size := make([]uint32, piece*pieces), to.RowBytes(piece)
	got, want := make([]byte, size*pieces), make([]byte, size*pieces)
	plan := convert.NewPlan(to, lowp.F32, mode)
	for first := uint64(0); first < 1<<32; first += piece * pieces {
		parallel.Do(runtime.GOMAXPROCS(0), pieces, func(_, i int) {
			for j := i * piece; j < (i+1)*piece; j++ {
				src[j] = uint32(first) + uint32(j)
			}
			plan.RunScalar(want[i*size:], native.Bytes(src[i*piece:]), piece, 0, nil, nil)
		})
		kernel.Each(func(level *kernel.CPU) {
			parallel.Do(runtime.GOMAXPROCS(0), pieces, func(_, i int) { plan.Run(got[i*size:], native.Bytes(src[i*piece:]), piece, 0) })
			if !bytes.Equal(got, want) {
				t.Fatalf("%v differs among the %d inputs from %#x", level, len(src), first)
			}
		})
	}
}
