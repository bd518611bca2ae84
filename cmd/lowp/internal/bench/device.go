package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/internal/host"
	"github.com/lowp/lowp/internal/parallel"
)

// DeviceResult is the speed of one case on a back end that has a device of its own. Times are medians, in microseconds.
type DeviceResult struct {
	Case string `json:"case"`
	// Resident is the device's time with all matrices in its memory, and Rate follows from it.
	Resident float64 `json:"resident_us"`
	Rate     float64 `json:"rate"`
	Unit     string  `json:"unit"`
	// These three are whole calls by the host's clock: on those matrices, on host matrices
	// with their transfers, and on the CPU back end. For layers the last two are zero.
	Call      float64 `json:"call_us"`
	Transfers float64 `json:"with_transfers_us"`
	CPU       float64 `json:"cpu_us"`
	// Unprepared is the device's time for a dense layer under fast, with weights that were only uploaded.
	Unprepared float64 `json:"unprepared_us,omitzero"`
}

// device is a back end and its clock, which empties its caches before each run.
type device struct {
	accel.Backend
	accel.Timer
}

// A measurer is a case for a device.
type measurer interface {
	named
	measure(ctx context.Context, d device) (DeviceResult, error)
}

// RunDevice times the cases whose names start with one of the prefixes, or every case for "all". With none, it times all but the layers.
func RunDevice(ctx context.Context, b accel.Backend, prefixes []string) ([]DeviceResult, error) {
	var all []measurer
	for _, c := range deviceCases() {
		all = append(all, c)
	}
	if len(prefixes) == 0 {
		return runDevice(ctx, b, all, []string{"all"})
	}
	return runDevice(ctx, b, slices.Concat(all, denseCases(modelShapes, layerRows), mixtureCases(expertShape)), prefixes)
}

// RunLayer times a dense layer of one shape, in the formats whose cases the prefixes pick, or in all of them.
func RunLayer(ctx context.Context, b accel.Backend, m, n, k int, prefixes []string) ([]DeviceResult, error) {
	const bytesPerValue = 8 // as float32, as BF16 and encoded
	for _, rows := range []int{m, n} {
		if err := cmp.Or(host.CheckMemory(k, bytesPerValue), host.CheckMemory(rows, bytesPerValue*k)); err != nil {
			return nil, err
		}
	}
	if len(prefixes) == 0 {
		prefixes = []string{"all"}
	}
	return runDevice(ctx, b, denseCases([][2]int{{n, k}}, []int{m}), prefixes)
}

func runDevice(ctx context.Context, b accel.Backend, all []measurer, prefixes []string) (results []DeviceResult, err error) {
	timer, ok := b.(accel.Timer)
	if !ok {
		return nil, fmt.Errorf("%w: back end %s has no clock", lowp.ErrUnsupported, b.Name())
	}
	chosen, err := choose(all, prefixes)
	for _, c := range chosen {
		r, err := c.measure(ctx, device{b, timer})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.caseName(), err)
		}
		results = append(results, r)
	}
	return results, err
}

// deviceCase is a case that is also timed with its transfers, and on the CPU.
type deviceCase struct {
	name     string
	work     float64 // bytes moved, or floating-point operations
	unit     string
	matrices func() ([]lowp.Operand, error) // in host memory, the output first
	call     func(ctx context.Context, b accel.Backend, m []lowp.Operand) error
}

func (c deviceCase) caseName() string { return c.name }

func (c deviceCase) measure(ctx context.Context, d device) (r DeviceResult, err error) {
	b := d.Backend
	onHost, err := c.matrices()
	if err != nil {
		return r, err
	}
	resident := make([]lowp.Operand, len(onHost))
	defer func() { err = errors.Join(err, accel.Release(b, resident...)) }()
	for i := range onHost {
		if resident[i], err = accel.Upload(ctx, b, onHost[i]); err != nil {
			return r, err
		}
	}
	median := func(clock func(func() error) (time.Duration, error), b accel.Backend, m []lowp.Operand) (us float64) {
		if err == nil {
			us, err = medianOf(60*time.Millisecond, clock, func() error { return c.call(ctx, b, m) })
		}
		return us
	}
	r = DeviceResult{Case: c.name, Unit: c.unit, Resident: median(d.Time, b, resident)}
	r.Rate = c.work / r.Resident / 1e6
	r.Call, r.Transfers, r.CPU = median(wallClock, b, resident), median(wallClock, b, onHost), median(wallClock, accel.CPU(), onHost)
	return r, err
}

func wallClock(f func() error) (time.Duration, error) {
	start := time.Now()
	err := f()
	return time.Since(start), err
}

// medianOf takes the median of a period of runs, after a sixth of that to warm up.
func medianOf(period time.Duration, clock func(func() error) (time.Duration, error), f func() error) (us float64, err error) {
	var times []time.Duration
	for _, period := range []time.Duration{period / 6, period} {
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

// seeded returns float32 values drawn from a generator for each row.
func seeded(rows, cols int, seed uint64, draw func(*rand.Rand) float64) lowp.Matrix {
	x := make([]float32, rows*cols)
	parallel.Do(runtime.GOMAXPROCS(0), rows, func(_, row int) {
		r := rand.New(rand.NewPCG(seed, uint64(row)))
		for col := range cols {
			x[row*cols+col] = float32(draw(r))
		}
	})
	return lowp.MatrixOf(rows, cols, x)
}
