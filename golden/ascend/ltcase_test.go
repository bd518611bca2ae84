package ascend_test

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/testing/vectors"
)

func vectorCases(t *testing.T, name string, count int) []ascend.LtCase {
	cases, err := readCases(string(vectors.Bytes(t, "ltmatmul/"+name)))
	if err != nil || len(cases) != count {
		t.Fatalf("%s: %d cases, want %d: %v", name, len(cases), count, err)
	}
	return cases
}

func TestVendorCaseFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	manifest := must(ascend.WriteLtCases(t.Context(), dir, vectorCases(t, "blasLtMatmul_test.csv", 80), ascend.LtRunOptions{Reference: ascend.Upstream}))
	checkFolder(t, dir, manifest)
	results := 0
	for i, row := range vectors.Table(t, "ltmatmul/csv_expected.tsv") {
		e := manifest.Cases[i]
		if e.Name != row["case_name"] || int(e.Status) != row.Int(t, "status") || e.Status != e.Expect {
			t.Errorf("%s has status %v; want %v", e.Name, e.Status, row)
		}
		golden := "golden.bin"
		if e.TypeD == lowp.BF16 {
			golden = "golden_f32.bin"
		}
		for column, name := range map[string]string{
			"crc_a": "a.bin", "crc_b": "b.bin", "crc_c": "c.bin", "crc_sa": "a_scales.bin", "crc_sb": "b_scales.bin", "crc_d": golden,
		} {
			got := "-"
			if data, err := os.ReadFile(filepath.Join(dir, e.Name, name)); err == nil {
				got = fmt.Sprintf("%08x", crc32.ChecksumIEEE(data))
			}
			if got != row[column] {
				t.Errorf("%s/%s has checksum %s, want %s", e.Name, name, got, row[column])
			}
		}
		results += min(len(e.Files), 1)
	}
	if results != 65 {
		t.Errorf("%d cases have a result, want 65", results)
	}
}

func TestStatusVectors(t *testing.T) {
	checkStatuses(t, vectorCases(t, "status_cases.csv", 14))
}

func TestCaseStatuses(t *testing.T) {
	checkStatuses(t, must(readCases(`case_name,dtypeA,dtypeB,M,N,K,lda,beta,algo_mode,handle_null,computeDesc_null,alpha_null,A_null,C_is_null,expect_result
handle first,,,0,2,2,,,,true,true,true,true,,NOT_INITIALIZED
descriptor beats empty,,,0,2,2,,,,,true,,,,INVALID_VALUE
alpha beats empty,,,0,2,2,,,,,,true,,,INVALID_VALUE
algorithm beats empty,MXFP8,,0,2,32,,,,,,,,,INVALID_VALUE
null A asks for no algorithm,MXFP8,,0,2,32,,,,,,,true,,SUCCESS
null A,,,2,2,2,,,,,,,true,,INVALID_VALUE
mixed,MXFP8,,2,2,32,,1,nullptr,,,,,true,NOT_SUPPORTED
negative ld beats empty,,,0,2,2,-1,,,,,,true,,INVALID_VALUE
negative M,,,-2,2,2,,,,,,,,,INVALID_VALUE
empty beats small ld,,,2,0,2,1,,,,,,,,SUCCESS
small ld,MXFP4,MXFP4,2,2,32,31,,,,,,,,INVALID_VALUE
odd ld,MXFP4,MXFP4,2,3,32,33,1,,,,,,,SUCCESS
huge but refused,MXFP8,MXFP8,2000000000,2000000000,31,,,,,,,,,INVALID_VALUE
`)))
}

func checkStatuses(t *testing.T, cases []ascend.LtCase) {
	for _, c := range cases {
		data, err := c.Run(t.Context(), ascend.LtRunOptions{})
		if ascend.StatusOf(err) != c.Expect || data.D.IsZero() != (err != nil || c.M*c.N == 0) {
			t.Errorf("%s: %v and the result %v, want %v", c.Name, err, data.D, c.Expect)
		}
	}
}

// The values are those that the vendor's test makes with GCC 12.
func TestReplay(t *testing.T) {
	c := ascend.LtCase{TypeA: lowp.E4M3, TypeB: lowp.E4M3, TypeD: lowp.BF16, M: 16, N: 16, K: 32}
	data := must(c.Run(t.Context(), ascend.LtRunOptions{Reference: ascend.Upstream}))
	got := fmt.Sprintf("%x %x %x %x %v", data.A.Bytes()[:4], data.B.Bytes()[:4], data.ScalesA[:4], data.ScalesB[:4], must(data.D.At(0, 0)))
	if want := "404b4e3c 4e4c484e 82828281 7f7f8281 3184"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	data = must(ascend.LtCase{M: 16, N: 16, K: 16}.Run(t.Context(), ascend.LtRunOptions{Reference: ascend.Upstream}))
	if got := float32(must(data.D.At(0, 0))); got != -0.0921407342 {
		t.Errorf("float32 case: %v", got)
	}
}

