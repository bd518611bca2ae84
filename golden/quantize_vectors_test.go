package golden_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/cvt"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/internal/kernel"
	"github.com/lowp/lowp/internal/testing/vectors"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

func formatNamed(t testing.TB, name string) mx.Format {
	t.Helper()
	f, err := mx.ParseFormat(name)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func vendorInput(t *testing.T, name string, typ lowp.Type, rows, cols int) lowp.Matrix {
	t.Helper()
	x, err := tensorio.LoadRaw(vectors.Path(t, "quantisers/"+name), typ, rows, cols)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

// sameAsVendor writes a case, and compares files of it with the vectors that have
// a prefix. A file is named once, or as OURS=THEIRS. Theirs holds values if its name ends in f32.
func sameAsVendor(t *testing.T, q golden.Quantize, prefix string, files ...string) {
	t.Helper()
	kernel.Each(func(cpu *kernel.CPU) {
		dir := t.TempDir()
		manifest, err := q.Write(t.Context(), dir)
		if err != nil {
			t.Fatalf("%s: %v", prefix, err)
		}
		for _, names := range files {
			ours, theirs, renamed := strings.Cut(names, "=")
			if !renamed {
				theirs = ours
			}
			path := filepath.Join(dir, ours+".bin")
			if strings.HasSuffix(theirs, "f32") {
				path = savedAsFloat32(t, manifest, dir, ours+".bin")
			}
			got, err := os.ReadFile(path)
			if want := vectors.Bytes(t, "quantisers/"+prefix+theirs+".bin"); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%v: %s%s differs (%v):\n got %.64x\nwant %.64x", cpu, prefix, theirs, err, got, want)
			}
		}
	})
}

func savedAsFloat32(t *testing.T, manifest golden.QuantizeManifest, dir, name string) (path string) {
	m := caseFile(t, manifest, dir, name)
	wide, path := lowp.MatrixOf(m.Rows(), m.Cols(), make([]float32, m.Rows()*m.Cols())), filepath.Join(dir, "wide.bin")
	if err := cvt.Matrix(wide, m, lowp.Mode{}, cvt.Options{}); err != nil {
		t.Fatal(err)
	}
	if err := tensorio.Save(path, "", wide, nil); err != nil {
		t.Fatal(err)
	}
	return path
}

func caseFile(t testing.TB, manifest golden.QuantizeManifest, dir, name string) lowp.Matrix {
	t.Helper()
	f, err := manifest.File(name)
	if err != nil {
		t.Fatal(err)
	}
	m, err := f.Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

var by128, byRow = mx.Block{Rows: 1, Cols: 128}, mx.Block{Rows: 1, Cols: mx.Whole}

func TestTQUANTVectors(t *testing.T) {
	folders, err := os.ReadDir(vectors.Path(t, "quantisers/pto_tquant"))
	if err != nil || len(folders) == 0 {
		t.Fatal("no cases:", err)
	}
	for _, folder := range folders {
		q, files := golden.Quantize{Recipe: mx.Ascend}, []string{"codes", "scales"}
		for word := range strings.SplitSeq(folder.Name(), "_") {
			switch rows, cols, _ := strings.Cut(word, "x"); word {
			case "mxfp4", "mxfp8":
				q.Format = formatNamed(t, word)
			case "sym":
				q.Format, files = formatNamed(t, "scaled-i8"), []string{"codes", "inverse_scales=inv_scale"}
			case "asym":
				q.Format, files = formatNamed(t, "scaled-u8"), []string{"codes", "inverse_scales=inv_scale", "zero_points=offset"}
			case "nv":
				q.Rule = mx.RCeil
			case "bf16", "fp16", "fp32":
				q.InType, _ = lowp.ParseType(word)
			default:
				if n, err := strconv.Atoi(cols); err == nil {
					q.Rows, _ = strconv.Atoi(rows)
					q.Cols = n
				}
			}
		}
		prefix := "pto_tquant/" + folder.Name() + "/"
		q.Input = vendorInput(t, prefix+"x.bin", q.InType, q.Rows, q.Cols)
		sameAsVendor(t, q, prefix, files...)
	}
}

func TestCANNVectors(t *testing.T) {
	x := vendorInput(t, "cann_dynamic_mx_quant/x.bin", lowp.BF16, 72, 96)
	for _, recipe := range []mx.Recipe{mx.ModelOpt, mx.Ascend} {
		for axis, q := range map[string]golden.Quantize{
			"axis1": {ScaleLayout: layout.ScaleAND}, "axis0": {ScaleLayout: layout.ScaleBND, Block: mx.Block{Rows: 32, Cols: 1}},
		} {
			q.Input, q.Recipe, q.Format = x, recipe, mx.FP4
			for name, rounding := range map[string]lowp.Rounding{"rint": lowp.NearestEven, "round": lowp.NearestAway, "floor": lowp.Down} {
				q.Rounding = rounding
				sameAsVendor(t, q, "cann_dynamic_mx_quant/mxfp4_"+axis+"_alg0_"+name+"_", "codes", "scales")
			}
			q.Format, q.Rounding = mx.FP8, lowp.DefaultRounding
			for name, rule := range map[string]mx.Rule{"alg0": mx.Floor, "alg1": mx.RCeil} {
				q.Rule = rule
				sameAsVendor(t, q, "cann_dynamic_mx_quant/mxfp8_"+axis+"_"+name+"_rint_", "codes", "scales")
			}
		}
		sameAsVendor(t, golden.Quantize{Input: x, Recipe: recipe, Format: formatNamed(t, "mx-e1m2"), ScaleLayout: layout.ScaleAND},
			"cann_dynamic_mx_quant/e1m2_axis1_alg0_rint_", "codes=values_f32", "scales")
	}

	grouped := golden.Quantize{Input: vendorInput(t, "cann_grouped_mx_quant/x.bin", lowp.BF16, 160, 16), Format: mx.FP8, Recipe: mx.Ascend, Groups: &golden.Groups{}}
	start := 0
	for _, end := range vectors.Values[int32](t, "quantisers/cann_grouped_mx_quant/group_ends.bin") {
		grouped.Groups.Counts, start = append(grouped.Groups.Counts, int(end)-start), int(end)
	}
	sameAsVendor(t, grouped, "cann_grouped_mx_quant/", "codes", "scales")

	x = vendorInput(t, "cann_dynamic_block_quant/x.bin", lowp.BF16, 32, 256)
	sameAsVendor(t, golden.Quantize{Input: x, Recipe: mx.Ascend, Format: mx.ScaledE4M3, Block: by128}, "cann_dynamic_block_quant/", "codes", "scales")

	x = vendorInput(t, "cann_swiglu_quant/act_f32.bin", lowp.F32, 32, 256)
	sameAsVendor(t, golden.Quantize{Input: x, Recipe: mx.AscendSwiGLU, Format: mx.ScaledE4M3, Block: by128}, "cann_swiglu_quant/block_", "codes", "scales")
	sameAsVendor(t, golden.Quantize{Input: x, Recipe: mx.AscendSwiGLU, Format: mx.FP8, ScaleLayout: layout.ScaleAND}, "cann_swiglu_quant/mx_", "codes", "scales")
}

func TestAiterVectors(t *testing.T) {
	x := vendorInput(t, "aiter_pertoken/x.bin", lowp.BF16, 40, 320)
	for prefix, name := range map[string]string{"fnuz_": "scaled-e4m3fnuz", "i8_": "scaled-i8"} {
		sameAsVendor(t, golden.Quantize{Input: x, Recipe: mx.Aiter, Format: formatNamed(t, name), Block: byRow}, "aiter_pertoken/"+prefix, "codes", "scales")
	}
}

func TestDeepGEMMVectors(t *testing.T) {
	x := vendorInput(t, "deepgemm_quant/x.bin", lowp.BF16, 40, 320)
	for prefix, q := range map[string]golden.Quantize{
		"token_ue8m00_": {Format: mx.ScaledE4M3, Block: by128}, "token_ue8m01_": {Format: mx.ScaledE4M3, Block: by128, Rule: mx.RCeil},
		"block_ue8m00_": {Format: mx.ScaledE4M3}, "block_ue8m01_": {Format: mx.ScaledE4M3, Rule: mx.RCeil},
		"fp4_": {Format: formatNamed(t, "scaled-e2m1"), Block: mx.FP4.Block(), Rule: mx.RCeil},
	} {
		q.Input, q.Recipe = x, mx.DeepGEMM
		sameAsVendor(t, q, "deepgemm_quant/"+prefix, "codes", "scales")
	}
	sameAsVendor(t, golden.Quantize{Input: x, Recipe: mx.DeepGEMM, Format: mx.FP4}, "deepgemm_quant/fp4_", "codes")
	sameAsVendor(t, golden.Quantize{Input: x, Recipe: mx.DeepGEMM, Format: mx.FP8, Block: by128}, "deepgemm_quant/token_ue8m01_", "codes")
}

func TestTransformerEngineVectors(t *testing.T) {
	te := golden.Quantize{Input: vendorInput(t, "te_nvfp4/x.bin", lowp.BF16, 64, 128), Recipe: mx.TransformerEngine, Format: mx.NVFP4}
	for name, block := range map[string]mx.Block{"b1x16": {}, "b16x16": {Rows: 16, Cols: 16}, "rht": {}} {
		var amaxes []byte
		for _, suffix := range []string{"_", "_t_"} {
			q, files, dir := te, []string{"codes", "scales"}, t.TempDir()
			if q.Block, q.Transpose = block, suffix == "_t_"; q.Transpose && name == "rht" {
				q.Hadamard, files = true, append(files, "rotated=values")
			}
			sameAsVendor(t, q, "te_nvfp4/"+name+suffix, files...)
			if _, err := q.Write(t.Context(), dir); err != nil {
				t.Fatal(err)
			}
			amax, _ := os.ReadFile(filepath.Join(dir, "amax.bin"))
			amaxes = append(amaxes, amax...)
		}
		if want := vectors.Bytes(t, "quantisers/te_nvfp4/"+name+"_amax.bin"); !bytes.Equal(amaxes, want) {
			t.Errorf("%s: the largest magnitudes are %x, want %x", name, amaxes, want)
		}
	}
	te.Input = vendorInput(t, "te_nvfp4/tie_x_f32.bin", lowp.F32, 1, 32)
	sameAsVendor(t, te, "te_nvfp4/tie_", "scales")

	te.Input, te.Format, te.Block = vendorInput(t, "te_fp8_scale/amax.bin", lowp.F32, 256, 4), mx.ScaledE4M3, mx.Block{Rows: 1, Cols: 1}
	sameAsVendor(t, te, "te_fp8_scale/", "scales=scale_inv")
}

func TestFlashInferVectors(t *testing.T) {
	q := golden.Quantize{Input: vendorInput(t, "flashinfer_nvfp4/x.bin", lowp.BF16, 32, 128), Recipe: mx.FlashInfer, Format: mx.NVFP4, GlobalScale: 300}
	sameAsVendor(t, q, "flashinfer_nvfp4/", "codes=values_f32", "scales=scales_f32", "global=global_f32")
}
