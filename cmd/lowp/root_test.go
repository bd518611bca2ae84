package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
)

func TestVersionAndUsage(t *testing.T) {
	if out := mustRun(t, "--version"); !strings.HasPrefix(out, "lowp version ") {
		t.Errorf("--version printed %q", out)
	}
	mustFail(t, `unknown flag: --a\x1bb`, "--a\x1bb")
}

func TestMatrixArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	want := []float32{1, 2, 3, 4, 5, 6}
	for path, arg := range map[string]string{
		"a.bin": "a.bin:F32:2x3", "a.npy": "a.npy", "a.safetensors": "a.safetensors:x", "b.safetensors": "b.safetensors",
	} {
		saveMatrix(t, path, lowp.MatrixOf(2, 3, want))
		if got, err := lowp.Elements[float32](loadMatrix(t, arg)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s holds %v, %v", arg, got, err)
		}
	}
}
