package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/lowp/lowp/golden/ascend"
)

func TestGoldenTCVT(t *testing.T) {
	t.Chdir(t.TempDir())
	if out := mustRun(t, "golden", "tcvt", "-o", "plain"); out != "wrote 293 cases to plain\n" {
		t.Errorf("the report is %q", out)
	}
	manifest := runJSON[ascend.TCVTManifest](t, "golden", "tcvt", "--edges", "--seed", "7", "-o", "edges")
	if manifest.Parameters != (ascend.TCVTSuiteOptions{Seed: 7, Edges: true}) || manifest.Version != 1 {
		t.Errorf("version %d with parameters %+v", manifest.Version, manifest.Parameters)
	}
	if !bytes.Contains(readFile(t, "edges/manifest.json"), []byte(`"seed": "7"`)) {
		t.Error("the seed is not a string, as it is in a matmul's manifest")
	}
	const source = "/TCVTTest.case_fp32_fp8_e4m3_1x256_1x129/x1_gm.bin"
	if plain := readFile(t, "plain"+source); len(plain) != 1024 || bytes.Equal(plain, readFile(t, "edges"+source)) {
		t.Errorf("the plain source has %d bytes, or is that with edges", len(plain))
	}
	mustFail(t, "output", "golden", "tcvt")
}

func TestGoldenLtMatmul(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "cases.csv", []byte("\uFEFFcase_name;dtypeA;dtypeB;dtypeD;M;N;K;expect_result\r\n"+
		"fp8;MXFP8_E4M3FN;MXFP8_E4M3FN;BF16;16;16;32;\r\nbad_k;MXFP8_E4M3FN;MXFP8_E4M3FN;BF16;16;16;31;INVALID_VALUE\r\n"))
	if out := mustRun(t, "golden", "ltmatmul", "cases.csv", "-o", "standard"); !strings.HasPrefix(out, "2 of 2 cases have the expected status; wrote the 1 ") {
		t.Errorf("the report is %q", out)
	}
	manifest := runJSON[ascend.LtManifest](t, "golden", "ltmatmul", "cases.csv", "--reference", "upstream", "-o", "upstream")
	if manifest.Parameters.Reference != ascend.Upstream || manifest.Cases[1].Status != ascend.StatusInvalidValue {
		t.Errorf("the manifest is %+v", manifest)
	}
	if x, err := loadMatrix(t, "upstream/fp8/golden.bin:bf16:16x16").At(0, 0); err != nil || x != 3184 {
		t.Errorf("D(0, 0) is %v, want 3184: %v", x, err)
	}
	if bytes.Equal(readFile(t, "standard/fp8/golden.bin"), readFile(t, "upstream/fp8/golden.bin")) {
		t.Error("rounding and truncating gave the same golden")
	}
}

func TestGoldenLtMatmulReportsFaults(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "cases.csv", []byte("case_name,M,N,K,lda,tran\x1bA\nnarrow,2,2,4,3,T\n"))
	r := run(t, "golden", "ltmatmul", "cases.csv", "-o", "out")
	if r.status != exitMismatch || !strings.Contains(r.stdout, "narrow  expects SUCCESS  gets INVALID_VALUE: bad shape: A has leading dimension 3") ||
		!strings.Contains(r.stderr, `unknown columns ["tran\x1bA"]`) {
		t.Errorf("%+v", r)
	}
	writeFile(t, "short.csv", []byte("M,N,K\n1,1\n"))
	mustFail(t, `short.csv: line 2, column 3 ("K")`, "golden", "ltmatmul", "short.csv", "-o", "short")
	mustFail(t, "absent.csv", "golden", "ltmatmul", "absent.csv", "-o", "absent")
	mustFail(t, "none of standard, upstream", "golden", "ltmatmul", "cases.csv", "--reference", "fast", "-o", "fast")
}
