package main

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func normal(rows, cols int) lowp.Matrix {
	random, values := rand.New(rand.NewPCG(3, 4)), make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return lowp.MatrixOf(rows, cols, values)
}

// These weights and inputs lose nothing in MXFP4, so the outputs are known exactly.
func TestForward(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, tensorio.Save("w.npy", "", lowp.MatrixOf(2, 3, []float32{1, 2, 3, -4, 0.5, 6}), nil))
	file, err := tensorio.Open("w.npy")
	check(t, err)
	layer, err := NewLayer(t.Context(), file.Tensors()[0], lowp.MatrixOf(1, 2, []float32{100, 200}), mx.FP4)
	check(t, err)
	check(t, file.Close())
	y := make([]float32, 2)
	for x, want := range map[[3]float32][]float32{{1, 1, 1}: {106, 202.5}, {2, 0, -1}: {99, 186}} {
		check(t, layer.Forward(t.Context(), lowp.MatrixOf(1, 2, y), lowp.MatrixOf(1, 3, x[:])))
		if !slices.Equal(y, want) {
			t.Errorf("%v gives %v, want %v", x, y, want)
		}
	}
}

func TestErrorSuitsTheFormat(t *testing.T) {
	t.Chdir(t.TempDir())
	weights := normal(40, 200)
	quantized, err := mx.Quantize(weights, mx.NVFP4, mx.Options{})
	check(t, err)
	check(t, tensorio.Save("w.npy", "", weights, nil))
	check(t, tensorio.Save("b.npy", "", normal(1, 40), []int{40}))
	check(t, tensorio.Save("w.safetensors", "up.weight", weights, nil))
	check(t, tensorio.Save("q.safetensors", "up.weight", quantized, nil))
	for _, c := range []struct {
		config
		used        mx.Format
		least, most float64
	}{
		{config{weights: "w.npy", bias: "b.npy", format: mx.FP8}, mx.FP8, 0.02, 0.04},
		{config{weights: "w.safetensors", weightsName: "up.weight", format: mx.FP4}, mx.FP4, 0.09, 0.14},
		// The reference has the same weights, so only float32's sums differ.
		{config{weights: "q.safetensors", bias: "b.npy", format: mx.FP8}, mx.NVFP4, 1e-9, 1e-6},
	} {
		used, relative, err := run(t.Context(), c.config)
		check(t, err)
		if used != c.used || !(c.least < relative && relative < c.most) {
			t.Errorf("%s: %v with error %g, want %v with %g to %g", c.weights, used, relative, c.used, c.least, c.most)
		}
	}
	for _, c := range []config{{weights: "b.npy", format: mx.FP8}, {weights: "w.npy", bias: "w.npy", format: mx.FP8}} {
		if _, _, err := run(t.Context(), c); err == nil {
			t.Errorf("%+v has a wrong shape, but was accepted", c)
		}
	}
}
