package sweep

import (
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/mx"
)

func init() {
	slowness["golden.Quantize.Write"], slowness["golden.Quantize.Check"] = 2, 10
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{quantizeCase, list(golden.Quantize.Write)},
		{func(d *draw) []any { return quantizeCase(d)[:1] }, list(golden.Quantize.Inputs)},
		{quantizeCaseAndResult, list(golden.Quantize.Check)},
		{oneOf(quantizeFolder), list(golden.ReadQuantizeManifest)},
		{quantizeManifestFile, list(golden.QuantizeManifest.File)},
	}...)
}

const quantizeFolder = "in/quantize"

func quantizeCase(d *draw) []any {
	q := golden.Quantize{Rows: d.between(1, 40), Cols: d.between(1, 40), Format: usual[mx.Format](d), Transpose: d.oneIn(3)}
	if q.Format == mx.FP8 && !q.Transpose {
		first := d.between(0, q.Rows)
		q.Groups = &golden.Groups{Counts: []int{first, q.Rows - first}}
	}
	return append(list(q), folder(d)...)
}

func quantizeCaseAndResult(d *draw) []any {
	q := golden.Quantize{Rows: d.between(1, 8), Cols: d.between(1, 40), Format: usual[mx.Format](d)}
	got, _ := mx.New(q.Format, q.Rows, q.Cols, mx.Block{})
	return list(q, got)
}

func quantizeManifestFile(d *draw) []any {
	matmul := manifestFile(d)
	return list(golden.QuantizeManifest{Files: matmul[0].(golden.MatmulManifest).Files}, matmul[1])
}
