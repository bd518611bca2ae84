package accel_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/accel"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
)

// spelled checks that values are these names in JSON, and come back from them in either letter case.
func spelled[T comparable](t *testing.T, names string, values ...T) {
	t.Helper()
	for i, name := range strings.Split(names, " ") {
		want := `"` + name + `"`
		if got, err := json.Marshal(values[i]); string(got) != want {
			t.Errorf("%T %v is written %s (%v), want %s", values[i], values[i], got, err, want)
		}
		var back T
		if err := json.Unmarshal([]byte(strings.ToUpper(want)), &back); err != nil || back != values[i] {
			t.Errorf("%s is read as %v (%v), want %v", want, back, err, values[i])
		}
	}
	kept := values[0]
	if err := json.Unmarshal([]byte(`"other"`), &kept); err == nil || kept != values[0] {
		t.Errorf("an unknown %T gives %v and %v", kept, kept, err)
	}
}

// The names are in users' files, so none may change. This package sees all the types that have them.
func TestNamesInText(t *testing.T) {
	spelled(t, "ascend cuda torch ml_dtypes", cvt.Ascend, cvt.CUDA, cvt.Torch, cvt.MLDtypes)
	spelled(t, "floor half-up half-even half-odd", cvt.CutFloor, cvt.CutHalfUp, cvt.CutHalfEven, cvt.CutHalfOdd)
	spelled(t, "mxfp8 mxfp8-e5m2 mxfp6-e2m3 mxfp6-e3m2 mxfp4 mxint8 nvfp4 scaled-e4m3 scaled-e5m2",
		mx.FP8, mx.FP8E5M2, mx.FP6E2M3, mx.FP6E3M2, mx.FP4, mx.INT8, mx.NVFP4, mx.ScaledE4M3, mx.ScaledE5M2)
	spelled(t, "floor ceil rceil even", mx.Floor, mx.Ceil, mx.RCeil, mx.Even)
	spelled(t, "modelopt torchao compressed-tensors single", mx.ModelOpt, mx.TorchAO, mx.CompressedTensors, mx.SingleLevel)
	spelled(t, "transformer-engine flashinfer deepgemm aiter ascend ascend-swiglu",
		mx.TransformerEngine, mx.FlashInfer, mx.DeepGEMM, mx.Aiter, mx.Ascend, mx.AscendSwiGLU)
	spelled(t, "1x32 wholex1 ", mx.Block{Rows: 1, Cols: 32}, mx.Block{Rows: mx.Whole, Cols: 1}, mx.Block{})
	spelled(t, "once cshuffle", gemm.RoundOnce, gemm.CShuffle)
	spelled(t, "fast fastest exact", gemm.Fast, gemm.Fastest, gemm.Exact)
	spelled(t, "aligned via-half scaled grouped cdna cdna-split",
		gemm.StepAligned, gemm.StepViaHalf, gemm.StepScaled, gemm.StepGrouped, gemm.StepCDNA, gemm.StepCDNASplit)
	spelled(t, "h100,promote=128,c-after cdna,products=8",
		gemm.Chip{Name: "h100", Promote: 128, CAfter: true}, gemm.Chip{Unit: gemm.Unit{Step: gemm.StepCDNA, Products: 8}})
	spelled(t, "convert quantize dequantize mul", accel.OpConvert, accel.OpQuantize, accel.OpDequantize, accel.OpMul)

	for _, v := range []any{cvt.Profile(0), cvt.Cut(9), mx.Format(0), mx.Rule(9), mx.Recipe(99), gemm.Epilogue(9), gemm.Method(9), gemm.Step(9), gemm.Chip{}, accel.Op(0)} {
		if text, err := json.Marshal(v); !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%T %v is written %s (%v)", v, v, text, err)
		}
	}
	for _, text := range []string{"", "32", "0x32", "1x-2", "1x2x3", "1x99999999999999999999"} {
		if b, err := mx.ParseBlock(text); !errors.Is(err, lowp.ErrShape) {
			t.Errorf("block %q is read as %v (%v)", text, b, err)
		}
	}
}
