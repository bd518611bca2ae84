package cvt_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/oracle"
	"github.com/lowp/lowp/internal/testing/prop"
)

func TestDefinedTypesEqualOracle(t *testing.T) {
	others := rapid.OneOf(oracle.Floats(), rapid.SampledFrom(lowp.Types()), rapid.Just(lowp.F32), rapid.Just(lowp.F64))
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		defined, other := oracle.Floats().Draw(t, "defined"), others.Draw(t, "other")
		for _, pair := range [][2]lowp.Type{{defined, other}, {other, defined}} {
			to, from := pair[0], pair[1]
			src, _ := oracle.Matrix(from, 1+rng.IntN(2), 32+rng.IntN(9), rng.IntN(3), func(int, int) uint64 { return oracle.Hard(rng.Uint64, from, to) })
			checkAgainstOracle(t, to, src, rng.IntN(3), oracle.Modes().Draw(t, "mode"))
		}
	})
}

// TestEveryTieOfNarrowTypes takes each value and tie of each narrow float, of either
// sign, and the float32 on both sides. Without LOWP_LONG a type gets one mode.
func TestEveryTieOfNarrowTypes(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	for _, to := range append(oracle.Types(lowp.Type.IsFloat), oracle.Defined()...) {
		if to.Bits() > 8 {
			continue
		}
		src := row(lowp.F32, ties(to))
		modes := rng.Perm(2 * len(oracle.Roundings))
		if !prop.IsLong() {
			modes = modes[:1]
		}
		for _, i := range modes {
			checkAgainstOracle(t, to, src, 0, lowp.Mode{Rounding: oracle.Roundings[i/2], Saturate: i%2 == 0})
		}
	}
}

func ties(t lowp.Type) (codes []uint64) {
	add := func(x float64) {
		for _, step := range []uint32{0, 1, math.MaxUint32} {
			bits := math.Float32bits(float32(x)) + step
			codes = append(codes, uint64(bits^uint32(len(codes)/3%2)<<31))
		}
	}
	below, x := 0.0, 0.0
	for ok := true; ok && !math.IsInf(x, 0); x, ok = t.NextUp(x) {
		add(x)
		add((below + x) / 2)
		add((below + x) / 2)
		below = x
	}
	for step := range 9 { // past the range
		add(below + float64(step)/4*max(math.Ldexp(t.Limits().Epsilon, math.Ilogb(below)), t.Limits().SmallestNonzero))
	}
	return codes
}
