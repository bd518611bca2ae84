package gemm_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// BenchmarkInABusyProcess times a small product beside goroutines that never
// block. Two workers should take at most twice as long as one.
func BenchmarkInABusyProcess(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var stop atomic.Bool
	defer stop.Store(true)
	for range 8 {
		go func() {
			for !stop.Load() {
			}
		}()
	}
	x, d := normals(1, 160, 160), newMatrix(b, lowp.F32, 160, 160)
	for _, workers := range []int{1, 2} {
		b.Run(fmt.Sprint(workers, "-workers"), func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				start := time.Now()
				multiply(b, d, x, x, gemm.Options{Workers: workers})
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
		})
	}
}

func TestLongCallsReportProgressAndStop(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // since Pack has no Workers
	a, d := newMatrix(t, lowp.E4M3, 8, 1<<14), newMatrix(t, lowp.F32, 8, 8)
	w := quantized(t, normals(1, 2100, 160), mx.FP4, mx.Options{})
	opt := gemm.Options{TransB: true, Workers: 1}
	for name, call := range map[string]func(context.Context) error{
		"Mul": func(ctx context.Context) error { return gemm.Mul(ctx, newMatrix(t, lowp.BF16, 2100, 2100), w, w, opt) },
		"Bound": func(ctx context.Context) error {
			_, _, err := gemm.Bound(ctx, w.Sub(0, 0, 8, 160), w, opt, gemm.Accumulator{})
			return err
		},
		"Identify": func(ctx context.Context) error {
			_, err := gemm.Identify(ctx, d, a, a, opt, gemm.IdentifyOptions{})
			return err
		},
		"Pack": func(ctx context.Context) error {
			_, err := gemm.Pack(ctx, w, true)
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		var reports, left int64
		err := call(parallel.Watch(ctx, func(done, total int64) {
			reports, left = reports+1, total-done
			cancel()
		}))
		if !errors.Is(err, context.Canceled) || reports != 1 || left < 1 {
			t.Errorf("%s gave %v after %d reports, with %d units left", name, err, reports, left)
		}
	}
}
