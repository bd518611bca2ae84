package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/files/container"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, path string) *tensorio.File {
	src := must(tensorio.Open(path))
	t.Cleanup(func() { must(0, src.Close()) })
	return src
}

// weights grow from row to row, so that no band has the whole tensor's range.
func weights(rows, cols int) lowp.Matrix {
	random, x := rand.New(rand.NewPCG(1, 2)), make([]float32, rows*cols)
	for i := range x {
		x[i] = (random.Float32() - 0.5) * float32(1+i/cols)
	}
	return lowp.MatrixOf(rows, cols, x)
}

func decoded(t *testing.T, path, name string, typ lowp.Type, mode lowp.Mode) []byte {
	return must(must(open(t, path).Tensor(name)).Decode(typ, mx.DequantizeOptions{Mode: mode})).Bytes()
}

func TestBandsGiveWhatOneCallDoes(t *testing.T) {
	const experts, rows, cols = 2, 260, 1030 // several bands to a matrix, and ragged every way
	dir, x := t.TempDir(), weights(experts*rows, cols)
	in, out := filepath.Join(dir, "x.npy"), filepath.Join(dir, "q.safetensors")
	must(0, tensorio.Save(in, "", x, []int{experts, rows, cols}))
	for _, c := range []struct {
		Target
		matrices int // how many have scales of their own
	}{
		{Target{Format: mx.FP4, Options: mx.Options{Rule: mx.Even}}, 1},
		{Target{Format: mx.NVFP4, Options: mx.Options{Recipe: mx.CompressedTensors}}, 1},
		{Target{Format: mx.ScaledE5M2, Options: mx.Options{Block: wholeTensor}}, 1},
		{Target{Format: mx.INT8, Options: mx.Options{Block: wholeTensor}}, 1},
		{Target{Format: mx.ScaledE4M3}, experts},
		{Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: mx.Block{Rows: mx.Whole, Cols: 1}}}, experts},
		{Target{Format: mx.FP8, Options: mx.Options{Block: mx.Block{Rows: 32, Cols: 1}}}, experts},
	} {
		var want []byte
		var loss mx.Loss
		for i, n := 0, x.Rows()/c.matrices; i < c.matrices; i++ {
			q := must(mx.Quantize(x.Sub(i*n, 0, n, cols), c.Format, mx.Options{Rule: c.Rule, Recipe: c.Recipe, Block: c.Block}))
			want = append(want, must(mx.Dequantize(q, lowp.F32, mx.DequantizeOptions{})).Bytes()...)
			loss = loss.Add(must(mx.Measure(q, x.Sub(i*n, 0, n, cols))))
		}
		var done, total int64
		got := must(Quantize(t.Context(), open(t, in), out, c.Target, Options{Progress: func(d, all int64) { done, total = d, all }})).Tensors[0]
		if !bytes.Equal(decoded(t, out, "", lowp.F32, lowp.Mode{}), want) {
			t.Errorf("%+v: the values differ", c.Target)
		}
		if got.loss.Clipped != loss.Clipped || math.Abs(got.loss.SQNR()-loss.SQNR()) > 1e-4 || got.BytesOut != open(t, out).Tensors()[0].Size() {
			t.Errorf("%+v: reported %+v, want %+v", c.Target, got, loss)
		}
		if done != total || total%(4*experts*rows*cols) != 0 {
			t.Errorf("progress ended at %d of %d", done, total)
		}
	}

	mode := lowp.Mode{Rounding: lowp.Stochastic, Seed: 7, Saturate: true}
	must(Dequantize(t.Context(), open(t, in), out, Decoding{Type: lowp.E4M3, Mode: mode}, Options{Workers: 3}))
	if !bytes.Equal(must(tensorio.Load(out, "")).Bytes(), decoded(t, in, "", lowp.E4M3, mode)) {
		t.Error("stochastic rounding depends on the bands")
	}
}

func namesIn(dir string) string {
	var names []string
	for _, e := range must(os.ReadDir(dir)) {
		names = append(names, e.Name())
	}
	return strings.Join(names, " ")
}

