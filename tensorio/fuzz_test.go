package tensorio

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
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
			make([]byte, 136)),
			ggufOf([][]byte{le(splitCountKey, uint32(2), uint16(1))}, [][]byte{ggufTensor("q8", 8, 0, 32, 2), ggufTensor("q4", 12, 96, 256, 1, 1, 1, 1)}, make([]byte, 240))},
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
			if file.Container() != "npz" && int64(tensor.Rows())*int64(tensor.Cols()) > 4*int64(len(data)) {
				t.Fatalf("%v has shape %v in a file of %d bytes", tensor, tensor.Shape(), len(data))
			}
			checkDecodes(t, tensor, file.Container() == "npz")
		}
	})
}

// checkDecodes requires that, once the header is accepted, only a zip's checksum
// or a global scale can be wrong, and that a band is a part of the whole.
func checkDecodes(t *testing.T, tensor Tensor, zipped bool) {
	whole, err := tensor.Decode(lowp.F32, mx.DequantizeOptions{})
	if err != nil && !zipped && tensor.Format().Scale() != lowp.E4M3 {
		t.Fatal(err)
	}
	if row := tensor.Rows() / 2; err == nil && tensor.Cols() > 0 {
		wantBits(t, values(t, must(tensor.Band(row, tensor.Rows()-row))), must(lowp.Elements[float32](whole))[row*tensor.Cols():])
	}
}

// FuzzConventions takes a line for each array, since few changes to a header leave
// its offsets right, with the file's metadata and a configuration of any kind.
func FuzzConventions(f *testing.F) {
	for _, c := range ownModels() {
		var lines, config string
		for _, p := range c.model.parts {
			lines += fmt.Sprintf("%s %s %s ", p.name, p.dtype, p.shape)
			if bytes.HasPrefix(p.data, []byte(`{"`)) {
				lines += string(p.data)
			}
			lines += "\n"
		}
		for _, text := range c.model.files {
			config = text
		}
		f.Add(lines, c.model.metadata, []byte(config))
	}
	f.Fuzz(func(t *testing.T, lines, metadata string, config []byte) {
		data := safetensorsOf(metadata, partsIn(lines)...)
		file := newFile("memory")
		if file.add(file.path, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), parseAny) != nil {
			return
		}
		var s settings
		for _, name := range configFiles {
			if name != "quant_model_description.json" || len(config)%2 == 1 { // it always declares a method
				_ = s.parse(name, config) // text that is no JSON leaves no settings
			}
		}
		for _, a := range file.arrays {
			file.carried[a.name] = s
		}
		if file.join() != nil {
			return
		}
		listed := map[*array]bool{}
		for _, tensor := range file.Tensors() {
			for _, a := range tensor.arrays() {
				listed[a] = true
			}
			if tensor.Err() == nil {
				checkDecodes(t, tensor, false)
			}
		}
		if len(listed) != len(file.arrays) {
			t.Fatalf("the tensors have %d of the %d arrays", len(listed), len(file.arrays))
		}
	})
}

// partsIn reads lines of a name, a dtype, a shape and any text that the array holds.
func partsIn(lines string) (parts []stored) {
	for line := range strings.Lines(lines) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n")+"   ", " ", 4)
		d, _ := dtypeNamed(fields[1])
		shape, _ := parseDims(fields[2])
		if content := strings.TrimSpace(fields[3]); content != "" {
			parts = append(parts, text(fields[0], content))
		} else if count, err := countElements(shape); err == nil && count <= 1<<15 {
			parts = append(parts, stored{fields[0], d.name, fields[2], table(1, int(count)*d.bits/8, func(_, j int) byte { return byte(j % 61) })})
		}
	}
	return parts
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
