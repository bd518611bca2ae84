package ascend_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/testing/vectors"
)

// checkFolder requires dir to hold the manifest, the files that it lists, and no others.
func checkFolder[M any](t *testing.T, dir string, manifest M) {
	t.Helper()
	text := must(os.ReadFile(filepath.Join(dir, "manifest.json")))
	var read M
	check(t, json.Unmarshal(text, &read))
	if diff := cmp.Diff(manifest, read); diff != "" {
		t.Errorf("manifest.json differs:\n%s", diff)
	}
	var listing struct {
		Cases []struct {
			Name  string
			Files []golden.File
		}
	}
	check(t, json.Unmarshal(text, &listing))
	count := 0
	for _, c := range listing.Cases {
		for _, f := range c.Files {
			data := must(os.ReadFile(filepath.Join(dir, c.Name, f.Name)))
			if fmt.Sprintf("%x", sha256.Sum256(data)) != f.SHA256 || len(data) != int(f.Bytes) || len(data) != f.Rows*f.Type.Packed().RowBytes(f.Cols) {
				t.Errorf("%s/%s is not %+v", c.Name, f.Name, f)
			}
			count++
		}
	}
	if found := must(filepath.Glob(filepath.Join(dir, "*", "*"))); len(found) != count {
		t.Errorf("%d files, but the manifest lists %d", len(found), count)
	}
}

func TestSuiteGoldensAgainstOracle(t *testing.T) {
	for _, edges := range []bool{false, true} {
		cases := must(ascend.TCVTSuite(ascend.TCVTSuiteOptions{Seed: 3, Edges: edges}))
		if len(cases) != 41*7+6 {
			t.Fatalf("%d cases", len(cases))
		}
		for _, c := range cases {
			from, to, cols := c.Src.Type(), c.Golden.Type(), c.Src.Cols()
			for at := range c.Src.Rows() * cols {
				row, col, want := at/cols, at%cols, uint64(0)
				if row < c.Valid.Rows && (col|1 < c.Valid.Cols || col < c.Valid.Cols && !to.IsPacked()) {
					want = tcvtOracle(to, from, codeAt(c.Src, row, col), lowp.NearestEven, saturatesByDefault(to, from))
				}
				if got := codeAt(c.Golden, row, col); !agrees(to, got, want) {
					t.Fatalf("%s (%d, %d): %#x, want %#x", c.Name, row, col, got, want)
				}
			}
		}
	}
}

// kinds returns what the valid region of a case puts to the test.
func kinds(c ascend.TCVTCase) map[string]bool {
	from, to, found := c.Src.Type(), c.Golden.Type(), map[string]bool{}
	for at := range c.Valid.Rows * c.Valid.Cols {
		code := codeAt(c.Src, at/c.Valid.Cols, at%c.Valid.Cols)
		result := func(r lowp.Rounding, saturate bool) uint64 { return tcvtOracle(to, from, code, r, saturate) }
		note := func(kind string, is bool) { found[kind] = found[kind] || is }
		x := must(c.Src.At(at/c.Valid.Cols, at%c.Valid.Cols))
		note("NaN", math.IsNaN(x))
		note("Inf", math.IsInf(x, 0))
		note("subnormal", from.IsFloat() && code == 1)
		if math.IsNaN(x) || math.IsInf(x, 0) {
			continue
		}
		note("overflow", result(lowp.NearestEven, true) != result(lowp.NearestEven, false))
		if to.IsFloat() && to.Bits() == 8 { // which ignore the mode
			note("tie", toNarrowFloat(to, x, lowp.NearestEven, true) != toNarrowFloat(to, x, lowp.NearestAway, true))
		}
		note("tie", result(lowp.NearestEven, true) != result(lowp.NearestAway, true))
	}
	return found
}

func TestEdgesReachEveryShape(t *testing.T) {
	for _, c := range must(ascend.TCVTSuite(ascend.TCVTSuiteOptions{Edges: true}))[:41*7] {
		from, to := c.Src.Type(), c.Golden.Type()
		rounds := from.IsFloat() && (to != lowp.F32 || from == lowp.F32) && from.Bits() > 8 || !from.IsFloat() && to.IsFloat() && from.Bits() >= to.Bits()
		narrows := !to.IsFloat() && to.Bits() < from.Bits() || from == lowp.F32 && to != lowp.F32 || from == lowp.F16 && to.Bits() <= 16
		found := kinds(c)
		for kind, possible := range map[string]bool{
			"NaN":       from.IsFloat() && from.Bits() > 4,
			"Inf":       from.IsFloat() && from.Bits() > 4 && from != lowp.E4M3,
			"subnormal": from.IsFloat(),
			"tie":       rounds,
			"overflow":  narrows,
		} {
			if found[kind] != possible {
				t.Errorf("%s: has a %s: %v, want %v", c.Name, kind, found[kind], possible)
			}
		}
	}
}

