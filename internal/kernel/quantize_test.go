package kernel

import (
	"math"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/format/native"
)

// A Quantizer's results are tested in package mx, which has its twin. That cannot see a kernel leave its work to the twin.
func TestQuantizersTakeOrdinaryBlocks(t *testing.T) {
	if !QuantizesFrom(lowp.F32) {
		t.Skip("there are no such kernels here")
	}
	const n = 576
	src, codes, scales := slices.Repeat([]float32{0.3}, n), make([]byte, n), make([]byte, n)
	clear(src[64:128])
	var q Quantizer
	blocks := func() int { return q.Blocks(codes, scales, native.Bytes(src), n, false) }
	if q.SetNV(lowp.F32, lowp.E2M1x2, lowp.NearestEven, Scaling{}, ScaleFormula{Mul1: 1, Div1: 1, Mul2: 1, Div2: 1}) == nil || blocks() != n {
		t.Error("NVFP4 is not done whole")
	}
	for _, element := range []lowp.Type{lowp.E4M3, lowp.E5M2, lowp.E2M3, lowp.E2M1x2, lowp.I8} {
		src[300] = 1
		if !q.SetMX(lowp.F32, element, lowp.NearestEven, PowerRule{First: 2, Last: 253}) || blocks() != n {
			t.Errorf("%v is not done whole", element)
		}
		if src[300] = float32(math.NaN()); blocks() != 256 {
			t.Errorf("%v does not stop before a NaN", element)
		}
	}
}