func TestReplayOfLongAndFP4Cases(t *testing.T) {
	long := must(ascend.LtCase{M: 1, N: 1, K: 128}.Run(t.Context(), ascend.LtRunOptions{}))
	if got := fmt.Sprint(must(long.A.At(0, 127)), must(long.B.At(127, 0)), must(long.C.At(0, 0))); got != "0.0078125 1 0" {
		t.Errorf("A, B and C hold %s", got)
	}
	// The generator starts 1608637542, 3421126067: 2.2 and 4.8 sixths of its range.
	fp4 := must(ascend.LtCase{TypeA: lowp.E2M1x2, TypeB: lowp.E2M1x2, M: 1, N: 1, K: 32}.Run(t.Context(), ascend.LtRunOptions{}))
	if got := fp4.A.Bytes()[0]; got != (3+4)<<4|(3+2) {
		t.Errorf("A starts %#x, want 0x75", got)
	}
}

// The vendor's test gives this A 64 bytes of scales and reads 80.
func TestReplayCompletesShortScales(t *testing.T) {
	c := ascend.LtCase{TypeA: lowp.E4M3, TypeB: lowp.E4M3, M: 40, N: 3, K: 32, TransA: true}
	tall := must(c.Run(t.Context(), ascend.LtRunOptions{}))
	c.TransA = false // draws as many elements, then 80 scales for A and 6 for B
	plain := must(c.Run(t.Context(), ascend.LtRunOptions{}))
	drawn := slices.Concat(tall.ScalesA[:64], tall.ScalesB, tall.ScalesA[64:])
	if want := slices.Concat(plain.ScalesA, plain.ScalesB); !bytes.Equal(drawn, want) {
		t.Errorf("the scales were drawn as %x, want %x", drawn, want)
	}
}

func TestWriteLtCasesRefusesBeforeWriting(t *testing.T) {
	good := ascend.LtCase{Name: "good", M: 1, N: 1, K: 1}
	bad := []ascend.LtCase{
		{Name: "huge", M: 1 << 20, N: 1 << 20, K: 1},
		{Name: "wide", M: 2, N: 1, K: 1, LDA: math.MaxInt},
		{Name: "no such status", Expect: 99},
		{Name: "no such type", TypeA: 99},
		{Name: "infinite", Beta: float32(math.Inf(1))},
	}
	for _, name := range []string{"", ".", "..", "../x", "/x", `..\x`, "C:x", "a\x1b[0m", "GOOD", "Manifest.json", "nul.txt", "x.", strings.Repeat("x", 256)} {
		bad = append(bad, ascend.LtCase{Name: name, M: 1, N: 1, K: 1})
	}
	for _, c := range bad {
		parent := t.TempDir()
		_, err := ascend.WriteLtCases(t.Context(), filepath.Join(parent, "out"), []ascend.LtCase{good, c}, ascend.LtRunOptions{})
		if left := must(os.ReadDir(parent)); !errors.Is(err, lowp.ErrValue) && !errors.Is(err, lowp.ErrShape) || len(left) > 0 {
			t.Errorf("%q: %v, and left %v", c.Name, err, left)
		}
	}
}

func TestWriteLtCases(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "out")
	cases := must(readCases("case_name,dtypeA,dtypeB,dtypeD,M,N,K,ldb,ldc\n测试 1,MXFP4,MXFP4,BF16,2,3,96,5,4\nempty,,,,0,1,1,,\nrefused,,,,1,1,0,,\n"))
	manifest := must(ascend.WriteLtCases(t.Context(), dir, cases, ascend.LtRunOptions{}))
	checkFolder(t, dir, manifest)
	var sizes []string
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == ".bin" {
			sizes = append(sizes, fmt.Sprint(entry.Name(), " ", must(entry.Info()).Size()))
		}
		return err
	}))
	if got, want := strings.Join(sizes, ", "), "a.bin 96, a_scales.bin 8, b.bin 288, b_scales.bin 12, c.bin 32, golden.bin 12, golden_f32.bin 24"; got != want {
		t.Errorf("wrote %s, want %s", got, want)
	}
	if e := manifest.Cases[2]; e.Status != ascend.StatusInvalidValue || !strings.Contains(e.Reason, "K is 0") {
		t.Errorf("the refused case is %+v", e)
	}
}
