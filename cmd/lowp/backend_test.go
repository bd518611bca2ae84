package main

import (
	"path/filepath"
	"testing"

	"github.com/lowp/lowp"
)

func TestGemmOnEachBackend(t *testing.T) {
	a, d := filepath.Join(t.TempDir(), "a.npy"), filepath.Join(t.TempDir(), "d.npy")
	saveMatrix(t, a, lowp.MatrixOf(1, 2, []float32{3, 4}))
	mustFail(t, `back end "tpu" is none of`, "gemm", a, a, "--backend", "tpu", "-o", d)
	for name, open := range backends {
		args := []string{"gemm", a, a, "--trans-b", "--backend", name, "-o", d}
		b, err := open()
		if err != nil {
			mustFail(t, name+": back end unavailable", args...)
			continue
		}
		r := runJSON[struct{ Backend string }](t, args...)
		if got, err := loadMatrix(t, d).At(0, 0); got != 25 || r.Backend != name || err != nil || b.Close() != nil {
			t.Errorf("%s: got %v from %q (%v), want 25", name, got, r.Backend, err)
		}
	}
}

func TestBenchOnADeviceTakesOnlyCases(t *testing.T) {
	mustFail(t, "takes only --case", "bench", "--backend", "cuda", "--workers", "4")
	mustFail(t, "takes only --case", "bench", "--backend", "cuda", "a.npy", "b.npy")
}

func TestBenchOnAMX(t *testing.T) {
	mustFail(t, "neither files nor --to", "bench", "--backend", "amx", "--to", "mxfp4")
	args := []string{"bench", "--backend", "amx", "--case", "gemm-bf16", "--shape", "64x64x64"}
	if _, err := backends[amxBackend](); err != nil {
		mustFail(t, "amx: back end unavailable", args...)
	} else if r := runJSON[benchCasesReport](t, args...); r.Backend != amxBackend || len(r.Cases) != 1 {
		t.Errorf("got %+v, want one case on amx", r)
	}
}
