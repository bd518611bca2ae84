package cvt_test

import (
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/fp8"
)

// BenchmarkShortSlices is mostly the cost of choosing a route.
func BenchmarkShortSlices(b *testing.B) {
	dst, src := make([]fp8.E4M3, 32), make([]float32, 32)
	for _, rounding := range []lowp.Rounding{lowp.NearestEven, lowp.TowardZero, lowp.Stochastic} {
		b.Run(rounding.String(), func(b *testing.B) {
			for b.Loop() {
				_ = cvt.Slice(dst, src, lowp.Mode{Rounding: rounding, Saturate: true})
			}
		})
	}
}
