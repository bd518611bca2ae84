package golden_test

import (
	"bytes"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// A layout changes where the same elements lie, and a manifest keeps a permutation's text.
func TestVendorsAndUsersLayoutsHoldTheSameCase(t *testing.T) {
	permutation, _ := layout.ParseOrder("permute:-1x2,-1x2:2,0,3,1")
	contents := func(a, b, aScales, bScales, out layout.Order) (all []byte) {
		dir := t.TempDir() + "/case"
		_, err := golden.Matmul{
			M: 5, N: 7, K: 96, OutType: lowp.BF16, OutLayout: out,
			A: golden.MatmulOperand{Format: mx.FP6E2M3, Layout: a, ScaleLayout: aScales},
			B: golden.MatmulOperand{Format: mx.FP4, Transpose: true, Layout: b, ScaleLayout: bScales},
		}.Write(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		manifest, err := golden.ReadMatmulManifest(dir)
		if err != nil || len(manifest.Files) != 5 {
			t.Fatal(manifest, err)
		}
		for _, f := range manifest.Files {
			m, err := f.Read(dir)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, m.Bytes()...)
		}
		return all
	}
	want := contents(layout.ND, layout.ND, layout.ND, layout.ND, layout.ND)
	if !bytes.Equal(contents(layout.PackedFP6, layout.Aiter16, layout.ScaleDeepGEMM, layout.ScaleAiter, layout.ND), want) {
		t.Error("vendors' layouts hold other elements")
	}
	if !bytes.Equal(contents(permutation, permutation, permutation, permutation, permutation), want) {
		t.Error("a permutation holds other elements")
	}
}
