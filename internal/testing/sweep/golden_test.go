package sweep

import (
	"cmp"
	"context"
	"slices"

	"github.com/lowp/lowp"
	"github.com/lowp/lowp/gemm"
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/golden/ascend"
	"github.com/lowp/lowp/lowptest"
)

func init() {
	receivers = append(receivers, new(golden.Box), new(golden.CheckReport), new(golden.SuiteReport))
	functions = append(functions, golden.Probe)
	for _, name := range []string{"golden.Check", "golden.CheckGrouped", "golden.Matmul.Check", "golden.MatmulManifest.Check", "lowptest.Matmul", "lowptest.Kernel"} {
		slowness[name] = 10
	}
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{comparisonWithOptions, list(golden.CompareContext, golden.ErrorMapContext)},
		{oneOf(goldenFolder), list(golden.File.ReadContext)},
		{goldenResult, list(golden.File.ReadResultContext)},
		{tcvt, list(ascend.TCVTContext)},
		{checking(product), list(golden.Check, lowptest.Matmul)},
		{checking(groupedProduct), list(golden.CheckGrouped)},
		{caseAndResult, list(golden.Matmul.Check)},
		{caseAndKernel, list(lowptest.Kernel)},
		{caseFolders(goldenFolder, goldenFolder+"/golden.bin"), list(golden.CheckCase)},
		{caseFolders("in", "in"), list(golden.CheckCases)},
		{caseFolders(ltFolder+"/case", ltFolder+"/case/golden.bin"), list(ascend.CheckCase)},
		{caseFolders(ltFolder, ltFolder), list(ascend.CheckCases)},
		{writtenCase, list(golden.MatmulManifest.GroupedInputs)},
		{func(d *draw) []any { return append(writtenCase(d), d.matrix(lowp.F32, 3, 5)) }, list(golden.MatmulManifest.Check)},
	}...)
}

func caseFolders(dir, got string) recipe { return func(*draw) []any { return list(dir, got) } }

func writtenCase(d *draw) []any {
	m := d.files.golden
	m.Files, m.Parameters.Alpha = slices.Clone(m.Files), new(*m.Parameters.Alpha)
	return list(m, goldenFolder)
}

func caseAndResult(d *draw) []any {
	c := d.matmulCase()
	return list(c, d.matrix(cmp.Or(c.OutType, lowp.F32), c.M, c.N))
}

func caseAndKernel(d *draw) []any {
	return list(d.matmulCase(), func(d lowp.Matrix, a, b lowp.Operand, opt gemm.Options) error {
		return gemm.Mul(context.Background(), d, a, b, opt)
	})
}
