// Package bench times the library, for the command's bench, as the scripts that time
// the peers do: on a CPU by the best of several runs, and on a device by their median.
package bench

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lowp/lowp"
)

// best returns the least time that run took, in seconds. After one run to warm
// up, it makes at least three, and goes on until they add up to budget.
func best(ctx context.Context, budget time.Duration, run func() error) (float64, error) {
	var times []time.Duration
	for total := time.Duration(0); len(times) < 4 || total < budget; {
		start := time.Now()
		if err := cmp.Or(ctx.Err(), run()); err != nil {
			return 0, err
		}
		took := max(time.Since(start), 1)
		if len(times) > 0 {
			total += took
		}
		times = append(times, took)
	}
	return slices.Min(times[1:]).Seconds(), nil
}

// Normal returns a float32 matrix of seeded values from the standard normal distribution.
func Normal(seed uint64, rows, cols int) (lowp.Matrix, error) {
	m, err := lowp.NewMatrix(lowp.F32, rows, cols)
	if err != nil {
		return m, err
	}
	x, err := lowp.Elements[float32](m)
	rng := rand.New(rand.NewPCG(seed, 0))
	for i := range x {
		x[i] = float32(rng.NormFloat64())
	}
	return m, err
}
