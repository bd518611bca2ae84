package main

import (
	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A reference is the same layer in float64, with nothing quantised on load.
type reference struct {
	outputs, inputs int
	weights, bias   []float64
}

func newReference(weights tensorio.Tensor, bias lowp.Matrix) (reference, error) {
	n, k := weights.Rows(), weights.Cols()
	r := reference{n, k, make([]float64, n*k), make([]float64, n)}
	if err := weights.DecodeInto(lowp.MatrixOf(n, k, r.weights), mx.DequantizeOptions{}); err != nil || bias.IsZero() {
		return r, err
	}
	return r, cvt.Matrix(lowp.MatrixOf(1, n, r.bias), bias, lowp.Mode{}, cvt.Options{})
}

// output returns output j for the inputs at the start of x.
func (r reference) output(x []float32, j int) float64 {
	sum := r.bias[j]
	for i, w := range r.weights[j*r.inputs:][:r.inputs] {
		sum += w * float64(x[i])
	}
	return sum
}
