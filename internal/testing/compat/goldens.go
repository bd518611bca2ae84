package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/internal/files/manifest"
	"github.com/lowp/lowp/layout"
	"github.com/lowp/lowp/mx"
)

// matmuls and quantizers are the cases, by the names of their folders.
var (
	matmuls = map[string]golden.Matmul{
		"matmul-exact": {
			M: 3, N: 4, K: 40, Seed: 1, Alpha: new(float32(0.5)), Beta: 2, Bias: true,
			A: golden.MatmulOperand{Format: mx.FP8, Layout: layout.NZ, ScaleLayout: layout.ScaleZZ},
			B: golden.MatmulOperand{Format: mx.FP4, Rule: mx.RCeil},
		},
		"matmul-h100": {
			M: 3, N: 4, K: 64, Seed: 1, Accumulate: gemm.Chip{Name: "h100", Promote: 32},
			A: golden.MatmulOperand{Type: lowp.E4M3}, B: golden.MatmulOperand{Type: lowp.E5M2},
		},
		"matmul-probe": {
			M: 3, N: 4, K: 40, Seed: 1, PadK: 64, Poison: true,
			A: golden.MatmulOperand{Format: mx.FP8, Fill: golden.Probe(0)},
			B: golden.MatmulOperand{Format: mx.FP4, Fill: golden.Probe(0)},
		},
		"matmul-grouped": {
			M: 3, N: 4, K: 8, Seed: 1, Groups: &golden.Groups{Counts: []int{1, 0, 2}}, Bias: true, OutType: lowp.I32,
			A: golden.MatmulOperand{Type: lowp.I8}, B: golden.MatmulOperand{Type: lowp.I4},
		},
		"matmul-vectors": {
			M: 3, N: 4, K: 8, Seed: 1, RowScale: true, ColScale: true, ZeroPoint: true, OutType: lowp.I8, Saturate: true,
			A: golden.MatmulOperand{Type: lowp.I8}, B: golden.MatmulOperand{Type: lowp.I8},
		},
	}
	quantizers = map[string]golden.Quantize{
		"quantize":            {Rows: 7, Cols: 32, Seed: 1, Format: mx.NVFP4, Recipe: mx.TransformerEngine},
		"quantize-grouped":    {Rows: 40, Cols: 2, Seed: 1, Format: mx.FP4, Finite: true, Groups: &golden.Groups{Counts: []int{8, 32}}},
		"quantize-asymmetric": {Rows: 2, Cols: 16, Seed: 1, Format: formatNamed("scaled-u8"), Block: mx.Block{Rows: 1, Cols: mx.Whole}, InType: lowp.F32},
	}
)

// formatNamed returns zero, which no writer accepts, for a name that is no format.
func formatNamed(name string) mx.Format {
	f, _ := mx.ParseFormat(name)
	return f
}

func writeGoldens(ctx context.Context, dir string) error {
	for name, m := range matmuls {
		if _, err := m.Write(ctx, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	for name, q := range quantizers {
		if _, err := q.Write(ctx, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	_, errLt := ascend.WriteLtCases(ctx, filepath.Join(dir, "ltmatmul"), []ascend.LtCase{
		{Name: "fp32", M: 2, N: 3, K: 5, Alpha: new(float32(0.5)), Beta: 2},
		{Name: "mxfp8", M: 2, N: 3, K: 64, TypeA: lowp.E4M3, TypeB: lowp.E4M3, TypeD: lowp.BF16, TransB: true},
		{Name: "refused", M: 2, N: 3, Expect: ascend.StatusInvalidValue},
	}, ascend.LtRunOptions{})
	return errors.Join(errLt, writeTCVT(ctx, filepath.Join(dir, "tcvt"), ascend.TCVTSuiteOptions{Seed: 1},
		"TCVTTest.case_fp32_fp16_4x32", "TCVTTest.case_fp16_int32_1x256_1x129", "TCVTTest.saturation_int32_int16_1x32"))
}

// writeTCVT writes the suite, which is too large to keep, and removes all but the named cases.
func writeTCVT(ctx context.Context, dir string, opt ascend.TCVTSuiteOptions, keep ...string) error {
	m, err := ascend.WriteTCVTSuite(ctx, dir, opt)
	if err != nil {
		return err
	}
	m.Cases = slices.DeleteFunc(m.Cases, func(c ascend.TCVTEntry) bool {
		if slices.Contains(keep, c.Name) {
			return false
		}
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, c.Name)))
		return true
	})
	return errors.Join(err, os.Remove(filepath.Join(dir, "manifest.json")), manifest.Write(dir, m))
}
