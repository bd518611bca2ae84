package oracle

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
)

// awkward are definitions at the edges of what a kernel or a definition allows.
var awkward = []string{
	"e6m9_ieee", "e3m0_finite", "e8m3_ieee", "e5m10b22_ieee", "e1m14_finite", "ue8m8_ieee", "e8m0fn",
	"binary8p1se", "binary8p1ue", "binary8p2ue", "binary8p7se", "binary8p8sf", "binary8p8uf", "binary4p2se", "binary3p2ue",
	"e0m1_finite", "ue1m1_finite", "ue4m3_nan1", "ue5m0_nozero", "ue4m0_inf_nan1_nozero", "ue7m0b133_nan1_nozero",
	"e4m3b131fn", "e4m3b127fn", "e4m3b-112fn", "e3m4_nan3_uz", "e3m3_inf", "e1m6b-130_nan120", "ue8m0_inf_nozero", "e6m4b87_inf_uz",
}

// Defined returns about 90 floats that are defined at run time, packed ones among
// them. Most are random, and change with -rapid.seed. A process has room for few
// types, so tests share these and define few of their own.
var Defined = sync.OnceValue(func() (types []lowp.Type) {
	add := func(t lowp.Type) {
		if !slices.Contains(lowp.Types(), t) && !slices.Contains(types, t) {
			types = slices.Compact(append(types, t, t.Packed()))
		}
	}
	for _, text := range awkward {
		t, err := lowp.ParseType(text)
		if err != nil {
			panic(err)
		}
		add(t)
	}
	seed, _ := strconv.ParseUint(flag.Lookup("rapid.seed").Value.String(), 10, 64)
	for rng := rand.New(rand.NewPCG(max(seed, 1), 0)); len(types) < 90; {
		if t, err := lowp.DefineFloat(randomSpec(rng)); err == nil {
			add(t)
		}
	}
	return types
})

// Floats draws one of [Defined].
func Floats() *rapid.Generator[lowp.Type] {
	return rapid.Map(rapid.Uint64(), func(n uint64) lowp.Type { // rapid favours small numbers, so mix them
		return Defined()[rand.New(rand.NewPCG(n, 0)).IntN(len(Defined()))]
	})
}

// randomSpec returns a definition, which need not be valid.
func randomSpec(rng *rand.Rand) lowp.FloatSpec {
	oneIn := func(n int) bool { return rng.IntN(n) == 0 }
	s := lowp.FloatSpec{Unsigned: oneIn(4), Inf: oneIn(2), NoNegativeZero: oneIn(3)}
	bits := []int{2 + rng.IntN(7), 4, 8, 8, 9 + rng.IntN(8), 16}[rng.IntN(6)]
	if !s.Unsigned {
		bits--
	}
	s.ExponentBits = rng.IntN(min(bits, 8) + 1)
	if s.Unsigned && oneIn(4) {
		s.ExponentBits, s.NoZero = bits, true
	}
	s.FractionBits = bits - s.ExponentBits
	fields := 1 << s.ExponentBits
	s.Bias = []int{fields/2 - 1, fields/2 + rng.IntN(9) - 4, rng.IntN(270) - 135, 120 + rng.IntN(20), fields - 128 + rng.IntN(24)}[rng.IntN(5)]
	s.NaNs = []int64{0, 0, 1, 1<<s.FractionBits - 1, rng.Int64N(2 << s.FractionBits)}[rng.IntN(5)]
	return s
}