func TestPlainInputsAreMild(t *testing.T) {
	for _, c := range must(ascend.TCVTSuite(ascend.TCVTSuiteOptions{}))[:41*7] {
		distinct := map[float64]bool{}
		for at := range c.Src.Rows() * c.Src.Cols() {
			x := must(c.Src.At(at/c.Src.Cols(), at%c.Src.Cols()))
			if distinct[x] = true; !(math.Abs(x) <= 10000) {
				t.Fatalf("%s has %v", c.Name, x)
			}
		}
		if len(distinct) < 12 {
			t.Errorf("%s has only %d values", c.Name, len(distinct))
		}
	}
}

// The digests are the same on every machine, and users' stored goldens depend on them.
func TestSuiteBytesNeverChange(t *testing.T) {
	for opt, want := range map[ascend.TCVTSuiteOptions]string{
		{}:                     "d92854a52c90a21e",
		{Seed: 7, Edges: true}: "f24620e8de718434",
	} {
		digest := sha256.New()
		for _, c := range must(ascend.TCVTSuite(opt)) {
			digest.Write(slices.Concat([]byte(c.Name), fileBytes(c.Src), fileBytes(c.Golden)))
		}
		if got := fmt.Sprintf("%.8x", digest.Sum(nil)); got != want {
			t.Errorf("%+v: digest %s, want %s", opt, got, want)
		}
	}
}

func TestWriteTCVTSuite(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	manifest := must(ascend.WriteTCVTSuite(t.Context(), dir, ascend.TCVTSuiteOptions{}))
	checkFolder(t, dir, manifest)
	read := must(ascend.ReadTCVTManifest(dir))
	for i, c := range must(ascend.TCVTSuite(read.Parameters)) {
		e := read.Cases[i]
		if got := must(e.Files[1].Read(filepath.Join(dir, e.Name))); got.String() != c.Golden.String() || !bytes.Equal(got.Bytes(), c.Golden.Bytes()) {
			t.Errorf("%s reads back as another golden", e.Name)
		}
	}
	wrapped := must(os.ReadFile(filepath.Join(dir, "TCVTTest.saturation_int32_int16_1x32", "golden_truncated.bin")))
	if want := []byte{0xC0, 0x63, 0x40, 0x9C}; !bytes.HasPrefix(wrapped, want) { // -40000 and 40000
		t.Errorf("the golden starts %x, want %x", wrapped[:4], want)
	}

	t.Run("as the vendor's", func(t *testing.T) {
		for _, row := range vectors.Table(t, "ascend/tcvt/cases.tsv") {
			i := slices.IndexFunc(manifest.Cases, func(e ascend.TCVTEntry) bool { return e.Name == row["dir"] })
			if i < 0 {
				t.Fatalf("no case is %s", row["dir"])
			}
			checkAgainstVendor(t, dir, manifest.Cases[i], row)
		}
	})
}

func checkAgainstVendor(t *testing.T, dir string, e ascend.TCVTEntry, row vectors.Row) {
	src, dst := e.Files[0], e.Files[1]
	got := fmt.Sprint(src.Type, dst.Type, src.Rows, src.Cols, e.Valid.Rows, e.Valid.Cols, e.Rounding == lowp.NearestAway, e.Saturate, dst.Name)
	want := fmt.Sprint(must(lowp.ParseType(row["src"])).Unpacked(), must(lowp.ParseType(row["dst"])).Unpacked(), row.Int(t, "rows"), row.Int(t, "cols"),
		row.Int(t, "valid_rows"), row.Int(t, "valid_cols"), row["rounding"] == "ROUND", row["saturation"] == "ON" && dst.Type != lowp.F32, row["golden"])
	if got != want {
		t.Errorf("%s is %s, want %s", e.Name, got, want)
	}
	for _, f := range e.Files {
		ours, theirs := must(os.ReadFile(filepath.Join(dir, e.Name, f.Name))), vectors.Bytes(t, "ascend/tcvt/"+e.Name+"/"+f.Name)
		if len(ours) != len(theirs) || strings.Contains(e.Name, "saturation") && !bytes.Equal(ours, theirs) {
			t.Errorf("%s/%s differs from the vendor's", e.Name, f.Name)
		}
	}
}

func TestCancelledSuiteLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	parent := t.TempDir()
	_, err := ascend.WriteTCVTSuite(ctx, filepath.Join(parent, "out"), ascend.TCVTSuiteOptions{})
	if left := must(os.ReadDir(parent)); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("%v, and left %v", err, left)
	}
}

func BenchmarkWriteTCVTSuite(b *testing.B) {
	for name, edges := range map[string]bool{"plain": false, "edges": true} {
		b.Run(name, func(b *testing.B) {
			parent := b.TempDir()
			for i := 0; b.Loop(); i++ {
				must(ascend.WriteTCVTSuite(b.Context(), filepath.Join(parent, strconv.Itoa(i)), ascend.TCVTSuiteOptions{Edges: edges}))
			}
		})
	}
}
