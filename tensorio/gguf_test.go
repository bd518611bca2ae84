package tensorio

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

func padTo64(p []byte) []byte { return le(p, make([]byte, -len(p)&63)) }

// The source has keys of several types, an alignment of 64, and tensors that lowp cannot decode.
func ggufSource(t *testing.T) (file *File, keys [][]byte, data []byte) {
	keys = [][]byte{
		le("general.architecture", uint32(8), "llama"), le(alignmentKey, uint32(4), uint32(64)), le("general.file_type", uint32(4), uint32(1)),
		le("tokens", uint32(9), uint32(8), uint64(2), "a", "b\xff"), le("epsilon", uint32(6), float32(1e-5)), le(splitCountKey, uint32(2), uint16(1)),
	}
	data = table(1, 128+64, func(_, j int) byte { return byte(j) })
	clear(data[66:128])
	header := le([]byte("GGUF"), uint32(3), uint64(3), uint64(len(keys)), bytes.Join(keys, nil),
		ggufTensor("a.weight", 0, 0, 0), ggufTensor("iq2", 16, 0, 256), ggufTensor("future", 999, 128, 7, 3))
	return open(t, fileOf(t, "in.gguf", le(padTo64(header), data))), keys, data
}

func TestWrittenGGUFBytes(t *testing.T) {
	source, keys, data := ggufSource(t)
	path := filepath.Join(t.TempDir(), "out.gguf")
	w := must(Create(path, Contents{
		Source: source, Metadata: map[string]string{"note": "new"},
		Copies: source.Tensors()[1:], Entries: []Entry{
			{Name: "e.weight", Shape: []int{2, 1, 64}, Format: mx.NVFP4, Convention: GGML},
			{Name: "a.weight", Shape: []int{2, 32}, Format: mx.FP4, Convention: GGML},
		},
	}))
	nvfp4 := mx.Wrap(lowp.MatrixOfBytes(lowp.E2M1x2, 2, 64, pairsOf(2, 64)), lowp.MatrixOfBytes(lowp.E4M3, 2, 4, table(2, 4, e4m3Scale)), mx.NVFP4.Block())
	mxfp4 := mx.Wrap(lowp.MatrixOfBytes(lowp.E2M1x2, 2, 32, pairsOf(2, 32)), lowp.MatrixOfBytes(lowp.E8M0, 2, 1, table(2, 1, e8m0Scale)), mx.FP4.Block())
	wantError(t, w.WritePiece(t.Context(), "e.weight", 0, 0, nvfp4.Sub(0, 0, 1, 16)), "cuts a byte or a block")
	must(0, errors.Join(w.Write("a.weight", 0, mxfp4), w.Write("e.weight", 1, nvfp4.Sub(1, 0, 1, 64).WithGlobal(5)), w.Write("e.weight", 0, nvfp4.Sub(0, 0, 1, 64).WithGlobal(3)),
		w.Copy(t.Context(), "iq2"), w.Copy(t.Context(), "future"), w.Commit()))

	// A run of n bytes has element j in the low nibble of byte j, and element j+n in the high one.
	run := func(row, first, n int) []byte {
		return table(1, n, func(_, j int) byte { return nibbleAt(row, first+j) | nibbleAt(row, first+n+j)<<4 })
	}
	var mxBlocks, nvBlocks []byte
	for row := range 2 {
		mxBlocks = le(mxBlocks, e8m0Scale(row, 0), run(row, 0, 16))
		nvBlocks = le(nvBlocks, table(1, 4, func(_, j int) byte { return e4m3Scale(row, j) }), run(row, 0, 8), run(row, 16, 8), run(row, 32, 8), run(row, 48, 8))
	}
	header := le([]byte("GGUF"), uint32(3), uint64(5), uint64(7),
		keys[0], keys[1], le("general.file_type", uint32(4), uint32(39)), keys[3], keys[4],
		le("general.quantization_version", uint32(4), uint32(2)), le("note", uint32(8), "new"),
		ggufTensor("a.weight", 39, 0, 32, 2), ggufTensor("iq2", 16, 64, 256), ggufTensor("future", 999, 192, 7, 3),
		ggufTensor("e.weight", 40, 256, 64, 1, 2), ggufTensor("e.scale", 0, 384, 2))
	want := le(padTo64(header), padTo64(mxBlocks), data, padTo64(nvBlocks), padTo64(le([]float32{3, 5})))
	if got := must(os.ReadFile(path)); !bytes.Equal(got, want) {
		t.Errorf("got\n%q, want\n%q", got, want)
	}
}

