package golden_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// writeQuantize writes a case, by default of 26 × 128, and returns its folder.
func writeQuantize(t *testing.T, q golden.Quantize) (string, golden.QuantizeManifest) {
	t.Helper()
	if q.Rows == 0 {
		q.Rows, q.Cols = 26, 128
	}
	dir := t.TempDir()
	manifest, err := q.Write(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	return dir, manifest
}

// A quantizeKernel is a stand-in: the case's quantiser with other choices, and then with a file changed.
type quantizeKernel struct {
	choose func(*golden.Quantize)
	file   string
	spoil  func(data []byte, scales []byte)
}

func (k quantizeKernel) check(t *testing.T, q golden.Quantize) golden.CheckReport {
	t.Helper()
	dir, manifest := writeQuantize(t, q)
	if q.Input, q.Finite = caseFile(t, manifest, dir, "x.bin"), false; k.choose != nil {
		k.choose(&q)
	}
	got, _ := writeQuantize(t, q)
	if k.spoil != nil {
		data, err := os.ReadFile(filepath.Join(got, k.file))
		scales, scalesErr := os.ReadFile(filepath.Join(got, "scales.bin"))
		k.spoil(data, scales)
		if err := errors.Join(err, scalesErr, os.WriteFile(filepath.Join(got, k.file), data, 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	report, err := golden.CheckCase(t.Context(), dir, got, golden.CheckOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func following(r mx.Recipe) quantizeKernel {
	return quantizeKernel{choose: func(q *golden.Quantize) { q.Recipe = r }}
}

func byRule(r mx.Rule) quantizeKernel {
	return quantizeKernel{choose: func(q *golden.Quantize) { q.Rule = r }}
}

func rounding(r lowp.Rounding) quantizeKernel {
	return quantizeKernel{choose: func(q *golden.Quantize) { q.Rounding = r }}
}

func recoding(file string, recode func(byte) byte) quantizeKernel {
	return quantizeKernel{file: file, spoil: func(data, _ []byte) {
		for i := range data {
			data[i] = recode(data[i])
		}
	}}
}

func swappingByte(file string, old, with byte) quantizeKernel {
	return recoding(file, func(b byte) byte { return map[bool]byte{true: with, false: b}[b == old] })
}

func TestCheckNamesWhatAQuantizerFollows(t *testing.T) {
	fp8, fp4, nv := golden.Quantize{Format: mx.FP8}, golden.Quantize{Format: mx.FP4}, golden.Quantize{Format: mx.NVFP4}
	finite, tokens := golden.Quantize{Format: mx.FP8, Finite: true}, golden.Quantize{Format: mx.ScaledE4M3, Block: mx.Block{Rows: 1, Cols: 32}}
	int8s, te := golden.Quantize{Format: formatNamed(t, "scaled-i8")}, golden.Quantize{Format: mx.NVFP4, Recipe: mx.TransformerEngine}
	ceilThenPlusZero := swappingByte("codes.bin", 0x80, 0)
	ceilThenPlusZero.choose = byRule(mx.Ceil).choose
	for _, c := range []struct {
		q      golden.Quantize
		kernel quantizeKernel
		kinds  string
		flags  string
	}{
		{fp8, byRule(mx.Ceil), "scale-rule", "--rule ceil"},
		{fp8, byRule(mx.RCeil), "scale-rule", "--rule rceil"},
		{fp8, byRule(mx.Even), "scale-rule", "--rule even"},
		{fp4, byRule(mx.Even), "scale-rule", "--rule even"},
		{golden.Quantize{Format: mx.FP4, Rule: mx.RCeil, InType: lowp.F16}, byRule(mx.Floor), "scale-rule", "--rule floor"},
		{golden.Quantize{Format: mx.FP8, Groups: &golden.Groups{Counts: []int{3, 0, 23}}}, byRule(mx.RCeil), "scale-rule", "--rule rceil"},
		{fp8, following(mx.Ascend), "recipe", "--profile ascend"},
		{finite, following(mx.CompressedTensors), "recipe", "--profile compressed-tensors"},
		{golden.Quantize{Format: mx.FP4, Finite: true}, following(mx.DeepGEMM), "recipe", "--profile deepgemm"},
		{nv, following(mx.TorchAO), "recipe", "--profile torchao"},
		{nv, following(mx.CompressedTensors), "recipe", "--profile compressed-tensors"},
		{nv, following(mx.SingleLevel), "recipe", "--profile single"},
		{nv, following(mx.TransformerEngine), "recipe", "--profile transformer-engine"},
		{te, following(mx.FlashInfer), "recipe", "--profile flashinfer"},
		{tokens, following(mx.DeepGEMM), "recipe", "--profile deepgemm"},
		{tokens, following(mx.TransformerEngine), "recipe", "--profile transformer-engine"},
		{tokens, following(mx.Ascend), "recipe", "--profile ascend"},
		{tokens, following(mx.AscendSwiGLU), "recipe", "--profile ascend-swiglu"},
		{int8s, following(mx.Aiter), "rounding", "--round rtz"},
		{golden.Quantize{Format: formatNamed(t, "scaled-u8")}, rounding(lowp.NearestAway), "rounding", "--round rna"},
		{fp4, rounding(lowp.NearestAway), "rounding", "--round rna"},
		{nv, rounding(lowp.TowardZero), "rounding", "--round rtz"},
		{golden.Quantize{Format: mx.FP4, Rounding: lowp.Stochastic}, rounding(lowp.NearestEven), "rounding", "--round rne"},
		{nv, quantizeKernel{choose: func(q *golden.Quantize) { q.Search = true }}, "scale-rule", "--search=true"},
		{fp8, quantizeKernel{choose: func(q *golden.Quantize) { q.Rule, q.Rounding = mx.Ceil, lowp.Down }}, "scale-rule", "--rule ceil --round rdn"},
		{fp8, ceilThenPlusZero, "scale-rule encoding", "--rule ceil"},
		{fp8, quantizeKernel{choose: func(q *golden.Quantize) { q.ScaleLayout = layout.ScaleADN }}, "layout", "scale-a-dn"},
		{fp4, recoding("codes.bin", func(b byte) byte { return b<<4 | b>>4 }), "swapped-nibbles", ""},
		{fp8, swappingByte("scales.bin", 0xFF, 0xFE), "special-blocks", ""},
		{fp8, swappingByte("codes.bin", 0x80, 0), "encoding", ""},
		{fp4, recoding("codes.bin", func(b byte) byte { return b &^ (b &^ (b >> 1) &^ (b >> 2) & 0x11) }), "flush", ""},
		{fp8, swappingByte("codes.bin", 0x03, 0), "", ""},
		{nv, recoding("global.bin", func(b byte) byte { return b ^ 1 }), "global-scale", ""},
		{fp8, recoding("scales.bin", func(b byte) byte { return b + 1 }), "factor", "2^1"},
		{fp8, quantizeKernel{file: "scales.bin", spoil: func(data, scales []byte) { copy(data[1:], scales) }}, "", ""},
		{fp4, quantizeKernel{file: "codes.bin", spoil: func(data, _ []byte) { data[20] ^= 4 }}, "", ""},
	} {
		r := c.kernel.check(t, c.q)
		var kinds []string
		for _, cause := range r.Causes {
			kinds = append(kinds, string(cause.Kind))
		}
		if r.Pass || r.Failed == 0 || strings.Join(kinds, " ") != c.kinds || c.flags != "" && !strings.Contains(r.Causes[0].Detail, c.flags) {
			t.Errorf("%v, want %q (%s):\n%v", c.q.Format, c.kinds, c.flags, r)
		}
	}
}

func TestCheckPassesRightQuantizers(t *testing.T) {
	underNaN := quantizeKernel{file: "codes.bin", spoil: func(data, scales []byte) { data[32*slices.Index(scales, 0xFF)] = 0x7F }}
	otherBits := quantizeKernel{choose: func(q *golden.Quantize) { q.Seed++ }}
	for _, c := range []struct {
		q      golden.Quantize
		kernel quantizeKernel
		want   golden.Verdict
	}{
		{golden.Quantize{Format: mx.NVFP4, Recipe: mx.TransformerEngine, Block: mx.Block{Rows: 16, Cols: 16}, Hadamard: true}, quantizeKernel{}, golden.VerdictExact},
		{golden.Quantize{Format: formatNamed(t, "scaled-u8"), Recipe: mx.Ascend, Transpose: true}, quantizeKernel{}, golden.VerdictExact},
		{golden.Quantize{Format: mx.FP8}, underNaN, golden.VerdictExact},
		{golden.Quantize{Format: mx.FP8, Recipe: mx.Ascend}, quantizeKernel{file: "codes.bin", spoil: func(data, scales []byte) {
			data[32*slices.Index(scales, 0xFF)] = 0
		}}, golden.VerdictWrong},
		{golden.Quantize{Format: mx.NVFP4, Rounding: lowp.Stochastic}, otherBits, golden.VerdictBound},
		{golden.Quantize{Format: mx.INT8, Rounding: lowp.Stochastic}, otherBits, golden.VerdictBound},
		{golden.Quantize{Format: formatNamed(t, "scaled-u8"), Rounding: lowp.Stochastic}, otherBits, golden.VerdictBound},
	} {
		if r := c.kernel.check(t, c.q); r.Verdict != c.want || r.Pass == (c.want == golden.VerdictWrong) {
			t.Errorf("%v, want %s:\n%v", c.q.Format, c.want, r)
		}
	}
}

func TestCheckOfAQuantizerInMemory(t *testing.T) {
	wide, _, err := golden.Quantize{Rows: 32, Cols: 80, Format: mx.NVFP4}.Inputs(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	view, tiles := wide.Sub(0, 16, 32, 48), mx.Block{Rows: 16, Cols: 16}
	for _, c := range []struct {
		q     golden.Quantize
		other mx.Options
		cause string
	}{
		{golden.Quantize{Rows: 26, Cols: 97, Format: mx.FP4}, mx.Options{Rule: mx.RCeil}, "--rule rceil"},
		{golden.Quantize{Input: view, Format: mx.NVFP4}, mx.Options{Rounding: lowp.TowardZero}, "--round rtz"},
		{golden.Quantize{Input: view, Format: mx.NVFP4, Recipe: mx.TransformerEngine, Block: tiles}, mx.Options{Recipe: mx.TransformerEngine, Block: tiles, Rounding: lowp.Up}, "--round rup"},
	} {
		x, own, err := c.q.Inputs(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for _, opt := range []mx.Options{own, c.other} {
			got, err := mx.Quantize(x, c.q.Format, opt)
			if err != nil {
				t.Fatal(err)
			}
			r, err := c.q.Check(t.Context(), got, golden.CheckOptions{})
			if err != nil || r.Pass != (opt == own) || !r.Pass && !strings.Contains(r.String(), c.cause) {
				t.Errorf("%v under %+v: %v, %v", c.q.Format, opt, r, err)
			}
		}
	}

	got, _ := mx.Quantize(view, mx.NVFP4, mx.Options{})
	global, _ := got.Global()
	if r, err := (golden.Quantize{Input: view, Format: mx.NVFP4}).Check(t.Context(), got.WithGlobalDivisor(global), golden.CheckOptions{}); err != nil || r.Pass {
		t.Errorf("a global scale that divides: %v, %v", r, err)
	}
	if _, err := (golden.Quantize{Input: view, Format: mx.NVFP4, Transpose: true}).Check(t.Context(), got, golden.CheckOptions{}); !errors.Is(err, lowp.ErrShape) {
		t.Errorf("a result that is not transposed: %v", err)
	}
	writeQuantize(t, golden.Quantize{Input: view, Format: mx.NVFP4, Transpose: true}) // a view with gaps
}

func TestCheckOfAQuantizerNeedsItsFiles(t *testing.T) {
	dir, _ := writeQuantize(t, golden.Quantize{Format: mx.FP4})
	check := func(got string) (golden.CheckReport, error) {
		return golden.CheckCase(t.Context(), dir, got, golden.CheckOptions{})
	}
	if r, err := check(filepath.Join(dir, "codes.bin")); err != nil || !r.Pass || len(r.Warnings) != 1 {
		t.Errorf("the codes alone: %v, %v", r, err)
	}
	for _, got := range []string{t.TempDir(), dir} {
		if _, err := check(got); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("a folder with no result: %v", err)
		}
	}
	if _, err := check(filepath.Join(dir, "x.bin")); err == nil {
		t.Error("a file of another size passes")
	}
	path := filepath.Join(dir, "manifest.json")
	text, _ := os.ReadFile(path)
	if err := os.WriteFile(path, []byte(strings.Replace(string(text), "floor", "ceil", 1)), 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := check(filepath.Join(dir, "codes.bin")); !errors.Is(err, tensorio.ErrMalformed) {
		t.Errorf("a manifest at odds with its files: %v", err)
	}
}

func TestTheHardInputReachesWhatItPromises(t *testing.T) {
	for _, inType := range []lowp.Type{lowp.BF16, lowp.F16, lowp.F32} {
		dir, manifest := writeQuantize(t, golden.Quantize{Format: mx.FP4, InType: inType})
		x, scales, seen := caseFile(t, manifest, dir, "x.bin"), caseFile(t, manifest, dir, "scales.bin"), map[string]bool{}
		for n := range x.Rows() * x.Cols() {
			value, _ := x.At(n/x.Cols(), n%x.Cols())
			scale, _ := scales.At(n/x.Cols(), n%x.Cols()/32)
			seen[fmt.Sprint("scaled ", math.Abs(value/scale))], seen[fmt.Sprint(value)] = true, true
			seen["subnormal"] = seen["subnormal"] || value != 0 && math.Abs(value) < map[bool]float64{true: 0x1p-14, false: 0x1p-126}[inType == lowp.F16]
			seen["least scale"] = seen["least scale"] || scale == 0x1p-127
		}
		for want := range strings.SplitSeq("NaN,+Inf,-Inf,0,-0,subnormal,least scale,scaled 0.25,scaled 0.75,scaled 1.25,scaled 1.75,scaled 2.5,scaled 3.5,scaled 5", ",") {
			if !seen[want] {
				t.Errorf("%v has no %s", inType, want)
			}
		}
	}
}

func TestQuantizeCasesNeverChange(t *testing.T) {
	sum := sha256.New()
	for _, q := range []golden.Quantize{
		{Format: mx.FP4, Recipe: mx.Ascend, Groups: &golden.Groups{Counts: []int{0, 7, 19}}},
		{Format: mx.FP8, InType: lowp.F32, Rounding: lowp.Stochastic, Seed: 3},
		{Format: mx.NVFP4, Recipe: mx.TransformerEngine, Hadamard: true},
		{Format: mx.NVFP4, Recipe: mx.FlashInfer, GlobalScale: 300, Search: true},
		{Format: mx.ScaledE4M3, Recipe: mx.DeepGEMM, Block: mx.Block{Rows: 1, Cols: 20}, InType: lowp.F16, Search: true},
		{Format: formatNamed(t, "scaled-u8"), Recipe: mx.Ascend},
	} {
		_, manifest := writeQuantize(t, q)
		for _, f := range manifest.Files {
			fmt.Fprintln(sum, f.Name, f.SHA256)
		}
	}
	if got, want := fmt.Sprintf("%.8x", sum.Sum(nil)), "a080770768090e6c"; got != want {
		t.Errorf("the digest is %s, want %s", got, want)
	}
}

func TestBadQuantizeCases(t *testing.T) {
	for _, c := range []struct {
		q    golden.Quantize
		want error
	}{
		{golden.Quantize{Rows: 2, Cols: 2}, lowp.ErrOption},
		{golden.Quantize{Format: mx.FP8}, lowp.ErrShape},
		{golden.Quantize{Rows: 2, Cols: 2, Format: mx.FP8, InType: lowp.E4M3}, lowp.ErrType},
		{golden.Quantize{Rows: 2, Cols: 2, Format: mx.FP8, Recipe: mx.FlashInfer}, lowp.ErrOption},
		{golden.Quantize{Rows: 2, Cols: 2, Format: mx.FP8, Groups: &golden.Groups{Counts: []int{1}}}, lowp.ErrShape},
		{golden.Quantize{Rows: 2, Cols: 2, Format: mx.NVFP4, Groups: &golden.Groups{Counts: []int{2}}}, lowp.ErrOption},
		{golden.Quantize{Rows: 2, Cols: 2, Format: mx.FP8, ScaleLayout: layout.ScaleBND}, lowp.ErrOption},
		{golden.Quantize{Rows: 2, Cols: 2, Format: mx.NVFP4, Hadamard: true}, lowp.ErrShape},
		{golden.Quantize{Rows: 2, Cols: 2, Format: mx.FP8, InputGiven: true}, lowp.ErrOption},
	} {
		dir := filepath.Join(t.TempDir(), "case")
		_, err := c.q.Write(t.Context(), dir)
		if _, statErr := os.Stat(dir); !errors.Is(err, c.want) || statErr == nil {
			t.Errorf("%+v: got %v, want %v and no folder", c.q, err, c.want)
		}
	}
}
