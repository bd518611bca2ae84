package tensorio

import (
	"archive/zip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"

type badFile struct {
	cause string
	data  []byte
}

func entryOf(dtype, shape, offsets string) string {
	return `{"dtype":"` + dtype + `","shape":[` + shape + `],"data_offsets":[` + offsets + `]}`
}

func badFiles() map[string][]badFile {
	four, eight := make([]byte, 4), make([]byte, 8)
	one := func(dtype, shape, offsets string) []byte { return le(`{"a":`+entryOf(dtype, shape, offsets)+`}`, four) }
	two := func(name, offsets string) []byte {
		return le(`{"a":`+entryOf("U8", "4", "0,4")+`,"`+name+`":`+entryOf("U8", "4", offsets)+`}`, eight, uint8(0))
	}
	key := func(fields ...any) []byte { return ggufOf([][]byte{le(fields...)}, nil, make([]byte, 16)) }
	tensors := func(infos ...[]byte) []byte { return ggufOf(nil, infos, make([]byte, 64)) }
	vector := npyOf(npyDict("<f4", "False", "(1,)"), four)
	return map[string][]badFile{
		".safetensors": {
			{"truncated", nil},
			{"truncated: the header ends at byte 1008", le(uint64(1000), eight)},
			{"the limit is 100000000", le(uint64(1<<63), eight)},
			{"Git LFS", []byte(lfsPointer)},
			{"not UTF-8", le("{\"\xff\":1}")},
			{"not a JSON object", le("[]")},
			{"not closed", le("{")},
			{"bytes follow", le("{}\x00")},
			{"exceeded max depth", le(`{"a":` + strings.Repeat("[", 20000))},
			{"is not a string", le(`{"__metadata__":{"k":null}}`)},
			{"dtype is missing", le(`{"a":{"DTYPE":"U8"}}`)},
			{`duplicate name "dtype"`, le(`{"a":{"dtype":"U8","dtype":"I8"}}`)},
			{`unknown dtype "F7"`, one("F7", "4", "0,4")},
			{"not a non-negative integer", one("U8", "-4", "0,4")},
			{"not a non-negative integer", one("U8", "4.0", "0,4")},
			{"not a non-negative integer", one("U8", "null", "0,0")},
			{"overflows", one("U8", "4294967296,4294967296", "0,0")},
			{"overflows", one("U8", "0,4294967296,4294967296", "0,0")},
			{"overflows", one("U8", "18446744073709551620", "0,4")},
			{"more than 64 dimensions", one("U8", strings.Repeat("1,", 64)+"4", "0,4")},
			{"whole bytes", one("F4", "7", "0,4")},
			{"takes 8 bytes", one("F32", "2", "0,4")},
			{"not a range", one("U8", "4", "4,0")},
			{"truncated", one("U8", "8", "0,8")},
			{"out of range", one("U8", "4", "9223372036854775803,9223372036854775807")},
			{"overlap", two("b", "2,6")},
			{"gap", two("b", "5,9")},
			{"1 trailing bytes", two("b", "4,8")},
			{`duplicate name "a"`, two(`\u0061`, "4,8")},
		},
		".npy": {
			{"truncated", []byte(npyMagic)},
			{"Git LFS", []byte(lfsPointer)},
			{"not a .npy file", make([]byte, 64)},
			{"version 4.0", le([]byte(npyMagic+"\x04\x00"), eight)},
			{"the limit is 65535", le([]byte(npyMagic+"\x02\x00"), uint32(1<<31))},
			{"not a Python dict", npyOf("descr", four)},
			{"must hold just", npyOf("{'descr': '<f4', 'shape': (1,)}", four)},
			{"duplicate key", npyOf("{'shape': (1,), 'shape': (1,)}", four)},
			{"records", npyOf("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}", four)},
			{`"|O"`, npyOf(npyDict("|O", "False", "(1,)"), four)},
			{"not a non-negative integer", npyOf(npyDict("<f4", "False", "(-1,)"), four)},
			{"overflows", npyOf(npyDict("<f4", "False", "(4294967296, 4294967296)"), nil)},
			{"truncated", vector[:len(vector)-1]},
			{"trailing", le(vector, vector)},
		},
		".npz": {
			{"not a .npz", npzOf(zip.Store, vector, "a.npy")[:100]},
			{"duplicate tensor name", npzOf(zip.Deflate, vector, "a.npy", "a.npy")},
			{`member "a.npy": truncated`, npzOf(zip.Store, vector[:len(vector)-1], "a.npy")},
		},
		".gguf": {
			{"truncated", []byte("GGUF\x03")},
			{"Git LFS", []byte(lfsPointer)},
			{"not a GGUF file", eight},
			{"version 1", le([]byte("GGUF"), uint32(1))},
			{"big-endian", le([]byte("GGUF"), uint32(3<<24))},
			{"the limit is 1048576", le([]byte("GGUF"), uint32(3), uint64(1<<60), eight)},
			{"counts 1000 tensors", le([]byte("GGUF"), uint32(3), uint64(1000), eight)},
			{"counts 99999 string bytes", key("k", uint32(8), uint64(99999))},
			{"array elements; the limit", key("k", uint32(9), uint32(10), uint64(1<<61))},
			{"nested arrays", key("k", uint32(9), uint32(9), uint64(1))},
			{"unknown type 13", key("k", uint32(13))},
			{"power of two", key("general.alignment", uint32(4), uint32(0))},
			{"duplicate key", ggufOf([][]byte{le("k", uint32(0), uint8(1)), le("k", uint32(0), uint8(1))}, nil, nil)},
			{"65 dimensions", tensors(ggufTensor("a", 0, 0, make([]uint64, 65)...))},
			{"overflows", tensors(ggufTensor("a", 0, 0, 1<<32, 1<<32))},
			{"overflows", tensors(ggufTensor("a", 0, 0, 1<<63))},
			{"not whole MXFP4 blocks", tensors(ggufTensor("a", 39, 0, 48))},
			{"overlaps", tensors(ggufTensor("a", 0, 0, 8), ggufTensor("b", 0, 0, 8))},
			{"out of range", tensors(ggufTensor("a", 0, 1<<63, 8))},
			{"truncated", tensors(ggufTensor("a", 8, 0, 64))},
			{"duplicate tensor name", tensors(ggufTensor("a", 0, 0, 8), ggufTensor("a", 0, 32, 8))},
		},
		".index.json": {
			{"Git LFS", []byte(lfsPointer)},
			{"weight_map is missing", []byte(`{"metadata":{}}`)},
			{"duplicate name", []byte(`{"weight_map":{"a":"x","a":"y"}}`)},
			{"outside", []byte(`{"weight_map":{"a":"../x.safetensors"}}`)},
			{"outside", []byte(`{"weight_map":{"a":"link/../x.safetensors"}}`)},
			{"outside", []byte(`{"weight_map":{"a":"/x.safetensors"}}`)},
			{"outside", []byte(`{"weight_map":{"a":"..\\x.safetensors"}}`)},
			{"a shard is missing", []byte(`{"weight_map":{"a":"x.safetensors"}}`)},
		},
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, want := range words {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func TestBadFilesNameTheFileAndTheCause(t *testing.T) {
	for ext, files := range badFiles() {
		for _, bad := range files {
			path := fileOf(t, "file"+ext, bad.data)
			_, err := Open(path)
			wantError(t, err, path, bad.cause)
			if !errors.Is(err, ErrMalformed) && !errors.Is(err, lowp.ErrUnsupported) && !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%v wraps no known cause", err)
			}
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	for c, files := range goodFiles() {
		for n := range len(files[0]) {
			if _, err := openBytes(c, files[0][:n]); err == nil {
				t.Errorf("%s cut to %d of %d bytes was accepted", extensions[c], n, len(files[0]))
			}
		}
	}
}

func TestRawFileOfTheWrongSize(t *testing.T) {
	path := fileOf(t, "x.bin", make([]byte, 8))
	_, err := OpenRaw(path, lowp.E2M1, 3, 5)
	wantError(t, err, path, "8 bytes", "takes 9")
	_, err = OpenRaw(path, lowp.F32, -1, -2)
	wantError(t, err, path, "negative")
	_, err = OpenRaw(path, 0, 8)
	wantError(t, err, path, "bad type")
	_, err = OpenRaw(fileOf(t, "x.bin", []byte(lfsPointer)), lowp.F32, 2)
	wantError(t, err, "Git LFS")
}

func TestShards(t *testing.T) {
	const first, second = "m-00001-of-00002.safetensors", "m-00002-of-00002.safetensors"
	a, b := safetensorsOf("", stored{"a", "U8", "1", []byte{1}}), safetensorsOf("", stored{"b", "U8", "1", []byte{2}})
	index := []byte("\uFEFF" + `{"weight_map":{"a":"` + first + `","b":"./` + second + `"}}` + "\r\n")
	for cause, files := range map[string]map[string][]byte{
		"shard " + second + " is missing": {first: a},
		"shard " + first + " is missing":  {second: b},
		"a shard is missing":              {first: a, container.IndexName: index},
		"duplicate tensor name":           {first: a, second: a},
		"Git LFS":                         {first: a, second: []byte(lfsPointer), container.IndexName: index},
		"no .safetensors or .gguf file":   {"._" + first: a},
		"several indexes":                 {"a.safetensors.index.json": index, "b.safetensors.index.json": index},
	} {
		dir := folderOf(t, files)
		_, err := Open(dir)
		wantError(t, err, dir, cause)
	}

	// The Hugging Face cache links each shard to a blob elsewhere.
	dir := folderOf(t, map[string][]byte{first: a, container.IndexName: index, "consolidated.safetensors": a})
	if err := os.Symlink(fileOf(t, "blob", b), filepath.Join(dir, second)); err != nil {
		t.Skip(err)
	}
	if got := must(must(open(t, dir).Tensor("b")).Read()).Bytes(); got[0] != 2 {
		t.Errorf("b is %v", got)
	}
}
