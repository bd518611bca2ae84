package checkpoint

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/tensorio"
)

func TestCompareGoesByBitsOnlyWithinOneType(t *testing.T) {
	fileOf := func(typ lowp.Type, code byte) *tensorio.File {
		path := filepath.Join(t.TempDir(), "x.safetensors")
		must(0, tensorio.Save(path, "x", lowp.MatrixOfBytes(typ, 1, 1, []byte{code}), nil))
		return open(t, path)
	}
	nan, otherNaN, zero, minusZero := fileOf(lowp.E4M3, 0x7F), fileOf(lowp.E4M3, 0xFF), fileOf(lowp.E4M3, 0), fileOf(lowp.E4M3, 0x80)
	for name, c := range map[string]struct {
		got, want *tensorio.File
		tolerance golden.Tolerance
		pass      bool
	}{
		"two NaNs":              {nan, otherNaN, nil, false},
		"any NaN":               {nan, otherNaN, golden.Bits{AnyNaN: true}, true},
		"NaN and zero":          {nan, zero, golden.Bits{AnyNaN: true}, false},
		"two zeros":             {zero, minusZero, golden.Bits{AnyNaN: true}, false},
		"zeros of two types":    {fileOf(lowp.E5M2, 0), minusZero, nil, true},
		"one code in two types": {fileOf(lowp.E5M2, 1), fileOf(lowp.E4M3, 1), nil, false},
	} {
		if got := must(Compare(t.Context(), c.got, c.want, c.tolerance, Options{})).Pass; got != c.pass {
			t.Errorf("%s: pass is %v", name, got)
		}
	}
}

func TestOneBandFailsATensor(t *testing.T) {
	x, dir := weights(2, bandElements), t.TempDir()
	must(0, tensorio.Save(dir+"/want.npy", "", x, nil))
	must(lowp.Elements[float32](x))[0]++
	must(0, tensorio.Save(dir+"/got.npy", "", x, nil))
	c := must(Compare(t.Context(), open(t, dir+"/got.npy"), open(t, dir+"/want.npy"), nil, Options{Workers: 1}))
	if c.Pass || c.Tensors[0].Different != 1 {
		t.Errorf("got %+v", c)
	}
}

func TestAMeanErrorIsOverTheWholeTensor(t *testing.T) {
	x, dir := slices.Repeat([]float32{1}, 2*bandElements), t.TempDir()
	must(0, tensorio.Save(dir+"/want.npy", "", lowp.MatrixOf(2, bandElements, x), nil))
	must(0, tensorio.Save(dir+"/long.npy", "", lowp.MatrixOf(1, len(x), x), nil))
	for i := range bandElements {
		x[i], x[bandElements+i] = 1.25, 1.05 // the mean error is 0.15
	}
	must(0, tensorio.Save(dir+"/got.npy", "", lowp.MatrixOf(2, bandElements, x), nil))
	for name, pass := range map[string]bool{"/got.npy": true, "/long.npy": false} {
		if c := must(Compare(t.Context(), open(t, dir+name), open(t, dir+"/want.npy"), golden.MERE{Threshold: 0.2}, Options{})); c.Pass != pass {
			t.Errorf("%s: got %+v", name, c)
		}
	}
}
