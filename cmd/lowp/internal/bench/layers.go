package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// The N×K of weights in language models, and the numbers of rows that they are multiplied by.
var (
	modelShapes = [][2]int{{4096, 4096}, {4096, 14336}, {5760, 2880}, {8192, 8192}, {28672, 4096}}
	layerRows   = []int{1, 16, 64, 128, 256, 512, 1024, 4096}
	expertShape = [2]int{5760, 2880}
)

const (
	experts, mostTokens = 32, 64
	layerPeriod         = 15 * time.Millisecond
)

// layerKind is the formats of a layer's activations and weights.
type layerKind struct {
	name   string
	a, b   encoding
	method gemm.Method
	mixed  bool // it is also timed as a mixture of experts
}

var layerKinds = []layerKind{
	{"bf16-bf16", bf16, bf16, gemm.Fast, true},
	{"bf16-mxfp4", bf16, mxfp4, gemm.Fast, true},
	{"bf16-nvfp4", bf16, nvfp4, gemm.Fast, true},
	{"bf16-mxfp8", bf16, mxfp8, gemm.Fast, true},
	{"f16-mxfp4", encoding{plain: lowp.F16}, mxfp4, gemm.Fast, false},
	{"mxfp4-mxfp4", mxfp4, mxfp4, gemm.Fast, false},
	{"nvfp4-nvfp4", nvfp4, nvfp4, gemm.Fast, false},
	{"mxfp8-mxfp8", mxfp8, mxfp8, gemm.Fast, false},
	{"dsfp8-dsfp8", runFP8, tileFP8, gemm.Fastest, true},
	{"rowfp8-rowfp8", rowFP8, rowFP8, gemm.Fastest, true},
}

// layerCase is a product of a language model, with prepared weights and a result in BF16.
type layerCase struct {
	layerKind
	data    *layerData
	m, n, k int // in a mixture, m is each expert's rows, and zero a mix from 4 to 64
	mixture bool
}

func denseCases(shapes [][2]int, rows []int) (cases []measurer) {
	data := &layerData{rows: slices.Max(rows)}
	for _, s := range shapes {
		for _, kind := range layerKinds {
			for _, m := range rows {
				cases = append(cases, layerCase{kind, data, m, s[0], s[1], false})
			}
		}
	}
	return cases
}

func mixtureCases(expert [2]int) (cases []measurer) {
	data := &layerData{rows: experts * mostTokens}
	for _, kind := range layerKinds {
		for _, m := range []int{4, 16, mostTokens, 0} {
			if kind.mixed {
				cases = append(cases, layerCase{kind, data, m, expert[0], expert[1], true})
			}
		}
	}
	return cases
}

func (c layerCase) caseName() string {
	return fmt.Sprintf("%s-%s %dx%dx%d", map[bool]string{false: "layer", true: "moe"}[c.mixture], c.name, c.m, c.n, c.k)
}

// layerData keeps the latest case's operands on the host, since the next one mostly needs the same.
type layerData struct {
	rows int
	x, w lowp.Matrix
	kind string
	a, b lowp.Operand
}

// heavyTailed draws from Student's t with four degrees of freedom, which real weights resemble more than they do the normal distribution.
func heavyTailed(r *rand.Rand) float64 {
	return r.NormFloat64() / math.Sqrt((r.ExpFloat64()+r.ExpFloat64())/2)
}

func (d *layerData) load(c layerCase) error {
	var errA, errB error
	if d.w.Rows() != c.n || d.w.Cols() != c.k {
		const outliers, gain = 6, 50 // a few columns of the activations are far larger than the rest
		x := seeded(d.rows, c.k, 1, heavyTailed)
		values, err := lowp.Elements[float32](x)
		if err != nil {
			return err
		}
		for _, col := range rand.New(rand.NewPCG(7, 7)).Perm(c.k)[:min(outliers, c.k)] {
			for row := range d.rows {
				values[row*c.k+col] *= gain
			}
		}
		d.kind = ""
		d.x, errA = converted(x, lowp.BF16)
		d.w, errB = converted(seeded(c.n, c.k, 2, func(r *rand.Rand) float64 { return 0.02 * heavyTailed(r) }), lowp.BF16)
	}
	if d.kind != c.name && errA == nil && errB == nil {
		d.kind = c.name
		d.a, errA = c.a.of(d.x)
		d.b, errB = c.b.of(d.w)
	}
	return errors.Join(errA, errB)
}

