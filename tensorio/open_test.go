package tensorio

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

func TestContentDecidesTheKind(t *testing.T) {
	for kind, files := range goodFiles() {
		for _, name := range []string{"x", "x.sft", "x.bin", "x.npy", "x.npz", "x.safetensors", "x.gguf", "x.index.json"} {
			if file := open(t, fileOf(t, name, files[0])); file.Container() != kind.String() || len(file.Tensors()) == 0 {
				t.Errorf("%v named %s is taken for %s", kind, name, file.Container())
			}
		}
	}
	// This header's length starts with the two bytes that a pickle does.
	padded := `{"a":` + entryOf("U8", "1", "0,1") + `}`
	open(t, fileOf(t, "x", le(padded+strings.Repeat(" ", 0x280-len(padded)), []byte("."))))

	dir := folderOf(t, map[string][]byte{"a": goodFiles()[container.Safetensors][0], "list.txt": []byte(`{"weight_map": {"b": "a"}}`)})
	if file := open(t, filepath.Join(dir, "list.txt")); file.Folder() != dir {
		t.Errorf("an index under another name gives the folder %q", file.Folder())
	}
}

func TestForeignFilesAreNamed(t *testing.T) {
	for what, data := range map[string][]byte{
		"a PyTorch checkpoint": npzOf(zip.Store, []byte("\x80\x02}."), "model/data.pkl"),
		"a PyTorch pickle":     []byte("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."),
		"a Python pickle":      []byte("\x80\x04\x95\x05\x00\x00\x00\x00\x00\x00\x00]\x94."),
		"a zip archive":        npzOf(zip.Store, []byte("notes"), "notes.txt"),
		"an HDF5 file":         []byte("\x89HDF\r\n\x1a\n\x00\x00\x00\x00\x00"),
		"a gzip archive":       []byte("\x1f\x8b\x08\x00\x00\x00"),
		"a Git LFS pointer":    []byte(lfsPointer),
		"an HTML page":         []byte("<!DOCTYPE html>\n<html>"),
		"JSON text":            []byte(`{"hidden_size": 64}`),
		"text, perhaps CSV":    []byte("\uFEFF1.5,2\r\n3,4\r\n"),
		"text; load":           []byte("\xff\xfe1\x00 \x002\x00\n\x00"),
	} {
		for name, cause := range map[string]error{"x.bin": lowp.ErrType, "x.safetensors": ErrMalformed, "x.npy": ErrMalformed, "x.npz": ErrMalformed} {
			_, err := Open(fileOf(t, name, data))
			if wantError(t, err, name, "it is "+what); !errors.Is(err, cause) || errors.Is(err, container.ErrRaw) {
				t.Errorf("%v is not %v alone", err, cause)
			}
		}
	}
	for _, data := range [][]byte{nil, make([]byte, 64), repeat(64, one), le([]float32{1, 2, 3})} {
		if _, err := Open(fileOf(t, "x.bin", data)); !errors.Is(err, container.ErrRaw) || !errors.Is(err, lowp.ErrType) {
			t.Errorf("%q: %v", data, err)
		}
	}
	_, err := OpenRaw(fileOf(t, "x.bin", goodFiles()[container.NPY][0]), lowp.F16, 6)
	wantError(t, err, "it has a header (npy)")
	_, err = Open(folderOf(t, map[string][]byte{"pytorch_model.bin": npzOf(zip.Store, nil, "model/data.pkl")}))
	wantError(t, err, "pytorch_model.bin is a PyTorch checkpoint")
}

func TestReadersLookForNoOtherFile(t *testing.T) {
	t.Chdir(modelOptNVFP4().configured(`{"quant_method": "acme"}`).write(t))
	data := must(os.ReadFile("model.safetensors"))
	if file := must(OpenReader("-", bytes.NewReader(data), int64(len(data)))); file.Err() != nil || !slices.Equal(file.Inputs(), []string{"-"}) {
		t.Errorf("%v, from %q", file.Err(), file.Inputs())
	}
	if got := open(t, "model.safetensors").Inputs(); !slices.Equal(got, []string{"model.safetensors", "config.json"}) {
		t.Errorf("the inputs are %q", got)
	}
}

