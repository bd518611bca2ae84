package main

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/vectors"
)

func TestLayoutVectors(t *testing.T) {
	types := map[string]string{"4": "e2m1", "8": "e4m3", "16": "bf16", "32": "f32"}
	rows := vectors.Table(t, "layout/cases.tsv")
	t.Chdir(t.TempDir())
	for _, row := range rows {
		plain, image := vectors.Path(t, "layout/"+row["name"]+".in.bin"), vectors.Path(t, "layout/"+row["name"]+".out.bin")
		logical := fmt.Sprintf(":%s:%s", types[row["bits"]], row["rows"]+"x"+row["cols"])
		stored, transpose := logical, "--transpose="+row["transposed"]
		if row["transposed"] == "1" {
			stored = fmt.Sprintf(":%s:%s", types[row["bits"]], row["cols"]+"x"+row["rows"])
		}
		mustRun(t, "layout", plain+stored, transpose, "--to", row["layout"], "-o", "image.bin")
		mustRun(t, "layout", image+logical, transpose, "--from", row["layout"], "-o", "plain.bin")
		if !bytes.Equal(readFile(t, "image.bin"), readFile(t, image)) || !bytes.Equal(readFile(t, "plain.bin"), readFile(t, plain)) {
			t.Errorf("%s differs", row["name"])
		}
	}
}

func TestLayoutScaleForms(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "line.bin", []byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12})
	mustRun(t, "layout", "line.bin:e8m0:3x4", "--to", "scale-a-dn", "-o", "pair.bin")
	if got := readFile(t, "pair.bin"); !bytes.Equal(got, []byte{1, 2, 5, 6, 9, 10, 3, 4, 7, 8, 11, 12}) {
		t.Errorf("pair form: %v", got)
	}
	got := runJSON[layoutReport](t, "layout", "pair.bin:e8m0:3x4", "--from", "scale-a-dn", "--to", "scale-zz", "-o", "zz.bin")
	want := make([]byte, 64)
	copy(want, []byte{1, 2, 5, 6, 9, 10})
	copy(want[32:], []byte{3, 4, 7, 8, 11, 12})
	if got.PaddedRows != 16 || got.Bytes != 64 || !bytes.Equal(readFile(t, "zz.bin"), want) {
		t.Errorf("fractal form: %+v, %v", got, readFile(t, "zz.bin"))
	}
}

// A batch of FP4 with odd rows survives each container, some of which unpack it.
func TestLayoutRoundTripsThroughContainers(t *testing.T) {
	t.Chdir(t.TempDir())
	data := []byte{0x21, 0x03, 0x54, 0x06, 0x87, 0x09, 0xBA, 0x0C}
	writeFile(t, "in.bin", data)
	for file, arg := range map[string]string{"x.npy": "x.npy:e2m1", "x.safetensors": "x.safetensors", "x.bin": "x.bin:e2m1:2x2x3"} {
		for _, order := range []string{"zn", "nz", "dn"} {
			mustRun(t, "layout", "in.bin:e2m1:2x2x3", "--to", order, "--pad-rows", "64", "-o", file)
			mustRun(t, "layout", arg, "--from", order, "--shape", "2x2x3", "--pad-rows", "64", "-o", "back.npy")
			mustRun(t, "layout", "back.npy:e2m1", "--to", "nd", "-o", "back.bin")
			if got := readFile(t, "back.bin"); !bytes.Equal(got, data) {
				t.Errorf("%s in %s: got %x", order, file, got)
			}
		}
	}
	m := lowp.MatrixOf(2, 3, []float32{1, 2, 3, 4, 5, 6})
	saveMatrix(t, "m.npy", m)
	mustRun(t, "layout", "m.npy", "--to", "dn", "-o", "dn.npy")
	mustRun(t, "layout", "dn.npy", "--from", "dn", "-o", "back.npy")
	if got := loadMatrix(t, "back.npy"); got.Rows() != 2 || !bytes.Equal(got.Bytes(), m.Bytes()) {
		t.Errorf("dn without --shape gave %v", got)
	}
}

