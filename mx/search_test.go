package mx_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// blockErrors returns the sum of each block's squared errors, once q is decoded to a type.
func blockErrors(t rapid.TB, q mx.Matrix, src lowp.Matrix, to lowp.Type) []float64 {
	values, err := mx.Dequantize(q, to, mx.DequantizeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	sums := make([]float64, q.Scales().Rows()*q.Scales().Cols())
	for n := range src.Rows() * src.Cols() {
		i, j := n/src.Cols(), n%src.Cols()
		want, _ := src.At(i, j)
		got, _ := values.At(i, j)
		sums[i/q.Block().Rows*q.Scales().Cols()+j/q.Block().Cols] += (want - got) * (want - got)
	}
	return sums
}

func TestSearchMakesNoBlockWorse(t *testing.T) {
	prop.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		f, opt := drawQuantizer(rng)
		src := drawSource(rng, true)
		usual, err := mx.Quantize(src, f, opt)
		if err != nil || opt.Recipe == mx.Aiter && f.Element() == lowp.I8 { // which truncates
			t.Skip(err)
		}
		if rng.IntN(4) == 0 { // values that the usual scales hold all but exactly, so that errors are mostly float32's
			src, _ = mx.Dequantize(usual, lowp.F32, mx.DequantizeOptions{Mode: lowp.Mode{Saturate: true, NaN: lowp.NaNToZero}})
			usual, _ = mx.Quantize(src, f, opt)
		}
		opt.Search = true
		var first mx.Matrix
		kernel.Each(func(cpu *kernel.CPU) {
			q, err := mx.Quantize(src, f, opt)
			if err != nil {
				t.Fatal(err)
			}
			if first.Check() != nil {
				first = q
			} else if !bytes.Equal(q.Scales().Bytes(), first.Scales().Bytes()) || !bytes.Equal(q.Codes().Bytes(), first.Codes().Bytes()) {
				t.Fatalf("%v to %v with %+v: %v differs from plain Go", src, f, opt, cpu)
			}
		})
		for _, to := range []lowp.Type{lowp.F32, lowp.F64} {
			before := blockErrors(t, usual, src, to)
			for i, after := range blockErrors(t, first, src, to) {
				if after > before[i] || math.IsNaN(after) != math.IsNaN(before[i]) {
					t.Fatalf("%v to %v with %+v: block %d went from %v to %v", src, f, opt, i, before[i], after)
				}
			}
		}
	})
}

// The limit is found by encoding the matrix under every scale code in turn.
func TestSearchComesCloseToEveryScaleTried(t *testing.T) {
	src := gaussian(32, 64)
	x, _ := lowp.Elements[float32](src)
	for _, c := range []struct {
		format      mx.Format
		block       mx.Block
		first, last byte
	}{{mx.NVFP4, mx.Block{}, 0x60, 0x7E}, {mx.FP4, mx.Block{}, 120, 130}, {mx.FP8, mx.Block{Rows: 32, Cols: 1}, 115, 125}, {mx.FP6E2M3, mx.Block{Rows: 2, Cols: 6}, 120, 130}} {
		q := quantized(t, src, c.format, mx.Options{Block: c.block, Search: true})
		got := blockErrors(t, q, src, lowp.F64)
		limit, scaled := append([]float64(nil), got...), make([]float64, len(x))
		for code := c.first; code <= c.last; code++ {
			copy(q.Scales().Bytes(), bytes.Repeat([]byte{code}, len(got)))
			scale, _ := q.Scales().At(0, 0)
			global, _ := q.Global()
			for i := range x {
				scaled[i] = float64(x[i]) / scale / float64(global)
			}
			if err := cvt.Matrix(q.Codes(), lowp.MatrixOf(32, 64, scaled), lowp.Mode{Saturate: true}, cvt.Options{}); err != nil {
				t.Fatal(err)
			}
			for i, e := range blockErrors(t, q, src, lowp.F64) {
				limit[i] = min(limit[i], e)
			}
		}
		var gotSum, limitSum float64
		for i := range got {
			gotSum, limitSum = gotSum+got[i], limitSum+limit[i]
		}
		if gotSum > 1.002*limitSum {
			t.Errorf("%v: the error is %v, and could be %v", c.format, gotSum, limitSum)
		}
	}
}

func sqnr(t *testing.T, src lowp.Matrix, f mx.Format, opt mx.Options) float64 {
	loss, err := mx.Measure(quantized(t, src, f, opt), src)
	if err != nil {
		t.Fatal(err)
	}
	return loss.SQNR()
}

func TestSearchGainsInEveryKindOfFormat(t *testing.T) {
	src := gaussian(64, 256)
	for _, name := range []string{"mxfp8", "mxfp4", "mxfp6-e3m2", "mxint8", "nvfp4", "scaled-e4m3", "scaled-e5m2", "scaled-hif8", "scaled-i8", "mx-hif8"} {
		f, opt := named(t, name), mx.Options{Block: mx.Block{Rows: 1, Cols: 32}}
		before := sqnr(t, src, f, opt)
		opt.Search = true
		if after := sqnr(t, src, f, opt); after <= before {
			t.Errorf("%v: %v dB became %v", f, before, after)
		}
	}
}

func TestSearchOnRealWeights(t *testing.T) {
	file, err := tensorio.Open(vectors.Path(t, "files/real_weights.safetensors"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	for _, tensor := range file.Tensors() {
		src, err := tensor.Read()
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range mx.Formats() {
			got := sqnr(t, src, f, mx.Options{Search: true})
			if t.Logf("%s in %v: %.2f dB, and %.2f with a search", tensor.Name(), f, sqnr(t, src, f, mx.Options{}), got); f == mx.NVFP4 && got < 21.75 {
				t.Errorf("%s has %v dB", tensor.Name(), got)
			}
		}
	}
}
