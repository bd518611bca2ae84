package tensorio

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/mx"
)

func values(t *testing.T, tensor Tensor) []float32 {
	t.Helper()
	m, err := tensor.Decode(lowp.F32, mx.DequantizeOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return must(lowp.Elements[float32](m))
}

func TestSampleFiles(t *testing.T) {
	for _, row := range vectors.Table(t, "files/cases.tsv") {
		t.Run(row["file"]+":"+row["tensor"], func(t *testing.T) {
			file := open(t, vectors.Path(t, "files/"+row["file"]))
			tensor := must(file.Tensor(strings.TrimPrefix(row["tensor"], "-")))
			if _, name, ok := strings.Cut(row["stored_as"], " "); ok {
				tensor = must(tensor.As(must(lowp.ParseType(name))))
			}
			if got := string(must(json.Marshal(tensor.Shape()))); got != row["shape"] {
				t.Fatalf("shape %s, want %s", got, row["shape"])
			}
			// The expected values start after a header of 128 bytes.
			want := vectors.Values[float32](t, "files/"+row["expected"])[128/4:]
			got := values(t, tensor)
			if row["tensor"] == "blk.0.attn_k.weight" { // the sample leaves its global scale out
				q, global := must(tensor.ReadScaled()), values(t, must(file.Tensor("blk.0.attn_k.scale")))[0]
				for i := range want {
					code, scale := must(q.Codes().At(i/64, i%64)), must(q.Scales().At(i/64, i%64/16))
					if float32(code*scale) != want[i] {
						t.Fatalf("element %d is %v × %v, want %v", i, code, scale, want[i])
					}
					want[i] = float32(code) * float32(float32(scale)*global)
				}
			}
			signless := row["stored_as"] == "modelopt_nvfp4" || strings.HasSuffix(row["stored_as"], "FP4")
			if !slices.EqualFunc(got, want, func(a, b float32) bool {
				return math.Float32bits(a) == math.Float32bits(b) || a != a && b != b || signless && a == b
			}) {
				t.Errorf("got %v\nwant %v", got, want)
			}
		})
	}
}

func wantBits(t *testing.T, got, want []float32) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d values, want %d", len(got), len(want))
	}
	for i, x := range got {
		if y := want[i]; math.Float32bits(x) != math.Float32bits(y) && (x == x || y == y) {
			t.Fatalf("value %d is %v, want %v", i, x, y)
		}
	}
}

// publishedCases returns the checkpoints in other producers' conventions, if the vectors are there.
func publishedCases(t *testing.T) (cases []knownCase) {
	for _, row := range vectors.Table(t, "checkpoints/cases.tsv") {
		path, name, _ := strings.Cut(row["argument"], ":")
		cases = append(cases, knownCase{row["name"], vectors.Path(t, "checkpoints/"+path), name, vectors.Values[float32](t, "checkpoints/"+row["expected"])})
	}
	return cases
}

func TestPublishedConventions(t *testing.T) {
	for _, c := range publishedCases(t) {
		t.Run(c.name, c.check)
	}
}

func TestPublishedConventionsWithoutTheirRows(t *testing.T) {
	checkWithoutEachRow(t, publishedCases(t))
}

func TestSampleOfSplitGGUF(t *testing.T) {
	for _, path := range []string{"", "/m-00001-of-00003.gguf", "/m-00003-of-00003.gguf"} {
		file := open(t, vectors.Path(t, "checkpoints/split-gguf"+path))
		if len(file.Tensors()) != 5 || len(file.Paths()) != 3 || file.Metadata()["general.architecture"] != "llama" {
			t.Errorf("%q gives %v", path, file.Tensors())
		}
	}
}
