package convert

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/round"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
)

var usualSources = []lowp.Type{lowp.F32, lowp.BF16, lowp.F16}

// eachConversion calls f with every destination and rounding, saturating and not.
func eachConversion(f func(to lowp.Type, mode lowp.Mode)) {
	for _, to := range lowp.Types() {
		for rounding := range lowp.Stochastic + 1 {
			f(to, lowp.Mode{Rounding: rounding})
			f(to, lowp.Mode{Rounding: rounding, Saturate: true})
		}
	}
}

func TestEveryRoundingHasAVectorRoute(t *testing.T) {
	eachConversion(func(to lowp.Type, mode lowp.Mode) {
		if to.IsFloat() && to.Bits() > 16 {
			return
		}
		for _, from := range usualSources {
			for _, mode.Quirks = range []lowp.Quirks{0, lowp.Integral, lowp.OddStopsAtMax | lowp.InfLowBits | lowp.E8M0Magnitude | lowp.E8M0SubnormalUp} {
				if NewPlan(to, from, mode).route == scalar {
					t.Errorf("%v to %v with %+v takes the scalar route", from, to, mode)
				}
			}
		}
	})
}

// checkRoutes compares a plan's codes, and a counter's tally, with the scalar routine's.
func checkRoutes(t *testing.T, to, from lowp.Type, mode lowp.Mode, src []byte, n int, index uint64) {
	t.Helper()
	plan, counter := NewPlan(to, from, mode), NewCounter(n, to, from, mode)
	got, want := make([]byte, to.RowBytes(n)), make([]byte, to.RowBytes(n))
	var wantTally Tally
	plan.RunScalar(want, src, n, index, nil, &wantTally)
	kernel.Each(func(level *kernel.CPU) {
		clear(got)
		plan.Run(got, src, n, index)
		for i := 0; i < n && !bytes.Equal(got, want); i++ {
			if g, w := native.Load(got, to.StorageBits(), i), native.Load(want, to.StorageBits(), i); g != w {
				t.Fatalf("%v: element %d, %v %#x, to %v with %+v is %#x, want %#x", level, i, from, native.Load(src, from.StorageBits(), i), to, mode, g, w)
			}
		}
		if counter == nil {
			return
		}
		var tally Tally
		if counter.Count(&tally, src, n, index); tally != wantTally {
			t.Fatalf("%v: %v to %v with %+v tallies %v, want %v", level, from, to, mode, tally, wantTally)
		}
	})
}

// vary draws what eachConversion leaves open. Half the offsets put a multiple
// of 2^32 within n elements, and half of those are the one where the index wraps.
func vary(rng *rand.Rand, mode lowp.Mode, n int) lowp.Mode {
	mode.NaN, mode.Seed = lowp.NaNPolicy(rng.IntN(int(lowp.NaNOppositeZero)+1)), rng.Uint64()
	mode.Quirks = lowp.Quirks(rng.IntN(64))
	if rng.IntN(2) == 0 {
		mode.Quirks &^= lowp.Integral
	}
	mode.Offset = []uint64{0, rng.Uint64(), rng.Uint64()<<32 - rng.Uint64N(uint64(n)), -rng.Uint64N(uint64(n))}[rng.IntN(4)]
	return mode
}

func TestRoutesEqualScalarOnHardValues(t *testing.T) {
	const n = 9*32 + 13
	rng := rand.New(rand.NewPCG(1, 2))
	hard := map[[2]lowp.Type][]byte{}
	eachConversion(func(to lowp.Type, mode lowp.Mode) {
		for _, from := range []lowp.Type{lowp.F32, lowp.F64, lowp.F16, lowp.Types()[rng.IntN(len(lowp.Types()))]} {
			pair := [2]lowp.Type{to, from}
			if hard[pair] == nil {
				_, hard[pair] = oracle.Matrix(from, 1, n, 0, func(int, int) uint64 { return oracle.Hard(rng.Uint64, from, to) })
			}
			checkRoutes(t, to, from, vary(rng, mode, n), hard[pair], n, rng.Uint64N(9))
		}
	})
}

// Some routes serve only the pieces whose values are all below a limit, which hard values never are. Here each
// of three pieces is of one size, at or about a limit, and the last has one special value as well.
func TestRoutesEqualScalarAboutTheirLimits(t *testing.T) {
	const n = 2*piece + 45
	rng := rand.New(rand.NewPCG(9, 10))
	draw := func(from lowp.Type) []byte {
		src, r := make([]byte, from.RowBytes(n)), round.New(from, 0, lowp.Mode{Saturate: true})
		var exp int
		for i := range n {
			if i%piece == 0 {
				exp = []int{3, 9, 21, 22, 23, 24, 31, 53, 54, 55, 127, 128, 129}[rng.IntN(13)]
			}
			// This is a tie of some width, or lies just beside one.
			significand := (rng.Uint64()|1)<<rng.IntN(63) + uint64(rng.IntN(3)-1)<<[]int{0, 9, 11}[rng.IntN(3)]
			code, _ := r.Round(format.Scaled(rng.IntN(2) == 0, significand, exp-64), 0)
			native.Store(src, from.Bits(), i, code)
		}
		native.Store(src, from.Bits(), n-1-rng.IntN(45), []uint64{0, format.Of(from).Inf, format.Of(from).Mask()}[rng.IntN(3)])
		return src
	}
	for _, from := range []lowp.Type{lowp.F64, lowp.F32, lowp.I32, lowp.U32, lowp.I64, lowp.U64} {
		for range 5 {
			src := draw(from)
			for _, to := range []lowp.Type{lowp.F64, lowp.F32, lowp.BF16, lowp.I8, lowp.U16, lowp.I32, lowp.U64} {
				mode := lowp.Mode{Rounding: lowp.Rounding(rng.IntN(2) * rng.IntN(int(lowp.Stochastic))), Saturate: rng.IntN(2) == 0}
				checkRoutes(t, to, from, mode, src, n, 0)
				if mode.Rounding == lowp.DefaultRounding && NewPlan(to, from, mode).route == scalar {
					t.Errorf("%v to %v with %+v takes the scalar route", from, to, mode)
				}
				checkRoutes(t, to, from, vary(rng, mode, n), src, n, 0)
			}
		}
	}
}