func rowsOf(x lowp.Operand, first, count int) lowp.Operand {
	if m, scaled := x.(mx.Matrix); scaled {
		return m.Sub(first, 0, count, m.Cols())
	}
	return x.(lowp.Matrix).Sub(first, 0, count, x.Cols())
}

// counts returns the rows of each group, and of all.
func (c layerCase) counts() (counts []int32, rows int) {
	if !c.mixture {
		return []int32{int32(c.m)}, c.m
	}
	for e := range experts {
		own := c.m
		if own == 0 {
			own = 4 + e*37%61
		}
		counts, rows = append(counts, int32(own)), rows+own
	}
	return counts, rows
}

func (c layerCase) measure(ctx context.Context, d device) (r DeviceResult, err error) {
	grouper, groups := d.Backend.(accel.Grouper)
	if c.mixture && !groups {
		return r, fmt.Errorf("%w: back end %s has no grouped product", lowp.ErrUnsupported, d.Name())
	}
	if err := c.data.load(c); err != nil {
		return r, err
	}
	var held []lowp.Operand
	defer func() { err = errors.Join(err, accel.Release(d.Backend, held...)) }()
	hold := func(x lowp.Operand, failure error) lowp.Operand {
		held, err = append(held, x), errors.Join(err, failure)
		return x
	}
	counts, m := c.counts()
	opt := gemm.Options{TransB: true, Accumulate: c.method}
	a, uploaded := hold(accel.Upload(ctx, d.Backend, rowsOf(c.data.a, 0, m))), hold(accel.Upload(ctx, d.Backend, c.data.b))
	out, list := hold(d.Alloc(lowp.BF16, m, c.n)).(lowp.Matrix), hold(accel.Upload(ctx, d.Backend, lowp.MatrixOf(1, len(counts), counts))).(lowp.Matrix)
	var weights []lowp.Operand
	for len(weights) < len(counts) && err == nil {
		weights = append(weights, hold(accel.Prepare(ctx, d.Backend, uploaded, opt)))
	}
	median := func(clock func(func() error) (time.Duration, error), f func() error) (us float64) {
		if err == nil {
			us, err = medianOf(layerPeriod, clock, f)
		}
		if err == nil {
			err = c.check(ctx, d, out)
		}
		return us
	}
	product := func() error { return d.Mul(ctx, out, a, weights[0], opt) }
	if c.mixture {
		product = func() error { return grouper.MulGrouped(ctx, out, a, weights, gemm.Groups{Counts: list}, opt) }
	}
	r = DeviceResult{Case: c.caseName(), Unit: "TFLOP/s", Resident: median(d.Time, product), Call: median(wallClock, product)}
	if r.Rate = 2 * float64(m) * float64(c.n) * float64(c.k) / r.Resident / 1e6; !c.mixture {
		r.Unprepared = median(d.Time, func() error { return d.Mul(ctx, out, a, uploaded, gemm.Options{TransB: true}) })
	}
	return r, err
}

// check compares the start of the last row of a result with the CPU's.
func (c layerCase) check(ctx context.Context, d device, out lowp.Matrix) error {
	const tolerance = 0.01 // BF16 alone costs about 0.002
	last, n := out.Rows()-1, min(c.n, 512)
	var got lowp.Matrix
	want := lowp.MatrixOf(1, n, make([]float32, n))
	row, err := accel.Download(ctx, d.Backend, out.Sub(last, 0, 1, n))
	if err == nil {
		got, err = converted(row, lowp.F32)
	}
	if err = errors.Join(err, gemm.Mul(ctx, want, rowsOf(c.data.a, last, 1), rowsOf(c.data.b, 0, n), gemm.Options{TransB: true})); err != nil {
		return err
	}
	if e := relativeError(got, want); !(e < tolerance) {
		return fmt.Errorf("%w: the result has a relative error of %.2g", lowp.ErrValue, e)
	}
	return nil
}
