package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	wire "github.com/lowp/lowp/internal/files/report"
	"github.com/lowp/lowp/internal/testing/vectors"
)

// captured returns the arguments for A, B and D of a cuBLASLt product, and moves to an empty folder.
func captured(t *testing.T) (a, b, d string) {
	stem, err := filepath.Abs("../../gemm/testdata/h100/e4m3_cublaslt")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	for _, letter := range []string{"a", "b", "d"} {
		writeFile(t, letter+".bin", readFile(t, stem+"."+letter+".bin"))
	}
	return "a.bin:e4m3:32x1024", "b.bin:e4m3:32x1024", "d.bin:f32:32x32"
}

func TestGemmChipFlags(t *testing.T) {
	a, b, _ := captured(t)
	args := func(flags string) []string {
		return append([]string{"gemm", a, b, "--trans-b", "-o", "out.bin"}, strings.Fields(flags)...)
	}
	for flags, same := range map[string]bool{
		"--accumulate h100 --promote 128":                                             true,
		"--accumulate h100,promote=128":                                               true,
		"--accumulate h100 --split-k 9 --split-align 128":                             true,
		"--accumulate h100,promote=128 --promote 0":                                   false,
		"--accumulate h100 --c-after":                                                 false,
		"--accumulate aligned,products=32,align-bits=13,result-bits=13 --promote 128": true,
	} {
		mustRun(t, args(flags)...)
		if bytes.Equal(readFile(t, "out.bin"), readFile(t, "d.bin")) != same {
			t.Errorf("%s: equal to the capture is %v", flags, !same)
		}
	}
	mustFail(t, "--promote needs a chip", args("--promote 128")...)
	mustFail(t, "not a multiple of the 32", args("--accumulate h100 --promote 100")...)
	mustFail(t, "a100 cannot multiply e4m3 by e4m3", args("--accumulate a100")...)
}

func TestIdentify(t *testing.T) {
	a, b, d := captured(t)
	r := runJSON[wire.Identification](t, "identify", a, b, d, "--trans-b")
	if r.Ambiguous != (len(r.Matches) > 1) || r.Matches[0].Accumulate != "h100,promote=128" || r.Matches[0].Matched != 1024 || !r.Matches[0].Chips[0].Confirmed {
		t.Errorf("got %+v", r)
	}

	if out := mustRun(t, "identify", a, b, d, "--trans-b"); !strings.Contains(out, "All use the unit of h100") {
		t.Error(out)
	}

	data := readFile(t, "d.bin")
	data[4*(2*32+5)+3] = 0x48
	writeFile(t, "d.bin", data)
	got := run(t, "identify", a, b, d, "--trans-b")
	for _, want := range []string{"None reproduces", "1023/1024", "outside the bound", "worst at (2, 5)"} {
		if got.status != exitMismatch || !strings.Contains(got.stdout, want) {
			t.Errorf("status %d and no %q in\n%s", got.status, want, got.stdout)
		}
	}
	mustFail(t, "bad shape", "identify", a, b, "d.bin:f32:16x64", "--trans-b")
}

func TestIdentifyAdmitsAmbiguity(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "zeros.bin", make([]byte, 64))
	writeFile(t, "d.bin", make([]byte, 4))
	const zeros = "zeros.bin:f16:1x32"
	if out := mustRun(t, "identify", zeros, zeros, "d.bin:f32:1x1", "--trans-b"); !strings.Contains(out, "cannot tell them apart") {
		t.Error(out)
	}
}

func TestIdentifyReproducesRealKernels(t *testing.T) {
	special := map[string]string{
		"triton_dot_scaled":        "h100,widen=bf16,scales=decoded",
		"triton_fp8_m16":           "h100,widen=f16,interleave",
		"scaled_mm_rows_fast0_f32": "h100,promote=128,scales=b-first",
		"triton_tiles":             "h100,promote=128,scales=a-first",
	}
	rows := vectors.Table(t, "kernels/cases.tsv")
	t.Chdir(vectors.Path(t, "kernels"))
	for _, row := range rows {
		r := runJSON[wire.Identification](t, words("identify "+row["arguments"])...)
		if got := r.Matches[0]; got.Matched != r.Outputs || special[row["# name"]] != "" && got.Accumulate != special[row["# name"]] {
			t.Errorf("%s: got %+v", row["# name"], got)
		}
		delete(special, row["# name"])
	}
	if len(special) > 0 {
		t.Errorf("there were no captures for %v", special)
	}
}

func TestIdentifyReproducesFreshKernels(t *testing.T) {
	dir := os.Getenv("LOWP_KERNELS")
	if dir == "" {
		t.Skip("LOWP_KERNELS does not name a folder made by gemm/testdata/kernels.py")
	}
	t.Setenv("LOWP_VECTORS", dir)
	rows := vectors.Table(t, "cases.tsv")
	t.Chdir(dir)
	for _, row := range rows {
		t.Run(row["# name"], func(t *testing.T) {
			r := runJSON[wire.Identification](t, words("identify "+row["arguments"])...)
			t.Logf("%s gives %d of %d outputs", r.Matches[0].Accumulate, r.Matches[0].Matched, r.Outputs)
		})
	}
}