func TestFolderRoundTrip(t *testing.T) {
	t.Chdir(t.TempDir())
	must(0, os.Mkdir("in", 0o777))
	for name, data := range map[string]string{"config.json": `{"hidden_size":256}`, "tokenizer.model": "words", "pytorch_model.bin": "stale"} {
		must(0, os.WriteFile("in/"+name, []byte(data), 0o666))
	}
	must(0, tensorio.Save("in/a.safetensors", "up.weight", weights(70, 256), nil))
	must(0, tensorio.Save("in/b.safetensors", "head.weight", weights(4, 256), nil))
	for i, c := range []struct {
		Target
		config, part string
	}{
		{Target{Format: mx.FP6E3M2}, `{"hidden_size":256}`, "up.weight_scale"},
		{Target{Format: mx.FP4, Convention: tensorio.GPTOSS}, `"quant_method":"mxfp4","modules_to_not_convert":["head"]`, "up.weight_blocks"},
		{Target{Format: mx.ScaledE4M3, Options: mx.Options{Block: mx.Block{Rows: 64, Cols: 64}}, Convention: tensorio.DeepSeek}, `"weight_block_size":[64,64]`, "up.weight_scale_inv"},
		{Target{Format: mx.NVFP4, Convention: tensorio.ModelOpt}, `"quant_algo":"W4A16_NVFP4","group_size":16,"ignore":["head"]`, "up.weight_scale_2"},
		{Target{Format: mx.NVFP4, Options: mx.Options{Recipe: mx.CompressedTensors}, Convention: tensorio.CompressedTensors}, `"strategy":"tensor_group"`, "up.weight_global_scale"},
	} {
		q, back := fmt.Sprint("q", i), fmt.Sprint("back", i)
		must(Quantize(t.Context(), open(t, "in"), q, c.Target, Options{Exclude: []string{"head"}}))
		must(Dequantize(t.Context(), open(t, q+"/"+container.IndexName), back, Decoding{Type: lowp.F32}, Options{}))
		compact := func(path string) string { return strings.Join(strings.Fields(string(must(os.ReadFile(path)))), "") }
		for path, want := range map[string]string{
			q + "/config.json": c.config, q + "/" + container.IndexName: `"` + c.part + `":"a.safetensors"`,
			back + "/config.json": `{"hidden_size":256}`, back + "/" + container.IndexName: `"total_size":75776`,
		} {
			if got := compact(path); !strings.Contains(got, want) {
				t.Errorf("%s is %s, without %s", path, got, want)
			}
		}
		if got := namesIn(back); got != "a.safetensors b.safetensors config.json "+container.IndexName+" tokenizer.model" {
			t.Errorf("%s holds %s", back, got)
		}
		if !bytes.Equal(must(tensorio.Load(back, "head.weight")).Bytes(), weights(4, 256).Bytes()) {
			t.Errorf("%s: the excluded tensor changed", back)
		}
		if !bytes.Equal(must(tensorio.Load(back, "up.weight")).Bytes(), decoded(t, q, "up.weight", lowp.F32, lowp.Mode{})) {
			t.Errorf("%s: the values differ", back)
		}
	}
}

func TestFailureMidwayLeavesTheOldOutput(t *testing.T) {
	t.Chdir(t.TempDir())
	to := Target{Format: mx.FP4}
	must(0, tensorio.Save("in.safetensors", "w", weights(1024, 1024), nil))
	must(0, os.WriteFile("out.safetensors", []byte("old"), 0o666))
	for _, out := range []string{"out.safetensors", "folder/"} {
		ctx, interrupt := context.WithCancel(t.Context())
		_, err := Quantize(ctx, open(t, "in.safetensors"), out, to, Options{Workers: 1, Progress: func(_, _ int64) { interrupt() }})
		if interrupt(); !errors.Is(err, context.Canceled) {
			t.Errorf("interrupted: got %v", err)
		}
	}
	shrink := func(_, _ int64) { must(0, os.Truncate("in.safetensors", 1<<20)) }
	if _, err := Quantize(t.Context(), open(t, "in.safetensors"), "out.safetensors", to, Options{Workers: 1, Progress: shrink}); !errors.Is(err, tensorio.ErrMalformed) {
		t.Errorf("truncated: got %v", err)
	}
	if got := namesIn("."); got != "in.safetensors out.safetensors" || !slices.Equal(must(os.ReadFile("out.safetensors")), []byte("old")) {
		t.Errorf("the folder holds %s", got)
	}
}