func TestStaleIndexes(t *testing.T) {
	const first, second = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
	tensor := func(name string, value byte) stored { return stored{name, "U8", "1", []byte{value}} }
	a, b, both := safetensorsOf("", tensor("a", 1)), safetensorsOf("", tensor("b", 2)), safetensorsOf("", tensor("a", 1), tensor("b", 2))
	old := safetensorsOf("", tensor("a", 9), tensor("b", 2))
	index := []byte(`{"weight_map":{"a":"` + first + `","b":"` + second + `"}}`)
	for _, c := range []struct {
		warning string
		files   map[string][]byte
	}{
		{"is stale", map[string][]byte{"model.safetensors": both, container.IndexName: index}},
		{"is stale", map[string][]byte{"model.safetensors": both, first: old, second: b, container.IndexName: index}},
		{"is stale", map[string][]byte{"model-00001-of-00001.safetensors": both, "adapter.safetensors": old, container.IndexName: index}},
		{`such as "c"`, map[string][]byte{first: a, second: b, container.IndexName: bytes.Replace(index, []byte(`"a":`), []byte(`"c":"`+first+`","a":`), 1)}},
		{`another shard, such as "a"`, map[string][]byte{first: a, second: old, container.IndexName: index}},
	} {
		file := open(t, folderOf(t, c.files))
		if got := slices.Concat(values(t, must(file.Tensor("a"))), values(t, must(file.Tensor("b")))); !slices.Equal(got, []float32{1, 2}) {
			t.Errorf("%s: got %v", c.warning, got)
		}
		if got := file.Warnings(); len(got) != 1 || !strings.Contains(got[0], c.warning) {
			t.Errorf("got the warnings %q, want one with %q", got, c.warning)
		}
	}
	_, err := Open(folderOf(t, map[string][]byte{"adapter.safetensors": both, container.IndexName: index}))
	wantError(t, err, "the index is stale", first)
}

func splitPart(index, count, tensors int) []byte {
	keys := [][]byte{le(splitIndexKey, uint32(2), uint16(index)), le(splitCountKey, uint32(2), uint16(count)), le(splitTensorsKey, uint32(5), int32(tensors))}
	return ggufOf(keys, [][]byte{ggufTensor(fmt.Sprint("t", index), 0, 0, 1)}, le(float32(index)))
}

func TestSplitGGUF(t *testing.T) {
	const first, second = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"
	dir := folderOf(t, map[string][]byte{first: splitPart(0, 2, 2), second: splitPart(1, 2, 2), "README.md": nil})
	for _, path := range []string{dir, filepath.Join(dir, first), filepath.Join(dir, second)} {
		if file := open(t, path); len(file.Tensors()) != 2 || file.Tensors()[0].Name() != "t0" || values(t, file.Tensors()[1])[0] != 1 {
			t.Errorf("%s has %v", path, file.Tensors())
		}
	}
	for cause, files := range map[string]map[string][]byte{
		"a part of the split model is missing": {first: splitPart(0, 2, 2)},
		"ends in -00002-of-00002.gguf":         {"renamed.gguf": splitPart(1, 2, 2)},
		"do not make it part 2":                {first: splitPart(0, 2, 2), second: splitPart(1, 2, 3)},
		"hold 2 tensors":                       {first: splitPart(0, 2, 3), second: splitPart(1, 2, 3)},
		"several GGUF models":                  {first: splitPart(0, 2, 2), second: splitPart(1, 2, 2), "q4.gguf": splitPart(0, 0, 0)},
	} {
		_, err := Open(folderOf(t, files))
		if wantError(t, err, cause); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrMalformed) && !errors.Is(err, lowp.ErrOption) {
			t.Errorf("%v wraps no known cause", err)
		}
	}
}
