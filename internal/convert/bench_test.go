package convert

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

func BenchmarkPreroundedRoutes(b *testing.B) {
	const n = 1 << 16
	rng, src, dst := rand.New(rand.NewPCG(1, 1)), make([]float32, n), make([]byte, 4*n)
	for i := range src {
		src[i] = float32(rng.NormFloat64())
	}
	for _, c := range []struct {
		to       lowp.Type
		rounding lowp.Rounding
	}{{lowp.E4M3, lowp.Stochastic}, {lowp.BF16, lowp.Stochastic}, {lowp.HiF8, lowp.Hybrid}, {lowp.F16, lowp.TowardZero}, {lowp.I32, lowp.NearestEven}} {
		mode := lowp.Mode{Rounding: c.rounding}
		plan, counter, in := NewPlan(c.to, lowp.F32, mode), NewCounter(n, c.to, lowp.F32, mode), native.Bytes(src)
		run := func(path string, f func()) {
			b.Run(fmt.Sprintf("%v/%v/%s", c.to, c.rounding, path), func(b *testing.B) {
				b.SetBytes(4 * n)
				for b.Loop() {
					f()
				}
			})
		}
		run("vector", func() { plan.Run(dst, in, n, 0) })
		run("count", func() { counter.Count(new(Tally), in, n, 0) })
		run("scalar", func() { plan.RunScalar(dst, in, n, 0, nil, nil) })
	}
}
