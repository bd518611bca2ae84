package mx_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// The recipes differ only in the order of their float32 steps, which shows only
// next to a tie. So each block here is its largest value and the five floats around each of three ties.
func TestRecipesKeepTheirOrderNextToTies(t *testing.T) {
	const rows, cols = 300, 16
	for recipe, element := range map[mx.Recipe]func(x, s, g float32) float32{
		mx.ModelOpt:          func(x, s, g float32) float32 { return x / float32(s*g) },
		mx.TorchAO:           func(x, s, g float32) float32 { return x * float32(float32(1/g)/s) },
		mx.CompressedTensors: func(x, s, g float32) float32 { return x / float32(s/g) },
		mx.SingleLevel:       func(x, s, _ float32) float32 { return x * float32(1/s) },
	} {
		rng, x := rand.New(rand.NewPCG(1, 2)), make([]float32, rows*cols)
		quantize := func() mx.Matrix {
			q, err := mx.Quantize(lowp.MatrixOf(rows, cols, x), mx.NVFP4, mx.Options{Recipe: recipe})
			if err != nil {
				t.Fatal(err)
			}
			return q
		}
		for i := range rows {
			x[i*cols] = float32(math.Ldexp(1+rng.Float64(), rng.IntN(8)))
		}
		q := quantize() // for the scales, which smaller elements will not change
		g, divides := q.Global()
		for i := range rows {
			step := single(q.Scales(), i, 0) * g
			if divides {
				step = single(q.Scales(), i, 0) / g
			}
			for j := range cols - 1 {
				tie := []float32{0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5}[(i+j/5)%7]
				x[i*cols+1+j] = math.Float32frombits(math.Float32bits(tie*step) + uint32(j%5) - 2)
			}
		}
		q = quantize()
		for at, v := range x {
			want := saturated(lowp.E2M1, element(v, single(q.Scales(), at/cols, 0), g))
			if got, err := q.Codes().Code(at/cols, at%cols); err != nil || got != want {
				t.Fatalf("%v: %x has the code %d, %v; want %d", recipe, v, got, err, want)
			}
		}
	}
}
