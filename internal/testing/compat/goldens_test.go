package main

import (
	"io/fs"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"testing"

	"github.com/x448/float16"

	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
)

// Each folder must open whole, hold the result that plain arithmetic gives for its stored
// inputs, and come out the same when its parameters are written again.
var goldenSamples = map[string]sample{
	"matmul-exact":        exactMatmul,
	"matmul-h100":         chipMatmul,
	"matmul-probe":        probeMatmul,
	"matmul-grouped":      groupedMatmul,
	"matmul-vectors":      scaledIntegerMatmul,
	"quantize-grouped":    groupedQuantize,
	"quantize-asymmetric": asymmetricQuantize,
	"ltmatmul":            ltMatmul,
	"quantize":            quantize,
	"tcvt":                tcvt,
}

// A folder holds the values in each file of a case.
type folder map[string][]float64

func readFolder(dir string, files []golden.File) folder {
	f := folder{}
	for _, file := range files {
		f[file.Name] = valuesOf(must(file.Read(dir)))
	}
	return f
}

func bytesUnder(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	same(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}), nil)
	return files
}

// rewritten has write make a folder, and compares every byte of it with dir.
func rewritten(t *testing.T, dir string, write func(dir string)) {
	again := filepath.Join(t.TempDir(), "again")
	write(again)
	same(t, bytesUnder(t, again), bytesUnder(t, dir))
}

// sums returns, for each of rows × cols outputs, the exact sum of its terms, rounded once to a
// number of significant bits. Each term must be exact in float64.
func sums(rows, cols int, bits uint, terms func(i, j int) []float64) (d []float64) {
	for at := range rows * cols {
		sum := new(big.Float).SetPrec(4096)
		for _, term := range terms(at/cols, at%cols) {
			sum.Add(sum, big.NewFloat(term))
		}
		rounded, _ := sum.SetPrec(bits).Float64()
		d = append(d, rounded)
	}
	return d
}

func series(n int, term func(k int) float64) (terms []float64) {
	for k := range n {
		terms = append(terms, term(k))
	}
	return terms
}

func readMatmul(t *testing.T, dir string) folder {
	m := must(golden.ReadMatmulManifest(dir))
	rewritten(t, dir, func(again string) { must(m.Parameters.Write(t.Context(), again)) })
	return readFolder(dir, m.Files)
}

func exactMatmul(t *testing.T, dir string) {
	f := readMatmul(t, dir)
	same(t, f["golden.bin"], sums(3, 4, 24, func(i, j int) []float64 {
		return append(series(40, func(k int) float64 {
			return 0.5 * f["a.bin"][i*40+k] * f["a_scales.bin"][i*2+k/32] * f["b.bin"][k*4+j] * f["b_scales.bin"][k/32*4+j]
		}), 2*f["c.bin"][i*4+j], f["bias.bin"][j])
	}))
}

// The chip keeps 14 bits of a sum, so its result is near the exact one but is not it.
func chipMatmul(t *testing.T, dir string) {
	f := readMatmul(t, dir)
	exact := sums(3, 4, 24, func(i, j int) []float64 {
		return series(64, func(k int) float64 { return f["a.bin"][i*64+k] * f["b.bin"][k*4+j] })
	})
	worst := 0.0
	for i, x := range exact {
		worst = max(worst, math.Abs(f["golden.bin"][i]-x))
	}
	if !(0 < worst && worst < 0x1p-8) {
		t.Errorf("the golden is up to %g from the exact product", worst)
	}
}

func probeMatmul(t *testing.T, dir string) {
	f := readMatmul(t, dir)
	same(t, f["golden.bin"], sums(3, 4, 24, func(i, j int) []float64 {
		return series(40, func(k int) float64 {
			return f["a.bin"][i*40+k] * f["a_scales.bin"][i*2+k/32] * f["b.bin"][k*4+j] * f["b_scales.bin"][k/32*4+j]
		})
	}))
}

func groupedMatmul(t *testing.T, dir string) {
	f := readMatmul(t, dir)
	same(t, f["golden.bin"], sums(3, 4, 32, func(i, j int) []float64 {
		g := []int{0, 2, 2}[i]
		return append(series(8, func(k int) float64 { return f["a.bin"][i*8+k] * f["b.bin"][(g*8+k)*4+j] }), f["bias.bin"][g*4+j])
	}))
}

func scaledIntegerMatmul(t *testing.T, dir string) {
	f := readMatmul(t, dir)
	want := sums(3, 4, 32, func(i, j int) []float64 {
		return series(8, func(k int) float64 { return f["a.bin"][i*8+k] * f["b.bin"][k*4+j] })
	})
	for at, sum := range want {
		want[at] = min(max(math.RoundToEven(sum*f["row_scale.bin"][at/4]*f["col_scale.bin"][at%4])+f["zero_point.bin"][at%4], -128), 127)
	}
	same(t, f["golden.bin"], want)
}

