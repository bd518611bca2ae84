package tensorio

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

func TestLoadReadsWhatSaveWrote(t *testing.T) {
	t.Chdir(t.TempDir())
	m := ramp(3, 40)
	q := must(mx.Quantize(m, mx.NVFP4, mx.Options{}))
	must(0, errors.Join(Save("m.npy", "", m, nil), Save("m.safetensors", "m", m, nil), Save("m.bin", "", m, nil), Save("q.safetensors", "q", q, nil)))
	for _, got := range []lowp.Matrix{must(Load("m.npy", "")), must(Load("m.safetensors", "m")), must(LoadRaw("m.bin", lowp.F32, 3, 40))} {
		if got.String() != m.String() || !bytes.Equal(got.Bytes(), m.Bytes()) {
			t.Errorf("loaded %v with other elements", got)
		}
	}
	values := func(q mx.Matrix) []byte { return must(mx.Dequantize(q, lowp.F64, mx.DequantizeOptions{})).Bytes() }
	if !bytes.Equal(values(must(LoadScaled("q.safetensors", ""))), values(q)) {
		t.Error("the scaled matrix has other values")
	}
	plain := func(_ lowp.Matrix, err error) error { return err }
	scaled := func(_ mx.Matrix, err error) error { return err }
	for i, c := range []struct{ got, want error }{
		{plain(Load("none.npy", "")), fs.ErrNotExist},
		{plain(Load("m.safetensors", "none")), fs.ErrNotExist},
		{plain(Load("q.safetensors", "q")), lowp.ErrType},
		{plain(LoadRaw("m.bin", lowp.F32, 3, 41)), lowp.ErrShape},
		{scaled(LoadScaled("m.safetensors", "m")), lowp.ErrType},
		{scaled(LoadScaled("none.safetensors", "")), fs.ErrNotExist},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("case %d: got %v, want %v", i, c.got, c.want)
		}
	}
}

// Files of every release must open in all later ones, so this text cannot change.
func TestMetadataNeverChanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.safetensors")
	must(0, Save(path, "w", must(mx.Quantize(ramp(2, 3), mx.NVFP4, mx.Options{Recipe: mx.CompressedTensors, Block: mx.Block{Rows: 1, Cols: mx.Whole}})), nil))
	const want = `"lowp":"{\"version\":1,\"tensors\":{\"w\":{\"type\":\"e2m1x2\",\"shape\":[2,3],\"format\":\"nvfp4\",\"block\":\"1xwhole\",\"global_divides\":true}}}"`
	if got := must(os.ReadFile(path)); !bytes.Contains(got, []byte(want)) {
		t.Errorf("the file is %q", got)
	}
}
