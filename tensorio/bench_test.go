package tensorio

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// BenchmarkDecodeGGUF counts the float32 that come out, so an element is 4 bytes.
func BenchmarkDecodeGGUF(b *testing.B) {
	const rows, cols = 1024, 4096
	dst := must(lowp.NewMatrix(lowp.F32, rows, cols))
	for _, id := range slices.Sorted(maps.Keys(ggmlTypes)) {
		kind := ggmlTypes[id]
		if kind.decode == nil && kind.format == 0 {
			continue
		}
		b.Run(kind.name, func(b *testing.B) {
			blocks := table(1, rows*cols/kind.elements*kind.bytes, func(_, j int) byte { return byte(8 + j%53) })
			tensor := must(open(b, fileOf(b, "m.gguf", ggufOf(nil, [][]byte{ggufTensor("w", id, 0, cols, rows)}, blocks))).Tensor(""))
			b.SetBytes(4 * rows * cols)
			for b.Loop() {
				must(0, tensor.DecodeInto(dst, mx.DequantizeOptions{Workers: 1}))
			}
		})
	}
}

// BenchmarkOpen opens a header with as many weights as DeepSeek-V3 has.
func BenchmarkOpen(b *testing.B) {
	var parts []stored
	for i := range 45_000 {
		name := fmt.Sprintf("model.layers.%d.mlp.experts.%d.up_proj.weight", i/750, i%750)
		parts = append(parts, stored{name, "F8_E4M3", "1,1", []byte{one}}, stored{name + "_scale_inv", "F32", "1,1", le(float32(1))})
	}
	dir := modelOf(parts...).configured(`{"quant_method": "fp8", "weight_block_size": [128, 128]}`).write(b)
	for b.Loop() {
		must(0, must(Open(dir)).Close())
	}
}

// BenchmarkGather looks up 512 scattered rows of an MXFP4 table.
func BenchmarkGather(b *testing.B) {
	const rows, cols, picked = 8192, 4096, 512
	tensor := must(open(b, modelOf(stored{"e.weight", "U8", dims(rows, cols/2), bytes.Repeat(pairsOf(1, cols), rows)},
		stored{"e.weight_scale", "U8", dims(rows, cols/32), table(rows, cols/32, e8m0Scale)}).write(b)).Tensor(""))
	dst, ids := must(lowp.NewMatrix(lowp.F32, picked, cols)), table(1, picked, func(_, j int) int { return j * 2731 % rows })
	b.SetBytes(4 * picked * cols)
	for b.Loop() {
		must(0, tensor.Gather(b.Context(), dst, ids, mx.DequantizeOptions{}))
	}
}
