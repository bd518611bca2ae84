package gemm_test

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// capture is a product that a GPU computed.
type capture struct {
	name string
	a, b lowp.Operand
	d    lowp.Matrix
	opt  gemm.Options
}

// eachCapture runs a subtest for each case of a folder laid out as testdata/README.md says.
func eachCapture(t *testing.T, dir string, test func(*testing.T, capture)) {
	t.Setenv("LOWP_VECTORS", dir)
	for _, row := range vectors.Table(t, "cases.tsv") {
		t.Run(filepath.Base(dir)+"/"+row["name"], func(t *testing.T) {
			path := func(letter string) string { return filepath.Join(dir, row["name"]+"."+letter+".bin") }
			read := func(letter, typ, rows, cols string) lowp.Matrix {
				return noError(tensorio.LoadRaw(path(letter), noError(lowp.ParseType(typ)), row.Int(t, rows), row.Int(t, cols)))
			}
			c := capture{row["name"], read("a", row["a"], "m", "k"), read("b", row["b"], "n", "k"), read("d", "f32", "m", "n"),
				gemm.Options{TransB: true, Accumulate: gemm.Chip{Name: row["chip"], Promote: row.Int(t, "promote")}}}
			if _, err := os.Stat(path("c")); err == nil {
				c.opt.C, c.opt.Beta = read("c", "f32", "m", "n"), 1
			}
			if row["scale"] != "" {
				block := mx.Block{Rows: 1, Cols: row.Int(t, "block")}
				row["blocks"] = strconv.Itoa(row.Int(t, "k") / block.Cols)
				c.a = mx.Wrap(c.a.(lowp.Matrix), read("sa", row["scale"], "m", "blocks"), block)
				c.b = mx.Wrap(c.b.(lowp.Matrix), read("sb", row["scale"], "n", "blocks"), block)
			}
			test(t, c)
		})
	}
}

