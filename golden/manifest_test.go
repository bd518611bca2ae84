package golden_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func overwrite(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

func TestReadMatmulManifest(t *testing.T) {
	dir, o := t.TempDir(), matmulOperand{Type: lowp.E4M3}
	if _, err := golden.ReadMatmulManifest(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder: %v", err)
	}
	written := succeeded(golden.Matmul{M: 2, N: 3, K: 5, A: o, B: o, Accumulate: gemm.Chip{Name: "h100", Promote: 128}}.Write(t.Context(), dir))
	path := filepath.Join(dir, "manifest.json")
	text := string(succeeded(os.ReadFile(path)))
	for _, c := range []struct {
		old, new string
		want     error
		message  string
	}{
		{"{", "\uFEFF{\r\n", nil, ""},
		{"{", `{"later": [1],`, nil, ""},
		{`"version": 1`, `"parameters": {"out_type": "e9m9"}, "version": 3`, lowp.ErrUnsupported, "version 3"},
		{`"version": 1,`, "", tensorio.ErrMalformed, "no version"},
		{"golden-matmul", "golden-tcvt", tensorio.ErrMalformed, "lowp-golden-tcvt"},
		{"h100", "h1", tensorio.ErrMalformed, `"h1"`},
		{"]\n}", "", tensorio.ErrMalformed, "JSON"},
	} {
		overwrite(t, path, []byte(strings.Replace(text, c.old, c.new, 1)))
		got, err := golden.ReadMatmulManifest(dir)
		switch {
		case !errors.Is(err, c.want):
			t.Errorf("with %q: got %v, want %v", c.new, err, c.want)
		case err == nil && !reflect.DeepEqual(got, written):
			t.Errorf("with %q: read %+v", c.new, got)
		case err != nil && (!strings.Contains(err.Error(), c.message) || !strings.Contains(err.Error(), path)):
			t.Errorf("%q lacks %q or the path", err, c.message)
		}
	}
}

func TestFileReadNoticesChanges(t *testing.T) {
	dir, o := t.TempDir(), matmulOperand{Format: mx.FP4}
	m := golden.Matmul{M: 3, N: 5, K: 32, A: o, B: o, OutLayout: layout.NZAcc}
	written := succeeded(m.Write(t.Context(), dir))
	if _, err := written.File("c.bin"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file that the case lacks: %v", err)
	}
	f, path := succeeded(written.File("golden.bin")), filepath.Join(dir, "golden.bin")
	data := succeeded(os.ReadFile(path))
	data[4*(2*16+4)] ^= 1
	overwrite(t, path, data)
	if _, err := f.Read(dir); !errors.Is(err, tensorio.ErrMalformed) || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("a changed golden: %v", err)
	}
	r := succeeded(golden.Compare(succeeded(f.ReadResult(path)), succeeded(m.Golden(t.Context())), golden.CompareOptions{}))
	if r.Different != 1 || r.Worst[0].Row != 2 || r.Worst[0].Col != 4 {
		t.Errorf("as a result, it should differ at (2, 4) alone:\n%v", r)
	}
	overwrite(t, path, data[:3*5*4])
	if _, err := f.ReadResult(path); !errors.Is(err, lowp.ErrShape) || !strings.Contains(err.Error(), "nz-acc") {
		t.Errorf("a result without its padding: %v", err)
	}
	outside := succeeded(written.File("a.bin"))
	outside.Name = "../a.bin"
	for _, f := range []golden.File{outside, {}} {
		if _, err := f.Read(filepath.Join(dir, "sub")); !errors.Is(err, tensorio.ErrMalformed) {
			t.Errorf("the name %q: %v", f.Name, err)
		}
	}
}

func TestPadKAddsNoScaleToAWholeRow(t *testing.T) {
	o := matmulOperand{Format: mx.ScaledE4M3, Block: mx.Block{Rows: 1, Cols: mx.Whole}}
	written := succeeded(golden.Matmul{M: 3, N: 5, K: 10, PadK: 64, A: o, B: o}.Write(t.Context(), t.TempDir()))
	if f := succeeded(written.File("a_scales.bin")); f.Bytes != 3*4 {
		t.Errorf("the scales of three rows take %d bytes", f.Bytes)
	}
}
