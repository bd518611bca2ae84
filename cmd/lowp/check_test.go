package main

import (
	"os"
	"strings"
	"testing"
)

func TestCheckTakesWhatGemmMakesOfACase(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, flags := range []string{
		"-m 20 -n 24 -k 96 --type nvfp4 --recipe compressed-tensors --trans-b --a-scale-layout 128x4 --out-layout nz-acc --beta 2 --bias --fill probe --poison",
		"--groups 5,5,12 --group-align 4 -n 8 -k 64 --type mxfp4 --b-scale-layout scale-nn --bias --fill probe --poison",
		"--batch 3 -m 4 -n 5 -k 33 --type e2m1 --out-type bf16 --fill probe",
		"--group-counts 2,0,3 --group-stride 4 -n 8 -k 64 --type i8 --bias --row-scale --col-scale --zero-point --out-type i8 --epilogue packed-scale",
		"-m 4 -n 6 -k 64 --a-type u8 --b-type i4 --out-type i32 --bias",
	} {
		mustRun(t, words("golden matmul -o case "+flags)...)
		mustRun(t, words("gemm case -o got.bin")...)
		mustRun(t, words("gemm case -o got.safetensors")...)
		for _, got := range []string{"got.bin", "got.safetensors"} {
			if out := mustRun(t, "check", "case", got); !strings.HasPrefix(out, "PASS (exact)") {
				t.Errorf("%s: %s: %s", flags, got, out)
			}
		}
	}
	mustFail(t, "--trans-b cannot go with a case", words("gemm case --trans-b -o got.bin")...)
	mustFail(t, "input", words("gemm case -o case/golden.bin")...)
	mustFail(t, "missing argument B, since the folder . is no case", words("gemm . -o got.bin")...)
}

func TestCheckStatuses(t *testing.T) {
	t.Chdir(t.TempDir())
	mustRun(t, words("golden matmul -m 16 -n 16 -k 256 --type e4m3 --fill probe -o cases/x")...)
	mustRun(t, words("gemm cases/x --accumulate h100 -o cases/x/got.bin")...)
	if r := run(t, words("check cases/x cases/x/got.bin --json")...); r.status != exitMismatch || !strings.Contains(r.stdout, `"kind": "accumulator"`) {
		t.Errorf("14-bit sums on a probe of 24: %+v", r)
	}
	if out := mustRun(t, words("identify cases/x cases/x/got.bin")...); !strings.Contains(out, "h100") {
		t.Error(out)
	}
	if r := run(t, words("check cases cases")...); r.status != exitMismatch || !strings.Contains(r.stdout, "0 of 1 cases pass") {
		t.Errorf("a folder: %+v", r)
	}
	writeFile(t, "short.bin", make([]byte, 10))
	if err := os.Mkdir("empty", 0o777); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"cases/x short.bin": "1024", "cases/x none.bin": "none.bin", "short.bin cases/x": "a case's folder", "empty short.bin": "no case",
		"cases short.bin": "NAME.bin", "cases empty": "1 of 1 cases could not be checked", "cases/x cases/x/got.bin --acc-bits 14": "probe:14",
	} {
		mustFail(t, want, words("check "+line)...)
	}
}

func TestBlindFillsAndIdlePoisonWarn(t *testing.T) {
	t.Chdir(t.TempDir())
	for flags, want := range map[string]string{"--fill integer": "same scale", "--poison": "no input of this case has padding"} {
		if r := run(t, words("golden matmul -m 2 -n 2 -k 64 --type mxfp8 -o case "+flags)...); r.status != exitOK || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: %+v", flags, r)
		}
	}
}

func TestCompareByGroup(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "got.bin", []byte{0, 9, 0, 1, 9, 9})
	writeFile(t, "want.bin", make([]byte, 6))
	if r := run(t, words("compare got.bin:u8:6x1 want.bin:u8:6x1 --groups 1,4 --group-align 2")...); r.status != exitMismatch || !strings.Contains(r.stdout, "expert 1, rows 2 to 3): 1 fail") {
		t.Errorf("%+v", r)
	}
}
