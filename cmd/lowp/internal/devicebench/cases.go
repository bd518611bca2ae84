package devicebench

import (
	"context"
	"errors"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// encoding is a plain type or a block-scaled format. With both, it is the format's values decoded to the type.
type encoding struct {
	plain  lowp.Type
	scaled mx.Format
	spread bool // the first block's scale is 2^-8 of what quantising gave
}

var (
	f32, bf16, e4m3 = encoding{plain: lowp.F32}, encoding{plain: lowp.BF16}, encoding{plain: lowp.E4M3}
	mxfp8, mxfp4    = encoding{scaled: mx.FP8}, encoding{scaled: mx.FP4}
)

// bytes returns the memory that an element takes, with its share of a scale.
func (e encoding) bytes() float64 {
	if e.scaled != 0 {
		return float64(e.scaled.Element().StorageBits())/8 + 1/float64(e.scaled.Block().Cols)
	}
	return float64(e.plain.StorageBits()) / 8
}

func (e encoding) of(x lowp.Matrix) (lowp.Operand, error) {
	if e.scaled != 0 {
		q, err := mx.Quantize(x, e.scaled, mx.Options{})
		if err == nil && e.spread {
			q.Scales().Bytes()[0] -= 8
		}
		if err != nil || e.plain == 0 {
			return q, err
		}
		return mx.Dequantize(q, e.plain, mx.DequantizeOptions{})
	}
	m, err := lowp.NewMatrix(e.plain, x.Rows(), x.Cols())
	if err != nil {
		return nil, err
	}
	return m, cvt.Matrix(m, x, lowp.Mode{}, cvt.Options{})
}

func cases() []benchmark {
	const side = 1 << 14 // 2^28 elements, as the peers convert
	all := []benchmark{
		elementwise("copy", f32, f32, side),
		elementwise("encode-e4m3", e4m3, f32, side),
		elementwise("encode-bf16", bf16, f32, side),
		elementwise("decode-e4m3", f32, e4m3, side),
		elementwise("quantize-mxfp8", mxfp8, bf16, side),
		elementwise("quantize-mxfp4", mxfp4, bf16, side),
		elementwise("dequantize-mxfp8", bf16, mxfp8, side),
	}
	spread := encoding{scaled: mx.FP4, spread: true} // too much so for a GPU's int8 units
	for _, n := range []int{4096, 8192} {
		all = append(all,
			product("mxfp8", mxfp8, mxfp8, n, n, gemm.Fast),
			product("mxfp8-prepared", mxfp8, encoding{plain: lowp.BF16, scaled: mx.FP8}, n, n, gemm.Fast),
			product("mxfp4", mxfp4, mxfp4, n, n, gemm.Fast),
			product("mxfp4-fastest", mxfp4, mxfp4, n, n, gemm.Fastest),
			product("mxfp4-spread", mxfp4, spread, n, n, gemm.Fast),
			product("mxfp4-spread-fastest", mxfp4, spread, n, n, gemm.Fastest),
			product("bf16", bf16, bf16, n, n, gemm.Fast),
			product("e4m3-fastest", e4m3, e4m3, n, n, gemm.Fastest))
	}
	all = append(all, product("bf16-mxfp4", bf16, mxfp4, 16, 8192, gemm.Fast), product("bf16-mxfp8", bf16, mxfp8, 16, 8192, gemm.Fast))
	all = append(all, product("f32", f32, f32, 4096, 4096, gemm.Fast))
	for n := 32; n <= 1024; n *= 2 { // where the device overtakes the CPU
		all = append(all, product("mxfp8", mxfp8, mxfp8, n, n, gemm.Fast))
	}
	return all
}

// elementwise is a case that rewrites a square matrix.
func elementwise(name string, to, from encoding, side int) benchmark {
	return benchmark{
		name: name, work: (to.bytes() + from.bytes()) * float64(side) * float64(side), unit: "TB/s",
		matrices: func() ([]lowp.Operand, error) {
			x := normal(side, side, 1)
			dst, errDst := to.of(x)
			src, errSrc := from.of(x)
			return []lowp.Operand{dst, src}, errors.Join(errDst, errSrc)
		},
		call: func(ctx context.Context, b accel.Backend, m []lowp.Operand) error {
			switch {
			case to.scaled != 0:
				return b.Quantize(ctx, new(m[0].(mx.Matrix)), m[1].(lowp.Matrix), mx.Options{})
			case from.scaled != 0:
				return b.Dequantize(ctx, m[0].(lowp.Matrix), m[1].(mx.Matrix), mx.DequantizeOptions{})
			case to == from:
				return b.Copy(ctx, m[0].(lowp.Matrix), m[1].(lowp.Matrix))
			}
			return b.Convert(ctx, m[0].(lowp.Matrix), m[1].(lowp.Matrix), lowp.Mode{}, cvt.Options{})
		},
	}
}

// product is a case that multiplies m×n by the transpose of n×n, into BF16.
func product(name string, a, b encoding, m, n int, accumulate gemm.Method) benchmark {
	return benchmark{
		name: fmt.Sprintf("gemm-%s %dx%dx%d", name, m, n, n), work: 2 * float64(m) * float64(n) * float64(n), unit: "TFLOP/s",
		matrices: func() ([]lowp.Operand, error) {
			d, errD := lowp.NewMatrix(lowp.BF16, m, n)
			x, errA := a.of(normal(m, n, 1))
			w, errB := b.of(normal(n, n, 2))
			return []lowp.Operand{d, x, w}, errors.Join(errD, errA, errB)
		},
		call: func(ctx context.Context, b accel.Backend, m []lowp.Operand) error {
			return b.Mul(ctx, m[0].(lowp.Matrix), m[1], m[2], gemm.Options{TransB: true, Accumulate: accumulate})
		},
	}
}
