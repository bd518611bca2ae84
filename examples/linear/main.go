// Linear runs a quantised linear layer on weights from a file, and reports its
// error against float64 arithmetic on the file's own values.
//
//	go run ./examples/linear -to mxfp4 -weights w.npy -bias b.npy
//	go run ./examples/linear -weights model/ -weights-name model.layers.0.mlp.up_proj.weight
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

type config struct {
	weights, weightsName string
	bias, biasName       string
	format               mx.Format
}

func main() {
	log.SetFlags(0)
	var c config
	flag.StringVar(&c.weights, "weights", "", "a .npy, .safetensors or .gguf `file`, or a checkpoint's folder")
	flag.StringVar(&c.weightsName, "weights-name", "", "the `tensor` in it, if there are several")
	flag.StringVar(&c.bias, "bias", "", "the bias's `file`, if there is a bias")
	flag.StringVar(&c.biasName, "bias-name", "", "the `tensor` in it, if there are several")
	flag.TextVar(&c.format, "to", mx.FP8, "the `format` for weights that are not quantised yet")
	if flag.Parse(); c.weights == "" || flag.NArg() > 0 {
		log.Fatal("name the weights with -weights; see -help")
	}
	format, relative, err := run(context.Background(), c)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v weights: relative RMS error %.3g\n", format, relative)
}

// run builds the layer, and returns its format and its error.
func run(ctx context.Context, c config) (_ mx.Format, relative float64, err error) {
	var bias lowp.Matrix
	if c.bias != "" {
		if bias, err = tensorio.Load(c.bias, c.biasName); err != nil {
			return 0, 0, err
		}
	}
	file, err := tensorio.Open(c.weights)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	weights, err := file.Tensor(c.weightsName)
	if err != nil {
		return 0, 0, err
	}
	layer, err := NewLayer(ctx, weights, bias, c.format)
	if err != nil {
		return 0, 0, err
	}
	exact, err := newReference(weights, bias)
	if err != nil {
		return 0, 0, err
	}
	relative, err = measure(ctx, layer, exact)
	return layer.Format, relative, err
}

// measure feeds the layer batches of random inputs, and returns the RMS of its
// errors over that of the true outputs.
func measure(ctx context.Context, layer *Layer, exact reference) (float64, error) {
	const batches, batch = 4, 8
	random := rand.New(rand.NewPCG(1, 2))
	x, y := make([]float32, batch*exact.inputs), make([]float32, batch*exact.outputs)
	var signal, noise float64
	for range batches {
		for i := range x {
			x[i] = float32(random.NormFloat64())
		}
		if err := layer.Forward(ctx, lowp.MatrixOf(batch, exact.outputs, y), lowp.MatrixOf(batch, exact.inputs, x)); err != nil {
			return 0, err
		}
		for i, got := range y {
			want := exact.output(x[i/exact.outputs*exact.inputs:], i%exact.outputs)
			signal += want * want
			noise += (float64(got) - want) * (float64(got) - want)
		}
	}
	return math.Sqrt(noise / signal), nil
}