func TestPiecesOfAGGUFRowGoToTheirPlaces(t *testing.T) {
	source, _, _ := ggufSource(t)
	path := filepath.Join(t.TempDir(), "out.gguf")
	w := must(Create(path, Contents{Source: source, Entries: []Entry{{Name: "a.weight", Shape: []int{2, 96}, Format: mx.FP4, Convention: GGML}}}))
	q := mx.Wrap(lowp.MatrixOfBytes(lowp.E2M1x2, 2, 96, pairsOf(2, 96)), lowp.MatrixOfBytes(lowp.E8M0, 2, 3, table(2, 3, e8m0Scale)), mx.FP4.Block())
	for row := range 2 {
		must(0, errors.Join(w.WritePiece(t.Context(), "a.weight", row, 32, q.Sub(row, 32, 1, 64)), w.WritePiece(t.Context(), "a.weight", row, 0, q.Sub(row, 0, 1, 32))))
	}
	must(0, w.Commit())
	wantBits(t, values(t, must(open(t, path).Tensor("a.weight"))), weightOf(2, 96, 1, 32, 1))
}

func TestGGUFWriterRefuses(t *testing.T) {
	source, _, _ := ggufSource(t)
	dir := t.TempDir()
	path := filepath.Join(dir, "out.gguf")
	nvfp4 := Entry{Name: "a.weight", Shape: []int{1, 64}, Format: mx.NVFP4, Convention: GGML}
	for cause, entries := range map[string][]Entry{
		"whole blocks of 64":     {{Name: "a.weight", Shape: []int{1, 32}, Format: mx.NVFP4, Convention: GGML}},
		"holds MXFP4 and NVFP4":  {{Shape: []int{1, 32}, Format: mx.FP8, Convention: GGML}},
		"they have no other":     {{Shape: []int{1, 32}, Format: mx.FP4}},
		"has no type for e4m3":   {{Type: lowp.E4M3}},
		"only a tensor named":    {{Name: "a", Shape: []int{1, 64}, Format: mx.NVFP4, Convention: GGML}},
		`be named "a.scale"`:     {nvfp4, {Name: "a.scale", Type: lowp.F32}},
		"can leave out a global": {{Shape: []int{1, 64}, Format: mx.NVFP4, SingleLevel: true}},
	} {
		_, err := Create(path, Contents{Source: source, Entries: entries})
		wantError(t, err, cause)
	}
	_, err := Create(path, Contents{Source: source, Metadata: map[string]string{alignmentKey: "8"}})
	wantError(t, err, "cannot be set")
	_, err = Create(filepath.Join(dir, "out.safetensors"), Contents{Entries: []Entry{nvfp4}})
	wantError(t, err, "that of .gguf files")

	nvfp4.SingleLevel = true
	w := must(Create(path, Contents{Source: source, Entries: []Entry{nvfp4}}))
	q := must(mx.New(mx.NVFP4, 1, 64, mx.Block{}))
	wantError(t, w.Write("a.weight", 0, q.WithGlobal(2)), "single-level")
	q.Scales().Bytes()[2] = 0x7F
	wantError(t, errors.Join(w.Write("a.weight", 0, q), w.Commit()), "NaN", "not all")
	if left := must(os.ReadDir(dir)); len(left) != 0 {
		t.Errorf("left %v", left)
	}
}

func TestGGUFTypesThatAreOnlyListed(t *testing.T) {
	file := open(t, fileOf(t, "m.gguf", ggufOf(nil, [][]byte{ggufTensor("a", 41, 0, 128), ggufTensor("b", 42, 32, 64), ggufTensor("c", 16, 64, 256)}, make([]byte, 130))))
	for i, name := range []string{"Q1_0", "Q2_0", "IQ2_XXS"} {
		if wantError(t, file.Tensors()[i].Err(), name); !errors.Is(file.Tensors()[i].Err(), lowp.ErrUnsupported) || file.Err() != nil {
			t.Errorf("%s: %v", name, file.Err())
		}
	}
}

// testdata/ggml.gguf has random blocks of each type, and beside each what Python's gguf decodes them to.
func TestGGUFTypesDecodeToTheReferenceBits(t *testing.T) { checkGGMLTypes(t, "testdata/ggml.gguf") }

func checkGGMLTypes(t *testing.T, path string) {
	file := open(t, path)
	for _, kind := range ggmlTypes {
		if kind.decode == nil {
			continue
		}
		t.Run(kind.name, func(t *testing.T) {
			tensor, want := must(file.Tensor(kind.name)), values(t, must(file.Tensor(kind.name+".expected")))
			if got := fmt.Sprint(tensor.Encoding(), tensor.Type(), tensor.Convention()); got != fmt.Sprint(kind.name, lowp.F32, GGML) {
				t.Errorf("it is %s", got)
			}
			knownCase{kind.name, path, kind.name, want}.check(t)
			wantBits(t, values(t, must(tensor.Piece(1, 5, 20))), want[tensor.Cols()+5:][:20])
		})
	}
}
