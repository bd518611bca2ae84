package ascend_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/tensorio"
)

func TestLtFolderReadsBack(t *testing.T) {
	dir := t.TempDir()
	cases := must(readCases("case_name,dtypeA,dtypeB,dtypeD,M,N,K,ldb,random_seed\nfp4,MXFP4,MXFP4,BF16,2,3,96,5,7\nrefused,,,,1,1,0,,\n"))
	written := must(ascend.WriteLtCases(t.Context(), dir, cases, ascend.LtRunOptions{Reference: ascend.Upstream, Workers: 3}))
	m := must(ascend.ReadLtManifest(dir))
	if diff := cmp.Diff(written, m); diff != "" {
		t.Fatal(diff)
	}
	e := m.Cases[0]
	again := must(e.Run(t.Context(), m.Parameters))
	for i, want := range map[int]lowp.Matrix{0: again.A, 1: again.B, 4: again.C, 5: again.D} {
		if got := must(e.Files[i].Read(filepath.Join(dir, e.Name))); got.String() != want.String() || !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Errorf("%s holds %v, and differs from the case's %v", e.Files[i].Name, got, want)
		}
	}
	text := string(must(os.ReadFile(filepath.Join(dir, "manifest.json"))))
	for _, field := range []string{`"a_type": "e2m1"`, `"out_type": "bf16"`, `"seed": "7"`, `"files": []`} {
		if !strings.Contains(text, field) {
			t.Errorf("the manifest lacks %s", field)
		}
	}
}

func TestOtherManifestsAreRefused(t *testing.T) {
	for format, read := range map[string]func(string) error{
		"lowp-golden-tcvt":     func(dir string) error { _, err := ascend.ReadTCVTManifest(dir); return err },
		"lowp-golden-ltmatmul": func(dir string) error { _, err := ascend.ReadLtManifest(dir); return err },
	} {
		for text, want := range map[string]error{
			`{"format": "F", "version": 1, "parameters": P, "cases": [], "added later": 1}`: nil,
			`{"format": "F", "version": 3, "cases": "of another kind"}`:                     lowp.ErrUnsupported,
			`{"format": "lowp-golden-matmul", "version": 1}`:                                tensorio.ErrMalformed,
			`{"format": "F", "version": 1, "cases": [{"name": ".."}]}`:                      tensorio.ErrMalformed,
		} {
			dir := t.TempDir()
			check(t, os.WriteFile(filepath.Join(dir, "manifest.json"), []byte(strings.NewReplacer("F", format, "P", `{"seed": "0", "edges": false, "reference": "standard"}`).Replace(text)), 0o666))
			if err := read(dir); !errors.Is(err, want) {
				t.Errorf("%s: %s: %v, want %v", format, text, err, want)
			}
		}
	}
}
