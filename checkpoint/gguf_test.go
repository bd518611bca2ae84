package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func ggufString(s string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(s))), s...)
}

// saveGGUF writes a model of an architecture whose tensors are float32.
func saveGGUF(t *testing.T, architecture string) string {
	keys, path := filepath.Join(t.TempDir(), "keys.gguf"), filepath.Join(t.TempDir(), "m.gguf")
	header := binary.LittleEndian.AppendUint64([]byte("GGUF\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"), 1)
	header = fmt.Appendf(header, "%s\x08\x00\x00\x00%s", ggufString("general.architecture"), ggufString(architecture))
	must(0, os.WriteFile(keys, append(header, make([]byte, -len(header)&31)...), 0o666))
	contents := tensorio.Contents{Source: open(t, keys)}
	for name, shape := range (shapes{
		"token_embd": {8, 64}, "blk.0.attn_q": {8, 64}, "blk.0.ffn_gate_inp": {8, 64}, "blk.0.ffn_up_exps": {2, 4, 64}, "blk.0.ffn_down": {8, 96},
		"blk.1.attn_qkv": {8, 64},
	}) {
		contents.Entries = append(contents.Entries, tensorio.Entry{Name: name + ".weight", Shape: shape, Type: lowp.F32})
	}
	w := must(tensorio.Create(path, contents))
	for _, e := range contents.Entries {
		must(0, w.Write(e.Name, 0, weights(8, e.Shape[len(e.Shape)-1])))
	}
	must(0, w.Commit())
	return path
}

func TestGGUFToGGUF(t *testing.T) {
	for _, c := range []struct {
		architecture string
		format       mx.Format
		global       float32 // zero for that of the tensor's range
		fileType     byte
		want         string
	}{
		{"llama", mx.FP4, 0, 38, "attn_q attn_qkv ffn_down ffn_up_exps"},
		{"llama", mx.NVFP4, 0, 39, "attn_q attn_qkv ffn_up_exps"},
		{"qwen2", mx.NVFP4, 1, 39, "attn_q attn_qkv ffn_up_exps"},
	} {
		out := filepath.Join(t.TempDir(), "q.gguf")
		r := must(Quantize(t.Context(), open(t, saveGGUF(t, c.architecture)), out, Target{Format: c.format}, Options{}))
		if got := lastNames(r, Quantized); got != c.want || open(t, out).Metadata()["general.architecture"] != c.architecture {
			t.Errorf("%+v: quantised %s", c, got)
		}
		if !bytes.Contains(must(os.ReadFile(out)), append([]byte("general.file_type\x04\x00\x00\x00"), c.fileType)) {
			t.Errorf("%+v: the file's type is not set", c)
		}
		want := must(mx.Dequantize(must(mx.Quantize(weights(8, 64), c.format, mx.Options{GlobalScale: c.global})), lowp.F32, mx.DequantizeOptions{}))
		back := filepath.Join(t.TempDir(), "back.gguf")
		must(Dequantize(t.Context(), open(t, out), back, Decoding{}, Options{}))
		for _, name := range []string{"blk.0.attn_q.weight", "blk.0.ffn_up_exps.weight"} {
			if !bytes.Equal(must(tensorio.Load(back, name)).Bytes(), want.Bytes()) {
				t.Errorf("%+v: %s differs", c, name)
			}
		}
	}
	_, err := Quantize(t.Context(), open(t, saveModel(t, "{}", matrices(llama))), filepath.Join(t.TempDir(), "q.gguf"), Target{Format: mx.FP4}, Options{})
	if !errors.Is(err, errNeedsGGUF) {
		t.Errorf("from safetensors: got %v", err)
	}
}

func TestOnlyLayersWhoseGlobalScaleIsAppliedGetOne(t *testing.T) {
	out := filepath.Join(t.TempDir(), "q.gguf")
	must(Quantize(t.Context(), open(t, saveGGUF(t, "llama")), out, Target{Format: mx.NVFP4}, Options{}))
	for name, want := range map[string]bool{"blk.0.attn_q.scale": true, "blk.1.attn_qkv.scale": false} {
		if _, err := open(t, out).Tensor(name); (err == nil) != want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAGivenRangeYieldsWhereThereIsNoGlobalScale(t *testing.T) {
	to := Target{Format: mx.NVFP4, Options: mx.Options{Amax: 100}}
	if r := must(Quantize(t.Context(), open(t, saveGGUF(t, "qwen2")), t.TempDir()+"/q.gguf", to, Options{})); len(r.Warnings) != 1 {
		t.Errorf("the warnings are %q", r.Warnings)
	}
}

func TestAReportSaysWhatAnEncodingBecomesElsewhere(t *testing.T) {
	header := binary.LittleEndian.AppendUint64([]byte("GGUF\x03\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00"), 0)
	for i, name := range []string{"kept", "decoded"} { // each is one block of Q8_0
		header = must(binary.Append(append(header, ggufString(name)...), binary.LittleEndian, struct {
			Rank   uint32
			Cols   uint64
			Type   uint32
			Offset uint64
		}{1, 32, 8, uint64(64 * i)}))
	}
	in, out := t.TempDir()+"/m.gguf", t.TempDir()+"/m.safetensors"
	must(0, os.WriteFile(in, append(header, make([]byte, -len(header)&31+128)...), 0o666))
	r := must(Dequantize(t.Context(), open(t, in), out, Decoding{Type: lowp.BF16}, Options{Exclude: []string{"kept"}}))
	if r.Tensors[0].To != "f32" || r.BytesOut != List(open(t, out)).Bytes {
		t.Errorf("got %+v", r)
	}
}
