package tensorio

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// saveAlong writes a plain FP8 weight and a float32 of the given name.
func saveAlong(t *testing.T, sibling string) string {
	path := filepath.Join(t.TempDir(), "own.safetensors")
	w := must(Create(path, Contents{Entries: []Entry{{Name: "l.weight", Shape: []int{2, 8}, Type: lowp.E4M3}, {Name: sibling, Shape: []int{3}, Type: lowp.F32}}}))
	must(0, errors.Join(w.Write("l.weight", 0, lowp.MatrixOfBytes(lowp.E4M3, 2, 8, table(2, 8, e4m3At))), w.Write(sibling, 0, ramp(1, 3)), w.Commit()))
	return path
}

func TestWhatLowpWritesOpensWhole(t *testing.T) {
	for sibling, c := range map[string]struct {
		marked   bool // with lowp's key, without which the bytes would be the safetensors library's too
		warnings int
	}{
		"l.bias": {false, 0}, "l.weight_gain": {false, 1}, "l.gamma": {true, 1},
		"l.scale_weight": {true, 1}, // ComfyUI's name, but not its shape
	} {
		file := open(t, saveAlong(t, sibling))
		if marked := file.headers[0].record != ""; file.Err() != nil || len(file.Tensors()) != 2 || len(file.Warnings()) != c.warnings || marked != c.marked {
			t.Errorf("%s: %v in %v, with the warnings %q; marked is %v", sibling, file.Err(), file.Tensors(), file.Warnings(), marked)
		}
		wantBits(t, values(t, must(file.Tensor("l.weight"))), table(2, 8, elementAt))
	}
}

