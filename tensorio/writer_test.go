package tensorio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/bf16"
	"github.com/lowp/lowp/internal/testing/prop"
	"github.com/lowp/lowp/mx"
)

func TestSavedBytes(t *testing.T) {
	nibbles := lowp.MatrixOfBytes(lowp.E2M1x2, 2, 3, []byte{0x21, 0xF3, 0xFF, 0x54, 0xF6}).WithStride(6)
	floats := lowp.MatrixOf(1, 2, []float32{1, -2})
	padded := func(dict string) string { return dict + string(bytes.Repeat([]byte(" "), 117-len(dict))) }
	for name, c := range map[string]struct {
		m    lowp.Matrix
		want []byte
	}{
		"a.bin":         {nibbles, []byte{0x21, 0x03, 0x54, 0x06}},
		"a.npy":         {nibbles, npyOf(padded(npyDict("|u1", "False", "(2, 3)")), []byte{1, 2, 3, 4, 5, 6})},
		"c.bin":         {lowp.MatrixOfBytes(lowp.E2M3, 1, 2, []byte{0xC1, 0x3F}), []byte{0x01, 0x3F}},
		"b.npy":         {floats, npyOf(padded(npyDict("<f4", "False", "(1, 2)")), le([]float32{1, -2}))},
		"b.safetensors": {floats, le(`{"b":`+entryOf("F32", "1,2", "0,8")+`}`, []float32{1, -2})},
	} {
		path := filepath.Join(t.TempDir(), name)
		must(0, Save(path, name[:1], c.m, nil))
		if got := must(os.ReadFile(path)); !bytes.Equal(got, c.want) {
			t.Errorf("%s is\n%q, want\n%q", name, got, c.want)
		}
	}
}

func TestEveryTypeAndShapeSurvivesEveryContainer(t *testing.T) {
	dir := t.TempDir()
	prop.Check(t, func(t *rapid.T) {
		typ := rapid.SampledFrom(lowp.Types()).Draw(t, "type")
		shape := append([]int{}, rapid.SliceOfN(rapid.IntRange(0, 3), 0, 4).Draw(t, "shape")...)
		rows, cols := flatten(shape)
		whole := must(lowp.NewMatrix(typ, rows, cols+2))
		copy(whole.Bytes(), rapid.SliceOfN(rapid.Byte(), len(whole.Bytes()), len(whole.Bytes())).Draw(t, "bytes"))
		want := whole.Sub(0, 0, rows, cols)
		for _, name := range []string{"x.bin", "x.npy", "x.safetensors"} {
			path := filepath.Join(dir, name)
			must(0, Save(path, "x", want, shape))
			file, err := Open(path)
			if name == "x.bin" {
				file, err = OpenRaw(path, typ, shape...)
			}
			tensor := must(must(file, err).Tensor(""))
			if name == "x.npy" {
				tensor = must(tensor.As(typ.Unpacked()))
			}
			got := must(tensor.Read())
			must(0, file.Close())
			if got.Type().Packed() != typ.Packed() || !slices.Equal(tensor.Shape(), shape) {
				t.Fatalf("%s holds %v %v", name, got.Type(), tensor.Shape())
			}
			for i := range rows * cols {
				if must(got.Code(i/cols, i%cols)) != must(want.Code(i/cols, i%cols)) {
					t.Fatalf("%s: element %d differs", name, i)
				}
			}
		}
	})
}

func ramp(rows, cols int) lowp.Matrix {
	x := make([]float32, rows*cols)
	for i := range x {
		x[i] = float32(i*37%101-50) * float32(1+i/cols+i%cols/16)
	}
	return lowp.MatrixOf(rows, cols, x)
}

func TestEveryConventionReadsBack(t *testing.T) {
	blocks := []mx.Block{{}, {Rows: 32, Cols: 1}, {Rows: 1, Cols: 128}, {Rows: 128, Cols: 128}, {Rows: 1, Cols: mx.Whole}, wholeTensor}
	written := map[Convention]int{}
	for convention := Native; convention < GGML; convention++ {
		for _, format := range mx.Formats() {
			for _, block := range blocks {
				if _, err := convention.formFor(format, block, false); err != nil {
					continue
				}
				opt, divides := mx.Options{Block: block}, format == mx.NVFP4 && convention == CompressedTensors
				if divides {
					opt.Recipe = mx.CompressedTensors
				}
				q, err := mx.Quantize(ramp(130, 256), format, opt)
				if err != nil {
					continue // the format has no such block
				}
				path := filepath.Join(t.TempDir(), "m.safetensors")
				w := must(Create(path, Contents{Entries: []Entry{{
					Name: "p.weight", Shape: []int{130, 256}, Format: format, Block: block, Convention: convention, GlobalDivides: divides,
				}}}))
				must(0, errors.Join(w.Write("p.weight", 128, q.Sub(128, 0, 2, 256)), w.Write("p.weight", 0, q.Sub(0, 0, 128, 256)), w.Commit()))
				paths := []string{path}
				if convention != Native && (block.Cols != 1 && convention != DeepSeek || blockOr(format, block) == format.Block()) { // other loaders go by the names alone
					paths = append(paths, fileOf(t, "m.safetensors", bytes.Replace(must(os.ReadFile(path)), []byte(`"lowp"`), []byte(`"none"`), 1)))
				}
				want := must(lowp.Elements[float32](must(mx.Dequantize(q, lowp.F32, mx.DequantizeOptions{}))))
				for _, path := range paths {
					if tensor := must(open(t, path).Tensor("")); tensor.Format() != format || !slices.Equal(values(t, tensor), want) {
						t.Errorf("%v %v %v reads back as other values of %v", convention, format, block, tensor.Format())
					}
				}
				written[convention]++
			}
		}
	}
	if len(written) != int(GGML) {
		t.Errorf("wrote %v", written)
	}
}

