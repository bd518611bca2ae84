package tensorio

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/mx"
)

// python runs a script of testdata, and skips the test if it finds its library missing.
func python(t *testing.T, script string, args ...string) {
	interpreter := os.Getenv("LOWP_PYTHON")
	if interpreter == "" {
		t.Skip("set LOWP_PYTHON to an interpreter with torch, safetensors, gguf and the libraries that testdata/producers.py names")
	}
	cmd := exec.CommandContext(t.Context(), interpreter, append([]string{must(filepath.Abs("testdata/" + script))}, args...)...)
	cmd.Dir = t.TempDir() // for the logs that some libraries leave
	output, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 77 {
		t.Skip("it is not installed")
	} else if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestPythonProducersFilesDecodeToTheirOwnValues(t *testing.T) {
	for _, library := range []string{"llmcompressor", "modelopt", "torchao", "mlx", "comfy_kitchen", "optimum", "bitsandbytes"} {
		t.Run(library, func(t *testing.T) {
			dir := t.TempDir()
			python(t, "producers.py", library, dir)
			for _, e := range must(os.ReadDir(dir)) {
				if e.IsDir() && e.Name()[0] != '.' {
					t.Run(e.Name(), func(t *testing.T) { checkProduced(t, filepath.Join(dir, e.Name())) })
				}
			}
		})
	}
}

func checkProduced(t *testing.T, dir string) {
	file := open(t, dir)
	if _, err := os.Stat(dir + ".safetensors"); err != nil {
		if t.Log(file.Err()); !errors.Is(file.Err(), lowp.ErrUnsupported) {
			t.Error("it is not refused")
		}
		return
	}
	if err := file.Err(); err != nil {
		t.Fatal(err)
	}
	var total int
	for _, expected := range open(t, dir+".safetensors").Tensors() {
		tensor := must(file.Tensor(expected.Name()))
		got, want := valuesOf(must(tensor.Decode(expected.Type(), mx.DequantizeOptions{}))), values(t, expected)
		if tensor.Format() == 0 || len(got) != len(want) {
			t.Fatalf("%v is %v %v", tensor, tensor.Type(), tensor.Shape())
		}
		for i := range got {
			if got[i] != want[i] {
				t.Fatalf("%v: value %d is %v, want %v", tensor, i, got[i], want[i])
			}
		}
		total += len(got)
	}
	if t.Logf("%d values are equal", total); total == 0 {
		t.Error("nothing was compared")
	}
}

func TestPythonGGUFDecodesRandomBlocksAlike(t *testing.T) {
	path := filepath.Join(t.TempDir(), "random.gguf")
	python(t, "ggml.py", path, "8", "512")
	checkGGMLTypes(t, path)
}