func TestLayoutOptionsFindTheirSide(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "x.bin", []byte{1, 2, 3, 4, 5, 6})
	writeFile(t, "wide.bin", []byte{1, 2, 3, 0, 4, 5, 6, 0})
	writeFile(t, "turned.bin", []byte{1, 4, 2, 5, 3, 6})
	mustRun(t, words("layout x.bin:u8:2x3 --to nz -o nz.bin")...)
	mustRun(t, words("layout x.bin:u8:2x3 --to nz --c0 2 --pad-rows 32 -o narrow.bin")...)
	mustRun(t, words("layout x.bin:u8:2x1x3 --to nz -o stack.npy")...)
	mustRun(t, words("layout wide.bin:e2m1:4x3 --to nd -o odd.npy")...)
	mustRun(t, words("layout odd.npy:e2m1 --to zn -o zn.bin")...)
	for line, want := range map[string]string{
		"narrow.bin:u8:2x3 --from nz --to nd --c0 2 --pad-rows 32": "x.bin",
		"wide.bin:u8:2x3 --stride 4 --to nz":                       "nz.bin",
		"wide.bin:u8:2x3 --stride 4 --from nd":                     "x.bin",
		"nz.bin:u8:2x3 --stride 4 --from nz":                       "wide.bin",
		"x.bin:u8:2x3 --stride 4 --to nd":                          "wide.bin",
		"x.bin:u8:2x3 --transpose":                                 "turned.bin",
		"stack.npy --from nz --shape 1x3":                          "x.bin",
		"odd.npy:e2m1 --from nd --to zn":                           "zn.bin",
	} {
		mustRun(t, words("layout -o out.bin "+line)...)
		if got := readFile(t, "out.bin"); !bytes.Equal(got, readFile(t, want)) {
			t.Errorf("%s: got %v, want the bytes of %s", line, got, want)
		}
	}
	if r := runJSON[layoutReport](t, words("layout stack.npy --from nz -o out.npy")...); r.Batch != 2 || r.Rows != 16 || r.Output != "out.npy" {
		t.Errorf("a stack with no --shape: %+v", r)
	}
}

func TestLayoutErrors(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "x.bin", make([]byte, 24))
	mustRun(t, "convert", "x.bin:u8:24", "--to", "u8", "-o", "flat.npy")
	for want, args := range map[string][]string{
		"give --to":                     {"x.bin:u8:4x6"},
		"catlass":                       {"x.bin:u8:4x6", "--to", "zN"},
		"none of nd, dn":                {"x.bin:u8:4x6", "--to", "fractal"},
		"--shape needs --from":          {"x.bin:u8:4x6", "--to", "nz", "--shape", "4x6"},
		"8-bit scales":                  {"x.bin:f32:2x3", "--to", "128x4"},
		"padded to 16x32 and takes 512": {"x.bin:u8:4x6", "--from", "nz"},
		"give its shape":                {"flat.npy", "--from", "nz"},
		"needs a type and a shape":      {"x.bin", "--from", "nz"},
		"adds 1599999976 bytes":         {"x.bin:u8:4x6", "--to", "nd", "--stride", "400000000"},
		"over the limit":                {"x.bin:u8:4x6", "--to", "nz", "--pad-rows", "2000000000", "--pad-cols", "2000000000"},
	} {
		if want == "over the limit" && ^uint(0)>>32 == 0 {
			want = "too large"
		}
		mustFail(t, want, append([]string{"layout", "-o", "out.bin"}, args...)...)
	}
	mustFail(t, "same file as an input", "layout", "x.bin:u8:4x6", "--to", "nz", "-o", "x.bin")
	if _, err := os.Stat("out.bin"); err == nil {
		t.Error("a failed command left an output")
	}
}

func TestLayoutPackedFP6(t *testing.T) {
	t.Chdir(t.TempDir())
	codes := []byte{1, 2, 3, 63, 4, 5, 6, 7}
	writeFile(t, "codes.bin", codes)
	for out, arg := range map[string]string{"p.bin": "p.bin:e2m3:2x4", "p.npy": "p.npy:e2m3"} {
		mustRun(t, "layout", "codes.bin:e2m3:2x4", "--to", "packed-fp6", "-o", out)
		mustRun(t, "layout", arg, "--from", "packed-fp6", "-o", "back.bin")
		if !bytes.HasSuffix(readFile(t, out), []byte{0x81, 0x30, 0xFC, 0x44, 0x61, 0x1C}) || !bytes.Equal(readFile(t, "back.bin"), codes) {
			t.Errorf("%s is %x, and comes back as %x", out, readFile(t, out), readFile(t, "back.bin"))
		}
	}
}