func TestNoInputIsOverwritten(t *testing.T) {
	t.Chdir(t.TempDir())
	must(0, os.Mkdir("ck", 0o777))
	must(0, tensorio.Save("ck/a.safetensors", "l.weight", weights(2, 32), nil))
	must(0, os.WriteFile("ck/config.json", []byte("{}"), 0o666))
	must(0, os.WriteFile("ck/"+container.IndexName, []byte(`{"weight_map":{"l.weight":"a.safetensors"}}`), 0o666))
	for _, in := range []string{"ck", "ck/" + container.IndexName, "ck/a.safetensors"} {
		src := open(t, in)
		for _, out := range []string{"ck/config.json", "ck/../ck/" + container.IndexName, "ck/a.safetensors"} {
			_, decoding := DequantizeTensor(t.Context(), src, src.Tensors()[0], out, Decoding{}, Options{})
			_, scales := QuantizeTensor(t.Context(), src, src.Tensors()[0], "q.bin", Target{Format: mx.FP4, ScalesPath: out}, Options{})
			for _, err := range []error{decoding, scales} {
				if !strings.Contains(fmt.Sprint(err), "same file as an input") {
					t.Errorf("%s to %s: got %v", in, out, err)
				}
			}
		}
	}
}

func TestLongRowsGoInPieces(t *testing.T) {
	t.Chdir(t.TempDir())
	const cols = 4*bandElements + 35
	x := weights(1, cols)
	must(0, tensorio.Save("x.npy", "", x, []int{cols}))
	for _, to := range []Target{
		{Format: mx.NVFP4},
		{Format: mx.FP8, Options: mx.Options{Block: mx.Block{Rows: 1, Cols: 35}, Rounding: lowp.Stochastic}},
		{Format: mx.ScaledE4M3},
		{Format: mx.ScaledE4M3, Options: mx.Options{Block: perRow}},
		{Format: mx.ScaledE4M3, Options: mx.Options{Block: wholeTensor}},
	} {
		var steps int
		opt := Options{Progress: func(_, _ int64) { steps++ }}
		must(Quantize(t.Context(), open(t, "x.npy"), "q.safetensors", to, opt))
		must(Dequantize(t.Context(), open(t, "q.safetensors"), "y.npy", Decoding{}, opt))
		want := must(mx.Dequantize(must(mx.Quantize(x, to.Format, to.Options)), lowp.F32, mx.DequantizeOptions{}))
		if !bytes.Equal(must(tensorio.Load("y.npy", "")).Bytes(), want.Bytes()) || steps < 10 {
			t.Errorf("%+v: the values differ, or %d pieces are too few", to, steps)
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(Summarize(t.Context(), open(t, "x.npy").Tensors()[0], Options{}))
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 8*cols {
		t.Errorf("summarising allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

// Every other producer's checkpoint decodes to a folder that has the values and no trace of the quantisation.
func TestOtherProducersFolders(t *testing.T) {
	for _, row := range vectors.Table(t, "checkpoints/cases.tsv") {
		t.Run(filepath.Dir(row["expected"]), func(t *testing.T) {
			path, name, _ := strings.Cut(row["argument"], ":")
			if strings.HasSuffix(path, ".safetensors") {
				path = filepath.Dir(path)
			}
			out := t.TempDir()
			must(Dequantize(t.Context(), open(t, vectors.Path(t, "checkpoints/"+path)), out, Decoding{}, Options{}))
			want := vectors.Values[float32](t, "checkpoints/"+row["expected"])
			if got := must(lowp.Elements[float32](must(tensorio.Load(out, name)))); !slices.Equal(got, want) {
				t.Error("the values differ")
			}
			back := open(t, out)
			left := fmt.Sprint(must(fs.Glob(os.DirFS(out), "*.json")), back.Metadata(), back.Err())
			for _, tensor := range back.Tensors() {
				left += " " + tensor.Name() + " " + tensor.StoredAs()
			}
			for _, file := range []string{"config.json", "params.json"} {
				text, _ := os.ReadFile(filepath.Join(out, file))
				left += string(text)
			}
			if regexp.MustCompile(`quant|scale|F8_|[UI]8|expert_dtype`).MatchString(left) {
				t.Errorf("left %s", left)
			}
		})
	}
	for _, name := range []string{"bnb-nf4", "mlx-affine"} { // decoded or refused, but never copied
		r, err := Dequantize(t.Context(), open(t, vectors.Path(t, "checkpoints/integer/"+name)), t.TempDir(), Decoding{}, Options{})
		if !errors.Is(err, lowp.ErrUnsupported) && (err != nil || lastNames(r, Copied) != "") {
			t.Errorf("%s: got %+v, %v", name, r, err)
		}
	}
}