func copyOf(t *testing.T, tensor Tensor) Tensor {
	path := filepath.Join(t.TempDir(), "copy.safetensors")
	w := must(Create(path, Contents{Copies: []Tensor{tensor}}))
	defer func() { must(0, w.Close()) }()
	must(0, errors.Join(w.Copy(t.Context(), tensor.Name()), w.Commit()))
	return must(open(t, path).Tensor(tensor.Name()))
}

func TestCopy(t *testing.T) {
	for _, s := range samples() {
		tensor := must(open(t, fileOf(t, "m"+s.ext, s.data)).Tensor(""))
		second := must(tensor.Index(1))
		if s.check(t, copyOf(t, second), second.Rows()); s.name != "GGUF NVFP4 per expert" {
			s.check(t, copyOf(t, tensor), 0)
		}
	}
	unsupported := must(open(t, fileOf(t, "m.safetensors", safetensorsOf("", stored{"a", "F6_E2M3", "4", []byte{1, 2, 3}}))).Tensor(""))
	if got := copyOf(t, unsupported); got.StoredAs() != "F6_E2M3" || !bytes.Equal(must(io.ReadAll(io.NewSectionReader(got.codes.stored, 0, 3))), []byte{1, 2, 3}) {
		t.Errorf("the copy is %s", got.StoredAs())
	}
}

func TestWriterRefusesWhatWouldSpoilTheFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "m.safetensors")
	plain, scaled := Entry{Name: "a", Shape: []int{4, 32}, Type: lowp.F32}, Entry{Name: "b", Shape: []int{4, 32}, Format: mx.NVFP4}
	for cause, entries := range map[string][]Entry{
		"two tensors":        {plain, plain},
		"two arrays":         {scaled, {Name: "b_scale", Type: lowp.U8}},
		"bad type":           {{}},
		"negative":           {{Type: lowp.U8, Shape: []int{-1}}},
		"cannot name":        {{Name: metadataKey, Type: lowp.U8}},
		"holds MXFP4":        {{Format: mx.FP8, Convention: GPTOSS}},
		"whole blocks of 32": {{Format: mx.FP4, Shape: []int{1, 33}, Convention: GPTOSS}},
	} {
		_, err := Create(path, Contents{Entries: entries})
		wantError(t, err, path, cause)
	}
	quantized := func(m lowp.Matrix) mx.Matrix { return must(mx.Quantize(m, mx.NVFP4, mx.Options{})) }
	wantError(t, Save(filepath.Join(dir, "x.npy"), "", quantized(ramp(4, 32)), nil), "name a file for the scales")
	wantError(t, Save(filepath.Join(dir, "x.gguf"), "", ramp(4, 32), nil), "writes raw")
	wantError(t, Save(path, "", nil, nil), "not a matrix")

	w := must(Create(path, Contents{Entries: []Entry{plain, scaled}}))
	must(0, errors.Join(w.Write("a", 1, ramp(2, 32)), w.Write("b", 0, quantized(ramp(1, 32)))))
	wantError(t, w.Write("a", 0, ramp(2, 32)), "written before")
	wantError(t, w.Write("a", 3, ramp(2, 32)), "does not fit")
	wantError(t, w.Write("b", 0, ramp(2, 32)), "does not suit")
	wantError(t, w.Write("b", 1, quantized(ramp(3, 32))), "one global scale")
	wantError(t, w.Write("c", 0, ramp(2, 32)), "no entry")
	wantError(t, w.Commit(), "not all of the 4 rows")
	if left := must(os.ReadDir(dir)); len(left) != 0 {
		t.Errorf("left %v", left)
	}
}