func TestAConfigurationBesideLowpsFileIsNotItsOwn(t *testing.T) {
	path := saveAlong(t, "m.bias")
	for _, text := range []string{`{"quantization_config": {"quant_method": "acme"}}`, `{"cut short`} {
		must(0, os.WriteFile(filepath.Join(filepath.Dir(path), "config.json"), []byte(text), 0o666))
		if err := open(t, path).Err(); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestOtherProgramsFilesDoNotPassForLowps(t *testing.T) {
	padded := func(header string, data int) []byte {
		return le(header+"        "[:-len(header)&7], make([]byte, data))
	}
	const weight, gain = `"l.weight":{"dtype":"F8_E4M3","shape":[2,2],"data_offsets":`, `"l.weight_gain":{"dtype":"F32","shape":[],"data_offsets":`
	for writer, data := range map[string][]byte{
		"the safetensors library": padded("{"+gain+"[0,4]},"+weight+"[4,8]}}", 8),
		"the same as lowp":        padded(`{"l.gain":{"dtype":"F32","shape":[],"data_offsets":[0,4]},`+weight+"[4,8]}}", 8),
		"sorted by name":          padded("{"+weight+"[0,4]},"+gain+"[4,8]}}", 8),
		"with spaces":             padded("{"+weight+"[4,8]}, "+gain+"[0,4]}}", 8),
	} {
		err := open(t, fileOf(t, "m.safetensors", data)).Err()
		if !errors.Is(err, lowp.ErrUnsupported) || strings.Contains(err.Error(), "Tensor.As") != (writer == "the same as lowp") {
			t.Errorf("%s: got %v", writer, err)
		}
	}
	mixed := folderOf(t, map[string][]byte{
		"a.safetensors": must(os.ReadFile(saveAlong(t, "l.weight_gain"))),
		"b.safetensors": safetensorsOf("", fp8Codes("m.weight"), scalar("m.weight_gain", 2)),
	})
	wantError(t, must(open(t, mixed).Tensor("m.weight")).Err(), "m.weight_gain")
}

func TestACopyOfARefusedWeightIsNotLowpsOwn(t *testing.T) {
	for _, sibling := range []stored{scalar("l.weight_gain", 2), floatScales("l.scale_weight", 1, 3, 3)} {
		source := open(t, modelOf(fp8Codes("l.weight"), sibling).write(t))
		path := filepath.Join(t.TempDir(), "copy.safetensors")
		w := must(Create(path, Contents{Copies: source.Tensors()}))
		for _, tensor := range source.Tensors() {
			must(0, w.Copy(t.Context(), tensor.Name()))
		}
		must(0, w.Commit())
		if open(t, path).Err() == nil || copyOf(t, source.Tensors()[0]).Err() == nil {
			t.Errorf("beside %s, a copy can be read", sibling.name)
		}
	}
}

// zeros writes a file of the entries, all of whose bytes are zero.
func zeros(t *testing.T, metadata map[string]string, entries ...Entry) string {
	path := filepath.Join(t.TempDir(), "own.safetensors")
	w := must(Create(path, Contents{Entries: entries, Metadata: metadata}))
	for _, e := range entries {
		rows, cols := flatten(e.Shape)
		if e.scaled() {
			must(0, w.Write(e.Name, 0, must(mx.New(e.Format, rows, cols, e.block()))))
		} else {
			must(0, w.Write(e.Name, 0, must(lowp.NewMatrix(e.Type, rows, cols))))
		}
	}
	must(0, w.Commit())
	return path
}

func TestNamesThatOtherProgramsUseAreFreeInLowpsFiles(t *testing.T) {
	plain := func(name string, typ lowp.Type) Entry { return Entry{Name: name, Shape: []int{2, 32}, Type: typ} }
	scaled := func(name string, c Convention) Entry {
		return Entry{Name: name, Shape: []int{2, 32}, Format: mx.ScaledE4M3, Block: wholeTensor, Convention: c}
	}
	for _, entries := range [][]Entry{
		{plain("l.qweight", lowp.U8), plain("l.weight", lowp.BF16)},
		{plain("l._weight_qdata", lowp.F32), plain("m.bias", lowp.F32)},
		{plain("l.weight", lowp.E4M3), plain("l.weight_weight_scale", lowp.U16)},
		{plain("l.w", lowp.E4M3), scaled("l.w_weight", Native)}, // whose scale has the name of one for l.w
		{scaled("l.weight", CompressedTensors), plain("l.mul_scale", lowp.F32)},
	} {
		file := open(t, zeros(t, nil, entries...))
		for _, e := range entries {
			if x, err := file.Tensor(e.Name); errors.Join(file.Err(), err, x.Err()) != nil || x.Format() != e.Format || len(file.Tensors()) != 2 {
				t.Errorf("%s is %v among %v: %v", e.Name, x.Format(), file.Tensors(), errors.Join(file.Err(), err, x.Err()))
			}
		}
	}
}

// The first release's Save wrote such files, with no key of lowp's.
func TestALoneArrayOpensUnderAnyName(t *testing.T) {
	for _, name := range []string{"qweight", "l.qweight", "l._weight_qdata", "l.scale_weight"} {
		path := zeros(t, nil, Entry{Name: name, Shape: []int{2, 8}, Type: lowp.U8})
		if _, err := Load(path, name); err != nil || open(t, path).headers[0].record != "" {
			t.Errorf("%s is marked, or gives %v", name, err)
		}
	}
}

func TestCodesBesideTheirPlainWeightAreRefusedAlone(t *testing.T) {
	file := open(t, fileOf(t, "m.safetensors", safetensorsOf("", stored{"l.qweight", "I32", "1", make([]byte, 4)}, scalar("l.weight", 2))))
	wantError(t, must(file.Tensor("l.qweight")).Err(), "another form")
	if err := must(file.Tensor("l.weight")).Err(); err != nil || file.Err() == nil {
		t.Errorf("the plain weight gives %v, and the file %v", err, file.Err())
	}
}

// The first release copied a marked weight without knowing that, and marked the file as lowp's.
func TestAMarkedWeightWithScalesIsNeverTakenForBareCodes(t *testing.T) {
	path := zeros(t, map[string]string{comfyKey: `{"layers": {"l": {"format": "float8_e4m3fn", "convrot": true}}}`},
		Entry{Name: "l.weight", Shape: []int{2, 8}, Type: lowp.E4M3}, Entry{Name: "l.weight_scale", Type: lowp.F32})
	wantError(t, must(open(t, path).Tensor("l.weight")).Err(), "convrot")
}
