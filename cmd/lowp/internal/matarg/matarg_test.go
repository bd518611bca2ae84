package matarg

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/tensorio"
)

// samples returns a folder of files that hold the bytes 0 to 11.
func samples(t testing.TB) string {
	if runtime.GOOS == "windows" {
		t.Skip("the names have colons")
	}
	top := t.TempDir() + "/"
	m := lowp.MatrixOf(6, 2, []uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})
	for _, dir := range []string{"12:30", "model"} {
		if err := os.Mkdir(top+dir, 0o777); err != nil {
			t.Fatal(err)
		}
	}
	for path, name := range map[string]string{
		"a.bin": "", "12:30/b:u8:1x1": "", "a[1].NPY": "", "a.npy": "",
		"a.safetensors": "w", "12:30/b.safetensors": "dense:0[1]", "model/m.safetensors": "f32",
	} {
		if err := tensorio.Save(top+path, name, m, []int{2, 3, 2}); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func TestRead(t *testing.T) {
	t.Chdir(samples(t))
	for arg, want := range map[string]string{
		"a.bin:e4m3:3x4":                    "e4m3 [3 4] 0",
		"a.bin:torch.bfloat16:2X3":          "bf16 [2 3] 0",
		"a.bin:e2m1:4x5":                    "e2m1x2 [4 5] 0",
		"a.bin:u8:12":                       "u8 [12] 0",
		"a.bin:u8:2x3x2[1]":                 "u8 [3 2] 6",
		"12:30/b:u8:1x1:u8:2x6":             "u8 [2 6] 0",
		"a.npy":                             "u8 [2 3 2] 0",
		"a[1].NPY[1]":                       "u8 [3 2] 6",
		"a.npy:E2M1[1, 2]":                  "e2m1 [2] 10",
		"a.npy:e2m1x2[1][1]":                "e2m1x2 [4] 8",
		"a.safetensors":                     "u8 [2 3 2] 0",
		"a.safetensors:hif8":                "hif8 [2 3 2] 0",
		"a.safetensors:w:e5m2[1]":           "e5m2 [3 2] 6",
		"12:30/b.safetensors:dense:0[1]":    "u8 [2 3 2] 0",
		"12:30/b.safetensors:dense:0[1][1]": "u8 [3 2] 6",
		"model:f32":                         "u8 [2 3 2] 0",
	} {
		a, err := Read(t.Context(), arg)
		if err != nil {
			t.Errorf("%s: %v", arg, err)
			continue
		}
		first := a.Bytes()[0]
		if a.Type() == lowp.BF16 {
			code, _ := a.Code(0, 0)
			first = byte(code)
		}
		if got := fmt.Sprint(a.Type(), a.Shape, first); got != want {
			t.Errorf("%s is %s, want %s", arg, got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	t.Chdir(samples(t))
	for arg, want := range map[string]string{
		"":                                 "empty",
		"a.bin":                            "needs a type and a shape",
		"a.bin:f33:1x3":                    `a.bin: bad type: "f33"`,
		"a.bin:f32:1,3":                    "not a shape",
		"a.bin:f32:-1x-3":                  "not a shape",
		"a.bin:f32:1x99999999999999999999": "overflows",
		"a.bin:f32:2x3":                    "12 bytes, but f32 [2 3] takes 24",
		"b.bin:f32:2x3":                    "b.bin: no such file",
		"b.safetensors:w":                  "b.safetensors: no such file",
		"a.npy":                            "pick one with an index, as in a.npy[0]",
		"a.npy[2]":                         "outside shape",
		"a.npy[-1]":                        "outside shape",
		"a.npy[0,0,0]":                     "leaves no row",
		"a.npy:bf16":                       "cannot be taken as codes of bf16",
		"a.npy:w":                          "bad type",
		"a.npy:u8:3x4":                     "only a type",
		"a.safetensors:v":                  `no tensor is named "v"; it has "w"`,
	} {
		if _, err := ReadMatrix(t.Context(), arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}

// FuzzSelector tries everything that can follow the name of each kind of file.
func FuzzSelector(f *testing.F) {
	for _, seed := range []string{"", ":e2m1:4x5", ":u8:2x3x2[1]", ":w:e5m2[1][2]", ":e2m1x2[1, 2]"} {
		f.Add(seed)
	}
	top := samples(f)
	f.Fuzz(func(t *testing.T, selector string) {
		if strings.ContainsAny(selector, `/\`) {
			t.Skip("a path")
		}
		for _, path := range []string{"a.bin", "a.npy", "a.safetensors"} {
			if a, err := Read(t.Context(), top+path+selector); err == nil && (a.Check() != nil || len(a.Bytes()) > 12) {
				t.Fatalf("%q gave %v", path+selector, a.Matrix)
			}
		}
	})
}