func TestRecordsAreChecked(t *testing.T) {
	with := func(record string) string {
		return fileOf(t, "m.safetensors", safetensorsOf(`{"lowp":`+strconv.Quote(record)+`}`, stored{"a", "U8", "2", []byte{1, 2}}))
	}
	_, err := Open(with(`{"version":2,"tensors":[]}`))
	wantError(t, err, "version 2")
	if _, err = Open(with(`{"tensors":{"a":{"type":"e9m9"}},"version":2}`)); !errors.Is(err, lowp.ErrUnsupported) {
		t.Errorf("a newer version, given after a name that is new too: %v", err)
	}
	_, err = Open(with(`{"tensors":{}}`))
	wantError(t, err, "no version")
	wantError(t, open(t, with(`{"version":1,"tensors":{"a":{"type":"hif8","shape":[3]}}}`)).Tensors()[0].Err(), "does not fit")
	wantError(t, open(t, with(`{"version":1,"tensors":{"a":{"type":"e2m1x2","shape":[4],"format":"mxfp4"}}}`)).Tensors()[0].Err(), "are missing")
}

func TestScalesAreNeverLost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.safetensors")
	q := mx.Wrap(lowp.MatrixOfBytes(lowp.E4M3, 2, 1, []byte{one, two}), lowp.MatrixOf(1, 1, []bf16.BF16{0x4040}), wholeTensor)
	must(0, Save(path, "w", q, nil))
	if got := values(t, must(open(t, path).Tensor("w"))); !slices.Equal(got, []float32{3, 6}) {
		t.Errorf("with a BF16 scale: got %v", got)
	}
	wantError(t, Save(path, "w", q.WithGlobal(2), nil), "only NVFP4")

	w := must(Create(path, Contents{Entries: []Entry{{Name: "w", Shape: []int{2, 1}, Format: mx.ScaledE4M3, Block: wholeTensor}}}))
	defer func() { must(0, w.Close()) }()
	must(0, w.Write("w", 1, q.Sub(1, 0, 1, 1)))
	wantError(t, w.Write("w", 0, must(mx.Quantize(ramp(1, 1), mx.ScaledE4M3, mx.Options{Block: wholeTensor}))), "splits a block")
	must(0, errors.Join(w.Write("w", 0, q.Sub(0, 0, 1, 1)), w.Commit()))
}

func TestFormatsMadeAtRunTimeReadBack(t *testing.T) {
	for _, name := range []string{"mx-e3m4", "nv-e3m2", "scaled-i8", "scaled-e4m3fnuz"} {
		path, q := filepath.Join(t.TempDir(), "m.safetensors"), must(mx.Quantize(ramp(3, 70), must(mx.ParseFormat(name)), mx.Options{}))
		must(0, Save(path, "l.weight", q, nil))
		wantBits(t, values(t, must(open(t, path).Tensor(""))), valuesOf(q))
	}
}

func TestPaddingOfScalesIsNotSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.safetensors")
	scales := lowp.MatrixOfBytes(lowp.E8M0, 3, 2, []byte{127, 0xFF, 128, 0xFF, 0xFF, 0xFF})
	must(0, Save(path, "w", mx.Wrap(lowp.MatrixOfBytes(lowp.E4M3, 2, 1, []byte{one, one}), scales, mx.FP8.Block()), nil))
	if got := values(t, must(open(t, path).Tensor("w"))); !slices.Equal(got, []float32{1, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestCopyKeepsWhatItsMetadataSaysOrFails(t *testing.T) {
	record := strconv.Quote(`{"version":1,"tensors":{"a":{"type":"hif8","shape":[3]}}}`)
	tensor := open(t, fileOf(t, "m.safetensors", safetensorsOf(`{"lowp":`+record+`}`, stored{"a", "U8", "2", []byte{1, 2}}))).Tensors()[0]
	_, err := Create(filepath.Join(t.TempDir(), "copy.safetensors"), Contents{Copies: []Tensor{tensor}})
	wantError(t, err, "cannot copy", "does not fit")
}

func TestWriterAfterItsEnd(t *testing.T) {
	dir := t.TempDir()
	tensor := open(t, fileOf(t, "m.safetensors", safetensorsOf("", stored{"a", "U8", "2", []byte{1, 2}}))).Tensors()[0]
	w := must(Create(filepath.Join(dir, "m.safetensors"), Contents{Copies: []Tensor{tensor}}))
	must(0, errors.Join(w.Close(), w.Close(), (*Writer)(nil).Close(), (*File)(nil).Close()))
	var none context.Context
	wantError(t, w.Copy(none, "a"), "context is nil")
	wantError(t, w.Copy(t.Context(), "a"), "closed")
	wantError(t, w.Commit(), "m.safetensors")
	if left := must(os.ReadDir(dir)); len(left) != 0 {
		t.Errorf("left %v", left)
	}
}

func TestNilFileAndWriterHoldNothing(t *testing.T) {
	var f *File
	var w *Writer
	if len(f.Paths())+len(f.Metadata())+len(f.Tensors())+len(w.Parts()) != 0 {
		t.Error("nil has contents")
	}
	_, err := f.Tensor("")
	for i, err := range []error{err, w.Write("", 0, ramp(1, 1)), w.Copy(t.Context(), ""), w.Commit(), new(Writer).Commit()} {
		if !errors.Is(err, lowp.ErrOption) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}
