// Package devicebench times a back end that has a device of its own, in the way
// that bench/gpu_peers.py times its peers: on the device's clock, with its caches
// emptied before each run, taking the median of 60 ms of runs after 10 ms of warming up.
package devicebench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/internal/parallel"
)

// Result is the speed of one case. Times are medians, in microseconds.
type Result struct {
	Case string `json:"case"`
	// Resident is the device's time with all matrices in its memory, and Rate follows from it.
	Resident float64 `json:"resident_us"`
	Rate     float64 `json:"rate"`
	Unit     string  `json:"unit"`
	// The rest are whole calls by the host's clock: on those matrices, on host
	// matrices with their transfers, and on the CPU back end.
	Call      float64 `json:"call_us"`
	Transfers float64 `json:"with_transfers_us"`
	CPU       float64 `json:"cpu_us"`
}

// Run times the cases whose names start with one of the prefixes, or every case for "all" or none.
func Run(ctx context.Context, b accel.Backend, prefixes []string) ([]Result, error) {
	return run(ctx, b, cases(), prefixes)
}

func run(ctx context.Context, b accel.Backend, all []benchmark, prefixes []string) (results []Result, err error) {
	timer, ok := b.(accel.Timer)
	if !ok {
		return nil, fmt.Errorf("%w: back end %s has no clock", lowp.ErrUnsupported, b.Name())
	}
	if slices.Contains(prefixes, "all") {
		prefixes = nil
	}
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(all, func(c benchmark) bool { return strings.HasPrefix(c.name, prefix) }) {
			return nil, fmt.Errorf("%w: no case on %s starts with %q", lowp.ErrOption, b.Name(), prefix)
		}
	}
	for _, c := range all {
		if len(prefixes) > 0 && !slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(c.name, p) }) {
			continue
		}
		r, err := c.measure(ctx, b, timer)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		results = append(results, r)
	}
	return results, nil
}

// benchmark is one case.
type benchmark struct {
	name     string
	work     float64 // bytes moved, or floating-point operations
	unit     string
	matrices func() ([]lowp.Operand, error) // in host memory, the output first
	call     func(ctx context.Context, b accel.Backend, m []lowp.Operand) error
}

func (c benchmark) measure(ctx context.Context, b accel.Backend, timer accel.Timer) (r Result, err error) {
	host, err := c.matrices()
	if err != nil {
		return r, err
	}
	resident := make([]lowp.Operand, len(host))
	defer func() { err = errors.Join(err, accel.Release(b, resident...)) }()
	for i := range host {
		if resident[i], err = accel.Upload(ctx, b, host[i]); err != nil {
			return r, err
		}
	}
	median := func(clock func(func() error) (time.Duration, error), b accel.Backend, m []lowp.Operand) (us float64) {
		if err == nil {
			us, err = medianOf(clock, func() error { return c.call(ctx, b, m) })
		}
		return us
	}
	r = Result{Case: c.name, Unit: c.unit, Resident: median(timer.Time, b, resident)}
	r.Rate = c.work / r.Resident / 1e6
	r.Call, r.Transfers, r.CPU = median(wallClock, b, resident), median(wallClock, b, host), median(wallClock, accel.CPU(), host)
	return r, err
}

func wallClock(f func() error) (time.Duration, error) {
	start := time.Now()
	err := f()
	return time.Since(start), err
}

func medianOf(clock func(func() error) (time.Duration, error), f func() error) (us float64, err error) {
	var times []time.Duration
	for _, period := range []time.Duration{10 * time.Millisecond, 60 * time.Millisecond} {
		times = nil
		for start := time.Now(); len(times) == 0 || time.Since(start) < period; {
			elapsed, err := clock(f)
			if err != nil {
				return 0, err
			}
			times = append(times, elapsed)
		}
	}
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Microsecond), nil
}

// normal returns seeded, normally distributed float32 values.
func normal(rows, cols int, seed uint64) lowp.Matrix {
	x := make([]float32, rows*cols)
	parallel.Do(runtime.GOMAXPROCS(0), rows, func(_, row int) {
		r := rand.New(rand.NewPCG(seed, uint64(row)))
		for col := range cols {
			x[row*cols+col] = float32(r.NormFloat64())
		}
	})
	return lowp.MatrixOf(rows, cols, x)
}
