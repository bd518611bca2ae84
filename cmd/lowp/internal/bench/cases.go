package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/parallel"
	"github.com/lowp/lowp/mx"
)

// Result is the speed of one case.
type Result struct {
	Case    string  `json:"case"`
	Workers int     `json:"workers"`
	Seconds float64 `json:"seconds"`
	Rate    float64 `json:"rate"`
	Unit    string  `json:"unit"`
}

// Suite is the standard cases at one size.
type Suite struct {
	Elements int // that a conversion takes, a multiple of 1024
	M, N, K  int // of a product, which is A·Bᵀ
	Weights  int // the side of the square that one row is multiplied by
	Workers  int // of all but the conversions, which have one
	Budget   time.Duration
	// Mul, unless it is nil, stands in for gemm.Mul.
	Mul func(ctx context.Context, d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error
}

// Standard returns the sizes at which the peers are timed.
func Standard() Suite {
	return Suite{Elements: 1 << 25, M: 2048, N: 2048, K: 2048, Weights: 8192, Budget: 700 * time.Millisecond}
}

// A benchCase prepares its data only when it is wanted.
type benchCase struct {
	name    string
	workers int
	work    float64
	unit    string
	prepare func() (run func() error, err error)
}

// Run times the cases whose names start with one of the prefixes, or all of them for "all".
func (s Suite) Run(ctx context.Context, prefixes []string) (results []Result, err error) {
	if s.Workers, err = parallel.Workers(s.Workers); err != nil {
		return nil, err
	}
	if s.Mul == nil {
		s.Mul = gemm.Mul
	}
	cases, err := choose(s.cases(parallel.Watch(ctx, nil)), prefixes) // watching a product would slow it
	if err != nil {
		return nil, err
	}
	_, progress := parallel.Begin(ctx, int64(len(cases)))
	for _, c := range cases {
		run, err := c.prepare()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		seconds, err := best(ctx, s.Budget, run)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		results = append(results, Result{c.name, c.workers, seconds, c.work / seconds / 1e9, c.unit})
		progress.Add(1)
	}
	return results, nil
}

func (s Suite) cases(ctx context.Context) []benchCase {
	return slices.Concat([]benchCase{s.peak()}, s.conversions(), s.products(ctx))
}

// Names returns the names of the cases.
func (s Suite) Names() []string { return namesOf(s.cases(context.Background())) }

func (c benchCase) caseName() string { return c.name }

type named interface{ caseName() string }

func namesOf[T named](cases []T) (names []string) {
	for _, c := range cases {
		names = append(names, c.caseName())
	}
	return names
}

// choose takes a case's whole name to mean that case alone.
func choose[T named](cases []T, prefixes []string) (chosen []T, err error) {
	names := namesOf(cases)
	for _, prefix := range prefixes {
		before, whole := len(chosen), slices.Contains(names, prefix)
		for _, c := range cases {
			if prefix == "all" || c.caseName() == prefix || !whole && strings.HasPrefix(c.caseName(), prefix) {
				chosen = append(chosen, c)
			}
		}
		if len(chosen) == before {
			var kinds []string // names without the sizes that follow a space
			for _, name := range names {
				if kind, _, _ := strings.Cut(name, " "); !slices.Contains(kinds, kind) {
					kinds = append(kinds, kind)
				}
			}
			return nil, fmt.Errorf("%w: no case starts with %q; there are %s", lowp.ErrOption, prefix, strings.Join(kinds, ", "))
		}
	}
	return chosen, nil
}

// peak runs the float32 product kernel on data that stays in the first-level cache.
func (s Suite) peak() benchCase {
	const rounds = 20000
	micro, panels := kernel.FloatKernel[float32](), 1
	if kernel.Has(kernel.AVX512) { // whose kernel takes four at once
		panels = 4
	}
	cols, depth := panels*micro.NR, micro.KC/panels
	work := 2 * float64(s.Workers) * rounds * float64(micro.MR*depth*cols)
	return benchCase{"peak", s.Workers, work, "GFLOP/s", func() (func() error, error) {
		data, err := Normal(1, s.Workers, 8192)
		return func() error {
			parallel.Do(s.Workers, s.Workers, func(_, i int) {
				x := native.Slice[float32](data.Bytes())[i*8192:]
				for range rounds {
					micro.Multiply(x[7168:], cols, x[4096:], x, depth, panels, false)
				}
			})
			return nil
		}, err
	}}
}

func (s Suite) conversions() []benchCase {
	const cols = 1024
	n, rows := float64(s.Elements), s.Elements/cols
	normal := sync.OnceValues(func() (lowp.Matrix, error) { return Normal(1, rows, cols) })
	// between times a function from normal values in one type to a matrix of another.
	between := func(to, from lowp.Type, run func(dst, src lowp.Matrix) error) func() (func() error, error) {
		return func() (func() error, error) {
			x, err := normal()
			src, srcErr := converted(x, from)
			dst, dstErr := lowp.NewMatrix(to, rows, cols)
			return func() error { return run(dst, src) }, cmp.Or(err, srcErr, dstErr)
		}
	}
	convert := func(dst, src lowp.Matrix) error { return cvt.Matrix(dst, src, lowp.Mode{}, cvt.Options{Workers: 1}) }
	cases := []benchCase{{"copy", 1, 8 * n, "GB/s", between(lowp.F32, lowp.F32, func(dst, src lowp.Matrix) error {
		copy(dst.Bytes(), src.Bytes())
		return nil
	})}}
	for _, t := range lowp.Types() {
		if t.Bits() <= 16 {
			cases = append(cases, benchCase{"encode-" + t.String(), 1, n, "Gelem/s", between(t, lowp.F32, convert)},
				benchCase{"decode-" + t.String(), 1, n, "Gelem/s", between(lowp.F32, t, convert)})
		}
	}
	for _, f := range mx.Formats() {
		cases = append(cases, benchCase{"quantize-" + f.String(), s.Workers, n, "Gelem/s", func() (func() error, error) {
			x, err := normal()
			q, newErr := mx.New(f, rows, cols, mx.Block{})
			return func() error { return mx.QuantizeInto(&q, x, mx.Options{Workers: s.Workers}) }, cmp.Or(err, newErr)
		}})
	}
	return cases
}

func converted(x lowp.Matrix, t lowp.Type) (lowp.Matrix, error) {
	if t == x.Type() {
		return x, nil
	}
	m, err := lowp.NewMatrix(t, x.Rows(), x.Cols())
	if err != nil {
		return m, err
	}
	return m, cvt.Matrix(m, x, lowp.Mode{}, cvt.Options{})
}
