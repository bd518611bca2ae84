package sweep

import (
	"github.com/lowp/lowp/golden"
	"github.com/lowp/lowp/mx"
)

func init() {
	slowness["golden.Quantize.Write"] = 2
	recipes = append(recipes, []struct {
		recipe    recipe
		functions []any
	}{
		{quantizeCase, list(golden.Quantize.Write)},
		{oneOf(quantizeFolder), list(golden.ReadQuantizeManifest)},
		{quantizeManifestFile, list(golden.QuantizeManifest.File)},
	}...)
}

const quantizeFolder = "in/quantize"

func quantizeCase(d *draw) []any {
	q := golden.Quantize{Rows: d.between(1, 40), Cols: d.between(1, 40), Format: usual[mx.Format](d), Transpose: d.oneIn(3)}
	if q.Format == mx.FP8 && !q.Transpose {
		q.Groups = []int{d.between(0, q.Rows), q.Rows}
	}
	return append(list(q), folder(d)...)
}

func quantizeManifestFile(d *draw) []any {
	matmul := manifestFile(d)
	return list(golden.QuantizeManifest{Files: matmul[0].(golden.MatmulManifest).Files}, matmul[1])
}
