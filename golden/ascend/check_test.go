package ascend_test

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/mx"
	"github.com/lowp/lowp/tensorio"
)

// A probe case has the golden of golden.Matmul's own probe, so its buffers hold those inputs, whatever their gaps hold.
func TestLtProbesAndPoison(t *testing.T) {
	var cases []ascend.LtCase
	for i, typ := range []lowp.Type{lowp.F32, lowp.E4M3, lowp.E2M1, lowp.E4M3} {
		cases = append(cases, ascend.LtCase{Name: string(rune('a' + i)), TypeA: typ, TypeB: typ, M: 9, N: 7, K: 96, TransA: i%2 == 1, TransB: i >= 2, LDA: 101, LDB: 99, LDC: 8, Beta: 0.5})
	}
	dir, opt := t.TempDir(), ascend.LtRunOptions{Fill: golden.Probe(0), Poison: true}
	if m := must(ascend.WriteLtCases(t.Context(), dir, cases, opt)); m.Version != 2 || must(ascend.ReadLtManifest(dir)).Parameters != opt {
		t.Errorf("the manifest is %+v", m)
	}
	for _, c := range cases {
		o := golden.MatmulOperand{Type: c.TypeA, Fill: opt.Fill}
		if c.TypeA != lowp.F32 {
			o.Type, o.Format = 0, must(mx.FormatOf(c.TypeA, lowp.E8M0))
		}
		want := must(golden.Matmul{M: c.M, N: c.N, K: c.K, A: o, B: o, Beta: c.Beta, Seed: 42}.Golden(t.Context()))
		clean, poisoned := must(c.Run(t.Context(), ascend.LtRunOptions{Fill: opt.Fill})), must(c.Run(t.Context(), opt))
		if !bytes.Equal(poisoned.D.Bytes(), want.Bytes()) || bytes.Equal(clean.B.Bytes(), poisoned.B.Bytes()) || c.TypeA != lowp.F32 && bytes.Equal(clean.ScalesA, poisoned.ScalesA) {
			t.Errorf("case %s: the golden differs, or the padding is not poisoned", c.Name)
		}
		if c.Name == "d" { // its kernel ignores beta
			check(t, ascend.LtMatmul(t.Context(), want, clean.A.Sub(0, 0, 96, 9), clean.B.Sub(0, 0, 7, 96), ascend.LtOptions{
				TransA: true, TransB: true, Beta: 1, C: clean.C.Sub(0, 0, 9, 7), ScalesA: clean.ScalesA, ScalesB: clean.ScalesB}))
		}
		check(t, tensorio.Save(filepath.Join(dir, c.Name+".bin"), "", want, nil))
	}
	suite := must(ascend.CheckCases(t.Context(), dir, dir, golden.CheckOptions{}))
	alone := must(ascend.CheckCase(t.Context(), filepath.Join(dir, "d"), filepath.Join(dir, "d.bin"), golden.CheckOptions{}))
	if right, wrong, _ := suite.Counts(); right != 3 || wrong != 1 || len(alone.Causes) != 1 || alone.Causes[0].Kind != golden.CauseBeta {
		t.Errorf("%v\n%v", suite, alone)
	}
}
