package main

import (
	"context"
	"fmt"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A Layer computes y = x·Wᵀ + bias from block-scaled weights.
type Layer struct {
	Format  mx.Format
	weights *gemm.Prepared
	bias    lowp.Matrix
}

// NewLayer reads weights of shape [outputs, inputs]. It quantises plain ones to
// the given format, and takes quantised ones as they are. The zero Matrix is no bias.
func NewLayer(ctx context.Context, weights tensorio.Tensor, bias lowp.Matrix, format mx.Format) (*Layer, error) {
	if len(weights.Shape()) != 2 {
		return nil, fmt.Errorf("%v has shape %v, not [outputs inputs]", weights, weights.Shape())
	}
	w, err := readQuantized(weights, format)
	if err != nil {
		return nil, err
	}
	prepared, err := gemm.Pack(ctx, w, true)
	if err != nil {
		return nil, err
	}
	return &Layer{w.Format(), prepared, bias}, nil
}

func readQuantized(t tensorio.Tensor, format mx.Format) (mx.Matrix, error) {
	if t.Format() != 0 {
		return t.ReadScaled()
	}
	plain, err := t.Read()
	if err != nil {
		return mx.Matrix{}, err
	}
	return mx.Quantize(plain, format, mx.Options{})
}

// Forward fills y with a row of outputs for each row of x. Goroutines may call it at once.
func (l *Layer) Forward(ctx context.Context, y, x lowp.Matrix) error {
	return gemm.Mul(ctx, y, x, l.weights, gemm.Options{TransB: true, Bias: l.bias})
}
