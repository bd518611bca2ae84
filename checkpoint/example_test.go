package checkpoint_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/checkpoint"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleQuantize() {
	dir, err := os.MkdirTemp("", "model")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	weights := lowp.MatrixOf(64, 64, slices.Repeat([]float32{1.5}, 64*64))
	check(tensorio.Save(filepath.Join(dir, "a.safetensors"), "model.embed_tokens.weight", weights, nil))
	check(tensorio.Save(filepath.Join(dir, "b.safetensors"), "model.layers.0.mlp.down_proj.weight", weights, nil))
	check(os.WriteFile(filepath.Join(dir, "config.json"), []byte(`{"model_type": "llama"}`), 0o666))

	model, err := tensorio.Open(dir)
	check(err)
	defer func() { check(model.Close()) }()
	to := checkpoint.Target{Format: mx.NVFP4, Options: mx.Options{Search: true}, Convention: tensorio.CompressedTensors}
	report, err := checkpoint.Quantize(context.Background(), model, filepath.Join(dir, "nvfp4"), to, checkpoint.Options{})
	check(err)
	for _, t := range report.Tensors {
		fmt.Println(t.Name, t.Action, t.To, t.BytesOut)
	}
	// Output:
	// model.embed_tokens.weight copied f32 16384
	// model.layers.0.mlp.down_proj.weight quantized nvfp4 2308
}
