package tensorio

import (
	"archive/zip"
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/mx"
)

func goodFiles() map[container.Kind][][]byte {
	vector := npyOf(npyDict(">f2", "True", "(2, 1, 3)"), make([]byte, 12))
	return map[container.Kind][][]byte{
		container.Safetensors: {
			safetensorsOf(`{"format":"pt"}`, stored{"a", "F4", "2,3", []byte{1, 2, 3}}, stored{"b", "BF16", "", []byte{0, 1}}),
			safetensorsOf(`{"lowp":"{\"version\":1,\"tensors\":{\"a\":{\"type\":\"e2m1x2\",\"shape\":[1,3],\"format\":\"mxfp4\",\"block\":\"32x1\"}}}"}`,
				stored{"a", "U8", "1,2", []byte{1, 2}}, stored{"a_scale", "U8", "1,3", []byte{1, 2, 3}}),
		},
		container.NPY: {vector, npyOf(npyDict("|V1", "False", "(3L,)"), []byte{1, 2, 3})},
		container.NPZ: {npzOf(zip.Deflate, vector, "a.npy", "b.npy"), npzOf(zip.Store, vector, "a.npy")},
		container.GGUF: {ggufOf(
			[][]byte{le("name", uint32(8), "x"), le("tokens", uint32(9), uint32(8), uint64(2), "a", "bc")},
			[][]byte{ggufTensor("a", 39, 0, 32, 1), ggufTensor("b.weight", 40, 32, 64, 1, 2), ggufTensor("b.scale", 0, 128, 2)},
			make([]byte, 136))},
	}
}

var extensions = map[container.Kind]string{
	container.NPY: ".npy", container.NPZ: ".npz", container.Safetensors: ".safetensors", container.GGUF: ".gguf", container.Index: ".index.json",
}

func openBytes(c container.Kind, data []byte) (*File, error) {
	return OpenReader("memory"+extensions[c], bytes.NewReader(data), int64(len(data)))
}

// fuzzContainer requires that a file is refused by name or that each of its
// tensors is no larger than the file and can be read.
func fuzzContainer(f *testing.F, c container.Kind) {
	for _, data := range goodFiles()[c] {
		f.Add(data)
	}
	for _, s := range samples() {
		if s.ext == extensions[c] && len(s.data) < 2000 {
			f.Add(s.data)
		}
	}
	for _, bad := range badFiles()[extensions[c]] {
		f.Add(bad.data[:min(len(bad.data), 512)])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := openBytes(c, data)
		if err != nil {
			wantError(t, err, "memory"+extensions[c])
			return
		}
		for _, tensor := range file.Tensors() {
			if tensor.Err() != nil {
				continue
			}
			if c != container.NPZ && int64(tensor.Rows())*int64(tensor.Cols()) > 2*int64(len(data)) {
				t.Fatalf("%v has shape %v in a file of %d bytes", tensor, tensor.Shape(), len(data))
			}
			// Once the header is accepted, only a zip's checksum or a global scale can be wrong.
			if _, err := tensor.Decode(lowp.F32, mx.DequantizeOptions{}); err != nil && c != container.NPZ && tensor.Format() != mx.NVFP4 {
				t.Fatal(err)
			}
		}
	})
}

func FuzzSafetensors(f *testing.F) { fuzzContainer(f, container.Safetensors) }
func FuzzNPY(f *testing.F)         { fuzzContainer(f, container.NPY) }
func FuzzNPZ(f *testing.F)         { fuzzContainer(f, container.NPZ) }
func FuzzGGUF(f *testing.F)        { fuzzContainer(f, container.GGUF) }

func FuzzIndex(f *testing.F) {
	f.Add([]byte(`{"metadata":{"total_size":1},"weight_map":{"a":"x.safetensors","b":"sub/y.safetensors"}}`))
	for _, bad := range badFiles()[extensions[container.Index]] {
		f.Add(bad.data)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		shardOf, _ := parseIndex(text)
		for _, shard := range shardOf {
			if !strings.HasPrefix(filepath.ToSlash(filepath.Join("top", "folder", shard))+"/", "top/folder/") {
				t.Fatalf("%q leaves the folder", shard)
			}
		}
	})
}