func ltMatmul(t *testing.T, dir string) {
	m := must(ascend.ReadLtManifest(dir))
	var cases []ascend.LtCase
	statuses, folders := map[string]ascend.Status{}, map[string]folder{}
	for _, c := range m.Cases {
		cases = append(cases, c.LtCase)
		statuses[c.Name], folders[c.Name] = c.Status, readFolder(filepath.Join(dir, c.Name), c.Files)
	}
	rewritten(t, dir, func(again string) { must(ascend.WriteLtCases(t.Context(), again, cases, m.Parameters)) })
	same(t, statuses, map[string]ascend.Status{"fp32": ascend.StatusSuccess, "mxfp8": ascend.StatusSuccess, "refused": ascend.StatusInvalidValue})

	f := folders["fp32"]
	same(t, f["golden.bin"], sums(2, 3, 24, func(i, j int) []float64 {
		return append(series(5, func(k int) float64 { return 0.5 * f["a.bin"][i*5+k] * f["b.bin"][k*3+j] }), 2*f["c.bin"][i*3+j])
	}))
	f = folders["mxfp8"]
	want := sums(2, 3, 8, func(i, j int) []float64 {
		return series(64, func(k int) float64 {
			return f["a.bin"][i*64+k] * f["a_scales.bin"][i*2+k/32] * f["b.bin"][j*64+k] * f["b_scales.bin"][j*2+k/32]
		})
	})
	same(t, f["golden.bin"], want)
	same(t, f["golden_f32.bin"], want)
}

func tcvt(t *testing.T, dir string) {
	m := must(ascend.ReadTCVTManifest(dir))
	conversions := map[string]func(at int, x float64) float64{
		"TCVTTest.case_fp32_fp16_4x32":         func(_ int, x float64) float64 { return float64(float16.Fromfloat32(float32(x)).Float32()) },
		"TCVTTest.saturation_int32_int16_1x32": func(_ int, x float64) float64 { return float64(int16(int32(x))) },
		"TCVTTest.case_fp16_int32_1x256_1x129": func(at int, x float64) float64 {
			if at >= 129 {
				return 0
			}
			return math.RoundToEven(x)
		},
	}
	same(t, len(m.Cases), len(conversions))
	var names []string
	for _, c := range m.Cases {
		names = append(names, c.Name)
		f := readFolder(filepath.Join(dir, c.Name), c.Files)
		src := f["x1_gm.bin"]
		same(t, f[c.Files[1].Name], series(len(src), func(at int) float64 { return conversions[c.Name](at, src[at]) }))
	}
	rewritten(t, dir, func(again string) { same(t, writeTCVT(t.Context(), again, m.Parameters, names...), nil) })
}

func readQuantize(t *testing.T, dir string) folder {
	m := must(golden.ReadQuantizeManifest(dir))
	rewritten(t, dir, func(again string) { must(m.Parameters.Write(t.Context(), again)) })
	return readFolder(dir, m.Files)
}

// checkNearestFP4 checks that no value of FP4 is much nearer to an input than the one stored, where the block has a scale.
func checkNearestFP4(t *testing.T, f folder, stepAt func(i int) float64) {
	for i, x := range f["x.bin"] {
		step := stepAt(i)
		for _, other := range []float64{0, 0.5, 1, 1.5, 2, 3, 4, 6} {
			if math.Abs(x-f["codes.bin"][i]*step) > math.Abs(math.Abs(x)-other*step)+step*1e-5 {
				t.Errorf("%v became %v, though %v is nearer", x/step, f["codes.bin"][i], other)
			}
		}
	}
}

func quantize(t *testing.T, dir string) {
	f := readQuantize(t, dir)
	checkNearestFP4(t, f, func(i int) float64 { return f["scales.bin"][i/16] / f["global.bin"][0] })
}

// The second group starts at row 8, and its scales at their row 2.
func groupedQuantize(t *testing.T, dir string) {
	f := readQuantize(t, dir)
	checkNearestFP4(t, f, func(i int) float64 { return f["scales.bin"][min(i/2/8, 1)*4+i%2] })
}

func asymmetricQuantize(t *testing.T, dir string) {
	f := readQuantize(t, dir)
	for i, x := range f["x.bin"] {
		if step := f["scales.bin"][i/16]; !(math.Abs(x-(f["codes.bin"][i]-f["zero_points.bin"][i/16])*step) <= 0.501*step) {
			t.Errorf("%v became %v, in steps of %v", x, f["codes.bin"][i], step)
		}
	}
}
