package kernel

import (
	"testing"

	"github.com/lowp/lowp"
)

// These run each product kernel on data that stays in the first-level cache.

func perNanosecond(b *testing.B, products int) {
	b.ReportMetric(float64(products)*float64(b.N)/float64(b.Elapsed()), "products/ns")
}

func BenchmarkFloat32(b *testing.B) {
	c, x, y := make([]float32, 1024), make([]float32, 2048), make([]float32, 16*MaxKC)
	for b.Loop() {
		current.Float32.Multiply(c, 16, x, y, MaxKC, 1, true)
	}
	perNanosecond(b, BlockIntMR*16*MaxKC)
}

func BenchmarkBlockInt(b *testing.B) {
	k, blocks := BlockInt{Block: 32}, BlockIntKC/32
	c, x, y := make([]float32, 1024), make([]byte, 4096), make([]byte, k.PanelBytes(blocks))
	for b.Loop() {
		k.Multiply(c, BlockIntNR, x, y, blocks, 1)
	}
	perNanosecond(b, BlockIntMR*BlockIntNR*BlockIntKC)
}

func BenchmarkGEMV(b *testing.B) {
	const k = 4096
	for _, t := range []lowp.Type{lowp.E2M1x2, lowp.E4M3} {
		b.Run(t.String(), func(b *testing.B) {
			d, _ := NewGEMV(t, new(Widener), 32)
			l := Lines{Count: 8, Steps: k / GEMVStep, Weights: Rows{Data: make([]byte, k)}, Codes: Rows{Data: make([]byte, k)}, Scales: make([]float32, 1)}
			sums, x := make([]float32, l.Count), make([]float32, k)
			for b.Loop() {
				d.Multiply(sums, 0, x, 1, &l)
			}
			perNanosecond(b, l.Count*k)
		})
	}
}
