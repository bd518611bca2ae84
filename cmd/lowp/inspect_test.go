package main

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/lowp/lowp"
)

func wantLines(t *testing.T, out string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), line) {
			t.Errorf("%q is not in\n%s", line, out)
		}
	}
}

func TestInspectTypes(t *testing.T) {
	wantLines(t, mustRun(t, "inspect", "E2M1"), "max 0x7 0 11 1 6 normal", "0x9 1 00 1 -0.5 subnormal")
	wantLines(t, mustRun(t, "inspect", "e4m3", "-0.3"), "inexact", "next up 0xA9 1 0101 001 -0.28125", "result 0xAA 1 0101 010 -0.3125", "next down 0xAB")
	wantLines(t, mustRun(t, "inspect", "e4m3", "500", "--saturate", "--json"), `"overflow"`, `"value": 448`, `"decimal": "448"`)
	wantLines(t, mustRun(t, "inspect", "e5m2", "0x7C", "--json"), `"value": "+Inf"`, `"value": 57344`)
	wantLines(t, mustRun(t, "inspect", "e4m3", "--saturate", "-500"), "result 0xFE")
	wantLines(t, mustRun(t, "inspect", "u64", "0xFFFFFFFFFFFFFFFF", "--json"), `"decimal": "18446744073709551615"`)
	for _, typ := range lowp.Types() {
		mustRun(t, "inspect", typ.String(), "--json")
		mustRun(t, "inspect", typ.String(), "1")
	}
	mustFail(t, "not a code of 4 bits", "inspect", "e2m1", "0x10")
	mustFail(t, "needs a tensor", "inspect", "e2m1", "--compare")
}

func TestInspectFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	saveModel(t, "m.safetensors", map[string][2]int{"w": {4, 64}, "evil\x1b[2J\n": {1, 2}})
	for _, out := range []string{mustRun(t, words("quantize m.safetensors --to mxfp4 -o q.safetensors")...), mustRun(t, "inspect", "q.safetensors")} {
		wantLines(t, out, `evil\x1b[2J\n 1x2`, "w 4x64", "mxfp4", "136 B")
	}
	saveMatrix(t, "x.npy", lowp.MatrixOf(1, 4, []float32{-1, 7, float32(math.NaN()), float32(math.Inf(1))}))
	wantLines(t, mustRun(t, "inspect", "x.npy"), "min -1, max 7, mean 3, rms 5; zeros 0, NaN 1, infinite 1")
	wantLines(t, mustRun(t, "inspect", "x.npy", "--to", "nvfp4"), "cannot hold")

	// Under floor, 7 clips to 6; with the next scale up it rounds to 8.
	saveMatrix(t, "x.npy", lowp.MatrixOf(1, 2, []float32{7, 0}))
	wantLines(t, mustRun(t, "inspect", "x.npy", "--compare"), "mxfp4 1x32 floor 2 B 16.90 dB 50%", "mxfp4 1x32 rceil 2 B 16.90 dB 0%", "scaled-e4m3 1xwhole")

	header := `{"p.weight_packed":{"dtype":"U8","shape":[0,16],"data_offsets":[0,0]}}`
	writeFile(t, "bad.safetensors", append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
	mustFail(t, `bad.safetensors:p.weight: its scales, "p.weight_scale", are missing`, "inspect", "bad.safetensors")
}

func TestInspectSumsExtremeValues(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, unit := range []float64{0x1p1021, 1, 0x1p-1070} {
		saveMatrix(t, "x.npy", lowp.MatrixOf(1, 4, []float64{-unit, unit, 7 * unit, 7 * unit}))
		s := runJSON[struct{ Stats struct{ Mean, RMS float64 } }](t, "inspect", "x.npy").Stats
		if s.Mean != 3.5*unit || s.RMS != 5*unit {
			t.Errorf("in units of %g: %+v", unit, s)
		}
	}
}
