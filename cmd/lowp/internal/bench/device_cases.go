package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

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
	block  mx.Block // unless it is zero, replaces the format's
	amax   float32  // is given to the quantiser
	spread bool     // the first block's scale is 2^-8 of what quantising gave
}

var (
	f32, bf16, e4m3 = encoding{plain: lowp.F32}, encoding{plain: lowp.BF16}, encoding{plain: lowp.E4M3}
	mxfp8, mxfp4    = encoding{scaled: mx.FP8}, encoding{scaled: mx.FP4}
	nvfp4           = encoding{scaled: mx.NVFP4}
	// E4M3 with float32 scales: for 128×128 tiles, runs of 128, and rows.
	tileFP8 = encoding{scaled: mx.ScaledE4M3}
	runFP8  = encoding{scaled: mx.ScaledE4M3, block: mx.Block{Rows: 1, Cols: 128}}
	rowFP8  = encoding{scaled: mx.ScaledE4M3, block: mx.Block{Rows: 1, Cols: mx.Whole}}
)

// bytes returns the memory that an element takes, with its share of a scale.
func (e encoding) bytes() float64 {
	if e.scaled != 0 {
		block := cmp.Or(e.block, e.scaled.Block())
		return (float64(e.scaled.Element().StorageBits()) + float64(e.scaled.Scale().StorageBits())/float64(block.Rows)/float64(block.Cols)) / 8
	}
	return float64(e.plain.StorageBits()) / 8
}

func (e encoding) of(x lowp.Matrix) (lowp.Operand, error) {
	if e.scaled != 0 {
		q, err := mx.Quantize(x, e.scaled, mx.Options{Block: e.block})
		if err == nil && e.spread {
			q.Scales().Bytes()[0] -= 8
		}
		if err != nil || e.plain == 0 {
			return q, err
		}
		return mx.Dequantize(q, e.plain, mx.DequantizeOptions{})
	}
	return converted(x, e.plain)
}

func deviceCases() []deviceCase {
	const side = 1 << 14 // 2^28 elements, as the peers convert
	whole := mx.Block{Rows: mx.Whole, Cols: mx.Whole}
	all := []deviceCase{
		elementwise("copy", f32, f32, side),
		elementwise("encode-e4m3", e4m3, f32, side),
		elementwise("encode-bf16", bf16, f32, side),
		elementwise("decode-e4m3", f32, e4m3, side),
		elementwise("quantize-mxfp8", mxfp8, bf16, side),
		elementwise("quantize-mxfp4", mxfp4, bf16, side),
		elementwise("dequantize-mxfp8", bf16, mxfp8, side),
		elementwise("quantize-nvfp4", nvfp4, bf16, side),
		elementwise("quantize-nvfp4-given-amax", encoding{scaled: mx.NVFP4, amax: 8}, bf16, side),
		elementwise("dequantize-nvfp4", bf16, nvfp4, side),
		elementwise("quantize-fp8-1x128", runFP8, bf16, side),
		elementwise("quantize-fp8-128x128", tileFP8, bf16, side),
		elementwise("quantize-fp8-rows", rowFP8, bf16, side),
		elementwise("quantize-fp8-tensor", encoding{scaled: mx.ScaledE4M3, block: whole}, bf16, side),
		elementwise("quantize-fp8-tensor-given-amax", encoding{scaled: mx.ScaledE4M3, block: whole, amax: 8}, bf16, side),
		elementwise("dequantize-fp8-128x128", bf16, tileFP8, side),
	}
	spread := encoding{scaled: mx.FP4, spread: true} // too much so for a GPU's int8 units
	for _, n := range []int{4096, 8192} {
		all = append(all,
			squareProduct("mxfp8", mxfp8, mxfp8, n, n, gemm.Fast),
			squareProduct("mxfp8-prepared", mxfp8, encoding{plain: lowp.BF16, scaled: mx.FP8}, n, n, gemm.Fast),
			squareProduct("mxfp4", mxfp4, mxfp4, n, n, gemm.Fast),
			squareProduct("mxfp4-fastest", mxfp4, mxfp4, n, n, gemm.Fastest),
			squareProduct("mxfp4-spread", mxfp4, spread, n, n, gemm.Fast),
			squareProduct("mxfp4-spread-fastest", mxfp4, spread, n, n, gemm.Fastest),
			squareProduct("bf16", bf16, bf16, n, n, gemm.Fast),
			squareProduct("e4m3-fastest", e4m3, e4m3, n, n, gemm.Fastest))
	}
	all = append(all, squareProduct("bf16-mxfp4", bf16, mxfp4, 16, 8192, gemm.Fast), squareProduct("bf16-mxfp8", bf16, mxfp8, 16, 8192, gemm.Fast))
	all = append(all, squareProduct("f32", f32, f32, 4096, 4096, gemm.Fast))
	for n := 32; n <= 1024; n *= 2 { // where the device overtakes the CPU
		all = append(all, squareProduct("mxfp8", mxfp8, mxfp8, n, n, gemm.Fast))
	}
	return all
}

// elementwise is a case that rewrites a square matrix.
func elementwise(name string, to, from encoding, side int) deviceCase {
	return deviceCase{
		name: name, work: (to.bytes() + from.bytes()) * float64(side) * float64(side), unit: "TB/s",
		matrices: func() ([]lowp.Operand, error) {
			x := seeded(side, side, 1, (*rand.Rand).NormFloat64)
			dst, errDst := to.of(seeded(side, side, 2, (*rand.Rand).NormFloat64)) // not x, which may itself be the source
			src, errSrc := from.of(x)
			return []lowp.Operand{dst, src}, errors.Join(errDst, errSrc)
		},
		call: func(ctx context.Context, b accel.Backend, m []lowp.Operand) error {
			switch {
			case to.scaled != 0:
				return b.Quantize(ctx, new(m[0].(mx.Matrix)), m[1].(lowp.Matrix), mx.Options{Amax: to.amax})
			case from.scaled != 0:
				return b.Dequantize(ctx, m[0].(lowp.Matrix), m[1].(mx.Matrix), mx.DequantizeOptions{})
			case to == from:
				return b.Copy(ctx, m[0].(lowp.Matrix), m[1].(lowp.Matrix))
			}
			return b.Convert(ctx, m[0].(lowp.Matrix), m[1].(lowp.Matrix), lowp.Mode{}, cvt.Options{})
		},
	}
}

// squareProduct is a case that multiplies m×n by the transpose of n×n, into BF16.
func squareProduct(name string, a, b encoding, m, n int, accumulate gemm.Method) deviceCase {
	return deviceCase{
		name: fmt.Sprintf("gemm-%s %dx%dx%d", name, m, n, n), work: 2 * float64(m) * float64(n) * float64(n), unit: "TFLOP/s",
		matrices: func() ([]lowp.Operand, error) {
			d, errD := lowp.NewMatrix(lowp.BF16, m, n)
			x, errA := a.of(seeded(m, n, 1, (*rand.Rand).NormFloat64))
			w, errB := b.of(seeded(n, n, 2, (*rand.Rand).NormFloat64))
			return []lowp.Operand{d, x, w}, errors.Join(errD, errA, errB)
		},
		call: func(ctx context.Context, b accel.Backend, m []lowp.Operand) error {
			return b.Mul(ctx, m[0].(lowp.Matrix), m[1], m[2], gemm.Options{TransB: true, Accumulate: accumulate})
		},
	}
}