// noError is for calls that cannot fail unless the test itself is wrong.
func noError[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (c capture) requireEveryBit(t *testing.T) {
	got := noError(lowp.NewMatrix(lowp.F32, c.d.Rows(), c.d.Cols()))
	if err := gemm.Mul(t.Context(), got, c.a, c.b, c.opt); err != nil {
		t.Fatal(err)
	}
	wrong, want := 0, noError(lowp.Elements[float32](c.d))
	for i, x := range noError(lowp.Elements[float32](got)) {
		if math.Float32bits(x) != math.Float32bits(want[i]) {
			if wrong++; wrong <= 3 {
				t.Errorf("output %d is %08X, the chip gave %08X", i, math.Float32bits(x), math.Float32bits(want[i]))
			}
		}
	}
	t.Logf("%v gives every bit of %d of %d outputs", c.opt.Accumulate, len(want)-wrong, len(want))
}

func TestChipsMatchCaptures(t *testing.T) {
	for _, dir := range []string{"testdata/h100", "testdata/h100-underflow", "testdata/h200"} {
		eachCapture(t, dir, func(t *testing.T, c capture) { c.requireEveryBit(t) })
	}
}

func TestFreshCapture(t *testing.T) {
	dir := os.Getenv("LOWP_CAPTURE")
	if dir == "" {
		t.Skip("LOWP_CAPTURE does not name a folder made by testdata/capture.py")
	}
	eachCapture(t, dir, func(t *testing.T, c capture) {
		if c.name == "bf16_long" { // the library chose how to split K
			found := noError(gemm.Identify(t.Context(), c.d, c.a, c.b, c.opt, gemm.IdentifyOptions{}))
			if len(found.Matches) != 1 {
				t.Fatalf("want one match, got %+v", found)
			}
			c.opt.Accumulate = found.Matches[0].Accumulation
		}
		c.requireEveryBit(t)
	})
}

// Zeros are compared by value and NaN with any NaN, since those bits are not known for every chip.
func TestChipsMatchMMASim(t *testing.T) {
	python := os.Getenv("LOWP_PYTHON")
	if python == "" || exec.Command(python, "-c", "import mmasim").Run() != nil {
		t.Skip("LOWP_PYTHON does not name a Python that has mmasim")
	}
	dir := t.TempDir()
	out, err := exec.Command(python, "testdata/simulate.py", dir).CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	eachCapture(t, dir, func(t *testing.T, c capture) {
		want := noError(lowp.Elements[float32](c.d))
		for i, x := range chipProduct(c.a, c.b, c.opt) {
			// MMA-Sim takes a NaN accumulator for a small one, which MI300's FP8 step drops beside large products.
			droppedNaN := x != x && strings.HasSuffix(c.name, "e5m2fnuz_e5m2fnuz_any")
			if x != want[i] && (x == x || want[i] == want[i]) && !droppedNaN {
				t.Fatalf("output %d is %x, and MMA-Sim's %x", i, x, want[i])
			}
		}
	})
}

func TestIdentifyNamesEachCapture(t *testing.T) {
	eachCapture(t, "testdata/h100", func(t *testing.T, c capture) {
		found := noError(gemm.Identify(t.Context(), c.d, c.a, c.b, c.opt, gemm.IdentifyOptions{}))
		requireIdentified(t, found, c.opt.Accumulate)
		if found.Sampled != found.Outputs {
			t.Errorf("sampled %d of %d outputs", found.Sampled, found.Outputs)
		}
	})
}

func TestCapturesAreInsideTheirBound(t *testing.T) {
	eachCapture(t, "testdata/h100", func(t *testing.T, c capture) {
		acc := gemm.Accumulator{Truncates: true, Promote: c.opt.Accumulate.(gemm.Chip).Promote}
		if c.a.(lowp.Matrix).Type().Bits() == 8 {
			acc.Bits = 14
		}
		if r := noError(gemm.CompareBound(t.Context(), c.d, c.a, c.b, c.opt, acc)); r.Outside != 0 {
			t.Errorf("%+v", r)
		}
	})
}

// narrowed returns values, which must be exact in typ, as one row of that type.
func narrowed[T float32 | float64](typ lowp.Type, values []T) lowp.Matrix {
	m := noError(lowp.NewMatrix(typ, 1, len(values)))
	return noError(m, cvt.Matrix(m, lowp.MatrixOf(1, len(values), values), lowp.Mode{}, cvt.Options{}))
}

// chipDot returns the bits of c + a·b for two rows.
func chipDot(t *testing.T, chip gemm.Chip, a, b lowp.Operand, c float32) uint32 {
	t.Helper()
	d := []float32{c}
	m := lowp.MatrixOf(1, 1, d)
	if err := gemm.Mul(t.Context(), m, a, b, gemm.Options{TransB: true, C: m, Beta: 1, Accumulate: chip}); err != nil {
		t.Fatal(err)
	}
	return math.Float32bits(d[0])
}

// The captures of Khattak and Mikaitis, arXiv:2512.07004.
func TestChipsMatchPublishedCaptures(t *testing.T) {
	for _, row := range vectors.Table(t, "tensorcore/public/cases.tsv") {
		chip := gemm.Chip{Name: strings.ToLower(row["chip"])}
		if chip.Name == "b200" || chip.Name == "h100" && row["instruction"] != "wgmma" {
			chip.Name += "-mma"
		}
		typ, k, n := noError(lowp.ParseType(row["type"])), row.Int(t, "k"), 0
		for record := range slices.Chunk(vectors.Values[float32](t, "tensorcore/public/"+row["file"]), 2*k+2) {
			got := chipDot(t, chip, narrowed(typ, record[:k]), narrowed(typ, record[k:2*k]), record[2*k])
			if want := math.Float32bits(record[2*k+1]); got != want {
				t.Fatalf("%s, record %d: got %08X, the chip gave %08X", row["file"], n, got, want)
			}
			n++
		}
		if n != row.Int(t, "count") {
			t.Errorf("%s has %d records, not %s", row["file"], n, row["count"])
		}
	}
}
