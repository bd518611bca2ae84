package bench

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/format/native"
	"github.com/lowp/lowp/mx"
)

// maker turns normal values into an operand. It is told whether that is B.
type maker func(x lowp.Matrix, second bool) (lowp.Operand, error)

func plain(t lowp.Type) maker {
	return func(x lowp.Matrix, _ bool) (lowp.Operand, error) { return converted(x, t) }
}

func quantized(f mx.Format, downColumns bool) maker {
	return func(x lowp.Matrix, _ bool) (lowp.Operand, error) {
		return mx.Quantize(x, f, mx.Options{Block: alongK(f, downColumns)})
	}
}

// cancelling is the worst input for Exact: float32 values over 200 binades, in
// which all but two products of every sum cancel, so that no output is proved.
func cancelling(m lowp.Matrix, second bool) (lowp.Operand, error) {
	for line := range slices.Chunk(native.Slice[float32](m.Bytes()), max(m.Cols(), 1)) {
		half := len(line) / 2
		for i := range half - 1 {
			exponent := int(math.Float32bits(line[half+i])%200) - 100
			line[i] = float32(math.Ldexp(float64(line[i]), exponent))
			if line[half+i] = line[i]; second {
				line[half+i] = -line[i]
			}
		}
	}
	return m, nil
}

// cancellingAlike is cancelling with all values of one size but a first pair,
// so that the integer sums keep hitting the same totals.
func cancellingAlike(m lowp.Matrix, second bool) (lowp.Operand, error) {
	for line := range slices.Chunk(native.Slice[float32](m.Bytes()), max(m.Cols(), 1)) {
		for i, x := range line {
			line[i] = math.Float32frombits(math.Float32bits(x)&0x807FFFFF | 0x3F800000)
		}
		if last := len(line) - 1; second {
			line[0], line[last] = 0x1p40, -0x1p40
		} else {
			line[0], line[last] = 0x1p40, 0x1p40
		}
	}
	return m, nil
}

// int8Codes returns plain integers that use all of int8's range.
func int8Codes(x lowp.Matrix, _ bool) (lowp.Operand, error) {
	q, err := mx.Quantize(x, mx.INT8, mx.Options{})
	return q.Codes(), err
}

// product returns the case of an m×n×k product of normal values.
func (s Suite) product(ctx context.Context, name string, opt gemm.Options, makeA, makeB maker) benchCase {
	opt.Workers = s.Workers
	normal := func(seed uint64, lines int, areRows bool) (lowp.Matrix, error) {
		if areRows {
			return Normal(seed, lines, s.K)
		}
		return Normal(seed, s.K, lines)
	}
	return benchCase{name, s.Workers, 2 * float64(s.M) * float64(s.N) * float64(s.K), "GFLOP/s", func() (func() error, error) {
		x, errX := normal(1, s.M, !opt.TransA)
		y, errY := normal(2, s.N, opt.TransB)
		out := lowp.F32
		if opt.Accumulate == gemm.Int32 {
			out = lowp.I32
		}
		d, err := lowp.NewMatrix(out, s.M, s.N)
		if err = cmp.Or(errX, errY, err); err != nil {
			return nil, err
		}
		a, errA := makeA(x, false)
		b, errB := makeB(y, true)
		return func() error { return s.Mul(ctx, d, a, b, opt) }, cmp.Or(errA, errB)
	}}
}

func (s Suite) products(ctx context.Context) (cases []benchCase) {
	add := func(name string, acc gemm.Accumulation, operand maker) {
		cases = append(cases, s.product(ctx, name, gemm.Options{TransB: true, Accumulate: acc}, operand, operand))
	}
	for i, acc := range []gemm.Method{gemm.Fast, gemm.Exact} {
		prefix := [...]string{"gemm-", "exact-"}[i]
		for _, t := range []lowp.Type{lowp.F32, lowp.BF16, lowp.E4M3} {
			add(prefix+t.String(), acc, plain(t))
		}
		for _, f := range []mx.Format{mx.FP8, mx.FP4, mx.INT8, mx.NVFP4, mx.ScaledE4M3} {
			add(prefix+f.String(), acc, quantized(f, false))
		}
	}
	add("worst-exact-spread", gemm.Exact, cancelling)
	add("worst-exact-alike", gemm.Exact, cancellingAlike)
	add("h100-e4m3", gemm.Chip{Name: "h100"}, plain(lowp.E4M3))
	add("h100-bf16", gemm.Chip{Name: "h100"}, plain(lowp.BF16))
	for _, order := range []string{"nn", "nt", "tn", "tt"} {
		opt := gemm.Options{TransA: order[0] == 't', TransB: order[1] == 't'}
		cases = append(cases, s.product(ctx, "transposed-"+order, opt, quantized(mx.FP8, opt.TransA), quantized(mx.FP8, !opt.TransB)))
	}
	for _, order := range []string{"nn", "nt"} {
		cases = append(cases, s.product(ctx, "int32-"+order, gemm.Options{TransB: order == "nt", Accumulate: gemm.Int32}, int8Codes, int8Codes))
	}

	s.M, s.N, s.K = 1, s.Weights, s.Weights
	gemv := func(name string, a maker, weights mx.Format) {
		cases = append(cases, s.product(ctx, "gemv-"+name, gemm.Options{TransB: true}, a, quantized(weights, false)))
	}
	gemv("mxint8-mxfp4", quantized(mx.INT8, false), mx.FP4)
	for _, f := range []mx.Format{mx.FP4, mx.FP8, mx.NVFP4} {
		gemv("f32-"+f.String(), plain(lowp.F32), f)
	}
	return cases
}