// The grid's step changes with the exponent, and has special cases at its ends.
func TestPreroundedRoutesInEveryBinade(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	src := make([]uint32, 512*6)
	for i := range src {
		src[i] = uint32(i%512)<<23 | rng.Uint32()>>9>>(i/512/4*12)
	}
	eachConversion(func(to lowp.Type, mode lowp.Mode) {
		if mode.Rounding != lowp.Stochastic && to != lowp.F16 && to != lowp.HiF8 {
			return
		}
		checkRoutes(t, to, lowp.F32, mode, native.Bytes(src), len(src), 0)
		mode = vary(rng, mode, len(src))
		mode.Quirks = lowp.OddStopsAtMax | lowp.InfLowBits | lowp.E8M0Magnitude | lowp.E8M0SubnormalUp
		checkRoutes(t, to, lowp.F32, mode, native.Bytes(src), len(src), 0)
	})
}

// Random inputs almost never come within a few units of a 32-bit threshold, so
// these are made to: each is the float32 at which its index's noise just
// carries, or falls just short. The noise has to be large for a float32 to resolve that.
func TestStochasticRoundingAtItsThreshold(t *testing.T) {
	const n = 64
	mode := lowp.Mode{Rounding: lowp.Stochastic, Seed: 5}
	for found := 0; found < 40; mode.Offset++ {
		lane := found * 5 % n
		needed := -round.Random(mode.Seed, mode.Offset+uint64(lane))
		if needed == 0 || needed >= 1<<23 {
			continue
		}
		found++
		for _, to := range []lowp.Type{lowp.E4M3, lowp.F16, lowp.HiF8, lowp.I16} {
			least := 0
			if to.IsFloat() {
				least = format.Of(to).Least()
			}
			for _, short := range []float64{0, 0.5, 1} {
				src := make([]float32, n)
				src[lane] = float32(math.Ldexp(float64(needed)-short, least-32))
				checkRoutes(t, to, lowp.F32, mode, native.Bytes(src), n, 0)
			}
		}
	}
}

// TestRoutesEqualScalarOnEveryShortCode takes every BF16 and half, and each BF16
// again as a float32 with low bits.
func TestRoutesEqualScalarOnEveryShortCode(t *testing.T) {
	prop.Long(t)
	const n = 1 << 16
	rng := rand.New(rand.NewPCG(3, 4))
	short, long := make([]uint16, n), make([]uint32, n)
	eachConversion(func(to lowp.Type, mode lowp.Mode) {
		for i := range n {
			short[i], long[i] = uint16(i), uint32(i)<<16|[]uint32{1, 0x1000, 0x8000, 0xFFFF, rng.Uint32() >> 16}[rng.IntN(5)]
		}
		for i, src := range [][]byte{native.Bytes(long), native.Bytes(short), native.Bytes(short)} {
			checkRoutes(t, to, usualSources[i], mode, src, n, 0)
			checkRoutes(t, to, usualSources[i], vary(rng, mode, n), src, n, 0)
		}
	})
}

// Every rounding of every narrow definition has a vector route, but for stochastic
// rounding onto a grid that starts among float32's subnormals.
func TestDefinedTypesTakeRoutesThatEqualScalar(t *testing.T) {
	const n = 5*32 + 3
	rng := rand.New(rand.NewPCG(7, 8))
	every := make([]uint16, 1<<12)
	for i := range every {
		every[i] = uint16(i * 0x9E37) // the low bytes take every value
	}
	for _, to := range oracle.Defined() {
		checkRoutes(t, lowp.F32, to, lowp.Mode{}, native.Bytes(every), len(every), 0)
		for _, from := range []lowp.Type{lowp.F32, lowp.F64} {
			_, src := oracle.Matrix(from, 1, n, 0, func(int, int) uint64 { return oracle.Hard(rng.Uint64, from, to) })
			for _, rounding := range []lowp.Rounding{lowp.NearestEven, lowp.Stochastic, lowp.Rounding(2 + rng.IntN(6))} {
				mode := lowp.Mode{Rounding: rounding, Saturate: rng.IntN(2) == 0}
				if rng.IntN(2) == 0 {
					mode = vary(rng, mode, n)
				}
				checkRoutes(t, to, from, mode, src, n, 0)
				vector := from == lowp.F32 && to.Bits() <= 8 && (rounding != lowp.Stochastic || format.Of(to).Emin >= -126)
				if vector && NewPlan(to, from, mode).route == scalar {
					t.Errorf("%v with %+v takes the scalar route", to, mode)
				}
			}
		}
	}
}
